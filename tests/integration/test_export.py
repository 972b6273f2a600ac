"""An export gives the project's predictions, with and without Acclimate, and can start another project."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.special import softmax
from support.exports import load_onnx_example, open_onnx, use_float32
from support.helpers import BACKBONE, SIZE, label_batch, read_directory_contents, read_rows

import acclimate
from acclimate import Project
from acclimate.errors import InvalidArgumentError
from acclimate.errors.outputs import OutputExistsError


def write_unusual_images(digit_directory, output_directory):
    """Write rotated, 12-bit and transparent versions of six digits, and return their paths."""
    output_directory.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for path in sorted(digit_directory.iterdir())[:6]:
        grey = Image.open(path).resize((300, 200))
        grey.rotate(90, expand=True).save(output_directory / f"rotated-{path.stem}.jpg", exif=exif)
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 16).save(output_directory / f"12-bit-{path.name}")
        alpha = grey.point(lambda value: 255 - value)
        Image.merge("LA", [Image.new("L", grey.size), alpha]).save(output_directory / f"transparent-{path.name}")
    return sorted(output_directory.iterdir())


def assert_manual_example_predicts(export_directory, paths, expected):
    example = load_onnx_example()
    assert example["classify"](export_directory, paths) == [row.label for row in expected]
    description = json.loads((export_directory / "model.json").read_text())
    inputs = np.stack([example["prepare"](path, description) for path in paths])
    session = open_onnx(export_directory / "model.onnx")
    for batch_size in (1, len(paths)):
        (logits,) = session.run(None, {"input": inputs[:batch_size]})
        expected_confidences = [row.confidence for row in expected[:batch_size]]
        np.testing.assert_allclose(softmax(logits, 1).max(1), expected_confidences, atol=1e-3)


def test_manual_example_matches_predict_on_whole_images(image_export, image_project, digits, tmp_path):
    paths = write_unusual_images(digits[1], tmp_path / "images")
    paths = [path for path in paths if not path.name.startswith("12-bit")]  # This export has no intensity window.
    assert_manual_example_predicts(image_export, paths, image_project.predict(paths))


def test_manual_example_and_command_match_predict_on_cropped_images(cli, digits, tmp_path, monkeypatch):
    use_float32(monkeypatch, tmp_path)
    paths = write_unusual_images(digits[1], tmp_path / "images")
    project = Project.create("project", digits[0], "images", BACKBONE, size=SIZE, resize="crop")
    cli("export", "project", "model")
    expected = project.predict("images")
    shutil.rmtree("project")

    assert_manual_example_predicts(Path("model"), paths, expected)
    cli("predict", "model", "images", "--out", "predictions.csv")
    assert [row["label"] for row in read_rows("predictions.csv")] == [row.label for row in expected]
    for content in read_directory_contents("model").values():
        assert str(tmp_path).encode() not in content
        assert b"site-packages" not in content


def test_export_needs_no_download(image_export, image_project, digits, tmp_path, monkeypatch):
    expected = [row.label for row in image_project.predict()]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty-hub-cache"))
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "empty-cache"))
    assert [row.label for row in acclimate.load(image_export).predict(digits[1])] == expected
    assert Project.create(tmp_path / "next", model=image_export, target=digits[1]).status().pool == 60


def test_export_as_starting_model_rejects_another_size(image_export, digits, tmp_path):
    with pytest.raises(InvalidArgumentError) as raised:
        Project.create(tmp_path / "next", model=image_export, target=digits[1], size=64)
    assert raised.value.parameter == "size"


def test_export_does_not_overwrite_a_directory(project, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/model.json").write_text("{}")
    expected = read_directory_contents(tmp_path / "model")
    with pytest.raises(OutputExistsError):
        project.export(tmp_path / "model")
    assert read_directory_contents(tmp_path / "model") == expected


def test_export_of_embeddings_starts_another_project(project, blobs, tmp_path):
    source, target, true_labels = blobs
    label_batch(project, true_labels)
    project.export(tmp_path / "model")
    without_source = Project.create(tmp_path / "next", model=tmp_path / "model", target=target)
    assert without_source.classes == project.classes
    assert without_source.status().source == 0
    assert np.mean([row.label == true_labels[row.id] for row in without_source.predict()]) > 0.95
    with_source = Project.create(tmp_path / "both", source, target, model=tmp_path / "model")
    assert with_source.status().source == len(with_source.snapshot().task.source) == 200
