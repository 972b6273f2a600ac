"""Object keys, such as "bucket/images/1.png". Unlike in a path, "//", "." and ".." are ordinary text in a key."""

import posixpath
import re
from collections.abc import Iterator
from unicodedata import normalize

DOT_SEGMENTS = ("", ".", "..")
_VERSION_PATTERN = re.compile(r"\?version[Ii]d=")


def remove_version(key: str) -> str:
    """Return `key` without its "?versionId=" query."""
    return _VERSION_PATTERN.split(key, maxsplit=1)[0]


def has_version(key: str) -> bool:
    """Return whether `key` names one version of an object."""
    return bool(_VERSION_PATTERN.search(key))


def get_name(key: str) -> str:
    """Return the last segment of `key`, without a version."""
    return remove_version(key).rpartition("/")[2]


def get_parent(key: str) -> str:
    """Return the nearest prefix of `key` that ends in a name: "a" for "a/b", "a//b" and "a/../b", and "" for "a"."""
    segments = remove_version(key).split("/")[:-1]
    while len(segments) > 1 and segments[-1] in DOT_SEGMENTS:
        segments.pop()
    return "/".join(segments)


def get_relative_name(key: str, prefix: str) -> str:
    """Return the object `key` as a path relative to `prefix`, such as "../b/1.png" for "x/b/1.png" and "x/a"."""
    parent_segments = ""
    while prefix and not key.startswith(f"{prefix}/"):
        prefix = get_parent(prefix)
        parent_segments += "../"
    return parent_segments + key.removeprefix(f"{prefix}/" if prefix else "")


def generate_candidate_keys(prefix: str, name: str) -> Iterator[str]:
    """Yield the object keys that a relative path in a table may mean, the most literal one first.

    Later keys resolve "." and "..", replace backslashes, and try both Unicode normal forms. A key may repeat.

    Args:
        prefix: The prefix that contains the table, or "" for the level above the bucket.
        name: A relative path in the table. If it leads above the buckets, the key starts with "..".
    """
    yield f"{prefix}/{name}" if prefix else name
    path = name.strip().replace("\\", "/")
    for spelling in (path, posixpath.normpath(path), normalize("NFC", path), normalize("NFD", path)):
        base_prefix = prefix
        while base_prefix and spelling.startswith(("./", "../")):
            segment, _, spelling = spelling.partition("/")
            if segment == "..":
                base_prefix = get_parent(base_prefix)
        yield f"{base_prefix}/{spelling}" if base_prefix else spelling
