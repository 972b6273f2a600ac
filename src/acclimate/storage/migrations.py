"""The migrations from each project format to the next. Together they must produce the schema in schema.sql."""

import sqlite3
from collections.abc import Callable

from acclimate.storage.format_4_repair import repair_sampled_start

# SQL statements and functions, by the format that they migrate from. Never edit a released migration: add another.
MIGRATIONS: dict[int, list[str | Callable[[sqlite3.Connection], None]]] = {
    1: [
        """CREATE TABLE backbones (
            id INTEGER PRIMARY KEY, embedding TEXT NOT NULL, tuned_on TEXT NOT NULL, synthetic_source INTEGER NOT NULL
        )""",
        """INSERT INTO backbones (embedding, tuned_on, synthetic_source)
        SELECT json, (SELECT json FROM settings WHERE name = 'tuned_on'),
            EXISTS (SELECT 1 FROM settings WHERE name = 'source_made_up' AND json = 'true')
        FROM settings WHERE name = 'tuned' AND json != 'null'""",
        "DELETE FROM settings WHERE name IN ('tuned', 'tuned_on', 'source_made_up')",
        "UPDATE settings SET name = 'synthetic_rows' WHERE name = 'stand_ins'",
        """CREATE TABLE item_metadata (
            item INTEGER NOT NULL REFERENCES target, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name, item)
        ) WITHOUT ROWID""",
    ],
    2: ["ALTER TABLE source ADD COLUMN file TEXT", "ALTER TABLE target ADD COLUMN file TEXT"],
    3: [
        "ALTER TABLE target ADD COLUMN position INTEGER",
        "ALTER TABLE target ADD COLUMN listed INTEGER",
        """CREATE TABLE backlog (
            position INTEGER PRIMARY KEY, listed INTEGER NOT NULL, id TEXT NOT NULL, file TEXT, group_name TEXT,
            cells TEXT
        )""",
        "CREATE TABLE copies (item INTEGER PRIMARY KEY REFERENCES target)",
        """INSERT INTO copies SELECT row FROM target
        WHERE digest IN (SELECT digest FROM target GROUP BY digest HAVING count(*) > 1)""",
    ],
    4: [
        "ALTER TABLE backlog ADD COLUMN stamp TEXT",
        """ALTER TABLE backlog ADD COLUMN
        state TEXT NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'missing', 'unreadable'))""",
        "ALTER TABLE backlog ADD COLUMN reason TEXT",
        repair_sampled_start,
        "CREATE UNIQUE INDEX backlog_by_id ON backlog (id)",
        "CREATE INDEX absent_backlog ON backlog (state) WHERE state != 'waiting'",
        "ALTER TABLE roots ADD COLUMN window_low INTEGER",
        "ALTER TABLE roots ADD COLUMN window_high INTEGER",
        "UPDATE roots SET window_low = 0, window_high = 1 << bits WHERE bits IS NOT NULL",
        "ALTER TABLE roots DROP COLUMN bits",
        """INSERT INTO settings SELECT 'window', json_array(window_low, window_high) FROM roots
        WHERE window_low IS NOT NULL ORDER BY domain DESC, id LIMIT 1""",
    ],
}
FORMAT_VERSION = max(MIGRATIONS) + 1


def read_version(db: sqlite3.Connection) -> int:
    """Return the project format version of a database."""
    return db.execute("PRAGMA user_version").fetchone()[0]


def migrate_database(db: sqlite3.Connection) -> None:
    """Migrate to `FORMAT_VERSION` within the caller's transaction, so that a crash leaves the old format intact."""
    # The version is read inside the transaction, because another process may have migrated the project meanwhile.
    for version in range(read_version(db), FORMAT_VERSION):
        for step in MIGRATIONS[version]:
            if isinstance(step, str):
                db.execute(step)
            else:
                step(db)
        db.execute(f"PRAGMA user_version = {version + 1}")
