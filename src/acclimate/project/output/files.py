"""Output files of a project: the check before one is overwritten, and the ZIP archive of an export."""

import re
import zipfile
from functools import partial
from pathlib import Path

from acclimate.annotation_formats import csv_files
from acclimate.datasets.dataset import DataPath
from acclimate.datasets.names import normalise_column_name
from acclimate.datasets.tables.table import Table
from acclimate.errors import AcclimateError
from acclimate.errors.outputs import OutputError
from acclimate.project.labels.resolution import ResolvedAnnotation, build_read_options, resolve_imported_annotations
from acclimate.storage.annotations import is_imported, read_active_item_annotations
from acclimate.storage.audits import read_audit_items
from acclimate.storage.batches import read_selected_items
from acclimate.storage.database import Connection, Database
from acclimate.utils.files import compute_file_digest
from acclimate.utils.outputs import OutputFile

PROBABILITY_COLUMN_PREFIX = "p_"

_PROJECT_FILE_SUFFIXES = (".sqlite", ".npy", ".safetensors")
# By normalised column name, the cells that are not a user's notes. An import stores all text of the first group.
_EXPECTED_CELL_PATTERNS = {
    **dict.fromkeys(("id", "label", "labelledby", *csv_files.AUTHOR_COLUMN_NAMES), "(?s).*"),
    "path": r"(/|\\\\|[A-Za-z]:\\).*[./\\][^ ]*",
    "tag": r"acc\w+",
    "time": r"[\d-]+T[\d:]+Z",
    "inaudit": "yes",
    "confidence": r"[01]([.,]\d+)?",
}
_PROBABILITY_CELL_PATTERN = r"[\d.,eE-]+"


def prepare_output(database: Database | None, path: Path, *side_files: Path) -> OutputFile:
    """Return the output file for `path`, after checking that it may be written.

    An edited CSV file may be overwritten if the project has imported everything that was added to it.

    Args:
        database: The project, or None for the output of an export, which has imported nothing.
        path: The file to write.
        *side_files: Other files that will be written with it.

    Raises:
        OutputExistsError: Writing would destroy content that exists nowhere else.
        OutputError: `path` may be one of the project's own files, or cannot be a local file.
    """
    if database and path.resolve().is_relative_to(database.directory) and path.suffix in _PROJECT_FILE_SUFFIXES:
        raise OutputError(f"{path} is reserved for the project's own data. Choose another name.", path=path)
    if database and path.suffix.lower() == ".csv":
        output = OutputFile(path, partial(_describe_unsaved_work, database))
    else:
        output = OutputFile(path)
    output.check_writable(*side_files)
    return output


def _describe_unsaved_work(database: Database, output: OutputFile) -> str | None:
    """Return why an existing CSV file may not be overwritten, as a phrase that follows its name, or None if it may.

    It may not if it is neither a batch nor an earlier output, cannot be parsed, or has notes, added rows or labels that
    the project has not imported.
    """
    path = output.path
    with database.read_transaction() as db:
        options = build_read_options(db, database.directory, DataPath(path))
        try:
            table = csv_files.find_annotation_table(path, options)
            has_batch_header = table.column_names[: len(csv_files.BATCH_HEADER)] == csv_files.BATCH_HEADER
            if not output.was_written(path) and not has_batch_header:
                return output.describe_overwrite_conflict(path)
            if note_location := _locate_first_note(table):
                return (
                    f"contains notes ({note_location}), which the project does not store. "
                    "Choose another name, or delete it."
                )
            annotations = csv_files.parse_table(table, options)
            annotations_by_item = resolve_imported_annotations(db, database.directory, annotations, is_from_file=True)
        except AcclimateError:
            return output.describe_overwrite_conflict(path)

        # A row without a label, for an item that no batch contained, was added by the user.
        selected_indices = {*read_selected_items(db), *read_audit_items(db)}
        unlabelled_indices = {index for index, item_annotations in annotations_by_item.items() if not item_annotations}
        if not unlabelled_indices <= selected_indices:
            return output.describe_overwrite_conflict(path)
        if not is_imported(db, path, compute_file_digest(path)) and _has_new_values(db, annotations_by_item):
            return "contains labels that are not in the project. Import it first, or choose another name."
    return None


def _has_new_values(db: Connection, annotations_by_item: dict[int, list[ResolvedAnnotation]]) -> bool:
    """Return whether any of the annotations, given by pool index, differs from all active annotations of its item."""
    for item_index, annotations in annotations_by_item.items():
        active_values = {stored.value for stored in read_active_item_annotations(db, item_index)}
        if any(annotation.value not in active_values for annotation in annotations):
            return True
    return False


def _locate_first_note(table: Table) -> str | None:
    """Return where `table` first has a user's note (text that an import would ignore), or None if it has none.

    The result is a phrase such as "line 1" or "in the column 'comment'".
    """
    if table.title_rows:
        line_number, _ = table.title_rows[0]
        return f"line {line_number}"
    for column_index, column_name in enumerate(table.column_names):
        if column_name.startswith(PROBABILITY_COLUMN_PREFIX):
            pattern = re.compile(_PROBABILITY_CELL_PATTERN)
        else:
            pattern = re.compile(_EXPECTED_CELL_PATTERNS.get(normalise_column_name(column_name), ""))
        if any(cell and not pattern.fullmatch(cell) for cell in table.get_column(column_index)):
            return f"in the column {column_name!r}"
    return None


def zip_directory(directory: Path) -> Path:
    """Write `directory` to a ZIP file next to it, and return its path. It is not compressed: weights barely shrink."""
    archive_path = directory.with_name(f"{directory.name}.zip")
    with zipfile.ZipFile(archive_path, "w") as archive:
        for path in sorted(directory.rglob("*")):
            archive.write(path, path.relative_to(directory.parent))
    return archive_path
