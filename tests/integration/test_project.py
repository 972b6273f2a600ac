"""The labelling loop of a project, and its independence of its location."""

import shutil
from statistics import mean

import numpy as np
import pytest
from support.helpers import BACKBONE, SIZE, get_active_labels

from acclimate import AcclimateError, Project
from acclimate.errors import InvalidArgumentError
from acclimate.errors.project import UnknownClassError, UnknownIdError
from acclimate.project.training.models import get_or_train_model, store_model, train_model
from acclimate.project.training.state import load_state


def get_ids(batch):
    return [item.id for item in batch]


def measure_accuracy(project, data, true_labels):
    return mean(row.label == true_labels[row.id] for row in project.predict(data))


def test_each_round_selects_new_items_and_improves_accuracy(project, blobs):
    _, target_file, true_labels = blobs
    project.train("linear")
    initial_accuracy = measure_accuracy(project, target_file, true_labels)
    selected_ids = set()
    for _ in range(3):
        batch_ids = get_ids(project.select(6))
        project.add_labels({item_id: true_labels[item_id] for item_id in batch_ids})
        selected_ids.update(batch_ids)
    assert len(selected_ids) == 18
    assert initial_accuracy < 0.85
    assert measure_accuracy(project, target_file, true_labels) > 0.95


def test_select_returns_open_batch_until_it_is_labelled_or_skipped(project):
    batch_ids = get_ids(project.select(5))
    assert get_ids(Project.open(project.folder).select(9, "random")) == batch_ids
    project.add_labels({batch_ids[0]: "ant"})
    project.skip([batch_ids[3]])
    assert get_ids(project.select(5)) == [batch_ids[1], batch_ids[2], batch_ids[4]]
    project.skip()
    remaining_ids = get_ids(project.select(1000))
    assert len(remaining_ids) == 195
    assert set(remaining_ids).isdisjoint(batch_ids)
    project.skip()
    assert project.select(5) == []


def test_predict_keeps_labels_of_annotated_items(project, blobs):
    project.add_labels({"item-0": "dog", "item-1": "(none of these)", "item-2": "(skip)"})
    rows = project.predict()
    assert get_ids(rows) == list(blobs[2])
    assert rows[:2] == [("item-0", "dog", 1.0, "person"), ("item-1", "(none of these)", 1.0, "person")]
    assert all(row.labelled_by == "model" and 0.25 <= row.confidence <= 1 for row in rows[2:])


def test_history_keeps_replaced_annotations(project):
    for label in ("ant", "bee", "bee", "ant", "(skip)"):
        project.add_labels({"item-3": label})
    history = [(record.label, record.stands) for record in project.labels(history=True)]
    assert history == [("ant", False), ("bee", False), ("ant", True), ("(skip)", True)]
    assert project.status().labelled == 1


@pytest.mark.parametrize(
    ("invalid_labels", "error_type", "named_value"),
    [
        ({"item-999": "ant"}, UnknownIdError, "item-999"),
        ({"item-2": "dgo"}, UnknownClassError, "'dog'"),
        ({"item-2": ""}, AcclimateError, "item-2"),
    ],
)
def test_add_labels_stores_nothing_if_one_label_is_invalid(project, invalid_labels, error_type, named_value):
    with pytest.raises(error_type, match=named_value):
        project.add_labels({"item-1": "ant", **invalid_labels})
    assert project.labels(history=True) == []


def test_stale_model_is_retrained_with_last_chosen_learner(project, blobs):
    _, target_file, true_labels = blobs
    assert project.status().model == "untrained"
    project.train("adversarial")
    old_rows = project.predict(target_file)
    assert Project.open(project.folder).predict(target_file) == old_rows
    project.add_labels(dict(list(true_labels.items())[:20]))
    assert project.status().model == "stale"
    new_rows = project.predict(target_file)
    status = project.status()
    assert (status.model, status.learner) == ("current", "adversarial")
    changed_fraction = mean(old.label != new.label for old, new in zip(old_rows, new_rows, strict=True))
    assert status.predictions_changed == changed_fraction > 0


def test_state_is_unchanged_by_later_labels_and_training_stores_nothing(project):
    state = load_state(project.database)
    project.add_labels({"item-0": "ant"})
    model = train_model(state)
    assert project.status().model == "untrained"
    training = store_model(state, model)
    assert (training.labels, training.fingerprint) == (0, state.fingerprint)
    assert get_or_train_model(state)[1] == training
    assert project.status().model == "stale"


def test_train_rejects_import_path_as_learner(project):
    with pytest.raises(InvalidArgumentError) as raised:
        train_model(load_state(project.database, "os:getcwd"))
    assert raised.value.parameter == "learner"


def test_labels_in_target_data_are_ignored(project, blobs, tmp_path):
    with np.load(blobs[1]) as target:
        np.savez(tmp_path / "unlabelled.npz", x=target["x"], ids=target["ids"])
    unlabelled_project = Project.create(tmp_path / "unlabelled", blobs[0], tmp_path / "unlabelled.npz")
    assert unlabelled_project.select(10) == project.select(10)
    assert unlabelled_project.predict() == project.predict()


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"source": "source.npz"}, "target"),
        ({"target": "target.npz"}, "source"),
        ({"target": "target.npz", "source": "source.npz", "classes": ["ant", "bee"]}, "classes"),
        ({"target": "target.npz", "model": "model", "pooling": "last"}, "pooling"),
        ({"target": "target.npz", "model": "model", "backbone": object()}, "backbone"),
    ],
)
def test_create_rejects_missing_and_conflicting_arguments(tmp_path, arguments, parameter):
    with pytest.raises(InvalidArgumentError) as raised:
        Project.create(tmp_path / "project", **arguments)
    assert raised.value.parameter == parameter
    assert not (tmp_path / "project").exists()


def test_project_finds_its_images_after_moving_alone_or_with_them(digits, tmp_path):
    old_images = shutil.copytree(digits[1], tmp_path / "old/images")
    project = Project.create(tmp_path / "old/project", digits[0], old_images, BACKBONE, size=SIZE)
    project.add_labels({"0000.png": "one"})
    batch_ids = get_ids(project.select(3))

    moved_alone = Project.open(shutil.copytree(project.folder, tmp_path / "else/where/project"))
    assert [item.path for item in moved_alone.select(3)] == [old_images / item_id for item_id in batch_ids]

    new_parent = (tmp_path / "old").rename(tmp_path / "new")
    moved_together = Project.open(new_parent / "project")
    assert [item.path for item in moved_together.select(3)] == [new_parent / "images" / name for name in batch_ids]
    assert get_active_labels(moved_together) == [("0000.png", "one")]


def test_open_project_is_independent_of_working_directory(project, tmp_path, monkeypatch):
    other_project = Project.open(shutil.copytree(project.folder, tmp_path / "other/project"))
    monkeypatch.chdir(tmp_path)
    opened_project = Project.open("project")
    monkeypatch.chdir(tmp_path / "other")
    opened_project.add_labels({"item-0": "ant"})
    assert project.status().labelled == 1
    assert other_project.status().labelled == 0


def test_new_images_are_preprocessed_like_the_pool(image_project, digits):
    assert image_project.predict(digits[1]) == image_project.predict()
