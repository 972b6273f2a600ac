"""The two ways in which a simulation trains its encoder. Neither receives a label that the oracle has not revealed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acclimate import learners
from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.loading import load_encoder, save_encoder
from acclimate.finetune.distributed import get_world
from acclimate.finetune.images import ImageSet
from acclimate.finetune.paper import PaperRecipe
from acclimate.finetune.tune import fine_tune
from acclimate.finetune.validation import select_validation_labels
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats
from acclimate.simulation.protocol import Protocol


@dataclass
class EncoderTrainer(ABC):
    """The base class of callables that train the encoder, as well as the head, in each round of a simulation.

    Attributes:
        encoder: The current encoder.
        files: The images of the source, the pool and the held-out set, in that order.
        protocol: The schedule, or the time budget.
        learner: The name of the learner.
        seed: The run's seed.
        checkpoint_file: The run's checkpoint. The names of any other checkpoints start with its stem.
        holdout_embeddings: H x D embeddings of the held-out images by `encoder`. None while it is the initial encoder.
    """

    encoder: Encoder
    files: list[ImageFile]
    protocol: Protocol
    learner: str
    seed: int
    checkpoint_file: Path
    holdout_embeddings: Floats | None = None

    @abstractmethod
    def __call__(self, round_index: int, task: Task) -> tuple[Task, Model]:
        """Train one round, and return `task` with the new encoder's embeddings, and a model for them."""

    def _switch_encoder(self, encoder: Encoder, task: Task) -> Task:
        """Make `encoder` the current one, embed all images with it, and return `task` with those embeddings.

        This also updates `holdout_embeddings`.
        """
        self.encoder = encoder
        embeddings = ImageSet(self.files, encoder).embed()
        source, pool, self.holdout_embeddings = np.split(embeddings, np.cumsum([len(task.source), len(task.pool)]))
        return replace(task, source=source, pool=pool, frozen_width=encoder.output_blocks.frozen_dim)


class EndToEndTrainer(EncoderTrainer):
    """The recipe of the SDM paper: a single training of the whole network, which pauses for each selection."""

    _recipe: PaperRecipe | None = None

    def __call__(self, round_index: int, task: Task) -> tuple[Task, Model]:
        """Train the whole network up to the last epoch of round `round_index`, continuing from the previous round.

        Returns:
            `task` with the updated encoder's embeddings, and the trained head.
        """
        schedule = self.protocol.end_to_end
        assert schedule
        if self._recipe is None:
            self._recipe = PaperRecipe(
                self.encoder, task.class_count, self.learner, schedule.batch_size, self.seed, self.checkpoint_file
            )
        source_files = self.files[: len(task.source)]
        target_files = self.files[len(task.source) :]
        labelled_files = source_files + [target_files[index] for index in task.labelled]
        unlabelled_files = [target_files[index] for index in task.unlabelled()]
        labels = np.concatenate([task.source_labels, task.labels])
        last_epoch = schedule.compute_last_epochs(self.protocol.rounds)[round_index]
        model = self._recipe.train_until(last_epoch, labelled_files, labels, unlabelled_files)
        return self._switch_encoder(self._recipe.encoder, task), model


class FineTuningTrainer(EncoderTrainer):
    """Fine-tunes the encoder in each round for an equal time, starting from the last one that passed validation."""

    def __call__(self, round_index: int, task: Task) -> tuple[Task, Model]:
        """Fine-tune the encoder, keep the result if it passes validation, and train the default learner.

        Returns:
            `task` with the current encoder's embeddings, and the model that was trained on them.
        """
        # `holdout_embeddings` is None until a fine-tuned encoder has replaced the initial one.
        if self.holdout_embeddings is None:
            task = self._restore_accepted_encoder(round_index, task)
        if self.holdout_embeddings is not None:
            task = self._mark_finetune_indices(task)
        seconds = 60 * (self.protocol.minutes or 0) / (self.protocol.rounds + 1)
        holdout_start = len(task.source) + len(task.pool)
        checkpoint_file = self.checkpoint_file.with_stem(f"{self.checkpoint_file.stem}-{round_index}")
        result = fine_tune(
            self.encoder, task, self.files[:holdout_start], seconds, self.protocol.tuning, self.seed, checkpoint_file
        )
        if result.is_accepted:
            get_world().call_on_main(save_encoder, result.encoder, self._get_accepted_encoder_file(round_index))
            self.encoder = result.encoder
            task = result.task
            # The reshape gives an empty held-out set its embedding dimension.
            embeddings = ImageSet(self.files[holdout_start:], self.encoder).embed()
            self.holdout_embeddings = embeddings.reshape(-1, task.pool.shape[1])
        return task, learners.train_model(task, "default", self.seed)

    def _get_accepted_encoder_file(self, round_index: int) -> Path:
        """Return the checkpoint path for an encoder that passed validation in round `round_index`."""
        return self.checkpoint_file.with_stem(f"{self.checkpoint_file.stem}-kept-{round_index}")

    def _restore_accepted_encoder(self, round_index: int, task: Task) -> Task:
        """Resume an interrupted run: load the last encoder that passed validation before round `round_index`.

        Returns:
            `task` with that encoder's embeddings, or `task` unchanged if no encoder was saved.
        """
        for earlier_index in reversed(range(round_index)):
            encoder_file = self._get_accepted_encoder_file(earlier_index)
            if encoder_file.exists():
                return self._switch_encoder(load_encoder(file=encoder_file), task)
        return task

    def _mark_finetune_indices(self, task: Task) -> Task:
        """Return `task` with every labelled item outside the validation set marked as used in fine-tuning."""
        unmarked_task = replace(task, finetune_indices=task.labelled[:0])
        validation_positions = select_validation_labels(unmarked_task, self.seed)
        return replace(task, finetune_indices=np.delete(task.labelled, validation_positions))
