"""Goals of recall and accuracy, and estimates by metadata column, on synthetic defect data."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.cli import get_cli_error
from support.exports import open_onnx
from support.helpers import label_audit, label_batch, read_directory_contents, read_rows, write_rows

import acclimate
from acclimate import Project
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import MissingColumnError
from acclimate.errors.project import UnknownClassError, UnknownMetadataColumnError
from acclimate.project.training.state import load_grouped_task
from acclimate.reporting.estimate import describe_verdict

GOOD = "good"
DEFECT = "bad_*one*"  # The model card must escape it.
CLASS_NAMES = np.array([GOOD, DEFECT])


def create_defect_project(directory, prevalence, separation, pool_size=1000, seed=0):
    """Return a project and the pool's true labels, and write test.npz, of which a quarter are defects.

    Args:
        directory: Where to write the data and the project.
        prevalence: The fraction of defects in the pool.
        separation: The distance between the class means in the source, in standard deviations.
        pool_size: The number of pool items.
        seed: The seed of the data and of the project.
    """
    rng = np.random.default_rng(seed)

    def draw_items(item_count, defect_fraction, shift):
        is_defect = rng.random(item_count) < defect_fraction
        embeddings = rng.normal(size=(item_count, 24)) + shift
        embeddings[:, :2] += np.outer(is_defect, [separation, shift * separation])
        return {"x": embeddings, "y": CLASS_NAMES[is_defect.astype(int)]}

    pool = draw_items(pool_size, prevalence, 1)
    np.savez(directory / "source.npz", **draw_items(400, 0.5, 0))
    np.savez(directory / "pool.npz", **pool)
    np.savez(directory / "test.npz", **draw_items(4000, 0.25, 1))
    project = Project.create(directory / f"project-{seed}", directory / "source.npz", directory / "pool.npz", seed=seed)
    return project, {str(index): label for index, label in enumerate(pool["y"].tolist())}


def label_and_estimate(project, true_labels, audit_size=150):
    for _ in range(3):
        label_batch(project, true_labels, 30)
    label_audit(project, true_labels, audit_size)
    return project.estimate()


def test_threshold_reaches_the_recall_on_new_items(tmp_path):
    test_recalls = []
    is_covered = []
    for seed in range(6):
        project, true_labels = create_defect_project(tmp_path, 0.08, 1.6, seed=seed)
        project.set_goal(catch=DEFECT, recall=0.9)
        estimate = label_and_estimate(project, true_labels).catch
        test_recall = project.evaluate(tmp_path / "test.npz").recall
        test_recalls.append(test_recall[DEFECT])
        is_covered.append(estimate.recall.low <= test_recall[DEFECT] <= estimate.recall.high)
        is_covered.append(estimate.false_alarms.low <= 1 - test_recall[GOOD] <= estimate.false_alarms.high)
    assert 0.87 < np.mean(test_recalls) < 0.96
    assert sum(is_covered) >= 10
    project.set_goal()
    assert project.evaluate(tmp_path / "test.npz").recall[DEFECT] < 0.8


def test_recall_exceeds_the_goal_when_that_adds_no_false_positives(tmp_path):
    project, true_labels = create_defect_project(tmp_path, 0.2, 8)
    project.set_goal(catch=DEFECT, recall=0.7)
    assert label_and_estimate(project, true_labels).verdict == "met"
    assert project.status().advice.action == "stop"
    assert min(project.evaluate(tmp_path / "test.npz").recall.values()) > 0.98


def test_positive_class_without_examples_is_never_predicted(project):
    project.add_class("scratch")
    project.set_goal(catch="scratch")
    assert "scratch" not in {prediction.label for prediction in project.predict()}
    assert len(project.select(10)) == 10


def test_selection_favours_the_positive_class(tmp_path):
    def count_selected_defects(directory, positive_class):
        directory.mkdir()
        project, true_labels = create_defect_project(directory, 0.04, 2.5, 2000)
        project.set_goal(catch=positive_class)
        for _ in range(3):
            label_batch(project, true_labels, 20)
        return project.counts().labelled_by_class[DEFECT]

    assert count_selected_defects(tmp_path / "goal", DEFECT) > 1.5 * count_selected_defects(tmp_path / "none", None)


def test_export_applies_the_threshold_of_the_project(cli, tmp_path):
    project, true_labels = create_defect_project(tmp_path, 0.08, 1.6)
    assert "about 62 " in cli("goal", project.folder, "--catch", DEFECT.upper(), "--recall", 0.9)
    label_and_estimate(project, true_labels)
    project.rename_class(DEFECT, "<b>scrap</b>")
    project.export("model")
    predictions = project.predict("test.npz")
    labels = [prediction.label for prediction in predictions]
    assert acclimate.load("model").predict("test.npz") == predictions
    assert min(prediction.confidence for prediction in predictions) < 0.3

    positive_count = labels.count("<b>scrap</b>")
    assert acclimate.Export("model").write_predictions("python.csv", "test.npz").positive_count == positive_count
    assert f"{positive_count:,} " in cli("predict", "model", "test.npz", "--out", "command.csv")

    model_card = Path("model/README.md").read_text()
    assert r"'\<b\>scrap\</b\>'" in model_card
    assert "- False positive rate:" in model_card

    (scores,) = open_onnx("model/model.onnx").run(None, {"input": np.load("test.npz")["x"].astype(np.float32)})
    class_names = np.array(json.loads(Path("model/model.json").read_text())["classes"])
    assert np.mean(class_names[scores.argmax(1)] == labels) > 0.999


def test_baseline_table_is_compared_at_its_own_recall(cli, tmp_path):
    project, true_labels = create_defect_project(tmp_path, 0.1, 3)
    project.set_goal(catch=DEFECT)
    label_and_estimate(project, true_labels)
    write_rows("coin.csv", [{"id": item_id, "prediction": CLASS_NAMES[int(item_id) % 2]} for item_id in true_labels])
    comparison = project.estimate("coin.csv").comparison.catch
    assert comparison.recall == pytest.approx(0.5, abs=0.2)
    assert comparison.false_alarms_before == pytest.approx(0.5, abs=0.12)
    assert comparison.fewer.low > 0.3
    assert "Fewer false positives than coin.csv" in cli("estimate", project.folder, "--baseline", "coin.csv")


def test_missed_class_is_the_verdict_of_every_report(cli, tmp_path):
    project, true_labels = create_defect_project(tmp_path, 0.08, 0.7)
    project.add_labels(dict(list(true_labels.items())[:400]))
    project.train("linear")
    label_audit(project, true_labels, 300)
    estimate = project.estimate()
    evaluation = project.evaluate("test.npz")
    assert evaluation.recall[DEFECT] < 0.5
    assert estimate.missed == [DEFECT]
    assert estimate.balanced.value == pytest.approx(evaluation.balanced.value, abs=0.05)
    assert not estimate.commonest.is_beaten
    assert estimate.commonest.accuracy == pytest.approx(0.92, abs=0.03)
    assert project.status(error_rate=0.3).advice.action == "label"

    verdict_prefix, class_name, _ = describe_verdict(estimate).split("'")
    assert class_name == DEFECT
    project.report("report.html")
    project.export("model")
    texts = [cli("status", project.folder), cli("estimate", project.folder)]
    texts += [Path(file).read_text(encoding="utf-8") for file in ("report.html", "model/README.md")]
    for text in texts:
        assert verdict_prefix in text
        assert "Majority baseline" in text
        assert "Balanced accuracy" in text


def test_unmeasured_class_prevents_the_advice_to_stop(tmp_path):
    project, true_labels = create_defect_project(tmp_path, 0.003, 1)
    estimate = label_and_estimate(project, true_labels, 100)
    assert estimate.low > 0.9
    assert estimate.unmeasured == [DEFECT]
    assert estimate.balanced.low < 0.6
    advice = project.status().advice
    assert advice.action == "audit"
    assert DEFECT in advice.reason


def test_accuracy_goal_decides_verdict_and_advice(tmp_path):
    project, true_labels = create_defect_project(tmp_path, 0.5, 1.5)
    label_audit(project, true_labels, 150)
    project.set_goal(accuracy=0.6)
    assert (project.estimate().verdict, project.status().advice.action) == ("met", "stop")
    project.set_goal(accuracy=0.999)
    assert (project.estimate().verdict, project.status().advice.action) == ("missed", "label")


def test_invalid_goal_changes_nothing(cli, project):
    project.set_goal(accuracy=0.8)
    expected_contents = read_directory_contents(project.folder)
    assert isinstance(get_cli_error("goal", "project", "--catch", "bea"), UnknownClassError)
    parameters_by_options = {
        "--catch bee --recall 90": "recall",
        "--catch bee --recall nan": "recall",
        "--recall 0.9": "recall",
        "--accuracy 1": "accuracy",
        "--catch bee --accuracy 0.9": "accuracy",
        "--clear --accuracy 0.9": "clear",
    }
    for options, parameter in parameters_by_options.items():
        error = get_cli_error("goal", "project", *options.split())
        assert isinstance(error, InvalidArgumentError), options
        assert error.parameter == parameter, options
    assert read_directory_contents(project.folder) == expected_contents
    assert "80%" in cli("goal", "project")


def test_goal_follows_a_merged_class_and_can_be_cleared(cli, project):
    project.set_goal(catch="bee")
    project.merge_classes("bee", "dog")
    assert (project.goal.catch, project.goal.recall) == ("dog", 0.9)
    cli("goal", "project", "--clear")
    assert project.goal is None


def test_estimate_by_column_covers_the_accuracy_of_each_value(cli, tmp_path):
    _, true_labels = create_defect_project(tmp_path, 0.5, 3)
    pool = dict(np.load("pool.npz"))
    is_north = np.arange(1000) % 2 == 0
    pool["x"][is_north] += np.random.default_rng(0).normal(0, 4, (500, 24))
    sites = np.where(is_north, "North", "south").astype("U9")
    sites[:20:2] = "NORTH "
    np.savez("sites.npz", **pool, site=sites, notes=np.array([{}] * 1000))
    assert "'site'" in cli("init", "p", "--source", "source.npz", "--target", "sites.npz")
    project = Project.open("p")
    assert project.counts().columns == ["site"]
    is_correct = np.array([prediction.label == true_labels[prediction.id] for prediction in project.predict()])
    label_audit(project, true_labels, 250)

    intervals = project.estimate(by="Site").by
    assert list(intervals) == ["North", "south"]
    assert intervals["North"].high < intervals["south"].value
    for site, is_member in {"North": is_north, "south": ~is_north}.items():
        assert intervals[site].low < is_correct[is_member].mean() < intervals[site].high
    assert "North" in cli("estimate", "p", "--by", "site")
    with pytest.raises(UnknownMetadataColumnError, match="'site'") as raised:
        project.estimate(by="y")
    assert raised.value.column_name == "y"


def test_table_columns_are_kept_and_one_can_define_the_groups(cli, image_export, digits):
    _, image_directory, true_labels = digits
    first_rows = []
    later_rows = []
    for index, (item_id, label) in enumerate(true_labels.items()):
        path = image_directory / item_id
        if index < 40:
            first_rows.append({"Path": path, "Label": label, "Patient ID": index // 4, "site": "ab"[index % 2]})
        else:
            later_rows.append({"path": path, "patient_id": index // 4, "SITE": "c"})
    write_rows("first.csv", first_rows)
    write_rows("later.csv", later_rows)

    init_arguments = ["init", "p", "--model", image_export, "--target", "first.csv", "--group-column"]
    error = get_cli_error(*init_arguments, "ward")
    assert isinstance(error, MissingColumnError)
    assert "'Patient ID', 'site'" in error.message
    assert "10 groups" in cli(*init_arguments, "patient_id")
    cli("add", "p", "--target", "later.csv")
    project = Project.open("p")
    assert project.counts().columns == ["Patient ID", "site"]
    assert load_grouped_task(project.snapshot()).groups.tolist() == [index // 4 * 4 for index in range(60)]

    cli("audit", "p", "-n", 30, "--out", "audit.csv")
    project.add_labels({row["id"]: true_labels[row["id"].rpartition("/")[2]] for row in read_rows("audit.csv")})
    assert list(project.estimate(by="site").by) == ["a", "b", "c"]
