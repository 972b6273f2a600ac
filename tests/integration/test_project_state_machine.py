"""Random sequences of file moves, labels, class changes, audits and reopening, on a project that starts on a sample."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support.helpers import BACKBONE, SIZE, make_image

from acclimate import Linear, Model, Project
from acclimate.core.decision_rules import ThresholdRule
from acclimate.datasets.embedding import DatasetEmbedder
from acclimate.datasets.reading import read_dataset
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.evaluation import NoEstimateError
from acclimate.learners import LEARNERS
from acclimate.project.evaluation.population import compute_population_weights
from acclimate.project.evaluation.project_model import build_classifier
from acclimate.project.pool import initial_sample
from acclimate.project.pool.backlog import embed_next_entries
from acclimate.project.training import selection

CLASSES = ["ant", "bee", "cat", "dog"]
DIRECTORIES = ["cam0", "cam1", "cam2", "cam3"]
POOL_SIZE = 48
SPARE_IMAGE_COUNT = 12

file_choices = st.integers(0, 999)
directories = st.sampled_from(DIRECTORIES)
# All directories number their files in the same way, so a move often reuses a name.
file_names = st.builds("{}/{}.png".format, directories, st.integers(0, 19))


def train_nearest_mean(task, rng):
    """Train a fast model whose weights depend on the source, the labels, the unlabelled pool and the goal."""
    features, labels = task.training_set()
    class_means = np.stack([features[labels == index].mean(0) for index in range(task.class_count)])
    scale = 0.01 if task.catch is None else 0.02
    weight = scale * (class_means - task.pool[task.unlabelled()].mean(0))
    return Model(Linear(weight, -np.vecdot(weight, class_means) / 2))


class ProjectMachine(RuleBasedStateMachine):
    """Compares a project with a reference that identifies images by number, which a move does not change.

    Attributes:
        image_numbers: The image in each existing file, by path relative to the target directory.
        spare_images: The images that have not been written to the target directory yet.
        tracked_images: The images that the project must know.
        remounted_images: The images that have reappeared since the project last checked its files.
        unmounted_files: The former `image_numbers` of each unmounted directory.
        labels: The class name that each labelled image was given.
        merges: The class that each merged class is part of.
    """

    def __init__(self, template_directory, scratch_directory):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(dir=scratch_directory))
        self.originals_directory = template_directory / "originals"
        self.target_directory = self.directory / "target"
        self.image_numbers = {}
        for number in range(POOL_SIZE):
            self.write_image(f"{DIRECTORIES[number % 3]}/{number // 3}.png", number)
        source_directory = template_directory / "source"
        self.project = Project.create(
            self.directory / "project", source_directory, self.target_directory, BACKBONE, size=SIZE, verbose=False
        )
        self.project.train("nearest-mean")
        self.spare_images = list(range(POOL_SIZE, POOL_SIZE + SPARE_IMAGE_COUNT))
        self.tracked_images = set(range(POOL_SIZE))
        self.remounted_images = set()
        self.unmounted_files = {}
        self.labels = {}
        self.merges = {}

    def write_image(self, name, number):
        path = self.target_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.originals_directory / f"{number}.png", path)
        self.image_numbers[name] = number

    def choose_file(self, choice):
        return sorted(self.image_numbers)[choice % len(self.image_numbers)]

    def list_files(self, directory):
        return [name for name in self.image_numbers if name.startswith(directory)]

    def record_move(self, name, new_name):
        number = self.image_numbers.pop(name)
        self.image_numbers[new_name] = number
        if number in self.remounted_images:  # The project has not seen it since it reappeared, so only `add` finds it.
            self.tracked_images.discard(number)

    def is_mounted(self, name):
        return name.partition("/")[0] not in self.unmounted_files

    def label_items(self, item_ids):
        labels = {item_id: CLASSES[self.image_numbers[item_id] % len(CLASSES)] for item_id in item_ids}
        self.project.add_labels(labels)
        for item_id, label in labels.items():
            self.labels[self.image_numbers[item_id]] = self.merges.get(label, label)

    @rule(choice=file_choices, new_name=file_names)
    def move_file(self, choice, new_name):
        if self.is_mounted(new_name):
            name = self.choose_file(choice)
            (self.target_directory / new_name).parent.mkdir(exist_ok=True)
            (self.target_directory / name).rename(self.target_directory / new_name)
            self.record_move(name, new_name)

    @rule(directory=directories, new_directory=directories)
    def rename_directory(self, directory, new_directory):
        path = self.target_directory / directory
        new_path = self.target_directory / new_directory
        if path.exists() and self.is_mounted(new_directory) and not new_path.exists():
            path.rename(new_path)
            for name in self.list_files(directory):
                self.record_move(name, name.replace(directory, new_directory))

    @rule(choice=file_choices, count=st.integers(1, 3))
    def delete_files(self, choice, count):
        for _ in range(count):
            name = self.choose_file(choice)
            (self.target_directory / name).unlink()
            del self.image_numbers[name]

    @rule(directory=directories)
    def toggle_mount(self, directory):
        mounted_path = self.target_directory / directory
        unmounted_path = self.directory / directory
        if directory in self.unmounted_files:
            unmounted_path.rename(mounted_path)
            self.remounted_images.update(self.unmounted_files[directory].values())
            self.image_numbers |= self.unmounted_files.pop(directory)
        elif not self.unmounted_files and mounted_path.exists():
            self.project.status()  # It records any earlier moves.
            mounted_path.rename(unmounted_path)
            names = self.list_files(directory)
            self.unmounted_files[directory] = {name: self.image_numbers.pop(name) for name in names}

    @rule(name=file_names)
    def add_target_with_new_file(self, name):
        if self.spare_images and name not in self.image_numbers and self.is_mounted(name):
            self.write_image(name, self.spare_images.pop())
        self.project.add(self.target_directory)
        self.tracked_images.update(self.image_numbers.values())
        self.remounted_images.clear()

    @rule(choice=file_choices)
    def label_any_image(self, choice):
        name = self.choose_file(choice)
        if self.image_numbers[name] in self.tracked_images:
            self.label_items([name])

    @rule(is_audit=st.booleans())
    def label_batch(self, is_audit):
        batch = self.project.audit(3) if is_audit else self.project.select(3)
        self.label_items([item.id for item in batch])

    @rule(name=st.sampled_from(CLASSES[:2]), into=st.sampled_from(CLASSES[2:]))
    def change_merge(self, name, into):
        previous_target = self.merges.pop(name, None)
        if previous_target:
            self.project.unmerge_class(name)
        if previous_target != into:
            self.project.merge_classes(name, into)
            self.merges[name] = into

    @rule(catch=st.sampled_from([None, "cat", "dog"]))
    def set_goal(self, catch):
        self.project.set_goal(catch)

    @rule()
    def reopen_and_embed_from_backlog(self):
        self.project = Project.open(self.project.folder)
        embed_next_entries(self.project.database, 4)

    def measure_model(self):
        """Return the model's weights, and a list of its threshold and its estimated accuracy, each possibly None."""
        model = build_classifier(self.project.snapshot()).model
        threshold = model.decision_rule.threshold if isinstance(model.decision_rule, ThresholdRule) else None
        accuracy = None
        with suppress(NoEstimateError):
            accuracy = self.project.estimate().accuracy
        return model.head.head.weight, [threshold, accuracy]

    def check_stored_model(self):
        """Check that retraining reproduces the stored model, and that each image counts once in the estimate."""
        pool_size = self.project.status().pool
        self.remounted_images.clear()
        stored_weight, _ = self.measure_model()
        self.project.train()
        retrained_weight, metrics = self.measure_model()
        np.testing.assert_allclose(retrained_weight, stored_weight, atol=1e-4)
        assert compute_population_weights(self.project.snapshot()).sum() == pytest.approx(pool_size)
        return retrained_weight, metrics

    @rule()
    def predict_pool(self):
        expected_weight, expected_metrics = self.check_stored_model()
        rows = {row.id: row for row in self.project.predict()}
        assert {name for name, number in self.image_numbers.items() if number in self.tracked_images} <= rows.keys()
        assert len(rows) == self.project.status().pool
        recomputed_labels = {row.id: row.label for row in self.project.predict(self.target_directory)}
        for item_id, row in rows.items():
            label = self.labels.get(self.image_numbers[item_id])
            if label is None:
                assert (row.labelled_by, row.label) == ("model", recomputed_labels[item_id])
            else:
                assert (row.labelled_by, row.label) == ("person", self.merges.get(label, label))
        # Predicting has embedded the backlog, which must change neither the model nor the estimate.
        weight, metrics = self.measure_model()
        np.testing.assert_array_equal(weight, expected_weight)
        assert metrics == pytest.approx(expected_metrics, abs=1e-3)

    @invariant()
    def check_unique_positions_and_ids(self):
        with self.project.database.read_transaction() as db:
            rows = db.execute("SELECT position, id FROM target UNION ALL SELECT position, id FROM backlog").fetchall()
        assert sorted(position for position, _ in rows if position is not None) == list(range(POOL_SIZE))
        assert len({item_id for _, item_id in rows}) == len(rows)


