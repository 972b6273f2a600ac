"""A small export has int8 weights, runs without Acclimate, and is compared with the full model."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from support.exports import load_onnx_example, open_onnx
from support.helpers import label_audit, label_batch

import acclimate
from acclimate import Project
from acclimate.errors.finetune import NoBackboneInputError, TooFewImagesError
from acclimate.errors.inference import MissingDriftReferenceError
from acclimate.project.output import small_model

SHALLOW_DINOV2_FLOAT32_BYTES = 29e6
RESNET18_FLOAT32_BYTES = 45e6


@pytest.fixture
def reports(monkeypatch):
    """Return a list that receives the report of each small model."""
    reports = []
    build_small_model = small_model.build_small_model

    def build_and_record(*arguments):
        classifier, report = build_small_model(*arguments)
        reports.append(report)
        return classifier, report

    monkeypatch.setattr(small_model, "build_small_model", build_and_record)
    return reports


def test_small_transformer_is_tuned_quantised_and_compared_on_the_audit(
    cli, digits, shallow_default_backbone, step_budget, reports
):
    source, target, true_labels = digits
    project = Project.create("project", source, target, size=70)
    label_batch(project, true_labels)
    label_audit(project, true_labels, 15)
    project.set_goal(catch="one")
    output = cli("export", "project", "small", "--small")

    (report,) = reports
    assert (report.train_count, report.validation_count, report.audit_count) == (39, 6, 15)
    assert report.accuracy_difference.low < report.accuracy_difference.high
    card = Path("small/README.md").read_text()
    assert "56 x 56" in output
    assert "56 x 56" in card
    onnx_bytes = Path("small/model.onnx").stat().st_size
    assert f"{onnx_bytes / 1e6:.1f} MB" in card
    assert max(onnx_bytes, Path("small/backbone.safetensors").stat().st_size) < SHALLOW_DINOV2_FLOAT32_BYTES / 3

    paths = sorted(target.iterdir())
    model = acclimate.load("small")
    labels = [row.label for row in model.predict(paths)]
    assert load_onnx_example()["classify"]("small", paths) == labels
    assert np.mean(np.equal(labels, [row.label for row in project.predict(target)])) > 0.7
    with pytest.raises(MissingDriftReferenceError):
        model.drift(target)


def test_small_export_of_a_tuned_convolutional_network_matches_its_graph(tuned_project, digits, tmp_path, reports):
    directory = tmp_path / "small"
    tuned_project.export(directory, small=True)
    assert reports[0].accuracy_difference is None
    assert (directory / "model.onnx").stat().st_size < RESNET18_FLOAT32_BYTES / 3
    paths = sorted(digits[1].iterdir())[:5]
    description = json.loads((directory / "model.json").read_text())
    prepare = load_onnx_example()["prepare"]
    inputs = np.stack([prepare(path, description) for path in paths])
    (logits,) = open_onnx(directory / "model.onnx").run(None, {"input": inputs})
    np.testing.assert_allclose(softmax(logits, 1), acclimate.load(directory).predict_proba(paths), atol=2e-3)


def test_small_export_requires_images_outside_the_audit(image_project, tmp_path):
    image_project.audit(40)
    with pytest.raises(TooFewImagesError) as raised:
        image_project.export(tmp_path / "small", small=True)
    assert raised.value.image_count == 20


def test_small_export_rejects_a_project_of_embeddings(project, tmp_path):
    with pytest.raises(NoBackboneInputError):
        project.export(tmp_path / "small", small=True)
    assert not (tmp_path / "small").exists()
