"""A strategy's read-only view of the pool."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Candidates:
    """The N pool items that may be selected. Arrays are computed on first use, and have a row for each candidate.

    Attributes:
        task: The pool and the labels so far.
        model: The current model.
        pool_indices: The candidates' indices in the pool, in ascending order.
        round: The number of this round, from 1.
    """

    task: Task
    model: Model
    pool_indices: Ints
    round: int = 1

    def __len__(self) -> int:
        return len(self.pool_indices)

    @cached_property
    def features(self) -> Floats:
        """The candidates' N x D features (the head's input). The array is read-only: it may be a view of the pool."""
        pool = self.task.pool
        features = self.model.features(pool if len(self) == len(pool) else pool[self.pool_indices]).view()
        features.flags.writeable = False
        return features

    @cached_property
    def logits(self) -> Floats:
        """The model's N x K logits."""
        return self.map_logits(lambda logits: logits)

    @cached_property
    def probabilities(self) -> Floats:
        """The model's N x K class probabilities."""
        return self.map_logits(self.task.task_type.compute_probabilities)

    @cached_property
    def entropies(self) -> Floats:
        """The N entropies of the model's predictions, in nats."""
        return self.map_probabilities(self.task.task_type.compute_entropies)

    @cached_property
    def labelled_features(self) -> Floats:
        """The L x D features of the pool items that have a label."""
        return self.model.features(self.task.pool[self.task.labelled])

    @cached_property
    def training_set(self) -> tuple[Floats, Ints]:
        """The features and labels of the source and the labelled items.

        If there is no source, the candidates replace it, with the model's predictions as their labels.
        """
        embeddings, labels = self.task.training_set()
        features = self.model.features(embeddings)
        if len(self.task.source):
            return features, labels
        pseudo_labels = self.task.task_type.decode_labels(self.logits)
        return np.concatenate([self.features, features]), np.concatenate([pseudo_labels, labels])

    def map_logits(self, reduce: Callable[[Floats], Floats]) -> Floats:
        """Apply `reduce` to the pool's logits in blocks, and return the candidates' rows of the result.

        This neither holds all logits at once nor copies the pool.
        """
        return self.model.map_logits(reduce, self.task.pool)[self.pool_indices]

    def map_probabilities(self, reduce: Callable[[Floats], Floats]) -> Floats:
        """Apply `reduce` to the pool's class probabilities in blocks, and return the candidates' rows of the result."""
        return self.map_logits(lambda logits: reduce(self.task.task_type.compute_probabilities(logits)))
