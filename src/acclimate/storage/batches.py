"""Selected batches, and the short leases that keep two browser tabs on different items."""

from collections.abc import Iterable

from acclimate.storage.config import read_setting, write_setting
from acclimate.storage.database import Connection

LEASE_SECONDS = 90
_NOT_IN_AUDIT = "item NOT IN (SELECT item FROM audit_items)"


def count_rounds(db: Connection) -> int:
    """Return the number of batches that have been selected."""
    return db.execute("SELECT count(*) FROM batches").fetchone()[0]


def count_last_batch_items(db: Connection) -> int:
    """Return the number of items in the last batch that are not part of the audit."""
    query = f"SELECT count(*) FROM batch_items WHERE round = (SELECT max(round) FROM batches) AND {_NOT_IN_AUDIT}"
    return db.execute(query).fetchone()[0]


def read_batch_size(db: Connection) -> int:
    """Return the requested size of the last batch, or 0. An audit may since have taken some of its items."""
    return read_setting(db, "batch_size") or count_last_batch_items(db)


def read_selected_items(db: Connection) -> dict[int, int]:
    """Return a mapping from the index of each item selected for labelling to the number of the round that selected it.

    It includes the audit items that a strategy would have selected.
    """
    return dict(db.execute("SELECT item, round FROM batch_items"))


def list_open_batch_items(db: Connection) -> list[int]:
    """Return the indices of the selected items that have no active annotation, in selection order."""
    return _list_unannotated_items(db, f"(SELECT * FROM batch_items WHERE {_NOT_IN_AUDIT})")


def list_open_audit_items(db: Connection) -> list[int]:
    """Return the indices of the audit items that have no active annotation, in the order drawn."""
    return _list_unannotated_items(db, "audit_items")


def list_open_items(db: Connection) -> list[int]:
    """Return the indices of all items that await an annotation: the audit's, and then the batch's."""
    return list_open_audit_items(db) + list_open_batch_items(db)


def _list_unannotated_items(db: Connection, table: str) -> list[int]:
    """Return the indices of the items in `table` that are present and have no active annotation, by position.

    `table` is an SQL table name or subquery with the columns `item` and `position`. Identical files share one
    annotation, so only one of them is listed, and none if any has an active annotation other than a skip.
    """
    # A CROSS JOIN fixes the join order. Otherwise SQLite would scan the whole `target` table.
    query = f"""SELECT item FROM {table} AS offered CROSS JOIN target ON row = item WHERE state = 'present'
        AND NOT EXISTS (SELECT 1 FROM history WHERE item = offered.item AND stands)
        AND NOT EXISTS (
            SELECT 1 FROM target AS copy CROSS JOIN history ON history.item = copy.row
            WHERE copy.digest = target.digest AND copy.root IS NOT NULL AND stands AND kind != 'skip'
        )
        GROUP BY iif(root IS NULL, item, digest) ORDER BY min(offered.position)"""
    return [index for (index,) in db.execute(query)]


def add_batch(db: Connection, strategy: str, indices: Iterable[int], requested_size: int) -> None:
    """Store the batch of a new round.

    Args:
        db: A write transaction.
        strategy: Name of the strategy that selected it.
        indices: The selected items, in order.
        requested_size: The size that the user asked for.
    """
    write_setting(db, "batch_size", requested_size)
    round_number = db.execute("INSERT INTO batches (strategy) VALUES (?)", (strategy,)).lastrowid
    db.executemany("REPLACE INTO batch_items (round, item) VALUES (?, ?)", [(round_number, index) for index in indices])


def read_leases(db: Connection, *, now: float) -> dict[int, str]:
    """Return a mapping from each leased item's index to the browser tab that has reserved it at the Unix time `now`."""
    return dict(db.execute("SELECT item, tab FROM claims WHERE expires > ?", (now,)))


def release_leases(db: Connection) -> None:
    """Release every item that a browser tab has reserved for labelling."""
    db.execute("DELETE FROM claims")


def list_unleased_items(db: Connection, *, now: float) -> list[int]:
    """Return the indices of the items that await an annotation and that no browser tab leases at Unix time `now`."""
    leases = read_leases(db, now=now)
    return [index for index in list_open_items(db) if index not in leases]


def acquire_leases(
    db: Connection, tab: str, count: int, preferred_indices: Iterable[int] = (), *, now: float
) -> list[int]:
    """Reserve unannotated audit or batch items for a browser tab for `LEASE_SECONDS`, and release its other leases.

    Args:
        db: A write transaction.
        tab: The id of the browser tab.
        count: The maximum number of items.
        preferred_indices: Items to lease first, if they are available. Next come those that the tab already leases.
        now: The current Unix time.

    Returns:
        The indices of the leased items. Either all of them belong to the audit, or none does.
    """
    leases = read_leases(db, now=now)
    audit_indices = dict.fromkeys(list_open_audit_items(db))
    open_indices = [*audit_indices, *list_open_batch_items(db)]
    available_indices = [index for index in open_indices if leases.get(index, tab) == tab]
    ranks = {index: rank for rank, index in enumerate(preferred_indices)}
    available_indices.sort(key=lambda index: (ranks.get(index, len(ranks)), index not in leases))
    is_audit = bool(available_indices) and available_indices[0] in audit_indices
    leased_indices = [index for index in available_indices if (index in audit_indices) == is_audit][:count]
    db.execute("DELETE FROM claims WHERE tab = ? OR expires <= ?", (tab, now))
    expiry = now + LEASE_SECONDS
    db.executemany("INSERT INTO claims VALUES (?, ?, ?)", [(index, tab, expiry) for index in leased_indices])
    return leased_indices
