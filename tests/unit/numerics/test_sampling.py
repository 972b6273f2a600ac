import pytest

from acclimate.numerics.sampling import rank_within_class, sample_by_class


@pytest.mark.parametrize("labels", [[], [2, 0, 2, 2, 1, 0], ["dog", "cat", "dog", "cat", "dog"]], ids=str)
def test_rank_within_class_counts_earlier_items_of_the_class(labels):
    expected = [labels[:index].count(label) for index, label in enumerate(labels)]
    assert rank_within_class(labels).tolist() == expected


def test_sample_by_class_takes_the_first_items_of_each_class():
    assert sample_by_class([2, 0, 2, 2, 1, 0], max_per_class=2).tolist() == [1, 5, 4, 0, 2]
    assert sample_by_class([], max_per_class=2).tolist() == []
