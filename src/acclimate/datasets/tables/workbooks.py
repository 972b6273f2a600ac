"""Read the sheets of an .xlsx file as rows of text."""

import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from acclimate.errors import AcclimateError, LimitExceededError
from acclimate.errors.datasets import MalformedFileError
from acclimate.utils.limits import MAX_XML_BYTES, check_size

# The number by which messages refer to a row, and the text of the row's cells.
Line = tuple[int, list[str]]

MAX_ROW_COUNT = 2**20  # Excel's own limit.
MAX_COLUMN_COUNT = 256


def read_sheets(path: Path) -> list[list[Line]]:
    """Return the non-empty rows, as (row number, cells), of each visible sheet of the workbook at `path`.

    A formula is read as the value that was saved with it.

    Raises:
        LimitExceededError: The workbook's XML is too large, or a sheet has too many rows or columns.
        MalformedFileError: The file is not a valid workbook.
    """
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            xml_size = sum(member.file_size for member in archive.infolist() if "/media/" not in member.filename)
        check_size(path, xml_size, MAX_XML_BYTES, "unpacks to")
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            return [_read_sheet(sheet, path) for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    except AcclimateError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise MalformedFileError(f"{path} is not a readable .xlsx file ({error}).", path=path) from error


def _read_sheet(sheet: Any, path: Path) -> list[Line]:
    """Return (row number, cells of text) for each non-empty row of an openpyxl `sheet`, padded to equal length.

    Raises:
        LimitExceededError: The sheet, in the workbook at `path`, has too many rows or columns.
    """
    sheet.reset_dimensions()  # Some programs store wrong dimensions, which would truncate the rows.
    lines = []
    for row_number, cells in enumerate(sheet.iter_rows(), start=1):
        for count, limit, unit in [(row_number, MAX_ROW_COUNT, "rows"), (len(cells), MAX_COLUMN_COUNT, "columns")]:
            if count > limit:
                message = f"{path} has more than {limit:,} {unit}, which is the limit."
                raise LimitExceededError(message, path=path, limit=limit)
        if any(cell.value is not None for cell in cells):
            lines.append((row_number, [_format_sheet_cell(cell) for cell in cells]))
    # Unlike a CSV file, a sheet does not store the empty cells at the end of a row.
    column_count = max((len(cells) for _, cells in lines), default=0)
    return [(row_number, cells + [""] * (column_count - len(cells))) for row_number, cells in lines]


def _format_sheet_cell(cell: Any) -> str:
    """Return the value of `cell` as text, with the leading zeros of its number format: 7 in the format 000 is 007."""
    value = cell.value
    if value is None:
        return ""
    is_integer = isinstance(value, int | float) and not isinstance(value, bool) and value == int(value)
    if not is_integer:
        return str(value)
    min_digit_count = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
    return str(int(value)).zfill(min_digit_count)
