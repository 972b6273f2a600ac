import numpy as np

from acclimate.numerics.int8 import quantise_losslessly, quantise_weight

WEIGHT = np.random.default_rng(0).normal(size=(80, 70)).astype(np.float32)


def test_quantise_weight_rounds_to_half_a_step():
    rounded = np.multiply(*quantise_weight(WEIGHT))
    assert np.abs(rounded - WEIGHT).max() <= np.abs(WEIGHT).max() / 254 + 1e-6


def test_quantise_losslessly_accepts_only_weights_that_were_quantised():
    assert quantise_losslessly(WEIGHT) is None
    rounded = np.multiply(*quantise_weight(WEIGHT))
    for weight in (rounded, rounded.T):
        np.testing.assert_allclose(np.multiply(*quantise_losslessly(weight)), weight, atol=1e-5)
