"""Decides which stored annotations of an item the imported ones replace.

Annotations by different authors conflict. An author replaces only their own, and a correction replaces all. A value
that the item has had before never replaces a newer one, so importing an old copy of a file is harmless.
"""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from acclimate.annotation_formats.base import parse_tag
from acclimate.datasets.names import normalise_name
from acclimate.project.labels.resolution import ResolvedAnnotation
from acclimate.storage.annotations import (
    SKIP,
    AnnotationChange,
    AnnotationValue,
    StoredAnnotation,
    select_decisive_values,
)

# The author of the labels that a program adds through the Python interface.
PYTHON_AUTHOR = "Python"


def plan_replacement(
    annotations: Sequence[ResolvedAnnotation], history: Sequence[StoredAnnotation], default_author: str
) -> list[AnnotationChange]:
    """Return the changes that replace all active annotations of one item, or an empty list if its values are the same.

    Args:
        annotations: The new annotations of the item.
        history: All stored annotations of the item.
        default_author: The author of the new annotations that name none.
    """
    active = _filter_active(history)
    new_values = select_decisive_values(annotation.value for annotation in annotations)
    if new_values == select_decisive_values(stored.value for stored in active):
        return []
    unique_pairs = dict.fromkeys((imported.author or default_author, value) for imported, value in annotations)
    return [AnnotationChange(author, value, active) for author, value in unique_pairs]


class PrecedenceRules:
    """Decides which annotations of one imported file are stored, and which earlier annotations they replace.

    An author replaces only their own annotations, so different authors can conflict. A correction replaces those of all
    authors. Annotations without an author are a correction, unless the file as a whole looks like the work of a second
    annotator. A value that an item had before never replaces a newer one.

    Args:
        file_author: The author of the annotations that name none: the path of the file.
        annotations_by_item: The file's annotations, by pool index.
        history_by_item: All stored annotations of those items, oldest first, by pool index.
    """

    def __init__(
        self,
        file_author: str,
        annotations_by_item: Mapping[int, list[ResolvedAnnotation]],
        history_by_item: Mapping[int, list[StoredAnnotation]],
    ) -> None:
        self._file_author = file_author
        self._annotations_by_item = annotations_by_item
        self._history_by_item = history_by_item
        self._is_batch = any(
            parse_tag(annotation.imported.tag)
            for annotations in annotations_by_item.values()
            for annotation in annotations
        )
        self._is_second_annotator = self._is_batch or any(map(self._has_sign_of_second_annotator, annotations_by_item))

    def _has_sign_of_second_annotator(self, item_index: int) -> bool:
        """Return whether the file's label for this item suggests an independent annotator, not a list of corrections.

        Corrections would cover only labels that they change. So the signs are that the item was never annotated, that
        the file agrees with the other authors, or that a file of the same name in another directory annotated it.
        """
        new_values = {annotation.value for annotation in self._annotations_by_item[item_index]}
        if not new_values:
            return False
        history = self._history_by_item[item_index]
        by_other_authors = [stored for stored in history if stored.author != self._file_author]
        file_name = posixpath.basename(self._file_author)
        has_same_file_name = any(posixpath.basename(stored.author) == file_name for stored in by_other_authors)
        other_values = _get_values(_filter_active(by_other_authors))
        is_agreement = len(other_values) == 1 and other_values <= new_values
        return not history or has_same_file_name or is_agreement

    def plan_changes(self, item_index: int) -> list[AnnotationChange]:
        """Return the annotations to store for the item at `item_index`, each with the stored ones that it replaces.

        A row that the project itself exported is ignored if it is unchanged. If its label was edited, it is a
        correction, which can replace the annotations of all authors.
        """
        history = self._history_by_item[item_index]
        values_by_author: dict[str, set[AnnotationValue]] = defaultdict(set)
        is_edited = False
        for imported, value in self._annotations_by_item[item_index]:
            # A row of a table that the project wrote has the author and the time of a stored annotation.
            originals = [
                stored
                for stored in history
                if stored.author == imported.author and stored.created_at == imported.timestamp
            ]
            if value in _get_values(originals):
                continue
            # Whoever edited such a row saw the value that they replaced, and need not be the row's author.
            if _filter_active(originals):
                correction = ResolvedAnnotation(replace(imported, author=""), value)
                return plan_replacement([correction], history, self._file_author)
            values_by_author["" if originals else imported.author].add(value)
            is_edited = is_edited or bool(originals) or imported.is_correction

        changes = []
        for author, values in values_by_author.items():
            is_correction = not author and (is_edited or not self._is_second_annotator)
            changes += self._plan_author_changes(author, values, history, is_correction)
        return changes

    def _plan_author_changes(
        self, author: str, values: set[AnnotationValue], history: list[StoredAnnotation], is_correction: bool
    ) -> list[AnnotationChange]:
        """Return the annotations to store for one author's `values` of one item, each with the ones that it replaces.

        The result is empty if the values are a repeat or outdated.

        Args:
            author: The author that the file names, or an empty string if it names none.
            values: The imported values.
            history: All stored annotations of the item, oldest first.
            is_correction: Whether the values replace the active annotations of all authors, not just this author's.
        """
        stored_author = author or self._file_author
        own_history = [stored for stored in history if normalise_name(stored.author) == normalise_name(stored_author)]
        # Without an author, the values may be an old copy of anyone's annotations.
        possible_originals = own_history if author else history
        active = _filter_active(history)
        if not _is_new_information(values, own_history, possible_originals, active, is_correction):
            return []
        if is_correction:
            replaced = active
        elif author or self._is_batch:
            replaced = own_history
        else:
            # A program's label is not a second opinion, unless the file's author labelled a batch without seeing it.
            replaced = own_history + [stored for stored in active if stored.author == PYTHON_AUTHOR]
        return [AnnotationChange(stored_author, value, replaced) for value in sorted(values, key=repr)]


def _is_new_information(
    values: set[AnnotationValue],
    own_history: list[StoredAnnotation],
    possible_originals: list[StoredAnnotation],
    active: list[StoredAnnotation],
    is_correction: bool,
) -> bool:
    """Return whether one author's `values` of an item should be stored, as opposed to being a repeat or outdated.

    Args:
        values: The imported values.
        own_history: The author's stored annotations of the item, oldest first.
        possible_originals: The stored annotations of which `values` may be an old copy.
        active: The item's active annotations by all authors.
        is_correction: Whether `values` may replace other authors' annotations.
    """
    last_submission = [stored for stored in own_history if stored.submission_id == own_history[-1].submission_id]
    if values == _get_values(last_submission):
        return False
    if values - _get_values(possible_originals):
        return True
    active_values = select_decisive_values(stored.value for stored in active)
    is_unlabelled = active_values <= {SKIP}
    if is_unlabelled and values != active_values:
        return True
    # Choosing among values that are in conflict replaces nothing newer.
    replaceable_values = active_values if is_correction else _get_values(_filter_active(own_history))
    return values < replaceable_values


def _filter_active(annotations: Sequence[StoredAnnotation]) -> list[StoredAnnotation]:
    """Return the annotations that have been neither replaced nor undone."""
    return [annotation for annotation in annotations if annotation.is_active]


def _get_values(annotations: Sequence[StoredAnnotation]) -> set[AnnotationValue]:
    """Return the distinct values (a class, "none of these" or a skip) of `annotations`."""
    return {annotation.value for annotation in annotations}
