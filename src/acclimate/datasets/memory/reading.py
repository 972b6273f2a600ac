"""Builds a data set from `Columns`, by identifying the columns of ids, images and embeddings."""

import os
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from acclimate.datasets.dataset import DataPath, Dataset
from acclimate.datasets.duplicates import ListedDataset, find_first_rows
from acclimate.datasets.layouts.path_tables import LABEL_COLUMN_NAMES, PATH_COLUMN_NAMES, apply_table_columns
from acclimate.datasets.memory.columns import ID_COLUMN_NAMES, UNNAMED_COLUMN, Columns
from acclimate.datasets.memory.images import get_path, is_image, to_numpy, write_images
from acclimate.datasets.names import normalise_column_name
from acclimate.datasets.npz import parse_embeddings
from acclimate.datasets.paths import check_any_exists, is_file, normalise_path
from acclimate.datasets.remote import resolve_local_paths
from acclimate.datasets.tables.records import format_cell, is_missing
from acclimate.datasets.tables.table import Table
from acclimate.errors import Remedy
from acclimate.errors.datasets import (
    AmbiguousColumnError,
    DuplicateIdError,
    EmptyDatasetError,
    InvalidValueError,
    MissingColumnError,
)
from acclimate.numerics.arrays import Floats
from acclimate.utils.files import compute_file_digest
from acclimate.utils.text import format_list
from acclimate.utils.urls import parse_storage_url

# Normalised column names, in order of priority.
IMAGE_COLUMN_NAMES = (*PATH_COLUMN_NAMES, "paths", UNNAMED_COLUMN)
EMBEDDING_COLUMN_NAMES = (UNNAMED_COLUMN, "embedding", "embeddings", "vector", "vectors", "features")

_MAX_LISTED_COLUMNS = 12


def read_columns(columns: Columns, data: DataPath, with_labels: bool) -> Dataset:
    """Read columns as a data set.

    An item's id is its cell in the id column, or else its path as written, or else its pandas index or row number.
    Images in memory are written to a temporary directory, which lasts as long as the data set.

    Args:
        columns: The data.
        data: The options for reading it.
        with_labels: Whether to read the classes.

    Raises:
        InputError: The columns are empty, contain neither images nor embeddings, or have invalid cells or ids.
    """
    location = columns.location
    if not columns.row_count:
        raise EmptyDatasetError(f"{location} is empty.", path=location)
    image_column = _require_column(columns, data.path_column) if data.path_column else _find_image_column(columns)
    embedding_column = _find_embedding_column(columns)
    if not (image_column or embedding_column):
        raise MissingColumnError(
            f"{location} has no column of images, paths or embeddings. {_describe_columns(columns)}",
            path=location,
            column_name="path",
        )
    id_column = find_column(columns, ID_COLUMN_NAMES)
    if id_column == image_column:
        id_column = None
    paths = _read_paths(columns, image_column) if image_column else []
    row_ids = _read_row_ids(columns, id_column, paths)
    embeddings = _read_embeddings(columns, embedding_column) if embedding_column else None

    root = None
    temporary_directory = None
    file_names: list[str] = []
    if paths:
        root, file_names = _locate_files(paths, columns)
    elif image_column:
        temporary_directory = TemporaryDirectory(prefix="acclimate-")
        root = Path(temporary_directory.name)
        file_names = write_images(columns.cells[image_column], root, columns.base_directory, location)

    # Without labels, each of the user's own ids remains a separate item, so that results can be joined on the ids.
    row_keys = file_names if paths and (with_labels or not id_column) else row_ids
    first_rows = _find_duplicate_rows(row_keys, embeddings, root, file_names)
    item_rows = list(dict.fromkeys(first_rows))
    _check_unique_ids([row_ids[row] for row in item_rows], location)
    if embeddings is not None and len(item_rows) < len(row_ids):
        embeddings = embeddings[item_rows]
    dataset = replace(
        ListedDataset.from_rows(location, [row_ids[row] for row in first_rows], root),
        embeddings=embeddings,
        file_names_by_id={row_ids[row]: file_names[row] for row in item_rows} if file_names else {},
        temporary_directory=temporary_directory,
    )
    table = _build_metadata_table(columns, row_ids, excluded_columns=[id_column, image_column, embedding_column])
    return apply_table_columns(dataset, table, 0, data, with_labels)


