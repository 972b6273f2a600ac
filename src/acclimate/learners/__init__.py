"""Learners by name. A learner is a callable `learner(task, rng)` that trains and returns a `Model`."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from acclimate.core.model import Model
from acclimate.core.registry import Registry
from acclimate.core.seeds import TRAINING_STREAM
from acclimate.core.task import Task
from acclimate.errors import InvalidArgumentError, Remedy
from acclimate.errors.methods import MethodContractError
from acclimate.learners.pseudo_labelled_source import validate_pseudo_labelled_source

Learner = Callable[[Task, np.random.Generator], Model]

FINETUNE = "finetune"
DEFAULT_MINUTES = 3

LEARNERS = Registry[Learner](
    "learner",
    __name__,
    {
        "default": "adaptive:DEFAULT_LEARNER",
        "linear": "heads:train_linear",
        "margin": "heads:train_with_margin",
        "dynamic-margin": "heads:train_with_dynamic_margin",
        "sdm-release": "heads:train_with_released_margin",
        "adversarial": "adversarial:train_adversarially",
        # This trains only the head. A project or a simulation first tunes the encoder with `acclimate.finetune`.
        FINETUNE: "adaptive:DEFAULT_LEARNER",
    },
)
register_learner = LEARNERS.register
"""`@register_learner(name)` registers a function `learner(task, rng)` that returns a `Model`."""


def train_model(task: Task, learner: str | Learner, seed: int) -> Model:
    """Train a model from scratch on `task` with `learner`, check the model's dimensions, and return it.

    A pseudo-labelled source is first dropped if the true labels do better without it.

    Args:
        task: The embeddings and the labels.
        learner: The learner's name, or the learner itself.
        seed: The seed of the learner's random draws.

    Returns:
        A model of the task's type. With no source and fewer than two labelled classes, its logits are all zero.

    Raises:
        UnsupportedTaskTypeError: If the learner does not support the task's type.
        MethodContractError: If the learner returns no `Model` of the task's dimensions.
    """
    task = validate_pseudo_labelled_source(task)
    if not len(task.source) and len(np.unique(task.labels)) < 2:
        return Model.create_blank(task.embedding_dim, task.class_count, task.task_type)
    train = LEARNERS.resolve_for_task_type(learner, task.task_type)
    model = train(task, np.random.default_rng([seed, TRAINING_STREAM]))
    expected_dims = (task.embedding_dim, task.class_count)
    if not isinstance(model, Model) or (model.embedding_dim, model.class_count) != expected_dims:
        raise MethodContractError(
            f"The learner {learner!r} must return a Model with {task.embedding_dim} inputs and "
            f"{task.class_count} classes.",
            kind="learner",
            name=str(learner),
        )
    return model if model.task_type == task.task_type else replace(model, task_type=task.task_type)


def check_minutes(minutes: float | None, learner: str | None) -> float:
    """Validate the time budget of fine-tuning and return it in minutes, or `DEFAULT_MINUTES` if it is None.

    Args:
        minutes: The requested budget, or None for the default.
        learner: The name of the learner that was requested with it.

    Raises:
        InvalidArgumentError: If `minutes` is set for a learner that does not fine-tune, or is not positive and finite.
    """
    if minutes is None:
        return DEFAULT_MINUTES
    if learner != FINETUNE:
        raise InvalidArgumentError(
            "A time budget in minutes applies only to fine-tuning.",
            remedy=Remedy("fine-tune the backbone", None, {"learner": FINETUNE}),
            parameter="minutes",
            value=minutes,
        )
    if not 0 < minutes < math.inf:
        message = f"The time budget in minutes must be positive and finite, not {minutes}."
        raise InvalidArgumentError(message, parameter="minutes", value=minutes)
    return float(minutes)
