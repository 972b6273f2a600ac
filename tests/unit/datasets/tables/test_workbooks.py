"""Tables in Excel workbooks."""

import pytest
from openpyxl import Workbook
from support.layouts import get_labels_by_id, write_empty_files

from acclimate.datasets.reading import read_dataset
from acclimate.errors import LimitExceededError
from acclimate.errors.datasets import AmbiguousSheetError, MalformedFileError, UnsupportedFormatError

EXPECTED_LABELS = {"data/a.jpg": "007", "data/b.jpg": "NA", "data/c.jpg": "Big cat"}
TABLE_ROWS = [["Title"], [], ["Path", "Class"], *EXPECTED_LABELS.items()]


def write_workbook(path, *sheets):
    workbook = Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_table_is_found_below_a_title_on_a_later_sheet(tmp_path):
    write_empty_files(tmp_path, *EXPECTED_LABELS)
    path = write_workbook(tmp_path / "table.xlsx", [["notes"]], TABLE_ROWS)
    assert get_labels_by_id(read_dataset(path)) == EXPECTED_LABELS


def test_two_matching_sheets_are_rejected(tmp_path):
    with pytest.raises(AmbiguousSheetError):
        read_dataset(write_workbook(tmp_path / "table.xlsx", TABLE_ROWS, TABLE_ROWS))


def test_sheet_with_too_many_columns_is_rejected(tmp_path):
    with pytest.raises(LimitExceededError) as raised:
        read_dataset(write_workbook(tmp_path / "table.xlsx", [["path", *range(256)]]))
    assert raised.value.limit == 256


@pytest.mark.parametrize(
    ("file_name", "error_type"), [("table.xlsx", MalformedFileError), ("table.numbers", UnsupportedFormatError)]
)
def test_unreadable_workbook_is_rejected(tmp_path, file_name, error_type):
    (tmp_path / file_name).write_text("path,label")
    with pytest.raises(error_type) as raised:
        read_dataset(tmp_path / file_name)
    assert raised.value.path == tmp_path / file_name
