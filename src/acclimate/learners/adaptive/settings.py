"""The settings of the default learner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AdaptiveSettings:
    """The default learner's hyperparameters. Weights are sample weights of ridge regression, where 1 is one item.

    Attributes:
        whitening_power: Each principal component is divided by its variance to this power. 0.5 whitens fully, and 0
            not at all.
        source_weight: The total weight of the source, whatever its size. It is divided equally among the classes.
        min_source_class_weight: The minimum total weight of one source class. It overrides `source_weight`.
        label_weight: The weight of one target label, unless `label_budget` lowers it.
        label_budget: Limits the total weight of the target labels to this value, times the source's weight, times the
            source head's expected error rate on the pool.
        ridge: The L2 penalty.
        share_noise: The standard deviation of the log ratio between the pool's predicted class priors and the
            source's that is attributed to model error, and not to label shift.
        iterations: The number of self-training iterations.
        self_trained_parts: The self-trained head's weight in the ensemble with the supervised head: the first value
            where the two seldom disagree, and the second where they often do.
        tuned_share: After fine-tuning, the prior weight of the fine-tuned network's logits against the frozen
            network's. Validation labels update it.
        max_unlabelled: The maximum number of unlabelled items in self-training. A larger pool is sampled.
        max_labelled: The maximum number of labelled items that also count as part of the pool in self-training. All
            labels still train both heads.
    """

    whitening_power: float = 0.15
    source_weight: float = 500
    min_source_class_weight: float = 16
    label_weight: float = 3
    label_budget: float = 1.5
    ridge: float = 1.5
    share_noise: float = 0.5
    iterations: int = 4
    self_trained_parts: tuple[float, float] = (0.2, 0.7)
    tuned_share: float = 0.35
    max_unlabelled: int = 10_000
    max_labelled: int = 2000
