"""Out-of-fold scores for a pool: each comes from a model that was trained without the labels of the item's group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acclimate.core.decision_rules import DecisionRule, Scores
from acclimate.core.model import Model
from acclimate.core.splits import split_folds
from acclimate.core.task import Task
from acclimate.numerics.arrays import Floats, Ints

# The number of folds rises over the first range as the fraction of the pool in labelled groups rises over the second.
# A fold's model lacks some labels, so it is slightly worse. That bias is proportional to the fraction, so a large pool,
# which is slow to train on, needs fewer folds.
FOLD_COUNT_RANGE = (3, 8)
LABELLED_FRACTION_RANGE = (0.01, 0.1)
# With fewer groups, nothing can be inferred about new groups. New items are then assumed to be of the same groups.
MIN_GROUP_COUNT = 5


@dataclass(frozen=True)
class OutOfFoldScores:
    """The result of cross-validating a task's labels.

    Attributes:
        scores: The scores of the N pool items.
        groups: The N group numbers that the folds respect.
        label_probabilities: The out-of-fold probability of each of the task's L labels.
    """

    scores: Scores
    groups: Ints
    label_probabilities: Floats


def compute_out_of_fold_scores(
    task: Task, scores: Scores, train: Callable[[Task], Model], rng: np.random.Generator, full_task: Task | None = None
) -> OutOfFoldScores:
    """Return pool scores in which each item is scored by a model that was trained without its group's labels.

    One model is trained for each fold. With fewer than `MIN_GROUP_COUNT` groups, each item counts as its own group.

    Args:
        task: The training data. It alone decides the folds.
        scores: The pool's scores from the model that was trained on all labels. Groups with no label keep them.
        train: Returns the model for a task.
        rng: Source of the folds.
        full_task: A task whose pool starts with that of `task`, if more items are to be scored.
    """
    full_task = full_task or task
    if np.count_nonzero(np.bincount(task.get_pool_groups())) >= MIN_GROUP_COUNT:
        training_groups = task.get_pool_groups()
        groups = full_task.get_pool_groups()
    else:
        training_groups = np.arange(len(task.pool))
        groups = np.arange(len(full_task.pool))
    label_groups = training_groups[task.labelled]
    labelled_fraction = np.isin(training_groups, label_groups).mean()
    fold_count = round(np.interp(labelled_fraction, LABELLED_FRACTION_RANGE, FOLD_COUNT_RANGE))

    decision_rule = DecisionRule.from_positive_class(scores.positive_class)
    columns = scores.columns.copy()
    label_probabilities = np.empty(len(task.labels))
    for fold in split_folds(label_groups, fold_count, rng):
        model = train(task.drop_labels(fold))
        fold_members = np.flatnonzero(np.isin(groups, groups[task.labelled[fold]]))
        columns[fold_members] = decision_rule.compute_scores(model, full_task.pool[fold_members]).columns
        logits = model.logits(task.pool[task.labelled[fold]])
        label_probabilities[fold] = task.task_type.compute_likelihoods(logits, task.labels[fold])
    return OutOfFoldScores(Scores(columns, scores.positive_class), groups, label_probabilities)
