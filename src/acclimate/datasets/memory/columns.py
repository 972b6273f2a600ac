"""`Columns`, the common form of all data in memory, and its conversion from frames, arrays and data sets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.datasets.memory.images import is_encoded, split_images, to_numpy
from acclimate.datasets.memory.torch_datasets import LABEL_COLUMN, is_torch_instance, read_torch_columns
from acclimate.datasets.names import normalise_column_name
from acclimate.datasets.tables.records import (
    PANDAS_INDEX_PREFIX,
    index_class_names,
    is_missing,
    open_parquet,
    parse_class_labels,
)
from acclimate.errors.datasets import UnsupportedFormatError
from acclimate.errors.memory import ColumnLengthError, IndexOrderError, MultipleDatasetsError
from acclimate.utils.text import format_list

ARROW_BATCH_SIZE = 256  # Rows.
# The column name of a bare array or list. Its content determines whether it holds images, paths or embeddings.
UNNAMED_COLUMN = "x"
ID_COLUMN_NAMES = ("id", "ids", "imageid")

# Receives a column name, and returns Arrow tables or record batches that contain that column.
type BatchReader = Callable[[str], Iterable[Any]]


@dataclass(frozen=True)
class Columns:
    """Named columns of equal length, each of which may be iterated several times.

    Attributes:
        location: The name of the data in messages.
        cells: The columns by name.
        row_count: The number of rows.
        base_directory: The directory that relative paths start from.
        index: The labels of the pandas index, if they are unique.
        declared_columns: The columns whose class names come from a class list, so that their spelling is exact.
    """

    location: Path
    cells: Mapping[str, Iterable[Any]]
    row_count: int
    base_directory: Path = Path()
    index: Sequence[Any] | None = None
    declared_columns: frozenset[str] = frozenset()

    def get_first_cell(self, column_name: str) -> Any:
        """Return the cell in the first row of a column."""
        return next(iter(self.cells[column_name]))


@dataclass(frozen=True)
class _ArrowColumn:
    """An iterable over one column of Arrow data, which is read in batches because images may not fit in memory.

    Attributes:
        read_batches: Receives a column name, and returns the Arrow batches that contain that column.
        name: The name of the column.
        class_names: The class name that replaces each class index. It is empty unless the column holds class indices.
    """

    read_batches: BatchReader
    name: str
    class_names: Mapping[int, str]

    def __iter__(self) -> Iterator[Any]:
        """Yield each cell as a Python value, with a class index replaced by its class name."""
        for batch in self.read_batches(self.name):
            for cell in batch[self.name].to_pylist():
                yield self.class_names.get(cell, cell) if self.class_names else cell


@dataclass(frozen=True)
class _ConcatenatedColumn:
    """An iterable over the column `name` of several tables, `parts`, one table after another."""

    parts: Sequence[Columns]
    name: str

    def __iter__(self) -> Iterator[Any]:
        """Iterate over the column's cells in each part. A part without the column gives None for each of its rows."""
        return chain.from_iterable(part.cells.get(self.name, repeat(None, part.row_count)) for part in self.parts)


def concatenate_columns(parts: Sequence[Columns], location: Path) -> Columns:
    """Return the rows of all `parts` in order. A column that a part does not have is None in its rows.

    Args:
        parts: At least one set of columns.
        location: The name of the result in messages.
    """
    cells = {name: _ConcatenatedColumn(parts, name) for part in parts for name in part.cells}
    row_count = sum(part.row_count for part in parts)
    index = _keep_if_unique([label for part in parts for label in part.index or ()], row_count)
    declared_columns = frozenset(name for part in parts for name in part.declared_columns)
    return Columns(location, cells, row_count, parts[0].base_directory, index, declared_columns)


def read_parquet_columns(path: Path) -> Columns:
    """Return the columns of a Parquet file. Their cells are read when they are iterated."""

    def read_batches(column_name: str) -> Iterator[Any]:
        """Open the Parquet file, and yield one column as Arrow record batches."""
        with open_parquet(path) as file:
            yield from file.iter_batches(ARROW_BATCH_SIZE, columns=[column_name])

    with open_parquet(path) as file:
        schema = file.schema_arrow
        row_count = file.metadata.num_rows
    return replace(_read_arrow_columns(path, schema, row_count, read_batches), base_directory=path.parent)


