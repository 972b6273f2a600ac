"""Size limits on input. docs/reference/data-formats.md lists them for users."""

from pathlib import Path

from acclimate.errors import LimitExceededError

MAX_PIXELS = 250_000_000  # Phone cameras reach 200 million.
MAX_TEXT_BYTES = 512 * 2**20
MAX_XML_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_REQUEST_BYTES = 2**20


def check_size(name: str | Path, size: int, max_size: int, verb: str = "holds") -> None:
    """Raise `LimitExceededError` if `size` exceeds `max_size`.

    Args:
        name: The input's path or display name.
        size: Its size in bytes.
        max_size: The limit in bytes.
        verb: The verb of the message, such as "unpacks to".
    """
    if size > max_size:
        message = f"{name} {verb} more than {max_size >> 20:,} MB, which is the limit."
        raise LimitExceededError(message, path=name, limit=max_size)
