"""The window of 16-bit images, from data sets through projects to exports."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.encoders import make_module_backbone
from support.exports import load_onnx_example
from support.helpers import BACKBONE, SIZE

from acclimate import DataPath, Project, load
from acclimate.datasets.dataset import Dataset
from acclimate.datasets.reading import read_dataset
from acclimate.datasets.windows import fit_windows
from acclimate.errors.datasets import ValueRangeError
from acclimate.images.decoding import read_image
from acclimate.images.window import Window
from acclimate.labelling.session import AnnotationSession
from acclimate.storage.items import read_image_files


def write_stripes(directory, low, span, no_data=None, dtype=np.uint16):
    """Write two classes of six images with values from `low` to `low + span`. `no_data` fills a corner of each."""
    for index in range(12):
        class_name = "horizontal" if index % 2 else "vertical"
        waves = np.tile(np.sin(np.arange(32) / 2 + index), (32, 1))
        if class_name == "horizontal":
            waves = waves.T
        values = (low + span * (waves + 1) / 2).astype(dtype)
        if no_data is not None:
            values[:8, :8] = no_data
        (directory / class_name).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(directory / class_name / f"{index}.tif", values)
    return directory


def write_constant_image(path, value):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.full((8, 8), value, np.uint16)).save(path, "PNG")


def fit_directories(*directories):
    return fit_windows([read_dataset(directory) for directory in directories])


def read_displayed_grey_level(project, item_id):
    file, _ = AnnotationSession(project).get_image_file("target", item_id)
    return read_image(file, 8).convert("L").getpixel((0, 0))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"low": 32790, "span": 100}, id="CT with an offset"),
        pytest.param({"low": 32790, "span": 100, "no_data": 0}, id="CT with padding"),
        pytest.param({"low": -160, "span": 400, "no_data": -2000, "dtype": np.int16}, id="signed CT"),
        pytest.param({"low": 29500, "span": 600}, id="thermal"),
        pytest.param({"low": 300, "span": 2500, "no_data": 65535}, id="no-data at the top"),
        pytest.param({"low": 20, "span": 900, "no_data": 9999}, id="no-data within the range"),
    ],
)
def test_narrow_value_range_uses_most_grey_levels(tmp_path, options):
    (dataset,) = fit_directories(write_stripes(tmp_path, **options))
    for file in dataset.get_image_files():
        grey_levels = np.asarray(read_image(file, 32))[8:, 8:]
        assert 0 < grey_levels.min() < 40
        assert 215 < grey_levels.max() < 255


def test_datasets_get_common_window_only_if_each_keeps_contrast(tmp_path):
    cool = write_stripes(tmp_path / "cool", 29500, 400)
    warm = write_stripes(tmp_path / "warm", 29800, 600)
    camera = write_stripes(tmp_path / "camera", 100, 3000)
    assert len({dataset.window for dataset in fit_directories(cool, warm)}) == 1
    (cool_alone,) = fit_directories(cool)
    assert [dataset.window for dataset in fit_directories(cool, camera)] == [cool_alone.window, Window(0, 4096)]


@pytest.mark.parametrize("name", ["frame", "frame.001", "frame.jpg"])
def test_12_bit_file_is_scaled_whatever_its_suffix(tmp_path, name):
    write_constant_image(tmp_path / name, 4000)
    (dataset,) = fit_windows([Dataset(tmp_path, [name], [None], root=tmp_path)])
    assert read_image(dataset.get_image_files()[0], 8).getpixel((0, 0)) == (250, 250, 250)


def test_project_bit_depth_keeps_dark_frames_dark(tmp_path, digits):
    write_constant_image(tmp_path / "day/bright.png", 4000)
    write_constant_image(tmp_path / "day/dark.png", 160)
    write_constant_image(tmp_path / "night/dark.png", 160)
    project = Project.create(tmp_path / "measured", digits[0], tmp_path / "day", make_module_backbone())
    assert read_displayed_grey_level(project, "dark.png") == 10
    assert project.predict(tmp_path / "night")[0] == pytest.approx(project.predict()[1])
    project.export(tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["bit_depth"] == 12

    project = Project.create(tmp_path / "explicit", digits[0], tmp_path / "night", make_module_backbone(), bit_depth=10)
    assert read_displayed_grey_level(project, "dark.png") == 40
    with pytest.raises(ValueRangeError) as raised:
        project.predict(tmp_path / "day")
    assert raised.value.high == 4000


def test_export_uses_fitted_window_of_project(cli, tmp_path):
    source = write_stripes(tmp_path / "source", 29500, 400)
    target = write_stripes(tmp_path / "target", 29600, 600)
    project = Project.create("project", source, target, BACKBONE, size=SIZE)
    project.export("model")
    metadata = json.loads((tmp_path / "model/model.json").read_text())
    assert metadata["bit_depth"] is None
    assert str(metadata["window"][0]) in str(project.summary())
    predictions = project.predict()
    labels = [prediction.label for prediction in predictions]
    paths = [target / prediction.id for prediction in predictions]
    assert labels == [path.parent.name for path in paths]
    assert load("model").predict(paths[0])[0].confidence == pytest.approx(predictions[0].confidence, abs=1e-4)

    other_offset = write_stripes(tmp_path / "other", 1000, 400)
    assert "--window" in cli("predict", "model", other_offset, "--out", "p.csv", fails=True)
    with pytest.raises(ValueRangeError) as raised:
        project.add(other_offset)
    assert 1000 <= raised.value.low < raised.value.high <= 1400
    assert project.evaluate(DataPath(other_offset, window=(950, 1600))).accuracy == 1
    assert load_onnx_example()["classify"]("model", paths) == labels


def test_model_without_window_predicts_each_image_independently(image_project, tmp_path):
    write_stripes(tmp_path / "images/dark", 10, 200)
    write_stripes(tmp_path / "images/bright", 100, 3000)
    confidences = {row.id: row.confidence for row in image_project.predict(tmp_path / "images")}
    (prediction,) = image_project.predict(tmp_path / "images/dark/horizontal/1.tif")
    assert prediction.confidence == pytest.approx(confidences["dark/horizontal/1.tif"], abs=1e-4)


def test_each_target_gets_own_window_and_blank_additions_are_rejected(tmp_path):
    camera = write_stripes(tmp_path / "camera", 1000, 60_000)
    thermal = write_stripes(tmp_path / "thermal", 29_000, 600)
    project = Project.create(tmp_path / "project", camera, [camera, thermal], make_module_backbone())
    with project.database.read_transaction() as db:
        files = read_image_files(db, project.folder, "target")
    assert all(np.ptp(read_image(file, 32)) > 200 for file in files)
    with pytest.raises(ValueRangeError):
        project.add(write_stripes(tmp_path / "later", 30_000, 600))
    assert len(project.predict(tmp_path / "later/horizontal/1.tif")) == 1
