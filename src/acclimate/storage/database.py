"""The project's SQLite database: its format version and its transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote

from acclimate.errors import Remedy
from acclimate.errors.project import NotAProjectError, ProjectDatabaseError, ProjectFormatError, ReadOnlyError
from acclimate.storage.migrations import FORMAT_VERSION, MIGRATIONS, migrate_database, read_version
from acclimate.utils.files import get_file_stamp

DATABASE_FILE_NAME = "project.sqlite"
_LOCK_TIMEOUT_SECONDS = 60

Connection = sqlite3.Connection


class _MemoryCopy(NamedTuple):
    """A read-only project's serialised database with its unsaved changes, and the stamp of the file it came from."""

    file_stamp: str
    content: bytes


class Database:
    """An open project. Each transaction has its own connection, so threads and processes can share a project.

    Opening a project of an earlier format migrates it.

    Attributes:
        directory: The absolute path of the project directory.

    Raises:
        NotAProjectError: `directory` has no database.
        ProjectFormatError: The project's format version is not supported.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._path = self.directory / DATABASE_FILE_NAME
        self._memory_copy: _MemoryCopy | None = None
        if not self._path.is_file():
            raise NotAProjectError(
                f"{directory} is not a project: it has no {DATABASE_FILE_NAME}.",
                path=directory,
                remedy=Remedy("create one", "create", {"folder": str(directory), "source": ..., "target": ...}),
            )
        self._reload()

    @classmethod
    def create(cls, directory: Path) -> Database:
        """Create a database with empty tables in the existing `directory`, and open it."""
        schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
        try:
            with closing(sqlite3.connect(directory / DATABASE_FILE_NAME)) as db:
                db.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        except sqlite3.DatabaseError as error:
            message = f"A project cannot be written in {directory.parent}: {error}."
            raise ProjectDatabaseError(message, path=directory.parent) from error
        return cls(directory)

    def read_transaction(self) -> AbstractContextManager[Connection]:
        """Return a context manager that yields a connection with a consistent view of the database.

        A read-only project may have an in-memory copy with the changes of `cache_transaction`. That copy is read
        instead of the file, unless the file has changed since the copy was made.
        """
        if self._memory_copy and self._memory_copy.file_stamp != get_file_stamp(self._path):
            self._reload()
        return self._open_transaction("BEGIN", self._memory_copy.content if self._memory_copy else None)

    def write_transaction(self) -> AbstractContextManager[Connection]:
        """Return a context manager that holds the write lock, and commits to disk unless its block raises.

        Raises:
            ReadOnlyError: The block writes to a read-only project.
        """
        return self._open_transaction("BEGIN IMMEDIATE")

    @contextmanager
    def cache_transaction(self) -> Iterator[Connection]:
        """Open a write transaction for data that can be recomputed.

        A read-only project keeps the changes in memory, where later read transactions see them.
        """
        if self.is_writable():
            with self.write_transaction() as db:
                yield db
            return
        file_stamp = get_file_stamp(self._path)
        with self.read_transaction() as db:
            content = db.serialize()
        with self._open_transaction("BEGIN", content) as db:
            yield db
            db.commit()
            self._memory_copy = _MemoryCopy(file_stamp, db.serialize())

    def check_writable(self) -> None:
        """Check that the database is writable, by making a write and rolling it back.

        Permission bits reflect neither ACLs nor a network share's rights. After a successful write, any in-memory copy
        from when the project was read-only is discarded.

        Raises:
            ReadOnlyError: The write failed.
        """
        with self.write_transaction() as db:
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            db.rollback()
        if self._memory_copy:
            self._reload()

    def is_writable(self) -> bool:
        """Return whether the database accepts a test write, which is rolled back."""
        try:
            self.check_writable()
        except ReadOnlyError:
            return False
        return True

    def _reload(self) -> None:
        """Discard any in-memory copy of the database, and migrate the database if it has an earlier format.

        A read-only project is migrated in memory. An unsupported format raises `ProjectFormatError`.
        """
        self._memory_copy = None
        with self.read_transaction() as db:
            version = read_version(db)
        if version in MIGRATIONS:
            with self.cache_transaction() as db:
                migrate_database(db)
        elif version != FORMAT_VERSION:
            message = (
                f"{self.directory} has project format {version}, and this release reads formats up to {FORMAT_VERSION}."
            )
            if version > FORMAT_VERSION:
                message += " Upgrade Acclimate."
            raise ProjectFormatError(message, path=self.directory, version=version)

    @contextmanager
    def _open_transaction(self, begin_statement: str, content: bytes | None = None) -> Iterator[Connection]:
        """Yield a new connection on which `begin_statement` has run, and commit unless the block raises.

        The connection is to the database file, or to an in-memory copy of the serialised database `content` if that is
        given. SQLite's errors are converted to `ReadOnlyError` or `ProjectDatabaseError`.
        """
        try:
            uri = ":memory:" if content else make_database_uri(self._path)
            with closing(sqlite3.connect(uri, uri=True, timeout=_LOCK_TIMEOUT_SECONDS)) as db, db:
                if content:
                    db.deserialize(content)
                db.execute("PRAGMA foreign_keys = ON")
                db.execute("PRAGMA trusted_schema = OFF")  # The project may come from someone else.
                db.execute(begin_statement)
                yield db
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_READONLY", "SQLITE_READONLY_DIRECTORY"):
                message = f"{self.directory} is read-only. Work on a copy of it, or obtain write permission."
                raise ReadOnlyError(message, path=self.directory) from error
            raise ProjectDatabaseError(f"{self._path}: {error}.", path=self._path) from error


def make_database_uri(path: PurePath) -> str:
    """Return the SQLite URI of the existing database at `path`.

    Separators are escaped too, because `as_uri` makes a UNC path's server the URI's authority, which SQLite rejects.
    """
    # With mode=rw, opening a deleted database fails instead of creating an empty one.
    return f"file:{quote(os.fsencode(path), safe='')}?mode=rw"
