import warnings

import numpy as np
import pytest

from acclimate.core.decision_rules import Predictions
from acclimate.prediction.evaluation import LabelledPredictions, Mistake

RESULTS = LabelledPredictions(
    ids=list("abcde"),
    classes=["ant", "bee", "cat"],
    model_class_count=2,
    true_labels=np.array([0, 0, 1, 1, 2]),
    predictions=Predictions(np.array([0, 1, 1, 1, 0]), np.array([0.9, 0.6, 0.7, 0.8, 0.95])),
    is_trained_on=np.array([True, False, True, False, False]),
)


def test_evaluate_counts_an_unknown_class_as_wrong():
    evaluation = RESULTS.evaluate()
    assert evaluation.accuracy == 0.6
    assert evaluation.confusion == [[1, 1, 0], [0, 2, 0], [1, 0, 0]]
    assert evaluation.recall == {"ant": 0.5, "bee": 1, "cat": 0}
    assert evaluation.balanced.value == 0.5
    assert evaluation.unknown == ["cat"]
    assert evaluation.trained_on == 2
    assert evaluation.unseen.value == pytest.approx(1 / 3)


def test_evaluate_accepts_one_item_per_class_without_warnings():
    labels = np.arange(40)
    names = list(map(str, labels))
    with warnings.catch_warnings(action="error", category=UserWarning):
        evaluation = LabelledPredictions(names, names, 40, labels, Predictions(labels, np.ones(40))).evaluate()
    assert evaluation.accuracy == 1


def test_mistakes_are_sorted_by_confidence():
    assert RESULTS.list_mistakes() == [Mistake("e", "cat", "ant", 0.95), Mistake("b", "ant", "bee", 0.6)]
