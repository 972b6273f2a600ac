"""Choose the input size, the frozen layers and the number of stages that make the best use of a budget."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acclimate.encoders.encoder import Encoder
from acclimate.encoders.runtime import TorchRuntime
from acclimate.encoders.variants import create_tunable_encoder, fit_input_shape
from acclimate.errors.finetune import TimeBudgetError
from acclimate.finetune.budget import Budget, StepBudget, measure_seconds
from acclimate.finetune.distributed import get_world
from acclimate.finetune.settings import TuningSettings

# The candidates for the longer side of the input, in pixels.
INPUT_SIDES = (98, 112, 126, 140, 154, 168, 196, 224)
# A further candidate for images that are no larger. With enough time, even those are learnt better at 98 pixels.
SMALL_INPUT_SIDE = 56
# The cost of training on one image, in units of embedding one.
TRAINING_COST = 3.3
# The fraction of the layers that are frozen, normally and if the time allows under a third of `min_images`.
FROZEN_FRACTION = 0.2
SHORT_BUDGET_FROZEN_FRACTION = 0.5
# The largest fractions of the budget for the last embedding of all images, and for relabelling between stages.
MAX_EMBEDDING_FRACTION = 0.5
MAX_RELABELLING_FRACTION = 0.2
# The bounds on the number of unlabelled images. More would each be seen too seldom to repay embedding at every stage.
POOL_SIZE_RANGE = (2000, 10_000)
# About this many source images are embedded for each relabelling.
STAGE_SOURCE_COUNT = 300


class DataSize(NamedTuple):
    """The amount of data in a fine-tuning.

    Attributes:
        embedded_count: The number of source and pool images that are embedded within the budget after training.
        pool_count: The number of pool images.
        median_side: The median longer side of the pool images, in pixels.
    """

    embedded_count: int
    pool_count: int
    median_side: int


@dataclass(frozen=True)
class Plan:
    """The choices for one fine-tuning.

    Attributes:
        encoder: The copy to train, at the chosen input size.
        frozen_fraction: The fraction of its layers, from the input up, that are frozen.
        stage_count: The number of stages. The pseudo-labels are recomputed between them.
        unlabelled_count: The maximum number of unlabelled images to train on.
        seconds_per_embedding: The time that all processes together take for one image. It is 0 on a step budget.
        checkpoint: The checkpoint file. Its name includes the input size.
    """

    encoder: Encoder
    frozen_fraction: float
    stage_count: int
    unlabelled_count: int
    seconds_per_embedding: float
    checkpoint: Path


def create_plan(encoder: Encoder, data: DataSize, budget: Budget, settings: TuningSettings, checkpoint: Path) -> Plan:
    """Choose the input size, frozen layers, stage count and number of unlabelled images for fine-tuning `encoder`.

    For a time budget, this measures the network's speed and takes the largest size that allows `settings.min_images`
    training images. A step budget takes the smallest size.

    Args:
        encoder: The current encoder, which is not changed.
        data: The amount of data.
        budget: The time or the steps to spend.
        settings: Its `size` and `frozen_share`, if they are set, override the choices.
        checkpoint: The base name of the checkpoint file. An interrupted run keeps its input size.

    Raises:
        TimeBudgetError: If embedding the images once takes longer than the budget, and longer than a minute.
    """
    resumed_sides = [int(file.stem.rpartition("-")[2]) for file in checkpoint.parent.glob(f"{checkpoint.stem}-at-*")]
    sides = resumed_sides or _list_candidate_sides(encoder, data.median_side, settings)
    smallest = create_tunable_encoder(encoder, sides[0])
    frozen_fraction = FROZEN_FRACTION
    max_stage_count = settings.max_stages

    if isinstance(budget, StepBudget):
        side = sides[0]
        seconds_per_embedding = 0.0
        training_image_count: float = budget.step_count * settings.batch_size * get_world().size
        budget_in_embeddings = TRAINING_COST * training_image_count
        max_stage_count = min(max_stage_count, budget.step_count)
    else:
        seconds_per_pixel = _measure_seconds_per_image(smallest) / smallest.preprocessing.pixel_count
        costs = {side: seconds_per_pixel * math.prod(fit_input_shape(encoder, side)) for side in sides}
        image_counts = {side: _count_training_images(budget.seconds / costs[side], data, settings) for side in sides}
        side = max((side for side in sides if image_counts[side] >= settings.min_images), default=sides[0])
        seconds_per_embedding = costs[side] / get_world().size
        if not resumed_sides:
            _check_embedding_time(data.embedded_count, seconds_per_embedding, budget.seconds)
        training_image_count = image_counts[side]
        budget_in_embeddings = budget.seconds / seconds_per_embedding
        if training_image_count < settings.min_images / 3:
            frozen_fraction = SHORT_BUDGET_FROZEN_FRACTION

    unlabelled_count = min(data.pool_count, int(np.clip(training_image_count / 3, *POOL_SIZE_RANGE)))
    relabelling_count = int(MAX_RELABELLING_FRACTION * budget_in_embeddings / (unlabelled_count + STAGE_SOURCE_COUNT))
    return Plan(
        encoder=smallest if side == sides[0] else create_tunable_encoder(encoder, side),
        frozen_fraction=frozen_fraction if settings.frozen_share is None else settings.frozen_share,
        stage_count=min(max_stage_count, 1 + relabelling_count),
        unlabelled_count=unlabelled_count,
        seconds_per_embedding=seconds_per_embedding,
        checkpoint=checkpoint.with_stem(f"{checkpoint.stem}-at-{side}"),
    )


def _list_candidate_sides(encoder: Encoder, median_side: int, settings: TuningSettings) -> list[int]:
    """Return the candidates for the longer side of the fine-tuned network's input, in pixels and ascending order.

    No candidate exceeds the encoder's own input size. `median_side` is the median longer side of the images. If
    `settings.size` is set, there is only one candidate.
    """
    full_side = encoder.preprocessing.longer_side
    if settings.size:
        return [min(settings.size, full_side)]
    if encoder.config.tuned_shape:  # A network that was tuned before is not made smaller.
        min_side = max(encoder.config.tuned_shape)
    else:
        min_side = SMALL_INPUT_SIDE if median_side <= SMALL_INPUT_SIDE else INPUT_SIDES[0]
    min_side = min(min_side, full_side)
    # Beyond the smallest regular size, upsampling the images only costs time.
    max_side = min(max(median_side, INPUT_SIDES[0]), full_side)
    return [min_side, *(side for side in sorted({*INPUT_SIDES, full_side}) if min_side < side <= max_side)]


def _count_training_images(budget_in_embeddings: float, data: DataSize, settings: TuningSettings) -> float:
    """Return the number of images that one process can train on, after reserving its part of all embedding passes.

    `budget_in_embeddings` is the time budget divided by the time to embed one image. The result may be negative.
    """
    images_per_relabelling = min(data.pool_count, POOL_SIZE_RANGE[0]) + STAGE_SOURCE_COUNT
    embedding_count = data.embedded_count + (settings.max_stages - 1) * images_per_relabelling
    return (budget_in_embeddings - embedding_count / get_world().size) / TRAINING_COST


def _check_embedding_time(image_count: int, seconds_per_embedding: float, budget_seconds: float) -> None:
    """Raise `TimeBudgetError` if embedding `image_count` images takes longer than both the budget and one minute."""
    embedding_seconds = image_count * seconds_per_embedding
    if embedding_seconds > max(budget_seconds, 60):
        required_minutes = math.ceil(embedding_seconds / MAX_EMBEDDING_FRACTION / 60)
        raise TimeBudgetError(
            f"Embedding {image_count:,} images again takes longer than the time budget. "
            f"Allow at least {required_minutes} minutes.",
            required_minutes=required_minutes,
        )


def _measure_seconds_per_image(encoder: Encoder) -> float:
    """Time `encoder` on a batch of blank images, and return the main process's seconds per image in every process."""
    runtime = TorchRuntime(encoder)
    images = [np.zeros(encoder.preprocessing.shape, np.uint8)] * runtime.batch_size
    # The fastest of three calls, because the first is slow for any network.
    batch_seconds = min(measure_seconds(lambda: runtime.embed_images(images)) for _ in range(3))
    return get_world().broadcast(batch_seconds) / len(images)
