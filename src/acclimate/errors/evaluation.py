"""Errors of audits and accuracy estimates."""

from dataclasses import field

from acclimate.errors import AcclimateError, InputError


class NoEstimateError(AcclimateError):
    """The project cannot estimate its accuracy. The subclass gives the cause."""


class NoModelError(NoEstimateError):
    """There is no model to evaluate: the project has no source, and labels of fewer than two classes."""

    message: str = field(
        default="No accuracy estimate: there is no model until two classes have labels.", kw_only=False
    )


class AuditRequiredError(NoEstimateError):
    """The project has no audit, or too few of the audit's items are labelled.

    Attributes:
        annotation_count: The number of audit items that have a label.
        required_count: The minimum number for an estimate.
    """

    annotation_count: int
    required_count: int


class AuditOutdatedError(NoEstimateError):
    """The pool has changed, and the audit is no longer a representative sample of it.

    Attributes:
        uncovered_count: The number of items that the audit could not have drawn, if it is known.
    """

    uncovered_count: int | None = None


class AuditLeakageError(NoEstimateError):
    """Every labelled evaluation item shares a group, such as a patient, with an item that fine-tuning trained on."""


class NoValidationItemsError(NoEstimateError):
    """Fine-tuning trained on every group of the pool, so no audit of this pool could give an estimate."""


class BaselineFileError(InputError):
    """A table of baseline predictions cannot be compared with the model.

    Attributes:
        line: The offending line, or None if predictions are missing.
    """

    line: int | None = None


class BaselineImagesError(AcclimateError):
    """The user's starting model cannot be scored as a baseline, because some images of the audit cannot be read.

    Attributes:
        unreadable_count: The number of those images.
    """

    unreadable_count: int