def convert_to_columns(data: Any) -> Columns:
    """Convert data in memory to columns.

    Args:
        data: A pandas, Polars or Arrow table, a Hugging Face or PyTorch data set, a mapping of columns, an array,
            tensor or list of images, paths or embeddings, one image or embedding, or a pair of data and labels.

    Raises:
        InputError: The type of `data` is not supported, or its rows cannot be determined unambiguously.
    """
    location = Path(type(data).__name__)
    if hasattr(data, "with_format"):
        return _read_hugging_face_columns(data, location)
    if hasattr(data, "to_pydict"):  # Arrow
        return _read_arrow_columns(location, data.schema, data.num_rows, partial(_slice_arrow_table, data))
    if is_torch_instance(data, "DataLoader"):
        raise UnsupportedFormatError(
            "A DataLoader may shuffle or sample its data. Pass its `dataset`, or a Subset of that.", path=location
        )
    if is_torch_instance(data, "Dataset"):
        cells = read_torch_columns(data, location)
        return Columns(location, cells, len(data), declared_columns=frozenset([LABEL_COLUMN]))

    raw_columns = _split_into_columns(data)
    sequences = {}
    for name, column in raw_columns.items():
        display_name = f"{location}: {name}" if len(raw_columns) > 1 else str(location)
        sequences[str(name)] = _convert_to_sequence(column, display_name)
    row_count = _count_rows(sequences, location)
    index = _find_pandas_index(raw_columns.values(), location)
    return _drop_empty_rows(Columns(location, sequences, row_count, index=index))


def _split_into_columns(data: Any) -> Mapping[Any, Any]:
    """Return a mapping from column name to column, for a data frame, a mapping or an `(inputs, labels)` tuple.

    Any other data, such as images or a matrix of embeddings, becomes one column named `UNNAMED_COLUMN`. A single image
    or embedding becomes a column with one row.
    """
    if (images := split_images(data)) is not None:
        return {UNNAMED_COLUMN: images}
    if isinstance(data, Mapping):
        return data
    if _is_frame(data):
        is_matrix = list(data.columns) == list(range(max(2, data.shape[1])))  # As in `DataFrame(embeddings)`.
        return {UNNAMED_COLUMN: data} if is_matrix else _split_frame(data)
    if isinstance(data, tuple) and len(data) == 2 and _is_labelled_pair(*data):
        return _split_pair(*data)
    is_one_embedding = getattr(data, "ndim", 0) == 1 and "float" in str(data.dtype) and not hasattr(data, "iloc")
    return {UNNAMED_COLUMN: data[None] if is_one_embedding else data}


def _is_frame(data: Any) -> bool:
    """Return whether `data` is a pandas or Polars data frame."""
    return (hasattr(data, "iloc") and hasattr(data, "columns")) or hasattr(data, "get_columns")


def _split_frame(frame: Any) -> dict[Any, Any]:
    """Return the columns of a pandas or Polars data frame, by name.

    The named levels of a pandas index become columns too, as in the frame's CSV. A level with a name such as "id" does
    not, because the index already supplies the ids.
    """
    if hasattr(frame, "get_columns"):  # Polars
        return {column.name: column for column in frame.get_columns()}
    index_columns = {
        name: frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name is not None and normalise_column_name(str(name)) not in ID_COLUMN_NAMES
    }
    return index_columns | dict(frame.items())


def _split_pair(inputs: Any, labels: Any) -> dict[Any, Any]:
    """Return the columns of an `(inputs, labels)` tuple, by name, with `labels` as the column "label".

    A data frame of `inputs` keeps its own columns, unless all are numeric, which makes it a matrix of embeddings. That
    matrix, like any other `inputs`, becomes the column `UNNAMED_COLUMN`.
    """
    if _is_frame(inputs) and to_numpy(inputs[:1]).dtype.kind not in "fiub":
        return _split_frame(inputs) | {"label": labels}
    # The number of labels determines whether an array is one image or has a row for each image.
    images = None if len(inputs) == len(labels) else split_images(inputs)
    return {UNNAMED_COLUMN: inputs if images is None else images, "label": labels}


def _is_labelled_pair(first: Any, second: Any) -> bool:
    """Return whether a 2-tuple holds inputs and their labels, as opposed to two paths or two images."""
    for part in (first, second):
        if not hasattr(part, "__len__") or isinstance(part, str) or is_encoded(part):
            return False
    return getattr(second, "shape", ())[1:] in ((), (1,))


def _convert_to_sequence(column: Any, display_name: str) -> Any:
    """Return `column` as a NumPy array if it has several axes, and otherwise as a list.

    Raises:
        UnsupportedFormatError: `column` is a string, a scalar or not iterable. The message calls it `display_name`.
    """
    if hasattr(column, "detach") or len(getattr(column, "shape", ())) > 1:
        column = to_numpy(column)
        if column.ndim > 1:
            return column
    if isinstance(column, str | bytes) or not isinstance(column, Iterable) or getattr(column, "ndim", 1) == 0:
        raise UnsupportedFormatError(
            f"{display_name} is not a supported type of data. "
            "Expected a path, a table, a list of images or an array of embeddings.",
            path=display_name,
        )
    if hasattr(column, "to_pylist"):  # Arrow
        return column.to_pylist()
    if isinstance(column, np.ndarray) and column.dtype.kind == "S":  # h5py returns text as bytes.
        return np.strings.decode(column, "utf-8", "surrogateescape").tolist()
    return column.to_list() if hasattr(column, "to_list") else list(column)


def _count_rows(sequences: Mapping[str, Any], location: Path) -> int:
    """Return the common length of the columns in `sequences`. Raise `ColumnLengthError` if their lengths differ."""
    row_counts = {name: len(column) for name, column in sequences.items()}
    if len(set(row_counts.values())) > 1:
        lengths = ", ".join(f"{name} has {row_count:,}" for name, row_count in row_counts.items())
        raise ColumnLengthError(
            f"{location}: all columns must have the same number of rows, but {lengths}.",
            path=location,
            row_counts=row_counts,
        )
    return max(row_counts.values(), default=0)


