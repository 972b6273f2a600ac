"""Read a table that lists images: detect its path column, and its label, group and metadata columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from acclimate.datasets.dataset import DataPath, Dataset
from acclimate.datasets.duplicates import ListedDataset
from acclimate.datasets.layouts.directory_names import split_words
from acclimate.datasets.layouts.table_images import TableImageLocator
from acclimate.datasets.listing import is_image_name
from acclimate.datasets.names import normalise_column_name, normalise_name, strip_zero_fraction
from acclimate.datasets.paths import check_any_exists
from acclimate.datasets.remote import find_header_above_urls
from acclimate.datasets.tables.table import NO_HEADER, Table, find_table, make_header_finder
from acclimate.errors import Remedy
from acclimate.errors.datasets import (
    AmbiguousColumnError,
    InvalidValueError,
    MissingColumnError,
    MissingLabelColumnError,
    MultiLabelError,
    NoClassesError,
)

# The standard column names, in the form that `normalise_column_name` gives and in order of preference.
PATH_COLUMN_NAMES = ("path", "filename", "filepath", "imagepath", "file", "image", "imagename", "imageid", "id")
LABEL_COLUMN_NAMES = ("label", "class", "category", "labels", "classname", "labelname", "choice", "classid")
GROUP_COLUMN_NAMES = ("group", "groups", "groupid")
# Columns with neither paths nor classes, including those that Label Studio adds to an export.
_AUXILIARY_COLUMN_NAME = re.compile(
    r"index|unnamed.*|k?fold.*|split|subset|usage|is(val|train|test).*|width|height|text|caption|prompt"
    r"|pred.*|guess|score|confidence|annotationid|annotator|createdat|updatedat|leadtime|itemid"
)
_TRUE_CELLS = {"1", "1.0", "true"}
_FALSE_CELLS = {"0", "0.0", "false", ""}
_BINARY_CELLS = _TRUE_CELLS | _FALSE_CELLS


def read_path_table(
    data: DataPath, with_labels: bool, infer_label_column: bool = True, search_siblings: bool = True
) -> Dataset:
    """Read a table with one row for each image.

    Args:
        data: The path of the table, with the options for reading it.
        with_labels: Whether to read the raw labels. If False, the metadata columns are read instead.
        infer_label_column: Whether a column with no standard name may be the label column.
        search_siblings: Whether the images may be in a sibling of the table's directory, such as `../images`.

    Raises:
        MissingColumnError: The table has no path column.
        AmbiguousColumnError: Several columns may be the path column.
        InvalidValueError: A row has an empty path.
        ImagesNotFoundError: None of the images exists.
    """
    path = Path(data)
    locator = TableImageLocator(path, search_siblings)
    table = find_table(
        path,
        make_header_finder([data.path_column] if data.path_column else PATH_COLUMN_NAMES),
        find_header_above_urls,
        partial(_find_header_above_first_image, locator),
    )
    if table is None:
        column_name = data.path_column or "path"
        raise MissingColumnError(
            f"{path} has no header row that names {column_name!r}, and no column that names images in or below its "
            "directory.",
            path=path,
            column_name=column_name,
        )
    path_index = table.require_column(data.path_column) if data.path_column else _detect_path_column(table, locator)
    table.check_row_lengths([path_index])
    names = table.get_column(path_index, strip=False)
    for (line_number, _), name in zip(table.rows, names, strict=True):
        if not name.strip():
            raise InvalidValueError(
                f"{path}, line {line_number} names no image.",
                path=path,
                column_name=table.column_names[path_index],
                row=line_number,
            )
    root, ids = locator.locate_images(names)
    check_any_exists(path, root, ids)
    dataset = ListedDataset.from_rows(path, ids, root)
    return apply_table_columns(dataset, table, path_index, data, with_labels, infer_label_column)


def apply_table_columns(
    dataset: ListedDataset,
    table: Table,
    id_column_index: int,
    data: DataPath,
    with_labels: bool,
    infer_label_column: bool = True,
) -> Dataset:
    """Return `dataset` with the groups of `table`, and with either its raw labels or its metadata columns.

    Args:
        dataset: The items, with one entry of `row_ids` for each row of `table`.
        table: The table that lists the items.
        id_column_index: The index of the column that identifies the items.
        data: The options for reading the table.
        with_labels: Whether to read the labels. A failure is recorded in `Dataset.label_error`.
        infer_label_column: Whether a column with no standard name may be the label column.

    Raises:
        ConflictingLabelsError: Two rows assign different classes to one item.
        MissingColumnError: `data.label_column` is not in the table.
    """
    group_cells = table.get_column(table.find_column(GROUP_COLUMN_NAMES))
    dataset = replace(dataset, groups=map_cells_to_ids(dataset.row_ids, group_cells))
    if not with_labels:
        return replace(dataset, columns=_read_metadata(table, id_column_index, dataset.row_ids, data))
    try:
        labels, label_source = _read_labels(
            table, id_column_index, dataset.row_ids, data.label_column, infer_label_column
        )
    except NoClassesError as error:
        return dataset.with_label_error(error)
    dataset = replace(dataset, labels=dataset.merge_labels([label or None for label in labels]))
    return dataset.with_notes(f"The classes are from {label_source} of {dataset.location.name}.")


def map_cells_to_ids(row_ids: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """Return the non-empty `cells` of a column by the id of their row. For a repeated id, the last one is kept."""
    return {item_id: cell for item_id, cell in zip(row_ids, cells, strict=True) if cell}


def is_metadata_column(column_name: str, data: DataPath) -> bool:
    """Return whether `column_name` is metadata: not empty, not a standard label name and not `data.label_column`.

    Only metadata is kept when `data` is read without labels, so that a target's labels are never stored.
    """
    excluded_keys = ("", *LABEL_COLUMN_NAMES, normalise_column_name(data.label_column or ""))
    return normalise_column_name(column_name) not in excluded_keys


def find_binary_columns(table: Table, indices: Iterable[int]) -> list[int]:
    """Return those of the column `indices` that have 0, 1, true or false in every non-empty cell, or in most rows."""
    binary_indices = []
    for index in indices:
        values = [cell.lower() for cell in table.get_column(index) if cell]
        binary_count = sum(value in _BINARY_CELLS for value in values)
        if values and (binary_count == len(values) or binary_count > len(table.rows) / 2):
            binary_indices.append(index)
    return binary_indices


def decode_one_hot_labels(table: Table, indices: Sequence[int]) -> list[str]:
    """Return, for each row, the name of the column among `indices` that has a 1, or an empty string if none has.

    Raises:
        MultiLabelError: A row has more than one 1.
        NoClassesError: A cell is not binary.
    """
    labels = [""] * len(table.rows)
    for index in indices:
        column_name = table.column_names[index]
        for row, cell in enumerate(table.get_column(index)):
            if cell.lower() in _FALSE_CELLS:
                continue
            if cell.lower() not in _TRUE_CELLS:
                raise _make_one_hot_error(NoClassesError, table, row, f"{cell!r} in {column_name!r}")
            if labels[row]:
                raise _make_one_hot_error(MultiLabelError, table, row, f"both {labels[row]!r} and {column_name!r}")
            labels[row] = column_name
    return labels


def _make_one_hot_error(error_type: type[NoClassesError], table: Table, row: int, content: str) -> NoClassesError:
    """Return an `error_type` for the `row` of `table` that is not one-hot. `content` describes the offending cells."""
    line_number, _ = table.rows[row]
    return error_type(
        f"{table.path}, line {line_number} has {content}, but one-hot columns need a single 1 in each row.",
        remedy=Remedy("read the classes from one column", None, {"label_column": ...}),
        path=table.path,
    )


def _find_header_above_first_image(locator: TableImageLocator, rows: list[list[str]]) -> int | None:
    """Return the index of the header, taken to be the row above the first of `rows` that names an image.

    Return `NO_HEADER` if the very first row names an image, and None if no row does.
    """
    for index, cells in enumerate(rows):
        if any(is_image_name(cell.strip()) or locator.estimate_match_fraction([cell]) for cell in cells):
            return index - 1 if index else NO_HEADER
    return None


def _get_column_key(table: Table, index: int) -> str:
    """Return the name of the column at `index` in lower case, without whitespace, underscores and hyphens."""
    return normalise_column_name(table.column_names[index])


def _is_auxiliary_column(table: Table, index: int) -> bool:
    """Return whether the column at `index` has a name, such as `split` or `width`, that rules out paths and classes."""
    return bool(_AUXILIARY_COLUMN_NAME.fullmatch(_get_column_key(table, index)))


def _detect_path_column(table: Table, locator: TableImageLocator) -> int:
    """Return the index of the column of `table` that names the images.

    The first column with a standard name, such as `path` or `filename`, whose images exist is preferred. Next is a
    column of image file names, and then a column that matches files without their suffix.

    Raises:
        AmbiguousColumnError: Several columns are equally plausible, or none is.
    """
    lookups = [table.find_column([name]) for name in PATH_COLUMN_NAMES]
    standard_indices = [index for index in lookups if index is not None]
    file_name_indices = [
        index for index in range(len(table.column_names)) if table.rows and is_image_name(table.get_column(index)[0])
    ]

    def has_existing_images(index: int) -> bool:
        """Return whether any sampled cell of the column at `index` resolves to a file."""
        return locator.estimate_match_fraction(table.get_column(index, strip=False)) > 0

    # A column named `id` is tried last, since row numbers may match numbered files by coincidence.
    preferred_indices = [index for index in standard_indices if _get_column_key(table, index) != "id"]
    candidates = (
        list(filter(has_existing_images, preferred_indices))
        or list(filter(has_existing_images, file_name_indices))
        or _find_file_stem_columns(table, locator, standard_indices)
    )
    if len(candidates) == 1 or (candidates and candidates[0] in preferred_indices):
        return candidates[0]
    if not candidates and (standard_indices or file_name_indices):
        return (standard_indices or file_name_indices)[0]  # The caller reports that its images do not exist.
    candidates = candidates or list(range(len(table.column_names)))
    raise AmbiguousColumnError(
        f"{table.path}: the images may be in any of the columns {table.format_column_names(candidates)}.",
        remedy=Remedy("choose one", None, {"path_column": ...}),
        path=table.path,
        column_names=[table.column_names[index] for index in candidates],
    )


def _find_file_stem_columns(table: Table, locator: TableImageLocator, standard_indices: list[int]) -> list[int]:
    """Return the indices of the columns whose cells match files, even without a suffix, as `17` matches `17.jpg`.

    A column in `standard_indices`, which has a name such as `id`, needs one match. Any other must have distinct values,
    of which most match. Unnamed columns, and those such as `index` or `fold`, are returned only if no other matches.
    """
    indices = []
    for index in range(len(table.column_names)):
        cells = table.get_column(index)
        if index in standard_indices:
            is_match = locator.estimate_match_fraction(cells) > 0
        else:
            is_match = len(set(cells)) == len(cells) and locator.estimate_match_fraction(cells) > 0.5
        if is_match:
            indices.append(index)
    named_indices = [index for index in indices if table.column_names[index] and not _is_auxiliary_column(table, index)]
    return named_indices or indices


def _read_metadata(table: Table, id_index: int, row_ids: Sequence[str], data: DataPath) -> dict[str, dict[str, str]]:
    """Return `{column name: {item id: value}}` for the non-empty cells of `table`, without its id and label columns.

    `id_index` is the index of the column that identifies the items, and `row_ids` has the item id of each row.
    """
    indices_by_name = {
        name: index
        for index, name in enumerate(table.column_names)
        if index != id_index and is_metadata_column(name, data)
    }
    if not data.label_column and _find_y_label_column(table, id_index) is not None:
        indices_by_name.pop("y", None)
    columns = {name: map_cells_to_ids(row_ids, table.get_column(index)) for name, index in indices_by_name.items()}
    return {name: values for name, values in columns.items() if values}


def _find_axes(column_name: str) -> set[str]:
    """Return which of "x", "y" and "z" are words of `column_name`, such as {"y"} for `tile_y`."""
    return {"x", "y", "z"}.intersection(split_words(column_name))


def _has_coordinates(table: Table, id_index: int) -> bool:
    """Return whether the column names, except the one at `id_index`, include both an x and a y, as in `tile_x`."""
    column_names = (name for name in table.column_names if name != table.column_names[id_index])
    return {"x", "y"} <= {axis for name in column_names for axis in _find_axes(name)}


def _find_y_label_column(table: Table, id_index: int) -> int | None:
    """Return the index of the column named `y` if it has the labels, as in an .npz file, or else None.

    `y` is not the labels if a column has a standard name such as `label`, or if an `x` column makes it a coordinate.
    """
    has_label_column = not set(LABEL_COLUMN_NAMES).isdisjoint(map(normalise_column_name, table.column_names))
    if "y" not in table.column_names or has_label_column or _has_coordinates(table, id_index):
        return None
    return table.column_names.index("y")


def _read_labels(
    table: Table, id_index: int, row_ids: Sequence[str], label_column: str | None, infer_label_column: bool
) -> tuple[list[str], str]:
    """Return each row's raw label, and a phrase for a message, such as "the column 'label'", that names its source.

    Args:
        table: The table that lists the items.
        id_index: The index of the column that identifies the items.
        row_ids: The item id of each row.
        label_column: The user's choice of column. With None, a label column or one-hot columns are detected.
        infer_label_column: Whether a column with no standard name may be the label column.

    Raises:
        NoClassesError: No label column is detected, one-hot columns are invalid, or the table has predictions.
        MissingColumnError: `label_column` is not in the table.
    """
    if label_column:
        return _read_label_column(table, table.require_column(label_column), row_ids)

    label_index = table.find_column(LABEL_COLUMN_NAMES)
    if label_index is None and infer_label_column:
        label_index = _find_y_label_column(table, id_index)
    if "model" in table.get_column(table.find_column(["labelled_by"])):
        raise NoClassesError(f"{table.path} contains a model's predictions, which are not labels.", path=table.path)
    other_indices = [index for index in range(len(table.column_names)) if index != id_index]
    other_indices = [index for index in other_indices if any(table.get_column(index))]
    binary_indices = find_binary_columns(table, other_indices)
    is_one_hot = _is_one_hot(table, binary_indices)
    # Three or more one-hot columns are classes whatever their names, even if one is named `label`.
    if label_index is not None and not (is_one_hot and len(binary_indices) > 2):
        return _read_label_column(table, label_index, row_ids)

    candidates = _find_label_candidates(table, id_index, other_indices)
    # Binary columns that are not strictly one-hot are decoded if nothing else can be the labels.
    are_candidates_binary = set(binary_indices) >= set(candidates) > set(binary_indices[:1])
    if len(binary_indices) > 1 and (is_one_hot or are_candidates_binary):
        labels = decode_one_hot_labels(table, binary_indices)
        return labels, f"the one-hot columns {table.format_column_names(binary_indices)}"
    if len(candidates) == 1 and infer_label_column:
        return _read_label_column(table, candidates[0], row_ids)
    raise MissingLabelColumnError(
        f"{table.path} has no column named 'label'. Its columns are {table.format_column_names()}.",
        remedy=Remedy("choose the column with the classes", None, {"label_column": ...}),
        path=table.path,
        column_names=table.column_names,
    )


def _is_one_hot(table: Table, indices: list[int]) -> bool:
    """Return whether there are rows, and each has exactly one 1 in the columns at `indices`."""
    rows = zip(*map(table.get_column, indices), strict=True)
    true_counts = {sum(cell.lower() in _TRUE_CELLS for cell in cells) for cells in rows}
    return true_counts == {1}


def _find_label_candidates(table: Table, id_index: int, indices: list[int]) -> list[int]:
    """Return those of the column `indices` that may have labels: few distinct values, and a name with no other role.

    Names of paths, groups, coordinates and columns such as `split` are excluded. `id_index` is the id column's index.
    """
    has_coordinates = _has_coordinates(table, id_index)
    # A column with more distinct values than this is free text or a row number.
    max_class_count = max(3, len(table.rows) / 2)
    candidates = []
    for index in indices:
        has_other_role = _get_column_key(table, index) in (*PATH_COLUMN_NAMES, *GROUP_COLUMN_NAMES)
        is_coordinate = has_coordinates and bool(_find_axes(table.column_names[index]))
        if has_other_role or is_coordinate or _is_auxiliary_column(table, index):
            continue
        if len(set(table.get_column(index))) <= max_class_count:
            candidates.append(index)
    return candidates


def _read_label_column(table: Table, index: int, row_ids: Sequence[str]) -> tuple[list[str], str]:
    """Return the cells of the label column at `index`, and the phrase "the column 'NAME'" for a message.

    Spellings such as `Cat` and `cat` are unified, preferring the directory names in `row_ids`, unless the file's schema
    declares the column's classes.
    """
    column_name = table.column_names[index]
    labels = table.get_column(index)
    if column_name not in table.declared_columns:
        labels = _unify_spellings(labels, row_ids)
    return labels, f"the column {column_name!r}"


def _unify_spellings(labels: list[str], row_ids: Sequence[str]) -> list[str]:
    """Replace labels that differ only in case or spacing by one spelling: a directory's, or else the most frequent.

    Single letters, and labels that are each the name of an image's directory, stay distinct.
    """
    directory_names = {item_id.rpartition("/")[0].rpartition("/")[2] for item_id in row_ids}
    label_counts = Counter(labels)
    ranked_labels = sorted(label_counts, key=lambda label: (label not in directory_names, -label_counts[label], label))
    spellings_by_key: dict[str, str] = {}
    replacements = {}
    for label in ranked_labels:
        is_directory_name = label in directory_names
        spelling = label if is_directory_name else strip_zero_fraction(label)
        preferred_spelling = spellings_by_key.setdefault(normalise_name(label), spelling)
        replacements[label] = label if is_directory_name or len(label) == 1 else preferred_spelling
    return [replacements[label] for label in labels]
