"""Stores the annotations of a file or a program in one transaction, and lists the stored annotations."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from acclimate.annotation_formats.registry import read_annotations
from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.dataset import DataPath
from acclimate.errors import AcclimateError, InvalidArgumentError, Remedy
from acclimate.errors.annotations import UnsupportedAnnotationsError
from acclimate.errors.project import UnknownIdError
from acclimate.project.labels.audit_design import import_audit, read_design_file
from acclimate.project.labels.matching import ItemMatcher
from acclimate.project.labels.precedence import PYTHON_AUTHOR, PrecedenceRules, plan_replacement
from acclimate.project.labels.resolution import (
    ResolvedAnnotation,
    build_read_options,
    format_label,
    resolve_imported_annotations,
)
from acclimate.project.labels.state import LabelState
from acclimate.project.pool.backlog import embed_entries_by_id, embed_referenced_entries
from acclimate.project.pool.disk import spot_check_files
from acclimate.storage.annotations import (
    SKIP,
    AnnotationChange,
    AnnotationValue,
    create_submission,
    read_active_item_annotations,
    read_history,
    record_annotation,
    record_import,
    select_decisive_values,
)
from acclimate.storage.audits import read_audit_items
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection, Database
from acclimate.storage.items import read_ids_and_digests
from acclimate.utils.files import compute_file_digest, get_file_stamp
from acclimate.utils.text import format_count, format_list

logger = logging.getLogger(__name__)


@dataclass
class ImportReport:
    """The ids of the items in an import, by outcome. Each id is in exactly one list.

    Attributes:
        added: Items that had no label, and now have one.
        changed: Items whose earlier annotation was replaced.
        skipped: Items that are now skipped.
        conflicts: Items whose annotations disagree. All are kept, and none is used for training.
        unchanged: Items that already had the imported value, or whose label a skip did not replace.
        outdated: Items that had the imported value before and have a newer one, which they keep.
        unanswered: Items that are listed without a label.
    """

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)


class LabelRecord(NamedTuple):
    """One stored annotation, by item id and class name.

    Attributes:
        id: The item's id.
        label: A class name, "(none of these)" or "(skip)".
        author: A person, a labelling tool's user, or the file that the annotation came from.
        time: When it was stored, as ISO 8601 in UTC.
        stands: Whether it is active: neither replaced nor undone.
        in_audit: Whether the item belongs to the audit, and so is never used for training.
    """

    id: str
    label: str
    author: str
    time: str
    stands: bool
    in_audit: bool


def list_label_records(database: Database, include_history: bool = False) -> list[LabelRecord]:
    """Return the active annotations, oldest first, after updating the project for image files that have changed.

    Args:
        database: The project.
        include_history: Whether to include the annotations that were replaced or undone.
    """
    spot_check_files(database)
    with database.read_transaction() as db:
        classes = ClassList(db)
        audit_indices = set(read_audit_items(db))
        annotations = [annotation for annotation in read_history(db) if include_history or annotation.is_active]
        ids_and_digests = read_ids_and_digests(db, (annotation.item_index for annotation in annotations))
    return [
        LabelRecord(
            id=item_id,
            label=format_label(annotation.value, classes),
            author=annotation.author,
            time=annotation.created_at,
            stands=annotation.is_active,
            in_audit=annotation.item_index in audit_indices,
        )
        for (item_id, _), annotation in zip(ids_and_digests, annotations, strict=True)
    ]


def record_labels(database: Database, labels: Mapping[str, str]) -> ImportReport:
    """Store labels from the Python interface, replacing their items' earlier annotations, and return the outcomes.

    Items that are not embedded yet are embedded first. After an error, no label is stored.

    Args:
        database: The project.
        labels: A class name or a special label, by item id.

    Raises:
        InvalidArgumentError: A label is empty.
        UnknownIdError: An id is not in the pool.
        UnknownClassError: A label is not a class of the project.
    """
    for item_id, label in labels.items():
        if label is None or not str(label).strip():
            raise InvalidArgumentError(
                f"The label of {item_id!r} is empty.",
                parameter="labels",
                value=label,
                remedy=Remedy("leave an item without a label", "skip", {"ids": ...}),
            )
    database.check_writable()
    annotations = [ImportedAnnotation(str(item_id), str(label)) for item_id, label in labels.items()]
    spot_check_files(database, [annotation.reference for annotation in annotations])
    embed_referenced_entries(database, annotations)
    with database.write_transaction() as db:
        annotations_by_item = resolve_imported_annotations(db, database.directory, annotations, is_from_file=False)
        changes_by_item = _plan_replacements(db, annotations_by_item, PYTHON_AUTHOR)
        return _apply_changes(db, annotations_by_item, changes_by_item)


def import_file(database: Database, data: DataPath, author: str | None, replace_existing: bool) -> ImportReport:
    """Store the annotations of a table, a labelling tool's export or a directory per class, and return the outcomes.

    Items that are not embedded yet are embedded first, and items marked `in_audit` join the project's audit. After an
    error, no annotation is stored.

    Args:
        database: The project.
        data: The file or directory, with the columns that the user named.
        author: The author of the annotations that name none, or only a tool's user or job.
        replace_existing: Whether the annotations replace all active ones, whatever the rules of `precedence` say.

    Raises:
        InputError: The file cannot be read, or assigns no class.
        UnknownIdError: A reference matches no item.
        ItemMatchError: A reference is ambiguous or contradictory.
        UnknownClassError: A label is not a class of the project.
    """
    file = Path(data)
    with database.read_transaction() as db:
        options = build_read_options(db, database.directory, data)
        has_audit = bool(read_audit_items(db))
    stamp_before_reading = get_file_stamp(file)
    annotations = _assign_author(read_annotations(file, options), (author or "").strip())
    spot_check_files(database, [annotation.reference for annotation in annotations])
    embed_referenced_entries(database, annotations)
    design = None
    if not has_audit and any(annotation.in_audit for annotation in annotations):
        design = read_design_file(file)
    if design:
        embed_entries_by_id(database, chain(*design.strata))

    with database.write_transaction() as db:
        annotations = _drop_unknown_items(db, database.directory, file, annotations)
        annotations_by_item = resolve_imported_annotations(db, database.directory, annotations, is_from_file=True)
        _report_unsupported_content(file, annotations, has_labels=any(annotations_by_item.values()))
        plan_changes = _plan_replacements if replace_existing else _plan_by_precedence
        changes_by_item = plan_changes(db, annotations_by_item, _get_file_author(file, database.directory))
        # The digest allows the file to be overwritten later, so it must describe the content that was read.
        if file.suffix.lower() == ".csv" and file.is_file() and get_file_stamp(file) == stamp_before_reading:
            record_import(db, file, compute_file_digest(file))
        audit_indices = [
            item_index
            for item_index, item_annotations in annotations_by_item.items()
            if any(annotation.imported.in_audit for annotation in item_annotations)
        ]
        import_audit(db, file, audit_indices, design)
        return _apply_changes(db, annotations_by_item, changes_by_item)


def _assign_author(annotations: list[ImportedAnnotation], author: str) -> list[ImportedAnnotation]:
    """Return `annotations` with `author` in place of a missing author or a generic one such as "CVAT job 1".

    A generic name identifies nobody, since each installation has a user 1 and a job 1. If there are several, they stay
    distinct, as in "Ann (CVAT job 1)". An empty `author` changes nothing.
    """
    if not author:
        return annotations
    tool_authors = {
        annotation.author for annotation in annotations if annotation.author.startswith(("Label Studio user", "CVAT"))
    }
    new_authors = {"": author, "Label Studio": author}
    for tool_author in tool_authors:
        new_authors[tool_author] = f"{author} ({tool_author})" if len(tool_authors) > 1 else author
    return [
        replace(annotation, author=new_authors.get(annotation.author, annotation.author)) for annotation in annotations
    ]


def _drop_unknown_items(
    db: Connection, project_directory: Path, file: Path, annotations: list[ImportedAnnotation]
) -> list[ImportedAnnotation]:
    """Return `annotations` without the rows that another project exported for items that this project does not have.

    Exported rows are recognised by having an author and a timestamp, and the dropped ids are logged. If half of the
    rows or more would be dropped, the file describes other images. All rows are then kept, so that the import fails.
    """
    matcher = ItemMatcher(db, project_directory, allow_name_variants=True)

    def is_unknown(annotation: ImportedAnnotation) -> bool:
        """Return whether no item matches `annotation`. Other errors give False, and are reported by the import."""
        try:
            matcher.find_index(annotation)
        except AcclimateError as error:
            return isinstance(error, UnknownIdError)
        return False

    exported_rows = [annotation for annotation in annotations if annotation.author and annotation.timestamp]
    unknown_ids = {annotation.reference for annotation in exported_rows if is_unknown(annotation)}
    kept_annotations = [annotation for annotation in annotations if annotation.reference not in unknown_ids]
    if not unknown_ids or 2 * len(kept_annotations) <= len(annotations):
        return annotations
    logger.warning(
        "%s: ignored %s that the project does not have: %s.",
        file,
        format_count(len(unknown_ids), "item"),
        format_list(sorted(unknown_ids)),
    )
    return kept_annotations


def _report_unsupported_content(file: Path, annotations: Sequence[ImportedAnnotation], has_labels: bool) -> None:
    """Log a warning for each kind of content in `file` that is not imported, such as boxes or drafts.

    Raises:
        UnsupportedAnnotationsError: There is such content, and `has_labels` is false.
    """
    counts = Counter(annotation.unsupported_content for annotation in annotations if annotation.unsupported_content)
    for content, item_count in counts.most_common():
        if not has_labels:
            raise UnsupportedAnnotationsError(
                f"{file} assigns no class to any image. It has {content}, and those are not imported.",
                path=file,
                content=content,
            )
        logger.warning("%s: not imported for %s: %s.", file, format_count(item_count, "item"), content)


def _get_file_author(file: Path, project_directory: Path) -> str:
    """Return the author name for the annotations in `file` that name no author: the file's path.

    The path is relative to the project's parent directory if it is below that, so that both can move together.
    """
    path = file.resolve()
    if project_directory.parent in path.parents:
        path = path.relative_to(project_directory.parent)
    return path.as_posix()


def _plan_replacements(
    db: Connection, annotations_by_item: dict[int, list[ResolvedAnnotation]], default_author: str
) -> dict[int, list[AnnotationChange]]:
    """Return, by pool index, the annotations to store so that the new ones replace all of an item's active ones."""
    return {
        item_index: plan_replacement(annotations, read_history(db, item_index), default_author)
        for item_index, annotations in annotations_by_item.items()
    }


