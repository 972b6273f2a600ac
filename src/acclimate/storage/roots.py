"""Roots: the directories that hold a project's images."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from acclimate.images.types import ImageFile
from acclimate.images.window import Window
from acclimate.storage.database import Connection

Domain = Literal["source", "target"]


@dataclass(frozen=True)
class Root:
    """A directory of images.

    Attributes:
        id: Its id in the `roots` table.
        path: Its absolute path.
        prefix: A prefix of its items' ids, if they would otherwise collide with those of another root.
        window: The intensity window of its 16-bit images.
    """

    id: int
    path: Path
    prefix: str
    window: Window | None

    def get_file_name(self, item_id: str, file_name: str | None) -> str:
        """Return an item's path relative to the root: its stored `file_name`, or else its id without the prefix."""
        return file_name or item_id.removeprefix(self.prefix)

    def get_image_file(self, item_id: str, file_name: str | None) -> ImageFile:
        """Return an item's image file, at the relative path from `get_file_name`."""
        return ImageFile(self.path / self.get_file_name(item_id, file_name), self.window)


def read_roots(db: Connection, project_directory: Path, domain: Domain = "target") -> dict[int, Root]:
    """Return the image directories of `domain`, by root id.

    A directory is stored with an absolute and a relative path. The first that exists is used, or the absolute path if
    neither does.
    """
    roots = {}
    query = "SELECT id, ways, prefix, window_low, window_high FROM roots WHERE domain = ?"
    for root_id, paths_json, prefix, window_low, window_high in db.execute(query, (domain,)):
        candidates = [(project_directory / stored_path).resolve() for stored_path in json.loads(paths_json)]
        path = next((candidate for candidate in candidates if candidate.is_dir()), candidates[0])
        window = None if window_low is None else Window(window_low, window_high)
        roots[root_id] = Root(root_id, path, prefix, window)
    return roots


def get_or_add_root(
    db: Connection, project_directory: Path, domain: Domain, path: Path, prefix: str, window: Window | None
) -> int:
    """Return the id of the image directory with this `path`, id `prefix` and intensity `window`. Add it if new."""
    for root in read_roots(db, project_directory, domain).values():
        if (root.path, root.prefix, root.window) == (path, prefix, window):
            return root.id
    window_bounds = window or (None, None)
    query = "INSERT INTO roots (domain, ways, prefix, window_low, window_high) VALUES (?, ?, ?, ?, ?) RETURNING id"
    return db.execute(query, (domain, _encode_paths(path, project_directory), prefix, *window_bounds)).fetchall()[0][0]


def move_root(db: Connection, project_directory: Path, root_id: int, path: Path) -> None:
    """Record that the image directory `root_id` is now at the absolute `path`. No file is moved."""
    db.execute("UPDATE roots SET ways = ? WHERE id = ?", (_encode_paths(path, project_directory), root_id))


def _encode_paths(root_path: Path, project_directory: Path) -> str:
    """Return the absolute and the relative path of a root, as JSON.

    The first stays valid if the project moves alone, and the second if it moves together with the images.
    """
    paths = [str(root_path)]
    if root_path.anchor == project_directory.anchor:  # There is no relative path between two Windows drives.
        paths.append(Path(os.path.relpath(root_path, project_directory)).as_posix())
    return json.dumps(paths)
