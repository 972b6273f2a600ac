"""A project survives killed processes and a full disk."""

import resource
import signal
from contextlib import contextmanager

import pytest
from support import faults
from support.helpers import get_active_labels, label_batch, write_rows

from acclimate import AcclimateError, Project

FILE_SIZE_LIMITS = [300 * 4**exponent for exponent in range(8)]


def test_killed_process_loses_no_acknowledged_label(tmp_path):
    kill_counts = faults.run_kills(tmp_path, 15)  # It checks the project after each kill.
    assert sum(kill_counts[step] for step in faults.STEPS) == 15


@contextmanager
def limit_file_size(max_bytes):
    """Make every write fail that would grow a file past `max_bytes`, as on a full disk."""
    previous_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
        signal.signal(signal.SIGXFSZ, previous_handler)


@pytest.mark.parametrize("step", ["create", "import", "train", "export"])
def test_full_disk_leaves_project_usable_and_no_partial_output(project, blobs, tmp_path, step):
    source_file, target_file, true_labels = blobs
    label_batch(project, true_labels)
    write_rows(tmp_path / "all.csv", [{"id": item_id, "label": label} for item_id, label in true_labels.items()])
    if step == "export":
        project.export(tmp_path / "earlier")  # It imports the exporter's modules, which may write bytecode files.
    output_directory = tmp_path / "new"
    operations = {
        "create": lambda: Project.create(output_directory, source_file, target_file),
        "import": lambda: project.import_labels(tmp_path / "all.csv"),
        "train": project.train,
        "export": lambda: project.export(output_directory),
    }
    expected_labels = get_active_labels(project)
    failure_count = 0
    for max_bytes in FILE_SIZE_LIMITS:
        try:
            with limit_file_size(max_bytes):
                operations[step]()
            break
        except AcclimateError, OSError:
            failure_count += 1
        assert get_active_labels(Project.open(project.folder)) == expected_labels
        assert not output_directory.exists()
    assert 0 < failure_count < len(FILE_SIZE_LIMITS)
    assert len(project.predict()) == len(true_labels)
    assert not list(tmp_path.rglob(".draft*"))
