"""Look up a file by the name that a table or another tool uses for it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from acclimate.datasets.listing import get_suffix, is_image_name

# Captures the path of an HTTP URL, or of Label Studio's `/data/local-files/?d=PATH`.
_URL = re.compile(r"(?:.*\?d=|https?://[^/]*/)([^?&#]*).*")
# Label Studio prefixes the name of an upload with eight hex digits. Roboflow appends its suffix and a hash.
_UPLOAD_NAME = re.compile(r"[0-9a-f]{8}-(.+)|(.+)_[A-Za-z]{3,4}\.rf\.[0-9A-Za-z]{20,}(?:\.\w+)?")


class FileMatch(NamedTuple):
    """A file whose id has the same trailing path components as a name that was looked up in a `FileIndex`.

    Attributes:
        item_id: The id of the file.
        id_prefix: The leading directories that only the id has, with a final `/`, or an empty string.
        name_prefix: The leading directories that only the name has, in the same form.
    """

    item_id: str
    id_prefix: str
    name_prefix: str


def normalise_reference(reference: str) -> str:
    """Return the path or URL `reference` as a relative path with `/` separators.

    The result is in Unicode normal form C, since macOS stores file names in decomposed form.
    """
    url_match = _URL.fullmatch(reference.strip())
    path = unquote(url_match[1]) if url_match else reference
    parts = [part.strip() for part in normalize("NFC", path).replace("\\", "/").split("/")]
    return "/".join(part for part in parts if part not in ("", "."))


def strip_image_suffix(path: str) -> str:
    """Return `path` without its suffix, if that is the suffix of an image format."""
    return path.rpartition(".")[0] if is_image_name(path) else path


class FileIndex:
    """An index of files that tolerates how tools alter their names.

    Tools and tables drop or add leading directories, change or drop the suffix, and rename uploads.

    Args:
        ids: The relative paths of the files.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        """Index `ids` by their normalised path without image suffix, and by each tail of it: `a/b/c`, `b/c` and `c`."""
        self._ids_by_tail: dict[str, list[str]] = defaultdict(list)
        self._ids_by_path: dict[str, list[str]] = defaultdict(list)
        for item_id in ids:
            path = _make_index_key(item_id)
            self._ids_by_path[path].append(item_id)
            for tail in _list_path_tails(path):
                self._ids_by_tail[tail].append(item_id)

    def find_matches(self, name: str) -> list[FileMatch]:
        """Return the files that have the most trailing path components in common with `name`.

        Among those, files with the suffix of `name` take precedence. Several matches mean that `name` is ambiguous.
        """
        path = normalise_reference(name)
        matches = self._match_path(strip_image_suffix(path)) or self._match_upload(path.rpartition("/")[2])
        same_suffix_matches = [match for match in matches if get_suffix(match.item_id) == get_suffix(path)]
        return same_suffix_matches or matches

    def _match_path(self, path: str) -> list[FileMatch]:
        """Return the files whose ids share the longest run of trailing components with `path`, or [] if none matches.

        `path` must be normalised and have no image suffix. `x/b/c` matches `a/b/c.jpg`, but `x/c` does not.
        """
        for tail in _list_path_tails(path):
            name_prefix = path.removesuffix(tail)
            # An equal file name alone is too weak a match if both paths have directories, and these differ.
            requires_whole_id = bool(name_prefix) and "/" not in tail
            ids = self._ids_by_path.get(tail) if requires_whole_id else self._ids_by_tail.get(tail)
            if ids:
                return [FileMatch(item_id, _make_index_key(item_id).removesuffix(tail), name_prefix) for item_id in ids]
        return []

    def _match_upload(self, file_name: str) -> list[FileMatch]:
        """Return the files that Label Studio or Roboflow may have renamed to `file_name` on upload.

        For example, `1a2b3c4d-my_cat.jpg` matches `my cat.jpg`. A name that neither tool would generate gives [].
        """
        upload_match = _UPLOAD_NAME.fullmatch(file_name)
        if not upload_match:
            return []
        original_stem = strip_image_suffix(upload_match[1] or upload_match[2])
        ids = self._ids_by_sanitised_stem.get(_sanitise_file_name(original_stem), [])
        return [FileMatch(item_id, item_id[: item_id.rfind("/") + 1], "") for item_id in ids]

    @cached_property
    def _ids_by_sanitised_stem(self) -> dict[str, list[str]]:
        """The ids of the files, by file stem as a web server would store it, such as `my_cat` for `a/my cat.jpg`."""
        ids_by_stem: dict[str, list[str]] = defaultdict(list)
        for tail, ids in self._ids_by_tail.items():
            if "/" not in tail:
                ids_by_stem[_sanitise_file_name(tail)] += ids
        return ids_by_stem


def _make_index_key(item_id: str) -> str:
    """Return the lookup key of a file: `item_id` as a normalised relative path without its image suffix."""
    return strip_image_suffix(normalise_reference(item_id))


def _list_path_tails(path: str) -> list[str]:
    """For `a/b/c`, return `a/b/c`, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _sanitise_file_name(name: str) -> str:
    """Return `name` as a web server stores an upload: with `_` for spaces, and without other special characters."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))
