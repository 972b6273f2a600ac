"""The source of time for leases, progress and periodic work. A test can inject its own."""

import threading
import time
from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    """The interface for reading the time and scheduling periodic calls, which a test can replace."""

    def get_time(self) -> float:
        """Return the wall-clock time in seconds since the epoch, for expiry times that other processes also read."""
        ...

    def get_monotonic_time(self) -> float:
        """Return seconds on a clock that never goes back, for measuring durations."""
        ...

    def call_periodically(self, interval_seconds: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` every `interval_seconds`.

        Returns:
            A function that stops the calls. It waits for a call that is in progress.
        """
        ...


class SystemClock:
    """The `Clock` of the operating system."""

    def get_time(self) -> float:
        """Return the wall-clock time, in seconds since the epoch."""
        return time.time()

    def get_monotonic_time(self) -> float:
        """Return the seconds on the system's monotonic clock, for measuring durations."""
        return time.monotonic()

    def call_periodically(self, interval_seconds: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` every `interval_seconds` on a daemon thread, and return a function that stops it."""
        stop_event = threading.Event()

        def run_loop() -> None:
            """Call `callback` after every `interval_seconds`, until `stop_event` is set."""
            while not stop_event.wait(interval_seconds):
                callback()

        def stop_loop() -> None:
            """Stop the periodic calls, and wait for the thread to finish any call in progress."""
            stop_event.set()
            thread.join()

        thread = threading.Thread(target=run_loop, daemon=True)
        thread.start()
        return stop_loop
