"""Word the next step that `project.evaluation.advice` recommends."""

from dataclasses import dataclass

from acclimate.errors import Remedy
from acclimate.metrics.forecast import FORECAST_LABEL_COUNT
from acclimate.project.evaluation.advice import Action, Cause, Recommendation
from acclimate.project.evaluation.estimates import Estimate
from acclimate.reporting.remedies import CommandSyntax, Syntax, append_remedy
from acclimate.utils.text import format_count, format_list

MAX_NAMED_CLASSES = 3

_HEADLINES: dict[Action, str] = {
    "label": "Label more",
    "audit": "Audit",
    "fine-tune": "Fine-tune",
    "train": "Train",
    "add": "Add images",
    "stop": "Stop labelling",
}
NEXT_STEPS: dict[Action, Remedy] = {
    "label": Remedy("select a batch", "select", {"n": 50}),
    "audit": Remedy("draw an audit", "audit", {"n": 100}),
    "fine-tune": Remedy("fine-tune the backbone", "train", {"learner": "finetune"}),
    "train": Remedy("train the model", "train"),
    "add": Remedy("add images", "add", {"target": ...}),
    "stop": Remedy("export the model", "export", {"folder": "model"}),
}
_FIXED_REASONS = {
    Cause.NO_VALIDATION_ITEMS: "Every image of the pool is in a group that the model was fine-tuned on.",
    Cause.NO_MODEL: "A first model requires labels of two classes.",
    Cause.POOR_BACKBONE_FIT: "The backbone fits this target badly, so labels alone will not be enough.",
    Cause.LOW_CONFIDENCE: (
        "The model has low confidence on many items. Fine-tuning often helps then, and needs no more labels."
    ),
    Cause.STALE_MODEL: "The model has not been trained on the latest labels or images.",
    Cause.NO_LABELS: "The first labels from the target help most.",
    Cause.BACKBONE_LIMIT: "Accuracy has plateaued with more labels, so the backbone may be the limit.",
    Cause.WIDE_INTERVAL: "The confidence interval is too wide for a decision. More audit items will narrow it.",
    Cause.UNVERIFIED_ACCURACY: "The goal may be met, but it takes more audit items to verify that.",
}


@dataclass(frozen=True)
class Advice:
    """The recommended next step.

    Attributes:
        action: One of "label", "audit", "fine-tune", "train", "add" (more images) and "stop".
        reason: Why, in one or more sentences.
    """

    action: Action
    reason: str

    @property
    def headline(self) -> str:
        """The action as a title, such as "Label more"."""
        return _HEADLINES[self.action]


def describe_advice(recommendation: Recommendation) -> Advice:
    """Convert `recommendation` to an `Advice`, which has the same action and gives the reason as sentences.

    The reason names no command, so every interface can display it.
    """
    sentences = [_describe_cause(recommendation)]
    open_count = recommendation.counts.open
    if recommendation.action == "label" and open_count:
        sentences.append(f"The last batch has {format_count(open_count, 'unlabelled item')}.")
    if recommendation.action == "add" and recommendation.cause != Cause.NO_VALIDATION_ITEMS:
        sentences.append("But the pool has no item left to label.")
    return Advice(recommendation.action, " ".join(sentences))


def format_next_step(advice: Advice, has_images: bool, syntax: Syntax) -> str:
    """Return the shell command or Python call, depending on `syntax`, that carries out `advice`.

    On the command line, advice to label gives `acclimate label` if the project `has_images` for the browser to display.
    """
    if advice.action == "label" and has_images and isinstance(syntax, CommandSyntax):
        return syntax.format_command("label")
    return syntax.format_step(NEXT_STEPS[advice.action])


def format_advice(advice: Advice, syntax: Syntax) -> str:
    """Return the reason for `advice`, followed by a sentence with the command or call that carries it out."""
    return append_remedy(advice.reason, NEXT_STEPS[advice.action], syntax)


def _describe_cause(recommendation: Recommendation) -> str:
    """Return the text that explains to the user why the action of `recommendation` is advised."""
    cause = recommendation.cause
    forecast = _describe_forecast(recommendation.counts.expected_gain)
    if cause in _FIXED_REASONS:
        return _FIXED_REASONS[cause]
    if cause == Cause.OPEN_AUDIT:
        return f"The audit has {format_count(recommendation.counts.audit_open, 'unlabelled item')}."
    if cause == Cause.AUDIT_DUE:
        return f"Only an audit can measure whether the model is good enough by now. {forecast}".rstrip()
    if cause == Cause.EARLY_ROUNDS:
        return forecast or "It is too early to forecast the gain from more labels."
    assert recommendation.estimate
    return _describe_measured_cause(cause, recommendation.estimate, forecast).rstrip()


def _describe_measured_cause(cause: Cause, estimate: Estimate, forecast: str) -> str:
    """Return the text that explains a recommendation whose `cause` is derived from the accuracy estimate.

    Args:
        cause: Why the action is recommended.
        estimate: The accuracy estimate. `estimate.catch` has the metrics of a recall goal's positive class, or is None.
        forecast: A sentence on the expected gain from more labels, or "". It is appended for some causes.

    Raises:
        AssertionError: If there is no text for `cause`.
    """
    positive = estimate.catch
    caveat = "Skipped and conflicting items count against it until they are labelled." if estimate.unanswered else ""
    verdict = "The goal is met" if estimate.verdict == "met" else "The goal is likely to be met"
    match cause:
        case Cause.MISSED_CLASS:
            hint = "" if positive else "A recall goal makes selection and prediction favour one class."
            return f"Recall is below 50% for {format_list(estimate.missed, MAX_NAMED_CLASSES)}. {hint}"
        case Cause.UNVERIFIED_RECALL if positive:
            return f"The audit has too few labels to verify the recall of {positive.name!r}. {caveat}"
        case Cause.HIGH_ERROR if positive:
            return f"More labels should lower the false positive rate from {positive.false_alarms.value:.0%}."
        case Cause.HIGH_ERROR:
            return f"The model is not good enough yet. {forecast}"
        case Cause.UNMEASURED_CLASS:
            return (
                f"Recall may be below 50% for {format_list(estimate.unmeasured, MAX_NAMED_CLASSES)}. More audit items "
                f"will measure it, unless the target has no such images. {caveat}"
            )
        case Cause.GOOD_ENOUGH | Cause.PLATEAU if positive:
            return (
                f"{verdict}, at a false positive rate of {positive.false_alarms.value:.0%}. "
                "Continue only to lower that rate."
            )
        case Cause.PLATEAU:
            level = estimate.goal.required_value if estimate.goal else 1 - estimate.error_rate
            return f"Accuracy is not shown to reach {100 * level:g}%, but it has plateaued. {forecast}"
        case Cause.GOOD_ENOUGH if estimate.goal:
            return f"{verdict}."
        case Cause.GOOD_ENOUGH:
            return (
                f"The error rate on new images is about {1 - estimate.accuracy:.0%}, "
                f"within the accepted {estimate.error_rate:.0%}."
            )
    raise AssertionError(f"No wording for {cause}.")


def _describe_forecast(expected_gain: float | None) -> str:
    """Return a sentence on the accuracy that more labels would add, or an empty string if that is unknown."""
    if expected_gain is None:
        return ""
    points = 100 * expected_gain
    if points < 0.5:
        gain = "under half a point"
    elif points < 1.5:
        gain = "about a point"
    else:
        gain = f"about {points:.0f} points"
    return f"Another {FORECAST_LABEL_COUNT} labels are likely to add {gain} of accuracy."
