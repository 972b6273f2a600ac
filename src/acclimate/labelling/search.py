"""Search a project's items: annotations to review, ids, nearest neighbours, and the examples of a class.

A search returns pool indices. The page keeps them and fetches a page at a time, so a correction reorders nothing.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from acclimate.api.project import Project
from acclimate.errors.labelling import AuditItemError
from acclimate.labelling.items import DisplayItem, ImageReference, read_display_items, read_image_references
from acclimate.numerics.arrays import find_top_k, iter_blocks, l2_normalise
from acclimate.project.evaluation.diagnostics import find_suspect_labels
from acclimate.project.labels.state import LabelState
from acclimate.project.training.models import get_out_of_fold
from acclimate.storage import annotations, items
from acclimate.storage.annotations import LabelStatus
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection
from acclimate.storage.roots import Domain
from acclimate.utils.sampling import limit_by_stride, sample_evenly

MAX_EXAMPLE_COUNT = 6
MAX_SIMILAR_COUNT = 480
# The pool's mean embedding is estimated from at most this many items.
MEAN_SAMPLE_SIZE = 2000

ReviewCategory = Literal["training", "suspect", "audit", "conflict", "skipped", "none"]


@dataclass(frozen=True)
class ClassExamples:
    """Example images of one class.

    Attributes:
        domain: The domain that they are from.
        images: Up to `MAX_EXAMPLE_COUNT` images.
    """

    domain: Domain
    images: list[ImageReference]


def find_review_items(
    project: Project, model_lock: threading.Lock, category: ReviewCategory, class_name: str = "", id_query: str = ""
) -> list[int]:
    """Return the pool indices of the items to list in the labelling page's Review view, for the given filters.

    Args:
        project: The project.
        model_lock: The lock to hold while suspected label errors are found by cross-validation.
        category: The kind of annotated items. "suspect" gives the report's suspected label errors.
        class_name: If not empty, only items with an annotation of this class match. "suspect" ignores it.
        id_query: If not empty, this replaces the other filters: items match if their id contains it.

    Raises:
        UnknownClassError: If there is no class `class_name`.
    """
    if category == "suspect" and not id_query:
        with model_lock:
            state = project.snapshot()
            return [suspect.index for suspect in find_suspect_labels(state.task, get_out_of_fold(state))]
    with project.database.read_transaction() as db:
        if id_query:
            return _find_items_by_id(db, id_query)
        return _find_annotated_items(db, category, class_name)


def _find_items_by_id(db: Connection, id_query: str) -> list[int]:
    """Return the pool indices of the items whose id contains `id_query`.

    Unannotated audit (test set) items are excluded, because they must be labelled in the audit's own order.
    """
    labels = LabelState(db)
    open_audit_indices = labels.reserved_indices.difference(labels.outcomes)
    return [index for index in items.search_ids(db, id_query) if index not in open_audit_indices]


def _find_annotated_items(db: Connection, category: ReviewCategory, class_name: str) -> list[int]:
    """Return the pool indices of the annotated items in `category`: conflicts first, then the most recently annotated.

    If `class_name` is not empty, an item must also have an active annotation of that class.
    """
    class_id = ClassList(db).require_id(class_name) if class_name else None
    labels = LabelState(db)
    sort_keys = {}
    for index, active_annotations in annotations.read_active_annotations(db).items():
        status, _ = labels.outcomes[index]
        has_class = class_id is None or any(stored.value.class_id == class_id for stored in active_annotations)
        if has_class and _is_in_category(category, status, is_audited=index in labels.reserved_indices):
            sort_keys[index] = (status != "conflict", -active_annotations[-1].id)
    return sorted(sort_keys, key=sort_keys.__getitem__)


def _is_in_category(category: ReviewCategory, status: LabelStatus, is_audited: bool) -> bool:
    """Return whether the Review view lists an item with the label status `status` under the filter `category`.

    An item in the audit (`is_audited`) is listed only under "audit", and under "conflict" if its annotations disagree.
    """
    if category == "conflict":
        return status == "conflict"
    if is_audited:
        return category == "audit"
    if category == "training":
        return status in ("labelled", "conflict")
    return status == category


def find_similar_items(project: Project, item_id: str) -> list[int]:
    """Return the pool index of `item_id`, followed by those of its nearest unannotated neighbours outside the audit.

    Neighbours are ordered by the cosine similarity of their embeddings, centred on the pool's mean.

    Raises:
        UnknownIdError: If the pool has no such item.
        AuditItemError: If the item is in the audit.
    """
    with project.database.read_transaction() as db:
        query_index = items.require_index(db, item_id)
    state = project.snapshot()
    if query_index in state.labels.reserved_indices:
        message = f"{item_id} is in the audit. Labelling similar images would bias the estimate upwards."
        raise AuditItemError(message, item_id=item_id)
    pool = state.task.pool
    mean_embedding = limit_by_stride(pool, MEAN_SAMPLE_SIZE).mean(0)
    query = pool[query_index] - mean_embedding  # Its length does not affect the order.
    similarities = np.concatenate(
        [l2_normalise(pool[block] - mean_embedding) @ query for block in iter_blocks(*pool.shape)]
    )
    excluded_indices = {query_index} | state.labels.get_ineligible_indices() | state.labels.reserved_indices
    candidate_indices = np.delete(np.arange(len(pool)), list(excluded_indices))
    return [query_index, *candidate_indices[find_top_k(similarities[candidate_indices], MAX_SIMILAR_COUNT)].tolist()]


def read_search_results(project: Project, indices: Sequence[int]) -> list[DisplayItem]:
    """Return the display data (id, suggestions, annotations) of the pool items at `indices`. Skip invalid indices."""
    with project.database.read_transaction() as db:
        pool_size = items.count_items(db, "target")
        return read_display_items(db, project.folder, [index for index in indices if 0 <= index < pool_size])


def find_class_examples(project: Project, class_name: str) -> ClassExamples:
    """Return evenly spaced source images of a class, or labelled target images if the source has none.

    Raises:
        UnknownClassError: If there is no class `class_name`.
    """
    with project.database.read_transaction() as db:
        class_id = ClassList(db).require_id(class_name)
        source_images = [ImageReference(*row) for row in items.read_source_images_of_class(db, class_id)]
        if source_images:
            return ClassExamples("source", sample_evenly(source_images, MAX_EXAMPLE_COUNT))
        indices = [index for index, (_, label) in annotations.read_outcomes(db).items() if label == class_id]
        return ClassExamples("target", sample_evenly(read_image_references(db, indices), MAX_EXAMPLE_COUNT))
