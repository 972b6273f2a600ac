"""Recovering a project's labels and audit by writing its labels file and importing that into a new project."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.helpers import label_audit, label_batch, make_shifted_blobs, read_rows

from acclimate import Project
from acclimate.errors.datasets import MalformedFileError
from acclimate.errors.evaluation import AuditOutdatedError
from acclimate.errors.project import UnknownIdError
from acclimate.project.output.csv_tables import write_labels_file


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A project with 30 training labels and an audit of 40 between its rounds, its data, and its labels file."""
    directory = tmp_path_factory.mktemp("original")
    source, (target_embeddings, target_labels) = make_shifted_blobs()
    item_ids = np.array([f"item-{index}" for index in range(len(target_labels))])
    true_labels = dict(zip(item_ids.tolist(), map(str, target_labels), strict=True))
    target = {"id": item_ids, "x": target_embeddings}
    project = Project.create(directory / "project", source, target)
    label_batch(project, true_labels)
    label_audit(project, true_labels)
    label_batch(project, true_labels, 20)
    labels_file = write_labels_file(project.database, directory / "labels/labels.csv")
    return SimpleNamespace(
        project=project, source=source, target=target, true_labels=true_labels, labels_file=labels_file
    )


@pytest.fixture(autouse=True)
def working_directory(original, tmp_path, monkeypatch):
    """Work in a private copy of the directory with labels.csv and labels-audit.json."""
    monkeypatch.chdir(shutil.copytree(original.labels_file.path.parent, tmp_path / "labels"))


@pytest.fixture
def new_project(original):
    return Project.create("new", original.source, original.target)


def count_labels(project):
    counts = project.counts()
    return {"labelled": counts.labelled, "audited": counts.audited}


def test_labels_file_marks_audit_rows_and_has_side_file(original):
    assert original.labels_file.row_count == 70
    assert original.labels_file.audit_path.name == "labels-audit.json"
    assert sum(row["in_audit"] == "yes" for row in read_rows("labels.csv")) == 40


def test_new_project_has_same_model_and_estimate(original, new_project):
    for _ in range(2):
        new_project.import_labels("labels.csv")
        assert count_labels(new_project) == {"labelled": 30, "audited": 40}
    assert new_project.predict() == original.project.predict()
    expected = original.project.estimate()
    actual = new_project.estimate()
    expected_interval = (expected.accuracy, expected.low, expected.high)
    assert (actual.accuracy, actual.low, actual.high) == pytest.approx(expected_interval, abs=0.005)
    assert write_labels_file(new_project.database, Path("labels.csv")).row_count == 70


@pytest.mark.parametrize("cause", ["missing design", "larger pool"])
def test_audit_that_does_not_cover_pool_is_reserved_but_gives_no_estimate(original, new_project, cause):
    source_embeddings, source_labels = original.source
    true_labels = original.true_labels | {str(index): str(label) for index, label in enumerate(source_labels)}
    if cause == "missing design":
        Path("labels-audit.json").unlink()
    else:
        new_project.add(source_embeddings)
    new_project.import_labels("labels.csv")
    assert count_labels(new_project) == {"labelled": 30, "audited": 40}
    with pytest.raises(AuditOutdatedError):
        new_project.estimate()
    label_audit(new_project, true_labels)
    assert new_project.estimate().answers == 80


def test_invalid_design_rejects_import(new_project):
    Path("labels-audit.json").write_text('{"format": 1, "drawn": ["item-1"], "strata": []}')
    with pytest.raises(MalformedFileError) as raised:
        new_project.import_labels("labels.csv")
    assert raised.value.path.name == "labels-audit.json"
    assert new_project.labels() == []


def test_rows_for_few_missing_items_are_logged_and_ignored(original, caplog):
    deleted_id = read_rows("labels.csv")[0]["id"]
    is_kept = original.target["id"] != deleted_id
    smaller_target = {column_name: values[is_kept] for column_name, values in original.target.items()}
    project = Project.create("smaller", original.source, smaller_target)
    assert len(project.import_labels("labels.csv").added) == 69
    assert repr(deleted_id) in caplog.text


def test_labels_file_of_other_items_is_rejected(original):
    project = Project.create("other", original.source, original.source)
    with pytest.raises(UnknownIdError):
        project.import_labels("labels.csv")
