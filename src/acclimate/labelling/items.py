"""Read pool items with everything that the page displays about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acclimate.project.labels.resolution import format_label
from acclimate.project.pool.disk import is_file_intact
from acclimate.project.training.suggestions import Suggestions, suggest_classes
from acclimate.storage import annotations, audits, items
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection

SUGGESTION_COUNT = 9  # One for each number key.


@dataclass(frozen=True)
class ImageReference:
    """Identifies an item's image.

    Attributes:
        id: The item's id.
        digest: The SHA-256 of its file. It makes the image's URL specific to the content, so the browser can cache it.
    """

    id: str
    digest: str


@dataclass(frozen=True)
class DisplayItem(ImageReference):
    """An item to label or to review.

    Attributes:
        suggestions: The most probable classes, with their probabilities. An audit item has none.
        annotations: The label and the author of each active annotation, oldest first.
        last_annotation_id: The id of the newest of those, or 0.
        is_audited: Whether the item is in the audit.
        is_intact: Whether its file exists and is unchanged.
    """

    suggestions: Suggestions
    annotations: list[tuple[str, str]]
    last_annotation_id: int
    is_audited: bool
    is_intact: bool


def read_display_items(db: Connection, project_directory: Path, indices: Sequence[int]) -> list[DisplayItem]:
    """Return each pool item at `indices`, in order, with its suggested classes, annotations and file status."""
    classes = ClassList(db)
    audit_indices = set(audits.read_audit_items(db))
    all_suggestions = suggest_classes(db, project_directory, indices, SUGGESTION_COUNT)
    display_items = []
    for item, suggestions in zip(items.read_items(db, project_directory, indices), all_suggestions, strict=True):
        active_annotations = annotations.read_active_item_annotations(db, item.item_index)
        display_item = DisplayItem(
            id=item.id,
            digest=item.digest,
            suggestions=suggestions,
            annotations=[(format_label(stored.value, classes), stored.author) for stored in active_annotations],
            last_annotation_id=max((stored.id for stored in active_annotations), default=0),
            is_audited=item.item_index in audit_indices,
            is_intact=is_file_intact(db, item),
        )
        display_items.append(display_item)
    return display_items


def read_image_references(db: Connection, indices: Sequence[int]) -> list[ImageReference]:
    """Return the id and the file digest of each pool item at `indices`, in that order."""
    return [ImageReference(item_id, digest) for item_id, digest in items.read_ids_and_digests(db, indices)]
