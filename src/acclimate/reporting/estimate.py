"""Word an accuracy estimate, for the terminal, the labelling page, the HTML report and the model card."""

from collections.abc import Mapping
from typing import Self

from acclimate.errors import Remedy
from acclimate.metrics.intervals import Interval
from acclimate.project.evaluation.estimates import Comparison, Estimate, Verdict
from acclimate.reporting.formatting import (
    format_bounds,
    format_difference,
    format_interval,
    format_percent,
    format_titled_lines,
)
from acclimate.reporting.goals import describe_goal
from acclimate.reporting.remedies import Syntax
from acclimate.utils.text import format_count, format_list

MAX_VERDICT_CLASSES = 3
MAX_UNMEASURED_CLASSES = 5
MAX_TABLE_ROWS = 40
THRESHOLD_TITLE = "Confidence threshold"
REANNOTATION_STEP = Remedy(
    "check the audit by blind relabelling", "write_audit", {"again": True, "n": 30, "file": "second-look.csv"}
)

_VERDICTS: dict[Verdict, str] = {
    "met": "The goal is met",
    "likely": "The goal is likely to be met",
    "unproven": "The goal is not shown to be met",
    "missed": "The goal is not met",
}


class PrintableEstimate(Estimate):
    """An `Estimate` that prints as a readable report."""

    @classmethod
    def from_estimate(cls, estimate: Estimate) -> Self:
        """Return a copy of `estimate` with the same fields."""
        return cls(**vars(estimate))

    def __repr__(self) -> str:
        return format_titled_lines(describe_estimate(self))


def describe_verdict(estimate: Estimate) -> str:
    """Return a one-line summary of `estimate` with no full stop, such as "The goal is met".

    Without a goal, it gives the accuracy. It warns of a result that would mislead: a recall goal that is met only with
    a false positive rate of 50% or more, or classes whose recall is, or may be, below 50%.
    """
    positive = estimate.catch
    if positive and not positive.answers:
        return f"The recall of {positive.name!r} is not known: no image of that class has been labelled"
    verdict = _VERDICTS[estimate.verdict] if estimate.verdict else ""
    is_goal_reached = estimate.verdict in ("met", "likely")
    if positive and is_goal_reached and positive.false_alarms.value >= 0.5:
        return f"{verdict}, but only by flagging most images"
    if estimate.missed and (is_goal_reached or not positive):
        subject = f"{verdict}, and the model" if verdict else "The model"
        return f"{subject} misses most images of {format_list(estimate.missed, MAX_VERDICT_CLASSES)}"
    verdict = verdict or f"Accuracy on new images is about {min(estimate.accuracy, 0.99):.0%}"
    if estimate.unmeasured and not positive:
        return f"{verdict}, but recall may be below 50% for {format_list(estimate.unmeasured, MAX_VERDICT_CLASSES)}"
    return verdict


def describe_metrics(estimate: Estimate) -> dict[str, str]:
    """Return a mapping from title (such as "Verdict" or "Accuracy") to a sentence, for each metric of `estimate`.

    The most important come first. `estimate.catch` holds the metrics of a recall goal's positive class. If it is set,
    that class's recall and false positive rate are added, and the confidence threshold is omitted.
    """
    lines = {"Verdict": f"{describe_verdict(estimate)}."}
    if estimate.goal:
        lines["Goal"] = describe_goal(estimate.goal)
    if positive := estimate.catch:
        basis = f"from {format_count(positive.answers, 'labelled image')} of that class"
        recall = f"{format_interval(positive.recall)} on {positive.name!r}, {basis}."
        lines["Recall"] = recall if positive.answers else "Not known."
        lines["False positive rate"] = (
            f"{format_interval(positive.false_alarms)} of the images of other classes are predicted as "
            f"{positive.name!r}."
        )
    lines["Accuracy"] = _describe_accuracy(estimate)
    lines["Majority baseline"] = _describe_majority_baseline(estimate)
    lines["Balanced accuracy"] = _describe_balanced_accuracy(estimate)
    if estimate.weakest:
        recalls = [
            f"{name!r} {format_percent(estimate.recall[name].value)} ({format_bounds(estimate.recall[name])})"
            for name in estimate.weakest
        ]
        lines["Lowest recall"] = f"{', '.join(recalls)}."
    if estimate.unmeasured:
        names = format_list(estimate.unmeasured, MAX_UNMEASURED_CLASSES)
        lines["Unmeasured"] = f"The audit has too few labels to measure the recall of {names}."
    if not estimate.catch:
        lines[THRESHOLD_TITLE] = _describe_confidence_threshold(estimate)
    return lines


