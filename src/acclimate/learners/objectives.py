"""Each learner's multiclass loss on labelled items, for training on cached embeddings and end to end."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import normalize

from acclimate.core.task_types import MULTICLASS
from acclimate.losses import DynamicMarginLoss, MarginLoss, ReleasedMarginLoss

# Maps N x K logits and N labels to a scalar loss.
Objective = Callable[[Tensor, Tensor], Tensor]


def compute_margin_objective(logits: Tensor, labels: Tensor) -> Tensor:
    """Return cross-entropy plus SDM's margin loss, for N x K `logits` and N `labels`."""
    return MULTICLASS.compute_loss(logits, labels) + MarginLoss()(logits, labels)


def compute_dynamic_margin_objective(logits: Tensor, labels: Tensor) -> Tensor:
    """Return cross-entropy plus SDM's dynamic margin loss, for N x K `logits` and N `labels`.

    The margin loss gets L2-normalised logits, which gives it a lower bound. Its hinge term is divided by K, as in the
    authors' code.
    """
    margin_loss = DynamicMarginLoss(hinge_weight=1 / logits.shape[1])
    return MULTICLASS.compute_loss(logits, labels) + margin_loss(normalize(logits), labels)


def compute_released_objective(logits: Tensor, labels: Tensor) -> Tensor:
    """Return cross-entropy plus the margin loss of the SDM authors' code, for N x K `logits` and N `labels`."""
    return MULTICLASS.compute_loss(logits, labels) + ReleasedMarginLoss()(logits, labels)


# By learner name. Only these learners can train end to end.
OBJECTIVES: dict[str, Objective] = {
    "default": compute_dynamic_margin_objective,
    "linear": MULTICLASS.compute_loss,
    "margin": compute_margin_objective,
    "dynamic-margin": compute_dynamic_margin_objective,
    "sdm-release": compute_released_objective,
    "adversarial": MULTICLASS.compute_loss,
}
