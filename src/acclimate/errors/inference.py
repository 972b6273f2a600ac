"""Errors of exports, imported models and predictions."""

from typing import Literal

from acclimate.errors import AcclimateError, InputError

type BackboneDefect = Literal["exception", "output_shape", "not_finite", "not_deterministic", "batch_dependent"]


class ExportFormatError(InputError):
    """An export has a format version that this release cannot read.

    Attributes:
        version: The value of `format` in model.json, or None if it has none.
    """

    version: object


class DamagedModelError(InputError):
    """A file of an export or of a stored model is unreadable, or does not match the other files."""


class MissingDriftReferenceError(AcclimateError):
    """The model has no reference statistics, so it cannot test data for drift."""


class BackboneCheckError(AcclimateError):
    """A backbone does not map each image to one finite, reproducible embedding.

    Attributes:
        backbone: The name of the backbone.
        defect: The check that failed.
    """

    backbone: str
    defect: BackboneDefect


class OnnxExportError(AcclimateError):
    """A network cannot be converted to ONNX.

    Attributes:
        depends_on_batch_size: Whether the cause is code that works only for some batch sizes.
    """

    depends_on_batch_size: bool = False


class NoCommonClassError(InputError):
    """A labelled data set has none of the model's classes."""


class UnreadableItemError(InputError):
    """An item cannot be read, and the caller requires a result for every item.

    Attributes:
        item_id: The id of the item.
    """

    item_id: str


class ModelImportError(InputError):
    """A user's classifier cannot be imported."""


class WeightsFileError(ModelImportError):
    """The path does not identify exactly one weights file that the model's library would read."""


class CheckpointError(ModelImportError):
    """A checkpoint is damaged, or cannot be read without running code."""


class LegacyCheckpointError(CheckpointError):
    """A checkpoint has the format of PyTorch before 1.6."""


class WeightsMismatchError(ModelImportError):
    """The weights are not those of exactly one network of the architecture."""


class ModelConfigError(ModelImportError):
    """The architecture is missing or unknown, or a setting of config.json is invalid.

    Attributes:
        setting: The name of the offending setting, if there is a single one.
    """

    setting: str | None = None


class UnsupportedProblemTypeError(ModelImportError):
    """The outputs of the model are not the scores of mutually exclusive classes.

    Attributes:
        problem_type: The value of `problem_type` in config.json.
    """

    problem_type: str
