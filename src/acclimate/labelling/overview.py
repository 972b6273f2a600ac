"""The Overview: the model's estimated quality and the next step, with the same text and figures as the report."""

from dataclasses import dataclass

from acclimate.labelling.messages import NextStep
from acclimate.metrics.intervals import Interval
from acclimate.project.evaluation.estimates import Estimate
from acclimate.reporting.estimate import describe_estimate, describe_verdict
from acclimate.reporting.formatting import format_bounds, format_percent
from acclimate.reporting.goals import describe_goal, describe_required_audit
from acclimate.reporting.html.sections import ReportEntry, build_report_sections
from acclimate.reporting.status import Status
from acclimate.storage.database import Database
from acclimate.utils.text import format_count

# The Overview displays these parts of an estimate above its findings.
_HEADER_TITLES = ("Verdict", "Goal")


@dataclass(frozen=True)
class IntervalBar:
    """A bar of a chart of confidence intervals.

    Attributes:
        name: The bar's title.
        interval: The fraction with its 95% interval, or None if it is unknown.
        text: `interval` as text.
        note: Text that follows the title.
        is_warning: Whether the value is too low.
    """

    name: str
    interval: Interval | None
    text: str
    note: str = ""
    is_warning: bool = False


@dataclass(frozen=True)
class Overview:
    """The content of the labelling page's Overview, which shows the model's estimated quality and the next step.

    Attributes:
        headline: The most important finding.
        is_warning: Whether the model misses a class or its goal.
        findings: The other findings, as sentences by title.
        goal: The goal as a sentence, if there is one.
        required_audit: The audit that would verify the goal, while there is a goal and no estimate.
        advice: The recommended next step.
        rounds: The accuracy after each round.
        classes: The recall of each class, lowest first.
        mistakes: A sample of the audit's misclassified items.
        mistake_count: The number of all those items.
    """

    headline: str
    is_warning: bool
    findings: dict[str, str]
    goal: str | None
    required_audit: str | None
    advice: NextStep
    rounds: list[IntervalBar]
    classes: list[IntervalBar]
    mistakes: list[ReportEntry]
    mistake_count: int


def read_overview(database: Database) -> Overview:
    """Return the content of the page's Overview (estimated accuracy and advice), retraining first if necessary."""
    status, estimate, sections = build_report_sections(database, lambda item: {"id": item.id, "digest": item.digest})
    round_bars = [
        _create_bar(format_count(entry["labels"], "label"), Interval(entry["value"], entry["low"], entry["high"]))
        for entry in sections.list_accuracy_by_round()
    ]
    mistakes, mistake_count = sections.sample_mistakes()
    return Overview(
        headline=describe_verdict(estimate) if estimate else "The model's accuracy is not known yet",
        is_warning=bool(estimate and (estimate.missed or estimate.verdict == "missed")),
        findings=_collect_findings(status, estimate),
        goal=describe_goal(status.goal) if status.goal else None,
        required_audit=describe_required_audit(status.goal, status.pool) if status.goal and not estimate else None,
        advice=NextStep.from_advice(status.advice),
        rounds=round_bars,
        classes=_create_class_bars(status.labelled_by_class, estimate),
        mistakes=mistakes,
        mistake_count=mistake_count,
    )


def _collect_findings(status: Status, estimate: Estimate | None) -> dict[str, str]:
    """Return the Overview's findings as sentences by title: the metrics of `estimate`, or why there is no estimate.

    The verdict and the goal are omitted, because the header shows them. Any advice to switch backbone is added.
    """
    if estimate:
        findings = {title: text for title, text in describe_estimate(estimate).items() if title not in _HEADER_TITLES}
    else:
        findings = {"Accuracy": str(status.no_estimate)}
    if status.offer:
        findings["Backbone"] = status.offer
    return findings


def _create_bar(name: str, interval: Interval | None, note: str = "", is_warning: bool = False) -> IntervalBar:
    """Return a chart bar for `interval`, with a caption such as "90% (83% to 95%)", or "not known" for None."""
    text = f"{format_percent(interval.value)} ({format_bounds(interval)})" if interval else "not known"
    return IntervalBar(name, interval, text, note, is_warning)


def _create_class_bars(label_counts: dict[str, int], estimate: Estimate | None) -> list[IntervalBar]:
    """Return a chart bar of each class's recall, lowest first and unknown last. A recall below 50% is a warning.

    `label_counts` has the number of training labels by class name, which each bar shows as its note.
    """
    recalls = estimate.recall if estimate else {}
    missed_classes = estimate.missed if estimate else []
    class_names = sorted(label_counts, key=lambda name: recalls[name].value if name in recalls else float("inf"))
    return [
        _create_bar(name, recalls.get(name), format_count(label_counts[name], "label"), name in missed_classes)
        for name in class_names
    ]
