"""The records of an accuracy estimate. Their field names are the keys of the JSON output."""

from dataclasses import dataclass, field
from typing import Literal

from acclimate.errors import InvalidArgumentError
from acclimate.metrics.intervals import Interval
from acclimate.metrics.thresholds import AcceptanceThreshold
from acclimate.storage.goals import Goal

DEFAULT_ERROR_RATE = 0.05

Verdict = Literal["met", "likely", "unproven", "missed"]


@dataclass(frozen=True)
class FalsePositiveComparison:
    """The false positive rates of the model and of a baseline, with both set to the same recall.

    Attributes:
        recall: The recall of the positive class at which they are compared.
        false_alarms_before: The baseline's false positive rate.
        fewer: The baseline's false positive rate minus the model's.
    """

    recall: float
    false_alarms_before: float
    fewer: Interval


@dataclass(frozen=True)
class Comparison:
    """A paired comparison of the model with the starting model, or with a table of baseline predictions.

    Attributes:
        baseline: A description of the baseline, or the name of its file.
        accuracy_before: The baseline's accuracy on new images.
        gain: The model's accuracy minus the baseline's.
        source_accuracy: The model's accuracy on the source items, which it was trained on. None without a source.
        source_accuracy_before: The starting model's accuracy on the same items. None for a table of predictions.
        catch: The comparison of false positive rates. None unless the goal has a positive class, and the sample has
            both positives and negatives.
    """

    baseline: str
    accuracy_before: float
    gain: Interval
    source_accuracy: float | None
    source_accuracy_before: float | None
    catch: FalsePositiveComparison | None = None


@dataclass(frozen=True)
class PositiveClassEstimate:
    """The recall and false positive rate for the goal's positive class.

    Attributes:
        name: The name of the class.
        answers: The number of items in the sample that are labelled with it.
        share: Its estimated prevalence in the pool, from 0 to 1.
        threshold: The class is predicted where its log-odds against the likeliest other class exceed this.
        recall: The fraction of its images that are predicted as it.
        false_alarms: The false positive rate: the fraction of the other images that are predicted as it.
        by: Its recall for each value of the requested column.
    """

    name: str
    answers: int
    share: float
    threshold: float
    recall: Interval
    false_alarms: Interval
    by: dict[str, Interval]


@dataclass(frozen=True)
class MajorityBaseline:
    """The classifier that always predicts the most frequent class.

    Attributes:
        name: The most frequent class.
        accuracy: The accuracy of always predicting it.
        is_beaten: Whether the confidence interval of the model's gain over it lies above zero.
    """

    name: str
    accuracy: float
    is_beaten: bool


@dataclass(frozen=True)
class Estimate:
    """The model's accuracy on new images from the distribution of the pool.

    All rates are fractions from 0 to 1. An `Interval` has `value`, and the 95% confidence bounds `low` and `high`.

    Attributes:
        accuracy: The estimated accuracy.
        low: The lower bound of its 95% confidence interval.
        high: The upper bound.
        population: The number of items in the pool.
        answers: The number of labelled audit items in the sample.
        mistakes: The number of those that the model misclassifies.
        labels: The number of training labels in the sample, which are scored by cross-validation.
        unanswered: The number of sample items that are skipped or in conflict. They widen the intervals.
        recall: The recall of each class that has at least five labels in the sample.
        balanced: The balanced accuracy: the mean recall of the classes that occur in the sample.
        classes_seen: The number of those classes.
        weakest: Up to three classes of `recall` with the lowest values.
        missed: The classes of `recall` whose value is below 50%.
        unmeasured: The other classes that have too few labels to rule out a recall below 50%.
        commonest: The majority baseline.
        error_rate: The acceptable error rate that `threshold` was chosen for.
        threshold: The confidence above which predictions keep to `error_rate`. None if no confidence does.
        goal: The project's goal, or None.
        verdict: "met" if the interval lies at or above the goal, and "missed" if it lies below. "likely" if the value
            reaches the goal and the interval rules out twice the allowed errors. Otherwise "unproven". None without a
            goal.
        catch: The recall and false positive rate of the goal's positive class, if it has one.
        by: The accuracy for each value of the requested column.
        not_sampled: The values of that column of which the audit has no item.
        comparison: The comparison with a baseline. None in a status, and if the project has no starting model.
    """

    accuracy: float
    low: float
    high: float
    population: int
    answers: int
    mistakes: int
    labels: int
    unanswered: int
    recall: dict[str, Interval]
    balanced: Interval
    classes_seen: int
    weakest: list[str]
    missed: list[str]
    unmeasured: list[str]
    commonest: MajorityBaseline
    error_rate: float
    threshold: AcceptanceThreshold | None
    goal: Goal | None
    verdict: Verdict | None
    catch: PositiveClassEstimate | None
    by: dict[str, Interval] = field(default_factory=dict)
    not_sampled: list[str] = field(default_factory=list)
    comparison: Comparison | None = None


def check_error_rate(error_rate: float) -> None:
    """Raise `InvalidArgumentError` unless `error_rate` is strictly between 0 and 1."""
    if not 0 < error_rate < 1:
        raise InvalidArgumentError(
            f"The error rate must be between 0 and 1, such as 0.05 for 5%, not {error_rate}.",
            parameter="error_rate",
            value=error_rate,
        )
