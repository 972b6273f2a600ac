"""A large target is embedded on demand. These tests lower the limit, so that a target of over 100 images is large."""

import json
import shutil
import time
from contextlib import closing

import numpy as np
import pytest
from support.exports import QUICK_TUNING
from support.helpers import BACKBONE, SIZE, get_active_labels, label_audit, label_batch, read_rows, write_rows

from acclimate import Project
from acclimate.demo.digits import write_handwritten_digits
from acclimate.errors.evaluation import AuditOutdatedError
from acclimate.errors.project import MissingImagesError, ReadOnlyError
from acclimate.labelling.session import AnnotationSession
from acclimate.project.evaluation.estimating import estimate_accuracy_by_round
from acclimate.project.evaluation.population import compute_population_weights
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.pool import initial_sample
from acclimate.project.pool.backlog import embed_next_entries
from acclimate.project.training import selection
from acclimate.project.training.state import load_grouped_task
from acclimate.project.training.tuning import fine_tune_project
from acclimate.reporting.html.sections import build_report_sections
from acclimate.storage.items import read_target_ids

POOL_SIZE = 150
SAMPLE_SIZE = 50
TIMEOUT_SECONDS = 600


@pytest.fixture(autouse=True)
def lower_size_limits(monkeypatch):
    monkeypatch.setattr(initial_sample, "MAX_UNSAMPLED_SIZE", 100)
    monkeypatch.setattr(initial_sample, "TARGET_SIZE", SAMPLE_SIZE)
    monkeypatch.setattr(initial_sample, "TARGET_PER_CLASS", 1)
    monkeypatch.setattr(initial_sample, "SOURCE_SIZE", 20)
    monkeypatch.setattr(initial_sample, "SOURCE_PER_CLASS", 2)
    monkeypatch.setattr(selection, "MIN_GROWTH", 10)
    monkeypatch.setattr("acclimate.finetune.tune.MAX_FULLY_EMBEDDED_POOL", 30)
    monkeypatch.setattr("acclimate.finetune.plan.POOL_SIZE_RANGE", (20, 20))


@pytest.fixture(scope="module")
def original_target(tmp_path_factory):
    """Return a read-only directory of `POOL_SIZE` images, and their true classes by id."""
    directory = tmp_path_factory.mktemp("target") / "images"
    return directory, write_handwritten_digits(directory, POOL_SIZE, np.random.default_rng(1))


@pytest.fixture
def true_labels(original_target):
    return original_target[1]


@pytest.fixture
def image_directory(original_target, tmp_path):
    return shutil.copytree(original_target[0], tmp_path / "images")


@pytest.fixture
def create_project(digits, tmp_path):
    """Return a function that creates a project from the printed digits and a target."""
    return lambda target: Project.create(tmp_path / "project", digits[0], target, BACKBONE, size=SIZE)


@pytest.fixture
def project(create_project, image_directory):
    return create_project(image_directory)


def list_waiting_ids(project, true_labels):
    with project.database.read_transaction() as db:
        return sorted(true_labels.keys() - read_target_ids(db))


def test_predict_covers_backlog_in_listed_order_without_retraining(cli, digits, image_directory, true_labels):
    paths = [f"images/{item_id}" for item_id in reversed(true_labels)]
    write_rows("target.csv", [{"path": path, "site": "ab"[index % 2]} for index, path in enumerate(paths)])
    options = ["--source", digits[0], "--target", "target.csv", "--backbone", BACKBONE, "--size", SIZE]
    cli("init", "project", *options)
    status = json.loads(cli("status", "project", "--json"))
    assert (status["pool"], status["embedded"]) == (POOL_SIZE, SAMPLE_SIZE)
    project = Project.open("project")
    assert (project.summary().pool, project.summary().embedded_pool_count) == (POOL_SIZE, SAMPLE_SIZE)

    expected_rows = project.predict("target.csv")
    cli("predict", "project", "--probabilities", "--out", "predictions.csv")
    rows = read_rows("predictions.csv")
    assert [(row["id"], row["label"]) for row in rows] == [(row.id, row.label) for row in expected_rows]
    for row in rows:
        assert float(row[f"p_{row['label']}"]) == pytest.approx(float(row["confidence"]), abs=1e-3)
    assert (project.status().embedded, project.status().model) == (POOL_SIZE, "current")

    label_audit(project, {f"images/{item_id}": label for item_id, label in true_labels.items()})
    assert sorted(project.estimate(by="site").by) == ["a", "b"]
    cli("init", "unsampled", *options, "--embed-all")
    assert Project.open("unsampled").counts().embedded == POOL_SIZE


