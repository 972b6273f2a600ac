"""The active learning loop (train, select, label), which projects, simulations and benchmarks share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acclimate import learners, strategies
from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.numerics.arrays import Ints

# Training that also changes the embeddings. It maps a round's number and task to the new task and a model for it.
FitFunction = Callable[[int, Task], tuple[Task, Model]]


class Round(NamedTuple):
    """One iteration of the loop.

    Attributes:
        number: The number of batches that were labelled before this round.
        task: The task, with the labels of those batches.
        model: The model that was trained on `task`.
        selected_indices: The pool indices to label next. The last round has none.
    """

    number: int
    task: Task
    model: Model
    selected_indices: Ints


@dataclass(frozen=True)
class ActiveLearner:
    """A learner, a strategy, and the seed of their random draws.

    Attributes:
        learner: The learner's name, or the learner itself.
        strategy: The strategy's name, or the strategy itself.
        seed: A non-negative integer.
    """

    learner: str | learners.Learner = "default"
    strategy: str | strategies.Strategy = "default"
    seed: int = 0

    def train_model(self, task: Task) -> Model:
        """Return the model that the learner trains on `task`."""
        return learners.train_model(task, self.learner, self.seed)

    def select_batch(
        self, task: Task, model: Model, batch_size: int, completed_rounds: int, excluded_indices: Ints | None = None
    ) -> Ints:
        """Return the pool indices of the unlabelled items that the strategy selects.

        Args:
            task: The pool and the labels so far.
            model: The model that was trained on `task`.
            batch_size: The number of items to select. If fewer are eligible, all of those are returned.
            completed_rounds: The number of batches that were selected before.
            excluded_indices: Pool indices that must not be selected.
        """
        round_number = completed_rounds + 1
        return strategies.select_batch(
            task, model, batch_size, self.strategy, self.seed, round_number, excluded_indices
        )

    def run_rounds(
        self,
        task: Task,
        oracle: Callable[[Ints], Ints],
        batch_sizes: Sequence[int],
        completed_rounds: int = 0,
        fit: FitFunction | None = None,
    ) -> Iterator[Round]:
        """Run the active learning loop: train, select a batch, yield the `Round`, then get its labels from `oracle`.

        After the last batch, one more round trains on all labels and selects nothing.

        A project gets its labels asynchronously, so it calls `train_model` and `select_batch` itself instead.

        Args:
            task: The task, with the labels of the completed rounds.
            oracle: Returns the true labels of pool indices.
            batch_sizes: The size of every batch, including those of the completed rounds.
            completed_rounds: The number of batches to skip, when an earlier run is resumed.
            fit: Replaces `train_model`, for training that also changes the embeddings.
        """
        for number in range(completed_rounds, len(batch_sizes) + 1):
            if fit:
                task, model = fit(number, task)
            else:
                model = self.train_model(task)
            if number < len(batch_sizes):
                selected_indices = self.select_batch(task, model, batch_sizes[number], number)
            else:
                selected_indices = task.labelled[:0]
            yield Round(number, task, model, selected_indices)
            labelled = np.union1d(task.labelled, selected_indices)
            task = replace(task, labelled=labelled, labels=oracle(labelled))
