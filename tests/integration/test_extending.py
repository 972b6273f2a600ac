"""User-defined learners, strategies and settings, in projects and simulations."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.helpers import label_batch, make_shifted_blobs
from support.manual import read_example

import acclimate
from acclimate import AcclimateError, AdaptiveLearner, CoverageStrategy, Linear, Model, Project, Task
from acclimate.errors.methods import MethodContractError
from acclimate.learners import LEARNERS
from acclimate.loop import ActiveLearner
from acclimate.project.training.models import require_model
from acclimate.strategies import STRATEGIES


@pytest.fixture(autouse=True)
def isolate_registries(monkeypatch):
    for registry in (LEARNERS, STRATEGIES):
        monkeypatch.setattr(registry, "registered", {})


def test_example_learner_works_in_a_project_and_a_simulation(project, blobs, tmp_path):
    source_file, target_file, true_labels = blobs
    exec(read_example('register_learner("nearest-mean")'), {})
    label_batch(project, true_labels)
    assert project.train("nearest-mean").learner == project.status().learner == "nearest-mean"
    state = project.snapshot()
    embeddings, labels = state.task.training_set()
    class_means = np.stack([embeddings[labels == label].mean(0) for label in range(4)])
    expected = np.linalg.norm(state.task.pool[:, None] - class_means, axis=2).argmin(1)
    np.testing.assert_array_equal(require_model(state).logits(state.task.pool).argmax(1), expected)

    results = acclimate.simulate(
        source_file, target_file, out=tmp_path / "out", strategies=["ucn+nearest-mean"], seeds=1, rounds=1, tsne="none"
    )
    assert {row["learner"] for row in results.rows} == {"nearest-mean"}


def test_project_keeps_its_learner_if_a_new_one_returns_an_invalid_model(project):
    acclimate.register_learner("wrong-dimension")(lambda task, rng: Model(Linear(np.eye(4), np.zeros(4))))
    with pytest.raises(MethodContractError) as raised:
        project.train("wrong-dimension")
    assert raised.value.name == "wrong-dimension"
    assert project.status().learner == "default"


def test_project_does_not_import_a_learner_named_in_its_database(project, tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as db, db:
        db.execute("""UPDATE settings SET json = '"untrusted:learner"' WHERE name = 'learner'""")
    with pytest.raises(AcclimateError) as raised:
        Project.open(project.folder).predict()
    assert raised.value.parameter == "learner"


def run_two_rounds(learner="default", strategy="default"):
    """Return the pool indices that were labelled, and the last model's logits."""
    (source, source_labels), (pool, true_labels) = make_shifted_blobs(class_count=8, noise=1.2)
    task = Task(source, source_labels, pool, true_labels[:0], true_labels[:0], 8)
    rounds = list(ActiveLearner(learner, strategy).run_rounds(task, true_labels.__getitem__, [10, 10]))
    assert [len(round.task.labelled) for round in rounds] == [0, 10, 20]
    return rounds[-1].task.labelled.tolist(), rounds[-1].model.logits(pool).tolist()


@pytest.fixture(scope="module")
def default_result():
    return run_two_rounds()


def test_default_settings_equal_the_default_methods(default_result):
    assert run_two_rounds(AdaptiveLearner(), CoverageStrategy()) == default_result


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("whitening_power", 0.1),
        ("ridge", 0.1),
        ("share_noise", 0.1),
        ("source_weight", 2),
        ("label_weight", 2),
        ("iterations", 2),
        ("iterations", 1),
    ],
)
def test_learner_setting_changes_the_result(default_result, setting, value):
    assert run_two_rounds(learner=AdaptiveLearner(**{setting: value})) != default_result


@pytest.mark.parametrize(("setting", "value"), [("uncertainty_power", 1), ("bandwidth", 0.1)])
def test_strategy_setting_changes_the_result(default_result, setting, value):
    assert run_two_rounds(strategy=CoverageStrategy(**{setting: value})) != default_result


def test_simulation_resumes_only_with_the_same_settings(blobs, tmp_path):
    def count_runs_after_simulating(ridge):
        acclimate.register_learner("custom")(AdaptiveLearner(ridge=ridge))
        acclimate.simulate(
            *blobs[:2], out=tmp_path / "out", strategies=["default+custom"], seeds=1, rounds=1, tsne="none"
        )
        return len(list((tmp_path / "out/runs").iterdir()))

    assert [count_runs_after_simulating(ridge) for ridge in (1, 1, 2)] == [1, 1, 2]
