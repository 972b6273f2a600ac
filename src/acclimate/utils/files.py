"""Identify files by content or metadata, and write files and directories atomically."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acclimate.errors.outputs import OutputExistsError
from acclimate.utils.urls import check_local_path

# Lists the files that are being moved into an existing directory, so that a killed move can be cleaned up.
_JOURNAL_NAME = ".unfinished"


def compute_file_digest(path: Path) -> str:
    """Return the file's SHA-256 in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_stamp(path: str | Path) -> str:
    """Return the file's size and timestamps as a cheap change detector, or an empty string if it does not exist."""
    try:
        return format_stamp(os.stat(path))  # noqa: PTH116 (constructing a Path costs more than the call)
    except OSError:
        return ""


def format_stamp(status: os.stat_result) -> str:
    """Return a file's size, modification time and change time as one string, which serves to detect changes."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def get_inode_stamp(path: str | Path) -> str:
    """Return the file's size, timestamps and inode as one string, or an empty string if the file does not exist.

    The inode identifies the file after a rename.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (constructing a Path costs more than the call)
    except OSError:
        return ""
    return f"{format_stamp(status)} {status.st_ino}"


def make_temporary_path(path: Path) -> Path:
    """Create the parent directory of `path`, and return an unused hidden path in it with the same suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block succeeds."""
    temporary_path = make_temporary_path(path)
    try:
        yield temporary_path
        _sync_file(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_directory_empty(directory: Path) -> None:
    """Raise `OutputExistsError` unless `directory` is absent, empty, or holds only an interrupted write's files."""
    check_local_path(directory)
    if not directory.exists():
        return
    if not directory.is_dir() or set(directory.iterdir()) - set(_list_partial_files(directory)):
        message = f"{directory} already exists and is not an empty directory. Choose another name."
        raise OutputExistsError(message, path=directory)


@contextmanager
def create_directory_atomically(directory: Path, last_file_name: str) -> Iterator[Path]:
    """Yield a temporary directory to fill, whose content appears in `directory` if the block succeeds.

    Args:
        directory: The destination, which must be absent or empty.
        last_file_name: The file whose presence marks the content as complete. It is moved last.
    """
    directory = directory.resolve()
    check_directory_empty(directory)
    temporary_directory = make_temporary_path(directory)
    temporary_directory.mkdir()
    try:
        yield temporary_directory
        paths = sorted(temporary_directory.iterdir(), key=lambda path: path.name == last_file_name)
        for path in filter(Path.is_file, paths):
            _sync_file(path)
        check_directory_empty(directory)
        if directory.exists():  # It may be a shell's working directory, so it is filled instead of replaced.
            _move_with_journal(paths, directory)
        else:
            temporary_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _move_with_journal(paths: list[Path], directory: Path) -> None:
    """Move `paths` into `directory` in order, after deleting the files that an interrupted move left there.

    A journal file lists the names during the move, so that the next call can clean up if this one is interrupted.
    """
    for path in _list_partial_files(directory):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    journal = directory / _JOURNAL_NAME
    journal.write_text("\n".join(path.name for path in paths))
    for path in paths:
        shutil.move(path, directory)
    journal.unlink()


def _list_partial_files(directory: Path) -> list[Path]:
    """Return the paths that an interrupted move may have left in `directory`, or an empty list if there was none.

    They are the paths that the move's journal file lists, and the journal. A move whose last file exists is complete.
    """
    journal = directory / _JOURNAL_NAME
    if not journal.exists():
        return []
    paths = [directory / Path(name).name for name in journal.read_text().splitlines()]
    is_complete = bool(paths) and paths[-1].exists()
    return [] if is_complete else [*paths, journal]


def _sync_file(path: Path) -> None:
    """Flush the file to disk. Otherwise a power failure after the rename can leave it empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
