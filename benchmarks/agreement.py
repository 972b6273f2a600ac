"""Count the target images of the real shifts for which three interfaces predict the same class.

python benchmarks/agreement.py DATA

The interfaces are `predict` on the directory, `load(...).predict` on one image at a time, and model.onnx in ONNX
Runtime with the code of docs/how-to/export.md.
"""

import sys
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from projects import label_images
from results import print_header, print_row
from tasks import BATCH_SIZES, REAL_SHIFTS, create_parser

from acclimate import Project, load

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.manual import read_example

ONNX_BATCH_SIZE = 50


class Agreement(NamedTuple):
    """The agreement between the interfaces on one target.

    Attributes:
        image_count: The number of target images.
        agreement_count: The number for which all three interfaces predict the same class.
        max_confidence_difference: The largest difference between the first two interfaces.
    """

    image_count: int
    agreement_count: int
    max_confidence_difference: float


def predict_with_onnx(export_directory: Path, paths: Sequence[Path]) -> list[str]:
    """Return the class of each image according to the manual's ONNX Runtime example."""
    namespace = {}
    exec(read_example("onnxruntime.InferenceSession"), namespace)
    labels = []
    for batch in batched(paths, ONNX_BATCH_SIZE, strict=False):
        labels.extend(namespace["classify"](export_directory, batch))
    return labels


def measure_agreement(source_directory: Path, target_directory: Path, work_directory: Path) -> Agreement:
    """Label and export a project in `work_directory`, and compare the interfaces on all of the target."""
    project = Project.create(work_directory / "project", source_directory, target_directory, verbose=False)
    for batch_size in BATCH_SIZES:
        label_images(project, project.select(batch_size))
    export_directory = work_directory / "model"
    project.export(export_directory)

    batch_predictions = project.predict(target_directory)
    paths = [target_directory / prediction.id for prediction in batch_predictions]
    predictor = load(export_directory)
    single_predictions = [predictor.predict(path)[0] for path in paths]
    onnx_labels = predict_with_onnx(export_directory, paths)

    agreement_count = 0
    max_difference = 0.0
    for from_batch, from_single, onnx_label in zip(batch_predictions, single_predictions, onnx_labels, strict=True):
        if from_batch.label == from_single.label == onnx_label:
            agreement_count += 1
        max_difference = max(max_difference, abs(from_batch.confidence - from_single.confidence))
    return Agreement(len(paths), agreement_count, max_difference)


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data_directory
    print_header("Task", "Images", "Same class", "Largest difference in confidence")
    for shift in REAL_SHIFTS:
        source_directory = shift.get_source_directory(data_directory)
        target_directory = shift.get_target_directory(data_directory)
        with TemporaryDirectory() as work_directory:
            result = measure_agreement(source_directory, target_directory, Path(work_directory))
        print_row(shift.dataset, result.image_count, result.agreement_count, f"{result.max_confidence_difference:.1e}")


if __name__ == "__main__":
    main()
