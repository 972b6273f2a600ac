"""Projects of earlier formats open without loss. Opening migrates a project, so the tests open only copies."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import mean

import pytest
from support.helpers import FIXTURES

from acclimate import Project
from acclimate.prediction.exports import load_export
from acclimate.project.training.state import load_grouped_task
from acclimate.storage.migrations import FORMAT_VERSION

# Opens the project in argv[1], and kills the process after argv[2] statements of the first migration.
INTERRUPTED_MIGRATION_SCRIPT = """
import os, signal, sys
from pathlib import Path
from acclimate.storage.database import Database
from acclimate.storage.migrations import MIGRATIONS

def yield_then_kill(statements):
    yield from statements[: int(sys.argv[2])]
    os.kill(os.getpid(), signal.SIGKILL)

MIGRATIONS[1] = yield_then_kill(MIGRATIONS[1])
Database(Path(sys.argv[1]))
"""


@pytest.fixture
def format_1_directory(tmp_path):
    return shutil.copytree(FIXTURES / "format-1/vectors-project", tmp_path / "old")


def execute_sql(project_directory, statement, *parameters):
    with closing(sqlite3.connect(project_directory / "project.sqlite")) as db, db:
        return db.execute(statement, parameters).fetchall()


def dump_database(project_directory):
    with closing(sqlite3.connect(project_directory / "project.sqlite")) as db:
        return db.execute("PRAGMA user_version").fetchall(), list(db.iterdump())


def read_schema(project_directory):
    """Return the SQL of each table, index and view, without whitespace."""
    rows = execute_sql(project_directory, "SELECT name, sql FROM sqlite_master")
    return {name: "".join((sql or "").split()) for name, sql in rows}


def test_concurrent_migration_gives_current_schema_and_keeps_all_rows(format_1_directory, project):
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'settings'"
    tables = [name for (name,) in execute_sql(format_1_directory, query)]
    old_rows_by_table = {table: execute_sql(format_1_directory, f"SELECT * FROM {table}") for table in tables}
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(Project.open, [format_1_directory] * 4))
    assert read_schema(format_1_directory) == read_schema(project.folder)
    assert execute_sql(format_1_directory, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    for table, old_rows in old_rows_by_table.items():
        new_rows = execute_sql(format_1_directory, f"SELECT * FROM {table}")
        assert [row[: len(old_rows[0])] for row in new_rows] == old_rows


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL.")
@pytest.mark.parametrize("statement_count", [1, 5])
def test_killed_migration_leaves_old_format_intact(format_1_directory, statement_count):
    expected_dump = dump_database(format_1_directory)
    arguments = [sys.executable, "-c", INTERRUPTED_MIGRATION_SCRIPT, format_1_directory, str(statement_count)]
    assert subprocess.run(arguments).returncode == -signal.SIGKILL
    assert dump_database(format_1_directory) == expected_dump
    assert Project.open(format_1_directory).status().labelled == 5


def test_duplicates_form_one_group_after_migration(format_1_directory):
    statement = "UPDATE target SET digest = (SELECT digest FROM target WHERE row = 1) WHERE row IN (4, 6)"
    execute_sql(format_1_directory, statement)
    task = load_grouped_task(Project.open(format_1_directory).snapshot())
    assert task.groups[:8].tolist() == [0, 1, 2, 3, 1, 5, 1, 7]


def test_tuned_encoder_of_format_1_stays_current(format_1_directory):
    weights_digest = "a" * 64
    tuned_directory = format_1_directory / f"tuned-{weights_digest[:12]}"
    tuned_directory.mkdir()
    for file_name in ("source.npy", "target.npy", "model.safetensors"):
        shutil.copy(format_1_directory / file_name, tuned_directory)
    spec = {"backbone": "resnet18.a1_in1k", "size": 48, "resize": "whole", "weights": weights_digest}
    for name, value in {"tuned": spec, "tuned_on": [3, 1], "source_made_up": True}.items():
        execute_sql(format_1_directory, "INSERT INTO settings VALUES (?, ?)", name, json.dumps(value))
    project = Project.open(format_1_directory)
    state = project.snapshot()
    assert state.feature_store.directory == tuned_directory
    assert state.task.finetune_indices.tolist() == [3, 1]
    assert state.real_source_count == 0
    status = project.status()
    assert (status.tuned, status.backbone, status.model) == (True, "resnet18.a1_in1k", "current")


def test_format_1_image_project_keeps_its_state_and_continues(tmp_path):
    directory = shutil.copytree(FIXTURES / "format-1", tmp_path / "stored")
    project = Project.open(directory / "project")
    status = project.status()
    assert (status.pool, status.labelled, status.audited, status.skipped, status.open) == (30, 7, 12, 1, 2)
    assert (status.classes, status.model, status.missing) == (["one", "two", "nought"], "current", 0)
    assert len(project.labels(history=True)) == 21
    assert project.estimate().answers == 12
    stored_labels = {row.id: row.label for row in project.predict() if row.labelled_by == "model"}
    recomputed_labels = {row.id: row.label for row in project.predict(directory / "images")}
    assert mean(recomputed_labels[item_id] == label for item_id, label in stored_labels.items()) > 0.8
    project.add_labels({item.id: "one" for item in project.select(5)})
    assert project.train().labels == 9


def test_format_1_embedding_project_agrees_with_its_export(format_1_directory):
    project = Project.open(format_1_directory)
    data_file = FIXTURES / "format-1/vectors.npz"
    assert (project.status().labelled, project.status().model) == (5, "current")
    assert project.predict(data_file) == load_export(FIXTURES / "format-1/export").predict(data_file)
    assert project.evaluate(data_file).accuracy > 0.9


@pytest.mark.parametrize("version", [2, 3, 4])
def test_later_format_keeps_its_labels_and_current_model(tmp_path, version):
    project = Project.open(shutil.copytree(FIXTURES / f"format-{version}/project", tmp_path / "project"))
    status = project.status()
    assert (status.labelled, status.audited, status.open, status.model) == (5, 12, 3, "current")
    assert project.evaluate(FIXTURES / "format-1/vectors.npz").accuracy > 0.9
