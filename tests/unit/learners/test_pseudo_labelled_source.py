"""A pseudo-labelled source is kept only while it helps to predict the real labels."""

from dataclasses import replace

import numpy as np
import pytest
from support.helpers import make_shifted_blobs

from acclimate.core.task import Task
from acclimate.learners.pseudo_labelled_source import validate_pseudo_labelled_source

SOURCE_SIZE = 100
CLASS_COUNT = 10


def make_task(label_count, has_correct_pseudo_labels):
    _, (pool, true_labels) = make_shifted_blobs(class_count=CLASS_COUNT, embedding_dim=32, noise=1)
    pseudo_labels = true_labels[:SOURCE_SIZE]
    if not has_correct_pseudo_labels:
        pseudo_labels = (pseudo_labels + 1) % CLASS_COUNT
    labelled_indices = np.arange(SOURCE_SIZE, SOURCE_SIZE + label_count)
    task = Task(pool[:SOURCE_SIZE], pseudo_labels, pool, labelled_indices, true_labels[labelled_indices], CLASS_COUNT)
    return replace(task, is_source_pseudo_labelled=True)


@pytest.mark.parametrize(
    ("label_count", "has_correct_pseudo_labels", "expected_source_size"),
    [
        (0, True, SOURCE_SIZE),
        (0, False, SOURCE_SIZE),
        (20, True, SOURCE_SIZE),
        (20, False, 0),
        (80, True, 0),
        (80, False, 0),
    ],
)
def test_source_is_kept_only_while_it_helps(label_count, has_correct_pseudo_labels, expected_source_size):
    task = make_task(label_count, has_correct_pseudo_labels)
    assert len(validate_pseudo_labelled_source(task).source) == expected_source_size


def test_correct_source_is_kept_if_labels_cover_few_classes():
    task = make_task(20, has_correct_pseudo_labels=True)
    two_class_task = task.drop_labels(np.flatnonzero(task.labels > 1))
    assert len(validate_pseudo_labelled_source(two_class_task).source) == SOURCE_SIZE
