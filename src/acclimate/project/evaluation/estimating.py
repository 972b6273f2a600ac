"""Compute the accuracy estimate and its per-class figures from an evaluation sample.

M is the number of sampled items. `correctness` is the M values of `EvaluationSample.score_predictions`.
"""

from dataclasses import asdict

import numpy as np

from acclimate.core.decision_rules import ARGMAX, ThresholdRule
from acclimate.metrics.intervals import (
    Interval,
    average_intervals,
    combine_intervals,
    compute_likely_lower_bound,
    compute_wilson_interval,
)
from acclimate.metrics.thresholds import AcceptanceThreshold, fit_acceptance_threshold
from acclimate.numerics.arrays import Floats, Ints, Mask
from acclimate.project.evaluation.estimates import Estimate, MajorityBaseline, PositiveClassEstimate, Verdict
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.training.models import get_out_of_fold
from acclimate.project.training.state import convert_to_class_indices
from acclimate.storage import batches
from acclimate.storage.metadata import read_column
from acclimate.storage.models import get_or_compute_threshold, read_rounds

MIN_LABELS_FOR_RECALL = 5
# A class with a lower recall is reported as missed.
MIN_RECALL = 0.5
WEAKEST_CLASS_COUNT = 3
# A round is omitted from the learning curve if its model was trained on this fraction of the weighted sample.
MAX_TRAINED_FRACTION = 1 / 3
UNINFORMATIVE_INTERVAL = Interval(0.0, 0.0, 1.0)


def compute_estimate(sample: EvaluationSample, error_rate: float, by: str | None = None) -> Estimate:
    """Return the model's estimated accuracy and per-class recalls on new items, without a comparison with a baseline.

    Args:
        sample: A sample from `EvaluationSample.load_audited`.
        error_rate: The acceptable error rate for the confidence threshold, from 0 to 1.
        by: A metadata column to break the accuracy down by.
    """
    goal = sample.state.goal
    class_names = list(sample.state.labels.classes.names.values())
    correctness = sample.score_predictions()
    accuracy = sample.estimate_accuracy(correctness)

    label_counts = np.bincount(sample.true_labels[sample.true_labels >= 0], minlength=len(class_names))
    recall_by_index = _estimate_recalls(sample, correctness, np.flatnonzero(label_counts).tolist())
    recalls = {
        class_names[index]: recall
        for index, recall in recall_by_index.items()
        if label_counts[index] >= MIN_LABELS_FOR_RECALL
    }
    names_by_recall = sorted(recalls, key=lambda name: (recalls[name].value, recalls[name].low))

    subgroups, unsampled_values = _split_by_column(sample, by) if by is not None else ({}, [])
    positive = _estimate_positive_class(sample, correctness, class_names, recall_by_index, subgroups)
    goal_metric = positive.recall if positive else accuracy
    return Estimate(
        accuracy=accuracy.value,
        low=accuracy.low,
        high=accuracy.high,
        population=sample.state.labels.count_present_items(),
        answers=int(np.sum(sample.is_annotated & sample.is_audited)),
        mistakes=int(np.sum((correctness == 0) & sample.is_audited)),
        labels=int(np.sum(~sample.is_audited)),
        unanswered=int(np.sum(~sample.is_annotated)),
        recall=recalls,
        balanced=_estimate_balanced_accuracy(list(recall_by_index.values()), len(class_names)),
        classes_seen=len(recall_by_index),
        weakest=names_by_recall[:WEAKEST_CLASS_COUNT],
        missed=[name for name in names_by_recall if recalls[name].value < MIN_RECALL],
        unmeasured=[name for name in class_names if _is_unmeasured(recalls.get(name))],
        commonest=_estimate_majority_baseline(sample, correctness, class_names),
        error_rate=error_rate,
        threshold=_get_acceptance_threshold(sample, correctness, error_rate),
        goal=goal,
        verdict=_decide_verdict(goal_metric, goal.required_value) if goal else None,
        catch=positive,
        by={
            value: sample.survey.estimate_proportion(correctness, is_member) or UNINFORMATIVE_INTERVAL
            for value, is_member in subgroups.items()
        },
        not_sampled=unsampled_values,
    )


def _estimate_recalls(sample: EvaluationSample, correctness: Floats, class_indices: list[int]) -> dict[int, Interval]:
    """Return the recall of each of `class_indices` with its confidence interval, by class index.

    `correctness` is 1, 0 or NaN (unlabelled) for each sampled item. The positive class's recall is capped at the recall
    that its threshold is expected to give on new items.
    """
    recalls = {index: _estimate_recall(sample, correctness, index) for index in class_indices}
    rule = sample.decision_rule
    if isinstance(rule, ThresholdRule) and rule.positive_class in recalls:
        # The threshold was fitted to these labels, so their observed recall is biased upwards.
        observed = recalls[rule.positive_class]
        value = min(sample.expected_recall, observed.value)
        recalls[rule.positive_class] = Interval(value, min(observed.low, value), observed.high)
    return recalls


