"""Create the demo's project, and run its rounds with a script as the annotator."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

from acclimate.api.project import Project
from acclimate.datasets.tables.table import write_table
from acclimate.demo.digits import draw_printed_digits, write_handwritten_digits
from acclimate.utils.files import check_directory_empty
from acclimate.utils.outputs import OutputFile

IMAGE_SIZE = 112
PRINTED_COUNT_PER_FONT = 2
HANDWRITTEN_COUNT = 900
ROUND_COUNT = 5
BATCH_SIZE = 18
RANDOM_RUN_COUNT = 3
SOURCE_DIRECTORY_NAME = "printed"
TARGET_DIRECTORY_NAME = "handwritten"


@dataclass(frozen=True)
class DemoRound:
    """The result of one round. Accuracies are on the unlabelled items, so that no label counts as a prediction.

    Attributes:
        label_count: The number of target labels so far.
        accuracy: The accuracy with the default strategy, from 0 to 1.
        random_accuracy: The mean accuracy of `RANDOM_RUN_COUNT` projects that select at random.
    """

    label_count: int
    accuracy: float
    random_accuracy: float


def create_demo(directory: Path) -> tuple[Project, dict[str, str]]:
    """Write the demo's digit images, project and true labels (answers.csv) to `directory`.

    If writing the images or creating the project fails, the new directories are removed.

    Args:
        directory: The output directory, which must be empty or not exist.

    Returns:
        The project, and the true class of each target image by id.

    Raises:
        OutputError: If `directory` is not empty.
    """
    check_directory_empty(directory)
    source_directory = directory / SOURCE_DIRECTORY_NAME
    target_directory = directory / TARGET_DIRECTORY_NAME
    new_directories = [source_directory, target_directory] if directory.exists() else [directory]
    try:
        rng = np.random.default_rng(0)
        draw_printed_digits(source_directory, PRINTED_COUNT_PER_FONT, rng)
        true_labels = write_handwritten_digits(target_directory, HANDWRITTEN_COUNT, rng)
        project = _create_project(directory / "project", directory, seed=0)
    except BaseException:
        for new_directory in new_directories:
            shutil.rmtree(new_directory, ignore_errors=True)
        raise
    write_table(OutputFile(directory / "answers.csv"), ["id", "label"], true_labels.items())
    return project, true_labels


def run_rounds(project: Project, true_labels: dict[str, str]) -> Iterator[DemoRound]:
    """Run the demo's active learning loop, and yield each round's accuracy with that of random selection.

    Round 0 has no labels. Each of the next `ROUND_COUNT` rounds selects a batch and labels it from `true_labels`.

    Args:
        project: The project that `create_demo` returned.
        true_labels: The true class of each target image by id.
    """
    with TemporaryDirectory() as temporary_directory:
        baseline_projects = [
            _create_project(Path(temporary_directory, str(seed)), project.folder.parent, seed)
            for seed in range(RANDOM_RUN_COUNT)
        ]
        for round_index in range(ROUND_COUNT + 1):
            if round_index > 0:
                _label_batch(project, "default", true_labels)
                for baseline_project in baseline_projects:
                    _label_batch(baseline_project, "random", true_labels)
            yield DemoRound(
                label_count=round_index * BATCH_SIZE,
                accuracy=_compute_accuracy(project, true_labels),
                random_accuracy=mean(_compute_accuracy(baseline, true_labels) for baseline in baseline_projects),
            )


def _create_project(project_directory: Path, demo_directory: Path, seed: int) -> Project:
    """Create and return a project in `project_directory`, on the printed and handwritten digits in `demo_directory`."""
    source_directory = demo_directory / SOURCE_DIRECTORY_NAME
    target_directory = demo_directory / TARGET_DIRECTORY_NAME
    return Project.create(
        project_directory, source_directory, target_directory, seed=seed, size=IMAGE_SIZE, verbose=False
    )


def _label_batch(project: Project, strategy: str, true_labels: dict[str, str]) -> None:
    """Select `BATCH_SIZE` items with `strategy`, and record their labels from `true_labels` (class names by id)."""
    project.add_labels({item.id: true_labels[item.id] for item in project.select(BATCH_SIZE, strategy)})


def _compute_accuracy(project: Project, true_labels: dict[str, str]) -> float:
    """Return the model's accuracy on the unlabelled pool items, against `true_labels` (class names by item id)."""
    return mean(row.label == true_labels[row.id] for row in project.predict() if row.labelled_by == "model")
