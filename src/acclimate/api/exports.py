"""Write a project's model as an export, and apply an export to data sets."""

from pathlib import Path
from tempfile import TemporaryDirectory

from acclimate.datasets.dataset import Data, StrPath
from acclimate.errors.evaluation import NoEstimateError
from acclimate.prediction.drift import Drift
from acclimate.prediction.evaluation import Evaluation, Mistake
from acclimate.prediction.exports import load_export, save_export
from acclimate.project.evaluation.baseline import estimate_and_compare
from acclimate.project.evaluation.estimates import DEFAULT_ERROR_RATE, Estimate
from acclimate.project.evaluation.project_model import build_classifier
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.output.csv_tables import PredictionsFile, write_mistakes_file, write_predictions_file
from acclimate.project.training.state import ProjectState
from acclimate.reporting.model_card import ExportReport, format_model_card


class Export:
    """An exported model, applied to whole data sets as a project is. For single images, use `acclimate.load`.

    Embeddings are cached, and unreadable images are left out with a warning.

    Args:
        folder: The directory that `Project.export` wrote.

    Raises:
        InputError: If the export is damaged, or has a newer format.
    """

    def __init__(self, folder: StrPath) -> None:
        self._classifier = load_export(Path(folder))

    def evaluate(self, data: Data, bit_depth: int | None = None) -> Evaluation:
        """Score the model on labelled `data`, and return its accuracy, per-class recall and confusion matrix.

        The arguments are those of `Project.evaluate`. The result's `trained_on` and `unseen` are None, because an
        export does not record its training set.
        """
        return self._classifier.evaluate(data, bit_depth)

    def drift(self, data: Data, bit_depth: int | None = None) -> Drift:
        """Test whether `data` has a different distribution from the target images that the model was adapted to.

        The arguments and the result are those of `Project.drift`.
        """
        return self._classifier.drift(data, bit_depth)

    def write_predictions(
        self, file: StrPath, data: Data, bit_depth: int | None = None, *, probabilities: bool = False
    ) -> PredictionsFile:
        """Write the predicted class and confidence of each item of `data` to the CSV table `file`.

        The arguments and the result are those of `Project.write_predictions`, except that `data` is required.
        """
        return write_predictions_file(self._classifier, Path(file), data, bit_depth, probabilities)

    def write_mistakes(self, file: StrPath, data: Data, bit_depth: int | None = None) -> list[Mistake]:
        """Write the misclassified items of the labelled `data` to the CSV table `file`, and return them.

        The arguments are those of `Project.write_mistakes`, except that `data` is required.
        """
        return write_mistakes_file(self._classifier, Path(file), data, bit_depth)


def export_project(state: ProjectState, output_directory: Path, is_small: bool, minutes: float) -> ExportReport:
    """Export the project's model with a model card, and return a report of the export's size and latency.

    Args:
        state: The project.
        output_directory: A directory that is empty or does not exist.
        is_small: Whether to distil a small model, and export that one.
        minutes: The time budget for tuning the small model.
    """
    classifier = build_classifier(state)
    estimate = _estimate_if_audited(state)
    small_model_report = None
    reports = []

    def format_card(onnx_size: int, latency: float) -> str:
        """Append an `ExportReport` of the measured size and latency to `reports`, and return the model card's text."""
        reports.append(ExportReport(onnx_size, latency, small_model_report))
        return format_model_card(state, classifier.model, estimate, reports[-1])

    with TemporaryDirectory() as temporary_directory:
        if is_small:
            from acclimate.project.output.small_model import build_small_model

            classifier, small_model_report = build_small_model(state, classifier, minutes, Path(temporary_directory))
        save_export(output_directory, classifier, format_card)
    return reports[-1]


def _estimate_if_audited(state: ProjectState) -> Estimate | None:
    """Return the accuracy estimate, compared with the starting model, or None without a valid audit (test set)."""
    try:
        return estimate_and_compare(EvaluationSample.load_audited(state), None, DEFAULT_ERROR_RATE)
    except NoEstimateError:
        return None
