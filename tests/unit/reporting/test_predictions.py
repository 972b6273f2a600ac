from dataclasses import replace

import numpy as np

from acclimate.metrics.intervals import Interval
from acclimate.prediction.evaluation import Evaluation
from acclimate.reporting.predictions import MAX_MATRIX_CLASSES, format_evaluation


def make_evaluation(confusion):
    classes = [f"class-{index}" for index in range(len(confusion))]
    recall = dict(zip(classes, confusion.diagonal() / confusion.sum(1), strict=True))
    return Evaluation(
        accuracy=0.8,
        low=0.7,
        high=0.9,
        count=int(confusion.sum()),
        recall=recall,
        classes=classes,
        unknown=[],
        confusion=confusion.tolist(),
        balanced=Interval(0.75, 0.6, 0.85),
        trained_on=0,
        unseen=None,
    )


def test_format_evaluation_has_a_matrix_row_for_each_true_class():
    *_, first_row, second_row = format_evaluation(make_evaluation(np.array([[90, 0], [5, 5]]))).splitlines()
    assert first_row.split() == ["1", "90", ".", "100%", "class-0"]
    assert second_row.split() == ["2", "5", "5", "50%", "class-1"]


def test_format_evaluation_lists_the_largest_errors_of_many_classes():
    confusion = 10 * np.eye(MAX_MATRIX_CLASSES + 1, dtype=int)
    confusion[1, 2] = 3
    confusion[7, 4] = 6
    *_, first_row, second_row = format_evaluation(make_evaluation(confusion)).splitlines()
    assert first_row.split()[:2] == ["6", "class-7,"]
    assert first_row.endswith("class-4")
    assert second_row.split()[:2] == ["3", "class-1,"]


def test_format_evaluation_gives_the_accuracy_without_training_items():
    evaluation = replace(make_evaluation(np.array([[90, 0], [5, 5]])), trained_on=37, unseen=Interval(0.612, 0.5, 0.7))
    assert "63: 61.2%" in format_evaluation(evaluation)
