"""Measure how often the estimate's interval contains the held-out accuracy, over many audits of 100 items.

python benchmarks/audits.py DATA [WORK]

WORK is the directory of benchmarks/tuning.py. With it, the fine-tuned projects there are audited instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from projects import create_temporary_project, iterate_audit_seeds, label_images, label_items, predict_holdout
from results import average_records, print_header, print_row
from scipy.stats import binom
from tasks import AERIAL, BATCH_SIZES, CHARACTERS, REAL_SHIFTS, SOLAR_CELLS, Shift, Split, create_parser, load_split
from tuning import HOLDOUT_TABLE_NAME, PROJECT_DIRECTORY_NAME, SCORES_FILE_NAME, compute_accuracy

from acclimate import Project
from acclimate.api.project.labelling import Item
from acclimate.metrics.intervals import compute_wilson_interval

SPLIT_COUNT = 4
AUDITS_PER_PROJECT = 8
AUDIT_SIZE = 100
HARD_SHIFTS = [Shift("office31", "dslr", "amazon"), Shift("pacs", "photo", "sketch"), AERIAL, SOLAR_CELLS, CHARACTERS]
LARGE_BUDGET_BATCH_SIZES = [100] * 6
BURST_BATCH_SIZES = [50] * 4
BURST_COUNT = 300
FRAMES_PER_BURST = 8
# The standard deviation of a frame around its burst's embedding, relative to that of the pool.
FRAME_NOISE = 0.1
BURST_HOLDOUT_FRACTION = 0.7


class AuditScores(NamedTuple):
    """The scores of one audit, or their mean over several. All are fractions.

    Attributes:
        accuracy: The held-out accuracy.
        error: The estimated accuracy minus the held-out accuracy.
        coverage: 1 if the interval contains the held-out accuracy, and otherwise 0.
        interval_width: The width of the interval.
        wilson_width: The expected width of a Wilson interval for a simple random sample of the same size.
    """

    accuracy: float
    error: float
    coverage: float
    interval_width: float
    wilson_width: float


def compute_expected_wilson_width(accuracy: float) -> float:
    """Return the expected width of the Wilson interval for `AUDIT_SIZE` items that are correct at this rate."""
    correct_counts = range(AUDIT_SIZE + 1)
    intervals = [compute_wilson_interval(count / AUDIT_SIZE, AUDIT_SIZE) for count in correct_counts]
    widths = [interval.high - interval.low for interval in intervals]
    return binom.pmf(correct_counts, AUDIT_SIZE, accuracy) @ widths


def score_audits(project: Project, accuracy: float, add_true_labels: Callable[[list[Item]], None]) -> AuditScores:
    """Return the mean scores of independent audits of `project`, whose held-out accuracy is `accuracy`."""
    wilson_width = compute_expected_wilson_width(accuracy)
    scores = []
    for _ in iterate_audit_seeds(project, AUDITS_PER_PROJECT):
        add_true_labels(project.audit(AUDIT_SIZE))
        estimate = project.status().estimate
        scores.append(
            AuditScores(
                accuracy=accuracy,
                error=estimate.accuracy - accuracy,
                coverage=float(estimate.low <= accuracy <= estimate.high),
                interval_width=estimate.high - estimate.low,
                wilson_width=wilson_width,
            )
        )
    return average_records(scores)


def load_burst_split(data_directory: Path, shift: Shift, seed: int) -> Split:
    """Return a split whose pool consists of bursts: groups of noisy copies of one embedding."""
    split = load_split(data_directory, shift, seed, holdout_fraction=BURST_HOLDOUT_FRACTION)
    task = split.task
    rng = np.random.default_rng(seed)
    indices = rng.permutation(len(task.pool))[:BURST_COUNT].repeat(FRAMES_PER_BURST)
    noise = FRAME_NOISE * task.pool.std(0) * rng.standard_normal((len(indices), task.embedding_dim), np.float32)
    burst_task = replace(task, pool=task.pool[indices] + noise, groups=task.groups[indices])
    return split._replace(task=burst_task, pool_labels=split.pool_labels[indices])


def audit_frozen_project(split: Split, seed: int, batch_sizes: Sequence[int]) -> AuditScores:
    """Label batches of `batch_sizes` in a new project on `split`, and score its audits."""
    with create_temporary_project(split, seed) as project:
        add_true_labels = partial(label_items, project, pool_labels=split.pool_labels)
        for batch_size in batch_sizes:
            add_true_labels(project.select(batch_size))
        accuracy = np.mean(predict_holdout(project) == split.holdout_labels)
        return score_audits(project, accuracy, add_true_labels)


def audit_tuned_project(run_directory: Path) -> AuditScores:
    """Score the audits of the project that benchmarks/tuning.py left in `run_directory`."""
    project = Project.open(run_directory / PROJECT_DIRECTORY_NAME)
    accuracy = compute_accuracy(project.predict(run_directory / HOLDOUT_TABLE_NAME))
    return score_audits(project, accuracy, partial(label_images, project))


def print_mean_scores(title: str, scores_by_project: Sequence[AuditScores]) -> None:
    """Print a row with the mean over projects."""
    mean = average_records(scores_by_project)
    print_row(
        title,
        len(scores_by_project),
        100 * mean.accuracy,
        f"{100 * mean.error:+.1f}",
        f"{100 * mean.coverage:.0f}",
        f"{mean.interval_width / mean.wilson_width:.2f}",
    )


def print_frozen_rows(data_directory: Path) -> None:
    """Print the rows for projects with a frozen backbone."""
    scores = []
    for shift in REAL_SHIFTS:
        for seed in range(SPLIT_COUNT):
            scores.append(audit_frozen_project(load_split(data_directory, shift, seed), seed, BATCH_SIZES))
    print_mean_scores(f"Real shifts, {sum(BATCH_SIZES)} labels", scores)

    splits = (load_split(data_directory, shift, seed=0) for shift in HARD_SHIFTS)
    scores = [audit_frozen_project(split, seed=0, batch_sizes=LARGE_BUDGET_BATCH_SIZES) for split in splits]
    print_mean_scores(f"{sum(LARGE_BUDGET_BATCH_SIZES)} labels", scores)

    splits = (load_burst_split(data_directory, shift, seed=0) for shift in HARD_SHIFTS)
    scores = [audit_frozen_project(split, seed=0, batch_sizes=BURST_BATCH_SIZES) for split in splits]
    print_mean_scores(f"Bursts, {sum(BURST_BATCH_SIZES)} labels", scores)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("work_directory", type=Path, nargs="?", metavar="WORK")
    arguments = parser.parse_args()
    print_header("Work", "Projects", "Accuracy", "Mean error", "Coverage", "Width / Wilson's")
    if arguments.work_directory is None:
        print_frozen_rows(arguments.data_directory)
    else:
        scores_files = sorted(arguments.work_directory.glob(f"*/{SCORES_FILE_NAME}"))
        print_mean_scores("After tuning", [audit_tuned_project(file.parent) for file in scores_files])


if __name__ == "__main__":
    main()
