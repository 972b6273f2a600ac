"""Compare a project's model with a baseline: its starting model, or a table of another system's predictions."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acclimate import learners
from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.errors.evaluation import BaselineImagesError
from acclimate.metrics.thresholds import compare_false_positive_rates
from acclimate.numerics.arrays import Floats, Ints, Mask
from acclimate.project.evaluation.baseline_table import read_baseline_labels
from acclimate.project.evaluation.estimates import Comparison, Estimate, FalsePositiveComparison
from acclimate.project.evaluation.estimating import compute_estimate
from acclimate.project.evaluation.sample import UNANNOTATED, EvaluationSample
from acclimate.project.training.models import get_or_train_model
from acclimate.project.training.state import ProjectState
from acclimate.storage import items
from acclimate.storage.feature_store import FeatureStore
from acclimate.storage.models import load_starting_head, save_starting_head
from acclimate.utils.text import format_count


@dataclass(frozen=True)
class _Baseline:
    """A baseline's output on the M items of the evaluation sample.

    Attributes:
        name: Its display name.
        labels: M predicted class indices, with `UNANNOTATED` for the items to exclude from the comparison.
        log_odds: M log-odds of the positive class, or None for a table.
        source_accuracy: Its accuracy on the source, or None if that is unknown.
    """

    name: str
    labels: Ints
    log_odds: Floats | None = None
    source_accuracy: float | None = None


def estimate_and_compare(
    sample: EvaluationSample, file: Path | None, error_rate: float, by: str | None = None
) -> Estimate:
    """Return the accuracy estimate with a paired comparison against a baseline, if there is one.

    Args:
        sample: A sample from `EvaluationSample.load_audited`.
        file: A table of baseline predictions. If it is None, the baseline is the starting model, which a project that
            started from class names does not have.
        error_rate: The acceptable error rate for the confidence threshold, from 0 to 1.
        by: A metadata column to break the accuracy down by.
    """
    estimate = compute_estimate(sample, error_rate, by)
    if file:
        baseline = _read_table_baseline(sample, file)
    elif len(sample.state.task.source) and not sample.state.config.zero_shot_indices:
        baseline = _predict_with_starting_model(sample)
    else:
        return estimate
    return replace(estimate, comparison=_compare_with_baseline(sample, baseline))


def _compare_with_baseline(sample: EvaluationSample, baseline: _Baseline) -> Comparison:
    """Return the paired comparison of the model with `baseline`, on the labelled items that `baseline` predicts.

    It has the accuracy gain, both accuracies on the source, and the false positive rates for a recall goal.
    """
    state = sample.state
    is_compared = sample.is_annotated & (baseline.labels != UNANNOTATED)
    correctness = np.where(is_compared, sample.score_predictions(), np.nan)
    baseline_correctness = np.where(is_compared, sample.score_predictions(baseline.labels), np.nan)
    weights = sample.survey.compute_sample_weights(is_compared)[is_compared]
    model, _ = get_or_train_model(state)
    source_predictions = sample.decision_rule.predict(model, state.task.source[: state.real_source_count])
    return Comparison(
        baseline=baseline.name,
        accuracy_before=float(np.average(baseline_correctness[is_compared], weights=weights)),
        gain=sample.survey.estimate_accuracy_gain(correctness, baseline_correctness),
        source_accuracy=_compute_source_accuracy(state, source_predictions.labels),
        source_accuracy_before=baseline.source_accuracy,
        catch=_compare_false_positives(sample, baseline, is_compared, weights),
    )


def _compare_false_positives(
    sample: EvaluationSample, baseline: _Baseline, is_compared: Mask, weights: Floats
) -> FalsePositiveComparison | None:
    """Return the false positive rate comparison of the model and `baseline`, with both set to the same recall.

    `is_compared` marks the sampled items to use, and `weights` are their sample weights. The result is None unless the
    goal has a positive class, and those items include both positives and negatives.
    """
    goal = sample.state.goal
    positive_class = sample.scores.positive_class
    is_positive = sample.true_labels[is_compared] == positive_class
    if not goal or not 0 < is_positive.sum() < len(is_positive):
        return None
    if baseline.log_odds is None:  # A table has no scores to threshold, so the comparison is at its own recall.
        recall = None
        baseline_scores = baseline.labels == positive_class
    else:
        recall = goal.required_value
        baseline_scores = baseline.log_odds
    log_odds = sample.scores.log_odds[sample.survey.sample_indices[is_compared]]
    return FalsePositiveComparison(
        *compare_false_positive_rates(recall, log_odds, baseline_scores[is_compared], is_positive, weights)
    )


def _read_table_baseline(sample: EvaluationSample, file: Path) -> _Baseline:
    """Return the baseline whose predictions for the items of `sample` are in the table `file`.

    If the table lacks any item that has a training label, the baseline is restricted to the audit items.
    """
    labels = read_baseline_labels(sample, file)
    if (labels[sample.is_annotated] != UNANNOTATED).all():
        return _Baseline(file.name, labels)
    labels[~sample.is_audited] = UNANNOTATED  # Using only some of the training items would bias the comparison.
    return _Baseline(f"{file.name} (on the items with no training label)", labels)


def _predict_with_starting_model(sample: EvaluationSample) -> _Baseline:
    """Return the starting model's predictions for the items of `sample`, and its source accuracy, as a baseline.

    The starting model is the user's own, or else a linear classifier on the source, which is trained if it is not
    stored. It runs on the initial encoder's embeddings.
    """
    state = sample.state
    with state.database.read_transaction() as db:
        initial_store = FeatureStore.open_initial(db, state.database.directory)
    model, class_ids = _get_or_train_starting_model(state, initial_store)
    current_class_indices = state.labels.get_class_indices(class_ids)
    embeddings = _load_initial_embeddings(state, initial_store, sample.indices)
    source_embeddings = initial_store.load_embeddings("source")[: state.real_source_count]
    source_labels = current_class_indices[ARGMAX.predict(model, source_embeddings).labels]
    if state.config.is_from_model:
        name = "the starting model"
    elif state.config.omitted_source_counts:
        name = "a linear classifier trained on a sample of the source"
    else:
        name = "a linear classifier trained on the source"
    return _Baseline(
        name,
        labels=current_class_indices[ARGMAX.predict(model, embeddings).labels],
        log_odds=_compute_log_odds(model, embeddings, current_class_indices == sample.scores.positive_class),
        source_accuracy=_compute_source_accuracy(state, source_labels),
    )


def _compute_log_odds(model: Model, embeddings: Floats, is_positive_output: Mask) -> Floats:
    """Return each embedding's log-odds of the positive class: its top positive logit minus its top other logit.

    `is_positive_output` marks the outputs of `model` that mean the positive class, which may be several after class
    merges. If it marks none or all of them, the result is all zeros.
    """
    if not 0 < is_positive_output.sum() < len(is_positive_output):
        return np.zeros(len(embeddings))
    return model.map_logits(
        lambda logits: logits[:, is_positive_output].max(1) - logits[:, ~is_positive_output].max(1), embeddings
    )


def _compute_source_accuracy(state: ProjectState, predicted_labels: Ints) -> float | None:
    """Return the accuracy of `predicted_labels` on the non-synthetic source items, or None if there are none."""
    if not state.real_source_count:
        return None
    true_labels = state.task.source_labels[: state.real_source_count]
    return float(np.mean(state.task.task_type.score_items(predicted_labels, true_labels)))


def _get_or_train_starting_model(state: ProjectState, initial_store: FeatureStore) -> tuple[Model, list[int]]:
    """Return the baseline model, which has seen no target label, and the class id of each of its outputs.

    It is the user's own model if the project was created from one. Otherwise it is a linear classifier of the source's
    unmerged classes, which is trained and stored unless a stored one covers them all.
    """
    with state.database.read_transaction() as db:
        class_ids, source_labels = np.unique(items.read_source_class_ids(db), return_inverse=True)
    if stored := load_starting_head(initial_store.directory):
        _, stored_class_ids = stored
        if state.config.is_from_model or np.isin(class_ids, stored_class_ids).all():
            return stored
    source = initial_store.load_embeddings("source")
    source_only_task = Task(source, source_labels, source[:0], source_labels[:0], source_labels[:0], len(class_ids))
    model = learners.train_model(source_only_task, "linear", state.seed)
    save_starting_head(initial_store.directory, model, class_ids.tolist())
    return model, class_ids.tolist()


def _load_initial_embeddings(state: ProjectState, initial_store: FeatureStore, indices: Ints) -> Floats:
    """Return the embeddings of the sorted pool `indices` by the encoder that the project was created with.

    Items that were added after the encoder changed are embedded now. If one cannot be read, `BaselineImagesError` is
    raised.
    """
    stored_embeddings = initial_store.load_embeddings("target")
    is_stored = indices < len(stored_embeddings)
    with state.database.read_transaction() as db:
        later_items = items.read_items(db, initial_store.directory, indices[~is_stored])
    new_embeddings = {}
    if later_items:
        new_embeddings = initial_store.embed_items({item.item_index: item.file for item in later_items if item.file})
    if unreadable_count := len(later_items) - len(new_embeddings):
        raise BaselineImagesError(
            f"The comparison with the starting model needs {format_count(unreadable_count, 'labelled image')} that "
            "cannot be read.",
            unreadable_count=unreadable_count,
        )
    return np.vstack([stored_embeddings[indices[is_stored]], *new_embeddings.values()])
