"""Grouped random splits: a group of dependent items is never divided between training and validation."""

from collections.abc import Callable, Sequence

import numpy as np

from acclimate.core.task import Task
from acclimate.numerics.arrays import Floats, Ints, Mask

FOLD_COUNT = 3
MAX_VALIDATION_SIZE = 500


def assign_groups(digests: Sequence[str], group_names: Sequence[str | None]) -> Ints:
    """Return a group number for each item, which is the index of the group's first item.

    The groups are the connected components of the items that share a digest or a group name.

    Args:
        digests: Each item's content digest. An empty one links to no other item.
        group_names: Each item's group name, or None.
    """
    from scipy.sparse import coo_array, csgraph

    edges = []
    for keys in (digests, group_names):
        first_indices: dict[str, int] = {}
        for index, key in enumerate(keys):
            if key and first_indices.setdefault(key, index) < index:
                edges.append((index, first_indices[key]))
    endpoints = np.array(edges, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), endpoints), (len(digests), len(digests)))
    _, components = csgraph.connected_components(graph, directed=False)
    _, first_members = np.unique(components, return_index=True)
    return first_members[components]


def sample_holdout_mask(groups: Ints, fraction: float, rng: np.random.Generator) -> Mask:
    """Return which items to hold out: random whole groups, with as near to `fraction` of the items as possible.

    Args:
        groups: Each item's group number.
        fraction: The fraction of the items to hold out, from 0 to 1.
        rng: Orders the groups.
    """
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(group_sizes))
    is_held_out = np.empty(len(group_sizes), bool)
    is_held_out[order] = np.cumsum(group_sizes[order]) - group_sizes[order] / 2 < fraction * len(groups)
    return is_held_out[group_indices]


def sample_stable_holdout_mask(groups: Ints, fraction: float, rng: np.random.Generator) -> Mask:
    """Return a mask that holds out random whole groups. Adding groups later does not change the existing groups' draws.

    Args:
        groups: Each item's group number.
        fraction: The probability with which each group is held out.
        rng: Gives one draw for each group number, in order.
    """
    return rng.random(int(groups.max(initial=0)) + 1)[groups] < fraction


def split_folds(groups: Ints, max_fold_count: int, rng: np.random.Generator) -> list[Ints]:
    """Return the validation indices of each fold of a grouped k-fold split. Every index is in exactly one fold.

    Args:
        groups: Each item's group number.
        max_fold_count: The number of folds, unless there are fewer groups.
        rng: Shuffles the groups.
    """
    fold_count = min(max_fold_count, len(np.unique(groups)))
    if fold_count == 0:
        return []
    if fold_count == 1:
        return [np.arange(len(groups))]
    from sklearn.model_selection import GroupKFold

    splitter = GroupKFold(fold_count, shuffle=True, random_state=int(rng.integers(2**32)))
    return [validation_indices for _, validation_indices in splitter.split(groups, groups=groups)]


def cross_validate(task: Task, score_fold: Callable[[Ints], Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Cross-validate the task's labels by group, and return their out-of-fold scores.

    Once `MAX_VALIDATION_SIZE` labels are scored, the remaining folds are skipped.

    Labels that were used in fine-tuning are held out with their fold, but their scores are discarded.

    Args:
        task: Holds the labels and their groups.
        score_fold: Takes F label indices, trains H heads without those labels, and returns their H x F x K scores.
        rng: Source of the folds.

    Returns:
        The H x L x K scores (heads x validated labels x classes), and the L labels' indices into `task.labels`.
    """
    fold_scores = []
    label_indices = task.labelled[:0]
    for fold in split_folds(task.get_label_groups(), FOLD_COUNT, rng):
        is_valid = np.isin(fold, task.get_validation_indices())
        indices_in_fold = rng.permutation(np.flatnonzero(is_valid))[:MAX_VALIDATION_SIZE]
        if len(indices_in_fold) and len(label_indices) < MAX_VALIDATION_SIZE:
            fold_scores.append(score_fold(fold)[:, indices_in_fold])
            label_indices = np.concatenate([label_indices, fold[indices_in_fold]])
    scores = np.concatenate(fold_scores, 1) if fold_scores else np.zeros((0, 0, 0))
    return scores, label_indices
