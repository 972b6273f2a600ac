"""Reads object storage through fsspec. Objects are mirrored in the cache, so that later steps read local files.

`read_with_storage` opens a session for one read. The readers call the other functions, which do not affect local data.
"""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.archives import replace_error_path
from acclimate.datasets.dataset import DataPath, Dataset, log_unreadable_files
from acclimate.datasets.listing import is_image_name
from acclimate.datasets.remote.dataset_mapping import map_dataset_to_storage
from acclimate.datasets.remote.session import StorageSession, join_path
from acclimate.datasets.tables.table import NO_HEADER
from acclimate.errors import AcclimateError, InputError
from acclimate.errors.object_storage import ObjectUnavailableError
from acclimate.utils.urls import parse_storage_url

_current_session: ContextVar[StorageSession | None] = ContextVar("session", default=None)


def mirror_url(url: str) -> Path:
    """Download the prefix or object at `url` into the cache, unless it is up to date there, and return the local path.

    Objects below a prefix that cannot be downloaded are logged.

    Args:
        url: A storage URL, such as "s3://bucket/images".

    Raises:
        ObjectStorageError: `url` does not exist or cannot be read.
    """
    session = StorageSession()
    copy_path = session.sync_url(url)
    for mirror in session.mirrors.values():
        log_unreadable_files(url, mirror.errors)
    return copy_path


def resolve_local_paths(paths: Sequence[str], directory: Path | None = None) -> list[str]:
    """Return `paths` with each storage URL replaced by the path of its local copy, which is downloaded if it is stale.

    Args:
        paths: Local paths and URLs.
        directory: The directory that relative paths start from. If it is in a mirror, they name objects too.

    Raises:
        ObjectUnavailableError: An object cannot be downloaded. Within `read_with_storage`, it is excluded from the
            data set instead.
    """
    session = _current_session.get() or StorageSession()
    urls = _parse_urls(paths, strip=False)
    copies_by_url = session.resolve_urls(urls.values())
    copies = {path: copies_by_url[url] for path, url in urls.items()}
    if directory and session.mirrors:
        copies |= session.resolve_relative_paths(directory.resolve(), [path for path in paths if path not in copies])
    if not _current_session.get():
        errors = session.get_errors()
        for path, copy_path in copies.items():
            if copy_path in errors:
                raise ObjectUnavailableError(f"{path}: {errors[copy_path]}.", path=path, reason=errors[copy_path])
    return [copies.get(path, path) for path in paths]


def _parse_urls(texts: Sequence[str], strip: bool) -> dict[str, str]:
    """Return a mapping from each of `texts` that is a storage URL to its normalised form, stripped first if `strip`."""
    urls = {}
    for text in texts:
        if url := parse_storage_url(text.strip() if strip else text):
            urls[text] = url
    return urls


def read_with_storage(data: DataPath, read_local: Callable[[DataPath], Dataset]) -> Dataset:
    """Read a data set with `read_local`, downloading the data, or the objects that it names, from object storage.

    The result and any error name objects as the storage does, not by their local copies. Objects that cannot be
    downloaded are excluded, and listed as unreadable.

    Args:
        data: A URL, a local path, or data in memory.
        read_local: Reads a local path or data in memory.
    """
    session = StorageSession()
    if url := parse_storage_url(data.path):
        data = replace(data, path=session.sync_url(url))
    path = None if data.is_in_memory else Path(data)
    directory = None
    if path and path.is_dir():
        directory = path
    elif path and path.suffix.lower() == ".json":
        directory = path.parent
    elif path:
        session.is_table = path.suffix.lower() != ".zip"
    try:
        with _current_session.set(session):
            return map_dataset_to_storage(read_local(data), session, directory)
    except AcclimateError as error:
        if not session.mirrors:
            raise
        urls_by_path = {str(path): url} if url else {}
        for mirror in session.mirrors.values():
            urls_by_path[f"{mirror.root}{os.sep}"] = f"{mirror.protocol}://"
        renamed_error = _replace_paths_with_urls(error, urls_by_path)
        raise _append_download_failure(renamed_error, session) from error


