"""Opening a project's database."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from acclimate.errors.project import NotAProjectError, ProjectDatabaseError, ProjectFormatError
from acclimate.storage.database import DATABASE_FILE_NAME, Database, make_database_uri


def test_directory_without_database_is_rejected(tmp_path):
    with pytest.raises(NotAProjectError) as raised:
        Database(tmp_path)
    assert raised.value.path == tmp_path


def test_corrupt_database_is_rejected(tmp_path):
    (tmp_path / DATABASE_FILE_NAME).write_text("This is not a database.")
    with pytest.raises(ProjectDatabaseError) as raised:
        Database(tmp_path)
    assert raised.value.path.name == DATABASE_FILE_NAME


def test_newer_format_is_rejected_with_its_version(tmp_path):
    with Database.create(tmp_path).write_transaction() as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ProjectFormatError, match="99") as raised:
        Database(tmp_path)
    assert raised.value.version == 99


@pytest.mark.skipif(os.name == "nt", reason="The test needs a system on which these paths are plain file names.")
@pytest.mark.parametrize("windows_path", [r"\\server\share\50% é#?\project.sqlite", r"C:\a b\project.sqlite"])
def test_database_uri_passes_windows_path_unchanged(windows_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(windows_path).touch()
    with closing(sqlite3.connect(make_database_uri(PureWindowsPath(windows_path)), uri=True)) as db:
        db.execute("CREATE TABLE example (value)")
    assert Path(windows_path).stat().st_size > 0
