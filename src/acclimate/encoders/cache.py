"""The on-disk cache of embeddings, file digests and other derived values. It can be deleted at any time."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.encoders import CacheError

# Each query takes a file lock, so it looks up many keys at once.
KEYS_PER_QUERY = 500
LOCK_TIMEOUT_SECONDS = 60


class CacheTable(NamedTuple):
    """A table in one of the cache's SQLite files.

    Attributes:
        connection: The open database.
        name: The name of the table.
        column_names: Its columns. The first is the primary key.
    """

    connection: sqlite3.Connection
    name: str
    column_names: list[str]

    def find_rows(self, keys: Iterable[str | bytes]) -> Iterator[tuple]:
        """Yield the rows whose primary key is in `keys`, in any order."""
        for batch in batched(keys, KEYS_PER_QUERY, strict=False):
            placeholders = ",".join("?" * len(batch))
            query = f"SELECT * FROM {self.name} WHERE {self.column_names[0]} IN ({placeholders})"
            yield from self.connection.execute(query, batch).fetchall()

    def upsert_rows(self, rows: Iterable[tuple]) -> None:
        """Insert `rows` in one transaction, replacing the rows that have the same primary keys."""
        placeholders = ",".join("?" * len(self.column_names))
        with self.connection:
            self.connection.executemany(f"REPLACE INTO {self.name} VALUES ({placeholders})", rows)


def get_cache_directory() -> Path:
    """Return the directory in `ACCLIMATE_CACHE`, or else the platform's cache directory for the user."""
    return Path(os.environ.get("ACCLIMATE_CACHE") or user_cache_path("acclimate"))


def get_or_compute(key: str, compute: Callable[[], str]) -> str:
    """Return the text under `key` in the on-disk cache. If there is none, cache and return the result of `compute`."""
    with open_table("files", "answers", ["question", "answer"]) as table:
        if cached_values := dict(table.find_rows([key])):
            return cached_values[key]
        value = compute()
        table.upsert_rows([(key, value)])
    return value


def open_embedding_table(cache_key: str) -> AbstractContextManager[CacheTable]:
    """Return a context manager that opens the cached embeddings of the encoder identified by `cache_key`.

    Each encoder has its own database. A row holds the key of an image, which starts with the digest of its file, and
    its embedding as little-endian float32 bytes.
    """
    key_digest = hashlib.sha256(cache_key.encode()).hexdigest()[:20]
    return open_table(f"embeddings-v{EncoderSpec.VERSION}-{key_digest}", "vectors", ["digest", "vector"])


@contextmanager
def open_table(database_name: str, table_name: str, column_names: list[str]) -> Iterator[CacheTable]:
    """Yield a table of the cache, and create it and its database if they do not exist.

    Args:
        database_name: The stem of the SQLite file in the cache directory.
        table_name: The name of the table.
        column_names: Its columns. The first is the primary key.

    Raises:
        CacheError: If SQLite fails, including within the caller's block.
    """
    path = get_cache_directory() / f"{database_name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            columns = ", ".join(column_names)
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table_name} ({columns}, PRIMARY KEY ({column_names[0]}))")
            yield CacheTable(connection, table_name, column_names)
    except sqlite3.DatabaseError as error:
        raise CacheError(f"The cache {path} failed: {error}. It is safe to delete.", path=path) from error