def find_column(columns: Columns, normalised_names: Sequence[str]) -> str | None:
    """Return the name of the column that matches the earliest of `normalised_names`, or None if none matches.

    Args:
        columns: The data.
        normalised_names: Results of `normalise_column_name`, in order of priority.
    """
    for normalised_name in normalised_names:
        for column_name in columns.cells:
            if normalise_column_name(column_name) == normalised_name:
                return column_name
    return None


def _require_column(columns: Columns, column_name: str) -> str:
    """Return the data's own spelling of `column_name`, or raise `MissingColumnError` if no column matches it."""
    if exact_name := find_column(columns, [normalise_column_name(column_name)]):
        return exact_name
    raise MissingColumnError(
        f"{columns.location} has no column {column_name!r}. {_describe_columns(columns)}",
        path=columns.location,
        column_name=column_name,
    )


def _describe_columns(columns: Columns) -> str:
    """Return a sentence that lists the column names, for an error message."""
    return f"Its columns are {format_list(columns.cells, _MAX_LISTED_COLUMNS)}."


def _find_image_column(columns: Columns) -> str | None:
    """Return the name of the column that holds the images or their paths, judging by the first row, or None.

    Columns of images in memory come first, then columns of existing paths, then any text column with a standard name
    such as "path". A standard name also decides between several columns of the same kind.

    Raises:
        AmbiguousColumnError: Several columns qualify, and none has a standard name.
    """
    first_cells = {name: columns.get_first_cell(name) for name in columns.cells}
    first_paths = {name: path for name, cell in first_cells.items() if (path := get_path(cell))}
    image_columns = [name for name, cell in first_cells.items() if is_image(cell)]
    path_columns = [name for name, path in first_paths.items() if _is_existing_path(columns.base_directory, path)]
    standard_columns = [
        name
        for standard_name in IMAGE_COLUMN_NAMES
        for name in columns.cells
        if normalise_column_name(name) == standard_name
    ]

    if candidates := image_columns or path_columns:
        if standard_candidates := [name for name in standard_columns if name in candidates]:
            return standard_candidates[0]
        if len(candidates) > 1:
            raise AmbiguousColumnError(
                f"{columns.location} has several columns of images: {format_list(candidates)}.",
                path=columns.location,
                column_names=candidates,
                remedy=Remedy("choose one of them", arguments={"path_column": ...}),
            )
        return candidates[0]
    for name in standard_columns:
        if name in first_paths and normalise_column_name(name) not in ID_COLUMN_NAMES:
            return name
    return None


def _is_existing_path(base_directory: Path, path: str) -> bool:
    """Return whether `path` is a local file or a storage URL, which is assumed to exist."""
    return bool(parse_storage_url(path)) or is_file(base_directory, normalise_path(base_directory, path))


def _read_paths(columns: Columns, image_column: str) -> list[str]:
    """Return each row's image path, or an empty list if the column contains an image in memory.

    Raises:
        InvalidValueError: A cell is empty.
    """
    paths = []
    for row, cell in enumerate(columns.cells[image_column]):
        if path := get_path(cell):
            paths.append(path)
        elif is_missing(cell) or path == "":
            raise InvalidValueError(
                f"{columns.location}, row {row} has no image.", path=columns.location, column_name=image_column, row=row
            )
        else:
            return []
    return paths


def _read_row_ids(columns: Columns, id_column: str | None, paths: list[str]) -> list[str]:
    """Return each row's id: from `id_column`, or else `paths`, or else the pandas index, or else the row number.

    Raises:
        InvalidValueError: An id is empty.
    """
    cells = columns.cells[id_column] if id_column else (paths or columns.index or range(columns.row_count))
    row_ids = [format_cell(cell).strip() for cell in cells]
    if "" in row_ids:
        row = row_ids.index("")
        raise InvalidValueError(
            f"{columns.location}: the id of row {row} is empty.", path=columns.location, column_name=id_column, row=row
        )
    return row_ids


def _is_vector(cell: Any) -> bool:
    """Return whether `cell` is a non-empty 1-D sequence of numbers."""
    is_sequence = isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1
    return is_sequence and len(cell) > 0 and (isinstance(cell[0], Real) or hasattr(cell[0], "dtype"))


def _find_embedding_column(columns: Columns) -> str | None:
    """Return the name of a column in `EMBEDDING_COLUMN_NAMES` whose first cell is a numeric vector, or None."""
    for standard_name in EMBEDDING_COLUMN_NAMES:
        column_name = find_column(columns, [standard_name])
        if column_name and _is_vector(columns.get_first_cell(column_name)):
            return column_name
    return None