def write_template(directory):
    """Write the target's original images and a source, and put their embeddings in the cache."""
    files = [directory / f"originals/{number}.png" for number in range(POOL_SIZE + SPARE_IMAGE_COUNT)]
    files += [directory / f"source/{class_name}/{number}.png" for class_name in CLASSES for number in range(2)]
    for seed, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        make_image(seed, (12, 12)).save(file)
    DatasetEmbedder(EncoderSpec(BACKBONE, SIZE)).embed(read_dataset(directory, with_labels=False))


def test_no_sequence_of_operations_loses_an_image_or_leaves_a_stale_model(tmp_path, monkeypatch):
    monkeypatch.setattr(initial_sample, "MAX_UNSAMPLED_SIZE", 20)
    monkeypatch.setattr(initial_sample, "TARGET_SIZE", 16)
    monkeypatch.setattr(initial_sample, "TARGET_PER_CLASS", 1)
    monkeypatch.setattr(selection, "MIN_GROWTH", 2)
    monkeypatch.setattr(selection, "ITEMS_PER_ANNOTATION", 1)
    monkeypatch.setattr("acclimate.project.evaluation.auditing.MIN_AUDIT_ANNOTATIONS", 3)
    monkeypatch.setitem(LEARNERS.registered, "nearest-mean", train_nearest_mean)
    template_directory = tmp_path / "template"
    write_template(template_directory)
    options = settings(max_examples=12, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: ProjectMachine(template_directory, tmp_path), settings=options)
