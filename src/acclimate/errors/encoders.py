"""Errors of loading and running encoders."""

from typing import Literal

from acclimate.errors import AcclimateError, InputError, InvalidArgumentError

type DownloadFailure = Literal[
    "offline",
    "gated",
    "unknown_model",
    "no_weights",
    "unauthorised",
    "forbidden",
    "busy",
    "http_error",
    "not_a_hub",
    "cache_unwritable",
    "unreachable",
]


class UnknownBackboneError(InvalidArgumentError):
    """timm has no pretrained model with the requested name."""


class DownloadError(AcclimateError):
    """Pretrained weights cannot be downloaded from the model hub.

    Attributes:
        model_id: The model's repository on the hub.
        failure: The kind of failure.
    """

    model_id: str
    failure: DownloadFailure


class InvalidWeightsError(InputError):
    """A weights file is damaged, lacks tensors, or belongs to another architecture."""


class TransformersLoadError(InputError):
    """The transformers library cannot load a model. `path` is its directory, or its name on the hub."""


class UnsupportedProcessorError(InputError):
    """No `Preprocessing` reproduces the image processor of a transformers model."""


class ArchitectureError(AcclimateError):
    """A network cannot be built, fails on its input size, or has an output that is not an embedding.

    Attributes:
        architecture: The name of the architecture.
    """

    architecture: str


class ModuleRequiredError(AcclimateError):
    """The backbone is a user's module, and this process has not been passed a module with the same layers.

    Attributes:
        class_name: The name of the module's class.
    """

    class_name: str


class CacheError(InputError):
    """A cache database cannot be read or written."""


class ClusterError(AcclimateError):
    """A Ray cluster cannot be reached, or a task failed on it.

    Attributes:
        address: The address of the cluster.
    """

    address: str | None
