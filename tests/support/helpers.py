"""Synthetic data, and shortcuts for driving a project."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from acclimate.core.model import Linear, Model
from acclimate.core.task import Task
from acclimate.strategies.candidates import Candidates

# A real pretrained network and an input size at which it is fast enough to run hundreds of times.
BACKBONE = "resnet18.a1_in1k"
SIZE = 32
FIXTURES = Path(__file__).parents[1] / "fixtures"


def make_shifted_blobs(seed=0, class_count=4, embedding_dim=16, count_per_class=50, noise=0.5):
    """Return (x, y) of a source, and of a target whose class means are shifted enough to confuse a source model."""
    rng = np.random.default_rng(seed)
    source_means = rng.normal(size=(class_count, embedding_dim))
    labels = rng.permutation(np.repeat(np.arange(class_count), count_per_class))
    target_means = 0.45 * source_means + 0.4 * np.roll(source_means, 1, axis=0)
    target_means += rng.normal(size=source_means.shape) * 0.8
    return [
        ((means[labels] + noise * rng.normal(size=(len(labels), embedding_dim))).astype(np.float32), labels)
        for means in (source_means, target_means)
    ]


def make_random_candidates(seed=0, pool_size=60, class_count=5, embedding_dim=8, labelled=(), scale=1.0, round=1):
    """Return a strategy's input for random embeddings and a random head, whose weights are multiplied by `scale`."""
    rng = np.random.default_rng(seed)
    source, pool, weight = (
        rng.normal(size=(row_count, embedding_dim)).astype(np.float32) for row_count in (40, pool_size, class_count)
    )
    labelled = np.array(labelled, np.int64)
    task = Task(source, np.arange(40) % class_count, pool, labelled, labelled % class_count, class_count)
    model = Model(Linear(scale * weight, rng.normal(size=class_count).astype(np.float32)))
    return Candidates(task, model, task.unlabelled(), round)


def make_image(seed, size=(48, 40)):
    """Return a smooth random RGB image of (width, height) pixels."""
    noise = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)


def label_batch(project, true_labels, n=10, strategy="default"):
    project.add_labels({item.id: true_labels[item.id] for item in project.select(n, strategy)})


def label_audit(project, true_labels, n=40):
    """Draw `n` audit items, label them, and return their labels by id."""
    labels = {item.id: true_labels[item.id] for item in project.audit(n)}
    project.add_labels(labels)
    return labels


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def get_active_labels(project):
    return sorted((record.id, record.label) for record in project.labels())


def read_directory_contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}