def _read_embeddings(columns: Columns, column_name: str) -> Floats:
    """Return a column of vectors as an N x D matrix. Raise `InvalidValueError` if they are ragged or not numeric."""
    cells = columns.cells[column_name]
    if isinstance(cells, np.ndarray):
        return parse_embeddings(cells, columns.location, column_name)
    try:
        matrix = np.stack([np.asarray(to_numpy(cell), np.float32) for cell in cells])
    except (TypeError, ValueError) as error:
        raise InvalidValueError(
            f"{columns.location}: all rows of {column_name} must be numeric vectors of the same length.",
            path=columns.location,
            column_name=column_name,
        ) from error
    return parse_embeddings(matrix, columns.location, column_name)


def _locate_files(paths: list[str], columns: Columns) -> tuple[Path, list[str]]:
    """Return the deepest directory that contains all image `paths`, and each path relative to that directory.

    Storage URLs are first downloaded and replaced by their local copies. Relative paths let a project find its images
    again after the directory moves.

    Raises:
        ImagesNotFoundError: None of the files exists.
    """
    base_directory = columns.base_directory.resolve()
    base_text = str(base_directory)
    # Strings are used because a Path for each row would be slow.
    absolute_paths = [
        os.path.normpath(os.path.join(base_text, normalise_path(base_directory, path)))  # noqa: PTH118
        for path in resolve_local_paths(paths, base_directory)
    ]
    check_any_exists(columns.location, base_directory, absolute_paths)
    root = os.path.commonpath({os.path.dirname(path) for path in absolute_paths})  # noqa: PTH120
    return Path(root).resolve(), [path[len(root) :].lstrip(os.sep).replace(os.sep, "/") for path in absolute_paths]


def _find_duplicate_rows(
    row_keys: list[str], embeddings: Floats | None, root: Path | None, file_names: list[str]
) -> list[int]:
    """Return, for each row, the index of the first row with the same key, image and embedding. Such rows are one item.

    Args:
        row_keys: Each row's id. If it is the list `file_names` itself, images are compared by name, not by content.
        embeddings: N x D embeddings, if the data has any.
        root: The directory of the image files, if the data has images.
        file_names: Each row's image file, relative to `root`. It is empty without images.
    """
    key_counts = Counter(row_keys)

    def identify_row(row: int) -> Hashable:
        """Return a value that duplicate rows share: the key, plus the image and embedding if the key repeats."""
        if key_counts[row_keys[row]] == 1:
            return row_keys[row]
        image_identity = file_names[row] if file_names else None
        # Rows with the same id may have different files with the same content.
        if root and image_identity and row_keys is not file_names and is_file(root, image_identity):
            image_identity = compute_file_digest(root / image_identity)
        return row_keys[row], image_identity, None if embeddings is None else embeddings[row].tobytes()

    return find_first_rows(map(identify_row, range(len(row_keys))))


def _check_unique_ids(item_ids: list[str], location: Path) -> None:
    """Raise `DuplicateIdError`, naming the most frequent id, if any of `item_ids` repeats."""
    if len(set(item_ids)) < len(item_ids):
        ((repeated_id, _),) = Counter(item_ids).most_common(1)
        raise DuplicateIdError(
            f"{location} lists {repeated_id!r} more than once, with different images or embeddings.",
            path=location,
            item_id=repeated_id,
        )


def _build_metadata_table(columns: Columns, row_ids: list[str], excluded_columns: Collection[str | None]) -> Table:
    """Return a table of strings, with `row_ids` as the column "id", followed by the label and scalar columns.

    It omits `excluded_columns`, images, and vectors outside a label column.
    """
    text_columns = {"id": row_ids}
    for name in sorted(columns.cells.keys() - {*excluded_columns, "id"}):
        cells = columns.cells[name]
        first_cell = columns.get_first_cell(name)
        is_label_column = normalise_column_name(name) in (*LABEL_COLUMN_NAMES, "y")
        if isinstance(cells, np.ndarray) and cells.shape[1:] == (1,):
            cells = cells[:, 0]
        elif is_image(first_cell) or (_is_vector(first_cell) and not is_label_column):
            continue
        text_columns[name] = list(map(format_cell, cells))
    rows = [(row, list(cells)) for row, cells in enumerate(zip(*text_columns.values(), strict=True))]
    return Table(columns.location, list(text_columns), rows, [], columns.declared_columns)
