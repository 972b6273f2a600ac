"""The backlog: the images of a large target that are not embedded yet.

Each image that the project was created with has one permanent position in a random order. The image is either a row of
the `target` table or an entry of the backlog, and an id belongs to at most one of the two.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from acclimate.datasets.dataset import Dataset
from acclimate.numerics.arrays import Ints
from acclimate.storage.config import read_setting, write_setting
from acclimate.storage.database import Connection
from acclimate.storage.roots import Root, read_roots
from acclimate.utils.files import get_inode_stamp

EntryState = Literal["waiting", "missing", "unreadable"]


@dataclass(frozen=True)
class Sampling:
    """The sizes that describe a project that embedded only a random sample of its target images at creation.

    Each original image has a position in one random order. The sampling frame, from which the audit is drawn, is a
    prefix of that order. Embedding more images changes none of these fields.

    Attributes:
        original_count: Number of images that the project was created with, or 0 if all were embedded at once.
        base_row_count: Number of target rows after the project's creation, or after target data was last added.
        frame_size: The images with a position below this make up the audit's sampling frame.
        frame_row_count: Number of target rows when the frame was last set. Later rows are outside the frame.
    """

    original_count: int = 0
    base_row_count: int = 0
    frame_size: int = 0
    frame_row_count: int = 0


class BacklogEntry(NamedTuple):
    """A target image that is not embedded yet. The fields are the columns of the `backlog` table, in order.

    Attributes:
        position: Index in the random order.
        listing_index: Index in the user's data.
        id: The item's id.
        file_name: Its path relative to the root, if that differs from the id.
        group_name: Its group, if any.
        cells: The other columns of its table row, as JSON.
        stamp: The `get_inode_stamp` of its file when that was last checked, or None if it never was.
        state: "waiting" (to be embedded), "missing" or "unreadable". Only a waiting entry counts as part of the pool.
        reason: Why the file is unreadable.
    """

    position: int
    listing_index: int
    id: str
    file_name: str | None = None
    group_name: str | None = None
    cells: str | None = None
    stamp: str | None = None
    state: EntryState = "waiting"
    reason: str | None = None


def read_sampling(db: Connection) -> Sampling:
    """Return the sizes of the target and of its embedded sample. All are 0 if the whole target was embedded at once."""
    stored = read_setting(db, "sampling")
    if not stored:
        return Sampling()
    return Sampling(stored["size"], stored["base_row_count"], stored["frame"], stored["frame_row_count"])


def write_sampling(db: Connection, sampling: Sampling) -> None:
    """Store the sizes of the target and of its embedded sample as the "sampling" setting."""
    stored = {
        "size": sampling.original_count,
        "base_row_count": sampling.base_row_count,
        "frame": sampling.frame_size,
        "frame_row_count": sampling.frame_row_count,
    }
    write_setting(db, "sampling", stored)


def create_backlog(
    db: Connection, dataset: Dataset, waiting_indices: Sequence[int], unreadable_reasons: Mapping[str, str]
) -> None:
    """Store the images of `dataset` that are not embedded as backlog entries, and write the "sampling" setting.

    Every image gets a position in the random embedding order, with the embedded sample first. That sample must already
    be in the `target` table.

    Args:
        db: The new project's connection.
        dataset: The whole target.
        waiting_indices: Indices in `dataset` of the images outside the sample, in random order.
        unreadable_reasons: By item id, why an image of the sample could not be embedded.
    """
    sample_indices = np.delete(np.arange(len(dataset.ids)), list(waiting_indices)).tolist()
    write_entries(db, _generate_entries(dataset, [*sample_indices, *waiting_indices], unreadable_reasons))
    query = "DELETE FROM unreadable WHERE domain = 'target' AND id = ?"
    db.executemany(query, [(item_id,) for item_id in unreadable_reasons])
    row_count = transfer_positions(db, first_index=0)
    write_sampling(db, Sampling(len(dataset.ids), row_count, len(sample_indices), row_count))


def _generate_entries(
    dataset: Dataset, order: Sequence[int], unreadable_reasons: Mapping[str, str]
) -> Iterator[BacklogEntry]:
    """Yield a backlog entry for each index of `dataset` in `order`, with positions that count from 0.

    An image whose id is in `unreadable_reasons` gets the state "unreadable", and any other gets "waiting".
    """
    paths = dataset.get_paths()
    for position, index in enumerate(order):
        item_id = dataset.ids[index]
        cells = {name: values[item_id] for name, values in dataset.columns.items() if item_id in values}
        yield BacklogEntry(
            position=position,
            listing_index=index,
            id=item_id,
            file_name=dataset.file_names_by_id.get(item_id),
            group_name=dataset.groups.get(item_id),
            cells=json.dumps(cells) if cells else None,
            # Temporary files are copied into the project, and the copies have different stamps.
            stamp=None if dataset.temporary_directory else get_inode_stamp(paths[index]),
            state="unreadable" if item_id in unreadable_reasons else "waiting",
            reason=unreadable_reasons.get(item_id),
        )


def write_entries(db: Connection, entries: Iterable[BacklogEntry]) -> None:
    """Insert `entries` into the `backlog` table of unembedded images, or update the rows that have their positions."""
    query = """INSERT INTO backlog VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (position) DO UPDATE SET
        id = excluded.id, file = excluded.file, group_name = excluded.group_name, cells = excluded.cells,
        stamp = excluded.stamp, state = excluded.state, reason = excluded.reason"""
    db.executemany(query, entries)


def read_entries(db: Connection) -> list[BacklogEntry]:
    """Return all backlog entries (target images that are not embedded), whether waiting, missing or unreadable."""
    return list(map(BacklogEntry._make, db.execute("SELECT * FROM backlog")))


def read_waiting_entries(db: Connection, count: int = -1) -> list[BacklogEntry]:
    """Return the next `count` backlog images that await embedding, in order, or all if `count` is negative."""
    query = "SELECT * FROM backlog WHERE state = 'waiting' ORDER BY position LIMIT ?"
    return list(map(BacklogEntry._make, db.execute(query, (count,))))


def find_entry(db: Connection, item_id: str) -> BacklogEntry | None:
    """Return the backlog entry (a target image that is not embedded) that has `item_id`, or None."""
    row = db.execute("SELECT * FROM backlog WHERE id = ?", (item_id,)).fetchone()
    return BacklogEntry._make(row) if row else None


def count_entries(db: Connection) -> Counter[EntryState]:
    """Return the number of unembedded target images in each state: "waiting", "missing" and "unreadable".

    The waiting count is computed by subtraction, which avoids reading the state of every row.
    """
    counts = Counter(dict(db.execute("SELECT state, count(*) FROM backlog WHERE state != 'waiting' GROUP BY state")))
    counts["waiting"] = db.execute("SELECT count(*) FROM backlog").fetchone()[0] - counts.total()
    return counts


def count_entries_in_frame(db: Connection, state: EntryState) -> int:
    """Return the number of unembedded images in `state` that are inside the audit's sampling frame.

    The frame is the first `frame_size` images of the target's random order.
    """
    query = "SELECT count(*) FROM backlog WHERE position < ? AND state = ?"
    return db.execute(query, (read_sampling(db).frame_size, state)).fetchone()[0]


def count_frame_gaps(db: Connection) -> int:
    """Return the number of present images that belong in the audit's sampling frame, but could not be sampled.

    The frame is the first `frame_size` images of the target's random order. These images were missing when it was
    extended past their positions, so they were embedded later or are still waiting. The result is 0 if the whole target
    was embedded at once.
    """
    sampling = read_sampling(db)
    if not sampling.original_count:
        return 0
    query = "SELECT count(*) FROM target WHERE row >= ? AND position < ? AND state = 'present'"
    (embedded_count,) = db.execute(query, (sampling.frame_row_count, sampling.frame_size)).fetchone()
    return embedded_count + count_entries_in_frame(db, "waiting")


def count_lost_images(db: Connection) -> tuple[int, int]:
    """Count the images from the project's creation whose files are now missing or edited.

    Returns:
        The count inside the audit's sampling frame (the first `frame_size` images of the target's random order), and
        the count outside it.
    """
    # The redundant `state != 'waiting'` lets SQLite use the partial index.
    query = """SELECT count(*) FILTER (WHERE position < :frame), count(*) FILTER (WHERE position >= :frame) FROM (
        SELECT position FROM target WHERE state != 'present'
        UNION ALL SELECT position FROM backlog WHERE state != 'waiting' AND state = 'missing')"""
    return db.execute(query, {"frame": read_sampling(db).frame_size}).fetchone()


def release_entry_id(db: Connection, item_id: str) -> None:
    """Free `item_id` for another file, by prefixing the backlog entry that has it, if any, with "(replaced N)/"."""
    db.execute("UPDATE backlog SET id = '(replaced ' || position || ')/' || id WHERE id = ?", (item_id,))


def transfer_positions(db: Connection, first_index: int) -> int:
    """Delete the backlog entries of newly embedded images, after copying their ordering columns to the `target` rows.

    The new rows are those from `first_index` on, and are matched to entries by id. The copied columns are the position
    in the random order and the index in the user's data.

    Returns:
        The number of entries that were deleted.
    """
    cursor = db.execute(
        """UPDATE target SET (position, listed) = (SELECT position, listed FROM backlog WHERE id = target.id)
        WHERE row >= ? AND EXISTS (SELECT 1 FROM backlog WHERE id = target.id)""",
        (first_index,),
    )
    db.execute("DELETE FROM backlog WHERE id IN (SELECT id FROM target WHERE row >= ?)", (first_index,))
    return cursor.rowcount


def read_backlog_root(db: Connection, project_directory: Path) -> Root:
    """Return the image directory of the target that the project was created with, which holds all unembedded images."""
    return min(read_roots(db, project_directory).values(), key=lambda root: root.id)


def create_dataset(entries: Sequence[BacklogEntry], root: Root) -> Dataset:
    """Return an unlabelled `Dataset` of the unembedded images `entries`, whose files are in the directory `root`."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        for column_name, value in json.loads(entry.cells or "{}").items():
            columns[column_name][entry.id] = value
    return Dataset(
        location=root.path,
        ids=[entry.id for entry in entries],
        labels=[None] * len(entries),
        root=root.path,
        groups={entry.id: entry.group_name for entry in entries if entry.group_name},
        window=root.window,
        columns=columns,
        file_names_by_id={entry.id: entry.file_name for entry in entries if entry.file_name},
    )


def read_positions(db: Connection, row_count: int) -> Ints:
    """Return each of the first `row_count` target items' position in the target's random embedding order.

    An item that has no position, such as one added after the project's creation, gets -1.
    """
    query = "SELECT coalesce(position, -1) FROM target WHERE row < ? ORDER BY row"
    return np.array(db.execute(query, (row_count,)).fetchall(), np.int64).ravel()


def read_listing_indices(db: Connection, row_count: int) -> list[int]:
    """Return each of the first `row_count` target items' index in the data set that the project was created with.

    An item that was added later gets the size of that data set, so that it sorts last.
    """
    query = "SELECT coalesce(listed, ?) FROM target WHERE row < ? ORDER BY row"
    return [index for (index,) in db.execute(query, (read_sampling(db).original_count, row_count))]