def _estimate_recall(
    sample: EvaluationSample, correctness: Floats, class_index: int, is_member: Mask | bool = True
) -> Interval:
    """Return the recall of one class with its confidence interval, among the sampled items that `is_member` marks.

    `correctness` is 1, 0 or NaN (unlabelled) for each sampled item. If none of the marked items has the class, the
    interval is [0, 1].
    """
    is_predicted = sample.predictions.labels == class_index
    is_relevant = (sample.true_labels == class_index) & is_member
    recall = sample.survey.estimate_proportion(correctness, is_relevant, (~is_predicted, is_predicted))
    return recall or UNINFORMATIVE_INTERVAL


def _is_unmeasured(recall: Interval | None) -> bool:
    """Return whether a class has too few labels to rule out a recall below `MIN_RECALL`.

    That is so if `recall` is None, or if its value reaches `MIN_RECALL` and its lower bound does not.
    """
    return recall is None or recall.low < MIN_RECALL <= recall.value


def _estimate_balanced_accuracy(recalls: list[Interval], class_count: int) -> Interval:
    """Return the mean of `recalls`, which are those of the classes in the sample, with its confidence interval.

    The interval is widened to allow any recall for the rest of the `class_count` classes.
    """
    if not recalls:
        return UNINFORMATIVE_INTERVAL
    mean = average_intervals(recalls)
    observed_fraction = len(recalls) / class_count
    return Interval(mean.value, observed_fraction * mean.low, observed_fraction * mean.high + 1 - observed_fraction)


def _estimate_majority_baseline(
    sample: EvaluationSample, correctness: Floats, class_names: list[str]
) -> MajorityBaseline:
    """Return the most frequent class, the accuracy of always predicting it, and whether the model beats that accuracy.

    `correctness` is the model's result for each sampled item: 1, 0 or NaN (unlabelled).
    """
    weights = sample.survey.compute_sample_weights(sample.is_annotated) * (sample.true_labels >= 0)
    majority_class = int(np.bincount(sample.true_labels.clip(0), weights).argmax())
    baseline_correctness = sample.mask_unannotated(sample.true_labels == majority_class)
    return MajorityBaseline(
        name=class_names[majority_class],
        accuracy=sample.survey.estimate_accuracy(baseline_correctness).value,
        is_beaten=sample.survey.estimate_accuracy_gain(correctness, baseline_correctness).low > 0,
    )


def _get_acceptance_threshold(
    sample: EvaluationSample, correctness: Floats, error_rate: float
) -> AcceptanceThreshold | None:
    """Return the confidence above which the model's error rate is at most `error_rate`, or None if there is none.

    The result is cached in the project. `correctness` is 1, 0 or NaN (unlabelled) for each sampled item.
    """

    def compute_fields() -> dict[str, float] | None:
        """Fit the confidence threshold, and return its fields for the JSON cache, or None if there is none."""
        threshold = fit_acceptance_threshold(sample.survey, correctness, error_rate)
        return asdict(threshold) if threshold else None

    inputs = (*sample.survey.list_arrays(), correctness, np.array(error_rate))
    fields = get_or_compute_threshold(sample.state.database.directory, "threshold", inputs, compute_fields)
    return AcceptanceThreshold(**fields) if fields else None


def _estimate_positive_class(
    sample: EvaluationSample,
    correctness: Floats,
    class_names: list[str],
    recall_by_index: dict[int, Interval],
    subgroups: dict[str, Mask],
) -> PositiveClassEstimate | None:
    """Return the prevalence, recall and false positive rate of the goal's positive class, or None without one.

    Args:
        sample: The evaluation sample.
        correctness: For each sampled item, 1 if the prediction is correct, 0 if not, and NaN if it is unlabelled.
        class_names: The names of the classes, in index order.
        recall_by_index: The estimated recalls, by class index.
        subgroups: A mask over the sample for each metadata value to break the recall down by.
    """
    rule = sample.decision_rule
    if not isinstance(rule, ThresholdRule):
        return None
    is_positive = sample.true_labels == rule.positive_class
    is_predicted_positive = sample.predictions.labels == rule.positive_class
    return PositiveClassEstimate(
        name=class_names[rule.positive_class],
        answers=int(is_positive.sum()),
        share=float(np.average(is_positive, weights=sample.survey.compute_sample_weights(sample.is_annotated))),
        threshold=rule.threshold,
        recall=recall_by_index.get(rule.positive_class, UNINFORMATIVE_INTERVAL),
        false_alarms=_estimate_false_positive_rate(sample, ~is_positive, is_predicted_positive),
        by={
            value: _estimate_recall(sample, correctness, rule.positive_class, is_member)
            for value, is_member in subgroups.items()
            if is_positive[is_member].any()
        },
    )


