"""Process many files in a pool of worker processes, where threads would contend for the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from multiprocessing import current_process

# With fewer files or cores, the pool does not recover the second that it takes to start.
MIN_FILES = 2000
MIN_CORES = 4
MAX_WORKERS = 16
IDLE_TIMEOUT_SECONDS = 20


def should_use_processes(file_count: int) -> bool:
    """Return whether a process pool is faster for `file_count` files, and allowed: a daemon cannot have children."""
    return file_count >= MIN_FILES and not current_process().daemon and _count_cores() >= MIN_CORES


def map_in_processes[Job, Result](function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs` in order, computed in worker processes with a bounded queue of jobs."""
    # Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again.
    from loky import get_reusable_executor

    worker_count = min(MAX_WORKERS, _count_cores())
    with _enable_safe_path():
        pool = get_reusable_executor(worker_count, timeout=IDLE_TIMEOUT_SECONDS, env={"OMP_NUM_THREADS": "1"})
        # loky's override of `map` ignores `buffersize`.
        yield from Executor.map(pool, function, jobs, buffersize=2 * worker_count)


@contextmanager
def _enable_safe_path() -> Iterator[None]:
    """Set PYTHONSAFEPATH, so that a child process cannot import a module such as queue.py from the user's data.

    It is set in this process's environment, because loky's helper processes take no `env` argument.
    """
    previous_value = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = previous_value or "1"
    try:
        yield
    finally:
        if not previous_value:
            os.environ.pop("PYTHONSAFEPATH", None)


def _count_cores() -> int:
    """Return the number of CPU cores that this process may use, given its affinity and any container limit."""
    from loky import cpu_count

    return cpu_count()
