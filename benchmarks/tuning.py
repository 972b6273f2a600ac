"""Measure what three minutes of fine-tuning add to five rounds of 20 labels, with 30% of the target held out.

python benchmarks/tuning.py DATA WORK [--splits 2] [--only SET ...]

WORK keeps each run's project and scores, so an interrupted benchmark resumes.
"""

import json
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from projects import get_true_class, label_images
from real_shifts import compute_script_accuracy
from results import average_records, print_header, print_row
from sklearn.metrics import balanced_accuracy_score
from tasks import BATCH_SIZES, DIGITS, REAL_SHIFTS, Shift, create_parser, embed_target, sample_split_indices

from acclimate import Project
from acclimate.inference.model import Prediction

OTHER_SHIFTS = [DIGITS, Shift("office31", "dslr", "amazon"), Shift("pacs", "photo", "sketch")]
# The contents of a run's directory in WORK. The scores are written last.
PROJECT_DIRECTORY_NAME = "project"
POOL_TABLE_NAME = "pool.csv"
HOLDOUT_TABLE_NAME = "held.csv"
SCORES_FILE_NAME = "figures.json"


class TuningScores(NamedTuple):
    """The held-out scores of a run, in percent. They are stored as a JSON array in this order.

    Attributes:
        script_accuracy: The accuracy of the baseline script.
        frozen_accuracy: The accuracy before fine-tuning.
        tuned_accuracy: The accuracy after it.
        balanced_accuracy: The mean recall of the classes after it.
        confidence_gap: The mean confidence minus the accuracy after it.
        accuracy_change: `tuned_accuracy` minus `frozen_accuracy`.
        seconds: The duration of the fine-tuning.
    """

    script_accuracy: float
    frozen_accuracy: float
    tuned_accuracy: float
    balanced_accuracy: float
    confidence_gap: float
    accuracy_change: float
    seconds: float


def compute_accuracy(predictions: Sequence[Prediction]) -> float:
    """Return the fraction of `predictions` whose label is the name of the image's directory."""
    return np.mean([prediction.label == get_true_class(prediction.id) for prediction in predictions])


def create_labelled_project(data_directory: Path, shift: Shift, seed: int, run_directory: Path) -> Project:
    """Replace `run_directory` with a labelled project, and tables of the pool's and the held-out paths."""
    shutil.rmtree(run_directory, ignore_errors=True)
    run_directory.mkdir(parents=True)
    target = embed_target(data_directory, shift)
    split_indices = sample_split_indices(target, seed)
    indices_by_table = {POOL_TABLE_NAME: split_indices.pool, HOLDOUT_TABLE_NAME: split_indices.holdout}
    for table_name, indices in indices_by_table.items():
        paths = [str(target.files[index].path) for index in indices]
        (run_directory / table_name).write_text("\n".join(["path", *paths]))
    project = Project.create(
        run_directory / PROJECT_DIRECTORY_NAME,
        shift.get_source_directory(data_directory),
        run_directory / POOL_TABLE_NAME,
        seed=seed,
        verbose=False,
    )
    for batch_size in BATCH_SIZES:
        label_images(project, project.select(batch_size))
    return project


def run_tuning(data_directory: Path, shift: Shift, seed: int, run_directory: Path) -> TuningScores:
    """Label and fine-tune a new project in `run_directory`, and score it."""
    project = create_labelled_project(data_directory, shift, seed, run_directory)
    holdout_table = run_directory / HOLDOUT_TABLE_NAME
    frozen_accuracy = compute_accuracy(project.predict(holdout_table))

    start_time = time.monotonic()
    training = project.train("finetune")
    seconds = time.monotonic() - start_time
    print(training.tuning, file=sys.stderr)

    predictions = project.predict(holdout_table)
    tuned_accuracy = compute_accuracy(predictions)
    true_labels = [get_true_class(prediction.id) for prediction in predictions]
    predicted_labels = [prediction.label for prediction in predictions]
    mean_confidence = np.mean([prediction.confidence for prediction in predictions])
    return TuningScores(
        script_accuracy=compute_script_accuracy(data_directory, shift, seed),
        frozen_accuracy=100 * frozen_accuracy,
        tuned_accuracy=100 * tuned_accuracy,
        balanced_accuracy=100 * balanced_accuracy_score(true_labels, predicted_labels),
        confidence_gap=100 * (mean_confidence - tuned_accuracy),
        accuracy_change=100 * (tuned_accuracy - frozen_accuracy),
        seconds=seconds,
    )


def get_or_run_tuning(data_directory: Path, shift: Shift, seed: int, work_directory: Path) -> TuningScores:
    """Return the scores of a run from `work_directory`. If they are missing, do the run and store them."""
    run_directory = work_directory / f"{shift.dataset}-{seed}"
    scores_file = run_directory / SCORES_FILE_NAME
    if not scores_file.exists():
        scores = run_tuning(data_directory, shift, seed, run_directory)
        scores_file.write_text(json.dumps(scores))
    return TuningScores(*json.loads(scores_file.read_text()))


def print_mean_scores(title: str, runs: Sequence[TuningScores]) -> None:
    """Print a row with the mean scores of `runs`, and the minimum of their changes in accuracy."""
    mean = average_records(runs)
    print_row(
        title,
        mean.script_accuracy,
        mean.frozen_accuracy,
        mean.tuned_accuracy,
        mean.balanced_accuracy,
        mean.confidence_gap,
        min(run.accuracy_change for run in runs),
        f"{mean.seconds:.0f}",
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    parser.add_argument("--splits", type=int, default=2, help="The number of splits of each real shift.")
    parser.add_argument("--only", nargs="+", metavar="SET", help="The data sets to run.")
    arguments = parser.parse_args()

    def is_selected(shift: Shift) -> bool:
        return not arguments.only or shift.dataset in arguments.only

    def run_splits(shift: Shift, split_count: int) -> list[TuningScores]:
        return [
            get_or_run_tuning(arguments.data_directory, shift, seed, arguments.work_directory)
            for seed in range(split_count)
        ]

    print_header("Task", "Script", "Frozen", "Tuned", "Balanced", "Confidence gap", "Worst change", "Seconds")
    real_shift_runs = []
    for shift in filter(is_selected, REAL_SHIFTS):
        runs = run_splits(shift, arguments.splits)
        print_mean_scores(shift.dataset, runs)
        real_shift_runs.extend(runs)
    if real_shift_runs:
        print_mean_scores("Mean", real_shift_runs)
    for shift in filter(is_selected, OTHER_SHIFTS):
        print_mean_scores(shift.format_domains(), run_splits(shift, split_count=1))


if __name__ == "__main__":
    main()
