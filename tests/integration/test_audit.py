"""Audits give an unbiased accuracy estimate, and never train the model."""

import json
from statistics import mean

import numpy as np
import pytest
from scipy.stats import binomtest
from support.helpers import label_audit, label_batch, make_shifted_blobs, read_rows, write_rows

from acclimate import DataPath, Project
from acclimate.errors.evaluation import AuditOutdatedError, AuditRequiredError, BaselineFileError
from acclimate.labelling.session import AnnotationSession


def measure_unlabelled_accuracy(project, true_labels):
    """Return the naive estimate: the accuracy on the pool items that have no label."""
    return mean(row.label == true_labels[row.id] for row in project.predict() if row.labelled_by == "model")


def test_estimate_requires_ten_audit_labels(cli, project, blobs):
    with pytest.raises(AuditRequiredError) as no_audit:
        project.estimate()
    assert no_audit.value.annotation_count == 0
    assert "acclimate audit project" in cli("estimate", "project", fails=True)
    assert project.status().estimate is None

    project.add_labels({item.id: blobs[2][item.id] for item in project.audit(20)[:9]})
    with pytest.raises(AuditRequiredError) as too_few:
        project.estimate()
    assert (too_few.value.annotation_count, too_few.value.required_count) == (9, 10)


def test_audit_of_whole_pool_gives_wilson_interval(noisy_task):
    project = noisy_task.project
    correct_count = sum(row.label == noisy_task.true_labels[row.id] for row in project.predict())
    label_audit(project, noisy_task.true_labels, 1000)
    estimate = project.estimate()
    expected_bounds = binomtest(correct_count, 400).proportion_ci(method="wilson")
    assert (estimate.population, estimate.answers, estimate.mistakes) == (400, 400, 400 - correct_count)
    assert (estimate.accuracy, estimate.low, estimate.high) == pytest.approx((correct_count / 400, *expected_bounds))


def test_estimate_is_unbiased_after_hard_items_are_labelled(noisy_task):
    project = noisy_task.project
    for _ in range(4):
        label_batch(project, noisy_task.true_labels, 60)
    naive_accuracy = measure_unlabelled_accuracy(project, noisy_task.true_labels)
    label_audit(project, noisy_task.true_labels, 100)
    estimate = project.estimate()
    assert estimate.labels == 240
    assert estimate.low < noisy_task.measure_accuracy() < estimate.high
    assert estimate.accuracy < naive_accuracy - 0.04


def test_estimate_is_unbiased_with_grouped_near_duplicates(tmp_path):
    (source, source_labels), (target, target_labels) = make_shifted_blobs(
        count_per_class=300, embedding_dim=128, noise=5
    )
    bursts = np.arange(100).repeat(6)
    frames = target[bursts] + np.random.default_rng(0).normal(0, 0.2, (600, 128))
    np.savez(tmp_path / "source.npz", x=source[:200], y=source_labels[:200])
    np.savez(tmp_path / "pool.npz", x=frames, burst=bursts)
    np.savez(tmp_path / "test.npz", x=target[100:], y=target_labels[100:])
    pool = DataPath(tmp_path / "pool.npz", group_column="Burst")
    project = Project.create(tmp_path / "project", tmp_path / "source.npz", pool)
    true_labels = {str(index): str(label) for index, label in enumerate(target_labels[bursts])}
    label_batch(project, true_labels, 90)
    naive_accuracy = measure_unlabelled_accuracy(project, true_labels)
    label_audit(project, true_labels, 100)
    estimate = project.estimate()
    assert estimate.low < project.evaluate(tmp_path / "test.npz").accuracy < estimate.high < naive_accuracy


def test_fully_labelled_pool_needs_no_audit(noisy_task):
    project = noisy_task.project
    project.add_labels({str(index): noisy_task.true_labels[str(index)] for index in range(400)})
    assert project.status().advice.action == "train"
    estimate = project.estimate()
    assert estimate.answers == 0
    assert estimate.low < noisy_task.measure_accuracy() < estimate.high


def test_pool_with_one_group_is_cross_validated_by_item(noisy_task, tmp_path):
    np.savez(tmp_path / "grouped.npz", x=np.load(tmp_path / "pool.npz")["x"], group=["camera"] * 400)
    project = Project.create(tmp_path / "grouped", tmp_path / "source.npz", tmp_path / "grouped.npz")
    label_batch(project, noisy_task.true_labels, 100)
    label_audit(project, noisy_task.true_labels, 150)
    estimate = project.estimate()
    assert estimate.low < noisy_task.measure_accuracy(project) < estimate.high


def test_audit_labels_are_not_trained_on_or_selected(noisy_task, tmp_path):
    project = noisy_task.project
    predictions = project.predict(tmp_path / "pool.npz")
    audit_labels = label_audit(project, dict.fromkeys(noisy_task.true_labels, "0"), 60)
    assert project.predict(tmp_path / "pool.npz") == predictions
    selected_ids = {item.id for item in project.select(50)}
    assert len(selected_ids) == 50
    assert selected_ids.isdisjoint(audit_labels)
    status = project.status()
    assert (status.labelled, status.audited) == (0, 60)


def test_early_audit_estimates_later_models(noisy_task, tmp_path):
    test_set = np.load(tmp_path / "test.npz")
    errors = []
    covered_count = 0
    for seed in range(8):
        rows = slice(300 * seed, 300 * seed + 300)
        np.savez(tmp_path / "shard.npz", x=test_set["x"][rows])
        true_labels = {str(index): str(label) for index, label in enumerate(test_set["y"][rows])}
        project = Project.create(tmp_path / str(seed), tmp_path / "source.npz", tmp_path / "shard.npz", seed=seed)
        label_audit(project, true_labels, 100)
        for _ in range(2):
            label_batch(project, true_labels, 30)
        estimate = project.estimate()
        true_accuracy = noisy_task.measure_accuracy(project)
        errors.append(estimate.accuracy - true_accuracy)
        covered_count += estimate.low <= true_accuracy <= estimate.high
    assert abs(mean(errors)) < 0.04
    assert covered_count >= 7


