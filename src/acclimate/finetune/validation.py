"""The validation sets of a fine-tuning, the rule that accepts or rejects it, and its report."""

from dataclasses import dataclass, field

import numpy as np

from acclimate.core.seeds import FINETUNE_STREAM
from acclimate.core.splits import sample_stable_holdout_mask
from acclimate.core.task import Task
from acclimate.numerics.arrays import Ints, Mask
from acclimate.numerics.mcnemar import CRITICAL_Z_SCORE, McNemarCounts

LABEL_VALIDATION_FRACTION = 0.25
SOURCE_VALIDATION_FRACTION = 0.1
# A class that would keep fewer source images for training contributes none to validation.
MIN_TRAINING_SOURCE_PER_CLASS = 5
# Adaptation may cost some accuracy on the source. A larger loss counts as damage to the network.
MAX_SOURCE_ACCURACY_LOSS = 0.1


@dataclass(frozen=True)
class TuningReport:
    """The validation results of one fine-tuning, and whether its encoder was accepted.

    Attributes:
        backbone_name: The name of the network that was tuned.
        input_size: The size of the tuned network's input images, such as "98 x 98".
        target_counts: The previous model (first) against the tuned one (second), on the validation labels.
        source_counts: The same comparison on the source images that were held out.
        is_accepted: Whether the tuned encoder replaces the previous one.
        classes_without_images: The source classes of which an accepted encoder has seen no image. Each needs a label.
    """

    backbone_name: str
    input_size: str
    target_counts: McNemarCounts
    source_counts: McNemarCounts
    is_accepted: bool
    classes_without_images: list[str] = field(default_factory=list)


def select_validation_labels(task: Task, seed: int) -> Ints:
    """Return the indices into `task.labels` of the labels that are held out from fine-tuning to validate it.

    With the same `seed`, a label stays in or out of this set as labels are added. A later fine-tuning can then use it
    too, although it starts from a network that has memorised the other labels.
    """
    rng = np.random.default_rng([seed, FINETUNE_STREAM])
    is_validation = sample_stable_holdout_mask(task.get_label_groups(), LABEL_VALIDATION_FRACTION, rng)
    if not len(task.source):  # Every class must keep a training example.
        is_validation &= np.isin(task.labels, task.labels[~is_validation])
    return np.intersect1d(np.flatnonzero(is_validation), task.get_validation_indices())


def select_validation_source(task: Task, rng: np.random.Generator) -> Mask:
    """Return a mask of the source items that are held out to validate a fine-tuning.

    Random whole groups are held out, except those with a class that would keep too few items for training.
    """
    groups = np.arange(len(task.source)) if task.source_groups is None else task.source_groups
    is_validation = sample_stable_holdout_mask(groups, SOURCE_VALIDATION_FRACTION, rng)
    training_counts = np.bincount(task.source_labels[~is_validation], minlength=task.class_count)
    groups_of_rare_classes = groups[training_counts[task.source_labels] < MIN_TRAINING_SOURCE_PER_CLASS]
    return is_validation & ~np.isin(groups, groups_of_rare_classes)


def is_acceptable(target_counts: McNemarCounts, source_counts: McNemarCounts) -> bool:
    """Return whether to keep a tuned encoder, by McNemar's test against the previous model.

    The encoder is kept unless it is significantly worse on the target labels. The default learner blends it with the
    frozen network, which limits the harm of a loss that the test cannot detect. After a large, significant loss on the
    source, the encoder is kept only if it is much better on the target labels.

    Args:
        target_counts: The comparison on the validation labels, with the tuned model second.
        source_counts: The same comparison on the validation source.
    """
    net_source_losses = source_counts.losses - source_counts.wins
    is_source_damaged = (
        source_counts.z_score < -CRITICAL_Z_SCORE
        and net_source_losses > MAX_SOURCE_ACCURACY_LOSS * source_counts.item_count
    )
    if is_source_damaged:
        # The labels were selected where the previous model was weakest, so only a large gain on them is evidence.
        return target_counts.z_score > 2 * CRITICAL_Z_SCORE
    return target_counts.z_score >= -CRITICAL_Z_SCORE
