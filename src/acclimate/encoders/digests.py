"""Compute the SHA-256 digests of many files, without reading those that have not changed since the last time."""

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

from acclimate.encoders.cache import open_table
from acclimate.utils.files import compute_file_digest, format_stamp
from acclimate.utils.processes import map_in_processes, should_use_processes
from acclimate.utils.progress import track_progress

# A newer file could change again within the resolution of its timestamps, so its digest is not cached.
MIN_CACHED_AGE_SECONDS = 2
FILES_PER_TASK = 100

# A file's encoded path, its stamp with its inode, and the digest that is valid while those are unchanged.
type _CacheRow = tuple[bytes, str, str]


@dataclass
class FileDigests:
    """The digests of a sequence of files.

    Attributes:
        digests: The SHA-256 of each file, in order. It is empty for an unreadable file.
        stamps: The size and timestamps of each file, as `format_stamp` gives them. Empty for an unreadable file.
        unreadable: The reason for each unreadable file.
    """

    digests: list[str]
    stamps: list[str]
    unreadable: dict[Path, str]


class _FileResult(NamedTuple):
    """The result of hashing one file.

    Attributes:
        digest: The file's SHA-256. It is empty if the file is unreadable.
        stamp: The file's size and timestamps. It is empty if the file is unreadable.
        new_row: The row to add to the digest cache, if any.
        reason: Why the file is unreadable, or None.
    """

    digest: str
    stamp: str
    new_row: _CacheRow | None = None
    reason: str | None = None


def compute_file_digests(paths: Sequence[Path], use_cache: bool) -> FileDigests:
    """Return the SHA-256 and the stamp (size and timestamps) of each of `paths`, and why any is unreadable.

    Args:
        paths: The files to hash. A large number of them is hashed in other processes.
        use_cache: Whether to reuse and store the digests of unchanged files.
    """
    result = FileDigests([], [], {})
    hash_files = partial(_hash_files, time.time() - MIN_CACHED_AGE_SECONDS)
    table_context = open_table("files", "files", ["path", "stamp", "digest"]) if use_cache else nullcontext()
    with table_context as table, track_progress("Reading", len(paths)) as advance:
        encoded_paths = list(map(os.fsencode, paths))
        cached_rows = {row[0]: row for row in table.find_rows(encoded_paths)} if table else {}
        rows = (cached_rows.get(path, (path, "", "")) for path in encoded_paths)
        tasks = batched(rows, FILES_PER_TASK, strict=False)
        if should_use_processes(len(paths) - len(cached_rows)):
            task_results = map_in_processes(hash_files, tasks)
        else:
            task_results = map(hash_files, tasks)
        new_rows = []
        for path, file_result in zip(paths, chain.from_iterable(task_results), strict=True):
            result.digests.append(file_result.digest)
            result.stamps.append(file_result.stamp)
            if file_result.reason:
                result.unreadable[path] = file_result.reason
            if file_result.new_row:
                new_rows.append(file_result.new_row)
            advance(1)
        if table and new_rows:
            table.upsert_rows(new_rows)
    return result


def _hash_files(max_cached_ctime: float, rows: Sequence[_CacheRow]) -> list[_FileResult]:
    """Return the digest of each file in `rows`, which are (path, cached stamp, cached digest), as `_hash_file` does."""
    return [_hash_file(max_cached_ctime, *row) for row in rows]


def _hash_file(max_cached_ctime: float, path: bytes, cached_inode_stamp: str, cached_digest: str) -> _FileResult:
    """Return the SHA-256 and the stamp (size and timestamps) of a file, or the reason why it is unreadable.

    Args:
        max_cached_ctime: A new digest gets a cache row only if the file last changed before this Unix time. A newer
            file could change again within the resolution of its timestamps.
        path: The encoded path of the file.
        cached_inode_stamp: The stamp and the inode that the cache has for the file, or an empty string.
        cached_digest: The digest to return, without reading the file, if `cached_inode_stamp` still matches.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (creating a Path costs more than the call)
        stamp = format_stamp(status)
        inode_stamp = f"{stamp} {status.st_ino}"
        if inode_stamp == cached_inode_stamp:
            return _FileResult(cached_digest, stamp)
        digest = compute_file_digest(Path(os.fsdecode(path)))
    except OSError as error:
        return _FileResult("", "", reason=error.strerror or str(error))
    new_row = (path, inode_stamp, digest) if status.st_ctime < max_cached_ctime else None
    return _FileResult(digest, stamp, new_row)
