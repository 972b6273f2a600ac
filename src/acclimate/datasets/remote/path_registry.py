"""Assigns a unique local path to each object and each prefix, inside the mirror's directory.

A key keeps its plain name where the file system allows that and no other key owns it. Otherwise its name gets a hash.
"""

import hashlib
import ntpath
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from filelock import FileLock

from acclimate.datasets.listing import get_suffix
from acclimate.datasets.remote.keys import DOT_SEGMENTS, get_name, get_parent, has_version
from acclimate.encoders.cache import CacheTable, open_table

MAX_NAME_BYTES = 255
_HASH_PATTERN = re.compile(r"~[0-9a-f]{20}", re.IGNORECASE)
# The file is hidden, so that a pinned version is not listed among the images of its directory.
_VERSION_PREFIX = ".version-"


class NamingRules(NamedTuple):
    """The restrictions that a file system puts on names.

    Attributes:
        ignores_case: Names that differ only in letter case or Unicode normalisation are one file.
        is_windows: Windows' reserved characters and device names apply.
    """

    ignores_case: bool
    is_windows: bool


class AssignedPaths(NamedTuple):
    """The local path for each object storage key, relative to `PathRegistry.root` and separated by "/".

    Attributes:
        files: The paths of objects.
        directories: The paths of prefixes, including every ancestor.
    """

    files: dict[str, str]
    directories: dict[str, str]


class _Entry(NamedTuple):
    """An object (file) or a prefix (directory) in object storage that needs a local path.

    Attributes:
        key: Its key, such as "bucket/images/1.png".
        parent_key: The key of the prefix that contains it.
        is_directory: Whether it is a prefix.
    """

    key: str
    parent_key: str
    is_directory: bool

    @property
    def owner(self) -> str:
        """The string that is stored as the owner of the entry's local path: its key, plus "/" for a prefix."""
        return f"{self.key}/" if self.is_directory else self.key

    @property
    def is_regular(self) -> bool:
        """Whether the key is just its parent and its name, with no "//", dot segment or version."""
        return not self.parent_key or self.key == f"{self.parent_key}/{get_name(self.key)}"


def detect_naming_rules(mirror_directory: Path) -> NamingRules:
    """Return whether the file system of the existing `mirror_directory` ignores case, and has Windows' restrictions."""
    exists_in_upper_case = mirror_directory.with_name(mirror_directory.name.upper()).exists()
    # On macOS, even case-sensitive volumes ignore Unicode normalisation.
    return NamingRules(exists_in_upper_case or sys.platform == "darwin", sys.platform == "win32")


def is_version_copy(name: str) -> bool:
    """Return whether `name` is the local file name of an object that was requested with "?versionId="."""
    return name.startswith(_VERSION_PREFIX) and bool(_HASH_PATTERN.search(name))


