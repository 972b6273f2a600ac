"""The commands that should be fast load no slow library."""

import subprocess
import sys

from support.helpers import label_audit

SLOW_LIBRARIES = {"torch", "sklearn", "matplotlib", "fastapi"}


def list_imported_modules(directory, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "acclimate", *arguments]
    log = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in modules
    return modules


def test_help_status_and_select_load_no_slow_library(project, blobs, tmp_path):
    label_audit(project, blobs[2])
    assert project.estimate().threshold  # The model and its cross-validation are now stored.
    assert not list_imported_modules(tmp_path, "--help") & {*SLOW_LIBRARIES, "scipy"}
    assert not list_imported_modules(tmp_path, "status", "project") & {*SLOW_LIBRARIES, "scipy"}
    assert not list_imported_modules(tmp_path, "select", "project", "--out", "batch.csv") & SLOW_LIBRARIES
