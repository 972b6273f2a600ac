"""Save the annotations that a tab submits. A token identifies each submission, which makes a retry harmless."""

from collections.abc import Sequence
from dataclasses import dataclass

from acclimate.api.project import Project
from acclimate.errors.labelling import AuditItemError, ChangedFileError, DigestMismatchError, SubmissionWithdrawnError
from acclimate.labelling.items import ImageReference
from acclimate.project.labels.resolution import parse_label
from acclimate.project.pool.disk import is_file_intact
from acclimate.storage import annotations, audits, items
from acclimate.storage.annotations import AnnotationChange
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection

DEFAULT_AUTHOR = "Browser"


@dataclass(frozen=True)
class SubmittedAnnotation(ImageReference):
    """A label for an item, with the state of that item as its annotator saw it.

    Attributes:
        label: A class name, or one of the special labels for a skip and for no class.
        last_annotation_id: The newest annotation that was displayed, or 0.
        is_audited: Whether it was displayed as an audit item, without suggestions.
    """

    label: str
    last_annotation_id: int = 0
    is_audited: bool = False


def save_submission(
    project: Project, token: str, author: str, submitted_annotations: Sequence[SubmittedAnnotation]
) -> list[str]:
    """Save all of `submitted_annotations` or none of them. A submission that is already saved is not saved again.

    Each replaces the annotations that its annotator saw. One that has arrived since stays active beside it.

    Args:
        project: The project.
        token: The submission's unique token, by which it can be undone.
        author: The annotator's name. A blank one is stored as `DEFAULT_AUTHOR`.
        submitted_annotations: The annotations.

    Returns:
        The ids of the submitted items that are now in conflict.

    Raises:
        SubmissionWithdrawnError: If `token` was undone, or `resolve_submission` reported it as not saved.
        AuditItemError: If an item was drawn for the audit after it was displayed with suggestions.
        DigestMismatchError: If the annotator saw a different image.
        ChangedFileError: If an item's file has changed, and the label is not a skip.
    """
    with project.database.write_transaction() as db:
        is_active = annotations.is_submission_active(db, token)
        if is_active is None:
            _record_submission(db, project, token, author.strip() or DEFAULT_AUTHOR, submitted_annotations)
        elif not is_active:
            raise SubmissionWithdrawnError("That submission was withdrawn before it arrived.", token=token)
        item_ids = dict.fromkeys(submitted.id for submitted in submitted_annotations)
        return [item_id for item_id in item_ids if _has_conflict(db, item_id)]


def _record_submission(
    db: Connection, project: Project, token: str, author: str, submitted_annotations: Sequence[SubmittedAnnotation]
) -> None:
    """Validate and store `submitted_annotations` as a new submission `token`, in the caller's transaction.

    Each annotation replaces those of its item that the annotator saw (ids up to `last_annotation_id`).

    Raises:
        AuditItemError: If an item joined the audit (the test set) after it was displayed with suggestions.
        DigestMismatchError: If the displayed image's digest differs from the item's.
        ChangedFileError: If an item's file has changed or is missing, and the label is not a skip.
    """
    submission_id = annotations.create_submission(db, token)
    classes = ClassList(db)
    audit_indices = set(audits.read_audit_items(db))
    for submitted in submitted_annotations:
        index = items.require_index(db, submitted.id)
        (item,) = items.read_items(db, project.folder, [index])
        if index in audit_indices and not submitted.is_audited:
            message = f"{item.id} has just been drawn for the audit, which will display it again without suggestions."
            raise AuditItemError(message, item_id=item.id)
        if item.digest != submitted.digest:
            message = f"The displayed image of {item.id} belongs to another project. Reload the page."
            raise DigestMismatchError(message, item_id=item.id)
        value = parse_label(submitted.label, classes)
        if value != annotations.SKIP and not is_file_intact(db, item):
            message = f"The file of {item.id} was changed or removed, so it can only be skipped."
            raise ChangedFileError(message, item_id=item.id)
        active_annotations = annotations.read_active_item_annotations(db, index)
        seen_annotations = [stored for stored in active_annotations if stored.id <= submitted.last_annotation_id]
        annotations.record_annotation(db, submission_id, index, AnnotationChange(author, value, seen_annotations))


def _has_conflict(db: Connection, item_id: str) -> bool:
    """Return whether the active annotations of the pool item `item_id` disagree on its label."""
    active_annotations = annotations.read_active_item_annotations(db, items.require_index(db, item_id))
    if not active_annotations:
        return False
    status, _ = annotations.resolve_annotations(active_annotations)
    return status == "conflict"


def resolve_submission(project: Project, token: str) -> bool:
    """Return whether the annotations submitted under `token` are saved, for a client that received no response.

    If it has not arrived, it is recorded as withdrawn, so that a delayed request cannot save it later.
    """
    with project.database.write_transaction() as db:
        is_active = annotations.is_submission_active(db, token)
        if is_active is None:
            annotations.create_submission(db, token)
            annotations.undo_submission(db, token)
    return bool(is_active)
