"""Commands that run at the same time share a project and the embedding cache."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.helpers import BACKBONE, SIZE, get_active_labels, write_rows

IMPORT_COUNT = 3


def test_concurrent_commands_lose_no_label_and_agree_on_embeddings(project, blobs, digits, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    labels = list(blobs[2].items())[:60]
    commands = [["embed", digits[1], "--backbone", BACKBONE, "--size", SIZE, "--out", f"{stem}.npz"] for stem in "ab"]
    for index in range(IMPORT_COUNT):
        rows = [{"id": item_id, "label": label} for item_id, label in labels[index::IMPORT_COUNT]]
        write_rows(tmp_path / f"{index}.csv", rows)
        commands.append(["import", "project", f"{index}.csv"])
    commands += [["train", "project"], ["train", "project"]]

    def run_command(arguments):
        subprocess.run([sys.executable, "-m", "acclimate", *map(str, arguments)], cwd=tmp_path, check=True)

    with ThreadPoolExecutor(len(commands)) as executor:
        list(executor.map(run_command, commands))
    assert get_active_labels(project) == sorted(labels)
    assert project.train().labels == len(labels)
    np.testing.assert_allclose(np.load(tmp_path / "a.npz")["x"], np.load(tmp_path / "b.npz")["x"], atol=0.1)
