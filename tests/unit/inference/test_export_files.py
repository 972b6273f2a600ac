import json

import numpy as np
import pytest

from acclimate.core.decision_rules import ARGMAX, ThresholdRule
from acclimate.core.model import Linear, Model
from acclimate.errors.inference import DamagedModelError, ExportFormatError, MissingDriftReferenceError
from acclimate.inference.export_files import read_drift_reference, read_export
from acclimate.inference.head_files import write_head

EMBEDDINGS = np.array([[2, 0], [0, 2], [0.5, 0]], np.float32)


def write_files(directory, **description):
    """Write an export whose logits are its embeddings, without an ONNX graph."""
    write_head(directory / "head.safetensors", Model(Linear(np.eye(2), np.zeros(2))), {})
    (directory / "model.json").write_text(json.dumps({"format": 2, "classes": ["good", "bad"]} | description))
    return directory


def test_export_without_a_threshold_predicts_the_most_probable_class(tmp_path):
    model = read_export(write_files(tmp_path))
    assert model.decision_rule == ARGMAX
    assert [row.label for row in model.predict_embeddings(list("abc"), EMBEDDINGS)] == ["good", "bad", "good"]


def test_threshold_changes_labels_but_not_probabilities(tmp_path):
    expected_probabilities = read_export(write_files(tmp_path)).compute_probabilities(EMBEDDINGS)
    model = read_export(write_files(tmp_path, catch={"class": "bad", "threshold": -1}))
    assert model.decision_rule == ThresholdRule(1, -1)
    assert [row.label for row in model.predict_embeddings(list("abc"), EMBEDDINGS)] == ["good", "bad", "bad"]
    np.testing.assert_array_equal(model.compute_probabilities(EMBEDDINGS), expected_probabilities)


def test_newer_format_is_rejected(tmp_path):
    with pytest.raises(ExportFormatError) as raised:
        read_export(write_files(tmp_path, format=3))
    assert raised.value.version == 3


@pytest.mark.parametrize(
    "description",
    [
        {"classes": ["good", "good"]},
        {"classes": ["good", "good", "bad"]},
        {"classes": [0, 1]},
        {"catch": {"class": "other", "threshold": 0}},
        {"catch": {"class": "bad", "threshold": "nan"}},
        {"embedding": {"size": 1}},
    ],
    ids=str,
)
def test_invalid_description_is_rejected(tmp_path, description):
    with pytest.raises(DamagedModelError) as raised:
        read_export(write_files(tmp_path, **description))
    assert raised.value.path == tmp_path / "model.json"


@pytest.mark.parametrize("file_name", ["model.json", "head.safetensors", "backbone.safetensors"])
def test_damaged_file_is_rejected_by_name(tmp_path, file_name):
    write_files(tmp_path, embedding={"weights": "0" * 64})
    (tmp_path / file_name).write_bytes(b"\xff damaged")
    with pytest.raises(DamagedModelError) as raised:
        read_export(tmp_path)
    assert raised.value.path == tmp_path / file_name


def test_missing_drift_reference_is_reported(tmp_path):
    with pytest.raises(MissingDriftReferenceError):
        read_drift_reference(write_files(tmp_path))
