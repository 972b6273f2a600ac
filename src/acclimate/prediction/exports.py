"""Convert between a `DatasetClassifier` and an export directory."""

from functools import partial
from pathlib import Path

from acclimate.errors.methods import TooFewItemsError
from acclimate.inference.export_files import CardRenderer, read_drift_reference, read_export, write_export
from acclimate.prediction.dataset_classifier import DatasetClassifier


def save_export(directory: Path, classifier: DatasetClassifier, render_card: CardRenderer) -> None:
    """Write the model of `classifier` as an export, with drift statistics if it has enough items for them.

    Args:
        directory: The directory to create. It must be empty if it exists.
        classifier: Provides the model and the drift statistics.
        render_card: Returns the text of the model card, from the ONNX graph's bytes and the seconds for one item.

    Raises:
        OnnxExportError: If the encoder cannot be converted to ONNX.
    """
    model = classifier.model
    try:
        reference = classifier.get_reference()
    except TooFewItemsError:
        reference = None
    write_export(directory, model, reference, render_card)


def load_export(directory: Path) -> DatasetClassifier:
    """Return a classifier for the export in `directory`. Its drift statistics are read when they are needed.

    Raises:
        ExportFormatError: If this release cannot read the export's format.
        DamagedModelError: If a file is unreadable, or does not match the others.
    """
    return DatasetClassifier.from_model(read_export(directory), partial(read_drift_reference, directory))
