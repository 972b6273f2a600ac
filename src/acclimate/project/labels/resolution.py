"""Resolves annotations, which name items and classes as text, to the pool indices and class ids of a project."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acclimate.annotation_formats.base import ReadOptions
from acclimate.annotation_formats.class_directories import find_directory_class
from acclimate.datasets.annotations import NONE_OF_THESE, SKIPPED, SPECIAL_LABELS, ImportedAnnotation
from acclimate.datasets.dataset import DataPath
from acclimate.datasets.labels import MISSING_LABEL, is_unlabelled
from acclimate.errors import AcclimateError
from acclimate.project.labels.matching import ItemMatcher
from acclimate.storage.annotations import SKIP, AnnotationValue
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection
from acclimate.storage.items import read_ids_and_digests
from acclimate.storage.roots import read_roots


class ResolvedAnnotation(NamedTuple):
    """An imported annotation with a non-empty label.

    Attributes:
        imported: The annotation as its file has it.
        value: What its label means in this project.
    """

    imported: ImportedAnnotation
    value: AnnotationValue


def parse_label(label: str, classes: ClassList) -> AnnotationValue:
    """Convert a class name, "(skip)" or "(none of these)" to an `AnnotationValue`.

    Raises:
        UnknownClassError: `label` is neither.
    """
    if kind := SPECIAL_LABELS.get(label.lower()):
        return AnnotationValue(kind)
    return AnnotationValue("label", classes.require_id(label))


def format_label(value: AnnotationValue, classes: ClassList) -> str:
    """Return `value` as text: its class name, "(skip)" or "(none of these)"."""
    if value.class_id is None:
        return SKIPPED if value == SKIP else NONE_OF_THESE
    return classes.names[value.class_id]


def build_read_options(db: Connection, project_directory: Path, data: DataPath) -> ReadOptions:
    """Return the options for reading the annotations in `data` into the project."""
    return ReadOptions(
        is_class=partial(_is_known_label, classes=ClassList(db)),
        has_images=bool(read_roots(db, project_directory)),
        path_column=data.path_column,
        label_column=data.label_column,
    )


def _is_known_label(name: str, classes: ClassList) -> bool:
    """Return whether `name` is a class of the project, "(skip)" or "(none of these)"."""
    return name.lower() in SPECIAL_LABELS or classes.find_id(name) is not None


def resolve_imported_annotations(
    db: Connection, project_directory: Path, annotations: Sequence[ImportedAnnotation], is_from_file: bool
) -> dict[int, list[ResolvedAnnotation]]:
    """Match each annotation to its item, and parse its label.

    Args:
        db: An open transaction.
        project_directory: The directory of the project.
        annotations: The annotations of one file or one call.
        is_from_file: Whether to accept variants of file names, and to treat placeholders such as -1 as no label.

    Returns:
        For the pool index of every item that is referred to, its annotations that have a label. The list may be empty.

    Raises:
        AcclimateError: An item or a class cannot be identified. The message starts with the annotation's location.
    """
    matcher = ItemMatcher(db, project_directory, allow_name_variants=is_from_file)
    classes = ClassList(db)
    is_class = partial(_is_known_label, classes=classes)
    annotations_by_item: dict[int, list[ResolvedAnnotation]] = {}
    for annotation in annotations:
        try:
            item_index = matcher.find_index(annotation)
            item_annotations = annotations_by_item.setdefault(item_index, [])
            label = annotation.label
            if annotation.directories:
                ((item_id, _),) = read_ids_and_digests(db, [item_index])
                label = find_directory_class(annotation.directories, item_id, is_class)
            is_placeholder = is_from_file and (label == MISSING_LABEL or is_unlabelled(label)) and not is_class(label)
            if label and not is_placeholder:
                item_annotations.append(ResolvedAnnotation(annotation, parse_label(label, classes)))
        except AcclimateError as error:
            if not annotation.location:
                raise
            raise replace(error, message=f"{annotation.location}: {error.message}") from error
    return annotations_by_item
