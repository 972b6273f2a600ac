"""Errors of image decoding."""

from pathlib import Path
from typing import Self

from acclimate.errors import InputError


class UnreadableImageError(InputError):
    """An image file cannot be decoded.

    Attributes:
        reason: The cause, as a phrase without the path.
    """

    reason: str

    @classmethod
    def from_reason(cls, path: Path, reason: str) -> Self:
        """Return the error for the file at `path`, with a message that names `path` and `reason`."""
        return cls(f"{path}: {reason}", path=path, reason=reason)


class NotAnImageError(UnreadableImageError):
    """The file has the signature of no known image format. It may be text, or an archive."""
