import pytest
from scipy.stats import binomtest

from acclimate.metrics.intervals import compute_required_sample_size, compute_wilson_interval


@pytest.mark.parametrize(("success_count", "sample_size"), [(0, 10), (7, 10), (99, 100), (100, 100)])
def test_wilson_interval_matches_scipy(success_count, sample_size):
    interval = compute_wilson_interval(success_count / sample_size, sample_size)
    expected = binomtest(success_count, sample_size).proportion_ci(method="wilson")
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("rate", "lower_bound"), [(0.9, 0.8), (1, 0.95), (0.975, 0.95)])
def test_required_sample_size_is_the_smallest_that_reaches_the_bound(rate, lower_bound):
    size = compute_required_sample_size(rate, lower_bound)
    assert compute_wilson_interval(rate, size - 1).low < lower_bound <= compute_wilson_interval(rate, size).low
