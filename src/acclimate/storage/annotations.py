"""The append-only history of annotations, and the outcome that the active ones give each item."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from acclimate.datasets.annotations import AnnotationKind
from acclimate.errors.project import UnknownSubmissionError
from acclimate.storage.database import Connection

LabelStatus = Literal["labelled", "none", "skipped", "conflict"]

_STATUS_BY_KIND: dict[AnnotationKind, LabelStatus] = {"label": "labelled", "none": "none", "skip": "skipped"}


class AnnotationValue(NamedTuple):
    """The content of an annotation.

    Attributes:
        kind: A class label, "none of these" or a skip.
        class_id: The class, if `kind` is "label".
    """

    kind: AnnotationKind
    class_id: int | None = None


SKIP = AnnotationValue("skip")


@dataclass(frozen=True)
class StoredAnnotation:
    """One author's annotation of one item, as the database holds it.

    Attributes:
        id: The annotation's id. Ids increase with time.
        submission_id: The submission that added it.
        item_index: The item's index in the target.
        value: Its content, with class merges applied.
        author: Who made it.
        created_at: When it was submitted, in ISO 8601 and UTC.
        is_active: False once it is replaced or its submission is undone.
    """

    id: int
    submission_id: int
    item_index: int
    value: AnnotationValue
    author: str
    created_at: str
    is_active: bool


class AnnotationChange(NamedTuple):
    """A new annotation for an item.

    Attributes:
        author: Who made it.
        value: Its content.
        replaces: The earlier annotations that the author is allowed to override.
    """

    author: str
    value: AnnotationValue
    replaces: list[StoredAnnotation]


def read_history(db: Connection, item_index: int | None = None) -> list[StoredAnnotation]:
    """Return all annotations, active or not, oldest first. With `item_index`, return only that item's."""
    if item_index is None:
        rows = db.execute("SELECT * FROM history ORDER BY id")
    else:
        rows = db.execute("SELECT * FROM history WHERE item = ? ORDER BY id", (item_index,))
    return [
        StoredAnnotation(
            annotation_id, submission_id, index, AnnotationValue(kind, class_id), author, created_at, bool(is_active)
        )
        for annotation_id, submission_id, index, kind, class_id, author, created_at, is_active in rows
    ]


def read_active_annotations(db: Connection) -> dict[int, list[StoredAnnotation]]:
    """Return the active (not replaced or undone) annotations by item index, for each item that has any."""
    annotations_by_item = defaultdict(list)
    for annotation in read_history(db):
        if annotation.is_active:
            annotations_by_item[annotation.item_index].append(annotation)
    return dict(annotations_by_item)


def read_active_item_annotations(db: Connection, item_index: int) -> list[StoredAnnotation]:
    """Return the active (not replaced or undone) annotations of one item, oldest first."""
    return [annotation for annotation in read_history(db, item_index) if annotation.is_active]


def select_decisive_values(values: Iterable[AnnotationValue]) -> set[AnnotationValue]:
    """Return the distinct annotation values in `values`, without skips unless all of the values are skips."""
    distinct_values = set(values)
    return (distinct_values - {SKIP}) or distinct_values


def resolve_annotations(annotations: Iterable[StoredAnnotation]) -> tuple[LabelStatus, int | None]:
    """Combine an item's annotations into its (status, class id). The class id is None unless the status is "labelled".

    The status is "conflict" if the annotations disagree. A skip counts only if there is no other annotation.

    Args:
        annotations: The item's active annotations. There must be at least one.
    """
    value, *conflicting_values = select_decisive_values(annotation.value for annotation in annotations)
    if conflicting_values:
        return "conflict", None
    return _STATUS_BY_KIND[value.kind], value.class_id


def read_outcomes(db: Connection) -> dict[int, tuple[LabelStatus, int | None]]:
    """Return the (status, class id) of each item that has an active annotation, by ascending item index.

    The status is "labelled", "none", "skipped" or "conflict". The class id is None unless the status is "labelled".
    """
    annotations_by_item = read_active_annotations(db)
    return {index: resolve_annotations(annotations_by_item[index]) for index in sorted(annotations_by_item)}


