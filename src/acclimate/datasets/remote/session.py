"""Resolves the URLs and relative paths that occur while one data set is read."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from acclimate.datasets.listing import get_suffix
from acclimate.datasets.remote.bucket_mirror import READABLE_SUFFIXES, BucketMirror
from acclimate.datasets.remote.connection import translate_errors
from acclimate.datasets.remote.keys import DOT_SEGMENTS, generate_candidate_keys, get_name, get_parent, has_version
from acclimate.errors.object_storage import InvalidObjectUrlError, ObjectUnavailableError

# A non-empty object with one of these suffixes is a file, even if a prefix has the same name.
FILE_SUFFIXES = READABLE_SUFFIXES | {"zip", "npz"}


def join_path(directory: Path, name: str) -> str:
    """Return the normalised path of `name` in `directory`. It is a string, since a million Paths take seconds."""
    return os.path.normpath(os.path.join(directory, name))  # noqa: PTH118


class StorageSession:
    """Resolves storage URLs and relative paths to downloaded local copies, while one data set is read.

    Attributes:
        mirrors: The buckets that were used, by URL.
        is_table: Whether the data is one table or list, which may name objects anywhere. A table among the images of
            a directory only describes those images, and causes no request.
        urls: For each copy that the table names by a URL, that URL, by the copy's path.
    """

    def __init__(self) -> None:
        self.mirrors: dict[str, BucketMirror] = {}
        self.is_table = False
        self.urls: dict[str, str] = {}
        self._table_prefix: str | None = None
        self._rejected_paths: dict[str, str] = {}

    def sync_url(self, url: str) -> Path:
        """Download the object or prefix at `url`, unless its local copy is up to date, and return the local path.

        For a JSON file, its whole directory is downloaded too. For any other table, that happens only once the table
        turns out to contain relative paths.

        Raises:
            ObjectStorageError: `url` is invalid, does not exist, or cannot be read.
        """
        mirror, key = self._parse_url(url)
        name = get_name(key)
        if name in DOT_SEGMENTS:
            raise InvalidObjectUrlError(f"{url} ends in {name!r}, which object storage does not resolve.", path=url)
        with translate_errors(url):
            info = mirror.get_info(key)
            if info["type"] == "directory":
                return mirror.sync_prefix(key)
            # An object may have the name of a prefix, as a directory marker does.
            is_object = has_version(key) or (info["size"] and get_suffix(name) in FILE_SUFFIXES)
            listing = None if is_object else mirror.list_objects(key)
            if listing:
                return mirror.sync_prefix(key, listing)
        mirror.sync_objects([key])
        if key in mirror.errors:
            raise ObjectUnavailableError(f"{url}: {mirror.errors[key]}.", path=url, reason=mirror.errors[key])
        self._table_prefix = get_parent(key)
        if get_suffix(name) == "json":  # FiftyOne's labels.json represents its whole directory.
            mirror.sync_prefix(self._table_prefix)
        return mirror.root / mirror.file_paths[key]

    def resolve_urls(self, urls: Iterable[str], may_request: bool = True) -> dict[str, str]:
        """Download the missing or stale objects at `urls`, and return a mapping from each URL to its local path.

        A failed download still gets a path, which `get_errors` reports as unusable.

        Args:
            urls: URLs of objects.
            may_request: If false, the result has only the objects that this session has already checked.
        """
        keys_by_mirror: dict[BucketMirror, dict[str, str]] = defaultdict(dict)
        for url in urls:
            if may_request or _split_url(url)[0] in self.mirrors:
                mirror, key = self._parse_url(url)
                keys_by_mirror[mirror][url] = key
        paths = {}
        for mirror, keys_by_url in keys_by_mirror.items():
            if may_request:
                mirror.sync_objects(keys_by_url.values())
            for url, key in keys_by_url.items():
                if key in mirror.file_paths:
                    paths[url] = join_path(mirror.root, mirror.file_paths[key])
        return paths

    def resolve_relative_paths(self, directory: Path, names: list[str], may_request: bool = True) -> dict[str, str]:
        """Download the objects that relative paths name, and return a mapping from each of `names` to its local path.

        The result is empty unless `directory` is the local copy of a storage prefix. A name that leads out of the
        bucket gets a path that `get_errors` reports as unusable.

        Args:
            directory: The resolved directory from which `names` start.
            names: Paths, as a table spells them. Absolute ones, and those that match no object, get no result.
            may_request: If false, the result has only the objects that this session has already checked.
        """
        location = self.find_prefix(directory)
        if not location:
            return {}
        mirror, prefix = location
        if names and may_request and self._table_prefix:  # Readers search it for absolute paths too.
            mirror.sync_prefix(self._table_prefix)
        candidates = {
            name: generate_candidate_keys(prefix, name)
            for name in names
            if name.strip() and not os.path.isabs(name)  # noqa: PTH117 (a Path is slow)
        }
        paths = {}
        # Each iteration tries the next candidate of every name that is still unresolved, in one batch of requests.
        while keys := _take_next_keys(candidates):
            for name, key in list(keys.items()):
                if not key.startswith(f"{mirror.bucket_key}/"):
                    paths[name] = join_path(directory, name)
                    self._rejected_paths[paths[name]] = f"its path leads out of {mirror.url}"
                    del keys[name]
            if may_request:
                mirror.sync_objects(filter(mirror.may_exist, keys.values()))
            for name, key in keys.items():
                if key in mirror.file_paths:
                    paths[name] = join_path(mirror.root, mirror.file_paths[key])
            candidates = {
                name: candidates[name]
                for name, key in keys.items()
                if key not in mirror.file_paths or key in mirror.missing_keys
            }
        return paths

    def sync_subdirectories(self, directory: Path, is_selected: Callable[[str], bool]) -> list[Path] | None:
        """Download those subdirectories of the storage prefix behind `directory` whose names `is_selected` accepts.

        Returns:
            Their local paths, or None if `directory` is not the local copy of a prefix. The list is empty if the prefix
            may not be listed.
        """
        location = self.find_prefix(directory)
        if not location:
            return None
        mirror, prefix = location
        if not prefix:  # Other buckets are not subdirectories.
            return []
        with translate_errors(mirror.get_url(prefix)):
            try:
                entries = mirror.filesystem.ls(prefix, detail=True)
            except PermissionError:  # Access is often granted for one prefix only.
                return []
        keys = {entry["name"].rstrip("/") for entry in entries if entry["type"] == "directory"} - {prefix}
        return [mirror.sync_prefix(key) for key in sorted(keys) if is_selected(get_name(key))]

    def find_prefix(self, directory: Path) -> tuple[BucketMirror, str] | None:
        """Return the bucket mirror and the key prefix of which the resolved `directory` is the local copy, or None."""
        for mirror in self.mirrors.values():
            if directory.is_relative_to(mirror.root):
                relative_path = "/".join(directory.relative_to(mirror.root).parts)
                for key, path in mirror.directory_paths.items():
                    if path == relative_path:
                        return mirror, key
        return None

    def get_errors(self) -> Mapping[str, str]:
        """Return a mapping from local path to reason, for failed downloads and paths that lead out of their bucket."""
        return self._rejected_paths | {
            join_path(mirror.root, mirror.file_paths[key]): reason
            for mirror in self.mirrors.values()
            for key, reason in sorted(mirror.errors.items())
            if key in mirror.file_paths
        }

    def _parse_url(self, url: str) -> tuple[BucketMirror, str]:
        """Return the mirror of the URL's bucket, which is opened on first use, and the object's key."""
        bucket_url, object_name = _split_url(url)
        if bucket_url not in self.mirrors:
            self.mirrors[bucket_url] = BucketMirror(*bucket_url.split("://"))
        mirror = self.mirrors[bucket_url]
        return mirror, f"{mirror.bucket_key}/{object_name}" if object_name else mirror.bucket_key


def _take_next_keys(candidates: Mapping[str, Iterator[str]]) -> dict[str, str]:
    """Advance each iterator in `candidates`, and return the next key by name, omitting exhausted iterators."""
    keys = {}
    for name, remaining_keys in candidates.items():
        if key := next(remaining_keys, None):
            keys[name] = key
    return keys


def _split_url(url: str) -> tuple[str, str]:
    """Split a URL into its bucket's URL and the object's name, such as `("s3://bucket", "images/1.png")`."""
    protocol, _, path = url.partition("://")
    bucket, _, object_name = path.partition("/")
    return f"{protocol}://{bucket}", object_name
