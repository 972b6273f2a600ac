"""Writes a batch or an audit in the format of a labelling tool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from acclimate.annotation_formats.base import CSV_FORMAT_REMEDY, BatchItem
from acclimate.annotation_formats.registry import get_batch_format
from acclimate.errors import InvalidArgumentError
from acclimate.errors.outputs import OutputError
from acclimate.project.output.files import prepare_output
from acclimate.project.pool.disk import check_roots_exist
from acclimate.project.training.suggestions import suggest_classes
from acclimate.storage import items
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection, Database
from acclimate.storage.roots import read_roots


@dataclass(frozen=True)
class BatchFile:
    """A batch that was written for labelling.

    Attributes:
        path: The main file. Some formats write side files next to it.
        format: "csv", "label-studio" or "cvat".
        ids: The ids of the items. It is empty if no item is left to label.
        instructions: The steps that set up the labelling tool and export its annotations, in order.
    """

    path: Path
    format: str
    ids: list[str]
    instructions: list[str]


def write_batch_file(
    database: Database, file: Path, format_name: str, select_ids: Callable[[], Sequence[str]]
) -> BatchFile:
    """Check that a batch can be written to `file`, select and write its items, and return their ids and instructions.

    Args:
        database: The project.
        file: The main output file.
        format_name: "csv", "label-studio" or "cvat".
        select_ids: Returns the ids of the items. It is called only after the checks, because it may open a batch.

    Raises:
        InvalidArgumentError: The format is unknown, or requires images that the project does not have.
        OutputError: `file` has the wrong suffix for the format, or it or a side file may not be overwritten.
    """
    batch_format = get_batch_format(format_name)
    if batch_format.required_suffix and file.suffix.lower() != batch_format.required_suffix:
        raise OutputError(
            f"{file}: the format {format_name!r} requires the suffix {batch_format.required_suffix}.", path=file
        )
    output = prepare_output(database, file, *batch_format.list_side_files(file))
    if batch_format.requires_images:
        _check_images_available(database, format_name)

    item_ids = list(select_ids())
    with database.read_transaction() as db:
        class_names = list(ClassList(db).names.values())
        batch = _read_batch_items(db, database.directory, item_ids)
    instructions = batch_format.write_batch(batch, class_names, output)
    return BatchFile(file, format_name, item_ids, instructions)


def _check_images_available(database: Database, format_name: str) -> None:
    """Raise an error if the project has only embeddings, or its target directories are missing."""
    with database.read_transaction() as db:
        has_images = bool(read_roots(db, database.directory))
    if not has_images:
        raise InvalidArgumentError(
            f"The format {format_name!r} requires images, but {database.directory} has only embeddings.",
            parameter="format",
            value=format_name,
            remedy=CSV_FORMAT_REMEDY,
        )
    check_roots_exist(database, "target")


def _read_batch_items(db: Connection, project_directory: Path, item_ids: Sequence[str]) -> list[BatchItem]:
    """Return a `BatchItem` for each of `item_ids`, with the model's most probable class where one may be suggested."""
    item_indices = [items.require_index(db, item_id) for item_id in item_ids]
    stored_items = items.read_items(db, project_directory, item_indices)
    suggestions_by_item = suggest_classes(db, project_directory, item_indices, 1)
    batch = []
    for item, suggestions in zip(stored_items, suggestions_by_item, strict=True):
        # An audit item has no suggestions. Without a trained model, they have a probability of 0.
        class_name, confidence = suggestions[0] if suggestions else (None, 0.0)
        suggested_class = class_name if confidence else None
        batch.append(BatchItem(item.id, item.file, item.item_index, item.digest, suggested_class, confidence))
    return batch
