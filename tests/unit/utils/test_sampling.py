from hypothesis import given
from hypothesis import strategies as st

from acclimate.utils.sampling import limit_by_stride, sample_evenly


@given(st.integers(0, 500), st.integers(1, 50))
def test_sample_evenly_returns_count_distinct_items(length, count):
    sample = sample_evenly(list(range(length)), count)
    assert len(set(sample)) == len(sample) == min(length, count)


@given(st.integers(1, 500), st.integers(1, 50))
def test_limit_by_stride_spans_all_items(length, max_count):
    sample = limit_by_stride(range(length), max_count)
    assert min(length, max_count // 2) <= len(sample) <= max_count
    assert sample[-1] + sample.step >= length
