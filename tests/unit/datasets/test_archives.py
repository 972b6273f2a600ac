"""Errors in zip files keep their type, and name the archive instead of the temporary directory."""

import zipfile

import pytest
from support.layouts import make_images

from acclimate.datasets.reading import read_labelled_dataset
from acclimate.errors.datasets import AmbiguousClassesError, EmptyDatasetError, MalformedFileError


@pytest.mark.parametrize(
    ("files", "error_type"),
    [
        ({"notes.txt": ""}, EmptyDatasetError),
        (make_images("{split}/{label}/{stem}.jpg", ["day", "night"]), AmbiguousClassesError),
    ],
)
def test_error_in_extracted_files_names_the_archive(tmp_path, files, error_type):
    path = tmp_path / "images.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    with pytest.raises(error_type) as raised:
        read_labelled_dataset(path)
    assert raised.value.path == path
    assert raised.value.message.startswith(str(path))


def test_damaged_archive_is_rejected(tmp_path):
    (tmp_path / "images.zip").write_text("not a zip file")
    with pytest.raises(MalformedFileError, match=r"images\.zip"):
        read_labelled_dataset(tmp_path / "images.zip")
