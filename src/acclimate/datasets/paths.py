"""Resolve the image paths in a table, a list or a data frame to files on disk."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from acclimate.datasets.remote import locate_copies
from acclimate.errors.datasets import ImagesNotFoundError


def resolve_item_ids(root: Path, names: Sequence[str]) -> list[str]:
    """Return the id of each listed image: its path as spelt on disk, relative to `root` if it is below `root`.

    Args:
        root: The resolved directory from which relative paths start.
        names: Paths with either separator, or object storage URLs, which resolve to their local copies.
    """
    local_copies = locate_copies(root, names)
    posix_root = PurePosixPath(root.as_posix())
    ids = []
    for name in names:
        path = PurePosixPath(name.replace("\\", "/"))
        item_id = str(path.relative_to(posix_root) if path.is_relative_to(posix_root) else path)
        if not _has_unique_spelling(item_id):
            item_id = _find_spelling_on_disk(root, item_id)
        ids.append(local_copies.get(name, item_id))
    return ids


def normalise_path(root: Path, path: str) -> str:
    """Return `path` as spelt on disk, correcting backslashes, surrounding whitespace and the Unicode normal form.

    Args:
        root: The directory from which a relative path starts.
        path: A path from a data frame or a list. A file that exists under exactly this name is preferred.
    """
    is_plain = _has_unique_spelling(path) and "\\" not in path
    if is_plain or is_file(root, path):
        return path
    return _find_spelling_on_disk(root, path.replace("\\", "/"))


def is_file(root: Path, name: str) -> bool:
    """Return whether `root / name` is a file. `name` may be any cell, even text that is too long for a file name."""
    return os.path.isfile(root / name)  # noqa: PTH113


def check_any_exists(location: Path, root: Path, ids: Sequence[str]) -> None:
    """Check that at least one of the listed images exists, unless there are none.

    Args:
        location: The table or list, for the error message.
        root: The directory from which relative paths start.
        ids: The paths of the images.

    Raises:
        ImagesNotFoundError: None of the images exists.
    """
    if ids and not any(is_file(root, item_id) for item_id in ids):
        raise ImagesNotFoundError(
            f"{location}: none of its images exists. The first was expected at {root / ids[0]}.", path=location
        )


def _has_unique_spelling(path: str) -> bool:
    """Return whether stripping and Unicode normalisation are certain to leave `path` unchanged."""
    return path.isascii() and path == path.strip()


def _find_spelling_on_disk(root: Path, path: str) -> str:
    """Return the first form of `path` that is a file below `root`: unchanged, stripped, Unicode NFC or NFD.

    If none is, return the stripped path. macOS decomposes accented letters (NFD), and spreadsheets do not.
    """
    stripped_path = path.strip()
    spellings = (path, stripped_path, normalize("NFC", stripped_path), normalize("NFD", stripped_path))
    return next((spelling for spelling in spellings if is_file(root, spelling)), stripped_path)
