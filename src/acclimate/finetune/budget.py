"""The budget of a fine-tuning: a duration, or a number of gradient steps.

Training progress runs from 0 to 1 and is split into stages. After each step, the budget says how much of the stage is
complete and whether a checkpoint is due.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from acclimate.finetune.distributed import get_world
from acclimate.finetune.settings import TuningSettings

STEPS_PER_CHECKPOINT = 100


class StepOutcome(NamedTuple):
    """The state of a stage after one gradient step.

    Attributes:
        stage_fraction: The completed fraction of the stage. It is exactly 1 after the last step.
        is_checkpoint_due: Whether to save the weights now.
    """

    stage_fraction: float
    is_checkpoint_due: bool


class Workload(NamedTuple):
    """Estimates of the work around the gradient steps, which a time budget must allow for.

    Attributes:
        final_embedding_seconds: The time to embed all images after training.
        relabelling_seconds: The time to compute new pseudo-labels between two stages.
        estimate_decoding_seconds: Returns the time that decoding the images will take. It decodes a sample.
        steps_per_epoch: The number of steps in which the processes together draw as many images as there are.
    """

    final_embedding_seconds: float
    relabelling_seconds: float
    estimate_decoding_seconds: Callable[[], float]
    steps_per_epoch: float


def read_clock() -> float:
    """Return the monotonic time in seconds. Fine-tuning reads the clock only through this function."""
    return time.perf_counter()


def measure_seconds(function: Callable[[], object]) -> float:
    """Call `function` and return its duration in seconds."""
    start_time = read_clock()
    function()
    return read_clock() - start_time


class TimeBudget:
    """Ends training after `seconds`, counted from its creation, or after `settings.max_epochs` if that is sooner.

    Under torchrun, the clock of the main process decides, so that all processes take the same number of steps.
    """

    unit = "seconds"

    def __init__(self, seconds: float, settings: TuningSettings) -> None:
        self.seconds = seconds
        self._settings = settings
        self._creation_time = read_clock()

    def start_training(self, progress: float, workload: Workload) -> int:
        """Set the training deadline, leaving time for `workload`, and return the seconds left in the whole budget.

        Args:
            progress: The progress of a resumed run, from 0 to 1. That fraction of the budget counts as spent.
            workload: The work for which time is reserved.
        """
        self._start_time = read_clock()
        self._last_step_time = self._start_time
        remaining_seconds = (self.seconds - (self._start_time - self._creation_time)) * (1 - progress)
        reserved_seconds = workload.final_embedding_seconds + workload.estimate_decoding_seconds()
        self._deadline = self._start_time + remaining_seconds - reserved_seconds
        self._workload = workload
        return round(remaining_seconds)

    def start_stage(self, start: float, end: float, later_stage_count: int) -> None:
        """Start a training stage, and allot it a part of the time until the deadline and a maximum number of steps.

        Args:
            start: The training progress at the start of the stage, from 0 to 1.
            end: The progress at its end.
            later_stage_count: The number of stages after this one. Time is reserved to pseudo-label before each.
        """
        now = read_clock()
        # Every stage but the first follows a relabelling, whose measured duration replaces the estimate.
        relabelling_seconds = now - self._last_step_time if start else self._workload.relabelling_seconds
        training_seconds = self._deadline - now - relabelling_seconds * later_stage_count
        stage_seconds = max(training_seconds * (end - start) / (1 - start), 1e-9)
        self._stage_start_time, self._stage_seconds = get_world().broadcast((now, stage_seconds))
        self._max_stage_steps = (end - start) * self._settings.max_epochs * self._workload.steps_per_epoch
        self._stage_step_count = 0
        self._seconds_at_checkpoint = 0.0

    def record_step(self) -> StepOutcome:
        """Count one gradient step, and return the completed fraction of the stage and whether a checkpoint is due.

        The fraction is by elapsed time or by steps, whichever is larger. A checkpoint is due at the end of the stage,
        and every `settings.checkpoint_seconds`.
        """
        self._stage_step_count += 1
        self._last_step_time = read_clock()
        elapsed_seconds = get_world().broadcast(self._last_step_time) - self._stage_start_time
        fraction = min(1, max(elapsed_seconds / self._stage_seconds, self._stage_step_count / self._max_stage_steps))
        is_due = fraction == 1 or elapsed_seconds >= self._seconds_at_checkpoint + self._settings.checkpoint_seconds
        if is_due:
            self._seconds_at_checkpoint = elapsed_seconds
        return StepOutcome(fraction, is_due)

    @property
    def spent_amount(self) -> int:
        """The whole seconds from the start of training to the last step."""
        return int(self._last_step_time - self._start_time)


class StepBudget:
    """Ends training after exactly `step_count` gradient steps. It never reads the clock.

    Attributes:
        spent_amount: The number of steps since the start of training.
    """

    unit = "steps"

    def __init__(self, step_count: int) -> None:
        self.step_count = step_count
        self.spent_amount = 0

    def start_training(self, progress: float, workload: Workload) -> int:
        """Return the number of steps left at `progress`, from 0 to 1. Only a time budget uses `workload`."""
        return self.step_count - round(progress * self.step_count)

    def start_stage(self, start: float, end: float, later_stage_count: int) -> None:
        """Start a training stage, and allot it the steps that take the progress (0 to 1) from `start` to `end`.

        `later_stage_count` is unused: only time budgets need it.
        """
        self._stage_steps = round(end * self.step_count) - round(start * self.step_count)
        self._stage_step_count = 0

    def record_step(self) -> StepOutcome:
        """Count one gradient step, and return the completed fraction of the stage and whether a checkpoint is due.

        A checkpoint is due at the end of the stage, and every `STEPS_PER_CHECKPOINT` steps.
        """
        self.spent_amount += 1
        self._stage_step_count += 1
        if self._stage_step_count >= self._stage_steps:
            return StepOutcome(1, is_checkpoint_due=True)
        return StepOutcome(self._stage_step_count / self._stage_steps, self.spent_amount % STEPS_PER_CHECKPOINT == 0)


type Budget = TimeBudget | StepBudget


def create_budget(seconds: float, settings: TuningSettings) -> Budget:
    """Return a budget of `settings.steps` if that is set, and otherwise one of `seconds` from now."""
    return TimeBudget(seconds, settings) if settings.steps is None else StepBudget(settings.steps)
