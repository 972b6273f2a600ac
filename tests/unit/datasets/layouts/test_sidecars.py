"""Label files of Hugging Face and FiftyOne, passed as a directory or as the file itself."""

import json

import pytest
from support.layouts import get_labels_by_id, write_empty_files

from acclimate.datasets.reading import read_dataset, read_labelled_dataset
from acclimate.errors.datasets import NoClassesError

EXPECTED_LABELS = {"data/a.jpg": "007", "data/b.jpg": "NA", "data/c.jpg": "Big cat", "data/d.jpg": "Big cat"}
FIFTYONE_CLASSES = ["NA", "Big cat", "007"]


@pytest.fixture
def directory(tmp_path):
    return write_empty_files(tmp_path, *EXPECTED_LABELS)


def test_hugging_face_metadata_gives_labels_unless_they_are_not_requested(directory):
    rows = [f"{item_id},{label}" for item_id, label in EXPECTED_LABELS.items()]
    (directory / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    for data in (directory, directory / "metadata.csv"):
        assert get_labels_by_id(read_dataset(data)) == EXPECTED_LABELS
    assert set(read_dataset(directory, with_labels=False).labels) == {None}


def test_fiftyone_labels_may_be_indices_objects_or_names(directory):
    labels = {"a": 2, "b": 0, "c": {"label": 1}, "d": "Big cat"}
    (directory / "labels.json").write_text(json.dumps({"classes": FIFTYONE_CLASSES, "labels": labels}))
    for data in (directory, directory / "labels.json"):
        assert get_labels_by_id(read_dataset(data)) == EXPECTED_LABELS


def test_fiftyone_index_out_of_range_is_rejected(directory):
    (directory / "labels.json").write_text(json.dumps({"classes": FIFTYONE_CLASSES, "labels": {"a": 3}}))
    with pytest.raises(NoClassesError, match="3 of 'a'") as raised:
        read_labelled_dataset(directory)
    assert raised.value.path == directory / "labels.json"
