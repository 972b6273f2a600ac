"""Projects, loaded models and simulations accept data in memory, and return results under the user's own ids."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ExifTags, Image
from support.helpers import BACKBONE, SIZE, label_audit, make_image, make_shifted_blobs, read_rows
from support.manual import read_example

import acclimate
from acclimate import AcclimateError, Project
from acclimate.errors import InputError
from acclimate.errors.datasets import InvalidValueError
from acclimate.labelling.session import AnnotationSession
from acclimate.project.output.csv_tables import write_predictions_file


def test_project_on_own_embeddings_with_paths_keeps_ids_and_images(digits, tmp_path):
    source, (embeddings, labels) = make_shifted_blobs(count_per_class=15)
    image_directory = shutil.copytree(digits[1], tmp_path / "images")
    paths = sorted(image_directory.iterdir())
    item_ids = [f"part {index}" for index in range(60)]
    true_labels = dict(zip(item_ids, map(str, labels), strict=True))
    target = {"id": item_ids, "x": embeddings, "path": paths, "site": ["north", "south"] * 30, "label": labels}
    project = Project.create(tmp_path / "project", source, target)
    assert project.counts().columns == ["site"]

    label_audit(project, true_labels, 15)
    project.add_labels({item.id: true_labels[item.id] for item in project.select(41)})
    project.train()
    status = project.status()
    assert status.labelled == 41
    assert status.advice.action != "fine-tune"
    with pytest.raises(AcclimateError, match=str(project.folder)):
        project.train("finetune")
    assert list(project.estimate(by="site").by) == ["north", "south"]

    (project.folder / "target.npy").unlink()
    assert project.add(target) == []
    assert np.array_equal(project.snapshot().task.pool, embeddings)

    moved_directory = image_directory.rename(tmp_path / "moved")
    project.relocate(moved_directory)
    image_file, _ = AnnotationSession(project).get_image_file("target", "part 3")
    assert image_file.path == moved_directory / paths[3].name
    make_image(0).save(image_file.path)
    assert project.status().changed == 1
    assert len(project.labels()) == 56


def test_project_stores_images_that_were_only_in_memory(tmp_path):
    images_by_id = {item_id: make_image(seed) for seed, item_id in enumerate(["../a", "../b", "../c", "0", "1"])}
    images = list(images_by_id.values())
    source = ([make_image(10), make_image(11)], ["cat", "dog"])
    target = {"id": list(images_by_id)[:3], "image": images[:3]}
    project = Project.create(tmp_path / "project", source, target, BACKBONE, size=SIZE)
    assert project.add(images[3:]) == ["0", "1"]

    moved_directory = project.folder.rename(tmp_path / "moved")
    batch = Project.open(moved_directory).select(5)
    assert len(batch) == 5
    for item in batch:
        assert item.path.is_relative_to(moved_directory)
        assert np.array_equal(Image.open(item.path), images_by_id[item.id])


def test_simulate_accepts_arrays(tmp_path):
    result = acclimate.simulate(*make_shifted_blobs(), out=tmp_path, strategies=["random"], seeds=1, tsne="none")
    assert "source -> target" in result.table


def test_manual_example_computes_probabilities_from_frames(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The example does not depend on the default backbone, which is many times slower.
    monkeypatch.setattr(Project, "create", partial(Project.create, backbone=BACKBONE, size=SIZE))
    source_directory, target_directory, true_labels = digits
    source_paths = sorted(source_directory.glob("*/*"))
    source = pd.DataFrame({"path": map(str, source_paths), "label": [path.parent.name for path in source_paths]})
    variables = {
        "old": source.groupby("label").head(1),
        "new": pd.DataFrame({"path": map(str, sorted(target_directory.iterdir())[:31])}),
        "ask": lambda path: true_labels[path.name],
    }
    exec(read_example("source=old, target=new"), variables)
    assert len(variables["probabilities"]) == 10
    assert sum(variables["probabilities"].values()) == pytest.approx(1)
    assert variables["new"]["prediction"].notna().all()
    assert len(variables["project"].labels()) == 30


def test_loaded_model_accepts_every_image_type_and_agrees_with_project(image_project, digits, tmp_path):
    _, target_directory, true_labels = digits
    paths = sorted(target_directory.iterdir())
    model = acclimate.load(image_project.folder)
    write_predictions_file(image_project.database, tmp_path / "all.csv", include_probabilities=True)
    rows = read_rows(tmp_path / "all.csv")
    expected = np.array([[float(row[f"p_{name}"]) for name in model.classes] for row in rows])
    assert expected.max(1) == pytest.approx([float(row["confidence"]) for row in rows], abs=1e-4)
    for _ in range(2):  # The second call overwrites the first one's file.
        write_predictions_file(image_project.database, tmp_path / "one.csv", paths[0], include_probabilities=True)
    assert [(row["id"], row["label"]) for row in read_rows(tmp_path / "one.csv")] == [(paths[0].name, rows[0]["label"])]

    image_project.add_labels(true_labels)  # This must not affect the loaded model.
    images = list(map(Image.open, paths))
    for batch in (paths, images, np.stack(images), target_directory, {"path": paths}):
        assert np.abs(model.predict_proba(batch) - expected).mean() < 0.003
    for image in (paths[0], str(paths[0]), images[0], np.asarray(images[0]), np.asarray(images[0].convert("L"))):
        assert model.predict_proba(image) == pytest.approx(expected[:1], abs=0.05)
    assert [row.id for row in model.predict([paths[0], images[0], paths[0]])] == [str(paths[0]), "1", str(paths[0])]
    assert model.predict_proba([]).shape == (0, 10)
    with pytest.raises(InputError, match=r"absent\.png"):
        model.predict([paths[0], "absent.png"])
    with pytest.raises(InvalidValueError, match="float64"):
        model.predict(np.zeros((8, 8, 3)))


def test_loaded_model_reads_images_in_memory_like_their_files(image_project, tmp_path):
    model = acclimate.load(image_project.folder)
    image = make_image(0)
    plain_path = tmp_path / "plain.png"
    image.save(plain_path)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated_path = tmp_path / "rotated.jpg"
    image.save(rotated_path, exif=exif)
    uint16_pixels = np.asarray(image)[..., 0].astype(np.uint16) * 16
    uint16_path = tmp_path / "uint16.png"
    Image.fromarray(uint16_pixels).save(uint16_path)
    tensor = torch.tensor(np.asarray(image)).permute(2, 0, 1)

    with rotated_path.open("rb") as file:
        for data, path in [(tensor, plain_path), (file, rotated_path), (uint16_pixels, uint16_path)]:
            assert np.array_equal(model.predict_proba(data), model.predict_proba(path))
        assert [row.id for row in image_project.predict(file)] == ["0"]
    with pytest.raises(InputError, match=r"^images.1\.png"):
        model.predict([image, b"text"])

    probabilities = model.predict_proba(pd.DataFrame({"path": [plain_path, rotated_path, plain_path]}))
    assert [np.array_equal(row, probabilities[0]) for row in probabilities] == [True, False, True]


def test_loaded_export_on_embeddings_keeps_goal_threshold(project, blobs, tmp_path):
    project.set_goal(catch="bee", recall=0.99)
    project.export(tmp_path / "model")
    model = acclimate.load(tmp_path / "model")
    embeddings = np.load(blobs[1])["x"]
    labels = [row.label for row in model.predict(embeddings)]
    assert labels == [row.label for row in project.predict(embeddings)]
    assert labels != [model.classes[index] for index in model.predict_proba(embeddings).argmax(1)]
    assert model.predict_proba(embeddings[0]).shape == (1, 4)

    predictions_file = write_predictions_file(project.database, tmp_path / "predictions.csv", embeddings)
    assert predictions_file.positive_class == "bee"
    assert predictions_file.positive_count == labels.count("bee")


def test_reading_arrays_imports_no_data_frame_library():
    program = """
import sys, numpy
from acclimate.datasets.reading import read_dataset
read_dataset({"x": numpy.eye(3), "y": "a b c".split()})
sys.exit(bool({"pandas", "polars", "datasets", "pyarrow", "torch"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
