"""A project's stored models, the caches of their results, and the predictions of earlier rounds."""

import errno
import hashlib
import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from acclimate.core.decision_rules import Predictions, Scores
from acclimate.core.model import Model
from acclimate.errors import AcclimateError
from acclimate.inference.head_files import read_head, write_head
from acclimate.metrics.cross_validation import OutOfFoldScores
from acclimate.numerics.arrays import Ints
from acclimate.storage.database import Connection
from acclimate.utils.files import get_file_stamp, write_atomically

MODEL_FILE_NAME = "model.safetensors"
PREDICTIONS_FILE_NAME = "guesses.safetensors"
OUT_OF_FOLD_FILE_NAME = "out-of-fold.safetensors"
STARTING_MODEL_FILE_NAME = "start.safetensors"
_CLASS_ID_DTYPE = "<u4"


@dataclass(frozen=True)
class TrainingRecord:
    """The result of a training. The fields are stored by name in the metadata of the model file.

    Attributes:
        learner: Name of the learner.
        labels: Number of target labels that it was trained on.
        changed: The fraction of the pool whose predicted class differs from the previous round's, if there was one.
        class_ids: The class id of each of the model's outputs.
        fingerprint: The digest of the training's inputs.
        fits_badly: Whether the embeddings fit the labels so poorly that fine-tuning is advised.
        tuning: A description of the fine-tuning that preceded this training, if any.
        expected_gain: The accuracy that another 100 labels are expected to add, if an earlier round allows a forecast.
        is_blank: Whether there was nothing to train on: no source, and no labels of two classes.
    """

    learner: str
    labels: int
    changed: float | None
    class_ids: list[int]
    fingerprint: str
    fits_badly: bool
    tuning: str | None = None
    expected_gain: float | None = None
    is_blank: bool = False


def save_model(directory: Path, model: Model, training: TrainingRecord) -> None:
    """Store `model` in a feature store's `directory`, and delete the previous model's out-of-fold scores."""
    (directory / OUT_OF_FOLD_FILE_NAME).unlink(missing_ok=True)
    write_head(directory / MODEL_FILE_NAME, model, asdict(training))


def load_model(directory: Path) -> tuple[Model, TrainingRecord] | None:
    """Return the stored model and its record, or None if the file is missing or invalid: it can be trained again."""
    file = directory / MODEL_FILE_NAME
    return _read_model_file(file, get_file_stamp(file))


@lru_cache(maxsize=1)
def _read_model_file(file: Path, _file_stamp: str) -> tuple[Model, TrainingRecord] | None:
    """Return the model and the training record in `file`, or None if the file is missing or invalid.

    `_file_stamp` is only a cache key, which changes with the file. The cache exists because the labelling page loads
    the model for every annotation.
    """
    try:
        model, metadata = read_head(file)
        return model, TrainingRecord(**metadata)
    except AcclimateError, TypeError:
        return None


def delete_model(directory: Path) -> None:
    """Delete the stored model and its cached results."""
    for file_name in (MODEL_FILE_NAME, PREDICTIONS_FILE_NAME, OUT_OF_FOLD_FILE_NAME):
        (directory / file_name).unlink(missing_ok=True)


def save_predictions(directory: Path, predictions: Predictions, key: str) -> None:
    """Cache the model's predictions for the pool under `key`. Computing them takes a pass over all embeddings."""
    arrays: dict[str, NDArray] = {"labels": predictions.labels, "confidences": predictions.confidences}
    _save_arrays(directory / PREDICTIONS_FILE_NAME, arrays, key)


def load_predictions(directory: Path, key: str) -> Predictions | None:
    """Return the predictions that were cached under `key`, or None."""
    arrays = _load_arrays(directory / PREDICTIONS_FILE_NAME, key)
    return Predictions(arrays["labels"], arrays["confidences"]) if arrays else None


def save_out_of_fold(directory: Path, result: OutOfFoldScores, key: str) -> None:
    """Cache the model's out-of-fold scores under `key`."""
    arrays: dict[str, NDArray] = {
        "columns": result.scores.columns,
        "groups": result.groups,
        "label_chances": result.label_probabilities,
    }
    _save_arrays(directory / OUT_OF_FOLD_FILE_NAME, arrays, key)


