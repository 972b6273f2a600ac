"""Brings the local copies of one bucket's objects up to date."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

from acclimate.datasets.listing import IMAGE_SUFFIXES, TEXT_SUFFIXES, get_suffix
from acclimate.datasets.remote.connection import connect, describe_object_error, translate_errors
from acclimate.datasets.remote.keys import get_name, has_version
from acclimate.datasets.remote.path_registry import AssignedPaths, PathRegistry, is_version_copy
from acclimate.encoders.cache import get_cache_directory, open_table
from acclimate.utils.files import write_atomically
from acclimate.utils.progress import track_progress
from acclimate.utils.text import format_count, format_list

logger = logging.getLogger(__name__)

# The fields in which the drivers report an object's version.
VERSION_FIELDS = ("size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime")
MAX_CONCURRENT_REQUESTS = 16
# Downloads are recorded after each batch, so that an interrupted read can resume.
REQUEST_BATCH_SIZE = 8 * MAX_CONCURRENT_REQUESTS
READABLE_SUFFIXES = IMAGE_SUFFIXES | TEXT_SUFFIXES

# The driver's description of each object, by key.
type ObjectListing = dict[str, dict[str, Any]]


class BucketMirror:
    """Downloads one bucket's objects into the local cache while one data set is read, checking each at most once.

    Args:
        protocol: The scheme of the bucket's URL.
        bucket: The bucket's name in the URL.

    Attributes:
        root: The directory of the endpoint's mirror.
        file_paths: For each checked key, the path of its copy, relative to `root`.
        directory_paths: The same for the prefixes of those keys.
        errors: For each checked key without an up-to-date copy, the reason.
        missing_keys: The keys in `errors` that the storage does not have.
    """

    def __init__(self, protocol: str, bucket: str) -> None:
        self.protocol = protocol
        self._bucket = bucket
        self.url = f"{protocol}://{bucket}"
        with translate_errors(self.url):
            self.filesystem, self.bucket_key, endpoint_name = connect(protocol, bucket)
        self._registry = PathRegistry(get_cache_directory().resolve() / "mirror", endpoint_name)
        self.root = self._registry.root
        self.file_paths: dict[str, str] = {}
        self.directory_paths: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self.missing_keys: set[str] = set()
        self._listed_prefixes: tuple[str, ...] = ()
        self._skipped_keys: set[str] = set()

    def get_info(self, key: str) -> dict[str, Any]:
        """Request fsspec's `info` dict, with keys such as "type" and "size", for the object or prefix `key`."""
        return self._get_filesystem(key).info(key)

    def list_objects(self, prefix: str) -> ObjectListing:
        """Request fsspec's `info` dict of each object below `prefix`, by key.

        Directory markers are omitted: keys that end in "/", and empty objects without an image or text suffix.
        """
        if self.protocol.startswith("s3") and prefix.startswith(f"{self.bucket_key}//"):
            # s3fs drops the leading slash of an object's name from a path, but not from `prefix`.
            object_prefix = prefix.removeprefix(f"{self.bucket_key}/")
            listing = self.filesystem.find(self.bucket_key, prefix=f"{object_prefix}/", detail=True)
        else:
            listing = self.filesystem.find(prefix, detail=True)
        return {
            key: info
            for key, info in listing.items()
            if key.startswith(f"{prefix}/") and not key.endswith("/")
            if info["size"] or get_suffix(get_name(key)) in READABLE_SUFFIXES
        }

    def sync_prefix(self, prefix: str, listing: ObjectListing | None = None) -> Path:
        """Download the new and changed images and tables below `prefix`, and delete copies whose objects are gone.

        Args:
            prefix: A key without a trailing slash.
            listing: The result of `list_objects`, if the caller has it.

        Returns:
            The directory of `prefix`.
        """
        if f"{prefix}/" not in self._listed_prefixes:
            with translate_errors(self.get_url(prefix)):
                listing = self.list_objects(prefix) if listing is None else listing
                self._delete_obsolete_copies(prefix, listing)
                self._download_listing(prefix, listing)
            self._listed_prefixes += (f"{prefix}/",)
        return self.root / self.directory_paths[prefix]

    def sync_objects(self, keys: Iterable[str]) -> None:
        """Download those of `keys` whose local copies are missing or stale, without listing the bucket.

        Keys that this mirror has already checked are skipped. A failure is recorded in `errors`, and the copy of an
        object that no longer exists is deleted.
        """
        unchecked_keys = sorted(set(keys).difference(self.file_paths))
        if not unchecked_keys:
            return
        with translate_errors(self.get_url(unchecked_keys[0])):
            listing = {}
            for results in self._run_requests("Checking objects", self._get_object_info, unchecked_keys):
                listing.update(results)
            self._add_paths(self._registry.assign_paths(listing))
            if failed_keys := [key for key in unchecked_keys if key not in listing]:
                self._add_paths(self._registry.assign_paths(failed_keys, save=False))
                # After any other error the copy may still be current, and a project may be using it.
                for key in self.missing_keys.intersection(failed_keys):
                    self._delete_copy(key)
            self._download_stale_objects(listing)

    def may_exist(self, key: str) -> bool:
        """Return whether requesting `key` could download anything.

        It cannot if `key` is below a prefix that has been listed and downloaded, unless that download skipped it for
        its file type, or it names a version, which listings omit.
        """
        return key in self._skipped_keys or has_version(key) or not key.startswith(self._listed_prefixes)

    def get_url(self, key: str) -> str:
        """Return the URL of `key`."""
        return self.url + key.removeprefix(self.bucket_key)

    def _get_filesystem(self, key: str) -> Any:
        """Return the fsspec file system for `key`: a version-aware one if `key` contains "?versionId="."""
        if has_version(key):
            return connect(self.protocol, self._bucket, version_aware=True).filesystem
        return self.filesystem

    def _get_object_info(self, key: str) -> dict[str, Any]:
        """Request fsspec's `info` dict for the object `key`.

        Raises:
            FileNotFoundError: `key` does not exist or is a prefix. It is also added to `missing_keys`.
        """
        try:
            info = self.get_info(key)
            if info["type"] == "directory":
                raise FileNotFoundError(key)
        except FileNotFoundError:
            self.missing_keys.add(key)
            raise
        return info

    def _add_paths(self, paths: AssignedPaths) -> None:
        """Record the local paths of objects in `file_paths`, and those of prefixes in `directory_paths`."""
        self.file_paths |= paths.files
        self.directory_paths |= paths.directories

    def _delete_copy(self, key: str) -> None:
        """Delete the local copy of the object `key`, ignoring any failure to do so."""
        with suppress(OSError):  # `errors` excludes the key from this read in any case.
            (self.root / self.file_paths[key]).unlink()

    def _delete_obsolete_copies(self, prefix: str, listing: ObjectListing) -> None:
        """Delete the local files and empty directories below `prefix` that are not in `listing`, and free their paths.

        Downloads in progress and copies of specific object versions, which no listing contains, are kept.
        """
        paths = self._registry.assign_paths(listing, prefix, save=False)
        expected_paths = {*paths.files.values(), *paths.directories.values()}
        deleted_paths = []
        for directory, _, names in (self.root / paths.directories[prefix]).walk(top_down=False):
            directory_path = directory.relative_to(self.root).as_posix()
            for name in names:
                path = f"{directory_path}/{name}"
                # A ".draft-" file is another process's download in progress.
                if path not in expected_paths and not name.startswith(".draft-") and not is_version_copy(name):
                    (directory / name).unlink(missing_ok=True)
                    deleted_paths.append(path)
            if directory_path not in expected_paths:
                with suppress(OSError):  # It is not empty.
                    directory.rmdir()
                    deleted_paths.append(directory_path)
        self._registry.release_paths(deleted_paths)

    def _download_listing(self, prefix: str, listing: ObjectListing) -> None:
        """Download the new and changed objects in `listing`, the complete listing of `prefix`.

        Objects of a file type that no reader uses are skipped with a warning, unless they already have a local copy.
        """
        paths = self._registry.assign_paths(listing, prefix)
        (self.root / paths.directories[prefix]).mkdir(parents=True, exist_ok=True)
        # A copy that an earlier read asked for by name must not go stale, whatever its suffix.
        skipped_keys = [
            key for key, path in paths.files.items() if _has_unsupported_suffix(key) and not (self.root / path).exists()
        ]
        if skipped_keys:
            logger.warning(
                "%s: did not download %s of unsupported types: %s.",
                self.get_url(prefix),
                format_count(len(skipped_keys), "file"),
                format_list(skipped_keys, 3),
            )
        self._skipped_keys.update(skipped_keys)
        new_paths = {
            key: path
            for key, path in paths.files.items()
            if key not in self._skipped_keys and key not in self.file_paths
        }
        self._add_paths(paths._replace(files=new_paths))
        for key in filter(has_version, new_paths):
            self.errors[key] = "its name contains '?versionId=', which the driver reads as a version of another object"
        self._download_stale_objects({key: listing[key] for key in new_paths if key not in self.errors})

    def _download_stale_objects(self, listing: ObjectListing) -> None:
        """Download the objects in `listing` whose local copies are missing or outdated, and record their versions."""
        copies = {key: self.root / self.file_paths[key] for key in sorted(listing)}
        versions = {key: repr([info.get(field) for field in VERSION_FIELDS]) for key, info in listing.items()}

        def download_object(key: str) -> None:
            """Download `key` over its local copy atomically. On failure, delete the outdated copy and re-raise."""
            try:
                with write_atomically(copies[key]) as temporary_path:
                    self._get_filesystem(key).get_file(key, str(temporary_path))
            except OSError:
                self._delete_copy(key)  # It is stale.
                raise

        with open_table("files", "downloads", ["path", "version"]) as table:
            known_versions = dict(table.find_rows(map(str, copies.values())))
            stale_keys = [
                key
                for key, copy_path in copies.items()
                if known_versions.get(str(copy_path)) != versions[key] or not copy_path.exists()
            ]
            for results in self._run_requests("Downloading", download_object, stale_keys):
                table.upsert_rows((str(copies[key]), versions[key]) for key in results)

    def _run_requests[Result](
        self, title: str, request: Callable[[str], Result], keys: list[str]
    ) -> Iterator[dict[str, Result]]:
        """Call `request` on each of `keys` in a thread pool, and yield a dict of results by key for each batch of keys.

        A key whose request fails is recorded in `errors` instead. `title` labels the progress bar.
        """

        def try_request(key: str) -> tuple[str, Result] | None:
            """Return `key` and the result of its request, or record the failure in `errors` and return None.

            A failure that would affect all objects, such as a lost connection, is raised.
            """
            try:
                return key, request(key)
            except OSError as error:
                self.errors[key] = describe_object_error(error)
                return None

        with (
            ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor,
            track_progress(title, len(keys)) as advance_progress,
        ):
            for batch in batched(keys, REQUEST_BATCH_SIZE, strict=False):
                yield dict(filter(None, executor.map(try_request, batch)))
                advance_progress(len(batch))


def _has_unsupported_suffix(key: str) -> bool:
    """Return whether `key` has a file extension, and it is not one of the image and text types that readers use."""
    suffix = get_suffix(get_name(key))
    return bool(suffix) and suffix not in READABLE_SUFFIXES
