"""Queries on the items of a project: their ids, classes, files, duplicates and groups."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acclimate.core.splits import assign_groups
from acclimate.datasets.names import normalise_name
from acclimate.errors.project import UnknownIdError
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Ints
from acclimate.storage.config import read_config
from acclimate.storage.database import Connection
from acclimate.storage.roots import Domain, read_roots


class StoredItem(NamedTuple):
    """One embedded item.

    Attributes:
        item_index: Its index in its domain.
        id: Its id.
        digest: The SHA-256 digest of its file, or of its embedding if it has no file.
        file: Its image file, or None if it was supplied as an embedding.
    """

    item_index: int
    id: str
    digest: str
    file: ImageFile | None


def count_items(db: Connection, domain: Domain) -> int:
    """Return the number of embedded items of `domain`, including those whose files are now missing or edited."""
    return db.execute(f"SELECT coalesce(max(row) + 1, 0) FROM {domain}").fetchone()[0]


def find_index(db: Connection, item_id: str, domain: Domain = "target") -> int | None:
    """Return the index of the item that has `item_id`, or None."""
    row = db.execute(f"SELECT row FROM {domain} WHERE id = ?", (item_id,)).fetchone()
    return row[0] if row else None


def require_index(db: Connection, item_id: str, domain: Domain = "target") -> int:
    """Return the index of the item that has `item_id`.

    Raises:
        UnknownIdError: `domain` has no such item.
    """
    index = find_index(db, item_id, domain)
    if index is None:
        raise UnknownIdError(f"Unknown id {item_id!r}: the {domain} has no such item.", item_id=item_id)
    return index


def find_index_by_former_id(db: Connection, item_id: str) -> int | None:
    """Return the index of the target item that had `item_id` before its file was renamed or replaced, or None."""
    row = db.execute("SELECT item FROM former_ids WHERE id = ?", (item_id,)).fetchone()
    return row[0] if row else None


def search_ids(db: Connection, text: str) -> list[int]:
    """Return the indices of the target items whose id contains `text`, ignoring letter case.

    The shortest ids come first, so an exact match is the first result.
    """
    db.create_function("normalise_name", 1, normalise_name, deterministic=True)
    query = "SELECT row FROM target WHERE instr(normalise_name(id), ?) ORDER BY length(id), id"
    return [index for (index,) in db.execute(query, (normalise_name(text),))]


def has_digest_prefix(db: Connection, item_index: int, prefix: str) -> bool:
    """Return whether the digest of the target item at `item_index` starts with `prefix`."""
    query = "SELECT 1 FROM target WHERE row = ? AND digest LIKE ? || '%'"
    return bool(db.execute(query, (item_index, prefix)).fetchone())


def read_target_ids(db: Connection) -> list[str]:
    """Return the ids of all embedded target items, in index order."""
    return [item_id for (item_id,) in db.execute("SELECT id FROM target ORDER BY row")]


def read_ids_and_digests(db: Connection, indices: Iterable[int], domain: Domain = "target") -> list[tuple[str, str]]:
    """Return the id and the digest of each item at `indices`."""
    return [db.execute(f"SELECT id, digest FROM {domain} WHERE row = ?", (index,)).fetchone() for index in indices]


def read_present_digests(db: Connection, domain: Domain) -> dict[str, str]:
    """Return a mapping from item id to content digest, for the items of `domain` whose recorded state is "present"."""
    return dict(db.execute(f"SELECT id, digest FROM {domain} WHERE state = 'present'"))


def read_items(
    db: Connection, project_directory: Path, indices: Iterable[int], domain: Domain = "target"
) -> list[StoredItem]:
    """Return the items at `indices`, in that order."""
    roots = read_roots(db, project_directory, domain)
    query = f"SELECT row, id, digest, root, file FROM {domain} WHERE row = ?"
    rows = (db.execute(query, (int(index),)).fetchone() for index in indices)
    return [
        StoredItem(index, item_id, digest, roots[root_id].get_image_file(item_id, file_name) if root_id else None)
        for index, item_id, digest, root_id, file_name in rows
    ]


def read_image_files(db: Connection, project_directory: Path, domain: Domain) -> list[ImageFile | None]:
    """Return every item's image file, in index order. It is None for an embedding, or if the file is absent."""
    roots = {root.id: root for root in read_roots(db, project_directory, domain).values() if root.path.is_dir()}
    rows = db.execute(f"SELECT id, root, state, file FROM {domain} ORDER BY row")
    return [
        roots[root_id].get_image_file(item_id, file_name) if root_id in roots and state == "present" else None
        for item_id, root_id, state, file_name in rows
    ]