def load_out_of_fold(directory: Path, key: str, positive_class: int | None) -> OutOfFoldScores | None:
    """Return the out-of-fold scores that were cached under `key` for the class index `positive_class`, or None."""
    arrays = _load_arrays(directory / OUT_OF_FOLD_FILE_NAME, key)
    if not arrays:
        return None
    scores = Scores(arrays["columns"], positive_class)
    return OutOfFoldScores(scores, groups=arrays["groups"], label_probabilities=arrays["label_chances"])


def _save_arrays(file: Path, arrays: dict[str, NDArray], key: str) -> None:
    """Write the named `arrays` atomically to the safetensors `file`, with the cache `key` in its metadata."""
    contiguous_arrays = {name: values.copy() for name, values in arrays.items()}
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(save(contiguous_arrays, {"of": key}))


def _load_arrays(file: Path, key: str) -> dict[str, NDArray] | None:
    """Return the arrays in `file`, or None if it is unreadable or was saved under another key."""
    with suppress(OSError, SafetensorError), safe_open(file, "numpy") as reader:
        if reader.metadata() == {"of": key}:
            return {name: reader.get_tensor(name) for name in reader.keys()}  # noqa: SIM118 (not a dict)
    return None


def get_or_compute_threshold(directory: Path, name: str, inputs: Iterable[NDArray], compute: Callable[[], Any]) -> Any:
    """Return the result of `compute`, a threshold fit, from a JSON cache file, or else compute and cache it.

    The cache avoids importing the optimiser, which would double the time of `acclimate status`.

    Args:
        directory: The project directory.
        name: The stem of the cache file, which holds one value.
        inputs: Everything that the result depends on. The cache key is the digest of these arrays.
        compute: Returns the result, which must be serialisable as JSON.
    """
    file = directory / f"{name}.json"
    key = hashlib.sha256(b"".join(array.tobytes() for array in inputs)).hexdigest()
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads(file.read_bytes())[key]
    result = compute()
    with suppress(OSError), write_atomically(file) as temporary_path:  # The project may be read-only.
        temporary_path.write_text(json.dumps({key: result}))
    return result


def save_starting_head(directory: Path, model: Model, class_ids: list[int]) -> None:
    """Store the starting `model`, the baseline of accuracy comparisons, with the class id of each of its outputs.

    In a read-only project nothing is stored, and the baseline is trained again whenever it is needed.
    """
    try:
        write_head(directory / STARTING_MODEL_FILE_NAME, model, {"class_ids": class_ids})
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise


def load_starting_head(directory: Path) -> tuple[Model, list[int]] | None:
    """Return the stored starting model and the class id of each of its outputs, or None if none is stored."""
    file = directory / STARTING_MODEL_FILE_NAME
    if not file.exists():
        return None
    model, metadata = read_head(file)
    return model, metadata["class_ids"]


class RoundRecord(NamedTuple):
    """The last model of one round.

    Attributes:
        number: Number of batches that had been selected when it was trained.
        label_count: Number of target labels that it was trained on.
        compressed_predictions: Its predictions, as `record_round` encodes them.
    """

    number: int
    label_count: int
    compressed_predictions: bytes

    def decode_class_ids(self) -> Ints:
        """Return the class id that the model predicted for each item that was embedded at the time."""
        return np.frombuffer(zlib.decompress(self.compressed_predictions), _CLASS_ID_DTYPE)


def record_round(db: Connection, round_number: int, label_count: int, predicted_class_ids: Ints) -> None:
    """Store a model's prediction for each pool item, replacing those of an earlier model of the same round."""
    compressed_predictions = zlib.compress(predicted_class_ids.astype(_CLASS_ID_DTYPE).tobytes(), level=1)
    db.execute("REPLACE INTO trainings VALUES (?, ?, ?)", (round_number, label_count, compressed_predictions))


def read_rounds(db: Connection) -> list[RoundRecord]:
    """Return the record of each round in which a model was trained, oldest first."""
    return list(map(RoundRecord._make, db.execute("SELECT round, labels, predictions FROM trainings ORDER BY round")))
