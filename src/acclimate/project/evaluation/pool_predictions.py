"""Predict every item of the pool, including the backlog."""

import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from acclimate.datasets.annotations import NONE_OF_THESE
from acclimate.errors.datasets import NoReadableImagesError
from acclimate.inference.model import InferenceModel, Prediction
from acclimate.numerics.arrays import Floats, Ints
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.project.evaluation.project_model import build_classifier
from acclimate.project.pool import disk
from acclimate.project.pool.backlog import embed_backlog, embed_without_storing
from acclimate.project.training.models import get_pool_scores, require_model
from acclimate.project.training.state import ProjectState, load_state
from acclimate.storage import backlog, items
from acclimate.storage.database import Database
from acclimate.utils.text import format_count

logger = logging.getLogger(__name__)


class PoolPredictions(NamedTuple):
    """Predictions for the pool items whose files are present.

    Attributes:
        predictions: One for each such item, in the order of the user's data.
        classifier: The classifier that made them.
        embeddings: N x D, for all pool items.
        embedding_indices: For each prediction, its row in `embeddings`.
    """

    predictions: list[Prediction]
    classifier: DatasetClassifier
    embeddings: Floats
    embedding_indices: Ints


def predict_pool(database: Database) -> PoolPredictions:
    """Return a prediction for every present pool item. An item that a person labelled keeps that label.

    First, file changes are recorded, a stale model is retrained, and the images that are not embedded yet are embedded.
    """
    disk.sync_files(database)
    disk.check_any_image_present(database)
    state = load_state(database)
    require_model(state)  # Fails before the slow embedding step.
    if state.labels.backlog_counts["waiting"] and database.is_writable():
        embed_backlog(database, "to predict them")
        state = load_state(database)

    labels = state.labels
    with database.read_transaction() as db:
        item_ids = items.read_target_ids(db)[: labels.pool_size]
        waiting_entries = backlog.read_waiting_entries(db)
        listing_indices = [0] * labels.pool_size  # Without a backlog, the pool is already in the user's order.
        if labels.sampling.original_count:
            listing_indices = backlog.read_listing_indices(db, labels.pool_size)
    classifier = build_classifier(state)
    predictions = _predict_embedded_items(state, classifier.model, item_ids)
    embeddings = state.task.pool

    if waiting_entries:  # Only a read-only project still has a backlog here.
        with suppress(NoReadableImagesError):
            embedded = embed_without_storing(database, state.feature_store, waiting_entries)
            listing_index_by_id = {entry.id: entry.listing_index for entry in waiting_entries}
            predictions += classifier.model.predict_embeddings(embedded.dataset.ids, embedded.embeddings)
            embeddings = np.concatenate([embeddings, embedded.embeddings])
            listing_indices += [listing_index_by_id[item_id] for item_id in embedded.dataset.ids]

    order = np.argsort(listing_indices, kind="stable")
    order = order[np.isin(order, list(labels.absent_items), invert=True)]
    if missing_count := len(labels.absent_items) + labels.backlog_counts["missing"]:
        logger.warning("Excluded %s whose files are missing or edited.", format_count(missing_count, "pool item"))
    return PoolPredictions([predictions[index] for index in order.tolist()], classifier, embeddings, order)


def _predict_embedded_items(state: ProjectState, model: InferenceModel, item_ids: list[str]) -> list[Prediction]:
    """Return a prediction for each pool index, or the person's label where there is one."""
    predictions = model.name_predictions(item_ids, model.decision_rule.decide_labels(get_pool_scores(state)))
    for index, (status, class_id) in state.labels.propagated_outcomes.items():
        if status in ("labelled", "none"):
            label = state.labels.classes.names[class_id] if class_id else NONE_OF_THESE
            predictions[index] = Prediction(item_ids[index], label, 1.0, "person")
    return predictions
