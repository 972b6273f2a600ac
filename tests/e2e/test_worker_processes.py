"""The start-up of the labelling page's worker processes."""

import os
import socket
import subprocess
import sys

import pytest
from support.clock import TIMEOUT_SECONDS

from acclimate.labelling.workers import start_worker

# Blocks a worker inside `import numpy`, after it has reported whether its standard input is a pipe.
SITECUSTOMIZE = """
import os, socket, stat, sys

def block_numpy_import(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        connection = socket.create_connection(("127.0.0.1", int(os.environ["TEST_REPORT_PORT"])))
        connection.sendall(b"1" if stat.S_ISFIFO(os.fstat(0).st_mode) else b"0")
        connection.recv(1)  # Returns when the test closes the connection.
        os._exit(1)

sys.addaudithook(block_numpy_import)
"""
PARENT_SCRIPT = """
import os, sys
from acclimate.labelling.workers import start_worker

os.setpriority = lambda *_: None  # At the lowest priority, other tests would starve the worker.
start_worker(*sys.argv[1:]).wait()
"""


@pytest.mark.parametrize("arguments", [["embedding_worker", "project"], ["tuning_worker", "project", "1", "{}"]])
def test_worker_detaches_stdin_before_importing_numpy_and_exits_when_its_parent_is_killed(arguments, tmp_path):
    """On Windows, loading NumPy's DLLs blocks while a read is pending on a pipe that is the standard input."""
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    python_path = os.pathsep.join([str(tmp_path), *sys.path])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT_SECONDS)
        environment = os.environ | {"PYTHONPATH": python_path, "TEST_REPORT_PORT": str(listener.getsockname()[1])}
        parent = subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT, *arguments], env=environment)
        try:
            connection, _ = listener.accept()
            connection.settimeout(TIMEOUT_SECONDS)
            is_stdin_pipe = connection.recv(1)
        finally:
            parent.kill()
            parent.wait()
    with connection:
        assert is_stdin_pipe == b"0"
        assert connection.recv(1) == b""  # The connection closes when the worker exits.


@pytest.mark.skipif(sys.platform == "win32", reason="It reads a Unix priority.")
def test_worker_runs_at_the_lowest_priority(tmp_path):
    with start_worker("embedding_worker", tmp_path) as process:
        niceness = os.getpriority(os.PRIO_PROCESS, process.pid)
        process.kill()
    assert niceness == 19
