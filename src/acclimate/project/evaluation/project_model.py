"""Build the classifier that a project predicts with and exports."""

from functools import partial

import numpy as np

from acclimate.core.decision_rules import ARGMAX, DecisionRule
from acclimate.core.seeds import DRIFT_STREAM
from acclimate.metrics.drift import MAX_REFERENCE_SIZE, MIN_REFERENCE_SIZE, DriftReference
from acclimate.numerics.arrays import Ints
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.training.models import require_model
from acclimate.project.training.state import ProjectState, load_grouped_task
from acclimate.storage import items


def build_classifier(state: ProjectState) -> DatasetClassifier:
    """Return the project's classifier. It trains and fits the goal's threshold only when it is first used."""
    return DatasetClassifier(
        partial(require_model, state),
        state.task.pool.shape[1],
        list(state.labels.classes.names.values()),
        state.feature_store.encoder_spec,
        state.feature_store.backbone_file,
        state.config.window,
        partial(_fit_decision_rule, state),
        partial(_fit_drift_reference, state),
        partial(_read_training_digests, state),
        state.labels.classes.aliases,
    )


def sample_reference_indices(state: ProjectState, candidate_indices: Ints) -> tuple[Ints, np.random.Generator]:
    """Sample the pool items that drift detection compares new data with: one per group, if there are enough groups.

    Args:
        state: The project.
        candidate_indices: The pool indices to sample from.

    Returns:
        The sorted pool indices, and the generator that sampled them, for fitting the reference.
    """
    rng = np.random.default_rng([state.seed, DRIFT_STREAM])
    indices = rng.permutation(candidate_indices)
    groups = load_grouped_task(state).get_pool_groups()[indices]
    _, first_of_group = np.unique(groups, return_index=True)
    if len(first_of_group) >= MIN_REFERENCE_SIZE:
        indices = indices[np.sort(first_of_group)]
    return np.sort(indices[:MAX_REFERENCE_SIZE]), rng


def _fit_decision_rule(state: ProjectState) -> DecisionRule:
    """Return a threshold rule fitted to the goal's recall, or argmax if there is no positive class (`task.catch`)."""
    if state.task.catch is None:
        return ARGMAX  # Loading the sample would cross-validate needlessly.
    return EvaluationSample.load(state).decision_rule


def _fit_drift_reference(state: ProjectState) -> DriftReference:
    """Return the reference distribution for drift detection, fitted on a sample of the pool's embeddings.

    Only the frozen network's embedding columns are used, because a fine-tuned network was trained on the pool.
    """
    indices, rng = sample_reference_indices(state, state.labels.get_present_indices())
    return DriftReference.fit(state.task.pool[indices, : state.task.frozen_width], rng)


def _read_training_digests(state: ProjectState) -> set[str]:
    """Return the content digests of all source items, and of the target items that have a training label."""
    with state.database.read_transaction() as db:
        target_items = items.read_ids_and_digests(db, state.labels.training_labels)
        source_items = items.read_ids_and_digests(db, range(len(state.task.source)), "source")
    return {digest for _, digest in target_items + source_items}
