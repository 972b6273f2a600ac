"""Report the progress of long steps."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 15


@contextmanager
def track_progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to the count of completed work.

    Progress is drawn as a bar if standard error is a terminal, and is otherwise logged at intervals.

    Args:
        title: The name of the step.
        total: The count at which the step is complete.
    """
    if sys.stderr.isatty():
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=_get_console(), transient=True, redirect_stdout=False) as bar:
            task_id = bar.add_task(title, total=total)
            yield lambda count: bar.advance(task_id, count)
        return

    completed_count = 0
    last_log_time = time.monotonic()

    def add_completed(count: int) -> None:
        """Add `count` to the completed work, and log the progress at most once every `LOG_INTERVAL_SECONDS`."""
        nonlocal completed_count, last_log_time
        completed_count += count
        if time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            logger.info("%s: %d/%d", title, completed_count, total)

    yield add_completed


@cache
def _get_console() -> Console:
    """Return the console that all bars share, so that nested bars are stacked."""
    from rich.console import Console

    return Console(stderr=True)
