"""Commands on a project without write permission, such as a colleague's or an archived one."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.helpers import FIXTURES, make_image, read_directory_contents, read_rows

from acclimate import Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The test relies on Linux's permissions.")

# Runs each argument as a command, and prints its standard output and its error as one line of JSON.
# Root ignores permissions, so the process first drops all of its capabilities.
RUNNER_SCRIPT = """
import contextlib, ctypes, io, json, sys
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
from acclimate.cli import main
for command in sys.argv[1:]:
    sys.argv = ["acclimate", *command.split()]
    error = None
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                error = type(stop.__cause__).__name__
    print(json.dumps({"output": output.getvalue(), "error": error}))
"""
READ_COMMANDS = [
    "status project --json",
    "labels project --out labels.csv",
    "predict project --out pool.csv",
    "estimate project --json",
    "classes project",
]
WRITE_COMMANDS = [
    "train project",
    "select project --out batch.csv",
    "audit project --out audit.csv",
    "skip project",
    "classes project --add ten",
    "add project --target images",
    "import project labels.csv",
    "relocate project --target images",
]


def run_unprivileged(working_directory, commands):
    """Run `commands` in one process that obeys file permissions, and return the output and the error of each."""
    arguments = [sys.executable, "-c", RUNNER_SCRIPT, *commands]
    process = subprocess.run(arguments, cwd=working_directory, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in process.stdout.splitlines()]


def copy_project_with_changed_images(directory):
    """Copy a fixture project whose reading must record file changes, and retrain both the model and the baseline."""
    shutil.copytree(FIXTURES / "format-1", directory)
    project = Project.open(directory / "project")
    image_directory = directory / "images"
    unlabelled_ids = [row.id for row in project.predict() if row.labelled_by == "model"]
    (image_directory / project.labels()[0].id).rename(image_directory / "renamed.png")
    (image_directory / unlabelled_ids[0]).unlink()
    make_image(0).save(image_directory / unlabelled_ids[1])
    os.utime(image_directory / unlabelled_ids[2], (1, 1))
    (project.folder / "start.safetensors").unlink()


@pytest.mark.parametrize("are_files_read_only", [True, False])
def test_read_only_project_reads_like_writable_one_and_rejects_writes(cli, tmp_path, monkeypatch, are_files_read_only):
    read_only_copy = tmp_path / "read-only"
    copy_project_with_changed_images(read_only_copy)
    writable_copy = shutil.copytree(read_only_copy, tmp_path / "writable")
    project_directory = read_only_copy / "project"
    if are_files_read_only:
        for path in project_directory.iterdir():
            path.chmod(0o555)
    project_directory.chmod(0o555)
    expected_contents = read_directory_contents(project_directory)
    results = run_unprivileged(read_only_copy, READ_COMMANDS + WRITE_COMMANDS)
    project_directory.chmod(0o755)

    assert read_directory_contents(project_directory) == expected_contents
    expected_errors = [None] * len(READ_COMMANDS) + ["ReadOnlyError"] * len(WRITE_COMMANDS)
    assert [result["error"] for result in results] == expected_errors
    status = json.loads(results[0]["output"])
    assert (status["missing"], status["changed"]) == (1, 1)
    assert "renamed.png" in {row["id"] for row in read_rows(read_only_copy / "labels.csv")}

    monkeypatch.chdir(writable_copy)
    for command, result in zip(READ_COMMANDS, results, strict=False):
        assert result["output"] == cli(*command.split()).replace(str(writable_copy), str(read_only_copy))
    assert read_rows(read_only_copy / "pool.csv") == read_rows(writable_copy / "pool.csv")
