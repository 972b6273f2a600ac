import numpy as np
import pytest
from support.helpers import make_shifted_blobs

from acclimate.errors.methods import TooFewItemsError
from acclimate.metrics.drift import MIN_REFERENCE_SIZE, SIGNIFICANCE_LEVEL, DriftReference


def compute_detection_rate(reference, embeddings):
    """Return the fraction of ten equal batches of `embeddings` in which drift is significant."""
    p_values = [reference.compute_p_value(reference.whiten(batch)) for batch in np.split(embeddings, 10)]
    return np.mean(np.array(p_values) < SIGNIFICANCE_LEVEL)


@pytest.fixture(scope="module")
def targets():
    return [make_shifted_blobs(seed, embedding_dim=64, count_per_class=3000)[1][0] for seed in range(8)]


@pytest.mark.parametrize(("reference_size", "batch_size"), [(40, 60), (400, 5), (400, 60), (400, 1000)])
def test_false_positive_rate_is_low_without_drift(targets, reference_size, batch_size):
    rates = []
    for seed, target in enumerate(targets):
        reference = DriftReference.fit(target[:reference_size], np.random.default_rng(seed))
        rates.append(compute_detection_rate(reference, target[reference_size : reference_size + 10 * batch_size]))
    assert np.mean(rates) <= 0.05


def test_shifted_mean_and_larger_variance_are_detected():
    (source, _), (target, _) = make_shifted_blobs(embedding_dim=64, count_per_class=250)
    reference = DriftReference.fit(target[:400], np.random.default_rng(0))
    noisy_target = target[400:] + np.random.default_rng(0).normal(0, 0.3, (600, 64))
    assert compute_detection_rate(reference, source[400:]) == 1
    assert compute_detection_rate(reference, noisy_target) == 1


def test_fit_rejects_a_small_reference_sample():
    with pytest.raises(TooFewItemsError) as raised:
        DriftReference.fit(np.ones((7, 4)), np.random.default_rng(0))
    assert (raised.value.item_count, raised.value.required_count) == (7, MIN_REFERENCE_SIZE)
