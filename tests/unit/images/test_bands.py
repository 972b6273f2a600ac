import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from acclimate.images.bands import Bands
from acclimate.images.window import Window


@given(low=st.integers(-(2**15), 60_000), window_width=st.integers(1, 5000), seed=st.integers(0, 99))
def test_to_image_matches_window_formula(low, window_width, seed):
    window = Window(low, low + window_width)
    values = np.random.default_rng(seed).integers(-(2**15), 2**16, (8, 8, 1), np.int32)
    values[0, :, 0] = np.linspace(window.low, window.high, 8)
    expected = [min(255, max(0, 256 * (value - low) // window_width)) for value in values.ravel().tolist()]
    assert np.ravel(Bands(values).to_image(window)).tolist() == expected
