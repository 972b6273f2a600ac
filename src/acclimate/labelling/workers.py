"""Start and stop worker processes. They run at the lowest priority, so that the page stays responsive."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

WORKER_NICENESS = 19


def start_worker(module_name: str, *arguments: object) -> subprocess.Popen[bytes]:
    """Start a module of this package as a low-priority process with unbuffered stdin and stdout pipes, and return it.

    Args:
        module_name: The module's name within the package.
        *arguments: Its command-line arguments, which are converted with `str`.
    """
    # -P prevents imports from the working directory.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.{module_name}", *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
    )
    if sys.platform != "win32":
        # This must come first, because only the threads that the worker starts later inherit the priority.
        os.setpriority(os.PRIO_PROCESS, process.pid, WORKER_NICENESS)
    return process


def watch_parent(callback: Callable[[bytes], None]) -> None:
    """Wait on a daemon thread for a message from the parent. A worker calls this before it imports NumPy.

    The parent's pipe is moved from standard input to a private descriptor. Windows serialises synchronous I/O on a
    pipe, and the Fortran runtime in NumPy's and SciPy's DLLs queries standard input when it loads, so a pending read
    on that handle would block the import (https://github.com/numpy/numpy/issues/24290).

    Args:
        callback: Receives the first byte that the parent writes, or b"" if it closes the pipe or is killed.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is handled by the parent.
    pipe_descriptor = os.dup(sys.stdin.fileno())
    null_descriptor = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_descriptor, sys.stdin.fileno())  # On Windows, the C runtime also updates STD_INPUT_HANDLE.
    os.close(null_descriptor)
    threading.Thread(target=lambda: callback(os.read(pipe_descriptor, 1)), daemon=True).start()


class BackgroundEmbedder:
    """Starts and stops the worker process that embeds a project's target images that are not embedded yet.

    A worker that has exited by itself is not restarted until after `stop`. If it failed, the next operation that needs
    those images reports the cause.
    """

    def __init__(self, project_directory: Path) -> None:
        self._project_directory = project_directory
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start the embedding worker process, unless it has been started since the last `stop`."""
        if self._process is None:
            self._process = start_worker("embedding_worker", self._project_directory)

    def stop(self) -> None:
        """Stop any embedding worker process by closing its standard input, and wait for it to exit."""
        if self._process is not None:
            self._process.communicate()
            self._process = None
