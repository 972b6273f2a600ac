"""Measure the duration of a call in this process, or the duration and peak memory of a subprocess."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

MAX_REPEAT_COUNT = 9
REPEAT_BUDGET_SECONDS = 5
# `ru_maxrss` is in bytes on macOS, and in kilobytes elsewhere.
RSS_UNITS_PER_GIGABYTE = 1e9 if sys.platform == "darwin" else 1e6


class TimedCall(NamedTuple):
    """The median duration of repeated calls, and the return value of the last."""

    seconds: float
    result: Any


class ProcessCost(NamedTuple):
    """The wall-clock duration of a process from its start, and its peak resident memory."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def time_call(function: Callable[[], Any]) -> TimedCall:
    """Call `function` `MAX_REPEAT_COUNT` times, or until the calls have taken `REPEAT_BUDGET_SECONDS`."""
    durations = []
    while len(durations) < MAX_REPEAT_COUNT and sum(durations) < REPEAT_BUDGET_SECONDS:
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return TimedCall(median(durations), result)


def measure_python(*arguments: object) -> ProcessCost:
    """Run Python with `arguments`, discarding its standard output. Exit if it fails."""
    command_line = [sys.executable, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command_line, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if wait_status:
        sys.exit(f"{command_line} failed with exit code {os.waitstatus_to_exitcode(wait_status)}.")
    return ProcessCost(seconds, usage.ru_maxrss / RSS_UNITS_PER_GIGABYTE)


def measure_command(*arguments: object) -> ProcessCost:
    """Run `acclimate` with `arguments`, as `measure_python` does."""
    return measure_python("-m", "acclimate", *arguments)
