"""Selecting a batch format or a reader, and the errors for invalid files."""

import pytest

from acclimate.annotation_formats.base import ReadOptions
from acclimate.annotation_formats.registry import get_batch_format, read_annotations
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import (
    InputNotFoundError,
    MalformedFileError,
    MissingColumnError,
    MissingLabelColumnError,
)

OPTIONS = ReadOptions(is_class={"ant", "bee"}.__contains__, has_images=True)


@pytest.mark.parametrize(
    ("file_name", "text", "error_type"),
    [
        ("a.json", "[{", MalformedFileError),
        ("a.json", "[1]", MalformedFileError),
        ("a.xml", "<html/>", MalformedFileError),
        ("a.xml", '<?xml version="1.0" encoding="gbk"?><annotations/>', MalformedFileError),
        ("a.zip", "text", MalformedFileError),
        ("a.csv", "name of thing,guess\nitem-1,ant\n", MissingColumnError),
        ("a.csv", "id,guess\nitem-1,ant\n", MissingLabelColumnError),
    ],
)
def test_read_annotations_rejects_invalid_file(tmp_path, file_name, text, error_type):
    path = tmp_path / file_name
    path.write_text(text)
    with pytest.raises(error_type) as raised:
        read_annotations(path, OPTIONS)
    assert raised.value.path == path


@pytest.mark.parametrize("text", ["id,label\nitem-1,ant, red\n", "id,path,label\nitem-1,ant\n"])
def test_read_annotations_rejects_row_that_does_not_align_with_header(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(MalformedFileError) as raised:
        read_annotations(tmp_path / "a.csv", OPTIONS)
    assert raised.value.line_number == 2


def test_read_annotations_rejects_missing_path(tmp_path):
    with pytest.raises(InputNotFoundError):
        read_annotations(tmp_path / "absent.csv", OPTIONS)


def test_get_batch_format_rejects_unknown_name():
    with pytest.raises(InvalidArgumentError) as raised:
        get_batch_format("xlsx")
    assert (raised.value.parameter, raised.value.value) == ("format", "xlsx")
