"""Fixtures for the storage tests."""

import pytest

from acclimate.storage.classes import add_class
from acclimate.storage.database import Database


@pytest.fixture
def db(tmp_path):
    """Yield a write transaction on a database with the classes ant, bee and cat, and five target items."""
    with Database.create(tmp_path).write_transaction() as connection:
        for name in ("ant", "bee", "cat"):
            add_class(connection, name)
        rows = [(index, f"item-{index}", f"digest-{index}") for index in range(5)]
        connection.executemany("INSERT INTO target (row, id, digest) VALUES (?, ?, ?)", rows)
        yield connection
