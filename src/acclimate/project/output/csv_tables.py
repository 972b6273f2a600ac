"""Writes labels, predictions and mistakes as CSV tables.

Each writer checks that its file may be written before it computes the rows, and raises `OutputError` if not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acclimate.core.decision_rules import ThresholdRule
from acclimate.datasets.dataset import Data
from acclimate.datasets.tables.table import write_table
from acclimate.errors import InvalidArgumentError
from acclimate.inference.model import Prediction
from acclimate.numerics.arrays import iter_blocks
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.prediction.evaluation import Mistake
from acclimate.project.evaluation.pool_predictions import PoolPredictions, predict_pool
from acclimate.project.evaluation.population import read_audit_design
from acclimate.project.evaluation.project_model import build_classifier
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.labels.audit_design import get_design_path
from acclimate.project.labels.recording import list_label_records
from acclimate.project.output.files import PROBABILITY_COLUMN_PREFIX, prepare_output
from acclimate.project.pool.disk import spot_check_files
from acclimate.project.training.state import load_state
from acclimate.storage.database import Database
from acclimate.utils.outputs import OutputFile

LABELS_HEADER = ["id", "label", "author", "time", "in_audit"]
# No column is named "label", so that a history cannot be imported: its replaced annotations would all conflict.
HISTORY_HEADER = ["id", "answer", "author", "time", "stands"]


@dataclass(frozen=True)
class LabelsFile:
    """A table of labels that was written.

    Attributes:
        path: The table.
        row_count: The number of annotations in it.
        audit_path: The side file that describes how the audit was sampled, or None if none was written.
    """

    path: Path
    row_count: int
    audit_path: Path | None


@dataclass(frozen=True)
class PredictionsFile:
    """A table of predictions that was written.

    Attributes:
        path: The table.
        row_count: The number of predictions in it.
        positive_class: The class that is predicted at the goal's threshold, or None if the model has no threshold.
        positive_count: The number of rows with that class, false positives included.
    """

    path: Path
    row_count: int
    positive_class: str | None
    positive_count: int


def write_labels_file(database: Database, file: Path, include_history: bool = False) -> LabelsFile:
    """Write the project's active annotations as CSV, and the sampling design of any audit as a JSON file beside it.

    Args:
        database: The project.
        file: The CSV file to write.
        include_history: Whether to write the replaced and undone annotations too. Such a table cannot be imported,
            and has no side file.
    """
    output = prepare_output(database, file)
    records = list_label_records(database, include_history)
    if include_history:
        history_rows = ((record.id, record.label, record.author, record.time, record.stands) for record in records)
        write_table(output, HISTORY_HEADER, history_rows)
        return LabelsFile(file, len(records), audit_path=None)

    with database.read_transaction() as db:
        design = read_audit_design(db)
    audit_path = None
    if design:
        audit_path = get_design_path(file)
        OutputFile(audit_path).write(design.encode_json())
    rows = (
        (record.id, record.label, record.author, record.time, "yes" if record.in_audit else "") for record in records
    )
    write_table(output, LABELS_HEADER, rows)
    return LabelsFile(file, len(records), audit_path)


def write_predictions_file(
    model: Database | DatasetClassifier,
    file: Path,
    data: Data = None,
    bit_depth: int | None = None,
    include_probabilities: bool = False,
) -> PredictionsFile:
    """Predict a class and a confidence for each item, write them to the CSV `file`, and return a summary of the file.

    Args:
        model: A project, or the classifier of an export.
        file: The CSV file to write.
        data: The items to classify. None means the project's pool, where a person's label replaces the prediction.
        bit_depth: The number of significant bits in 16-bit images.
        include_probabilities: Whether to add a column `p_CLASS` for each class.

    Raises:
        InvalidArgumentError: `data` is None, and `model` is an export.
    """
    output = _prepare_model_output(model, file)
    result = _compute_predictions(model, data, bit_depth)
    class_names = result.classifier.classes
    if include_probabilities:
        header = [*Prediction._fields, *(f"{PROBABILITY_COLUMN_PREFIX}{name}" for name in class_names)]
        pairs = zip(result.predictions, _iter_probabilities(result), strict=True)
        write_table(output, header, ((*prediction, *probabilities) for prediction, probabilities in pairs))
    else:
        write_table(output, Prediction._fields, result.predictions)

    decision_rule = result.classifier.model.decision_rule
    positive_class = class_names[decision_rule.positive_class] if isinstance(decision_rule, ThresholdRule) else None
    positive_count = sum(prediction.label == positive_class for prediction in result.predictions)
    return PredictionsFile(file, len(result.predictions), positive_class, positive_count)


def _compute_predictions(model: Database | DatasetClassifier, data: Data, bit_depth: int | None) -> PoolPredictions:
    """Return the predictions for `data`, or for the project's pool if it is None, with their classifier and embeddings.

    Raises:
        InvalidArgumentError: `data` is None, and `model` is an export, which has no pool.
    """
    if data is None:
        if not isinstance(model, Database):
            raise InvalidArgumentError("An export has no pool, so the data to predict is required.", parameter="data")
        return predict_pool(model)
    classifier = _get_classifier(model)
    embedded = classifier.read_and_embed(data, bit_depth)
    predictions = classifier.model.predict_embeddings(embedded.dataset.ids, embedded.embeddings)
    return PoolPredictions(predictions, classifier, embedded.embeddings, np.arange(len(predictions)))


def _iter_probabilities(result: PoolPredictions) -> Iterator[list[float]]:
    """Yield the class probabilities of each prediction. They are computed in blocks to limit memory use."""
    classifier = result.classifier
    row_size = max(len(classifier.classes), classifier.embedding_dim)
    for block in iter_blocks(len(result.predictions), row_size):
        embeddings = result.embeddings[result.embedding_indices[block]]
        for probabilities in classifier.model.compute_probabilities(embeddings):
            yield probabilities.tolist()


def list_mistakes(
    model: Database | DatasetClassifier, data: Data = None, bit_depth: int | None = None
) -> list[Mistake]:
    """Return the misclassified items, the most confident prediction first.

    Args:
        model: A project, or the classifier of an export.
        data: Labelled data. None means the project's audit.
        bit_depth: The number of significant bits in 16-bit images.

    Raises:
        InvalidArgumentError: `data` is None, and `model` is an export.
        NoEstimateError: `data` is None, and the project has no annotated audit.
    """
    if data is not None:
        return _get_classifier(model).mistakes(data, bit_depth)
    if not isinstance(model, Database):
        raise InvalidArgumentError("An export has no audit, so labelled data is required.", parameter="data")
    spot_check_files(model)
    return EvaluationSample.load_audited(load_state(model)).list_mistakes()


def write_mistakes_file(
    model: Database | DatasetClassifier, file: Path, data: Data = None, bit_depth: int | None = None
) -> list[Mistake]:
    """Write the result of `list_mistakes(model, data, bit_depth)` to the CSV `file`, and return it."""
    output = _prepare_model_output(model, file)
    mistakes = list_mistakes(model, data, bit_depth)
    write_table(output, Mistake._fields, mistakes)
    return mistakes


def _prepare_model_output(model: Database | DatasetClassifier, file: Path) -> OutputFile:
    """Return `file` as an `OutputFile`, after checking that writing it destroys no user or project data."""
    return prepare_output(model if isinstance(model, Database) else None, file)


def _get_classifier(model: Database | DatasetClassifier) -> DatasetClassifier:
    """Return `model` if it is already a classifier, or else the project's, which trains on first use if needed."""
    return build_classifier(load_state(model)) if isinstance(model, Database) else model
