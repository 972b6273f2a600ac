"""Errors of the labelling page."""

from acclimate.errors import AcclimateError
from acclimate.errors.project import ProjectError


class NoImagesError(ProjectError):
    """The project's target was given as embeddings, so there is no image to display."""


class ListenError(AcclimateError):
    """The server cannot listen on its address.

    Attributes:
        host: The host name or IP address.
        port: The TCP port.
    """

    host: str
    port: int


class SubmissionWithdrawnError(AcclimateError):
    """Annotations from the labelling page arrived after they had been undone, or reported as not saved.

    Attributes:
        token: The submission's token.
    """

    token: str


class ItemError(AcclimateError):
    """An operation was refused for one item.

    Attributes:
        item_id: The item's id.
    """

    item_id: str


class AuditItemError(ItemError):
    """The item is in the audit, and the operation would bias the estimate."""


class DigestMismatchError(ItemError):
    """The annotator saw a different image under this id, which came from another project."""


class ChangedFileError(ItemError):
    """The item's file was changed or removed after it was embedded."""


class NoItemImageError(ItemError):
    """The item has only an embedding."""
