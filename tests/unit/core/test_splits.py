import numpy as np

from acclimate.core.splits import assign_groups, cross_validate, sample_stable_holdout_mask
from acclimate.core.task import Task


def test_assign_groups_links_items_transitively_by_digest_and_name():
    groups = assign_groups(["a", "b", "b", "c", "", ""], ["x", "x", None, None, None, None])
    assert groups.tolist() == [0, 0, 0, 3, 4, 5]


def test_stable_holdout_is_unchanged_by_added_groups():
    before = sample_stable_holdout_mask(np.arange(50), 0.3, np.random.default_rng(0))
    after = sample_stable_holdout_mask(np.arange(80), 0.3, np.random.default_rng(0))
    assert before.any()
    np.testing.assert_array_equal(after[:50], before)


def test_cross_validate_keeps_groups_together_and_excludes_finetune_labels():
    pool = np.zeros((40, 2))
    indices = np.arange(40)
    task = Task(pool[:0], indices[:0], pool, indices, indices, 40, groups=indices // 4, finetune_indices=indices[:10])
    folds = []

    def score_fold(fold):
        folds.append(fold)
        return np.zeros((1, len(fold), 2))

    _, validated_indices = cross_validate(task, score_fold, np.random.default_rng(0))
    assert sorted(validated_indices) == list(range(10, 40))
    assert all(set(np.bincount(fold // 4)) <= {0, 4} for fold in folds)
