"""The losses of Select-by-Distinctive-Margin (SDM; Xie et al., CVPR 2022), as PyTorch modules.

Each is called as `loss(logits, labels)`, with N x K logits and N class indices, and returns the mean over the batch.
In the formulas, z is an item's logits, y its true class, m the margin, and [x]+ is max(x, 0).
"""

import torch
from torch import Tensor

from acclimate.core.model import SDM_MARGIN
from acclimate.errors import InvalidArgumentError


class _HingeLoss(torch.nn.Module):
    """The base class of the margin losses, which stores the margin and computes the per-class hinge terms."""

    def __init__(self, margin: float = SDM_MARGIN) -> None:
        """Store `margin`, in logits, and raise `InvalidArgumentError` unless it is positive."""
        super().__init__()
        if not margin > 0:
            raise InvalidArgumentError(f"The margin must be positive, not {margin}.", parameter="margin", value=margin)
        self.margin = margin

    def _compute_hinges_and_true_logits(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the N x K hinge terms of `logits`, and the N logits of the true classes in `labels`.

        The hinge term of class i is max(0, margin - true logit + logit i). It is set to zero for the true class.
        """
        true_columns = labels.long()[:, None]
        true_logits = logits.gather(1, true_columns)
        hinges = torch.relu(self.margin - true_logits + logits).scatter(1, true_columns, 0.0)
        return hinges, true_logits[:, 0]


class MarginLoss(_HingeLoss):
    """The multiclass hinge loss of the SDM paper (Eq. 1): the sum of max(0, m - z_y + z_i) over the classes i != y.

    z is an item's logits, and y is its true class.

    Args:
        margin: m, in logits. It must be positive.
    """

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the hinge terms of N x K `logits` and N `labels`, summed over classes and averaged over items."""
        hinges, _ = self._compute_hinges_and_true_logits(logits, labels)
        return hinges.sum(1).mean()


class DynamicMarginLoss(_HingeLoss):
    """SDM's dynamic margin loss: the sum of alpha_i max(0, m - z_y + z_i) over the classes i != y, minus z_y.

    z is an item's logits, and y is its true class.

    The factor is alpha_i = 1 - (z_y - z_i) / m, and no gradient flows through it. On raw logits the loss has no lower
    bound, so L2-normalise them first.

    Args:
        margin: m, in logits. It must be positive.
        hinge_weight: Multiplies the sum, but not the z_y term.
    """

    def __init__(self, margin: float = SDM_MARGIN, hinge_weight: float = 1.0) -> None:
        super().__init__(margin)
        self.hinge_weight = hinge_weight

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the batch mean of the weighted sum of an item's hinge terms, minus the logit of its true class.

        Each hinge term is weighted by its own size relative to the margin, so the most confusable classes count most.
        """
        hinges, true_logits = self._compute_hinges_and_true_logits(logits, labels)
        alpha = hinges.detach() / self.margin  # This equals alpha wherever the hinge is not zero.
        return (self.hinge_weight * (alpha * hinges).sum(1) - true_logits).mean()


class ReleasedMarginLoss(_HingeLoss):
    """The margin loss in the SDM authors' code: the mean hinge term minus the true logit, on L2-normalised logits.

    Args:
        margin: m, in normalised logits. It must be positive.
    """

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """L2-normalise N x K `logits`, and return the batch mean of (mean hinge term - logit of the true class)."""
        hinges, true_logits = self._compute_hinges_and_true_logits(torch.nn.functional.normalize(logits), labels)
        return (hinges.mean(1) - true_logits).mean()