class PathRegistry:
    """A persistent record of which object key owns each local path in the mirror (local copy) of one storage server.

    Keys that the file system cannot distinguish, such as "A.png" and "a.png", get different paths, and each key keeps
    its path between commands.

    Args:
        mirror_directory: The directory of all mirrors.
        endpoint_name: The name of this endpoint's directory in it.
    """

    def __init__(self, mirror_directory: Path, endpoint_name: str) -> None:
        mirror_directory.mkdir(parents=True, exist_ok=True)
        self.root = (mirror_directory / endpoint_name).resolve()
        self._database_name = str(mirror_directory / f".{endpoint_name}")
        self._rules = detect_naming_rules(mirror_directory)

    def assign_paths(self, keys: Iterable[str], listed_prefix: str | None = None, save: bool = True) -> AssignedPaths:
        """Give each of `keys` and their parent prefixes a unique local path, or reuse its stored one, and return all.

        Args:
            keys: Keys of objects.
            listed_prefix: A prefix of which `keys` are the whole listing. It gets a path even if they are empty. Below
                it, all competitors for a name are known, so "a//b" may take the path "a/b" if that is free.
            save: If false, nothing is stored.
        """
        paths = AssignedPaths({}, {"": ""})
        new_owners: dict[str, str] = {}
        with self._open_owners() as table:
            for entries in _group_by_depth(keys, listed_prefix):
                candidates = [self._list_candidates(entry, paths.directories[entry.parent_key]) for entry in entries]
                owners = dict(
                    table.find_rows(self._fold_case(path) for entry_paths in candidates for path in entry_paths)
                )
                for entry, entry_paths in zip(entries, candidates, strict=True):
                    is_listed = listed_prefix is not None and entry.key.startswith(f"{listed_prefix}/")
                    path = self._choose_path(entry, entry_paths, owners, is_listed)
                    paths_by_key = paths.directories if entry.is_directory else paths.files
                    paths_by_key[entry.key] = path
                    folded_path = self._fold_case(path)
                    if owners.get(folded_path) != entry.owner:
                        owners[folded_path] = entry.owner
                        new_owners[folded_path] = entry.owner
            if save:
                table.upsert_rows(new_owners.items())
        return paths

    def release_paths(self, paths: Iterable[str]) -> None:
        """Free `paths`, whose files or directories have been deleted, for other keys."""
        with self._open_owners() as table:
            table.upsert_rows((self._fold_case(path), "") for path in paths)

    @contextmanager
    def _open_owners(self) -> Iterator[CacheTable]:
        """Yield the database table from case-folded local path to owning key, locked against other processes."""
        with (
            FileLock(f"{self._database_name}.lock"),
            open_table(self._database_name, "owners", ["path", "owner"]) as table,
        ):
            yield table

    def _list_candidates(self, entry: _Entry, parent_path: str) -> list[str]:
        """Return the local paths in `parent_path` that `entry` could have, in order of preference.

        The first has the entry's own name. It is omitted if that name is not allowed or the key names a version. The
        last has a hash in its name, so no other entry can have it.
        """
        plain_name = get_name(entry.key)
        names = [_make_hashed_name(entry)]
        if not has_version(entry.key) and self._is_allowed(plain_name):
            names.insert(0, plain_name)
        return [f"{parent_path}/{name}" if parent_path else name for name in names]

    def _choose_path(self, entry: _Entry, candidates: list[str], owners: dict[str, str], is_listed: bool) -> str:
        """Return the local path for `entry`: one that it owns, or else the plain one if free, or else the hashed one.

        Args:
            entry: The object or prefix.
            candidates: The path with the entry's own name, if that is allowed, and then the path with a hashed name.
            owners: The `_Entry.owner` of each assigned path, by case-folded path.
            is_listed: Whether the entry comes from a complete listing. Otherwise an irregular key such as "a//b" gets
                the hashed path, because an unseen key "a/b" may need the plain one.
        """
        for path in candidates:
            if owners.get(self._fold_case(path)) == entry.owner:
                return path
        preferred_path = candidates[0]
        if owners.get(self._fold_case(preferred_path)) or not (entry.is_regular or is_listed):
            return candidates[-1]
        # A mirror from before the registry has files without an owner.
        is_other_kind = os.path.isfile if entry.is_directory else os.path.isdir
        return candidates[-1] if is_other_kind(f"{self.root}/{preferred_path}") else preferred_path

    def _is_allowed(self, name: str) -> bool:
        """Return whether `name` is a valid local file name that cannot be confused with a generated, hashed name."""
        if (
            name in DOT_SEGMENTS
            or "\0" in name
            or len(os.fsencode(name)) > MAX_NAME_BYTES
            or _HASH_PATTERN.search(name)
        ):
            return False
        # On Windows, a name such as IMAGE0~1.PNG may be the short alias of another file.
        return not self._rules.is_windows or not (re.search(r"\\|~\d", name) or ntpath.isreserved(f"C:/{name}"))

    def _fold_case(self, path: str) -> str:
        """Return a form of `path` that is equal for all paths that the file system treats as one."""
        return normalize("NFD", path).upper().casefold() if self._rules.ignores_case else path


def _group_by_depth(keys: Iterable[str], prefix: str | None) -> list[list[_Entry]]:
    """Return entries for the object `keys`, `prefix` and all their parents, as a list per depth, shallowest first.

    Within a depth, directories come first, and regular keys precede those such as "a//b". An earlier entry has priority
    when two compete for one local name.
    """
    depths = {"": 0}
    levels: dict[int, list[_Entry]] = defaultdict(list)

    def add_directory(key: str) -> int:
        """Add the prefix `key` and its ancestors to `levels` and `depths` if they are new, and return its depth."""
        if key not in depths:
            parent_key = get_parent(key)
            depths[key] = add_directory(parent_key) + 1
            levels[depths[key]].append(_Entry(key, parent_key, is_directory=True))
        return depths[key]

    add_directory(prefix or "")
    for key in keys:
        parent_key = get_parent(key)
        levels[add_directory(parent_key) + 1].append(_Entry(key, parent_key, is_directory=False))
    return [
        sorted(levels[depth], key=lambda entry: (not entry.is_directory, not entry.is_regular, entry.key))
        for depth in sorted(levels)
    ]


def _make_hashed_name(entry: _Entry) -> str:
    """Return a portable, unique local name for `entry`, of the form "STEM~HASH.EXTENSION", with a hash of its key.

    The name starts with a dot, and so is hidden, if the key's own name does or if the key names an object version.
    """
    name = get_name(entry.key)
    suffix = get_suffix(name)
    extension = f".{suffix}" if not entry.is_directory and re.fullmatch(r"[a-z0-9]{1,10}", suffix) else ""
    stem = re.sub(r"[^\w-]", "_", name[: len(name) - len(extension)][:40])
    if has_version(entry.key):
        stem = f"{_VERSION_PREFIX}{stem}"
    elif name.startswith("."):
        stem = f".{stem}"
    digest = hashlib.sha256(entry.owner.encode()).hexdigest()
    return f"{stem}~{digest[:20]}{extension}"
