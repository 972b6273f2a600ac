"""The oracle, which alone holds the target's hidden labels. It labels selected items and scores models."""

from dataclasses import dataclass

import numpy as np

from acclimate.core.decision_rules import ARGMAX, predict_pool
from acclimate.core.model import SDM_MARGIN, Model
from acclimate.loop import Round
from acclimate.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class RoundScores:
    """The metrics of one round, each from 0 to 1. The field names are columns of results.csv.

    Attributes:
        pool_accuracy: Accuracy on the whole pool, where labelled items keep their labels. The SDM paper reports this.
        holdout_accuracy: Accuracy on the held-out items, or None if there are none.
        pool_model_accuracy: Accuracy on the whole pool, where the model also predicts the labelled items.
        pool_mean_class_accuracy: `pool_accuracy` averaged over the classes.
        source_margin_share: `compute_margin_fraction` on the source, or 0 if the source is empty.
        target_margin_share: `compute_margin_fraction` on the pool.
    """

    pool_accuracy: float
    holdout_accuracy: float | None
    pool_model_accuracy: float
    pool_mean_class_accuracy: float
    source_margin_share: float
    target_margin_share: float


def compute_margin_fraction(model: Model, embeddings: Floats) -> float:
    """Return the fraction of items whose highest logit exceeds the second by at least `SDM_MARGIN`.

    This is the quantity of Proposition 2 in the SDM paper.

    Args:
        model: The model that computes the logits.
        embeddings: N x D embeddings.
    """

    def compute_margins(logits: Floats) -> Floats:
        """Return the highest minus the second-highest logit, for each row of the N x C `logits`."""
        top_two_logits = np.partition(logits, -2)[:, -2:]
        return top_two_logits[:, 1] - top_two_logits[:, 0]

    return float(np.mean(model.map_logits(compute_margins, embeddings) >= SDM_MARGIN))


@dataclass(frozen=True)
class Oracle:
    """The simulated annotator, which holds the target's true labels, reveals them on request and scores models.

    Attributes:
        pool_labels: The class index of each pool item.
        holdout_labels: The class index of each held-out item.
    """

    pool_labels: Ints
    holdout_labels: Ints

    def get_labels(self, indices: Ints) -> Ints:
        """Return the true labels of the pool items at `indices`."""
        return self.pool_labels[indices]

    def score_round(self, round: Round, holdout_embeddings: Floats) -> RoundScores:
        """Score the model of `round` against the true labels, and return its pool and held-out metrics.

        Args:
            round: The round, with its task and its model.
            holdout_embeddings: H x D embeddings of the held-out items, from the same encoder as the task's.
        """
        task = round.task
        model = round.model
        score_items = task.task_type.score_items
        is_pool_correct = score_items(predict_pool(task, model).labels, self.pool_labels)
        is_model_correct = score_items(ARGMAX.predict(model, task.pool).labels, self.pool_labels)
        is_holdout_correct = score_items(ARGMAX.predict(model, holdout_embeddings).labels, self.holdout_labels)
        class_accuracies = [is_pool_correct[self.pool_labels == label].mean() for label in np.unique(self.pool_labels)]
        return RoundScores(
            pool_accuracy=float(is_pool_correct.mean()),
            holdout_accuracy=float(is_holdout_correct.mean()) if len(is_holdout_correct) else None,
            pool_model_accuracy=float(is_model_correct.mean()),
            pool_mean_class_accuracy=float(np.mean(class_accuracies)),
            source_margin_share=compute_margin_fraction(model, task.source) if len(task.source) else 0,
            target_margin_share=compute_margin_fraction(model, task.pool),
        )