def describe_estimate(estimate: Estimate) -> dict[str, str]:
    """Return a mapping from title to text for `estimate`: its metrics, any baseline comparison, and its method."""
    lines = describe_metrics(estimate)
    if comparison := estimate.comparison:
        lines["Comparison"] = _describe_comparison(estimate, comparison)
        if comparison.source_accuracy is not None and not estimate.catch:
            initial_accuracy = comparison.source_accuracy_before
            contrast = "" if initial_accuracy is None else f", against {initial_accuracy:.1%} for the starting model"
            lines["Source accuracy"] = f"{comparison.source_accuracy:.1%} on the source training set{contrast}."
    lines["Method"] = _describe_method(estimate)
    return lines


def format_estimate(estimate: Estimate, column_name: str | None, syntax: Syntax) -> str:
    """Return `estimate` as terminal text: its metrics, and tables by class and by metadata value.

    Args:
        estimate: The accuracy estimate.
        column_name: The metadata column, such as "site", that `estimate` is broken down by, or None.
        syntax: The syntax (Python or command line) of the suggested next step.
    """
    lines = describe_estimate(estimate)
    if estimate.mistakes:
        lines["Label noise"] = syntax.format_remedy(REANNOTATION_STEP)
    sections = [
        format_titled_lines(lines),
        _format_interval_table("Recall", "Class (those with enough labels)", estimate.recall),
        _format_interval_table("Accuracy", str(column_name), estimate.by),
        _format_interval_table("Recall", str(column_name), estimate.catch.by if estimate.catch else {}),
    ]
    if estimate.not_sampled:
        sections.append(f"The audit has no item of {format_list(estimate.not_sampled)}.")
    return "\n\n".join(filter(None, sections))


def _format_interval_table(metric: str, column_title: str, intervals: Mapping[str, Interval]) -> str:
    """Return a text table of the `MAX_TABLE_ROWS` lowest `intervals` in ascending order, or "" if there are none.

    Args:
        metric: The header of the value column, such as "Recall".
        column_title: The header of the name column, such as "site".
        intervals: The metric with its confidence bounds, by the name of a class or a metadata value.
    """
    if not intervals:
        return ""
    rows = [f"{metric:>8}  95% confidence interval  {column_title}"]
    for name in sorted(intervals, key=lambda name: intervals[name].value)[:MAX_TABLE_ROWS]:
        rows.append(f"{format_percent(intervals[name].value):>8}  {format_bounds(intervals[name]):>23}  {name}")
    if len(intervals) > MAX_TABLE_ROWS:
        rows.append(f"These are the lowest {MAX_TABLE_ROWS} of {len(intervals):,}; --json has all.")
    return "\n".join(rows)


def _describe_accuracy(estimate: Estimate) -> str:
    """Return text that gives the estimated accuracy, its confidence interval and the labels that it is based on."""
    accuracy = Interval(estimate.accuracy, estimate.low, estimate.high)
    basis = f"an audit of {estimate.answers:,}" if estimate.answers else "cross-validation on the whole pool"
    text = f"{format_interval(accuracy, 1)} on new images from the target domain, from {basis}."
    if estimate.unanswered:
        text += f" The interval is widened by {format_count(estimate.unanswered, 'item')} with no agreed label."
    return text


