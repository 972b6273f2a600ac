"""Fine-tune a tiny network with random weights, on a step budget and on a simulated clock."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from support.exports import use_float32
from support.helpers import make_image
from torch import nn

from acclimate.core.task import Task
from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.pipeline import embed_files
from acclimate.errors.finetune import DivergenceError
from acclimate.finetune import budget, plan
from acclimate.finetune.settings import TuningSettings
from acclimate.finetune.trainer import Trainer
from acclimate.finetune.tune import fine_tune
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import ImageFile

SOURCE_COUNT = 12
POOL_COUNT = 12


@dataclass
class StepLog:
    """Records the trainer's progress before each step and at each checkpoint. A step takes one simulated second."""

    steps: list[float] = field(default_factory=list)
    checkpoints: list[float] = field(default_factory=list)
    clock_read_count: int = 0
    interrupt_after: int | None = None

    def read_clock(self):
        self.clock_read_count += 1
        return len(self.steps) + 1e-4 * self.clock_read_count


@pytest.fixture
def step_log(monkeypatch):
    log = StepLog()
    original_step = Trainer.step
    original_save = Trainer.save

    def record_step(trainer, *batch):
        if len(log.steps) == log.interrupt_after:
            raise KeyboardInterrupt
        log.steps.append(trainer.progress)
        original_step(trainer, *batch)

    def record_checkpoint(trainer):
        log.checkpoints.append(trainer.progress)
        original_save(trainer)

    monkeypatch.setattr(Trainer, "step", record_step)
    monkeypatch.setattr(Trainer, "save", record_checkpoint)
    monkeypatch.setattr(budget, "read_clock", log.read_clock)
    return log


@pytest.fixture
def run_tuning(tmp_path, monkeypatch):
    """Return a function that fine-tunes the same encoder on the same data, with the settings that it is passed."""
    use_float32(monkeypatch, tmp_path)
    files = [ImageFile(tmp_path / f"{index}.png") for index in range(SOURCE_COUNT + POOL_COUNT)]
    for seed, file in enumerate(files):
        make_image(seed).save(file.path)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.ReLU(), nn.Conv2d(4, 2, 2, 2), nn.Flatten())
    preprocessing = Preprocessing(16, "whole", 1, "bilinear", (0.5,) * 3, (0.25,) * 3)
    encoder = Encoder.from_network(network, preprocessing, NetworkConfig("tiny"))
    source, pool = np.split(embed_files(files, encoder).embeddings, [SOURCE_COUNT])
    task = Task(source, np.arange(SOURCE_COUNT) % 2, pool, np.arange(4), np.arange(4) % 2, class_count=2)

    def run(seconds=0, checkpoint_name="checkpoint", **settings):
        checkpoint = tmp_path / f"{checkpoint_name}.safetensors"
        return fine_tune(encoder, task, files, seconds, TuningSettings(always_accept=True, **settings), 0, checkpoint)

    return run


def test_step_budget_is_exact_repeatable_and_never_reads_the_clock(run_tuning, step_log, monkeypatch):
    monkeypatch.setattr(plan, "MAX_RELABELLING_FRACTION", 100)
    first = run_tuning(checkpoint_name="first", steps=7, max_stages=3)
    assert len(step_log.steps) == 7
    assert step_log.checkpoints == pytest.approx([1 / 3, 2 / 3, 1])
    torch.manual_seed(1)
    second = run_tuning(checkpoint_name="second", steps=7, max_stages=3)
    np.testing.assert_array_equal(first.task.pool, second.task.pool)
    assert not np.allclose(*np.hsplit(first.task.pool, 2), atol=1e-5)
    assert step_log.clock_read_count == 0


def test_interrupted_step_budget_runs_only_the_remaining_steps(run_tuning, step_log, monkeypatch):
    monkeypatch.setattr(budget, "STEPS_PER_CHECKPOINT", 2)
    step_log.interrupt_after = 3
    with pytest.raises(KeyboardInterrupt):
        run_tuning(steps=5)
    step_log.interrupt_after = None
    run_tuning(steps=5)
    assert step_log.steps == pytest.approx([0, 0.2, 0.4, 0.4, 0.6, 0.8])


def test_time_budget_ends_at_the_deadline_and_checkpoints_periodically(run_tuning, step_log):
    run_tuning(seconds=10, max_stages=1, checkpoint_seconds=3.5)
    assert len(step_log.steps) == 10
    assert step_log.checkpoints == pytest.approx([0.4, 0.8, 1], abs=0.01)


def test_time_budget_is_divided_among_the_stages(run_tuning, step_log):
    run_tuning(seconds=12, max_stages=2)
    assert len(step_log.steps) == 12
    assert step_log.steps[6] == 0.5


def test_time_budget_ends_early_after_max_epochs(run_tuning, step_log):
    run_tuning(seconds=1000, max_stages=1, max_epochs=2)
    assert len(step_log.steps) == 3  # An epoch has 20 to 24 images, and a batch has 16.


def test_divergence_raises_and_deletes_the_checkpoint(run_tuning, tmp_path):
    with pytest.raises(DivergenceError):
        run_tuning(steps=3, learning_rates=(1e35, 1e35))
    assert not list(tmp_path.glob("checkpoint*"))