def test_large_source_is_sampled_by_class_and_weighted_to_its_class_counts(
    image_directory, true_labels, digits, tmp_path
):
    labels = ["rare" if label == "one" else "common" for label in true_labels.values()]
    class_counts = [labels.count("common"), labels.count("rare")]
    source = {"path": [str(image_directory / item_id) for item_id in true_labels], "label": labels}
    project = Project.create(tmp_path / "project", source, digits[1], BACKBONE, size=SIZE)
    task = load_grouped_task(project.snapshot())
    assert np.bincount(task.source_labels).tolist() == [10, min(10, class_counts[1])]
    assert np.bincount(task.source_labels, task.source_weights) == pytest.approx(class_counts)
    assert project.status().source == POOL_SIZE
    assert list(project.summary().classes.values()) == class_counts
    _, _, sections = build_report_sections(project.database, lambda item: {})
    source_fractions = {entry["name"]: entry["source"] for entry in sections.list_class_fractions().entries}
    assert source_fractions["rare"] == pytest.approx(class_counts[1] / POOL_SIZE)


def test_waiting_images_are_labelled_by_id_path_or_content(project, image_directory, true_labels, tmp_path):
    first_id, second_id, third_id, *_ = list_waiting_ids(project, true_labels)
    project.add_labels({first_id: "one"})
    write_rows(tmp_path / "labels.csv", [{"id": str(image_directory / second_id), "label": "two"}])
    project.import_labels(tmp_path / "labels.csv")
    (tmp_path / "sorted/three").mkdir(parents=True)
    shutil.copy(image_directory / third_id, tmp_path / "sorted/three/renamed.png")
    project.import_labels(tmp_path / "sorted")
    assert get_active_labels(project) == [(first_id, "one"), (second_id, "two"), (third_id, "three")]
    assert project.status().embedded == SAMPLE_SIZE + 3
    # The user chose these three, so they are not part of the random sample.
    expected_weights = [POOL_SIZE / SAMPLE_SIZE] * SAMPLE_SIZE + [0] * 3
    assert compute_population_weights(project.snapshot()).tolist() == expected_weights


def test_estimate_survives_embedding_of_backlog_but_not_added_images(project, true_labels, digits):
    label_batch(project, true_labels, 5)
    label_audit(project, true_labels, 10)
    old_estimate = project.estimate()
    assert project.status().embedded < POOL_SIZE
    project.predict()
    new_estimate = project.estimate()
    assert (new_estimate.population, new_estimate.mistakes) == (POOL_SIZE, old_estimate.mistakes)
    assert new_estimate.accuracy == pytest.approx(old_estimate.accuracy, abs=0.03)
    assert project.status().estimate

    added_count = len(project.add(digits[1]))
    weights = compute_population_weights(project.snapshot())
    assert weights[POOL_SIZE:].sum() / weights.sum() == pytest.approx(added_count / (POOL_SIZE + added_count))
    with pytest.raises(AuditOutdatedError) as raised:
        project.estimate()
    assert raised.value.uncovered_count == added_count


def test_embedded_pool_grows_with_labels_and_fully_for_recall_goal(project, true_labels):
    label_batch(project, true_labels, 10)
    assert project.status().embedded == SAMPLE_SIZE
    label_batch(project, true_labels, 5)
    assert SAMPLE_SIZE < project.status().embedded < POOL_SIZE
    project.set_goal(catch="one")
    project.select(1)
    assert project.status().embedded == POOL_SIZE


def test_backlog_tracks_corrupt_renamed_deleted_and_restored_files(
    project, image_directory, true_labels, original_target, tmp_path
):
    corrupt_id, renamed_id, deleted_id, *_ = list_waiting_ids(project, true_labels)
    assert project.add(image_directory) == []
    assert project.status().embedded == SAMPLE_SIZE
    (image_directory / corrupt_id).write_bytes(b"no image")
    (image_directory / renamed_id).rename(image_directory / "new name.png")
    (image_directory / deleted_id).rename(tmp_path / deleted_id)
    assert project.status().missing == 1

    moved_directory = image_directory.rename(tmp_path / "moved")
    image_directory.mkdir()  # Like the mount point of an unmounted drive.
    with pytest.raises(MissingImagesError) as raised:
        project.predict()
    assert (raised.value.directory, raised.value.remedy.operation) == (image_directory, "relocate")
    project.relocate(moved_directory)
    expected_ids = (true_labels.keys() - {corrupt_id, renamed_id, deleted_id}) | {"new name.png"}
    assert {row.id for row in project.predict()} == expected_ids
    assert [file["id"] for file in project.status().unreadable] == [corrupt_id]

    (tmp_path / deleted_id).rename(moved_directory / deleted_id)
    shutil.copy(original_target[0] / corrupt_id, moved_directory)
    assert project.add(moved_directory) == []
    assert len(project.predict()) == POOL_SIZE
    assert (project.status().missing, project.status().unreadable) == (0, [])


@pytest.mark.parametrize("is_copied", [False, True])
def test_waiting_images_follow_moved_subdirectory(create_project, image_directory, true_labels, tmp_path, is_copied):
    (tmp_path / "site").mkdir()
    old_directory = image_directory.rename(tmp_path / "site/day")
    project = create_project(tmp_path / "site")
    if is_copied:
        shutil.copytree(old_directory, tmp_path / "site/monday", copy_function=shutil.copyfile)
        shutil.rmtree(old_directory)
    else:
        old_directory.rename(tmp_path / "site/monday")
    assert [row.id for row in project.predict()] == [f"monday/{item_id}" for item_id in true_labels]


