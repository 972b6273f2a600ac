"""Read UTF-8 text and JSON files, within a size limit."""

import json
from pathlib import Path
from typing import Any

from acclimate.errors.datasets import InputNotFoundError, MalformedFileError, TextEncodingError
from acclimate.utils.limits import MAX_TEXT_BYTES, check_size


def read_text(path: Path) -> str:
    """Return the text of the UTF-8 file at `path`, without a byte order mark and with universal newlines.

    Raises:
        InputNotFoundError: The file cannot be opened.
        LimitExceededError: The file is larger than `MAX_TEXT_BYTES`.
        TextEncodingError: The file is not valid UTF-8.
    """
    try:
        check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        message = f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8)."
        raise TextEncodingError(message, path=path) from error
    except OSError as error:
        raise InputNotFoundError(f"{path}: {error.strerror}.", path=path) from error


def read_json(path: Path) -> Any:
    """Return the parsed content of the JSON file at `path`, which is read with `read_text`.

    Raises:
        MalformedFileError: The file is not valid JSON, or is nested too deeply.
    """
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise MalformedFileError(f"{path} is not valid JSON ({error}).", path=path) from error
