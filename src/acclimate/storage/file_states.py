"""The last known state of each embedded item's image file."""

import json
from typing import NamedTuple

from acclimate.storage.database import Connection
from acclimate.storage.roots import Domain

_COLUMNS = "row, id, digest, stamp, state, file"


class FileState(NamedTuple):
    """An item's file, as it was last checked.

    Attributes:
        item_index: The item's index in its domain.
        id: The item's id.
        digest: The SHA-256 digest of the file that was embedded.
        stamp: The `get_file_stamp` of the file that last had the item's name. It is empty if there was none.
        state: "present", "missing", "changed" or "retired".
        file_name: The path relative to the root, if that differs from the id.
    """

    item_index: int
    id: str
    digest: str
    stamp: str
    state: str
    file_name: str | None


def read_file_states(db: Connection, domain: Domain, root_id: int, indices: list[int] | None = None) -> list[FileState]:
    """Return the recorded file states of the items in the image directory `root_id`, or only of those at `indices`.

    Retired items, which no longer have an embedding, are excluded.
    """
    query = f"SELECT {_COLUMNS} FROM {domain} WHERE root = ? AND state != 'retired'"
    if indices is None:
        rows = db.execute(query, (root_id,))
    else:
        rows = db.execute(f"{query} AND row IN (SELECT value FROM json_each(?))", (root_id, json.dumps(indices)))
    return list(map(FileState._make, rows))


def read_file_state(db: Connection, item_index: int) -> FileState:
    """Return the file state of one target item."""
    return FileState._make(db.execute(f"SELECT {_COLUMNS} FROM target WHERE row = ?", (item_index,)).fetchone())


def write_file_state(db: Connection, domain: Domain, file_state: FileState) -> None:
    """Store the id, the stamp and the state of an item's file."""
    query = f"UPDATE {domain} SET id = ?, stamp = ?, state = ? WHERE row = ?"
    db.execute(query, (file_state.id, file_state.stamp, file_state.state, file_state.item_index))


def release_id(db: Connection, domain: Domain, item_index: int, item_id: str) -> None:
    """Free `item_id` for another image, by appending " (replaced N)" to the id of its owner, the item at `item_index`.

    The item keeps its annotations. If its file was "changed", it becomes "missing", because the new id names no file.
    For a target item, `item_id` is recorded as a former id.
    """
    db.execute(
        f"UPDATE {domain} SET id = id || ' (replaced ' || row || ')', state = iif(state = 'changed', 'missing', state) "
        "WHERE row = ?",
        (item_index,),
    )
    if domain == "target":
        db.execute("REPLACE INTO former_ids VALUES (?, ?)", (item_id, item_index))
