"""Control the worker process that fine-tunes while people label. `tuning_worker` describes the protocol."""

import json
import subprocess
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from acclimate.finetune.settings import TuningSettings
from acclimate.labelling.clock import Clock
from acclimate.labelling.workers import start_worker

TuningState = Literal["idle", "running", "ready", "adopted", "rejected", "failed"]

# The worker also loads and validates the encoder, so it can outlast its budget. The progress then stays at this value.
MAX_PROGRESS = 0.99


@dataclass(frozen=True)
class TuningOutcome:
    """The end of one fine-tuning.

    Attributes:
        state: "adopted", "rejected" or "failed".
        message: The summary, or the error message.
    """

    state: TuningState
    message: str


@dataclass(frozen=True)
class TuningStatus:
    """A snapshot of a `BackgroundTuner`.

    Attributes:
        state: The state of the latest fine-tuning.
        outcomes: The fine-tunings that have ended in this session, oldest first.
        progress: The fraction of its time budget that the running fine-tuning has used.
        is_automatic: Whether a fine-tuning starts when it is due.
    """

    state: TuningState
    outcomes: list[TuningOutcome]
    progress: float
    is_automatic: bool


class BackgroundTuner:
    """Runs one fine-tuning at a time in a low-priority process.

    Args:
        project_directory: The project.
        minutes: The time budget of each fine-tuning.
        settings: The settings of each fine-tuning.
        is_automatic: The initial value of the attribute.
        clock: The clock that measures the progress.

    Attributes:
        state: The state of the latest fine-tuning. "ready" means that its encoder has passed validation, and is
            waiting for `adopt_encoder`.
        is_automatic: Whether the session starts a fine-tuning when it is due.
    """

    def __init__(
        self, project_directory: Path, minutes: float, settings: TuningSettings, is_automatic: bool, clock: Clock
    ) -> None:
        self._project_directory = project_directory
        self._minutes = minutes
        self._settings = settings
        self._clock = clock
        self._outcomes: list[TuningOutcome] = []
        self._start_time = 0.0
        self._process: subprocess.Popen[bytes] | None = None
        self._state_changed = threading.Condition()
        self.state: TuningState = "idle"
        self.is_automatic = is_automatic

    @property
    def is_active(self) -> bool:
        """Whether a fine-tuning is running, or has finished and is waiting for the project to switch to its encoder."""
        return self.state in ("running", "ready")

    def get_status(self) -> TuningStatus:
        """Return a snapshot of the latest fine-tuning's state and progress, with the outcomes of all finished ones."""
        elapsed_seconds = self._clock.get_monotonic_time() - self._start_time
        progress = min(MAX_PROGRESS, elapsed_seconds / (60 * self._minutes))
        return TuningStatus(self.state, list(self._outcomes), progress, self.is_automatic)

    def start(self) -> None:
        """Start a fine-tuning worker process and a thread that reads its reports, unless a fine-tuning is active."""
        with self._state_changed:
            if self.is_active:
                return
            settings_json = json.dumps(asdict(self._settings))
            self._process = start_worker("tuning_worker", self._project_directory, self._minutes, settings_json)
            self._start_time = self._clock.get_monotonic_time()
            self.state = "running"
            threading.Thread(target=self._read_reports, args=(self._process,), daemon=True).start()

    def _read_reports(self, process: subprocess.Popen[bytes]) -> None:
        """Set `state` from each `[state, message]` JSON line that the worker `process` prints, until it exits.

        If the current worker exits without reporting a final state, set the state to "failed".
        """
        with process:
            for line in process.stdout or ():
                state, message = json.loads(line)
                self._set_state(state, message)
        with self._state_changed:
            if process is self._process and self.is_active:
                message = f"The worker process exited with status {process.returncode}. It may have run out of memory."
                self._set_state("failed", message)

    def _set_state(self, state: TuningState, message: str) -> None:
        """Set the fine-tuning's `state` and wake the waiting threads.

        Every reported state but "ready" is final, so it is also recorded as an outcome, with `message`.
        """
        with self._state_changed:
            if state != "ready":
                self._outcomes.append(TuningOutcome(state, message))
            self.state = state
            self._state_changed.notify_all()

    def adopt_encoder(self) -> None:
        """If a fine-tuned encoder is ready, tell the worker to switch the project to it, and wait for the outcome."""
        with self._state_changed:
            if self.state == "ready" and self._process and self._process.stdin:
                # The write fails if the worker has exited (with EINVAL on Windows). `_read_reports` reports that.
                with suppress(OSError, ValueError):
                    self._process.stdin.write(b"\n")
                self._state_changed.wait_for(lambda: self.state != "ready")

    def close(self) -> None:
        """Close the fine-tuning worker's standard input, and wait for the worker to exit.

        A worker that is still training stops and keeps its checkpoint. One in the state "ready" first switches the
        project to its encoder.
        """
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._process.wait()
