"""Recognise object storage URLs in arguments that otherwise hold paths."""

import re
from pathlib import Path, PurePath

from acclimate.errors.outputs import OutputError

# One slash is accepted, because `Path` collapses the two in "s3://".
_URL_PATTERN = re.compile(r"(s3a?|gc?s|az|abfss?|adl|oss|oci):/{1,2}([^/].*?)/*")


def parse_storage_url(location: object) -> str | None:
    """Return `location` as a URL such as "s3://bucket/images", or None if it is not an object storage URL."""
    text = location.as_posix() if isinstance(location, PurePath) else location
    match = _URL_PATTERN.fullmatch(text) if isinstance(text, str) else None
    return f"{match[1]}://{match[2]}" if match else None


def check_local_path(output: Path) -> None:
    """Raise `OutputError` if the path `output` is an object storage URL."""
    if url := parse_storage_url(output):
        raise OutputError(f"{url}: object storage is read-only. Write to a local path, and upload that.", path=url)
