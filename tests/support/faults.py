"""Kill a process that works on a project at a random moment, and check the project that it leaves.

The tests send a few kills. For more, run `PYTHONPATH=tests python -m support.faults 200`.
"""

import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from acclimate import Project
from acclimate.prediction.exports import load_export
from support.helpers import get_active_labels, make_shifted_blobs, write_rows

STEPS = ("init", "import", "train", "export", "select")
TOO_LATE = "too late"
ROUND_COUNT = 4
BATCH_SIZE = 10
POOL_SIZE = 200
INTERRUPT_PROBABILITY = 0.25

# The fork server does the slow imports once, so that the kills land in Acclimate's code.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED_MODULES = ["acclimate.api.project", "acclimate.inference.onnx_export", "onnxscript", "torch._dynamo"]


def write_data(directory):
    """Create `directory` with a source.npz and a labelled target.npz."""
    directory.mkdir()
    for name, (embeddings, labels) in zip(["source", "target"], make_shifted_blobs(), strict=True):
        np.savez(directory / f"{name}.npz", x=embeddings, y=labels)


def open_or_create_project(directory):
    if (directory / "project/project.sqlite").exists():
        return Project.open(directory / "project")
    return Project.create(directory / "project", directory / "source.npz", directory / "target.npz", verbose=False)


def run_round(project, directory, send):
    """Select, import and train. Pass `send` each step's name before it starts, and the labels after their import."""
    true_labels = np.load(directory / "target.npz")["y"]
    send("select")
    labels = {item.id: str(true_labels[int(item.id)]) for item in project.select(BATCH_SIZE)}
    file = directory / f"labels-{min(labels)}.csv"
    write_rows(file, [{"id": item_id, "label": label} for item_id, label in labels.items()])
    send("import")
    project.import_labels(file)
    send(labels)
    send("train")
    project.train()


def run_worker(directory, pipe):
    """Create a project, run the rounds and export the model, and report the progress through `pipe`."""
    sys.stderr = None  # An interrupt would print a traceback.
    pipe.send("init")
    project = open_or_create_project(directory)
    for _ in range(ROUND_COUNT):
        run_round(project, directory, pipe.send)
    pipe.send("export")
    project.export(directory / "model")


def start_worker(directory):
    """Return a running worker process, and an iterator over its messages that stops when it exits."""
    receiver, sender = PROCESS_CONTEXT.Pipe(duplex=False)
    process = PROCESS_CONTEXT.Process(target=run_worker, args=(directory, sender))
    process.start()
    sender.close()

    def receive_messages():
        with suppress(EOFError), receiver:
            while True:
                yield receiver.recv()

    return process, receive_messages()


def measure_steps(directory):
    """Run a worker to its end, and return the name and the duration in seconds of each of its steps, in order."""
    write_data(directory)
    process, messages = start_worker(directory)
    start_times = [(message, time.perf_counter()) for message in messages if isinstance(message, str)]
    start_times.append(("end", time.perf_counter()))
    process.join()
    assert process.exitcode == 0
    return [(step, end_time - start_time) for (step, start_time), (_, end_time) in pairwise(start_times)]


def kill_worker(directory, step_index, delay_seconds, signal_number):
    """Run a worker, and send it a signal `delay_seconds` after its step `step_index` starts.

    Returns:
        The step in which the worker stopped, or `TOO_LATE` if it finished, and the labels that it acknowledged.
    """
    process, messages = start_worker(directory)
    started_steps = []
    acknowledged_labels = {}
    for message in messages:
        if isinstance(message, dict):
            acknowledged_labels |= message
            continue
        started_steps.append(message)
        if len(started_steps) == step_index + 1:
            time.sleep(delay_seconds)
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal_number)
    process.join()
    return (started_steps[-1] if process.exitcode else TOO_LATE), acknowledged_labels


def check_recovery(directory, acknowledged_labels):
    """Check that no label was lost, that an import or an export was atomic, and that another round succeeds."""
    project = open_or_create_project(directory)
    labels = dict(get_active_labels(project))
    assert acknowledged_labels.items() <= labels.items()
    assert len(labels) - len(acknowledged_labels) in (0, BATCH_SIZE)
    if (directory / "model").exists():
        assert len(load_export(directory / "model").predict(directory / "target.npz")) == POOL_SIZE
    run_round(project, directory, lambda message: None)
    status = project.status()
    assert (status.labelled, status.model) == (len(labels) + BATCH_SIZE, "current")


def run_kills(scratch_directory, kill_count, seed=0):
    """Kill `kill_count` workers, aiming at each of `STEPS` in turn, and check each project afterwards.

    Returns:
        The number of kills that landed in each step. Those under `TOO_LATE` do not count towards `kill_count`.
    """
    PROCESS_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
    rng = random.Random(seed)
    timeline = measure_steps(scratch_directory / "timing")
    kill_counts = Counter()
    while kill_counts.total() - kill_counts[TOO_LATE] < kill_count:
        attempt = kill_counts.total()
        directory = scratch_directory / str(attempt)
        write_data(directory)
        intended_step = STEPS[attempt % len(STEPS)]
        step_index = rng.choice([index for index, (step, _) in enumerate(timeline) if step == intended_step])
        if intended_step == "init" and rng.random() < 0.5:
            (directory / "project").mkdir()  # An existing empty directory is filled in a different way.
        _, step_seconds = timeline[step_index]
        delay_seconds = rng.uniform(0, step_seconds)
        signal_number = signal.SIGINT if rng.random() < INTERRUPT_PROBABILITY else signal.SIGKILL
        stopped_step, acknowledged_labels = kill_worker(directory, step_index, delay_seconds, signal_number)
        kill_counts[stopped_step] += 1
        check_recovery(directory, acknowledged_labels)
    return kill_counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        counts = run_kills(Path(temporary_directory), int(sys.argv[1]))
    print("No label was lost, and every project finished its round:", dict(counts))
