"""The work between two batches: adopt a fine-tuned encoder, train the model, and select a batch if that is advised."""

import threading
from collections.abc import Callable
from typing import Literal

from acclimate.api.project import Project
from acclimate.labelling.clock import Clock
from acclimate.labelling.messages import NextStep, format_page_error
from acclimate.labelling.tuner import BackgroundTuner
from acclimate.project.evaluation.advice import assess_project
from acclimate.project.evaluation.estimates import DEFAULT_ERROR_RATE
from acclimate.project.pool import disk
from acclimate.project.training.models import get_or_train_model
from acclimate.project.training.selection import get_or_select_batch
from acclimate.reporting.advice import describe_advice
from acclimate.storage import annotations, batches, items
from acclimate.storage.backlog import read_sampling
from acclimate.storage.classes import ClassList, read_merged_classes
from acclimate.storage.config import read_config
from acclimate.storage.feature_store import read_last_tuning
from acclimate.storage.goals import read_goal

DEFAULT_BATCH_SIZE = 50

RoundPhase = Literal["training", "selecting", "failed"]


class RoundScheduler:
    """Retrains the model and selects the next batch between labelling rounds, as one background job at a time.

    Args:
        project: The project.
        batch_size: The size of each new batch. None selects the last batch's size, or `DEFAULT_BATCH_SIZE`.
        strategy: The name of the strategy.
        tuner: The source of fine-tuned encoders.
        clock: The time against which leases expire.

    Attributes:
        phase: What the running job is doing, "failed" until `start_next_batch` is called, or None if idle.
        error_message: Why the last job failed, while `phase` is "failed".
        advice: The advice at the end of the last round. `start_next_batch` clears it.
        model_lock: Held while the model is trained or evaluated, so that no two threads do the same work.
    """

    def __init__(
        self, project: Project, batch_size: int | None, strategy: str, tuner: BackgroundTuner, clock: Clock
    ) -> None:
        self._project = project
        self._batch_size = batch_size
        self._strategy = strategy
        self._tuner = tuner
        self._clock = clock
        self._start_lock = threading.RLock()
        self._paused_revision: object = None
        self.phase: RoundPhase | None = None
        self.error_message: str | None = None
        self.advice: NextStep | None = None
        self.model_lock = threading.Lock()

    def advance_round(self) -> RoundPhase | Literal["paused"]:
        """Start a background job that retrains and may select the next batch, unless a job is running or has failed.

        Call this when every selected item has been annotated.

        Returns:
            The job's phase, or "paused" if the advice was not to select a batch and the project has not changed since.
        """
        with self._start_lock:
            if self.phase is None and self._paused_revision == self._read_revision():
                return "paused"
            return self._start_job("training", self._finish_round)

    def start_next_batch(self) -> None:
        """Clear any earlier failure and advice, and select a batch in the background unless a job is running."""
        with self._start_lock:
            if self.phase == "failed":
                self.phase = None
                self.error_message = None
            self.advice = None
            self._start_job("selecting", self._select_batch)

    def adopt_encoder_if_idle(self) -> None:
        """Start a background job that switches to the fine-tuned encoder and retrains, if nobody is labelling.

        A browser tab holds a lease (a timed reservation) on each item that it displays, so no leases means idle.
        """
        with self._project.database.read_transaction() as db:
            has_leases = bool(batches.read_leases(db, now=self._clock.get_time()))
        if not has_leases:
            self._start_job("training", self._adopt_and_train)

    def _start_job(self, phase: RoundPhase, job: Callable[[], None]) -> RoundPhase:
        """Set the scheduler's phase to `phase` and run `job` on a new thread, unless a job is running or has failed.

        Returns:
            `phase` if `job` was started, and otherwise the current phase.
        """
        with self._start_lock:
            if current_phase := self.phase:  # Read once, because the job's thread resets it without this lock.
                return current_phase
            self.phase = phase
            threading.Thread(target=self._run_job, args=(job,), daemon=True).start()
            return phase

    def _run_job(self, job: Callable[[], None]) -> None:
        """Run `job` under `model_lock`. Then reset `phase` to None, or on an exception to "failed" with its message."""
        try:
            with self.model_lock:
                job()
            self.phase = None
        except Exception as error:  # This is the thread's entry point, so no caller would report it.
            self.error_message = format_page_error(error, self._project.folder)
            self.phase = "failed"

    def _adopt_and_train(self) -> None:
        """Switch the project to the fine-tuned encoder if one is ready, and retrain the model if it is out of date."""
        self._tuner.adopt_encoder()
        get_or_train_model(self._project.snapshot())

    def _finish_round(self) -> None:
        """Switch to any ready fine-tuned encoder, retrain, update `advice`, and select the next batch or pause.

        A batch is selected if the advice is to label or to train, or to fine-tune and the background tuner will do so.
        Any other advice needs the user, so the scheduler pauses until the project's state changes.
        """
        self._tuner.adopt_encoder()
        revision = self._read_revision()
        get_or_train_model(self._project.snapshot())
        advice = describe_advice(assess_project(self._project.database, DEFAULT_ERROR_RATE).recommendation)
        self.advice = NextStep.from_advice(advice)
        is_tuning_handled = self._tuner.is_active or (self._tuner.is_automatic and self._tuner.state != "failed")
        if advice.action in ("label", "train") or (advice.action == "fine-tune" and is_tuning_handled):
            self._select_batch()
        else:
            self._paused_revision = revision

    def _select_batch(self) -> None:
        """Set `phase` to "selecting", and select and store the next batch to label, unless a batch is still open."""
        self.phase = "selecting"
        database = self._project.database
        with database.read_transaction() as db:
            batch_size = self._batch_size or batches.read_batch_size(db) or DEFAULT_BATCH_SIZE
        # With a recall goal, `Project.select` would first wait for all remaining pool images to be embedded.
        disk.prepare_to_write(database)
        get_or_select_batch(database, batch_size, self._strategy)

    def _read_revision(self) -> object:
        """Return a tuple of the project state that the advice depends on, to compare with an earlier one for changes.

        Embedding more of the pool in the background does not change it.
        """
        with self._project.database.read_transaction() as db:
            return (
                annotations.read_revision(db),
                batches.count_rounds(db),
                batches.read_batch_size(db),
                read_config(db),
                read_goal(db),
                read_last_tuning(db),
                ClassList(db).names,
                read_merged_classes(db),
                read_sampling(db).base_row_count or items.count_items(db, "target"),
            )