def test_audit_drawn_without_unmounted_directory_is_outdated_until_extended(
    create_project, image_directory, true_labels, tmp_path
):
    mounted_directory = image_directory / "mount"
    mounted_directory.mkdir()
    for item_id in list(true_labels)[::2]:
        (image_directory / item_id).rename(mounted_directory / item_id)
    labels = true_labels | {f"mount/{item_id}": label for item_id, label in true_labels.items()}
    project = create_project(image_directory)
    project.set_goal(catch="one")
    mounted_directory.rename(tmp_path / "unmounted")
    label_audit(project, labels, 20)
    assert project.estimate().population == POOL_SIZE // 2

    (tmp_path / "unmounted").rename(mounted_directory)
    with pytest.raises(AuditOutdatedError) as raised:
        project.estimate()
    assert raised.value.uncovered_count == POOL_SIZE // 2
    label_audit(project, labels, 40)
    assert project.estimate().population == POOL_SIZE
    assert compute_population_weights(project.snapshot()).tolist() == [1] * POOL_SIZE


def test_read_only_project_predicts_backlog_without_storing_it(project, image_directory, monkeypatch):
    def raise_read_only():
        raise ReadOnlyError("The project is read-only.", path=project.folder)

    monkeypatch.setattr(project.database, "check_writable", raise_read_only)
    expected_labels = [(row.id, row.label) for row in project.predict(image_directory)]
    assert [(row.id, row.label) for row in project.predict()] == expected_labels
    assert project.status().embedded == SAMPLE_SIZE


def test_earlier_rounds_are_scored_after_pool_has_grown(project, true_labels):
    label_batch(project, true_labels, 5)
    embed_next_entries(project.database, POOL_SIZE)
    label_audit(project, true_labels, 20)
    assert list(estimate_accuracy_by_round(EvaluationSample.load_audited(project.snapshot()))) == [0, 5]


def test_adding_copy_of_target_directory_adds_nothing(project, original_target):
    assert project.add(original_target[0]) == []
    assert project.status().pool == POOL_SIZE


def test_waiting_images_of_zip_archive_are_copied_into_project(create_project, image_directory, tmp_path):
    project = create_project(shutil.make_archive(tmp_path / "target", "zip", image_directory))
    assert project.status().embedded == SAMPLE_SIZE
    assert len(Project.open(project.folder).predict()) == POOL_SIZE


def assert_stored_embeddings_match_images(project, image_directory):
    pairs = zip(project.predict(), project.predict(image_directory), strict=True)
    for stored, recomputed in pairs:
        if stored.labelled_by == "model":
            assert stored.label == recomputed.label
            assert stored.confidence == pytest.approx(recomputed.confidence, abs=1e-3)


def test_embeddings_match_images_after_pool_grows_during_fine_tuning(project, true_labels, image_directory):
    label_batch(project, true_labels, 10)
    fine_tune_project(project.database, 1, QUICK_TUNING, lambda: embed_next_entries(project.database, 25))
    assert project.status().tuned
    assert project.status().embedded == SAMPLE_SIZE + 25
    assert_stored_embeddings_match_images(project, image_directory)
    project.revert()
    assert_stored_embeddings_match_images(project, image_directory)


def test_labelling_session_embeds_backlog_while_idle(project):
    with closing(AnnotationSession(project)) as session:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while session.poll_counts().embedded < POOL_SIZE and time.monotonic() < deadline:
            time.sleep(0.1)
    assert project.status().embedded == POOL_SIZE


@pytest.mark.parametrize("change", ["edited", "renamed by copying"])
def test_audit_is_outdated_if_sample_and_backlog_track_a_change_differently(
    project, image_directory, true_labels, change
):
    label_audit(project, true_labels, 20)
    for item_id in list(true_labels)[::3]:
        file = image_directory / item_id
        if change == "edited":
            file.write_bytes(file.read_bytes() + b"\0")
        else:
            shutil.copyfile(file, image_directory / f"copy-{item_id}")
            file.unlink()
    project.add(image_directory)
    with pytest.raises(AuditOutdatedError):
        project.estimate()
    label_audit(project, true_labels | {f"copy-{item_id}": label for item_id, label in true_labels.items()}, 40)
    weights = compute_population_weights(project.snapshot())
    assert weights[weights > 0].tolist() == [1] * POOL_SIZE
    assert project.estimate().population == POOL_SIZE


def test_corrupt_files_stay_excluded_after_relocation_to_a_copy(create_project, image_directory, true_labels, tmp_path):
    for item_id in list(true_labels)[:15]:
        (image_directory / item_id).write_bytes(b"no image")
    project = create_project(image_directory)
    expected = project.status()
    assert expected.unreadable
    shutil.copytree(image_directory, tmp_path / "copy")
    shutil.rmtree(image_directory)
    project.relocate(tmp_path / "copy")
    status = project.status()
    assert (status.pool, status.unreadable) == (expected.pool, expected.unreadable)
