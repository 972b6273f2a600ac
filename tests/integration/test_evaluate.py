"""`evaluate` and `mistakes` on labelled data and on the audit."""

import json
from statistics import mean

import numpy as np
import pytest
from support.helpers import label_batch, read_rows


def test_evaluate_counts_confusion_matrix_with_unknown_class(cli, noisy_task):
    labels = [noisy_task.true_labels[str(index)] for index in range(400, 599)] + ["new"]
    np.savez("labelled.npz", x=np.load("later.npz")["x"], y=labels)
    expected_confusion = np.zeros((7, 7), int)
    for row, label in zip(noisy_task.project.predict("labelled.npz"), labels, strict=True):
        expected_confusion[6 if label == "new" else int(label), int(row.label)] += 1

    evaluation = json.loads(cli("evaluate", "project", "labelled.npz", "--json"))
    assert evaluation["confusion"] == expected_confusion.tolist()
    assert evaluation["accuracy"] == expected_confusion.trace() / 200
    assert evaluation["unknown"] == ["new"]
    assert "Confusion matrix" in cli("evaluate", "project", "labelled.npz")


def test_evaluate_reports_training_items(cli, noisy_task):
    project = noisy_task.project
    true_labels = noisy_task.true_labels
    label_batch(project, true_labels, 30)
    np.savez("labelled.npz", x=np.load("pool.npz")["x"], y=[true_labels[str(index)] for index in range(400)])
    unseen_accuracy = mean(row.label == true_labels[row.id] for row in project.predict() if row.labelled_by == "model")

    evaluation = project.evaluate("labelled.npz")
    assert evaluation.trained_on == 30
    assert evaluation.unseen.value == pytest.approx(unseen_accuracy)
    assert project.evaluate("source.npz").trained_on == 600
    assert project.evaluate("test.npz").trained_on == 0
    assert "trained on" in cli("evaluate", "project", "labelled.npz")
    assert "trained on" not in cli("evaluate", "project", "test.npz")


def test_mistakes_lists_misclassified_audit_items(cli, noisy_task):
    project = noisy_task.project
    predictions = {row.id: row.label for row in project.predict()}
    audit_labels = {item.id: noisy_task.true_labels[item.id] for item in project.audit(50)}
    audit_labels |= dict.fromkeys(list(audit_labels)[:3], "(none of these)")
    project.add_labels(audit_labels)
    expected = {
        (item_id, label, predictions[item_id])
        for item_id, label in audit_labels.items()
        if label != predictions[item_id]
    }
    cli("mistakes", "project", "--out", "mistakes.csv")
    assert {(row["id"], row["label"], row["prediction"]) for row in read_rows("mistakes.csv")} == expected


def test_mistakes_on_labelled_data_are_sorted_by_confidence(cli, noisy_task):
    cli("mistakes", "project", "test.npz", "--out", "mistakes.csv")
    confidences = [float(row["confidence"]) for row in read_rows("mistakes.csv")]
    assert confidences == sorted(confidences, reverse=True)
    assert 1 - len(confidences) / 2400 == pytest.approx(noisy_task.measure_accuracy())