def test_add_withdraws_estimate_until_audit_is_extended(noisy_task, tmp_path):
    project = noisy_task.project
    label_batch(project, noisy_task.true_labels, 60)
    label_audit(project, noisy_task.true_labels, 80)
    assert len(project.add(tmp_path / "later.npz")) == 200
    assert project.add(tmp_path / "later.npz") == []
    with pytest.raises(AuditOutdatedError) as raised:
        project.estimate()
    assert raised.value.uncovered_count == 200

    new_audit_ids = label_audit(project, noisy_task.true_labels, 40)
    assert sum(int(item_id) >= 400 for item_id in new_audit_ids) > 25
    estimate = project.estimate()
    assert estimate.population == 600
    assert estimate.low < noisy_task.measure_accuracy() < estimate.high


def test_interval_allows_for_skipped_errors(noisy_task):
    project = noisy_task.project
    annotations = {
        row.id: row.label if row.label == noisy_task.true_labels[row.id] else "(skip)" for row in project.predict()
    }
    label_audit(project, annotations, 100)
    estimate = project.estimate()
    assert estimate.unanswered > 0
    assert estimate.low < noisy_task.measure_accuracy()


def test_estimate_is_unbiased_after_user_labels_the_errors(noisy_task):
    project = noisy_task.project
    true_labels = noisy_task.true_labels
    label_batch(project, true_labels, 30)
    audit_labels = label_audit(project, true_labels, 150)
    error_ids = {row.id for row in project.predict() if row.label != true_labels[row.id]} - audit_labels.keys()
    project.add_labels({item_id: true_labels[item_id] for item_id in sorted(error_ids, key=int)})
    estimate = project.estimate()
    assert estimate.low <= noisy_task.measure_accuracy() <= estimate.high


def test_estimate_compares_with_baseline_table(cli, noisy_task):
    project = noisy_task.project
    true_labels = noisy_task.true_labels
    for _ in range(3):
        label_batch(project, true_labels, 30)
    cli("audit", "project", "-n", 100, "--out", "audit.csv")
    write_rows("audit.csv", [row | {"label": true_labels[row["id"]]} for row in read_rows("audit.csv")])
    cli("import", "project", "audit.csv")
    write_rows("today.csv", [{"id": item_id, "prediction": "0"} for item_id in true_labels])

    estimate = json.loads(cli("estimate", "project", "--baseline", "today.csv", "--json"))
    comparison = estimate["comparison"]
    assert comparison["gain"]["value"] == pytest.approx(estimate["accuracy"] - comparison["accuracy_before"])
    assert comparison["gain"]["low"] > 0
    assert "today.csv" in cli("estimate", "project", "--baseline", "today.csv")
    assert json.loads(cli("status", "project", "--json"))["estimate"]["accuracy"] == estimate["accuracy"]


def test_estimate_rejects_invalid_baseline_table(project, blobs, tmp_path):
    audit_ids = list(label_audit(project, blobs[2], 20))
    valid_rows = [{"id": item_id, "label": "ant", "labelled_by": "model"} for item_id in audit_ids]
    expected_line_and_rows = [
        (None, valid_rows[1:]),
        (2, [valid_rows[0] | {"label": "emu"}, *valid_rows[1:]]),
        (2, [valid_rows[0] | {"labelled_by": "person"}, *valid_rows[1:]]),
        (3, [valid_rows[0] | {"label": "bee"}, *valid_rows]),
    ]
    for expected_line, rows in expected_line_and_rows:
        write_rows(tmp_path / "baseline.csv", rows)
        with pytest.raises(BaselineFileError) as raised:
            project.estimate(tmp_path / "baseline.csv")
        assert (raised.value.path, raised.value.line) == (tmp_path / "baseline.csv", expected_line)


def test_audit_items_have_no_suggestions(cli, image_project, tmp_path):
    cli("audit", image_project.folder, "-n", 12, "--format", "label-studio", "--out", "audit.json")
    assert [list(task) for task in json.loads((tmp_path / "audit.json").read_text())] == [["data"]] * 12
    leased_items = AnnotationSession(image_project).lease_items("tab", 12).items
    assert [item.suggestions for item in leased_items] == [[]] * 12


def test_blind_reannotation_exposes_label_errors(cli, project, blobs):
    true_labels = blobs[2]
    for _ in range(2):
        label_batch(project, true_labels)
    audit_labels = {item.id: true_labels[item.id] for item in project.audit(100)}
    wrong_labels = {item_id: "bee" if label == "ant" else "ant" for item_id, label in list(audit_labels.items())[:12]}
    project.add_labels(audit_labels | wrong_labels)
    assert project.estimate().high < 0.96

    cli("audit", "project", "--again", "-n", 30, "--out", "second.csv")
    rows = read_rows("second.csv")
    assert len(rows) == 30
    assert wrong_labels.keys() < {row["id"] for row in rows} <= audit_labels.keys()
    assert not any(row["label"] for row in rows)
    write_rows("second.csv", [row | {"label": true_labels[row["id"]]} for row in rows])
    assert set(project.import_labels("second.csv").conflicts) == wrong_labels.keys()
    assert project.estimate().high > 0.96
