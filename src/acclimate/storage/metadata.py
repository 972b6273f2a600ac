"""Metadata of target items, such as the site: the columns of the user's table other than the path and the label."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from acclimate.datasets.names import normalise_column_name, normalise_name
from acclimate.errors.project import UnknownMetadataColumnError
from acclimate.numerics.arrays import Ints
from acclimate.storage.database import Connection
from acclimate.utils.text import format_list

EMPTY_VALUE = "(empty)"


def read_column_names(db: Connection) -> list[str]:
    """Return the sorted names of the metadata columns."""
    # The table has a row for every cell, so one index look-up for each name is much faster than SELECT DISTINCT.
    query = "SELECT min(name) FROM item_metadata WHERE name > ?"
    names = []
    (name,) = db.execute(query, ("",)).fetchone()
    while name is not None:
        names.append(name)
        (name,) = db.execute(query, (name,)).fetchone()
    return names


def count_distinct_values(db: Connection, column_name: str) -> int:
    """Return the number of distinct values in a column, ignoring the letter case of ASCII characters."""
    query = "SELECT count(DISTINCT lower(value)) FROM item_metadata WHERE name = ?"
    return db.execute(query, (column_name,)).fetchone()[0]


def add_columns(
    db: Connection, first_index: int, item_ids: Sequence[str], columns: Mapping[str, Mapping[str, str]]
) -> None:
    """Store the metadata of new target items. A different spelling of an existing column's name joins that column.

    Args:
        db: A write transaction.
        first_index: The index of the first new item.
        item_ids: The ids of the new items, in index order.
        columns: The values by column name and item id.
    """
    stored_names = {normalise_column_name(name): name for name in read_column_names(db)}
    for column_name, values in columns.items():
        stored_name = stored_names.setdefault(normalise_column_name(column_name), column_name)
        cells = (
            (index, stored_name, values[item_id])
            for index, item_id in enumerate(item_ids, first_index)
            if item_id in values
        )
        db.executemany("INSERT OR IGNORE INTO item_metadata VALUES (?, ?, ?)", cells)


def read_column(db: Connection, column_name: str, pool_size: int) -> tuple[list[str], Ints]:
    """Read a column as a categorical variable. Each value is represented by its most frequent spelling.

    Args:
        db: A transaction.
        column_name: The column's name, in any spelling that `normalise_column_name` accepts.
        pool_size: Number of target items to read. An item without a value has `EMPTY_VALUE`.

    Returns:
        The sorted distinct values, and each item's index in that list.

    Raises:
        UnknownMetadataColumnError: The project has no such column.
    """
    cells = [EMPTY_VALUE] * pool_size
    query = "SELECT item, value FROM item_metadata WHERE name = ? AND item < ?"
    for item_index, value in db.execute(query, (_require_column(db, column_name), pool_size)):
        cells[item_index] = value
    canonical_spellings = _choose_canonical_spellings(cells)
    values = sorted(set(canonical_spellings.values()))
    value_indices = {value: index for index, value in enumerate(values)}
    return values, np.array([value_indices[canonical_spellings[cell]] for cell in cells], np.int64)


def _require_column(db: Connection, column_name: str) -> str:
    """Return the stored spelling of the metadata column `column_name`, or raise `UnknownMetadataColumnError`."""
    names = read_column_names(db)
    for name in names:
        if normalise_column_name(name) == normalise_column_name(column_name):
            return name
    hint = f"It has {format_list(names, 20)}." if names else "Only a target that is a table has columns."
    raise UnknownMetadataColumnError(f"The project has no column {column_name!r}. {hint}", column_name=column_name)


def _choose_canonical_spellings(cells: Iterable[str]) -> dict[str, str]:
    """Map each distinct value in `cells` to its most frequent spelling, such as "site a" to "Site A"."""
    spellings_by_normal_form: dict[str, str] = {}
    return {
        cell: spellings_by_normal_form.setdefault(normalise_name(cell), cell)
        for cell, _ in Counter(cells).most_common()
    }
