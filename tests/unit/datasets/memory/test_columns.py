"""Frames and Arrow tables give the same data set as their CSV and Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
from support.helpers import make_image

from acclimate.datasets.reading import read_dataset, read_labelled_dataset
from acclimate.errors.datasets import ConflictingLabelsError, MissingLabelColumnError, NoClassesError
from acclimate.errors.memory import IndexOrderError

PATHS = [f"photos/{index}.png" for index in range(4)]
LABELS = ["cat", "dog", "cat", "dog"]
EMBEDDINGS = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for seed, path in enumerate(PATHS):
        make_image(seed).save(path)


@pytest.mark.parametrize(
    ("frame", "expected_labels"),
    [
        (pd.DataFrame({"path": PATHS, "x": [0, 9, 20, 30], "y": [0, 0, 50, 50], "tissue": LABELS}), LABELS),
        (pd.DataFrame({"path": PATHS, "y": LABELS, "site": ["north"] * 4}), LABELS),
        (pd.DataFrame({"x": PATHS, "y": LABELS}), LABELS),
        (pd.DataFrame({"photo": [path.replace("/", "\\") for path in PATHS], "label": LABELS}), LABELS),
        (pd.DataFrame({"path": PATHS, "label": [1, None, 2, 1]}), ["1", None, "2", "1"]),
        (pd.DataFrame({"path": PATHS, "label": pd.array([1, pd.NA, 2, 1], "Int64")}), ["1", None, "2", "1"]),
        (pd.DataFrame({"path": [*PATHS, None], "label": [*LABELS, None]}), LABELS),
        (pd.DataFrame({"path": [*PATHS, PATHS[0], f"./{PATHS[1]}"], "label": [*LABELS, "Cat", None]}), LABELS),
        (pd.DataFrame({"id": range(5), "path": [*PATHS, PATHS[0]], "label": [*LABELS, "cat"]}), LABELS),
        (pd.DataFrame({"path": PATHS, "label": LABELS}).set_index("path"), LABELS),
    ],
)
def test_frame_gives_same_result_as_its_files(frame, expected_labels):
    frame.to_csv("frame.csv", index=bool(frame.index.name))
    frame.to_parquet("frame.parquet", index=True)
    for data in (frame, "frame.csv", "frame.parquet"):
        dataset = read_dataset(data)
        assert dataset.get_paths() == [Path(path).resolve() for path in PATHS]
        assert [label.lower() if label else None for label in dataset.labels] == expected_labels


def test_coordinate_columns_are_metadata_not_labels():
    frame = pd.DataFrame({"path": PATHS, "x": [0, 9, 20, 30], "y": [0, 0, 50, 50]})
    with pytest.raises(MissingLabelColumnError):
        read_labelled_dataset(frame)
    with pytest.raises(MissingLabelColumnError):
        read_labelled_dataset(frame.rename(columns={"x": "x_px"}).assign(z=[1, 1, 2, 2]))
    assert set(read_dataset(frame, with_labels=False).columns) == {"x", "y"}
    assert not read_dataset(frame.drop(columns="x"), with_labels=False).columns


@pytest.mark.parametrize("index", [[3, 2, 1, 0], pd.RangeIndex(3, -1, -1)])
def test_pandas_index_gives_item_ids(index):
    frame = pd.DataFrame({"x": list(EMBEDDINGS)}, index=index)
    labels = pd.Series(["a", "b", pd.NA, "a"], index, "string")
    matrix = pd.DataFrame(EMBEDDINGS, index)
    frame.to_parquet("frame.parquet")
    for data in (frame["x"], matrix, (matrix, labels), (frame, labels), "frame.parquet", pyarrow.table(frame)):
        dataset = read_dataset(data, with_labels=False)
        assert dict(zip(dataset.ids, dataset.embeddings[:, 0], strict=True)) == {"3": 0, "2": 3, "1": 6, "0": 9}
        assert not dataset.columns
    assert read_dataset((EMBEDDINGS, labels)).labels == ["a", "b", None, "a"]
    with pytest.raises(IndexOrderError):
        read_dataset((matrix, labels.sort_index()))


def test_path_with_two_classes_is_rejected_in_source_and_merged_in_target():
    frame = pd.DataFrame({"path": [*PATHS, PATHS[0]], "label": [*LABELS, "dog"]})
    frame.to_csv("list.txt", sep=" ", index=False, header=False)
    frame.to_csv("train.csv", index=False)
    frame[:2].to_csv("val.csv", index=False)
    for data in (frame, "list.txt", "train.csv"):
        with pytest.raises(ConflictingLabelsError) as raised:
            read_labelled_dataset(data)
        assert raised.value.item_id == PATHS[0]
        assert read_dataset(data, with_labels=False).ids == PATHS

    # The directory that contains those tables has readable images, but no usable classes.
    with pytest.raises(NoClassesError, match=PATHS[0]):
        read_labelled_dataset(".")
    assert read_dataset(".", with_labels=False).ids == PATHS