def read_absent_items(db: Connection) -> dict[int, str]:
    """Return a mapping from the index of each target item that is not present to its state.

    The state is "missing" (its file was deleted), "changed" (its file was edited) or "retired" (it has no embedding).
    """
    return dict(db.execute("SELECT row, state FROM target WHERE state != 'present'"))


def read_unreadable_files(db: Connection) -> list[dict[str, str]]:
    """Return a dict with the keys "domain", "id" and "reason" for each image file that could not be read."""
    rows = db.execute(
        """SELECT domain, id, reason FROM unreadable
        UNION SELECT 'target', id, reason FROM backlog WHERE state != 'waiting' AND state = 'unreadable'
        ORDER BY domain, id"""
    )
    return [{"domain": domain, "id": item_id, "reason": reason} for domain, item_id, reason in rows]


def read_source_class_ids(db: Connection) -> list[int]:
    """Return each source item's class id, in index order. Merges are not applied."""
    return [class_id for (class_id,) in db.execute("SELECT class FROM source ORDER BY row")]


def count_source_items_by_class(db: Connection, synthetic_count: int) -> dict[int, int]:
    """Return the number of the user's source items, embedded or not, by current class id.

    Args:
        db: A transaction.
        synthetic_count: Number of trailing source rows that are not the user's data, and are excluded.
    """
    current_ids = dict(db.execute("SELECT id, coalesce(merged_into, id) FROM classes"))
    query = "SELECT class, count(*) FROM source WHERE row < ? GROUP BY class"
    embedded_counts = db.execute(query, (count_items(db, "source") - synthetic_count,)).fetchall()
    counts = Counter[int]()
    for class_id, count in [*embedded_counts, *read_config(db).omitted_source_counts.items()]:
        counts[current_ids[class_id]] += count
    return counts


def read_source_merges(db: Connection) -> dict[int, int]:
    """Return a mapping from each merged class's id to its current class's id, for classes with source items."""
    query = """SELECT id, merged_into FROM classes
        WHERE merged_into IS NOT NULL AND EXISTS (SELECT 1 FROM source WHERE class = classes.id) ORDER BY id"""
    return dict(db.execute(query))


def read_source_images_of_class(db: Connection, class_id: int) -> list[tuple[str, str]]:
    """Return the id and the digest of each present source image of a class, or of a class merged into it."""
    query = """SELECT id, digest FROM source WHERE root IS NOT NULL AND state = 'present'
        AND class IN (SELECT id FROM classes WHERE ? IN (id, merged_into))"""
    return db.execute(query, (class_id,)).fetchall()


def read_duplicate_sets(db: Connection) -> list[list[int]]:
    """Return the sorted indices of each set of target items whose files have the same content."""
    # The CROSS JOIN and the unary plus keep SQLite from scanning the whole `target` table.
    query = """SELECT group_concat(row) FROM copies CROSS JOIN target ON row = item WHERE root IS NOT NULL
        GROUP BY +digest HAVING count(*) > 1"""
    return [sorted(map(int, index_list.split(","))) for (index_list,) in db.execute(query)]


def read_group_indices(db: Connection, domain: Domain, row_count: int) -> Ints:
    """Return the group of each of the first `row_count` items, as the index of the group's first item.

    Items are in one group if they have the same digest or group name, as in `assign_groups`.
    """
    condition = ""
    if domain == "target":  # It may be very large, so only the items that have a duplicate or a group are read.
        condition = """AND row IN (SELECT item FROM copies
            UNION SELECT row FROM target INDEXED BY grouped_target WHERE group_name IS NOT NULL)"""
    query = f"SELECT row, digest, group_name FROM {domain} WHERE +row < ? {condition} ORDER BY row"
    rows = db.execute(query, (row_count,)).fetchall()
    indices = np.array([index for index, _, _ in rows], np.int64)
    digests = [digest for _, digest, _ in rows]
    group_names = [group_name for _, _, group_name in rows]
    groups = np.arange(row_count)
    groups[indices] = indices[assign_groups(digests, group_names)]
    return groups


def count_groups(db: Connection) -> int:
    """Return the number of distinct group names among the embedded target items."""
    return db.execute("SELECT count(DISTINCT group_name) FROM target WHERE group_name IS NOT NULL").fetchone()[0]
