"""Compare a model's predictions with the true labels of a data set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acclimate.core.decision_rules import Predictions
from acclimate.core.task_types import MULTICLASS, TaskType
from acclimate.metrics.intervals import Interval, average_intervals, compute_wilson_interval
from acclimate.numerics.arrays import Ints, Mask


class Mistake(NamedTuple):
    """A misclassified item.

    Attributes:
        id: The id of the item.
        label: The true class.
        prediction: The predicted class.
        confidence: The model's probability of `prediction`.
    """

    id: str
    label: str
    prediction: str
    confidence: float


@dataclass(frozen=True)
class Evaluation:
    """The accuracy of a model on a labelled data set. All intervals are at 95%.

    Attributes:
        accuracy: The fraction of the items that are predicted correctly.
        low: The lower bound of the Wilson interval of `accuracy`.
        high: The upper bound of that interval.
        count: The number of items.
        recall: The recall of each class that occurs in the data.
        classes: The model's classes, followed by the `unknown` ones.
        unknown: The classes that the data has and the model lacks. Their items count as errors.
        confusion: `confusion[i][j]` counts the items of `classes[i]` that are predicted as `classes[j]`.
        balanced: The balanced accuracy, which is the mean of `recall`.
        trained_on: The number of items that are in the model's training set. None for an export, which cannot tell.
        unseen: The accuracy on the other items. None if there are none, and for an export.
    """

    accuracy: float
    low: float
    high: float
    count: int
    recall: dict[str, float]
    classes: list[str]
    unknown: list[str]
    confusion: list[list[int]]
    balanced: Interval
    trained_on: int | None
    unseen: Interval | None


@dataclass(frozen=True)
class LabelledPredictions:
    """The predictions for N items, with their true labels.

    Attributes:
        ids: The N item ids.
        classes: The model's classes, followed by those that only the data has.
        model_class_count: The number of the model's classes.
        true_labels: N indices into `classes`.
        predictions: The model's N predictions.
        is_trained_on: Whether each item is in the model's training set. None if that is unknown.
        task_type: Decides whether a prediction is correct.
    """

    ids: list[str]
    classes: list[str]
    model_class_count: int
    true_labels: Ints
    predictions: Predictions
    is_trained_on: Mask | None = None
    task_type: TaskType = MULTICLASS

    @property
    def is_correct(self) -> Mask:
        """Whether each item's prediction is correct."""
        return self.task_type.score_items(self.predictions.labels, self.true_labels)

    def evaluate(self) -> Evaluation:
        """Return the accuracy, the recall of each class and the confusion matrix."""
        from sklearn.metrics import confusion_matrix

        is_correct = self.is_correct
        accuracy = _estimate_accuracy(is_correct)
        recalls = {
            self.classes[label]: _estimate_accuracy(is_correct[self.true_labels == label])
            for label in np.unique(self.true_labels)
        }
        confusion = confusion_matrix(self.true_labels, self.predictions.labels, labels=np.arange(len(self.classes)))
        trained_on_count = None
        unseen_accuracy = None
        if self.is_trained_on is not None:
            trained_on_count = int(self.is_trained_on.sum())
            if trained_on_count < len(is_correct):
                unseen_accuracy = _estimate_accuracy(is_correct[~self.is_trained_on])
        return Evaluation(
            accuracy=accuracy.value,
            low=accuracy.low,
            high=accuracy.high,
            count=len(is_correct),
            recall={name: interval.value for name, interval in recalls.items()},
            classes=self.classes,
            unknown=self.classes[self.model_class_count :],
            confusion=confusion.tolist(),
            balanced=average_intervals(list(recalls.values())),
            trained_on=trained_on_count,
            unseen=unseen_accuracy,
        )

    def list_mistakes(self) -> list[Mistake]:
        """Return the misclassified items, in descending order of confidence."""
        order = np.argsort(-self.predictions.confidences, kind="stable")
        return [
            Mistake(
                id=self.ids[index],
                label=self.classes[self.true_labels[index]],
                prediction=self.classes[self.predictions.labels[index]],
                confidence=float(self.predictions.confidences[index]),
            )
            for index in order[~self.is_correct[order]]
        ]


def _estimate_accuracy(is_correct: Mask) -> Interval:
    """Return the fraction of true values in `is_correct`, with its 95% Wilson interval."""
    return compute_wilson_interval(float(is_correct.mean()), len(is_correct))
