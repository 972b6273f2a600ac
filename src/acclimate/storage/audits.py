"""The audit sample: the items that were drawn, and the strata that they were drawn from."""

from collections.abc import Iterable

import numpy as np

from acclimate.numerics.arrays import Ints
from acclimate.storage.database import Connection

NO_STRATUM = -1
_INDEX_DTYPE = "<u4"


def read_audit_items(db: Connection) -> list[int]:
    """Return the indices of the audit's items, in the order in which they were drawn."""
    return [index for (index,) in db.execute("SELECT item FROM audit_items ORDER BY position")]


def add_audit_items(db: Connection, indices: Iterable[int]) -> None:
    """Append the pool items at `indices` to the audit, which is the project's test set."""
    db.executemany("INSERT INTO audit_items (item) VALUES (?)", [(index,) for index in indices])


def read_strata(db: Connection, pool_size: int) -> Ints:
    """Return the audit stratum id of each of the `pool_size` pool items, or `NO_STRATUM` for an item in no stratum.

    A stratum is a set of items with the same sampling probability. An item listed in several belongs to the latest.
    """
    strata = np.full(pool_size, NO_STRATUM)
    for stratum_id, index_bytes in db.execute("SELECT id, items FROM strata ORDER BY id"):
        strata[np.frombuffer(index_bytes, _INDEX_DTYPE)] = stratum_id
    return strata


def add_stratum(db: Connection, indices: Ints) -> int:
    """Store a new audit sampling stratum of the pool items at `indices`, and return its id.

    The new stratum supersedes any earlier stratum of those items.
    """
    query = "INSERT INTO strata (items) VALUES (?) RETURNING id"
    return db.execute(query, (indices.astype(_INDEX_DTYPE).tobytes(),)).fetchall()[0][0]
