"""Writes a batch as CSV, and reads annotations from any table with an id column and a label column."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from acclimate.annotation_formats import label_studio_exports
from acclimate.annotation_formats.base import BatchItem, ReadOptions
from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.layouts.path_tables import (
    LABEL_COLUMN_NAMES,
    PATH_COLUMN_NAMES,
    decode_one_hot_labels,
    find_binary_columns,
)
from acclimate.datasets.tables.table import Table, find_table, make_header_finder, write_table
from acclimate.errors import Remedy
from acclimate.errors.annotations import UnreviewedPredictionError
from acclimate.errors.datasets import MissingColumnError, MissingLabelColumnError
from acclimate.utils.outputs import OutputFile

BATCH_HEADER = ["id", "path", "label", "tag"]
ID_COLUMN_NAMES = ("itemid", "id", *PATH_COLUMN_NAMES)
AUTHOR_COLUMN_NAMES = ("author", "annotator", "labeller", "labeler", "rater")

_FALSE_CELLS = ("", "no", "false", "0")


def write_batch(batch: Sequence[BatchItem], class_names: Sequence[str], output: OutputFile) -> list[str]:
    """Write a row with an empty label for each item, and return the instructions for the user."""
    rows = [[item.item_id, str(item.file.path) if item.file else "", "", item.tag] for item in batch]
    # Excel detects UTF-8 only by a byte-order mark. ASCII text is written without one, which is simpler for programs.
    is_ascii = all(text.isascii() for text in chain(class_names, *rows))
    write_table(output, BATCH_HEADER, rows, "utf-8" if is_ascii else "utf-8-sig")
    return [f"Fill in the label column of {output.path}."]


def find_annotation_table(path: Path, options: ReadOptions) -> Table:
    """Return the table in `path` whose header has an id column, and preferably a label column too.

    Raises:
        MissingColumnError: No row names an id column.
    """
    id_names = [options.path_column] if options.path_column else ID_COLUMN_NAMES
    label_names = [options.label_column] if options.label_column else LABEL_COLUMN_NAMES
    if table := find_table(path, make_header_finder(id_names, label_names), make_header_finder(id_names)):
        return table
    column_name = options.path_column or "id"
    raise MissingColumnError(
        f"{path} has no header row with a column {column_name!r}.",
        path=path,
        column_name=column_name,
        remedy=Remedy("read the ids from another column", arguments={"path_column": ...}),
    )


def parse_table(table: Table, options: ReadOptions) -> list[ImportedAnnotation]:
    """Return the annotations in a batch, a labels table, a predictions table or a Label Studio CSV export.

    Raises:
        MissingLabelColumnError: No column has the labels.
        UnreviewedPredictionError: The `labelled_by` cell of a row is "model".
    """
    if table.find_column(["annotationid"]) is not None and table.find_column(["annotator"]) is not None:
        table.check_row_lengths([len(table.column_names) - 1])
        return label_studio_exports.parse_csv_export(table, options)

    id_column_index = _find_id_column(table, options)
    references = table.get_column(id_column_index, strip=False)
    labels = _read_labels(table, id_column_index, options)
    authors = table.get_column(table.find_column(AUTHOR_COLUMN_NAMES))
    timestamps = table.get_column(table.find_column(["time"]))
    tags = table.get_column(table.find_column(["tag"]))
    labelled_by_cells = table.get_column(table.find_column(["labelledby"]))
    in_audit_cells = table.get_column(table.find_column(["inaudit"]))

    annotations = []
    for row, (line_number, _) in enumerate(table.rows):
        location = f"{table.path}, line {line_number}"
        labelled_by = labelled_by_cells[row]
        if labelled_by.lower() == "model":
            raise UnreviewedPredictionError(
                f"{location} is a prediction of the model, not a label. "
                "Set labelled_by to 'person' in the rows that were reviewed, and delete the other rows.",
                path=table.path,
                line_number=line_number,
            )
        is_reviewed = labelled_by.lower() == "person"
        default_author = "" if is_reviewed else labelled_by
        annotations.append(
            ImportedAnnotation(
                reference=references[row],
                label=labels[row],
                location=location,
                author=authors[row] or default_author,
                tag=tags[row],
                timestamp=timestamps[row],
                is_correction=is_reviewed,
                in_audit=in_audit_cells[row].lower() not in _FALSE_CELLS,
            )
        )
    return annotations


def _find_id_column(table: Table, options: ReadOptions) -> int | None:
    """Return the index of the column that identifies the items, or None if there is none.

    A column that the user named comes first. If all ids are numbers, all rows have a path, and there is no "tag" column
    (which marks a batch that the project wrote), the ids are taken for row numbers, and a project with images uses the
    path column.
    """
    if options.path_column:
        return table.require_column(options.path_column)
    id_column_index = table.find_column(ID_COLUMN_NAMES)
    path_column_index = table.find_column(PATH_COLUMN_NAMES)
    is_row_number = table.find_column(["tag"]) is None and all(map(str.isdecimal, table.get_column(id_column_index)))
    if is_row_number and all(table.get_column(path_column_index)) and options.has_images:
        return path_column_index
    return id_column_index


def _read_labels(table: Table, id_column_index: int | None, options: ReadOptions) -> list[str]:
    """Return each row's label, from the label column or from one-hot columns that are named after classes.

    Raises:
        MissingLabelColumnError: The table has neither.
    """
    if options.label_column:
        label_column_index: int | None = table.require_column(options.label_column)
    else:
        label_column_index = table.find_column(LABEL_COLUMN_NAMES)
    table.check_row_lengths([id_column_index, label_column_index])
    if label_column_index is not None:
        return table.get_column(label_column_index)

    # A column with any other name may contain a model's predictions, so it is used only if the user names it.
    other_indices = (index for index in range(len(table.column_names)) if index != id_column_index)
    binary_indices = find_binary_columns(table, other_indices)
    if sum(options.is_class(table.column_names[index]) for index in binary_indices) > 1:
        return decode_one_hot_labels(table, binary_indices)
    raise MissingLabelColumnError(
        f"{table.path} has no column 'label'. Its columns are {table.format_column_names()}.",
        path=table.path,
        column_names=table.column_names,
        remedy=Remedy("read the labels from another column", arguments={"label_column": ...}),
    )
