"""Decision rules, which turn a model's logits into labels and confidences.

The rules here give each item one label. N is the number of items, D the embedding dimension and K the number of
classes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Predictions:
    """A label for each of N items.

    Attributes:
        labels: N class indices.
        confidences: The N probabilities of those classes.
    """

    labels: Ints
    confidences: Floats


@dataclass(frozen=True)
class Scores:
    """The part of N x K logits that a decision rule needs, at any threshold. It is small enough to store.

    Attributes:
        columns: N x 2: the most probable class, and its probability. With a positive class it is N x 4: the most
            probable other class, its probability, and the positive class's probability and log-odds.
        positive_class: The index of the positive class, if there is one.
    """

    columns: Floats
    positive_class: int | None = None

    @classmethod
    def from_predictions(cls, predictions: Predictions) -> Scores:
        """Return scores with no positive class, whose two columns are the labels and confidences of `predictions`."""
        return cls(np.stack([predictions.labels, predictions.confidences], 1))

    def __getitem__(self, indices: Ints) -> Scores:
        return Scores(self.columns[indices], self.positive_class)

    @property
    def positive_probabilities(self) -> Floats:
        """The N probabilities of the positive class."""
        return self.columns[:, 2]

    @property
    def log_odds(self) -> Floats:
        """The N log-odds of the positive class against the most probable other class."""
        return self.columns[:, 3]


class DecisionRule(ABC):
    """A mapping from logits to labels and confidences."""

    @staticmethod
    def from_positive_class(positive_class: int | None) -> DecisionRule:
        """Return a `ThresholdRule` for `positive_class` at log-odds 0, or the argmax rule if the class is None."""
        return ARGMAX if positive_class is None else ThresholdRule(positive_class)

    def predict(self, model: Model, embeddings: Floats) -> Predictions:
        """Return the label and confidence that this rule gives each of the N x D `embeddings`, using `model`."""
        return self.decide_labels(self.compute_scores(model, embeddings))

    @abstractmethod
    def compute_scores(self, model: Model, embeddings: Floats) -> Scores:
        """Run `model` on N x D `embeddings`, and return the per-item values that `decide_labels` needs.

        The items are processed in blocks, so the N x K logits never exist at once.
        """

    @abstractmethod
    def decide_labels(self, scores: Scores) -> Predictions:
        """Return each item's label and confidence. `scores` must come from a rule with the same positive class."""

    @abstractmethod
    def fold_into_model(self, model: Model) -> Model:
        """Return `model` adjusted so that a plain argmax of its logits gives the same labels as this rule."""


@dataclass(frozen=True)
class ArgmaxRule(DecisionRule):
    """Predicts the most probable class."""

    def compute_scores(self, model: Model, embeddings: Floats) -> Scores:
        """Return each item's most probable class and its probability."""

        def compute_columns(logits: Floats) -> Floats:
            """Return a row for each item of `logits`: the index of its most probable class, and that probability."""
            rows = np.arange(len(logits))
            labels = model.task_type.decode_labels(logits)
            # The confidence comes from the other classes' odds, because float32 would round many confidences to 1.
            odds = np.exp(logits - logits[rows, labels, None])
            odds[rows, labels] = 0
            return np.stack([labels, 1 / (1 + odds.sum(1).astype(np.float64))], 1)

        return Scores(model.map_logits(compute_columns, embeddings))

    def decide_labels(self, scores: Scores) -> Predictions:
        """Return each item's most probable class and its probability.

        Scores with a positive class store that class separately. A threshold of 0 on its log-odds equals argmax.
        """
        if scores.positive_class is not None:
            return ThresholdRule(scores.positive_class).decide_labels(scores)
        return Predictions(scores.columns[:, 0].astype(np.int64), scores.columns[:, 1])

    def fold_into_model(self, model: Model) -> Model:
        """Return `model` unchanged, because the argmax rule has no threshold to move into the bias."""
        return model


@dataclass(frozen=True)
class ThresholdRule(DecisionRule):
    """Predicts the positive class where its log-odds exceed a threshold, and else the most probable other class.

    Attributes:
        positive_class: The index of the positive class.
        threshold: In log-odds against the most probable other class. At 0, the rule agrees with argmax.
    """

    positive_class: int
    threshold: float = 0.0

    def compute_scores(self, model: Model, embeddings: Floats) -> Scores:
        """Run `model` on `embeddings`, and score the positive class against each item's most probable other class."""

        def compute_columns(logits: Floats) -> Floats:
            """Return four columns for `logits`, whose positive class column is overwritten.

            The columns are the most probable non-positive class, its probability, the positive class's probability,
            and the log-odds of the positive class against that other class.
            """
            rows = np.arange(len(logits))
            probabilities = model.task_type.compute_probabilities(logits.astype(np.float64))
            positive_logits = logits[:, self.positive_class].copy()
            logits[:, self.positive_class] = -np.inf
            other_labels = model.task_type.decode_labels(logits)
            log_odds = positive_logits - logits[rows, other_labels]
            return np.stack(
                [other_labels, probabilities[rows, other_labels], probabilities[:, self.positive_class], log_odds], 1
            )

        return Scores(model.map_logits(compute_columns, embeddings), self.positive_class)

    def decide_labels(self, scores: Scores) -> Predictions:
        """Predict the positive class where its log-odds exceed the threshold, else the most probable other class."""
        is_positive = scores.log_odds > self.threshold
        labels = np.where(is_positive, self.positive_class, scores.columns[:, 0].astype(np.int64))
        return Predictions(labels, np.where(is_positive, scores.positive_probabilities, scores.columns[:, 1]))

    def fold_into_model(self, model: Model) -> Model:
        """Return `model` with the threshold subtracted from the positive class's bias."""
        bias = model.head.bias.copy()
        bias[self.positive_class] -= self.threshold
        return replace(model, head=replace(model.head, bias=bias))


ARGMAX = ArgmaxRule()


def predict_pool(task: Task, model: Model) -> Predictions:
    """Return the most probable class of each pool item. A labelled item keeps its label, with a confidence of 1."""
    predictions = ARGMAX.predict(model, task.pool)
    predictions.labels[task.labelled] = task.labels
    predictions.confidences[task.labelled] = 1.0
    return predictions
