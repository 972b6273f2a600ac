"""The choice of the labels that validate a fine-tuning."""

import numpy as np

from acclimate.core.task import Task
from acclimate.finetune.validation import select_validation_labels


def test_only_label_of_a_class_is_never_held_out_without_a_source():
    pool = np.zeros((50, 8))
    labels = np.array([0] * 49 + [1])
    task = Task(pool[:0], labels[:0], pool, np.arange(50), labels, 2)
    for seed in range(20):
        validation_indices = select_validation_labels(task, seed)
        assert len(validation_indices) > 0
        assert 49 not in validation_indices
