"""One fine-tuning, for projects and simulations: split the data, plan, train, embed again and validate."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acclimate import learners
from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Model
from acclimate.core.seeds import FINETUNE_STREAM
from acclimate.core.task import Task
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.variants import combine_encoders, create_tuned_block_encoder
from acclimate.errors.finetune import DivergenceError
from acclimate.finetune.budget import create_budget
from acclimate.finetune.images import ImageSet, measure_median_side
from acclimate.finetune.plan import DataSize, create_plan
from acclimate.finetune.self_training import SelfTrainingRecipe
from acclimate.finetune.settings import TuningSettings
from acclimate.finetune.validation import (
    TuningReport,
    is_acceptable,
    select_validation_labels,
    select_validation_source,
)
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats, Ints, Mask
from acclimate.numerics.mcnemar import McNemarCounts

logger = logging.getLogger(__name__)

MAX_IMAGE_CACHE_BYTES = 2**31
# In a larger pool, the images that were not used are embedded only if the tuning is accepted, and outside its budget.
MAX_FULLY_EMBEDDED_POOL = 5000


@dataclass(frozen=True)
class TuningResult:
    """The outcome of `fine_tune`. The caller adopts `encoder` and `task` only if `is_accepted`.

    Attributes:
        encoder: The frozen network together with the tuned one.
        task: The task with the embeddings of `encoder`. If the tuning is rejected, a large pool is incomplete.
        model: A model on those embeddings, trained without the validation sets.
        report: The result of the validation.
    """

    encoder: Encoder
    task: Task
    model: Model
    report: TuningReport

    @property
    def is_accepted(self) -> bool:
        """Whether the tuned encoder should replace the previous one."""
        return self.report.is_accepted


@dataclass(frozen=True)
class _ValidationSplit:
    """The target labels and source items that are held out to compare the models before and after fine-tuning.

    The split applies to any task with the same source and the same labels.

    Attributes:
        label_indices: The validation labels, as indices into `Task.labels`.
        source_mask: Whether each source item is in the validation set.
    """

    label_indices: Ints
    source_mask: Mask

    def get_training_task(self, task: Task) -> Task:
        """Return `task` without the validation labels and the validation source items."""
        return task.drop_labels(self.label_indices).subset_source(np.flatnonzero(~self.source_mask))

    def compare_models(
        self, previous_model: Model, previous_task: Task, tuned_model: Model, tuned_task: Task
    ) -> tuple[McNemarCounts, McNemarCounts]:
        """Compare the previous and the tuned model on the held-out items, each using its own task's embeddings.

        Returns:
            The paired counts on the target labels, and those on the source items. A win is an item that only the tuned
            model predicts correctly.
        """
        previous_target, previous_source = self._predict(previous_model, previous_task)
        tuned_target, tuned_source = self._predict(tuned_model, tuned_task)
        return (
            McNemarCounts.from_predictions(previous_target, tuned_target, tuned_task.labels[self.label_indices]),
            McNemarCounts.from_predictions(previous_source, tuned_source, tuned_task.source_labels[self.source_mask]),
        )

    def _predict(self, model: Model, task: Task) -> tuple[Ints, Ints]:
        """Return the classes that `model` predicts for the held-out (target items, source items) of `task`."""
        return (
            ARGMAX.predict(model, task.pool[task.labelled[self.label_indices]]).labels,
            ARGMAX.predict(model, task.source[self.source_mask]).labels,
        )


def fine_tune(
    encoder: Encoder,
    task: Task,
    files: list[ImageFile],
    seconds: float,
    settings: TuningSettings,
    seed: int,
    checkpoint: Path,
) -> TuningResult:
    """Fine-tune a copy of `encoder` by self-training, and validate it against the previous model.

    Args:
        encoder: The current encoder, which is not changed.
        task: The source, the pool and the labels, with the embeddings of `encoder`.
        files: The S source images, followed by the N pool images.
        seconds: The time budget, including the embedding. It is ignored if `settings.steps` is set.
        settings: The hyperparameters.
        seed: Determines the validation sets, the batches and the augmentations.
        checkpoint: An interrupted run resumes from files whose names start with this one's. The caller deletes them.

    Raises:
        TimeBudgetError: If `seconds` is too short to embed the images.
        DivergenceError: If the tuned network's embeddings are not finite.
    """
    budget = create_budget(seconds, settings)
    rng = np.random.default_rng([seed, FINETUNE_STREAM, 0, 1])
    split = _ValidationSplit(select_validation_labels(task, seed), select_validation_source(task, rng))
    training_task = split.get_training_task(task)
    previous_model = learners.train_model(training_task, "default", seed)

    source_count = len(task.source)
    pool_files = files[source_count:]
    data_size = DataSize(
        embedded_count=source_count + min(len(task.pool), MAX_FULLY_EMBEDDED_POOL),
        pool_count=len(task.pool),
        median_side=measure_median_side(pool_files, encoder.preprocessing.longer_side),
    )
    plan = create_plan(encoder, data_size, budget, settings, checkpoint)
    input_size = plan.encoder.preprocessing.size_description
    logger.info("Fine-tuning %s at %s.", encoder.name, input_size)

    train_indices, embedded_indices = _select_pool_indices(task, training_task.labelled, plan.unlabelled_count, rng)
    embedded_files = files[:source_count] + [pool_files[index] for index in embedded_indices]
    recipe = SelfTrainingRecipe(
        plan,
        images=ImageSet(embedded_files, plan.encoder, MAX_IMAGE_CACHE_BYTES, encoder.preprocessing),
        image_set_indices=np.append(
            np.flatnonzero(~split.source_mask), source_count + embedded_indices.searchsorted(train_indices)
        ),
        task=training_task.subset_pool(train_indices),
        teacher=previous_model,
        settings=settings,
        seed=seed,
    )
    recipe.train(budget)

    block_encoder = create_tuned_block_encoder(encoder, plan.encoder)
    embeddings = ImageSet(embedded_files, block_encoder).embed()
    if not np.isfinite(embeddings).all():
        plan.checkpoint.unlink(missing_ok=True)
        raise DivergenceError(f"Fine-tuning {encoder.name} at {input_size} diverged. The previous backbone is kept.")
    source_embeddings, pool_embeddings = np.split(embeddings, [source_count])
    previous_task = task.subset_pool(embedded_indices)
    tuned_task = _create_tuned_task(previous_task, source_embeddings, pool_embeddings, split)
    model = learners.train_model(split.get_training_task(tuned_task), "default", seed)

    target_counts, source_counts = split.compare_models(previous_model, previous_task, model, tuned_task)
    is_accepted = settings.always_accept or is_acceptable(target_counts, source_counts)
    if is_accepted and len(embedded_indices) < len(task.pool):
        pool_embeddings = _complete_pool(ImageSet(pool_files, block_encoder), embedded_indices, pool_embeddings)
        tuned_task = _create_tuned_task(task, source_embeddings, pool_embeddings, split)
    return TuningResult(
        encoder=combine_encoders(encoder, plan.encoder, tuned_task.frozen_width),
        task=tuned_task,
        model=model,
        report=TuningReport(encoder.name, input_size, target_counts, source_counts, is_accepted),
    )


def _select_pool_indices(
    task: Task, labelled_train_indices: Ints, unlabelled_count: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Choose the pool images to fine-tune on, and those to embed afterwards for the validation.

    Returns:
        Two sorted arrays of pool indices. The first has `labelled_train_indices` and up to `unlabelled_count` random
        unlabelled items, or the whole pool if that would be empty. The second is the whole pool, or for a pool larger
        than `MAX_FULLY_EMBEDDED_POOL`, only the first array and all labelled items.
    """
    # The validation images get no pseudo-label either, so that they represent new images.
    train_indices = np.union1d(labelled_train_indices, rng.permutation(task.unlabelled())[:unlabelled_count])
    if not len(train_indices):
        train_indices = np.arange(len(task.pool))
    if len(task.pool) > MAX_FULLY_EMBEDDED_POOL:
        return train_indices, np.union1d(train_indices, task.labelled)
    return train_indices, np.arange(len(task.pool))


def _create_tuned_task(task: Task, source: Floats, pool: Floats, split: _ValidationSplit) -> Task:
    """Return `task` with the fine-tuned embeddings `source` and `pool` appended to its frozen columns.

    The labels that `split` does not hold out are added to `finetune_indices`, so that they never serve for validation.
    """
    finetune_indices = np.union1d(task.finetune_indices, task.drop_labels(split.label_indices).labelled)
    return replace(task.attach_tuned_embeddings(source, pool), finetune_indices=finetune_indices)


def _complete_pool(pool_images: ImageSet, embedded_indices: Ints, embeddings: Floats) -> Floats:
    """Return the embeddings of all `pool_images`, reusing `embeddings` at `embedded_indices` and computing the rest."""
    missing_indices = np.delete(np.arange(len(pool_images)), embedded_indices)
    logger.info("Embedding the other %s images of the pool again.", f"{len(missing_indices):,}")
    order = np.argsort(np.append(embedded_indices, missing_indices))
    return np.concatenate([embeddings, pool_images.embed(missing_indices)])[order]
