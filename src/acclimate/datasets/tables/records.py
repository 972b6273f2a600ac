"""Read JSON Lines and Parquet files as rows of text."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from acclimate.datasets.tables.workbooks import Line
from acclimate.errors import MissingDependencyError
from acclimate.errors.datasets import MalformedFileError
from acclimate.utils.limits import MAX_TEXT_BYTES, check_size

# pandas stores an unnamed index in Arrow columns with names like `__index_level_0__`.
PANDAS_INDEX_PREFIX = "__index_level_"
# Matches the name of an Arrow type that contains image bytes, or is a list of floats.
_INLINE_ITEM_TYPE = re.compile(r"binary|^\w*list<\w+: (halffloat|float|double)")


def parse_json_lines(path: Path, text: str) -> list[Line]:
    """Parse JSON Lines into (line number, cells) pairs: a header of every key that occurs, then a row per object.

    Args:
        path: The file, for error messages.
        text: The content of the file.

    Raises:
        MalformedFileError: A non-empty line is not a JSON object.
    """
    records = []
    for line_number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError, RecursionError:
            record = None
        if not isinstance(record, dict):
            message = f"{path}, line {line_number} is not a JSON object."
            raise MalformedFileError(message, path=path, line_number=line_number)
        records.append((line_number, record))
    column_names = list(dict.fromkeys(key for _, record in records for key in record))
    return _format_records(column_names, records)


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Open the file at `path` as a `pyarrow.parquet.ParquetFile`.

    Raises:
        MissingDependencyError: PyArrow is not installed.
        MalformedFileError: PyArrow raises an error, on opening the file or within the block.
    """
    if not find_spec("pyarrow"):
        message = f'Reading the Parquet file {path} requires an optional dependency: pip install ".[parquet]"'
        raise MissingDependencyError(message, extra="parquet")
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise MalformedFileError(f"{path} is not a readable Parquet file ({error}).", path=path) from error


def has_inline_items(path: Path) -> bool:
    """Return whether the Parquet file at `path` contains images or embeddings, as opposed to only their paths."""
    with open_parquet(path) as file:
        return any(_INLINE_ITEM_TYPE.search(str(field.type)) for field in file.schema_arrow)


def read_parquet_lines(path: Path) -> list[Line]:
    """Return the Parquet file at `path` as (row number, cells of text) pairs, starting with the header as row 0.

    The class indices in Hugging Face's `ClassLabel` columns are replaced by class names.

    Raises:
        LimitExceededError: The uncompressed size is above `MAX_TEXT_BYTES`.
    """
    with open_parquet(path) as file:
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(row_group.total_byte_size for row_group in row_groups), MAX_TEXT_BYTES, "unpacks to")
        table = file.read()
    records = table.to_pylist()
    for column_name, names_by_index in parse_class_labels(table.schema.metadata or {}).items():
        for record in records:
            value = record.get(column_name)
            record[column_name] = names_by_index.get(value, value)
    column_names = [name for name in table.column_names if not name.startswith(PANDAS_INDEX_PREFIX)]
    return _format_records(column_names, enumerate(records, start=1))


def find_declared_columns(path: Path) -> frozenset[str]:
    """Return the names of the columns whose classes the file's schema declares, as a Hugging Face `ClassLabel`.

    Args:
        path: A table in any format. Only Parquet declares classes.
    """
    if path.suffix.lower() != ".parquet":
        return frozenset()
    with open_parquet(path) as file:
        return frozenset(parse_class_labels(file.schema_arrow.metadata or {}))


def parse_class_labels(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """Return `{column name: {class index: class name}}` for the Hugging Face `ClassLabel` columns of an Arrow schema.

    Args:
        metadata: The metadata of an Arrow schema. Missing or invalid Hugging Face metadata gives an empty result.
    """
    with suppress(KeyError, TypeError, ValueError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column_name: index_class_names(feature["names"])
            for column_name, feature in features.items()
            if "names" in feature and isinstance(feature["names"], list)
        }
    return {}


def index_class_names(names: Iterable[str]) -> dict[int, str]:
    """Return the `names` of a `ClassLabel` by index. The index -1, which marks an unlabelled item, maps to ""."""
    return dict(enumerate(names)) | {-1: ""}


def format_cell(value: Any) -> str:
    """Return `value` as text. A missing value is empty, and the elements of a list or an array are joined with `;`."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return ";".join(map(format_cell, value))
    if isinstance(value, float) and value.is_integer():  # pandas stores integers with missing values as floats.
        return str(int(value))
    return "" if is_missing(value) else str(value)


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _format_records(column_names: list[str], numbered_records: Iterable[tuple[int, dict[str, Any]]]) -> list[Line]:
    """Return (line number, cells) pairs: `column_names` as line 0, then each record's values as text in that order."""
    lines = [(0, column_names)]
    for line_number, record in numbered_records:
        lines.append((line_number, [format_cell(record.get(name)) for name in column_names]))
    return lines
