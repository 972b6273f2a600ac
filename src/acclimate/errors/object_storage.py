"""Errors of reading from object storage. The `path` of each is a URL, such as "s3://bucket/images"."""

from acclimate.errors import InputError


class ObjectStorageError(InputError):
    """The storage cannot be read, for example because of a missing driver, the credentials or the network."""


class InvalidObjectUrlError(ObjectStorageError):
    """The URL ends in a segment such as "..", which names no object or prefix."""


class ObjectNotFoundError(ObjectStorageError):
    """The storage has no object or prefix at the URL."""


class ObjectUnavailableError(ObjectStorageError):
    """One object that is required could not be downloaded.

    Attributes:
        reason: The cause, as a phrase.
    """

    reason: str
