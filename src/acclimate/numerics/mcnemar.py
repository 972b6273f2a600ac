"""McNemar's test, which compares two classifiers on the items that only one of them predicts correctly."""

import math
from dataclasses import dataclass

import numpy as np

from acclimate.numerics.arrays import Ints

# One-sided, at a significance level of 5%.
CRITICAL_Z_SCORE = 1.64


@dataclass(frozen=True)
class McNemarCounts:
    """The contingency table of two models on the same items.

    Attributes:
        item_count: The number of items.
        wins: The number that only the second model predicts correctly.
        losses: The number that only the first model predicts correctly.
        both_correct: The number that both predict correctly.
    """

    item_count: int
    wins: int
    losses: int
    both_correct: int

    @classmethod
    def from_predictions(cls, first_labels: Ints, second_labels: Ints, true_labels: Ints) -> McNemarCounts:
        """Count the outcomes of two models' N predicted classes against the N `true_labels`."""
        is_first_correct = first_labels == true_labels
        is_second_correct = second_labels == true_labels
        return cls(
            item_count=len(true_labels),
            wins=int(np.sum(is_second_correct & ~is_first_correct)),
            losses=int(np.sum(is_first_correct & ~is_second_correct)),
            both_correct=int(np.sum(is_first_correct & is_second_correct)),
        )

    @property
    def z_score(self) -> float:
        """McNemar's test statistic as a z-score. It is positive if the second model is the more accurate."""
        return (self.wins - self.losses) / math.sqrt(max(1, self.wins + self.losses))

    def __str__(self) -> str:
        """Describe the second model's number of correct predictions, against the first model's ("before")."""
        second_count = self.both_correct + self.wins
        first_count = self.both_correct + self.losses
        return f"{second_count} of {self.item_count} correct, against {first_count} before"