def _describe_majority_baseline(estimate: Estimate) -> str:
    """Return text that gives the accuracy of always predicting the most frequent class.

    It warns if the model is not significantly more accurate, except under a recall goal (`estimate.catch`), which
    trades accuracy for recall.
    """
    baseline = estimate.commonest
    text = f"{baseline.accuracy:.1%} (always {baseline.name!r})."
    if not (baseline.is_beaten or estimate.catch):
        text += " The model is not significantly more accurate than that."
    return text


def _describe_balanced_accuracy(estimate: Estimate) -> str:
    """Return a sentence with the balanced accuracy (mean per-class recall), and whether it covers all classes."""
    text = f"{format_interval(estimate.balanced, 1)}: the mean recall"
    if estimate.classes_seen < len({*estimate.recall, *estimate.unmeasured}):
        return f"{text} of the classes that have a label in the sample ({estimate.classes_seen:,})."
    return f"{text} of all classes."


def _describe_confidence_threshold(estimate: Estimate) -> str:
    """Return text that gives the confidence above which errors stay within `estimate.error_rate`, and its coverage.

    If there is no such confidence, the text says so.
    """
    threshold = estimate.threshold
    error_rate = f"{100 * estimate.error_rate:g}%"
    if threshold is None:
        return f"No confidence is high enough to keep the error rate within {error_rate}."
    text = (
        f"To keep the error rate within {error_rate}, accept predictions with a confidence of {threshold.confidence} "
        f"or more. They cover {threshold.share:.0%} of the images, at an estimated error rate of {threshold.error:.1%} "
        f"(upper bound {threshold.error_high:.1%})."
    )
    if estimate.missed:
        text += " That rate is over all classes, and does not protect a rare one."
    return text


def _describe_comparison(estimate: Estimate, comparison: Comparison) -> str:
    """Return text that compares the model with a baseline model.

    With a recall goal (`estimate.catch`), it compares false positive rates at equal recall, or says that labels are
    missing for that. Otherwise it compares accuracies.
    """
    if at_recall := comparison.catch:
        relation = _choose_relation(at_recall.fewer, "Fewer false positives than", "More false positives than")
        model_rate = at_recall.false_alarms_before - at_recall.fewer.value
        return (
            f"{relation} {comparison.baseline}. With both set to a recall of {at_recall.recall:.0%} on the sample, not "
            f"at the goal's threshold, its false positive rate is {at_recall.false_alarms_before:.0%} and this model's "
            f"{model_rate:.0%}: a gain of {format_difference(at_recall.fewer)}."
        )
    if estimate.catch:
        return (
            f"A comparison with {comparison.baseline} requires labels of {estimate.catch.name!r} and of other classes."
        )
    better = "More accurate, over all classes together, than" if estimate.missed else "More accurate than"
    return (
        f"{_choose_relation(comparison.gain, better, 'Less accurate than')} {comparison.baseline}, which scores "
        f"{comparison.accuracy_before:.1%}: a gain of {format_difference(comparison.gain)}."
    )


def _choose_relation(gain: Interval, better: str, worse: str) -> str:
    """Return the phrase `better` if the interval `gain` is above 0, `worse` if below, and otherwise a neutral one."""
    if gain.low > 0:
        return better
    if gain.high < 0:
        return worse
    return "Not significantly different from"


def _describe_method(estimate: Estimate) -> str:
    """Return a paragraph on how `estimate` was computed: from weighted audit labels, cross-validation, or both."""
    sentences = []
    if estimate.answers:
        sentences.append(
            f"The model misclassifies {estimate.mistakes:,} of {format_count(estimate.answers, 'audit item')}. The "
            "audit oversamples hard images, so each item is weighted by the number of images that it represents."
        )
    if estimate.labels:
        sentences.append(
            f"The figures include {format_count(estimate.labels, 'training label')}, each scored by a model that was "
            "trained without it."
        )
    sentences.append("They measure agreement with the annotator, so label errors count against the model.")
    return " ".join(sentences)
