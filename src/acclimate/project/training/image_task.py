"""The part of a project's task that has image files, which is all that another encoder can embed or train on."""

from dataclasses import dataclass, replace

import numpy as np

from acclimate import learners
from acclimate.core.decision_rules import ARGMAX
from acclimate.core.task import Task
from acclimate.errors.finetune import NoBackboneInputError
from acclimate.images.types import ImageFile
from acclimate.learners.pseudo_labelled_source import validate_pseudo_labelled_source
from acclimate.numerics.arrays import Ints
from acclimate.numerics.sampling import sample_by_class
from acclimate.project.training.state import ProjectState, load_grouped_task
from acclimate.storage import items

SUBSTITUTES_PER_CLASS = 20


@dataclass(frozen=True)
class ImageTask:
    """A project's task, restricted to the items whose image files exist.

    For a source class without images, pseudo-labelled pool images are appended to the source as substitutes.

    Attributes:
        state: The project.
        task: The restricted task, in which the audit's items are ignored.
        files: The image of each source item of `task`, followed by that of each pool item.
        source_indices: The project's index of each source item of `task`, except the substitutes.
        pool_indices: The project's index of each pool item of `task`.
    """

    state: ProjectState
    task: Task
    files: list[ImageFile]
    source_indices: Ints
    pool_indices: Ints


def load_image_task(state: ProjectState) -> ImageTask:
    """Return the project's task restricted to the items that have an image file, with those files.

    If a source class has no images, a model is trained to pseudo-label pool images that replace them.

    Raises:
        NoBackboneInputError: If no pool item has one.
    """
    directory = state.database.directory
    full_task = validate_pseudo_labelled_source(load_grouped_task(state))
    with state.database.read_transaction() as db:
        source_files = items.read_image_files(db, directory, "source")
        pool_files = items.read_image_files(db, directory, "target")[: len(full_task.pool)]
    source_indices, source_images = _select_present(source_files)
    pool_indices, pool_images = _select_present(pool_files)
    if not pool_images:
        raise NoBackboneInputError(
            f"{directory} has no target images, which changing or fine-tuning the backbone requires.", path=directory
        )
    # The audit's items represent new images, so no network trains on them, even with a pseudo-label.
    reserved_indices = np.array(list(state.labels.reserved_indices), np.int64)
    full_task = replace(full_task, ignored_indices=np.union1d(full_task.ignored_indices, reserved_indices))
    task = full_task.subset_source(source_indices).subset_pool(pool_indices)
    task, substitute_indices = _add_substitute_source(task, full_task, state.seed)
    files = source_images + [pool_images[index] for index in substitute_indices] + pool_images
    return ImageTask(state, task, files, source_indices, pool_indices)


def _select_present(files: list[ImageFile | None]) -> tuple[Ints, list[ImageFile]]:
    """Return the indices of the `files` that are not None, and those files."""
    indices = np.flatnonzero([file is not None for file in files])
    return indices, [file for file in files if file is not None]


def _add_substitute_source(task: Task, full_task: Task, seed: int) -> tuple[Task, Ints]:
    """Add pseudo-labelled pool items to the source of `task`, for each source class that only `full_task` has.

    A model is trained on `full_task`, and its `SUBSTITUTES_PER_CLASS` most confident items of each such class are used.

    Returns:
        The extended task, and the pool indices of the added items.
    """
    missing_classes = np.setdiff1d(full_task.source_labels, task.source_labels)
    if not len(missing_classes):
        return task, np.zeros(0, np.int64)
    # The model is trained without target labels, so that the validation labels of the fine-tuning stay unseen.
    model = learners.train_model(full_task.drop_labels(np.arange(len(full_task.labels))), "default", seed)
    predictions = ARGMAX.predict(model, task.pool)
    by_confidence = np.argsort(-predictions.confidences, kind="stable")
    candidates = by_confidence[np.isin(predictions.labels[by_confidence], missing_classes)]
    indices = candidates[sample_by_class(predictions.labels[candidates], SUBSTITUTES_PER_CLASS)]
    # The substitutes form one new group that contains whole classes, so they are never held out for validation.
    existing_groups = np.zeros(0, np.int64) if task.source_groups is None else task.source_groups
    groups = np.append(existing_groups, np.full(len(indices), len(full_task.source))).astype(np.int64)
    extended_task = replace(
        task,
        source=np.concatenate([task.source, task.pool[indices]]),
        source_labels=np.concatenate([task.source_labels, predictions.labels[indices]]),
        source_groups=groups,
        source_weights=None if task.source_weights is None else np.append(task.source_weights, np.ones(len(indices))),
    )
    return extended_task, indices
