"""Run five rounds of 1% through the command line and CSV files, and time each command from the start of its process.

python benchmarks/command_line.py office31/dslr office31/amazon

Both directories have a subdirectory for each class. The target's subdirectory names are used as the labels.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from results import print_header, print_row

ROUND_COUNT = 5


class CommandTimer:
    """Runs `acclimate` commands, and collects their durations by title."""

    def __init__(self) -> None:
        self.seconds_by_title: dict[str, list[float]] = defaultdict(list)

    def run_command(self, command: str, *arguments: object, title: str | None = None) -> bytes:
        """Run a command, record its duration under `title` or else its name, and return its standard output."""
        command_line = [sys.executable, "-m", "acclimate", command, *map(str, arguments)]
        start_time = time.perf_counter()
        process = subprocess.run(command_line, check=True, stdout=subprocess.PIPE)
        self.seconds_by_title[title or command].append(time.perf_counter() - start_time)
        return process.stdout


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV file."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_true_class(item_id: str) -> str:
    """Return the first directory in `item_id`."""
    return item_id.split("/")[0]


def write_true_labels(batch_file: Path) -> None:
    """Overwrite a batch file with the ids and true classes of its items."""
    item_ids = [row["id"] for row in read_rows(batch_file)]
    with batch_file.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label"])
        writer.writerows([item_id, get_true_class(item_id)] for item_id in item_ids)


def run_rounds(timer: CommandTimer, source_directory: Path, target_directory: Path, work_directory: Path) -> None:
    """Create and label a project in `work_directory`, and print its pool accuracy after each round."""
    project_directory = work_directory / "project"
    batch_file = work_directory / "batch.csv"
    predictions_file = work_directory / "predictions.csv"
    timer.run_command("init", project_directory, "--source", source_directory, "--target", target_directory)
    status = json.loads(timer.run_command("status", project_directory, "--json"))
    batch_size = math.ceil(status["pool"] / 100)

    print_header("Round", "Labels", "Pool")
    for round_number in range(ROUND_COUNT + 1):
        has_batch = round_number < ROUND_COUNT
        is_model_stale = round_number % 2 == 1  # Odd rounds omit `train`, so that the next command has to train.
        if not is_model_stale:
            timer.run_command("train", project_directory)
        if has_batch:
            title = "select, training first" if is_model_stale else None
            timer.run_command("select", project_directory, "-n", batch_size, "--out", batch_file, title=title)
        timer.run_command("predict", project_directory, "--out", predictions_file)
        accuracy = mean(row["label"] == get_true_class(row["id"]) for row in read_rows(predictions_file))
        print_row(round_number, round_number * batch_size, 100.0 * accuracy)
        if has_batch:
            write_true_labels(batch_file)
            timer.run_command("import", project_directory, batch_file)
        timer.run_command("status", project_directory)
        timer.run_command("--help")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source_directory", type=Path, metavar="SOURCE")
    parser.add_argument("target_directory", type=Path, metavar="TARGET")
    arguments = parser.parse_args()
    timer = CommandTimer()
    with TemporaryDirectory() as work_directory:
        run_rounds(timer, arguments.source_directory, arguments.target_directory, Path(work_directory))
    print()
    print_header("Command", "Median (s)", "Maximum (s)")
    for title, seconds in timer.seconds_by_title.items():
        print_row(title, f"{median(seconds):.2f}", f"{max(seconds):.2f}")


if __name__ == "__main__":
    main()
