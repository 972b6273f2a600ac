"""Projects and exports of release 0.2.0 give their recorded predictions, and damaged ones are repaired."""

import json
import shutil

import numpy as np
import pytest
from scipy.special import softmax
from support.exports import load_onnx_example, open_onnx
from support.helpers import FIXTURES, read_rows

from acclimate import Project, load
from acclimate.encoders.loading import load_encoder
from acclimate.project.evaluation.population import compute_population_weights

IMAGE_IDS = [f"{directory}/{number}.png" for directory in "abcd" for number in range(10)]


@pytest.fixture
def fixtures(tmp_path):
    return shutil.copytree(FIXTURES / "format-4", tmp_path / "stored")


def assert_predicts_as_recorded(predictions, file):
    expected = read_rows(file)
    assert [(row.id, row.label) for row in predictions] == [(row["id"], row["label"]) for row in expected]
    assert [row.confidence for row in predictions] == pytest.approx(
        [float(row["confidence"]) for row in expected], abs=1e-4
    )


@pytest.mark.parametrize(("name", "image_directory"), [("layers", "images/a"), ("tuned", "images")])
def test_released_project_and_export_keep_their_predictions(fixtures, name, image_directory):
    assert load_encoder().network  # The fixture leaves out the pretrained weights, so they must be downloaded.
    project = Project.open(fixtures / f"{name}-project")
    assert project.status().model == "current"
    for model in (project, load(fixtures / f"{name}-export")):
        assert_predicts_as_recorded(model.predict(fixtures / image_directory), fixtures / f"{name}-predictions.csv")


def test_dropped_patches_carry_over_to_new_projects_and_exports(fixtures, tmp_path):
    project = Project.create(tmp_path / "next", target=fixtures / "images/a", model=fixtures / "layers-export")
    np.testing.assert_allclose(
        np.load(project.folder / "target.npy"), np.load(fixtures / "layers-project/target.npy"), atol=1e-5
    )
    project = Project.open(fixtures / "layers-project")
    project.export(tmp_path / "model")
    description = json.loads((tmp_path / "model/model.json").read_text())
    assert description["embedding"]["drops_patches"] is True
    batch = load_onnx_example()["prepare"](fixtures / "images/a/0.png", description)[None]
    (scores,) = open_onnx(tmp_path / "model/model.onnx").run(None, {"input": batch})
    expected = float(read_rows(fixtures / "layers-predictions.csv")[0]["confidence"])
    assert softmax(scores).max() == pytest.approx(expected, abs=1e-4)


def test_pool_extended_under_a_goal_keeps_model_and_threshold(fixtures):
    project = Project.open(fixtures / "grown-project")
    assert project.status().model == "current"
    assert_predicts_as_recorded(project.predict(fixtures / "images"), fixtures / "grown-predictions.csv")


@pytest.mark.parametrize("name", ["lost-backlog-project", "duplicate-backlog-project"])
def test_damaged_backlog_is_repaired(fixtures, name):
    project = Project.open(fixtures / name)
    status = project.status()
    assert (status.pool, status.labelled, status.missing, status.unreadable) == (40, 2, 0, [])
    assert [row.id for row in project.predict()] == IMAGE_IDS
    assert project.add(fixtures / "images") == []
    assert compute_population_weights(project.snapshot()).tolist() == [40 / 12] * 12 + [0] * 28


def test_model_from_before_a_second_merge_is_retrained(fixtures):
    project = Project.open(fixtures / "remerged-project")
    status = project.status()
    assert status.merged == {"0": "2"}
    assert status.model == "stale"
    labels = np.load(FIXTURES / "format-1/vectors.npz")["y"]
    assert {row.label for row, label in zip(project.predict(), labels, strict=True) if label == 0} == {"2"}
