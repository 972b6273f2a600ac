"""Decide a project's next step from its counts and its estimate. `reporting.advice` words the decision."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from acclimate.errors import Remedy
from acclimate.errors.evaluation import NoEstimateError, NoModelError, NoValidationItemsError
from acclimate.metrics.intervals import compute_required_sample_size
from acclimate.project.evaluation.auditing import check_audit
from acclimate.project.evaluation.estimates import Estimate
from acclimate.project.evaluation.estimating import compute_estimate
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.evaluation.status import ProjectCounts, read_project_counts
from acclimate.project.labels.state import LabelState
from acclimate.project.training.models import load_current_model
from acclimate.project.training.state import load_state
from acclimate.storage.config import read_config
from acclimate.storage.database import Database
from acclimate.storage.feature_store import FeatureStore

# Training has converged if a round changes less than this fraction of the pool's predictions.
CONVERGED_CHANGE_FRACTION = 0.02
# Accuracy has plateaued if the gain to be expected from more labels is at most this.
PLATEAU_GAIN = 0.01
# One point of accuracy can be much of a rare positive class, so the gain must also be under this fraction of it.
PLATEAU_PREVALENCE_FRACTION = 0.03
ROUNDS_BEFORE_AUDIT = 5
# Fine-tuning requires this many new labels, and twice as many in total as the last fine-tuning had.
LABELS_FOR_TUNING = 40
# A model with a higher mean confidence on the pool has little to gain from fine-tuning.
HIGH_CONFIDENCE = 0.98
MAX_INTERVAL_WIDTH = 0.2

Action = Literal["label", "audit", "fine-tune", "train", "add", "stop"]


class Cause(Enum):
    """Why an action is recommended."""

    NO_VALIDATION_ITEMS = auto()
    OPEN_AUDIT = auto()
    NO_MODEL = auto()
    POOR_BACKBONE_FIT = auto()
    LOW_CONFIDENCE = auto()
    # The causes that apply while there is no estimate.
    STALE_MODEL = auto()
    AUDIT_DUE = auto()
    NO_LABELS = auto()
    EARLY_ROUNDS = auto()
    # The causes that rest on an estimate.
    BACKBONE_LIMIT = auto()
    MISSED_CLASS = auto()
    UNVERIFIED_RECALL = auto()
    WIDE_INTERVAL = auto()
    UNVERIFIED_ACCURACY = auto()
    HIGH_ERROR = auto()
    UNMEASURED_CLASS = auto()
    PLATEAU = auto()
    GOOD_ENOUGH = auto()


@dataclass(frozen=True)
class Recommendation:
    """A next step, with the figures that it was decided on.

    Attributes:
        action: What to do. "add" replaces "label" and "audit" when the pool has no item left for them.
        cause: The rule that decided it.
        counts: The project's counts.
        estimate: The estimate, if there is one.
    """

    action: Action
    cause: Cause
    counts: ProjectCounts
    estimate: Estimate | None = None


@dataclass(frozen=True)
class Assessment:
    """A project's counts, its estimate and its next step.

    Attributes:
        counts: The project's counts.
        estimate: The estimate for the stored model, if there is one.
        estimate_error: Why `estimate` is None.
        recommendation: The next step.
    """

    counts: ProjectCounts
    estimate: Estimate | None
    estimate_error: NoEstimateError | None
    recommendation: Recommendation


def assess_project(database: Database, error_rate: float) -> Assessment:
    """Read a project's counts and estimate, and recommend the next step.

    The model is never retrained. Only the first estimate of a new model is slow, because it cross-validates.

    Args:
        database: The project.
        error_rate: The acceptable fraction of wrong predictions.
    """
    estimate = None
    estimate_error = None
    try:
        with database.read_transaction() as db:
            FeatureStore.open_current(db, database.directory).check_embeddings()
            labels = LabelState(db)
            label_count_at_tuning = read_config(db).label_count_at_finetune
            counts = read_project_counts(db, database.directory, labels)
            model, _ = load_current_model(db, database.directory, labels)
            if counts.awaits_labels:
                raise NoModelError
            check_audit(db, labels)
        if model is None:
            raise NoEstimateError(
                "No accuracy estimate: the model is out of date.",
                remedy=Remedy("retrain it and estimate its accuracy", "estimate"),
            )
        estimate = compute_estimate(EvaluationSample.load_audited(load_state(database)), error_rate)
    except NoValidationItemsError as error:
        recommendation = Recommendation("add", Cause.NO_VALIDATION_ITEMS, counts)
        return Assessment(counts, None, error.with_traceback(None), recommendation)
    except NoEstimateError as error:
        estimate_error = error.with_traceback(None)  # The traceback would keep the embedding files memory-mapped.
    recommendation = recommend_action(
        counts,
        estimate,
        has_candidates=labels.has_selectable_items(),
        can_tune=is_tuning_due(counts, label_count_at_tuning),
        mean_confidence=model.expected_accuracy if model else None,
    )
    return Assessment(counts, estimate, estimate_error, recommendation)


def is_tuning_due(counts: ProjectCounts, label_count_at_tuning: int | None) -> bool:
    """Return whether the project has enough new labels for a fine-tuning.

    After a fine-tuning, the label count must double and grow by at least `LABELS_FOR_TUNING`. The first fine-tuning
    requires images, a backbone, and either that many labels or a model that fits badly.

    Args:
        counts: The project's counts.
        label_count_at_tuning: The number of training labels at the last fine-tuning, or None if there was none.
    """
    if counts.awaits_labels:
        return False
    if label_count_at_tuning is not None:
        return counts.labelled >= label_count_at_tuning + max(label_count_at_tuning, LABELS_FOR_TUNING)
    if not (counts.has_images and counts.backbone):
        return False
    return counts.fits_badly or counts.labelled >= LABELS_FOR_TUNING


def recommend_action(
    counts: ProjectCounts,
    estimate: Estimate | None,
    *,
    has_candidates: bool,
    can_tune: bool,
    mean_confidence: float | None,
) -> Recommendation:
    """Return the recommended next step, such as "label", "audit" or "stop", from the first rule that applies.

    Args:
        counts: The project's counts.
        estimate: The estimate, if there is one.
        has_candidates: Whether the pool has items that a new batch could select.
        can_tune: Whether there are enough new labels for a fine-tuning.
        mean_confidence: The current model's mean confidence on the pool, if labels have calibrated it.
    """
    is_exhausted = not (has_candidates or counts.open)
    if counts.audit_open:
        return Recommendation("audit", Cause.OPEN_AUDIT, counts, estimate)
    if counts.awaits_labels:
        return Recommendation("add" if is_exhausted else "label", Cause.NO_MODEL, counts, estimate)
    if can_tune and not (estimate and _is_good_enough(estimate)):
        if counts.fits_badly:
            return Recommendation("fine-tune", Cause.POOR_BACKBONE_FIT, counts, estimate)
        if mean_confidence is not None and mean_confidence < HIGH_CONFIDENCE:
            return Recommendation("fine-tune", Cause.LOW_CONFIDENCE, counts, estimate)
    if estimate is None:
        return Recommendation(*_decide_without_estimate(counts, is_exhausted), counts)
    action, cause = _decide_from_estimate(counts, estimate, can_tune)
    if is_exhausted and action in ("label", "audit"):
        action = "add"
    return Recommendation(action, cause, counts, estimate)


def _decide_without_estimate(counts: ProjectCounts, is_exhausted: bool) -> tuple[Action, Cause]:
    """Return the next action ("train", "audit" or "label") and its cause, for a project with no accuracy estimate.

    An audit is due if one has been started, no item is left to label (`is_exhausted`), `ROUNDS_BEFORE_AUDIT` rounds are
    finished, or the model has stopped improving.
    """
    is_audit_due = counts.audited > 0 or is_exhausted
    if counts.model != "current" and (is_audit_due or (counts.model == "stale" and not counts.open)):
        return "train", Cause.STALE_MODEL
    finished_round_count = counts.rounds - 1 if counts.open else counts.rounds
    if is_audit_due or finished_round_count >= ROUNDS_BEFORE_AUDIT:
        return "audit", Cause.AUDIT_DUE
    has_converged = counts.predictions_changed is not None and counts.predictions_changed < CONVERGED_CHANGE_FRACTION
    if finished_round_count > 1 and (has_converged or _has_plateaued(counts, None)):
        return "audit", Cause.AUDIT_DUE
    return "label", Cause.EARLY_ROUNDS if counts.labelled else Cause.NO_LABELS


def _decide_from_estimate(counts: ProjectCounts, estimate: Estimate, can_tune: bool) -> tuple[Action, Cause]:
    """Return the next action ("fine-tune", "label", "audit" or "stop") and its cause, given the accuracy `estimate`.

    The first rule that applies decides. `can_tune` is whether there are enough new labels for a fine-tuning.
    """
    is_good_enough = _is_good_enough(estimate)
    has_plateaued = _has_plateaued(counts, estimate)
    if can_tune and has_plateaued and not is_good_enough:
        return "fine-tune", Cause.BACKBONE_LIMIT
    if estimate.missed:
        return "label", Cause.MISSED_CLASS
    if estimate.catch and estimate.verdict in ("unproven", "missed"):
        return "audit", Cause.UNVERIFIED_RECALL
    if estimate.high - estimate.low > MAX_INTERVAL_WIDTH and not estimate.catch:
        return "audit", Cause.WIDE_INTERVAL
    if estimate.goal and estimate.goal.accuracy and _can_larger_audit_verify(estimate, estimate.goal.accuracy):
        return "audit", Cause.UNVERIFIED_ACCURACY
    if not (is_good_enough or has_plateaued):
        return "label", Cause.HIGH_ERROR
    if estimate.unmeasured:
        return "audit", Cause.UNMEASURED_CLASS
    return "stop", Cause.GOOD_ENOUGH if is_good_enough else Cause.PLATEAU


def _is_good_enough(estimate: Estimate) -> bool:
    """Return whether the model likely meets the goal, or without a goal, the acceptable `estimate.error_rate`.

    It never does if a class has a recall below 50% (`estimate.missed`). With a recall goal (`estimate.catch`), the
    false positive rate must also be at most `estimate.error_rate`.
    """
    if estimate.missed:
        return False
    if estimate.goal:
        has_few_false_positives = not estimate.catch or estimate.catch.false_alarms.value <= estimate.error_rate
        return estimate.verdict in ("met", "likely") and has_few_false_positives
    return estimate.accuracy >= 1 - estimate.error_rate and estimate.low >= 1 - 2 * estimate.error_rate


def _can_larger_audit_verify(estimate: Estimate, goal_accuracy: float) -> bool:
    """Return whether more audit items could lift the interval's lower bound to `goal_accuracy`.

    Once the audit is large enough to verify a model that makes half of the allowed errors, more items rarely decide.
    """
    sufficient_count = compute_required_sample_size((1 + goal_accuracy) / 2, goal_accuracy)
    is_audit_small = estimate.verdict == "unproven" or estimate.answers < sufficient_count
    return estimate.accuracy >= goal_accuracy > estimate.low and is_audit_small


def _has_plateaued(counts: ProjectCounts, estimate: Estimate | None) -> bool:
    """Return whether the accuracy gain expected from more labels is known and is at most `PLATEAU_GAIN`.

    With a positive class (`estimate.catch`), the gain must also be small relative to that class's prevalence.
    """
    max_gain = PLATEAU_GAIN
    if estimate and estimate.catch:
        max_gain = min(max_gain, PLATEAU_PREVALENCE_FRACTION * estimate.catch.share)
    return counts.expected_gain is not None and counts.expected_gain <= max_gain