def read_first_annotation_ids(db: Connection) -> dict[int, int]:
    """Return the id of each item's first annotation, by item index. Ids increase with time."""
    return dict(db.execute("SELECT item, min(id) FROM answers GROUP BY item"))


def create_submission(db: Connection, undo_token: str | None = None) -> int:
    """Insert a submission, a group of annotations that `undo_token` undoes together, and return the submission's id."""
    return db.execute("INSERT INTO submissions (undo_token) VALUES (?) RETURNING id", (undo_token,)).fetchall()[0][0]


def is_submission_active(db: Connection, undo_token: str) -> bool | None:
    """Return False if the submission was undone, True if it was not, and None if there is no such submission."""
    row = db.execute("SELECT undone_at IS NULL FROM submissions WHERE undo_token = ?", (undo_token,)).fetchone()
    return bool(row[0]) if row else None


def read_revision(db: Connection) -> tuple[int, int]:
    """Return the (submission count, undone submission count), which changes whenever the annotations change."""
    return db.execute("SELECT count(*), count(undone_at) FROM submissions").fetchone()


def record_import(db: Connection, file: Path, digest: str) -> None:
    """Record that the annotation file `file` was imported when its content had `digest`."""
    db.execute("REPLACE INTO imports VALUES (?, ?)", (file.resolve().as_uri(), digest))


def is_imported(db: Connection, file: Path, digest: str) -> bool:
    """Return whether the annotation file `file` has been imported, and had the content `digest` at its last import."""
    query = "SELECT 1 FROM imports WHERE path = ? AND digest = ?"
    return bool(db.execute(query, (file.resolve().as_uri(), digest)).fetchone())


def record_annotation(db: Connection, submission_id: int, item_index: int, change: AnnotationChange) -> None:
    """Append an annotation and deactivate those that it replaces. A skip replaces none.

    Every annotation is stored through this function, whether it comes from the labelling page, a file or a program.
    """
    if change.value != SKIP:
        replace_annotations(db, submission_id, [earlier.id for earlier in change.replaces if earlier.is_active])
    db.execute(
        "INSERT INTO answers (submission, item, kind, class, author) VALUES (?, ?, ?, ?, ?)",
        (submission_id, item_index, change.value.kind, change.value.class_id, change.author),
    )


def replace_annotations(db: Connection, submission_id: int, annotation_ids: Collection[int]) -> None:
    """Deactivate annotations, by marking them as replaced by the submission `submission_id`."""
    parameters = [(submission_id, annotation_id) for annotation_id in annotation_ids]
    db.executemany("UPDATE answers SET replaced_by = ? WHERE id = ?", parameters)


def undo_submission(db: Connection, undo_token: str) -> list[int]:
    """Deactivate the annotations that were submitted with `undo_token`, and reactivate those that they replaced.

    The operation is idempotent.

    Returns:
        The indices of the submission's items.

    Raises:
        UnknownSubmissionError: No submission has `undo_token`.
    """
    rows = db.execute(
        """UPDATE submissions SET undone_at = coalesce(undone_at, strftime('%Y-%m-%dT%H:%M:%SZ'))
        WHERE undo_token = ? RETURNING id""",
        (undo_token,),
    ).fetchall()
    if not rows:
        raise UnknownSubmissionError("The project has no such submission to undo.", undo_token=undo_token)
    submission_id = rows[0][0]
    # If an undone annotation has itself been replaced since, the annotations that it replaced stay inactive.
    db.execute(
        """UPDATE answers AS earlier SET replaced_by =
            (SELECT max(replaced_by) FROM answers WHERE submission = :id AND item = earlier.item)
        WHERE replaced_by = :id""",
        {"id": submission_id},
    )
    query = "SELECT item FROM answers WHERE submission = ? ORDER BY id"
    return [item_index for (item_index,) in db.execute(query, (submission_id,))]
