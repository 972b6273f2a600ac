"""Create, label and audit real projects, for the benchmarks of what a project reports about its model."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from tasks import Split

from acclimate import Project
from acclimate.api.project.labelling import Item
from acclimate.numerics.arrays import Ints
from acclimate.project.training.models import get_out_of_fold
from acclimate.storage.database import DATABASE_FILE_NAME

HOLDOUT_FILE_NAME = "holdout.npz"


@contextmanager
def create_temporary_project(split: Split, seed: int) -> Iterator[Project]:
    """Yield a project on the embeddings of `split`. Its item ids are pool indices, and its class names class indices.

    The held-out embeddings are saved beside the project's directory, for `predict_holdout`.
    """
    task = split.task
    with TemporaryDirectory() as directory:
        source_file = Path(directory, "source.npz")
        pool_file = Path(directory, "pool.npz")
        np.savez(source_file, x=task.source, y=task.source_labels)
        np.savez(pool_file, x=task.pool, group=task.get_pool_groups())
        np.savez(Path(directory, HOLDOUT_FILE_NAME), x=split.holdout_embeddings)
        yield Project.create(Path(directory, "project"), source_file, pool_file, seed=seed, verbose=False)


def label_items(project: Project, items: Iterable[Item], pool_labels: Ints) -> None:
    """Add the true labels of `items` to a project from `create_temporary_project`."""
    project.add_labels({item.id: str(pool_labels[int(item.id)]) for item in items})


def predict_holdout(project: Project) -> Ints:
    """Return the class index that a project from `create_temporary_project` predicts for each held-out item."""
    predictions = project.predict(project.folder.with_name(HOLDOUT_FILE_NAME))
    return np.array([int(prediction.label) for prediction in predictions])


def get_true_class(path: str | Path) -> str:
    """Return the class of the image with this path or id, which is the name of its directory."""
    return Path(path).parent.name


def label_images(project: Project, items: Iterable[Item]) -> None:
    """Add the true labels of `items` to a project of images."""
    project.add_labels({item.id: get_true_class(item.path) for item in items})


def iterate_audit_seeds(project: Project, seed_count: int) -> Iterator[int]:
    """Yield the seeds of independent audits of one model, and restore the project's database after each."""
    get_out_of_fold(project.snapshot())  # This is cached on disk, so all the audits share one cross-validation.
    database_file = project.folder / DATABASE_FILE_NAME
    backup_file = shutil.copy(database_file, project.folder.with_name(DATABASE_FILE_NAME))
    for seed in range(seed_count):
        # The audit's random stream is replaced, because another project seed would change the model too.
        with patch("acclimate.project.evaluation.auditing.AUDIT_STREAM", seed):
            yield seed
        shutil.copy(backup_file, database_file)