def _plan_by_precedence(
    db: Connection, annotations_by_item: dict[int, list[ResolvedAnnotation]], default_author: str
) -> dict[int, list[AnnotationChange]]:
    """Return, by pool index, the annotations to store and those that they replace, according to `PrecedenceRules`.

    In general, an author replaces only their own annotations, and repeated or outdated values are not stored.
    """
    history_by_item = {item_index: read_history(db, item_index) for item_index in annotations_by_item}
    rules = PrecedenceRules(default_author, annotations_by_item, history_by_item)
    return {item_index: rules.plan_changes(item_index) for item_index in annotations_by_item}


def _apply_changes(
    db: Connection,
    annotations_by_item: dict[int, list[ResolvedAnnotation]],
    changes_by_item: dict[int, list[AnnotationChange]],
) -> ImportReport:
    """Store `changes_by_item` as one submission (a unit of undo), and return the ids of the items, grouped by outcome.

    Args:
        db: An open write transaction.
        annotations_by_item: All imported annotations, by pool index, including those that change nothing.
        changes_by_item: The annotations to store, by pool index.
    """
    old_values = {item_index: _read_active_values(db, item_index) for item_index in changes_by_item}
    if any(changes_by_item.values()):
        submission_id = create_submission(db)
        for item_index, changes in changes_by_item.items():
            for change in changes:
                record_annotation(db, submission_id, item_index, change)

    report = ImportReport()
    conflict_indices = set(LabelState(db).get_indices("conflict"))
    for item_index, annotations in annotations_by_item.items():
        imported_values = select_decisive_values(annotation.value for annotation in annotations)
        new_values = _read_active_values(db, item_index)
        if not imported_values:
            outcome_ids = report.unanswered
        elif item_index in conflict_indices:
            outcome_ids = report.conflicts
        elif new_values == old_values[item_index]:
            outcome_ids = report.unchanged if imported_values in (new_values, {SKIP}) else report.outdated
        elif new_values == {SKIP}:
            outcome_ids = report.skipped
        else:
            outcome_ids = report.added if old_values[item_index] <= {SKIP} else report.changed
        ((item_id, _),) = read_ids_and_digests(db, [item_index])
        outcome_ids.append(item_id)
    return report


def _read_active_values(db: Connection, item_index: int) -> set[AnnotationValue]:
    """Return the distinct values of the item's active annotations. A skip counts only if there is no other value."""
    return select_decisive_values(annotation.value for annotation in read_active_item_annotations(db, item_index))