def _estimate_false_positive_rate(sample: EvaluationSample, is_negative: Mask, is_predicted_positive: Mask) -> Interval:
    """Return the fraction of negative items that are predicted as positive, with its confidence interval.

    Both masks are over the sampled items. If no negative item is labelled, the interval is [0, 1].
    """
    rate = sample.survey.estimate_proportion(
        sample.mask_unannotated(is_predicted_positive), is_negative, (~is_predicted_positive, is_predicted_positive)
    )
    if not rate:
        return UNINFORMATIVE_INTERVAL
    # Self-training shifts the scores of pool items and not those of new items, which is a second source of error.
    negative_count = int(np.sum(is_negative & sample.is_annotated))
    return combine_intervals(rate.value, [rate, compute_wilson_interval(rate.value, negative_count)])


def _decide_verdict(metric: Interval, required_value: float) -> Verdict:
    """Return whether the estimated `metric` reaches the goal's `required_value`, as one of four verdicts.

    Returns:
        "met" if the whole confidence interval reaches it, and "missed" if none of it does. "likely" if the point
        estimate reaches it and the lower bound is close enough, by `compute_likely_lower_bound`. Otherwise "unproven".
    """
    if metric.low >= required_value:
        return "met"
    if metric.high < required_value:
        return "missed"
    if round(metric.value, 6) >= required_value and metric.low >= compute_likely_lower_bound(required_value):
        return "likely"
    return "unproven"


def _split_by_column(sample: EvaluationSample, column_name: str) -> tuple[dict[str, Mask], list[str]]:
    """Split the evaluation sample into subgroups by the metadata column `column_name`, such as the site.

    A value's accuracy can be estimated only if it has an audit label, or labels for all its items. Training labels
    alone are its hardest items, and would understate its accuracy.

    Returns:
        A mask over the sampled items for each value that can be estimated, and the pool's other values.
    """
    labels = sample.state.labels
    with sample.state.database.read_transaction() as db:
        values, value_codes = read_column(db, column_name, labels.pool_size)

    def count_by_value(pool_indices: Ints) -> Ints:
        """Return how many of the items at `pool_indices` have each value of the column."""
        return np.bincount(value_codes[pool_indices], minlength=len(values))

    population_counts = count_by_value(sample.population_indices)
    annotated_counts = count_by_value(sample.indices[sample.is_annotated])
    audit_counts = count_by_value(sample.indices[sample.is_annotated & sample.is_audited])
    has_estimate = (audit_counts > 0) | ((annotated_counts == population_counts) & (population_counts > 0))
    is_present = count_by_value(labels.get_present_indices()) > 0
    subgroups = {values[code]: value_codes[sample.indices] == code for code in np.flatnonzero(has_estimate)}
    return subgroups, [values[code] for code in np.flatnonzero(~has_estimate & is_present)]


def estimate_accuracy_by_round(sample: EvaluationSample) -> dict[int, Interval]:
    """Return the learning curve: the accuracy of each round's model, keyed by its number of training labels.

    Only rounds that predicted every sampled item are included. Where a round's model was trained on an item's group,
    the current out-of-fold prediction replaces its own. A round in which that applies to `MAX_TRAINED_FRACTION` of the
    sample would mostly repeat the current estimate, and is omitted unless it is the last.
    """
    state = sample.state
    with state.database.read_transaction() as db:
        records = read_rounds(db)
        round_by_index = batches.read_selected_items(db)
    labelled_indices = state.task.labelled
    label_rounds = np.array([round_by_index.get(index, 0) for index in labelled_indices.tolist()], np.int64)
    groups = get_out_of_fold(state).groups
    weights = sample.survey.compute_sample_weights(sample.is_annotated)
    current_labels = ARGMAX.decide_labels(sample.scores).labels[sample.survey.sample_indices]

    accuracy_by_label_count = {}
    for record in records:
        class_ids = record.decode_class_ids()
        if len(class_ids) <= sample.indices.max():
            continue
        is_trained_on = np.isin(groups[sample.indices], groups[labelled_indices[label_rounds <= record.number]])
        is_trained_on &= record.label_count > 0
        if record != records[-1] and np.average(is_trained_on, weights=weights) >= MAX_TRAINED_FRACTION:
            continue
        round_labels = convert_to_class_indices(state.labels, class_ids[sample.indices])
        correctness = sample.score_predictions(np.where(is_trained_on, current_labels, round_labels))
        accuracy_by_label_count[record.label_count] = sample.estimate_accuracy(correctness)
    return accuracy_by_label_count
