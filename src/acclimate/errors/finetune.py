"""Errors of fine-tuning, of other changes of backbone, and of small exports."""

from acclimate.errors import AcclimateError
from acclimate.errors.project import ProjectError


class TimeBudgetError(AcclimateError):
    """The time budget is shorter than one pass of embedding.

    Attributes:
        required_minutes: The smallest budget that leaves half of the time for training.
    """

    required_minutes: int


class DivergenceError(AcclimateError):
    """Fine-tuning produced NaN or infinite embeddings."""


class BackboneLockedError(ProjectError):
    """Another process is changing the project's backbone."""


class NoBackboneInputError(ProjectError):
    """The operation runs a backbone, and the project has no target images, or no backbone."""


class AlreadyDefaultBackboneError(ProjectError):
    """The project cannot switch to the default backbone, because it already uses it."""


class NothingToRevertError(ProjectError):
    """The project still has its initial backbone."""


class TooFewImagesError(ProjectError):
    """The pool has too few images outside the audit to distil a small model.

    Attributes:
        image_count: The number of usable images.
        required_count: The minimum number.
    """

    image_count: int
    required_count: int
