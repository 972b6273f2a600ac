"""CSV files as spreadsheets and people save them, and as `write_table` writes them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import read_rows
from support.layouts import get_labels_by_id, write_empty_files

from acclimate.datasets.reading import read_dataset
from acclimate.datasets.tables.table import read_table, write_table
from acclimate.errors.datasets import (
    AmbiguousColumnError,
    MalformedFileError,
    MissingColumnError,
    TextEncodingError,
)
from acclimate.utils.outputs import OutputFile

COLUMNS = {"path": ["path"], "label": ["label", "class"], "note": ["note"]}
REQUIRED_COLUMNS = ["path", "label"]
FORMULA_LIKE_TEXT = st.text("=+-@'\",; a1é", min_size=1).map(str.strip).filter(bool)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\ncat/a 1.jpg,007\ndog/b.jpg,NA\n",
        "\ufeffFile Name ; Class\r\n\r\ncat\\a 1.jpg; 007\r\n;\r\n./dog/b.jpg;NA\r\n",
        "\ufeffTraining set;\r\n\r\n File Name ;LABEL\r\ncat\\a 1.jpg;007\r\n;\r\ndog/b.jpg; NA \r\n",
        'Site B, "spring" set\n\nLABEL\tnote\tpath\n007\tx,y\tcat/a 1.jpg\nNA\t\t{root}/dog/b.jpg',
    ],
)
def test_separators_titles_and_path_styles_give_the_same_labels(tmp_path, text):
    write_empty_files(tmp_path, "cat/a 1.jpg", "dog/b.jpg")
    (tmp_path / "table.csv").write_bytes(text.format(root=tmp_path).encode())
    assert get_labels_by_id(read_dataset(tmp_path / "table.csv")) == {"cat/a 1.jpg": "007", "dog/b.jpg": "NA"}


def test_labels_that_differ_in_case_or_spacing_are_one_class(tmp_path):
    write_empty_files(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "table.csv").write_text("path,label\na.jpg,Big cat\nb.jpg,big  CAT")
    assert read_dataset(tmp_path / "table.csv").labels == ["Big cat", "Big cat"]


def test_read_table_returns_line_numbers_and_omits_absent_optional_columns(tmp_path):
    (tmp_path / "table.csv").write_text("Title\n\nClass,Path,size\ncat,a.jpg,1\n\ndog,b.jpg,2\n")
    assert read_table(tmp_path / "table.csv", COLUMNS, REQUIRED_COLUMNS) == [
        (4, {"path": "a.jpg", "label": "cat"}),
        (6, {"path": "b.jpg", "label": "dog"}),
    ]


@pytest.mark.parametrize(
    ("content", "error_type", "expected_fields"),
    [
        (b"x,y\n1,2\n", MissingColumnError, {}),
        (b"path,label,Label\na.jpg,x,y\n", AmbiguousColumnError, {"column_names": ["label", "Label"]}),
        (b'path,label\n"a.jpg,x\nb.jpg,y\n', MalformedFileError, {"line_number": 3}),
        (b"path,label\na.jpg,x,y\n", MalformedFileError, {"line_number": 2}),
        (b"path,label\na.jpg,caf\xe9\n", TextEncodingError, {}),
    ],
)
def test_read_table_rejects_invalid_file(tmp_path, content, error_type, expected_fields):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    with pytest.raises(error_type) as raised:
        read_table(path, COLUMNS, REQUIRED_COLUMNS)
    assert raised.value.path == path
    assert {name: getattr(raised.value, name) for name in expected_fields} == expected_fields


@given(st.lists(FORMULA_LIKE_TEXT, min_size=1, max_size=5))
def test_write_table_escapes_formulas_and_read_table_restores_them(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(OutputFile(path), ["id", "label"], ([cell, "x"] for cell in cells))
    for row in read_rows(path):
        assert row["id"][0] not in "=+-@" or row["id"][1:].isdigit()
    assert [row["id"] for _, row in read_table(path, {"id": ["id"]}, ["id"])] == cells
