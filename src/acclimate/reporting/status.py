"""A project's status as users receive it, and its wording."""

from dataclasses import dataclass, field

from acclimate.errors import Remedy
from acclimate.project.evaluation.advice import Assessment
from acclimate.project.evaluation.estimates import Estimate
from acclimate.project.evaluation.status import ProjectCounts
from acclimate.reporting.advice import Advice, describe_advice, format_next_step
from acclimate.reporting.estimate import PrintableEstimate, describe_metrics
from acclimate.reporting.formatting import format_titled_lines
from acclimate.reporting.goals import describe_goal
from acclimate.reporting.remedies import CommandSyntax, PythonSyntax, Syntax, append_remedy
from acclimate.utils.text import format_count

MAX_LISTED_CLASSES = 10

_MODEL_STATES = {"untrained": "not trained yet", "stale": "out of date", "current": "up to date"}


@dataclass(frozen=True)
class Status(ProjectCounts):
    """The result of `Project.status`: the fields of `ProjectCounts`, and those below. It prints as readable text.

    Attributes:
        estimate: The accuracy estimate for the current model, without the comparison. None if there is none yet.
        no_estimate: Why `estimate` is None, as a sentence.
        advice: The recommended next step.
        estimate_remedy: The step that would give an estimate, if there is none and one is known.
    """

    estimate: Estimate | None
    no_estimate: str | None
    advice: Advice
    estimate_remedy: Remedy | None = field(default=None, metadata={"json": False})

    def __repr__(self) -> str:
        return format_status(self, PythonSyntax())


def build_status(assessment: Assessment) -> Status:
    """Convert `assessment` to a `Status`, with the recommendation and any reason for a missing estimate as text."""
    error = assessment.estimate_error
    return Status(
        **vars(assessment.counts),
        estimate=PrintableEstimate.from_estimate(assessment.estimate) if assessment.estimate else None,
        no_estimate=error.message if error else None,
        advice=describe_advice(assessment.recommendation),
        estimate_remedy=error.remedy if error else None,
    )


def format_status(status: Status, syntax: Syntax) -> str:
    """Return a project's `status` as aligned "Title: text" lines: counts, file problems, metrics and advice.

    `syntax` formats the suggested next steps, as Python calls or as shell commands.
    """
    lines = _describe_counts(status) | _describe_file_problems(status, syntax)
    if status.estimate:
        lines |= describe_metrics(status.estimate)
    elif status.goal:
        lines["Goal"] = describe_goal(status.goal)
    if status.no_estimate:
        lines["Accuracy"] = append_remedy(status.no_estimate, status.estimate_remedy, syntax)
    if status.offer:
        lines["Other backbone"] = append_remedy(status.offer, Remedy("use the default backbone", "switch"), syntax)
    lines["Advice"] = f"{status.advice.headline}. {status.advice.reason}"
    if status.advice.action == "label" and status.estimate and status.estimate.missed and not status.estimate.catch:
        remedy = Remedy("set a recall goal", "set_goal", {"catch": ...})
        lines["Advice"] = append_remedy(lines["Advice"], remedy, syntax)
    lines["Next"] = format_next_step(status.advice, status.has_images, syntax)
    return format_titled_lines(lines)


def _describe_counts(counts: ProjectCounts) -> dict[str, str]:
    """Return status text by title: "Source", "Pool", "Classes", "Labelled", "Rounds", "Backbone" and "Model"."""
    pool = format_count(counts.pool, "item")
    if counts.embedded < counts.pool:
        pool += f"; {counts.embedded:,} embedded so far"

    class_names = counts.classes[:MAX_LISTED_CLASSES]
    if len(counts.classes) > MAX_LISTED_CLASSES:
        class_names.append("...")

    other_counts = {
        "more in the audit": counts.audited,
        "skipped": counts.skipped,
        "of no class": counts.none_of_these,
        "in conflict": counts.conflicts,
    }
    labelled = [f"{counts.labelled:,}", *(f"{count:,} {state}" for state, count in other_counts.items() if count)]

    rounds = str(counts.rounds)
    if counts.open:
        rounds += f"; {format_count(counts.open, 'item')} still open"

    backbone = counts.backbone or "none (precomputed embeddings)"
    return {
        "Source": format_count(counts.source, "item"),
        "Pool": pool,
        "Classes": f"{len(counts.classes)}: {', '.join(class_names)}",
        "Labelled": "; ".join(labelled),
        "Rounds": rounds,
        "Backbone": f"{backbone}, fine-tuned" if counts.tuned else backbone,
        "Model": f"{_MODEL_STATES[counts.model]} ({counts.learner} learner)",
    }


def _describe_file_problems(counts: ProjectCounts, syntax: Syntax) -> dict[str, str]:
    """Return status text by title, for unreadable, missing and edited image files and for missing image directories.

    Only the problems that occur have an entry. `syntax` formats the suggested fixes.
    """
    lines = {}
    if counts.unreadable:
        listing = "status --json" if isinstance(syntax, CommandSyntax) else "status().unreadable"
        lines["Unreadable"] = f"{format_count(len(counts.unreadable), 'file')} left out; {listing} gives the reasons"
    if counts.missing:
        lines["Missing"] = f"{format_count(counts.missing, 'file')} no longer there; any labels are kept"
    if counts.changed:
        remedy = Remedy("embed the new content", "add", {"target": ...})
        lines["Changed"] = append_remedy(f"{format_count(counts.changed, 'file')} edited.", remedy, syntax)
    for directory in counts.lost_folders:
        domain = directory["domain"]
        remedy = Remedy("give its new location", "relocate", {"folder": ..., "domain": domain})
        lines[f"No {domain}"] = append_remedy(f"{directory['path']} does not exist.", remedy, syntax)
    return lines
