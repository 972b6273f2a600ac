"""Task types: everything that depends on how many labels an item has.

N is the number of items and K the number of classes. Classes are on the last axis of logits and probabilities.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from acclimate.numerics.arrays import Floats, Ints, Mask, softmax

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TaskType(ABC):
    """The label encoding, activation, loss, uncertainty and item scoring of one kind of classification task.

    Instances have no state and compare equal by class, so they can be sent between processes.

    Attributes:
        name: The name that messages use.
    """

    name: ClassVar[str]

    @abstractmethod
    def encode_labels(self, labels: Ints, class_count: int) -> Floats:
        """Return N x K float32 targets for the `labels` of N items: 1 where a class applies, and 0 elsewhere."""

    @abstractmethod
    def decode_labels(self, scores: Floats) -> Ints:
        """Return the most probable labels for `scores`, which are logits or probabilities of shape (..., K)."""

    @abstractmethod
    def compute_probabilities(self, logits: Floats) -> Floats:
        """Apply the activation to `logits` of shape (..., K). The result has the same shape and dtype."""

    @abstractmethod
    def compute_likelihoods(self, logits: Floats, labels: Ints) -> Floats:
        """Return the N probabilities that N x K `logits` assign to the items' `labels`."""

    @abstractmethod
    def compute_loss(self, logits: Tensor, labels: Tensor, reduction: Literal["mean", "none"] = "mean") -> Tensor:
        """Return the negative log-likelihood of `labels`, as a differentiable tensor.

        Args:
            logits: N x K.
            labels: The labels of the N items.
            reduction: "mean" gives a scalar, and "none" gives the N items' losses.
        """

    @abstractmethod
    def compute_entropy_loss(self, logits: Tensor) -> Tensor:
        """Return the mean entropy of the predictions for N x K `logits`, in nats, as a differentiable scalar."""

    @abstractmethod
    def compute_entropies(self, probabilities: Floats) -> Floats:
        """Return each item's entropy in nats, from `probabilities` of shape (..., K)."""

    @abstractmethod
    def compute_uncertainties(self, logits: Floats, predicted_labels: Ints) -> Floats:
        """Return N values from 0 to 1: one minus the probability margin of each predicted label.

        Args:
            logits: N x K.
            predicted_labels: The predictions, which may come from another head. The uncertainty is 1 where `logits`
                favour another label.
        """

    @abstractmethod
    def score_items(self, predicted_labels: Ints, true_labels: Ints) -> Mask:
        """Return whether each item's prediction is correct."""


@dataclass(frozen=True)
class Multiclass(TaskType):
    """Each item has exactly one class. Labels are class indices, and the activation is softmax."""

    name = "multiclass"

    def encode_labels(self, labels: Ints, class_count: int) -> Floats:
        """Return the one-hot encoding of `labels`."""
        return (labels[..., None] == np.arange(class_count)).astype(np.float32)

    def decode_labels(self, scores: Floats) -> Ints:
        """Return the index of each item's highest score."""
        return scores.argmax(-1)

    def compute_probabilities(self, logits: Floats) -> Floats:
        """Return the softmax of `logits`."""
        return softmax(logits)

    def compute_likelihoods(self, logits: Floats, labels: Ints) -> Floats:
        """Return the softmax probability of each item's class."""
        return softmax(logits)[np.arange(len(labels)), labels]

    def compute_loss(self, logits: Tensor, labels: Tensor, reduction: Literal["mean", "none"] = "mean") -> Tensor:
        """Return the cross-entropy of N x K `logits` and N `labels`: the mean, or each item's if `reduction="none"`."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, labels, reduction=reduction)

    def compute_entropy_loss(self, logits: Tensor) -> Tensor:
        """Return the mean entropy of the softmax distributions."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, logits.softmax(1))

    def compute_entropies(self, probabilities: Floats) -> Floats:
        """Return the entropy of each categorical distribution."""
        log_probabilities = np.log(np.maximum(probabilities, np.finfo(probabilities.dtype).tiny))
        return -np.vecdot(probabilities, log_probabilities)

    def compute_uncertainties(self, logits: Floats, predicted_labels: Ints) -> Floats:
        """Return each item's margin uncertainty, 1 - (p_predicted - p_best_other), capped at 1.

        p_predicted is the softmax probability of the item's class in `predicted_labels`, and p_best_other is the
        highest probability of any other class. The SDM paper calls this score Q.
        """
        other_probabilities = softmax(logits)
        other_probabilities[np.arange(len(logits)), predicted_labels] = 0
        # Their sum equals 1 - p_predicted, without the cancellation error of that subtraction.
        return np.minimum(other_probabilities.sum(1) + other_probabilities.max(1), 1)

    def score_items(self, predicted_labels: Ints, true_labels: Ints) -> Mask:
        """Return whether each predicted class equals the true class."""
        return predicted_labels == true_labels


MULTICLASS = Multiclass()


def declare_task_types[Method](*task_types: TaskType) -> Callable[[Method], Method]:
    """Return a decorator that declares which `task_types` a learner or strategy supports.

    It applies to a function, or to a class whose instances are callable.
    """

    def decorate(method: Method) -> Method:
        """Store `task_types` as an attribute of the learner or strategy `method`, and return `method`."""
        method.task_types = task_types  # type: ignore[attr-defined]
        return method

    return decorate


def get_supported_task_types(method: object) -> tuple[TaskType, ...]:
    """Return the task types that a learner or strategy declares. Without a declaration, it is multiclass only."""
    return getattr(method, "task_types", (MULTICLASS,))
