"""The settings of fine-tuning."""

from dataclasses import dataclass

from acclimate.errors import InvalidArgumentError, Remedy


@dataclass(frozen=True)
class TuningSettings:
    """The hyperparameters of fine-tuning. The defaults were chosen for a budget of a few minutes.

    Attributes:
        size: The longer side of the tuned network's input, in pixels. With None, it is chosen from the budget.
        min_images: The largest size is chosen at which the time budget allows this many training images.
        max_epochs: On a time budget, training ends early after this many epochs.
        learning_rates: For the backbone's top layer, as a fraction of the median standard deviation of the backbone's
            weights, and for the head.
        layer_decay: The learning rate of the lowest layer, as a fraction of the top layer's.
        frozen_share: The fraction of the layers, from the input up, that are frozen. With None, it is chosen from the
            budget.
        batch_size: The number of images in one step of each process.
        weight_decay: AdamW's weight decay.
        label_smoothing: The label smoothing of the cross-entropy loss.
        warm_up: The fraction of training in which the learning rates rise to their maximum.
        batch_shares: The fractions of a batch that are source, labelled target and pseudo-labelled target images.
        pseudo_label_shares: The fraction of each predicted class that gets pseudo-labels, in the first stage and in
            the last.
        max_stages: The maximum number of stages. The pseudo-labels are recomputed between stages.
        checkpoint_seconds: On a time budget, the interval between checkpoints.
        always_accept: Whether to keep the tuned backbone regardless of the validation result.
        steps: A number of gradient steps that replaces the time budget, so that `minutes` is ignored. Unless `size` and
            `frozen_share` are set, training then uses the smallest input size and freezes a fifth of the layers. With
            the same CPU, thread count, data and seed, an uninterrupted run gives the same weights.

    Raises:
        InvalidArgumentError: If `steps` is not a positive integer.
    """

    size: int | None = None
    min_images: int = 6000
    max_epochs: float = 20
    learning_rates: tuple[float, float] = (2.6e-3, 5e-4)
    layer_decay: float = 0.25
    frozen_share: float | None = None
    batch_size: int = 16
    weight_decay: float = 0.02
    label_smoothing: float = 0.1
    warm_up: float = 0.08
    batch_shares: tuple[float, float, float] = (0.3, 0.2, 0.5)
    pseudo_label_shares: tuple[float, float] = (0.4, 0.85)
    max_stages: int = 4
    checkpoint_seconds: float = 20
    always_accept: bool = False
    steps: int | None = None

    def __post_init__(self) -> None:
        """Raise `InvalidArgumentError` unless `steps` is None or a positive integer."""
        if self.steps is not None and not (isinstance(self.steps, int) and self.steps > 0):
            raise InvalidArgumentError(
                f"steps must be a positive integer, not {self.steps!r}.", parameter="steps", value=self.steps
            )


def resolve_tuning_settings(settings: TuningSettings | None, is_tuning: bool) -> TuningSettings:
    """Return `settings`, or the defaults if it is None.

    Args:
        settings: The user's `tuning` argument.
        is_tuning: Whether the learner is "finetune".

    Raises:
        InvalidArgumentError: If there are settings for another learner.
    """
    if settings and not is_tuning:
        raise InvalidArgumentError(
            "tuning applies only to the finetune learner.",
            parameter="tuning",
            value=settings,
            remedy=Remedy("fine-tune the backbone", None, {"learner": "finetune"}),
        )
    return settings or TuningSettings()
