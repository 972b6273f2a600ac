"""Learners that fit one linear head to the source and the labelled items, and differ only in their objective."""

import numpy as np
import torch
from torch import Tensor

from acclimate.core.model import Linear, Model
from acclimate.core.task import Task
from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.learners.objectives import OBJECTIVES, Objective
from acclimate.learners.sgd import InputScaler, convert_to_linear, enable_training, minimise_loss, seed_torch
from acclimate.numerics.arrays import Floats, Ints


@enable_training()
def fit_head(
    features: Floats, labels: Ints, class_count: int, objective: Objective, rng: np.random.Generator
) -> Linear:
    """Train a linear classifier on `features` with Adam to minimise `objective`, and return its K x D layer.

    Args:
        features: N x D.
        labels: N class indices.
        class_count: K.
        objective: Maps a batch's logits and labels to its loss.
        rng: Source of the initial weights and of the batch order.
    """
    scaler = InputScaler.fit(features)
    inputs = scaler.transform(features)
    targets = torch.from_numpy(labels).long()
    with seed_torch(rng):
        head = torch.nn.Linear(inputs.shape[1], class_count)

    def compute_batch_loss(indices: Tensor) -> Tensor:
        """Return the head's loss on the training items at `indices`."""
        return objective(head(inputs.index_select(0, indices)), targets[indices])

    minimise_loss([head], compute_batch_loss, len(inputs), rng)
    return scaler.fold_into_layer(convert_to_linear(head))


def _train_head(task: Task, objective: Objective, rng: np.random.Generator) -> Model:
    """Return a model with one linear head, trained with `objective` on the source and the labelled pool items."""
    embeddings, labels = task.training_set()
    return Model(fit_head(embeddings, labels, task.class_count, objective, rng), task_type=task.task_type)


@declare_task_types(MULTICLASS)
def train_linear(task: Task, rng: np.random.Generator) -> Model:
    """Train a linear head with the task type's own loss. For a multiclass task, this is logistic regression."""
    return _train_head(task, task.task_type.compute_loss, rng)


@declare_task_types(MULTICLASS)
def train_with_margin(task: Task, rng: np.random.Generator) -> Model:
    """Train a head with cross-entropy plus SDM's margin loss."""
    return _train_head(task, OBJECTIVES["margin"], rng)


@declare_task_types(MULTICLASS)
def train_with_dynamic_margin(task: Task, rng: np.random.Generator) -> Model:
    """Train a head with cross-entropy plus SDM's dynamic margin loss."""
    return _train_head(task, OBJECTIVES["dynamic-margin"], rng)


@declare_task_types(MULTICLASS)
def train_with_released_margin(task: Task, rng: np.random.Generator) -> Model:
    """Train a linear head with cross-entropy plus the margin loss of the SDM authors' released code."""
    return _train_head(task, OBJECTIVES["sdm-release"], rng)
