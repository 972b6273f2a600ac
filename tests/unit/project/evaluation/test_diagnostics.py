import numpy as np
import pytest
from scipy.special import softmax
from support.helpers import make_shifted_blobs

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Linear, Model
from acclimate.core.task import Task
from acclimate.metrics.cross_validation import OutOfFoldScores
from acclimate.project.evaluation.diagnostics import compute_domain_accuracy, find_confused_pairs, find_suspect_labels


def test_domain_accuracy_is_at_chance_only_without_a_shift():
    (source, _), (target, _) = make_shifted_blobs(count_per_class=300)
    assert compute_domain_accuracy(source[:600], source[600:], np.random.default_rng(0)) == pytest.approx(0.5, abs=0.07)
    assert compute_domain_accuracy(source[:600], target, np.random.default_rng(0)) > 0.8
    assert compute_domain_accuracy(source[:19], target, np.random.default_rng(0)) is None


def test_confused_pairs_are_ordered_by_expected_errors():
    logits = np.repeat([[5.0, 5, 0], [0, 5, 5], [9, -9, 0]], [4, 10, 20], axis=0)
    assert find_confused_pairs(Model(Linear(np.eye(3), np.zeros(3))), logits) == [(1, 2), (0, 1)]


def test_labels_of_a_class_that_the_model_has_not_learnt_are_not_suspect():
    indices = np.arange(54)
    labels = np.repeat([0, 1], [40, 14])
    # The model confidently misses 9 of the 14 items of class 1, and only the first item of class 0.
    logits = np.where(indices < 49, 6.0, -1)[:, None] * [1, 0]
    logits[0] = [0, 9]
    scores = ARGMAX.compute_scores(Model(Linear(np.eye(2), np.zeros(2))), logits)
    out_of_fold = OutOfFoldScores(scores, indices, softmax(logits, axis=1)[indices, labels])
    task = Task(logits, labels, logits, indices, labels, 2)
    assert [suspect.index for suspect in find_suspect_labels(task, out_of_fold)] == [0]
