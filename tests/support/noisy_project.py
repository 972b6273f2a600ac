"""A project of embeddings whose model makes errors, with a large test set that gives its true accuracy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from acclimate import Project
from support.helpers import make_shifted_blobs


@dataclass
class NoisyTask:
    """`directory` has source.npz, pool.npz (ids 0 to 399), later.npz (ids 400 to 599) and the labelled test.npz."""

    project: Project
    true_labels: dict[str, str]
    directory: Path

    def measure_accuracy(self, project=None):
        """Return the accuracy on test.npz of `project`, which defaults to this task's."""
        return (project or self.project).evaluate(self.directory / "test.npz").accuracy


@pytest.fixture
def noisy_task(tmp_path):
    (source, source_labels), (target, target_labels) = make_shifted_blobs(class_count=6, count_per_class=500, noise=1.3)
    np.savez(tmp_path / "source.npz", x=source[:600], y=source_labels[:600])
    np.savez(tmp_path / "pool.npz", x=target[:400])
    np.savez(tmp_path / "later.npz", x=target[400:600], ids=np.arange(400, 600))
    np.savez(tmp_path / "test.npz", x=target[600:], y=target_labels[600:])
    project = Project.create(tmp_path / "project", tmp_path / "source.npz", tmp_path / "pool.npz")
    return NoisyTask(project, {str(index): str(label) for index, label in enumerate(target_labels[:600])}, tmp_path)