def _replace_paths_with_urls(error: AcclimateError, urls_by_path: dict[str, str]) -> AcclimateError:
    """Return a copy of `error` that names objects by their URLs instead of by the paths of their copies."""
    if isinstance(error, InputError):
        error = replace(error, path=str(error.path))  # A Path would drop a slash of the URL.
    for path, url in urls_by_path.items():
        error = replace_error_path(error, path, url)
    return error


def _append_download_failure(error: AcclimateError, session: StorageSession) -> AcclimateError:
    """Return `error` with the session's first failed download, which may be its cause, appended to the message.

    `error` is returned unchanged if no download failed, or if its message already mentions such a failure. Objects that
    do not exist are not counted as failures.
    """
    failures = [
        (mirror.get_url(key), mirror.errors[key])
        for mirror in session.mirrors.values()
        for key in sorted(mirror.errors.keys() - mirror.missing_keys)
    ]
    if not failures or any(reason in error.message for _, reason in failures):
        return error
    url, reason = failures[0]
    return replace(error, message=f"{error.message} Excluded {url}: {reason}.")


def is_table_url(cell: str) -> bool:
    """Return whether `cell` is a storage URL, and `read_with_storage` is reading a single table or list file."""
    session = _current_session.get()
    return session is not None and session.is_table and parse_storage_url(cell.strip()) is not None


def find_header_above_urls(rows: list[list[str]]) -> int | None:
    """Return the index of the header row in a table of storage URLs: the row above the first that names an image.

    Args:
        rows: The first rows of a table.

    Returns:
        The index of the header, NO_HEADER, or None if `rows` contain no URL.
    """
    if not any(is_table_url(cell) for cells in rows for cell in cells):
        return None
    is_item_row = [any(is_table_url(cell) or is_image_name(cell.strip()) for cell in cells) for cells in rows]
    first_item_row = is_item_row.index(True)
    return first_item_row - 1 if first_item_row else NO_HEADER


def locate_copies(directory: Path, names: Sequence[str]) -> dict[str, str]:
    """Download the storage objects that a table's cells name, if they are stale, and return their local paths.

    Args:
        directory: The resolved directory from which the table's relative paths start.
        names: Cells of the table: URLs or paths.

    Returns:
        A mapping from a name to the path of its local copy, which is absolute or relative to `directory`. Names that
        already are that path, or that name no object, are omitted. It is empty outside `read_with_storage`.
    """
    session = _current_session.get()
    if not session:
        return {}
    urls = _parse_urls(names, strip=True)
    copies_by_url = session.resolve_urls(urls.values(), session.is_table)
    if session.is_table:
        session.urls |= {copy_path: url for url, copy_path in copies_by_url.items()}
    copies = {
        name: copies_by_url[url].removeprefix(f"{directory}{os.sep}")
        for name, url in urls.items()
        if url in copies_by_url
    }
    relative_names = [name for name in names if name not in urls]
    for name, copy_path in session.resolve_relative_paths(directory, relative_names, session.is_table).items():
        if copy_path != join_path(directory, name.replace("\\", "/")):
            copies[name] = os.path.relpath(copy_path, directory)
    return {name: copy_path.replace(os.sep, "/") for name, copy_path in copies.items()}


def list_subdirectories(directory: Path, is_selected: Callable[[str], bool]) -> list[Path]:
    """Return the subdirectories of `directory` whose names `is_selected` accepts.

    If a table is being read and `directory` is the local copy of a storage prefix, they are downloaded first.

    Args:
        directory: A resolved directory.
        is_selected: Returns whether to include the subdirectory with a name.
    """
    session = _current_session.get()
    if session and session.is_table:
        mirrored_paths = session.sync_subdirectories(directory, is_selected)
        if mirrored_paths is not None:
            return mirrored_paths
    return [path for path in directory.iterdir() if is_selected(path.name) and path.is_dir()]
