"""The decision whether to train on a source whose labels are only predictions, such as zero-shot ones."""

from dataclasses import replace

import numpy as np

from acclimate.core.task import Task
from acclimate.core.task_types import TaskType
from acclimate.numerics.arrays import Floats, Ints, l2_normalise
from acclimate.numerics.mcnemar import CRITICAL_Z_SCORE, McNemarCounts
from acclimate.numerics.ridge import invert_regularised_gram
from acclimate.utils.sampling import limit_by_stride

MAX_VALIDATION_LABELS = 1000
RIDGE_PENALTY = 0.5
# The sample weight of a true label, where a pseudo-label has 1.
LABEL_WEIGHT = 3
# From this many true labels per class, the errors in the pseudo-labels cost more accuracy than the others add.
SUFFICIENT_LABELS_PER_CLASS = 8


def validate_pseudo_labelled_source(task: Task) -> Task:
    """Decide whether to train on a source whose labels are only predictions, and return `task` with or without it.

    Such a source is removed once there are enough true labels, or if the true labels' leave-one-out accuracy is higher
    without it. A source with true labels is always kept. The result has `is_source_pseudo_labelled` cleared.
    """
    with_source = replace(task, is_source_pseudo_labelled=False)
    if not task.is_source_pseudo_labelled or len(np.unique(task.labels)) < 2:
        return with_source
    without_source = with_source.subset_source(task.labelled[:0])
    has_all_classes = np.isin(task.source_labels, task.labels).all()
    if has_all_classes and len(task.labels) >= SUFFICIENT_LABELS_PER_CLASS * task.class_count:
        return without_source
    # Removing the source also removes the classes that have no true label, so that needs a significant gain.
    min_z_score = 0 if has_all_classes else CRITICAL_Z_SCORE
    return without_source if _measure_gain_without_source(task).z_score > min_z_score else with_source


def _measure_gain_without_source(task: Task) -> McNemarCounts:
    """Compare ridge classifiers with and without the source, by their leave-one-out predictions of the target labels.

    Returns:
        The paired counts, in which a win is a label that only the classifier without the source predicts correctly.
    """
    true_labels = limit_by_stride(task.labels, MAX_VALIDATION_LABELS)
    labelled = limit_by_stride(task.labelled, MAX_VALIDATION_LABELS)
    count = len(true_labels)
    embeddings = l2_normalise(np.concatenate([task.pool[labelled], task.source]))
    features = l2_normalise(embeddings - embeddings[count:].mean(0))
    labels = np.append(true_labels, task.source_labels)
    sample_weights = np.where(np.arange(len(features)) < count, LABEL_WEIGHT, 1)
    with_source = _predict_leave_one_out(features, labels, sample_weights, task.task_type)[:count]
    without_source = _predict_leave_one_out(features[:count], true_labels, sample_weights[:count], task.task_type)
    return McNemarCounts.from_predictions(with_source, without_source, true_labels)


def _predict_leave_one_out(features: Floats, labels: Ints, sample_weights: Floats, task_type: TaskType) -> Ints:
    """Predict each item's label by kernel ridge regression on all other items, in closed form."""
    inverse = invert_regularised_gram(features @ features.T, RIDGE_PENALTY / sample_weights)
    targets = task_type.encode_labels(labels, int(labels.max()) + 1)
    return task_type.decode_labels(targets - inverse @ targets / np.diag(inverse)[:, None])
