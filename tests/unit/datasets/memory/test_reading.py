"""Every supported container of images or embeddings gives the same items, and invalid data has a specific error."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from PIL import Image
from support.helpers import make_image

from acclimate import DataPath
from acclimate.datasets.reading import read_dataset
from acclimate.errors.datasets import (
    AmbiguousColumnError,
    DuplicateIdError,
    EmptyDatasetError,
    ImagesNotFoundError,
    InvalidValueError,
    MissingColumnError,
    UnsupportedFormatError,
)
from acclimate.errors.memory import ColumnLengthError, MultipleDatasetsError

LABELS = ["cat", "dog", "cat"]
EMBEDDINGS = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def paths(tmp_path, monkeypatch):
    """Two relative paths and an absolute one, to the images with the seeds 0, 1 and 2."""
    monkeypatch.chdir(tmp_path)
    image_paths = ["photos/a.png", "photos/more/b.png", str(tmp_path / "photos/c.png")]
    Path("photos/more").mkdir(parents=True)
    for seed, path in enumerate(image_paths):
        make_image(seed).save(path)
    return image_paths


def make_hugging_face_dataset(paths):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["dog", "cat"]))
    images = [{"bytes": Path(path).read_bytes(), "path": None} for path in paths]
    return datasets.Dataset.from_dict({"image": images, "label": [1, 0, 1]}, features=features)


def write_parquet(paths):
    make_hugging_face_dataset(paths).to_parquet("all.parquet")
    return "all.parquet"


PATH_CONTAINERS = {
    "pandas": lambda paths: pd.DataFrame({"Path": paths, "label": pd.Categorical(LABELS)}),
    "polars": lambda paths: pl.DataFrame({"photo": paths, "class": LABELS}),
    "dict": lambda paths: {"path": list(map(Path, paths)), "y": np.array(LABELS)},
    "named columns": lambda paths: DataPath({"a": paths, "b": paths[::-1], "dx": LABELS, "c": ["u"] * 3}, "a", "dx"),
    "pair": lambda paths: (pd.Series(paths), pd.Series(LABELS)),
}
IMAGE_CONTAINERS = {
    "PIL": lambda paths: (list(map(Image.open, paths)), LABELS),
    "array": lambda paths: (np.stack(list(map(Image.open, paths))), LABELS),
    "Hugging Face": make_hugging_face_dataset,
    "shuffled Hugging Face": lambda paths: make_hugging_face_dataset(paths[::-1]).select([2, 1, 0]),
    "Parquet": write_parquet,
}


@pytest.mark.parametrize("container", [*PATH_CONTAINERS, *IMAGE_CONTAINERS])
def test_every_container_gives_same_images_and_labels(paths, container):
    make_data = (PATH_CONTAINERS | IMAGE_CONTAINERS)[container]
    dataset = read_dataset(make_data(paths))
    assert dataset.ids == (paths if container in PATH_CONTAINERS else ["0", "1", "2"])
    assert dataset.labels == LABELS
    for seed, path in enumerate(dataset.get_paths()):
        assert np.array_equal(Image.open(path), make_image(seed))


@pytest.mark.parametrize(
    ("data", "expected_ids", "expected_labels"),
    [
        (torch.tensor(EMBEDDINGS), ["0", "1", "2"], [None, None, None]),
        ((EMBEDDINGS, torch.tensor([1, -1, 2])), ["0", "1", "2"], ["1", None, "2"]),
        (
            pd.DataFrame({"embedding": list(EMBEDDINGS), "label": [1, None, 0]}, index=[7, 8, 9]),
            ["7", "8", "9"],
            ["1", None, "0"],
        ),
        (pl.DataFrame({"id": [5, 6, 7], "x": EMBEDDINGS, "y": ["a", None, "b"]}), ["5", "6", "7"], ["a", None, "b"]),
    ],
)
def test_embeddings_are_read_with_missing_labels(data, expected_ids, expected_labels):
    dataset = read_dataset(data)
    assert dataset.ids == expected_ids
    assert dataset.labels == expected_labels
    assert np.array_equal(dataset.embeddings, EMBEDDINGS)


def test_rows_with_same_id_and_content_are_one_item():
    dataset = read_dataset({"id": ["a", "b", "a"], "x": EMBEDDINGS[[0, 1, 0]], "label": [-1, 2, 3]})
    assert dataset.ids == ["a", "b"]
    assert dataset.labels == ["3", "2"]
    assert np.array_equal(dataset.embeddings, EMBEDDINGS[:2])
    assert dataset.notes
    assert read_dataset({"id": [1, 1], "image": [make_image(0), make_image(0)]}).ids == ["1"]


@pytest.mark.parametrize(
    ("data", "error_type", "expected_fields"),
    [
        ([], EmptyDatasetError, {}),
        (7, UnsupportedFormatError, {}),
        ({"path": ["a.png"], "label": ["a", "b"]}, ColumnLengthError, {"row_counts": {"path": 1, "label": 2}}),
        ({"site": ["north"]}, MissingColumnError, {}),
        ({"a": [make_image(0)], "b": [make_image(1)]}, AmbiguousColumnError, {"column_names": ["a", "b"]}),
        (["absent.png"], ImagesNotFoundError, {}),
        (np.array([[1.0, 2], [np.nan, 1]]), InvalidValueError, {"column_name": "x", "row": 1}),
        ({"x": [[1, 2], [3]]}, InvalidValueError, {"column_name": "x"}),
        ({"id": [1, 1], "x": np.eye(2)}, DuplicateIdError, {"item_id": "1"}),
        ({"id": [1, 1], "image": [make_image(0), make_image(1)]}, DuplicateIdError, {"item_id": "1"}),
        (np.zeros((2, 3, 8, 8), np.float32), InvalidValueError, {"path": "ndarray, row 0"}),
        (
            datasets.DatasetDict(train=datasets.Dataset.from_dict({"x": [1]})),
            MultipleDatasetsError,
            {"names": ["train"]},
        ),
    ],
)
def test_invalid_data_raises_specific_error(data, error_type, expected_fields):
    with pytest.raises(error_type) as raised:
        read_dataset(data)
    assert {name: getattr(raised.value, name) for name in expected_fields} == expected_fields
