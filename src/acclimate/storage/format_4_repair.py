"""The data migration from project format 4 to 5: the sampling record, and the repair of the backlog.

Release 0.2.0 could give a backlog entry the id of another image. It also dropped entries whose files it could not read.
Adding those files again gave them no position, so that the estimate counted them twice.

This module uses plain SQL and no other storage module, because it must keep working on format 4 as those change.
"""

import errno
import json
import os
import posixpath
import random
import sqlite3
import zlib
from bisect import bisect
from collections import Counter
from typing import Any, NamedTuple

from acclimate.datasets.listing import is_image_name

_BYTES_PER_PREDICTION = 4


class _Image(NamedTuple):
    """An image of the original target. Images sort by their index in the user's data."""

    listing_index: int
    id: str
    position: int


def repair_sampled_start(db: sqlite3.Connection) -> None:
    """Migrate a format 4 project that embedded only a sample of its target. Do nothing for any other project.

    Every image of the original target gets a unique id and one position in the random embedding order, and the
    `sampling` setting is rewritten in format 5.
    """
    settings = {name: json.loads(text) for name, text in db.execute("SELECT name, json FROM settings")}
    sampling = settings.get("sampling")
    if not sampling:
        return
    (row_count,) = db.execute("SELECT count(*) FROM target").fetchone()
    (base_row_count,) = db.execute("SELECT max(row) + 1 FROM target WHERE coalesce(position, 0) = 0").fetchone()
    # The last model was trained on every row that existed then, and it predicted a class for each.
    for compressed_predictions in _query_column(db, "SELECT predictions FROM trainings ORDER BY round DESC LIMIT 1"):
        base_row_count = max(base_row_count, len(zlib.decompress(compressed_predictions)) // _BYTES_PER_PREDICTION)
    db.execute("UPDATE target SET position = row WHERE position = 0")
    _resolve_duplicate_ids(db)
    _restore_lost_positions(db, sampling["size"], settings["seed"])
    has_positive_class = bool((settings.get("goal") or {}).get("catch"))
    has_audit = bool(_query_column(db, "SELECT item FROM audit_items"))
    new_settings = {
        "sampling": {
            "size": sampling["size"],
            "base_row_count": base_row_count,
            "frame": sampling["reached" if has_positive_class and not has_audit else "frame"],
            "frame_row_count": row_count,
        },
        # Format 4's model fingerprint counts the rows that did not come from the backlog.
        "format_4_row_offset": base_row_count - (row_count - sampling["grown"]),
    }
    for name, value in new_settings.items():
        db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def _query_column(db: sqlite3.Connection, query: str) -> list[Any]:
    """Run a `query` that selects one column, and return that column's values."""
    return [value for (value,) in db.execute(query)]


def _resolve_duplicate_ids(db: sqlite3.Connection) -> None:
    """Rename the `backlog` rows (unembedded images) whose id another image also has, so that all ids are unique.

    Release 0.2.0 could store an id with the correct base name and the wrong directory. The correct directory is
    inferred from the adjacent images in the user's data.
    """
    target_ids = set(_query_column(db, "SELECT id FROM target"))
    entries = list(map(_Image._make, db.execute("SELECT listed, id, position FROM backlog")))
    id_counts = Counter(entry.id for entry in entries) + Counter(target_ids)
    duplicates = [entry for entry in entries if id_counts[entry.id] > 1]
    if not duplicates:
        return
    embedded = list(map(_Image._make, db.execute("SELECT listed, id, position FROM target WHERE listed IS NOT NULL")))
    trusted_images = sorted(embedded + [entry for entry in entries if id_counts[entry.id] == 1])
    used_ids = target_ids | {image.id for image in trusted_images}
    # The entries whose neighbours confirm their id go first, so that they keep it.
    duplicates.sort(key=lambda entry: -_list_candidate_ids(entry, trusted_images).count(entry.id))
    for entry in duplicates:
        fallback_id = f"(replaced {entry.position})/{entry.id}"
        candidate_ids = [entry.id, *_list_candidate_ids(entry, trusted_images), fallback_id]
        new_id = next(candidate for candidate in candidate_ids if candidate not in used_ids)
        used_ids.add(new_id)
        db.execute("UPDATE backlog SET id = ? WHERE position = ?", (new_id, entry.position))


def _list_candidate_ids(entry: _Image, sorted_images: list[_Image]) -> list[str]:
    """Return the ids that a misnamed `entry` may really have: its base name in each adjacent image's directory.

    The adjacent images are those before and after it in `sorted_images`, the nearer first.
    """
    index = bisect(sorted_images, entry)
    neighbours = sorted_images[max(0, index - 1) : index + 1]
    neighbours.sort(key=lambda image: abs(image.listing_index - entry.listing_index))
    return [posixpath.join(posixpath.dirname(image.id), posixpath.basename(entry.id)) for image in neighbours]


def _restore_lost_positions(db: sqlite3.Connection, original_count: int, seed: int) -> None:
    """Give the images that release 0.2.0 dropped from the target's random order the unused positions in that order.

    Which image had which position is unknown, so the assignment is shuffled with `seed`. An image that is still not
    embedded becomes a missing or unreadable `backlog` row. `original_count` is the length of the order.
    """
    positions = _list_unused_values(db, "position", original_count)
    missing_reason = os.strerror(errno.ENOENT)
    images = _find_lost_images(db, len(positions), missing_reason)
    listing_indices = dict(zip(images, _list_unused_values(db, "listed", original_count), strict=False))
    random.Random(seed).shuffle(images)
    # Corrupt files go first, because any unused positions within the initial sample were theirs.
    images.sort(key=lambda image: image[1] in (None, missing_reason))
    for position, (item_id, reason) in zip(positions, images, strict=False):
        listing_index = listing_indices[item_id, reason]
        if reason is None:
            db.execute("UPDATE target SET position = ?, listed = ? WHERE id = ?", (position, listing_index, item_id))
            continue
        state_and_reason = ("missing", None) if reason == missing_reason else ("unreadable", reason)
        query = "INSERT INTO backlog (position, listed, id, state, reason) VALUES (?, ?, ?, ?, ?)"
        db.execute(query, (position, listing_index, item_id, *state_and_reason))
        db.execute("DELETE FROM unreadable WHERE domain = 'target' AND id = ?", (item_id,))


def _list_unused_values(db: sqlite3.Connection, column: str, limit: int) -> list[int]:
    """Return the integers below `limit` that neither `target` nor `backlog` has in `column`."""
    used_values = _query_column(db, f"SELECT {column} FROM target UNION SELECT {column} FROM backlog")
    return sorted(set(range(limit)).difference(used_values))


def _find_lost_images(db: sqlite3.Connection, max_count: int, missing_reason: str) -> list[tuple[str, str | None]]:
    """Return up to `max_count` images that release 0.2.0 dropped from the target's random order, sorted by id.

    Each is an (id, reason) pair. The reason is the read error, or None if the image has since been added again.
    `missing_reason` is the error text of a file that does not exist.
    """
    rows = db.execute(
        """SELECT id, reason FROM unreadable WHERE domain = 'target'
        AND id NOT IN (SELECT id FROM target UNION SELECT id FROM backlog) ORDER BY reason != ?, id""",
        (missing_reason,),
    )
    # The table also lists files of unsupported formats, which never had a position.
    excluded = [(item_id, reason) for item_id, reason in rows if reason == missing_reason or is_image_name(item_id)]
    del excluded[max_count:]
    # The other lost images have been added again. They are those of the first root that have the oldest files.
    added_again = db.execute(
        """SELECT id, NULL FROM target WHERE position IS NULL
        AND root = (SELECT min(id) FROM roots WHERE domain = 'target')
        ORDER BY CAST(substr(stamp, instr(stamp, ' ')) AS INTEGER), row LIMIT ?""",
        (max_count - len(excluded),),
    ).fetchall()
    return sorted(excluded + added_again)
