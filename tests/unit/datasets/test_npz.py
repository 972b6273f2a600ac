"""Embeddings in .npz files."""

import os

import numpy as np
import pytest
from support.layouts import get_labels_by_id

from acclimate.datasets.reading import read_dataset, read_labelled_dataset
from acclimate.errors.datasets import (
    DuplicateIdError,
    InvalidValueError,
    MissingColumnError,
    TextEncodingError,
    UnsupportedFormatError,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "embeddings.npz"


def test_ids_default_to_row_numbers_and_whole_floats_become_integers(path):
    np.savez(path, x=np.eye(2), y=[3.0, 10.0])
    assert get_labels_by_id(read_dataset(path)) == {"0": "3", "1": "10"}


def test_minus_one_marks_an_unlabelled_item(path):
    np.savez(path, x=np.eye(4), y=[0, -1, 1, 2])
    assert read_labelled_dataset(path).ids == ["0", "2", "3"]


def test_label_array_is_not_loaded_without_labels(path):
    np.savez(path, x=np.eye(2), y=np.array([{}, {}]))
    assert read_dataset(path, with_labels=False).labels == [None, None]


@pytest.mark.parametrize(
    ("arrays", "error_type", "expected_fields"),
    [
        ({"z": np.eye(2)}, MissingColumnError, {"column_name": "x"}),
        ({"x": np.ones(3)}, InvalidValueError, {"column_name": "x", "row": None}),
        ({"x": [[0, 1], [np.inf, -np.inf]]}, InvalidValueError, {"column_name": "x", "row": 1}),
        ({"x": [[1e300, 1]]}, InvalidValueError, {"column_name": "x", "row": 0}),
        ({"x": np.eye(2), "y": [1]}, InvalidValueError, {"column_name": "y"}),
        ({"x": np.eye(2), "y": [1, np.nan]}, InvalidValueError, {"column_name": "y"}),
        ({"x": np.eye(2), "ids": ["a", " "]}, InvalidValueError, {"column_name": "ids", "row": 1}),
        ({"x": np.eye(2), "ids": [b"a", b"caf\xe9"]}, TextEncodingError, {}),
        ({"x": np.eye(2), "ids": ["a", "a"]}, DuplicateIdError, {"item_id": "a"}),
    ],
)
def test_invalid_array_is_rejected(path, arrays, error_type, expected_fields):
    np.savez(path, **arrays)
    with pytest.raises(error_type, match=path.name) as raised:
        read_dataset(path)
    assert {name: getattr(raised.value, name) for name in expected_fields} == expected_fields


def test_pickled_objects_are_rejected_without_being_loaded(path, tmp_path):
    marker_directory = tmp_path / "unpickled"

    class CreatesDirectoryWhenUnpickled:
        def __reduce__(self):
            return os.mkdir, (marker_directory,)

    np.savez(path, x=np.ones((1, 2)), y=np.array([CreatesDirectoryWhenUnpickled()]))
    with pytest.raises(UnsupportedFormatError, match=path.name):
        read_dataset(path)
    assert not marker_directory.exists()
