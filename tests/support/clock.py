"""Time in tests: a clock that moves only on request, and a wait for work on other threads and processes."""

import time

POLL_INTERVAL_SECONDS = 0.01
# This only turns a deadlock into a failure. No passing test comes close to it.
TIMEOUT_SECONDS = 300


class FakeClock:
    """An `acclimate.labelling.clock.Clock` that stands still between calls of `advance`."""

    def __init__(self):
        self._seconds = 0.0
        self._callbacks = []

    def get_time(self):
        return self._seconds

    def get_monotonic_time(self):
        return self._seconds

    def call_periodically(self, interval_seconds, callback):
        self._callbacks.append(callback)
        return self._callbacks.clear

    def advance(self, seconds):
        """Move the time forward, and run each periodic callback once, on this thread."""
        self._seconds += seconds
        for callback in self._callbacks:
            callback()


def wait_until(condition):
    """Block until `condition()` is true."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "The condition did not become true."
        time.sleep(POLL_INTERVAL_SECONDS)


def wait_for_round_job(session):
    """Block until an `AnnotationSession` is neither training nor selecting."""
    wait_until(lambda: session.rounds.phase in (None, "failed"))
