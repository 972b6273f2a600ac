"""Train a model on a project's state, store it, and compute its scores for the pool."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from acclimate.core.decision_rules import ARGMAX, DecisionRule, Scores
from acclimate.core.model import Model
from acclimate.core.seeds import VALIDATION_STREAM
from acclimate.core.task import Task
from acclimate.errors import InvalidArgumentError
from acclimate.errors.project import BlankModelError
from acclimate.loop import ActiveLearner
from acclimate.metrics.cross_validation import OutOfFoldScores, compute_out_of_fold_scores
from acclimate.metrics.forecast import forecast_accuracy_gain
from acclimate.numerics.arrays import Ints
from acclimate.project.labels.state import LabelState
from acclimate.project.training.inputs import read_training_inputs
from acclimate.project.training.state import (
    ProjectState,
    convert_to_class_indices,
    load_grouped_task,
    load_training_task,
)
from acclimate.storage.config import read_config
from acclimate.storage.database import Connection, Database
from acclimate.storage.feature_store import FeatureStore, read_last_tuning
from acclimate.storage.models import (
    TrainingRecord,
    load_model,
    load_out_of_fold,
    load_predictions,
    read_rounds,
    record_round,
    save_model,
    save_out_of_fold,
    save_predictions,
)

# The expected gain is extrapolated from a round that had at least this many labels fewer.
MIN_NEW_LABELS = 10

# A read-only project cannot store these results, so they are kept in memory to be computed only once.
_unsaved_models: WeakKeyDictionary[Database, tuple[Model, TrainingRecord]] = WeakKeyDictionary()
_out_of_fold_by_state: WeakKeyDictionary[ProjectState, OutOfFoldScores] = WeakKeyDictionary()


def train_model(state: ProjectState, task: Task | None = None) -> Model:
    """Train the state's learner and return the model, without storing it.

    Args:
        state: Provides the learner and the seed.
        task: The training data, such as one cross-validation fold. By default, the state's training task.

    Raises:
        InvalidArgumentError: The learner is an import path.
    """
    if ":" in state.learner:  # The name is stored, and opening someone else's project must not import code.
        raise InvalidArgumentError(
            f"A project's learner must be built in or registered with register_learner, not {state.learner!r}.",
            parameter="learner",
            value=state.learner,
        )
    if task is None:
        task = load_training_task(state)
    return ActiveLearner(state.learner, seed=state.seed).train_model(task)


def store_model(state: ProjectState, model: Model) -> TrainingRecord:
    """Store `model`, which was trained on `state`, with its predictions for the pool, and return its record.

    A read-only project keeps the model in memory.
    """
    class_ids = state.inputs.class_ids
    label_count = len(state.task.labels)
    predictions = ARGMAX.predict(model, state.task.pool)
    is_writable = state.database.is_writable()
    with state.database.cache_transaction() as db:
        changed_fraction = None
        gain = None
        if not model.is_blank:
            changed_fraction = _compute_changed_fraction(db, state, predictions.labels)
            gain = _estimate_gain(db, state, model)
            record_round(db, state.round_count, label_count, np.array(class_ids)[predictions.labels])
        training = TrainingRecord(
            learner=state.learner,
            labels=label_count,
            changed=changed_fraction,
            class_ids=class_ids,
            fingerprint=state.fingerprint,
            fits_badly=model.has_poor_fit,
            expected_gain=gain,
            is_blank=model.is_blank,
        )
        if is_writable:
            save_predictions(state.feature_store.directory, predictions, state.make_predictions_key(state.fingerprint))
            save_model(state.feature_store.directory, model, training)
        else:
            _unsaved_models[state.database] = model, training
    return training


def train_and_store_model(state: ProjectState) -> tuple[Model, TrainingRecord]:
    """Train and store a model on `state`, even if the stored one is current, and return it with its training record."""
    model = train_model(state)
    return model, store_model(state, model)


def get_or_train_model(state: ProjectState) -> tuple[Model, TrainingRecord]:
    """Return the model for `state` and its training record. If no stored model matches `state`, train and store one."""
    for stored in (load_model(state.feature_store.directory), _unsaved_models.get(state.database)):
        if stored is not None:
            model, training = stored
            if state.inputs.has_fingerprint(training.fingerprint):
                return model, training
    return train_and_store_model(state)


def require_model(state: ProjectState) -> Model:
    """Return the model for `state`, training it if necessary, for an operation that cannot use an untrained model.

    Raises:
        BlankModelError: There was nothing to train on.
    """
    model, _ = get_or_train_model(state)
    if model.is_blank:
        directory = state.database.directory
        raise BlankModelError(f"{directory} has no model yet. Training requires labels of two classes.", path=directory)
    return model


def load_current_model(
    db: Connection, project_directory: Path, labels: LabelState
) -> tuple[Model | None, TrainingRecord | None]:
    """Load the stored model without training, and without opening the embeddings.

    Returns:
        The model, or None if it is missing or stale, and the record of the last training, or None if there was none.
    """
    feature_store = FeatureStore.open_current(db, project_directory)
    stored = load_model(feature_store.directory)
    if stored is None:
        return None, None
    model, training = stored
    inputs = read_training_inputs(db, read_config(db), labels, feature_store.encoder_spec)
    return (model if inputs.has_fingerprint(training.fingerprint) else None), training


def get_pool_scores(state: ProjectState) -> Scores:
    """Return the current model's scores for every embedded pool item. The model is trained first if it is stale.

    If the goal has a positive class (`task.catch`), the scores include its log-odds and are always computed. Otherwise
    they are the argmax predictions, which are cached on disk.
    """
    model, training = get_or_train_model(state)
    if state.task.catch is not None:
        return DecisionRule.from_positive_class(state.task.catch).compute_scores(model, state.task.pool)
    key = state.make_predictions_key(training.fingerprint)
    predictions = load_predictions(state.feature_store.directory, key)
    if predictions is None:
        predictions = ARGMAX.predict(model, state.task.pool)
        with suppress(OSError):  # The project may be read-only.
            save_predictions(state.feature_store.directory, predictions, key)
    return Scores.from_predictions(predictions)


def get_out_of_fold(state: ProjectState) -> OutOfFoldScores:
    """Return cross-validated scores for the pool, from the cache in memory or on disk if possible.

    Otherwise a model is trained for each fold, and the result is cached. A stale project model is retrained first.
    """
    if state in _out_of_fold_by_state:
        return _out_of_fold_by_state[state]
    _, training = get_or_train_model(state)
    key = state.make_out_of_fold_key(training.fingerprint)
    result = load_out_of_fold(state.feature_store.directory, key, state.task.catch)
    if result is None:
        result = _cross_validate(state)
        with suppress(OSError):  # The project may be read-only.
            save_out_of_fold(state.feature_store.directory, result, key)
    _out_of_fold_by_state[state] = result
    return result


def _cross_validate(state: ProjectState) -> OutOfFoldScores:
    """Train a model for each fold of the training labels, and return out-of-fold scores for every embedded pool item.

    The pool may have grown beyond the training task, because images are embedded on demand.
    """
    rng = np.random.default_rng([state.seed, VALIDATION_STREAM])
    training_task = load_training_task(state)
    has_pool_grown = len(state.task.pool) != len(training_task.pool)
    full_task = load_grouped_task(state) if has_pool_grown else training_task
    return compute_out_of_fold_scores(
        training_task, get_pool_scores(state), partial(train_model, state), rng, full_task
    )


def _compute_changed_fraction(db: Connection, state: ProjectState, predicted_labels: Ints) -> float | None:
    """Return the fraction of the pool whose prediction differs from that of the previous round, if there is one.

    A comparison with the previous model would make labels that arrive one at a time each seem to change little.
    """
    history = read_rounds(db)
    if not history:
        return None
    earlier_rounds = [record for record in history if record.number < state.round_count]
    reference = (earlier_rounds or history)[-1]
    reference_labels = convert_to_class_indices(state.labels, reference.decode_class_ids()[: len(predicted_labels)])
    return float(np.mean(reference_labels != predicted_labels[: len(reference_labels)]))


def _estimate_gain(db: Connection, state: ProjectState, model: Model) -> float | None:
    """Return the accuracy that 100 more labels are expected to add, or None if no earlier round allows a forecast.

    The forecast compares `model` with the predictions of the round that had about half as many labels.

    Rounds before the last change of encoder are excluded, because the gain since then is not due to labels alone.
    """
    label_count = len(state.task.labels)
    count_at_encoder_change = -1
    if read_last_tuning(db):
        config = read_config(db)
        counts = (config.label_count_at_finetune, config.label_count_at_switch)
        count_at_encoder_change = max((count for count in counts if count is not None), default=-1)
    candidates = [
        record
        for record in read_rounds(db)
        if count_at_encoder_change < record.label_count <= label_count - MIN_NEW_LABELS
    ]
    if not candidates:
        return None
    reference = min(candidates, key=lambda record: abs(record.label_count - label_count / 2))
    reference_labels = convert_to_class_indices(state.labels, reference.decode_class_ids()[: len(state.task.pool)])
    return forecast_accuracy_gain(model, state.task.pool, label_count, reference_labels, reference.label_count)
