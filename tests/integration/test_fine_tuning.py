"""Fine-tuning in projects and simulations, on step budgets."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from support.encoders import make_module_backbone
from support.exports import QUICK_TUNING, open_onnx
from support.helpers import BACKBONE, SIZE, get_active_labels, label_audit, read_directory_contents, write_rows

import acclimate
from acclimate import Project, TuningSettings
from acclimate.demo.digits import write_handwritten_digits
from acclimate.errors import InvalidArgumentError
from acclimate.errors.finetune import BackboneLockedError, NoBackboneInputError, NothingToRevertError
from acclimate.finetune.self_training import SelfTrainingRecipe
from acclimate.finetune.trainer import Trainer
from acclimate.images.types import ImageFile
from acclimate.inference.export_files import read_export
from acclimate.numerics.mcnemar import McNemarCounts
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.training.adoption import acquire_backbone_lock
from acclimate.project.training.tuning import fine_tune_project


@pytest.fixture(scope="module")
def small_source(digits):
    """Return the paths and the labels of three printed images of each digit."""
    paths = [path for directory in sorted(digits[0].iterdir()) for path in sorted(directory.iterdir())[:3]]
    return paths, [path.parent.name for path in paths]


@pytest.fixture
def labelled_project(small_source, digits, tmp_path):
    """Return a project with a tiny backbone on a copy of the handwritten digits, of which the first 20 are labelled."""
    target = shutil.copytree(digits[1], tmp_path / "images")
    project = Project.create(tmp_path / "project", small_source, target, make_module_backbone())
    project.add_labels(dict(list(digits[2].items())[:20]))
    return project


def read_pool_embeddings(project):
    return np.array(project.snapshot().task.pool)


def test_fine_tuning_reduces_the_error_on_new_images(small_source, digits, tmp_path, shallow_default_backbone):
    true_labels = write_handwritten_digits(tmp_path / "pool", 400, np.random.default_rng(0))
    for item_id in list(true_labels)[200:]:
        class_directory = tmp_path / "test" / true_labels[item_id]
        class_directory.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pool" / item_id).rename(class_directory / item_id)
    project = Project.create(tmp_path / "project", small_source, tmp_path / "pool", size=56, pooling="last")
    project.add_labels(dict(list(true_labels.items())[:80]))
    error_before = 1 - project.evaluate(tmp_path / "test").accuracy
    project.train("finetune", tuning=TuningSettings(steps=50, max_stages=1))
    assert 1 - project.evaluate(tmp_path / "test").accuracy < 0.6 * error_before


def test_tuned_transformer_gives_the_same_logits_stored_reloaded_and_exported(
    small_source, digits, tmp_path, shallow_default_backbone
):
    paths = sorted(digits[1].iterdir())[:12]
    project = Project.create(tmp_path / "project", small_source, paths, size=56)
    for size in (28, 42):  # The second tuning starts from the first.
        project.train("finetune", tuning=replace(QUICK_TUNING, steps=1, size=size))
    project.export(tmp_path / "model")

    model = read_export(tmp_path / "model")
    encoder = model.load_encoder()
    stored_embeddings = read_pool_embeddings(project)
    assert encoder.config.tuned_shape == (42, 42)
    assert model.encoder_spec.output_blocks.frozen_dim == 1920
    assert stored_embeddings.shape == (12, 1920 + 768)
    preprocessing = encoder.preprocessing
    pixels = np.stack([preprocessing.load_pixels(ImageFile(path)) for path in paths]) / 255
    inputs = ((pixels - preprocessing.mean) / preprocessing.std).transpose(0, 3, 1, 2)
    (logits,) = open_onnx(tmp_path / "model/model.onnx").run(None, {"input": np.float32(inputs)})
    np.testing.assert_allclose(logits, model.head.logits(model.embed_images(paths, ImageFile)), atol=1e-2)
    np.testing.assert_allclose(logits, model.head.logits(stored_embeddings), atol=1e-2)


def test_revert_restores_earlier_embeddings_and_keeps_labels_and_new_images(labelled_project, digits, tmp_path):
    project = labelled_project
    with pytest.raises(NothingToRevertError):
        project.revert()
    pools = [read_pool_embeddings(project)]
    for _ in range(3):
        fine_tune_project(project.database, 0, replace(QUICK_TUNING, steps=1))
        pools.append(read_pool_embeddings(project))
    (tmp_path / "added").mkdir()
    for name in ("copy.png", "deleted.png"):
        shutil.copy(tmp_path / "images/0003.png", tmp_path / "added" / name)
    project.add(tmp_path / "added")
    project.add_labels({"copy.png": digits[2]["0003.png"]})
    (tmp_path / "added/deleted.png").unlink()
    labels = get_active_labels(project)

    # Only the last two tunings are kept, so the second revert restores the initial encoder.
    for expected_pool, expected_store_count in [(pools[2], 1), (pools[0], 0)]:
        project.revert()
        pool = read_pool_embeddings(project)
        np.testing.assert_array_equal(pool[:60], expected_pool)
        assert np.corrcoef(pool[60], expected_pool[3])[0, 1] > 0.99
        assert get_active_labels(project) == labels
        assert len(list(project.folder.glob("tuned-*"))) == expected_store_count
    assert not project.status().tuned
    assert len(project.predict()) == 61
    assert len(project.select(3)) == 3


def test_advice_to_fine_tune_is_not_repeated_after_a_tuning_or_revert(image_project, digits):
    image_project.add_labels(dict(list(digits[2].items())[:45]))
    image_project.train()
    assert image_project.status().advice.action == "fine-tune"
    image_project.train("finetune", tuning=QUICK_TUNING)
    assert image_project.status().advice.action != "fine-tune"
    image_project.revert()
    assert image_project.status().advice.action != "fine-tune"


def test_tuned_encoder_keeps_the_frozen_block_and_recovers_a_missing_image(labelled_project, tmp_path):
    project = labelled_project
    initial_embeddings = read_pool_embeddings(project)[1:]
    labels = get_active_labels(project)
    (tmp_path / "images/0000.png").rename(tmp_path / "0000.png")
    assert "Sequential" in project.train("finetune", tuning=QUICK_TUNING).tuning

    frozen_block, tuned_block = np.hsplit(read_pool_embeddings(project)[1:], 2)
    norms = np.linalg.norm(initial_embeddings, axis=1, keepdims=True)
    np.testing.assert_allclose(frozen_block, initial_embeddings / norms, atol=1e-5)
    assert not np.allclose(tuned_block, frozen_block, atol=1e-4)
    status = project.status()
    assert status.tuned
    assert status.learner == "default"
    assert get_active_labels(project) == labels

    (tmp_path / "0000.png").rename(tmp_path / "images/0000.png")
    assert project.add(tmp_path / "images") == ["0000.png"]
    assert project.status().labelled == 20
    assert ("0000.png", "person") in {(row.id, row.labelled_by) for row in project.predict()}
    assert project.train().labels == 20


def test_tuned_project_is_audited_exported_and_tuned_again_without_source(labelled_project, digits, tmp_path):
    _, target, true_labels = digits
    project = labelled_project
    project.train("finetune", tuning=QUICK_TUNING)
    label_audit(project, true_labels, 20)
    assert project.estimate().comparison
    project.export(tmp_path / "model")
    predictions = project.predict(target)
    assert acclimate.load(tmp_path / "model").predict(target) == predictions
    pool_labels = {row.id: row.label for row in project.predict() if row.labelled_by == "model"}
    assert np.mean([pool_labels[row.id] == row.label for row in predictions if row.id in pool_labels]) > 0.9

    next_project = Project.create(tmp_path / "next", model=tmp_path / "model", target=target)
    next_project.train("finetune", tuning=QUICK_TUNING)
    assert len(next_project.select(5)) == 5
    assert len(list(next_project.folder.glob("tuned-*"))) == 1


def test_rejected_tuning_leaves_the_project_unchanged(labelled_project, monkeypatch):
    project = labelled_project
    project.train()
    expected_paths = read_directory_contents(project.folder).keys()
    monkeypatch.setattr(McNemarCounts, "from_predictions", lambda *_: McNemarCounts(12, 0, 6, 4))
    report = fine_tune_project(project.database, 0, TuningSettings(steps=1))
    assert not report.is_accepted
    assert report.target_counts.losses == 6
    assert read_directory_contents(project.folder).keys() - {project.folder / ".tuning.lock"} == expected_paths
    assert not project.status().tuned


def test_validation_labels_and_audit_items_are_never_trained_on(labelled_project, digits, monkeypatch):
    project = labelled_project
    label_audit(project, digits[2], 15)
    source_count = project.status().source
    labelled_indices = set()
    pseudo_labelled_indices = set()
    sample_batches = SelfTrainingRecipe._sample_batches

    def record_examples(recipe, labels, examples):
        pool_indices = recipe._image_set_indices - source_count
        labelled_indices.update(pool_indices[examples.labelled].tolist())
        pseudo_labelled_indices.update(pool_indices[examples.pseudo_labelled].tolist())
        return sample_batches(recipe, labels, examples)

    monkeypatch.setattr(SelfTrainingRecipe, "_sample_batches", record_examples)
    monkeypatch.setattr(SelfTrainingRecipe, "_compute_pseudo_label_fraction", lambda recipe: 1)
    project.train("finetune", tuning=QUICK_TUNING)

    state = project.snapshot()
    assert pseudo_labelled_indices == set(range(20, 60)) - set(state.labels.audit_indices)
    assert 8 < len(labelled_indices) < 20
    assert labelled_indices < set(range(20))
    assert set(state.task.finetune_indices) == labelled_indices
    sample = EvaluationSample.load_audited(state)
    assert labelled_indices.isdisjoint(sample.indices)
    assert sample.survey.population_weights.sum() == pytest.approx(60)
    assert project.estimate().labels == 20 - len(labelled_indices)


def test_interrupted_tuning_resumes_from_its_checkpoint(labelled_project, monkeypatch):
    states = []
    original_step = Trainer.step

    def interrupt_after_first_step(trainer, *batch):
        weight_sum = next(trainer.network.encoder.parameters()).sum().item()
        states.append((trainer.progress, weight_sum))
        if len(states) > 1:
            raise KeyboardInterrupt
        original_step(trainer, *batch)

    monkeypatch.setattr(Trainer, "step", interrupt_after_first_step)
    monkeypatch.setattr("acclimate.finetune.budget.STEPS_PER_CHECKPOINT", 1)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            labelled_project.train("finetune", tuning=TuningSettings(steps=4))
        assert not labelled_project.status().tuned
        assert len(labelled_project.select(3)) == 3
    initial, interrupted, resumed = states
    assert initial[0] == 0
    assert interrupted[0] == 0.25
    assert interrupted[1] != initial[1]
    assert resumed == interrupted


def test_simulation_tunes_in_each_round_and_reuses_runs_with_equal_settings(digits, tmp_path, monkeypatch):
    rows = [{"path": digits[1] / item_id, "label": label} for item_id, label in digits[2].items()]
    write_rows(tmp_path / "source.csv", rows[:30])
    write_rows(tmp_path / "target.csv", rows[30:])

    def run_simulation(step_count):
        return acclimate.simulate(
            tmp_path / "source.csv",
            tmp_path / "target.csv",
            out=tmp_path / "out",
            backbone=BACKBONE,
            size=SIZE,
            seeds=1,
            rounds=1,
            budget=10,
            tsne="none",
            strategies=["default"],
            learner="finetune",
            tuning=replace(QUICK_TUNING, steps=step_count),
        )

    results = run_simulation(step_count=1).rows
    assert [(row["learner"], row["labels"]) for row in results] == [("finetune", 0), ("finetune", 10)]
    assert not list(tmp_path.glob("out/runs/*.safetensors"))

    def interrupt_tuning(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("acclimate.finetune.tune.create_budget", interrupt_tuning)
    assert run_simulation(step_count=1).rows == results
    with pytest.raises(KeyboardInterrupt):
        run_simulation(step_count=2)


def test_second_concurrent_tuning_is_rejected(image_project):
    with acquire_backbone_lock(image_project.database), pytest.raises(BackboneLockedError):
        image_project.train("finetune", tuning=QUICK_TUNING)


def test_project_of_embeddings_cannot_be_tuned(project):
    with pytest.raises(NoBackboneInputError):
        project.train("finetune")


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"learner": "linear", "minutes": 3}, "minutes"),
        ({"learner": "finetune", "minutes": 0}, "minutes"),
        ({"tuning": QUICK_TUNING}, "tuning"),
    ],
)
def test_train_rejects_invalid_tuning_arguments(project, arguments, parameter):
    with pytest.raises(InvalidArgumentError) as raised:
        project.train(**arguments)
    assert raised.value.parameter == parameter
