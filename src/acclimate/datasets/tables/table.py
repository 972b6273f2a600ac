"""Read a table in any supported format, detecting its separator, sheet and header row. Every cell is text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from acclimate.datasets.names import normalise_column_name
from acclimate.datasets.tables.records import find_declared_columns, parse_json_lines, read_parquet_lines
from acclimate.datasets.tables.workbooks import Line, read_sheets
from acclimate.datasets.text_files import read_text
from acclimate.errors.datasets import (
    AmbiguousColumnError,
    AmbiguousSheetError,
    MalformedFileError,
    MissingColumnError,
    UnsupportedFormatError,
)
from acclimate.utils.outputs import OutputFile
from acclimate.utils.text import format_list

SEPARATORS = ",;\t"
UNSUPPORTED_WORKBOOK_SUFFIXES = (".xls", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", *UNSUPPORTED_WORKBOOK_SUFFIXES)
MAX_TITLE_ROWS = 20
MAX_LISTED_COLUMNS = 12
NO_HEADER = -1
# Text that a spreadsheet would evaluate as a formula, after any apostrophes. A plain signed number is harmless.
_FORMULA = re.compile(r"'*(?![-+]\d+(\.\d+)?$)[-=+@\t\r]")

# Receives the first non-empty rows of a table. Returns the index of the header among them, NO_HEADER if the first row
# is data, or None if it does not recognise the table.
HeaderFinder = Callable[[list[list[str]]], int | None]


@dataclass(frozen=True)
class Table:
    """A header and rows of text.

    Attributes:
        path: The file, or the display name of data in memory.
        column_names: The cells of the header. Without a header, they are the 1-based column numbers.
        rows: The non-empty rows below the header.
        title_rows: The non-empty rows above the header.
        declared_columns: The columns whose values come from a declared list of classes, so their spelling is exact.
    """

    path: Path
    column_names: list[str]
    rows: list[Line]
    title_rows: list[Line]
    declared_columns: frozenset[str] = frozenset()

    def find_column(self, accepted_names: Iterable[str]) -> int | None:
        """Return the index of the column with the first of `accepted_names` that occurs, or None if none does.

        Case and separators in names are ignored.

        Raises:
            AmbiguousColumnError: Several columns have that name.
        """
        keys = list(map(normalise_column_name, self.column_names))
        for accepted_key in map(normalise_column_name, accepted_names):
            indices = [index for index, key in enumerate(keys) if key == accepted_key]
            if len(indices) > 1:
                raise AmbiguousColumnError(
                    f"{self.path} has more than one column named {accepted_key!r}.",
                    path=self.path,
                    column_names=[self.column_names[index] for index in indices],
                )
            if indices:
                return indices[0]
        return None

    def require_column(self, column_name: str) -> int:
        """Return the index of the column named `column_name`.

        Raises:
            MissingColumnError: There is no such column.
        """
        index = self.find_column([column_name])
        if index is None:
            raise MissingColumnError(
                f"{self.path} has no column {column_name!r}. Its columns are {self.format_column_names()}.",
                path=self.path,
                column_name=column_name,
            )
        return index

    def format_column_names(self, indices: Iterable[int] | None = None) -> str:
        """Return the quoted names of the columns at `indices`, or of all columns, for a message."""
        names = self.column_names if indices is None else [self.column_names[index] for index in indices]
        return format_list(names, MAX_LISTED_COLUMNS)

    def get_column(self, index: int | None, strip: bool = True) -> list[str]:
        """Return the cells of the column at `index`, without the apostrophe that escapes a spreadsheet formula.

        Args:
            index: The index of the column. None, or an index beyond the end of a row, gives an empty cell.
            strip: Whether to remove surrounding whitespace. Pass False for file names, which may start with a space.
        """
        if index is None:
            return [""] * len(self.rows)
        column = (cells[index] if index < len(cells) else "" for _, cells in self.rows)
        return [_unescape_formula(cell.strip() if strip else cell) for cell in column]

    def check_row_lengths(self, required_indices: Iterable[int | None]) -> None:
        """Check that the rows line up with the header, since otherwise a label may be split or in the wrong column.

        Args:
            required_indices: The columns that every row with more than one cell must reach. None is ignored.

        Raises:
            MalformedFileError: A row is too short, or has a value beyond the last column.
        """
        column_count = len(self.column_names)
        min_cell_count = 1 + max(index or 0 for index in required_indices)
        for line_number, cells in self.rows:
            if not _is_blank(cells[column_count:]) or 1 < len(cells) < min_cell_count:
                raise MalformedFileError(
                    f"{self.path}, line {line_number}: {len(cells)} cells, but the header has {column_count}.",
                    path=self.path,
                    line_number=line_number,
                )


def make_header_finder(*accepted_names_by_column: Iterable[str]) -> HeaderFinder:
    """Return a `HeaderFinder` that returns the index of the first row that names every required column, or None.

    A matching row with several non-empty cells is preferred, since a title may equal a column name.

    Args:
        *accepted_names_by_column: For each required column, the names that it may have.
    """
    accepted_key_sets = [set(map(normalise_column_name, names)) for names in accepted_names_by_column]

    def is_header(cells: list[str]) -> bool:
        """Return whether the row `cells` contains an accepted name for every required column."""
        keys = set(map(normalise_column_name, cells))
        return all(keys & accepted_keys for accepted_keys in accepted_key_sets)

    def find_header(rows: list[list[str]]) -> int | None:
        """Return the index of the first row that names every required column, preferring multi-cell rows, or None."""
        indices = [index for index, cells in enumerate(rows) if is_header(cells)]
        multi_cell_indices = [index for index in indices if sum(map(bool, rows[index])) > 1]
        return next(iter(multi_cell_indices or indices), None)

    return find_header


def find_table(path: Path, *header_finders: HeaderFinder) -> Table | None:
    """Read a table, choosing the sheet or the separator with which a header is recognised.

    Args:
        path: A workbook, a JSON Lines file or a Parquet file. A file with any other suffix is read as CSV.
        *header_finders: Tried in order, until one recognises the table.

    Returns:
        The table, or None if no finder recognises it.

    Raises:
        AmbiguousSheetError: A finder recognises several sheets of a workbook.
        MalformedFileError: The file cannot be parsed.
        UnsupportedFormatError: The suffix is one of `UNSUPPORTED_WORKBOOK_SUFFIXES`.
    """
    candidates = _list_candidates(path)
    for find_header in header_finders:
        header_indices = {}
        for candidate in candidates:
            header_index = find_header(candidate.first_rows)
            if header_index is not None:
                header_indices[candidate] = header_index
        if len(header_indices) > 1 and path.suffix.lower() == ".xlsx":
            raise AmbiguousSheetError(
                f"{path} has {len(header_indices)} sheets with a matching table. Keep one, or save it as CSV.",
                path=path,
            )
        if header_indices:
            # The correct separator splits the header into the most cells.
            candidate, header_index = max(header_indices.items(), key=lambda entry: entry[0].count_columns(entry[1]))
            return candidate.read_table(header_index)
    return None


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> list[tuple[int, dict[str, str]]]:
    """Read selected columns of a table.

    Args:
        path: The table file.
        columns: For each key of the result, the accepted column names in order of preference.
        required: The keys of `columns` that the table must have.

    Returns:
        The line number of each non-empty row, and its cells by key. A column that the table lacks has no key.

    Raises:
        MissingColumnError: No row names all required columns.
    """
    table = find_table(path, make_header_finder(*(columns[key] for key in required)))
    if table is None:
        raise MissingColumnError(
            f"{path} has no header row that names {' and '.join(map(repr, required))}.",
            path=path,
            column_name=", ".join(required),
        )
    column_indices = {key: table.find_column(accepted_names) for key, accepted_names in columns.items()}
    table.check_row_lengths(column_indices[key] for key in required)
    cells_by_key = {key: table.get_column(index) for key, index in column_indices.items() if index is not None}
    return [
        (line_number, {key: cells[row] for key, cells in cells_by_key.items()})
        for row, (line_number, _) in enumerate(table.rows)
    ]


def write_table(
    output: OutputFile, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8"
) -> None:
    """Write a CSV file atomically.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe, which `Table.get_column` removes.

    Args:
        output: The file to write.
        header: The column names.
        rows: The cells of each row.
        encoding: The text encoding. Excel needs "utf-8-sig" to recognise UTF-8.
    """
    with output.write_atomically() as temporary_path, temporary_path.open("w", encoding=encoding, newline="") as file:
        plain_writer = csv.writer(file, lineterminator="\n")
        quoting_writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in chain([header], rows):
            cells = list(map(_escape_formula, row))
            # The reader drops a cell's leading space unless the cell is quoted, and an id may start with a space.
            writer = quoting_writer if str(cells[0]).startswith(" ") else plain_writer
            writer.writerow(cells)


class _TableCandidate:
    """One way to read a table file: a sheet of a workbook, or its text split with one separator.

    Args:
        path: The table file.
        iterate_lines: Returns the (line number, cells) pair of each row, starting from the first row on every call.
    """

    def __init__(self, path: Path, iterate_lines: Callable[[], Iterable[Line]]) -> None:
        self._path = path
        self._iterate_lines = iterate_lines

    @cached_property
    def first_rows(self) -> list[list[str]]:
        """The cells of the first non-empty rows, among which the header is searched for. They end at a parse error."""
        rows = []
        with suppress(MalformedFileError):  # The cause may only be that this is the wrong separator.
            for _, cells in islice(self._iterate_non_empty_lines(), MAX_TITLE_ROWS + 1):
                rows.append(cells)
        return rows

    def count_columns(self, header_index: int) -> int:
        """Return the number of cells in the header, or in the first row if `header_index` is NO_HEADER."""
        return len(self.first_rows[0 if header_index == NO_HEADER else header_index])

    def read_table(self, header_index: int) -> Table:
        """Parse all non-empty rows into a `Table` whose header is the one at `header_index`.

        With `NO_HEADER`, every row is data and the columns are named "1", "2" and so on.
        """
        lines = list(self._iterate_non_empty_lines())
        declared_columns = find_declared_columns(self._path)
        if header_index == NO_HEADER:
            column_numbers = [str(index + 1) for index in range(self.count_columns(header_index))]
            return Table(self._path, column_numbers, lines, [], declared_columns)
        column_names = [cell.strip() for cell in self.first_rows[header_index]]
        return Table(self._path, column_names, lines[header_index + 1 :], lines[:header_index], declared_columns)

    def _iterate_non_empty_lines(self) -> Iterator[Line]:
        """Iterate over the (line number, cells) pairs of the rows that contain more than whitespace."""
        return ((line_number, cells) for line_number, cells in self._iterate_lines() if not _is_blank(cells))


def _list_candidates(path: Path) -> list[_TableCandidate]:
    """Return the possible readings of the table file at `path`, among which `find_table` chooses.

    There is one for each visible sheet of a workbook, one for Parquet or JSON Lines, and otherwise one for each CSV
    separator.

    Raises:
        UnsupportedFormatError: The suffix is one of `UNSUPPORTED_WORKBOOK_SUFFIXES`.
    """
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_WORKBOOK_SUFFIXES:
        message = f"{path}: {suffix} workbooks are not supported. Save it as .xlsx or CSV UTF-8."
        raise UnsupportedFormatError(message, path=path)
    if suffix == ".xlsx":
        sheets = read_sheets(path)
    elif suffix == ".parquet":
        sheets = [read_parquet_lines(path)]
    elif suffix == ".jsonl":
        sheets = [parse_json_lines(path, read_text(path))]
    else:
        text = read_text(path)
        return [_TableCandidate(path, partial(_parse_csv, path, text, separator)) for separator in SEPARATORS]
    return [_TableCandidate(path, sheet.__iter__) for sheet in sheets]


def _parse_csv(path: Path, text: str, separator: str) -> Iterator[Line]:
    """Yield (line number, cells) for each CSV row of `text`, lazily, so that trying a separator parses only a few.

    Raises:
        MalformedFileError: `text`, the content of `path`, is not valid CSV with `separator`.
    """
    text_lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader = csv.reader(text_lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        message = f"{path}, line {reader.line_num}: invalid CSV ({error})."
        raise MalformedFileError(message, path=path, line_number=reader.line_num) from error


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _escape_formula(cell: object) -> object:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula, or else return it unchanged."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that escapes a spreadsheet formula: `=1+1` for `'=1+1`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