def _find_pandas_index(columns: Iterable[Any], location: Path) -> list[Any] | None:
    """Return the index labels of the first pandas object in `columns`, or None if there is none or a label repeats.

    Raises:
        IndexOrderError: Another column has the same labels in a different order. Rows are paired by position, which
            would then contradict the index.
    """
    indexes = [column.index for column in columns if hasattr(column, "iloc")]
    if not indexes or not indexes[0].is_unique:
        return None
    if any(not index.equals(indexes[0]) and set(index) == set(indexes[0]) for index in indexes[1:]):
        raise IndexOrderError(
            f"{location}: its parts have the same pandas index in different orders, so rows could be paired by index "
            "or by position. Align them with .loc, or convert one with .to_numpy().",
            path=location,
        )
    return indexes[0].tolist()


def _keep_if_unique(index: list[Any], row_count: int) -> list[Any] | None:
    """Return `index` if it has a distinct label for each of `row_count` rows, and otherwise None."""
    return index if len(index) == len(set(index)) == row_count else None


def _drop_empty_rows(columns: Columns) -> Columns:
    """Return `columns` without the rows in which all values are missing, such as the empty rows of a spreadsheet.

    The other rows keep their index labels, or else their original row numbers. A single column is returned unchanged.
    """
    if len(columns.cells) < 2:
        return columns
    has_values = [not all(map(is_missing, row)) for row in zip(*columns.cells.values(), strict=True)]
    if all(has_values):
        return columns
    cells = {name: list(compress(column, has_values)) for name, column in columns.cells.items()}
    index = list(compress(columns.index or range(columns.row_count), has_values))
    return replace(columns, cells=cells, row_count=len(index), index=index)


def _slice_arrow_table(table: Any, column_name: str) -> Iterator[Any]:
    """Yield one column of an Arrow table, as tables of up to `ARROW_BATCH_SIZE` rows."""
    for start in range(0, table.num_rows, ARROW_BATCH_SIZE):
        yield table.select([column_name]).slice(start, ARROW_BATCH_SIZE)


def _read_arrow_columns(location: Path, schema: Any, row_count: int, read_batches: BatchReader) -> Columns:
    """Return lazily read columns of Arrow data, using the Hugging Face class names and pandas index in its metadata.

    Args:
        location: The name of the data in messages.
        schema: The Arrow schema.
        row_count: The number of rows.
        read_batches: Receives a column name, and returns the Arrow batches that contain that column.
    """
    class_names = parse_class_labels(schema.metadata or {})
    cells = {name: _ArrowColumn(read_batches, name, class_names.get(name, {})) for name in schema.names}
    index_levels: list[list[Any]] = []
    for level in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, dict):  # A RangeIndex is stored as its bounds.
            index_range = range(level["start"], level["stop"], level["step"])
            index_levels.append(list(index_range) if len(index_range) == row_count else [])
        elif level in cells:
            index_levels.append(list(cells[level]))
            if level.startswith(PANDAS_INDEX_PREFIX):  # An unnamed level is not a column of the frame.
                del cells[level]
    index = index_levels[0] if len(index_levels) == 1 else list(zip(*index_levels, strict=False))
    return Columns(
        location, cells, row_count, index=_keep_if_unique(index, row_count), declared_columns=frozenset(class_names)
    )


def _read_hugging_face_columns(dataset: Any, location: Path) -> Columns:
    """Return lazily read columns of a Hugging Face `Dataset`, with class names for indices and images still encoded.

    Raises:
        MultipleDatasetsError: `dataset` is a dict of splits.
        UnsupportedFormatError: `dataset` is streamed.
    """
    if isinstance(dataset, Mapping):
        split_names = list(map(str, dataset))
        raise MultipleDatasetsError(
            f"{location} has the splits {format_list(split_names)}. Pass one of them.", path=location, names=split_names
        )
    if not hasattr(dataset, "__len__"):
        raise UnsupportedFormatError(
            f"{location} is streamed, so its length is unknown. Load it without streaming.", path=location
        )

    def read_batches(column_name: str) -> Any:
        """Return an iterator over one column as Arrow tables, a format in which images are not decoded."""
        return dataset.select_columns([column_name]).with_format("arrow").iter(ARROW_BATCH_SIZE)

    class_names = {
        name: index_class_names(feature.names)
        for name, feature in dataset.features.items()
        if hasattr(feature, "names")
    }
    cells = {name: _ArrowColumn(read_batches, name, class_names.get(name, {})) for name in dataset.features}
    # `Dataset.from_pandas` stores the index in a column of this name.
    index = _keep_if_unique(list(cells.pop(f"{PANDAS_INDEX_PREFIX}0__", ())), len(dataset))
    return Columns(location, cells, len(dataset), index=index, declared_columns=frozenset(class_names))
