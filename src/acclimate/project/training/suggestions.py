"""Suggest the most probable classes of an item to the person who is about to label it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from acclimate.numerics.arrays import find_top_k
from acclimate.storage.audits import read_audit_items
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection
from acclimate.storage.feature_store import FeatureStore
from acclimate.storage.models import load_model

# Class names with their probabilities, the most probable first.
Suggestions = list[tuple[str, float]]


def suggest_classes(db: Connection, project_directory: Path, indices: Sequence[int], count: int) -> list[Suggestions]:
    """Return each item's most probable classes, as (class name, probability) pairs with the most probable first.

    The stored model is used even if it is stale, so nothing is trained.

    An audit item gets no suggestions: they would bias its annotation in the model's favour.

    Args:
        db: A transaction.
        project_directory: The project.
        indices: Pool indices of the items.
        count: The maximum number of classes for each item.
    """
    audit_indices = set(read_audit_items(db))
    rankings = _rank_classes(FeatureStore.open_current(db, project_directory), ClassList(db), indices, count)
    return [[] if index in audit_indices else ranking for index, ranking in zip(indices, rankings, strict=True)]


def _rank_classes(
    feature_store: FeatureStore, classes: ClassList, indices: Sequence[int], count: int
) -> list[Suggestions]:
    """Return the `count` most probable (class name, probability) pairs for each pool item at `indices`.

    Without a trained model, each item gets the first `count` classes with probability 0.
    """
    class_names = list(classes.names.values())
    stored = load_model(feature_store.directory)
    if stored is None or stored[0].is_blank:
        return [[(name, 0.0) for name in class_names[:count]] for _ in indices]
    model, training = stored
    output_probabilities = model.compute_probabilities(feature_store.load_embeddings("target")[list(indices)])
    # The outputs of classes that were merged since the training are summed. An extra last column takes the outputs of
    # classes that were added after `classes` was read.
    class_indices = {class_id: index for index, class_id in enumerate(classes.names)}
    current_ids = [classes.current_ids.get(class_id, class_id) for class_id in training.class_ids]
    columns = np.array([class_indices.get(class_id, -1) for class_id in current_ids])
    probabilities = np.zeros((len(indices), len(class_names) + 1))
    np.add.at(probabilities.T, columns, output_probabilities.T)
    return [
        [(class_names[index], float(row[index])) for index in find_top_k(row, count)] for row in probabilities[:, :-1]
    ]
