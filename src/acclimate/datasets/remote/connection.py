"""Connections to object storage through fsspec, and the errors of its drivers."""

import errno
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from acclimate.errors import AcclimateError, MissingDependencyError
from acclimate.errors.object_storage import ObjectNotFoundError, ObjectStorageError

_PUBLIC_S3_ENDPOINT_PATTERN = re.compile(r"https://s3[\w.-]*\.amazonaws\.com")


class BucketConnection(NamedTuple):
    """An open bucket.

    Attributes:
        filesystem: The fsspec file system.
        bucket_key: The bucket as `filesystem` names it. Every key starts with it.
        endpoint_name: A directory name that differs between servers, whose buckets may have the same names.
    """

    filesystem: Any
    bucket_key: str
    endpoint_name: str


def connect(protocol: str, bucket: str, version_aware: bool = False) -> BucketConnection:
    """Return an fsspec connection to `bucket`, cached until the AWS or Azure variables or fsspec's settings change.

    Args:
        protocol: The scheme of a URL, such as "s3".
        bucket: The part of a URL between the scheme and the object's name.
        version_aware: Whether keys may name a version. Listing then requires further permissions.

    Raises:
        MissingDependencyError: The S3 driver is not installed.
        ObjectStorageError: The driver for another protocol is not installed.
    """
    try:
        from fsspec.config import conf

        variables = sorted((name, value) for name, value in os.environ.items() if name.startswith(("AWS_", "AZURE_")))
        return _create_connection(protocol, bucket, version_aware, repr([os.getpid(), variables, conf]))
    except ImportError as error:
        url = f"{protocol}://{bucket}"
        if protocol.startswith("s3"):
            raise MissingDependencyError(f'{url} requires an extra: pip install ".[s3]"', extra="s3") from error
        raise ObjectStorageError(f"{url} requires its fsspec driver. {error}", path=url) from error


@lru_cache(maxsize=16)
def _create_connection(protocol: str, bucket: str, version_aware: bool, configuration: str) -> BucketConnection:
    """Open a bucket. `configuration` is only a cache key, since fsspec's instance cache ignores the environment."""
    from fsspec import url_to_fs

    options = {"version_aware": True} if version_aware else {}
    # Only the bucket is parsed, because fsspec reads "::" in an object's name as a chain of URLs.
    filesystem, bucket_key = url_to_fs(
        f"{protocol}://{bucket}", use_listings_cache=False, skip_instance_cache=True, **options
    )
    return BucketConnection(filesystem, bucket_key.rstrip("/"), _get_endpoint_name(protocol, filesystem))


def _get_endpoint_name(protocol: str, filesystem: Any) -> str:
    """Return the cache directory name for a storage server: `protocol`, plus a hash for a custom endpoint or account.

    Projects store paths that contain this name, so it must never change.
    """
    if not protocol.startswith("s3"):
        account = getattr(filesystem, "account_name", None)  # Azure's container names are unique only in an account.
        return f"{protocol}-{_hash_endpoint(account)}" if account else protocol
    client_meta = filesystem.s3.meta  # It has the endpoint from whichever variable, profile or option defined it.
    overrides = (filesystem.endpoint_url, os.environ.get("AWS_ENDPOINT_URL_S3"), os.environ.get("AWS_ENDPOINT_URL"))
    # All regions of the partition "aws" share one namespace of buckets.
    is_public = client_meta.partition == "aws" and _PUBLIC_S3_ENDPOINT_PATTERN.fullmatch(client_meta.endpoint_url)
    if is_public and client_meta.endpoint_url not in overrides:
        return protocol
    return f"s3-{_hash_endpoint(client_meta.endpoint_url)}"


def _hash_endpoint(endpoint: str) -> str:
    """Return the first 8 hexadecimal digits of the SHA-256 of an endpoint URL or account name."""
    return hashlib.sha256(endpoint.encode()).hexdigest()[:8]


def describe_object_error(error: OSError) -> str:
    """Return the reason for excluding one object, or raise `error` if it would affect all other objects too.

    Args:
        error: The error of a request for one object.
    """
    if isinstance(error, ConnectionError | TimeoutError) or error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise error
    if isinstance(error, FileNotFoundError) and error.filename is None:
        return "the storage has no such object"
    cause = _collapse_whitespace(error.strerror or str(error)).rstrip(".")
    return f"it cannot be downloaded: {cause}"


def _collapse_whitespace(text: str) -> str:
    """Return `text` as one stripped line, with each run of whitespace replaced by a space."""
    return " ".join(text.split())


@contextmanager
def translate_errors(url: str) -> Iterator[None]:
    """Re-raise any error of an fsspec driver in the block as an `ObjectStorageError` with a one-line message.

    Args:
        url: The URL that is being read.
    """
    try:
        yield
    except AcclimateError:
        raise
    except FileNotFoundError as error:
        raise ObjectNotFoundError(f"{url}: the storage has no such object or prefix.", path=url) from error
    except Exception as error:  # Each driver raises the errors of its own client library.
        _create_connection.cache_clear()  # The next attempt reads the credentials again.
        raise ObjectStorageError(f"{url} cannot be read: {_collapse_whitespace(str(error))}", path=url) from error
