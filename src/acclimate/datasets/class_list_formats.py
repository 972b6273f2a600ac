"""Parse a class list in any format into columns of text. `class_lists` decides what the columns mean."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from acclimate.datasets.names import normalise_column_name, normalise_name
from acclimate.datasets.tables.table import MAX_TITLE_ROWS, NO_HEADER, TABLE_SUFFIXES, Table, find_table
from acclimate.datasets.text_files import read_json, read_text
from acclimate.errors.datasets import ClassIndexError, ClassListError, MalformedFileError
from acclimate.utils.limits import check_size

MAX_CLASS_LIST_BYTES = 16 * 2**20
# The keys under which a configuration stores its classes, in order of preference.
_INDEX_TO_NAME_KEYS = ("label_names", "id2label", "idx_to_class", "names")
_NAME_TO_INDEX_KEYS = ("class_to_idx", "label2id", "class_indices")
CLASS_LIST_KEYS = (*_INDEX_TO_NAME_KEYS, "labels", "classes", "class_names", "categories", *_NAME_TO_INDEX_KEYS)

# These match the result of `normalise_column_name`.
NAME_HEADER = re.compile(r"(class|label|category|display)?names?|class(es)?|labels?|categor(y|ies)")
INDEX_HEADER = re.compile(r"(class|label|category|output)?(index|idx|id|number|num|no|nr)|#")
INTEGER = re.compile(r"[0-9]{1,9}(\.0)?")

_SYNSET_PREFIX = re.compile(r"n\d{3,}[\s,;:]+")
_DELIMITER = r"(?P<delimiter>\s?[,;|=]\s*|\s?:(?!\d)\s*|[.)]\s+|\s(-|->)\s+|\s+)"
_LEADING_INDEX = re.compile(rf"(?P<index>[0-9]{{1,9}}){_DELIMITER}(?P<name>.+)")
_TRAILING_INDEX = re.compile(rf"(?P<name>.*?[^\s,;:|=]){_DELIMITER}(?P<index>[0-9]{{1,9}})")


@dataclass(frozen=True)
class Column:
    """A column of a class list, with one cell for each class.

    Attributes:
        cells: The stripped text of each cell.
        header: The column's name after `normalise_column_name`, or an empty string.
        has_index_type: Whether the data types of a mapping suggest that this side is the index.
        may_include_header: Whether the cells are the lines of a file, of which the first may be a header.
    """

    cells: list[str]
    header: str = ""
    has_index_type: bool = False
    may_include_header: bool = False


class _YamlLoader(yaml.BaseLoader):
    """Keeps every scalar but a plain integer as text, so that the classes `no`, `null` and `007` keep their names."""


_YamlLoader.add_implicit_resolver("!integer", re.compile(r"(0|[1-9][0-9]{0,8})$"), list("0123456789"))
_YamlLoader.add_constructor("!integer", lambda loader, node: int(node.value))


def is_index_sequence(cells: Sequence[str]) -> bool:
    """Return whether `cells` are the integers from 0 or from 1, in any order, with no gap and no duplicate."""
    if not is_integer_column(cells):
        return False
    indices = sorted(parse_integers(cells))
    return indices[0] <= 1 and indices == list(range(indices[0], indices[0] + len(indices)))


def is_integer_column(cells: Sequence[str]) -> bool:
    """Return whether there are `cells`, and each is a non-negative integer."""
    return bool(cells) and all(map(INTEGER.fullmatch, cells))


def parse_integers(cells: Iterable[str]) -> list[int]:
    """Return the values of `cells`, which match `INTEGER`."""
    return [int(cell.removesuffix(".0")) for cell in cells]


def parse_file(file: Path) -> list[Column]:
    """Return the columns of `file`: JSON, YAML, a printed Python list or dict, a table, or one class on each line.

    Raises:
        InputError: The file cannot be read or parsed, or is larger than `MAX_CLASS_LIST_BYTES`.
    """
    suffix = file.suffix.lower()
    if file.is_file():
        check_size(file, file.stat().st_size, MAX_CLASS_LIST_BYTES)
    if suffix == ".json":
        return parse_collection(read_json(file), file)
    if suffix in (".yaml", ".yml"):
        return parse_collection(_parse_yaml(read_text(file), file), file)
    if suffix in TABLE_SUFFIXES:
        return _parse_table_file(file)
    return _parse_text_file(file)


def parse_collection(content: Any, origin: str | Path) -> list[Column]:
    """Return the columns of a list or mapping of classes, which may be nested under one of `CLASS_LIST_KEYS`.

    Args:
        content: Parsed JSON or YAML, or the user's own list or dict.
        origin: The file or a display name, for error messages.

    Raises:
        ClassListError: `content` has none of the supported structures.
    """
    parent_key = None
    if isinstance(content, Mapping):
        parent_key = next((key for key in CLASS_LIST_KEYS if isinstance(content.get(key), list | Mapping)), None)
    if parent_key:
        content = content[parent_key]
    if isinstance(content, list | tuple):
        return _parse_records(content, origin)
    if isinstance(content, Mapping):
        return _parse_mapping(content, parent_key, origin)
    raise ClassListError(f"{origin} contains no list or mapping of classes.", path=origin)


def _parse_table_file(file: Path) -> list[Column]:
    """Return the non-empty columns of a class list that is stored as a table, or [] if the table has no rows.

    A single column is parsed as lines that may be numbered, such as `0 cat`. A single row without a header is
    transposed into one column.
    """
    table = find_table(file, _find_header, _find_header_above_indices, _accept_without_header)
    if table is None:
        return []
    columns = _get_columns(table)
    if len(columns) == 1:
        return _parse_lines([cell for cell in columns[0].cells if cell], file)
    if len(table.rows) == 1 and not any(column.header for column in columns):  # All names are in one row.
        return [Column([column.cells[0] for column in columns])]
    return columns


def _parse_text_file(file: Path) -> list[Column]:
    """Return the columns of a class list in a text file, using the first of these formats that fits.

    The formats are a printed Python list or dict, a table with a header, one line of delimited names, and one class
    on each line. The last two skip comment lines, which start with `# `.
    """
    text = read_text(file).strip()
    if text.startswith(("{", "[")):
        with suppress(ClassListError, MalformedFileError):  # A class name may start with a bracket too.
            return parse_collection(_parse_yaml(text, file), file)
    if table := find_table(file, _find_header):
        columns = _get_columns(table)
        if len(columns) > 1:
            return columns
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("# ")]
    if len(lines) == 1:
        return [Column([name.strip() for name in re.split("[,;\t]", lines[0])])]
    return _parse_lines(lines, file)


def _parse_mapping(mapping: Mapping[Any, Any], parent_key: str | None, origin: str | Path) -> list[Column]:
    """Return the keys of a class list's `mapping` as one column, followed by the columns of its values.

    A column gets the header "index" or "name" where its role is clear, as in `{0: "cat"}` or `{"cat": 0}`.

    Args:
        mapping: Class names or records by index or id, or indices by class name.
        parent_key: The configuration key that contains `mapping`, such as "id2label", or None.
        origin: The file or a display name, for error messages.

    Raises:
        ClassListError: Neither indices nor sorted WordNet synset ids give the order of the classes.
    """
    keys = [_format_cell(key, origin) for key in mapping]
    value_columns = _parse_records(list(mapping.values()), origin)
    if len(value_columns) == 1 and is_integer_column(value_columns[0].cells):
        values = value_columns[0].cells
        if parent_key in _NAME_TO_INDEX_KEYS or not is_integer_column(keys):
            return [Column(keys, "name"), Column(values, "index")]
        if parent_key in _INDEX_TO_NAME_KEYS:
            return [Column(keys, "index"), Column(values, "name")]
        # Both sides are integers. The side that is stored as strings is more likely to be the names.
        has_text_keys = all(isinstance(key, str) for key in mapping)
        has_text_values = all(isinstance(value, str) for value in mapping.values())
        return [
            Column(keys, has_index_type=has_text_values),
            Column(values, has_index_type=has_text_keys and not has_text_values),
        ]
    if is_integer_column(keys):
        return [Column(keys, "index"), *value_columns]
    has_index = any(is_index_sequence(column.cells) for column in value_columns)
    # Every ImageNet model orders its classes by synset id.
    are_sorted_synsets = keys == sorted(keys) and all(_SYNSET_PREFIX.fullmatch(f"{key} ") for key in keys)
    if has_index or are_sorted_synsets:
        return [Column(keys), *value_columns]
    raise ClassListError(f"{origin} must map indices to class names, or class names to indices.", path=origin)


def _parse_records(records: Sequence[Any], origin: str | Path) -> list[Column]:
    """Transpose `records`, one for each class, into columns of text.

    The records are mappings, sequences of equal length, or scalars. For mappings, each key of the first record becomes
    a column, unless its value is nested. `origin` names the class list in error messages.
    """
    if records and all(isinstance(record, Mapping) for record in records):
        keys = [key for key, value in records[0].items() if not isinstance(value, list | Mapping)]
        return [
            Column([_format_cell(record.get(key, ""), origin) for record in records], normalise_column_name(str(key)))
            for key in keys
        ]
    rows = [record if isinstance(record, list | tuple) else [record] for record in records]
    if len(set(map(len, rows))) > 1:
        raise ClassListError(f"{origin}: its classes do not all have the same number of fields.", path=origin)
    return [Column([_format_cell(value, origin) for value in values]) for values in zip(*rows, strict=True)]


def _format_cell(value: object, origin: str | Path) -> str:
    """Return a scalar of the class list `origin` as stripped text. Raise `ClassListError` for None or a collection."""
    if value is None or isinstance(value, list | tuple | Mapping):
        message = f"{origin}: a class name must be text or a number, not {type(value).__name__}."
        raise ClassListError(message, path=origin)
    return str(value).strip()


def _parse_yaml(text: str, file: Path) -> Any:
    """Parse `text`, keeping non-integer scalars as strings. If it is invalid, raise `MalformedFileError` for `file`."""
    try:
        return yaml.load(text, _YamlLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise MalformedFileError(f"{file} is not valid YAML ({cause}).", path=file) from error


def _find_header(rows: list[list[str]]) -> int | None:
    """Return the index of the header among the first `rows` of a class list, or None if no header is recognised.

    A header has several cells, of which one is a known name such as `class` or `index`. It precedes every row that
    contains an integer.
    """
    for row_index, cells in enumerate(rows[:-1]):
        headers = [normalise_column_name(cell) for cell in cells]
        if _has_integer(cells):
            return None
        has_known_name = any(NAME_HEADER.fullmatch(text) or INDEX_HEADER.fullmatch(text) for text in headers)
        # An empty first cell counts, since pandas writes its index column without a name.
        has_several_cells = _count_non_empty(cells) > 1 or (len(cells) > 1 and not headers[0])
        data_rows = rows[row_index + 1 :]
        # Among lines such as `tench, Tinca tinca`, the line `label, sticker` is a class.
        is_above_data = all(_count_non_empty(title) == 1 for title in rows[:row_index]) or _has_integer(data_rows[0])
        if has_known_name and has_several_cells and is_above_data and all(len(row) > 1 for row in data_rows):
            return row_index
    return None


def _find_header_above_indices(rows: list[list[str]]) -> int | None:
    """Return the index of the header, taken to be the row above the first row that has an integer and another cell.

    Return `NO_HEADER` if the very first row has such cells, and None if no row has.
    """
    for row_index, cells in enumerate(rows):
        if _count_non_empty(cells) > 1 and _has_integer(cells):
            return row_index - 1 if row_index else NO_HEADER
    return None


def _accept_without_header(rows: list[list[str]]) -> int | None:
    """Return `NO_HEADER`, which makes `find_table` read all `rows` as data, or None if there are no rows."""
    return NO_HEADER if rows else None


def _has_integer(cells: list[str]) -> bool:
    return any(INTEGER.fullmatch(cell.strip()) for cell in cells)


def _count_non_empty(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _get_columns(table: Table) -> list[Column]:
    """Return the non-empty columns of `table`."""
    column_count = max((len(cells) for _, cells in table.rows), default=0)
    # A table with no header has its column numbers as names.
    headers = {
        index: normalise_column_name(text) for index, text in enumerate(table.column_names) if not text.isdecimal()
    }
    columns = [Column(table.get_column(index), headers.get(index, "")) for index in range(column_count)]
    return [column for column in columns if any(column.cells)]


def _parse_lines(lines: list[str], file: Path) -> list[Column]:
    """Parse a class list that has one class on each line, removing WordNet synset ids such as `n01440764`.

    Returns:
        For numbered lines, such as `0 cat` or `cat: 0`, the index column and a column for each other field, without
        any title lines. Otherwise, the lines as one column.
    """
    if all(map(_SYNSET_PREFIX.match, lines)):
        lines = [_SYNSET_PREFIX.sub("", line, count=1) for line in lines]
    for pattern in (_LEADING_INDEX, _TRAILING_INDEX):
        matches = [pattern.fullmatch(line) for line in lines]
        title_count = next((index for index, match in enumerate(matches) if match), 0)
        rows = list(filter(None, matches))
        if title_count > MAX_TITLE_ROWS or len(rows) < max(2, len(lines) - title_count):
            continue
        if _has_line_indices(rows, lines[:title_count], file):
            fields = zip_longest(*(_split_fields(row["name"]) for row in rows), fillvalue="")
            return [Column([row["index"] for row in rows], "index"), *(Column(list(cells)) for cells in fields)]
    return [Column(lines, may_include_header=True)]


def _has_line_indices(rows: list[re.Match[str]], titles: list[str], file: Path) -> bool:
    """Return whether the numbers in `rows` are indices, and not part of names such as `10 mm bolt` or `grade 1`.

    Args:
        rows: The match of each numbered line of a class list, with the groups "index", "delimiter" and "name".
        titles: The lines above the first numbered line.
        file: The class list, for the error message.

    Raises:
        ClassIndexError: Leading numbers without a clear delimiter include 0 and 1, but have a gap or a duplicate.
    """
    numbers = [row["index"] for row in rows]
    indices = parse_integers(numbers)
    is_leading = rows[0].re is _LEADING_INDEX
    # Unlike other delimiters, a space or a decimal comma also occurs within names.
    has_clear_delimiter = all(row["delimiter"].strip(" ") and not re.match(r"\d+,\d", row[0]) for row in rows)
    stems = [row["name"].removesuffix("s") for row in rows]
    if len(set(stems)) == 1 and not (is_leading and has_clear_delimiter):  # As in `grade 1` and `grade 2`.
        return False
    is_range = all(row["name"][:1].isdigit() for row in rows) and not is_index_sequence(numbers)  # As in `18 - 25`.
    if has_clear_delimiter:
        return not is_range
    if not is_index_sequence(numbers):
        if is_leading and {0, 1}.issubset(indices):
            raise ClassIndexError(
                f"{file}: the numbers that start its lines have a gap or a duplicate, so they may be indices or part "
                "of the names. Correct the indices, or save the names as a JSON list.",
                path=file,
            )
        return False
    if 0 in indices:
        return True
    # Names are counted from 1 far more often than from 0, as in `1 star`, `2 stars` and `3 stars or more`.
    last_title_words = titles[-1].split() if titles else []
    has_header = any(NAME_HEADER.fullmatch(normalise_column_name(word)) for word in last_title_words)
    has_common_stem = max(Counter(map(normalise_name, stems)).values()) > len(rows) / 2
    return is_leading and not has_common_stem and (has_header or not titles)


def _split_fields(text: str) -> list[str]:
    """Split the text beside a class's index into fields, at tabs, semicolons and commas. Quoted text is one field.

    A comma before a space or between digits is part of a name, as in `tench, Tinca tinca` or `1,5 mm`.
    """
    if quoted_match := re.fullmatch(r"""(["'])(.*)\1,?""", text):
        return [quoted_match[2].strip()]
    return [field.strip() for field in re.split(r"[\t;]|(?<!\d),(?! )|,(?![ \d])", text)]
