"""Compare the held-out accuracy of `export --small` and of the full export, after 100 labels on each real shift.

python benchmarks/small_export.py DATA
"""

import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnxruntime
from projects import get_true_class, label_images
from results import average_records, print_header, print_row
from sklearn.metrics import accuracy_score
from tasks import BATCH_SIZES, REAL_SHIFTS, Shift, create_parser, embed_target, sample_split_indices

from acclimate import Project, load

TIMING_REPEAT_COUNT = 20


class Accuracies(NamedTuple):
    """The held-out accuracy of each export, in percent."""

    full: float
    small: float


def print_export_cost(export_directory: Path) -> None:
    """Print the minimum latency of an export for one image on one ONNX Runtime thread, and its file size."""
    onnx_file = export_directory / "model.onnx"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_file, options)
    inputs = {"input": np.zeros((1, *session.get_inputs()[0].shape[1:]), np.float32)}
    seconds = min(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=TIMING_REPEAT_COUNT))
    print(f"{export_directory.name}: {1000 * seconds:.1f} ms, {onnx_file.stat().st_size / 1e6:.1f} MB")


def compare_exports(data_directory: Path, shift: Shift, work_directory: Path, print_costs: bool) -> Accuracies:
    """Label a project in `work_directory`, and score its model and its small export.

    Args:
        data_directory: DATA.
        shift: The shift.
        work_directory: An empty directory.
        print_costs: Whether to write the full export too, and print the latency and file size of both.
    """
    target = embed_target(data_directory, shift)
    indices = sample_split_indices(target, seed=0)
    pool_paths = [str(target.files[index].path) for index in indices.pool]
    holdout_paths = [str(target.files[index].path) for index in indices.holdout]
    source_directory = shift.get_source_directory(data_directory)
    project = Project.create(work_directory / "project", source_directory, pool_paths, verbose=False)
    for batch_size in BATCH_SIZES:
        label_images(project, project.select(batch_size))

    small_directory = work_directory / "small"
    project.export(small_directory, small=True)
    if print_costs:
        full_directory = work_directory / "full"
        project.export(full_directory)
        print_export_cost(full_directory)
        print_export_cost(small_directory)

    true_labels = [get_true_class(path) for path in holdout_paths]
    full_labels = [prediction.label for prediction in project.predict(holdout_paths)]
    small_labels = [prediction.label for prediction in load(small_directory).predict(holdout_paths)]
    return Accuracies(100 * accuracy_score(true_labels, full_labels), 100 * accuracy_score(true_labels, small_labels))


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data_directory
    columns = {}
    for shift in REAL_SHIFTS:
        with TemporaryDirectory() as work_directory:
            is_last_shift = shift == REAL_SHIFTS[-1]
            accuracies = compare_exports(data_directory, shift, Path(work_directory), print_costs=is_last_shift)
        # The table has a column for each shift, so it can only be printed at the end.
        print(f"{shift.dataset}: full {accuracies.full:.1f}, small {accuracies.small:.1f}", file=sys.stderr)
        columns[shift.dataset] = accuracies
    columns["Mean"] = average_records(columns.values())
    print()
    print_header("", *columns)
    print_row("Full", *(accuracies.full for accuracies in columns.values()))
    print_row("Small", *(accuracies.small for accuracies in columns.values()))


if __name__ == "__main__":
    main()
