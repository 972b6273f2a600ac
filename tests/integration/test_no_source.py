"""A project that starts from class names alone."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support.exports import QUICK_TUNING
from support.helpers import BACKBONE, SIZE, label_audit, label_batch, make_shifted_blobs

import acclimate
from acclimate import Project
from acclimate.errors.datasets import TooFewClassesError
from acclimate.errors.evaluation import NoModelError
from acclimate.errors.project import BlankModelError, InvalidClassNameError
from acclimate.labelling.overview import read_overview


@pytest.mark.parametrize("strategy", ["default", "sdm-ag"])
def test_first_batch_covers_all_classes_of_sorted_pool(tmp_path, strategy):
    _, (embeddings, true_labels) = make_shifted_blobs(class_count=8, count_per_class=400, embedding_dim=32)
    order = np.argsort(true_labels, kind="stable")
    true_labels = true_labels[order]
    project = Project.create(tmp_path / "project", target=embeddings[order], classes=list("01234567"))
    project.set_goal(catch="7", recall=0.9)
    labels = {item.id: str(true_labels[int(item.id)]) for item in project.select(10, strategy)}
    assert len(set(labels.values())) == 8
    project.add_labels(labels)
    project.set_goal(accuracy=0.9)
    assert np.mean([int(row.label) for row in project.predict()] == true_labels) > 0.95


def test_nothing_is_predicted_or_suggested_until_two_classes_have_labels(cli, digits, tmp_path):
    source_directory, target_directory, true_labels = digits
    (tmp_path / "classes.txt").write_text("\n".join(sorted(set(true_labels.values()))))
    options = ["--target", target_directory, "--backbone", BACKBONE, "--size", SIZE, "--no-text"]
    init_output = cli("init", "project", "--classes", "classes.txt", *options)
    project = Project.open("project")
    (source_note,) = project.summary().config.source_notes
    assert source_note in init_output
    cli("select", "project", "-n", 5, "--format", "label-studio", "--out", "tasks.json")
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    assert len(tasks) == 5
    assert not any(task.get("predictions") for task in tasks)

    project.add_labels({item_id: label for item_id, label in true_labels.items() if label == "one"})
    for operation in (
        project.predict,
        lambda: project.predict(target_directory),
        lambda: project.evaluate(source_directory),
        lambda: project.export("model"),
        lambda: project.report("report.html"),
        lambda: project.train("finetune"),
    ):
        with pytest.raises(BlankModelError):
            operation()
    label_audit(project, true_labels, 15)
    assert project.train().is_blank
    with pytest.raises(NoModelError):
        project.estimate()
    assert project.status().model == "untrained"
    assert read_overview(project.database).advice.action == "label"


def test_project_without_source_is_tuned_estimated_and_exported(digits, tmp_path):
    _, target_directory, true_labels = digits
    class_names = sorted(set(true_labels.values()))
    project = Project.create(
        tmp_path / "project", None, target_directory, BACKBONE, size=SIZE, classes=class_names, text=False
    )
    label_batch(project, true_labels, 20)
    label_audit(project, true_labels, 15)
    label_batch(project, true_labels, 10)
    project.train("finetune", tuning=QUICK_TUNING)
    assert project.status().tuned
    estimate = project.estimate()
    assert estimate.comparison is None
    assert estimate.low < estimate.accuracy < estimate.high
    project.report(tmp_path / "report.html")
    project.export(tmp_path / "model")
    assert acclimate.load(tmp_path / "model").predict(target_directory) == project.predict(target_directory)


@pytest.mark.parametrize(
    ("class_names", "error_type"),
    [(["a"], TooFewClassesError), ([], TooFewClassesError), (["a", "b", "unlabeled"], InvalidClassNameError)],
)
def test_create_rejects_invalid_class_list(blobs, tmp_path, class_names, error_type):
    with pytest.raises(error_type):
        Project.create(tmp_path / "project", target=blobs[1], classes=class_names)
    assert not (tmp_path / "project").exists()


@pytest.mark.parametrize(
    "text", ["class\nant\nbee\n", "\ufeffid;Class name\r\n0;ant\r\n\r\n1;bee\r\n", "1. ant\n2. bee"]
)
def test_create_reads_class_file_with_header_or_numbering(blobs, tmp_path, text):
    file = tmp_path / "classes.csv"
    file.write_bytes(text.encode())
    assert Project.create(tmp_path / "project", target=blobs[1], classes=file).classes == ["ant", "bee"]


def test_class_names_give_first_model_whose_images_are_excluded_from_audit(tmp_path):
    rng = np.random.default_rng(0)
    image_directory = tmp_path / "images"
    image_directory.mkdir()
    true_labels = {}
    for index in range(12):
        colour = ("red", "blue")[index % 2]
        image = Image.new("RGB", (96, 96), "white")
        ImageDraw.Draw(image).ellipse([*rng.integers(5, 25, 2).tolist(), 80, 80], colour)
        image.save(image_directory / f"{index}.png")
        true_labels[f"{index}.png"] = f"{colour}_ball"
    project = Project.create(
        tmp_path / "project", None, image_directory, BACKBONE, size=SIZE, classes=["red_ball", "blue_ball"]
    )
    assert len(project.summary().config.zero_shot_indices) == 6
    assert {row.id: row.label for row in project.predict()} == true_labels
    assert project.status().source == 0
    assert len(project.audit(12)) == 6
