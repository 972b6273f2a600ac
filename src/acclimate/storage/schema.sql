-- docs/reference/project-format.md describes these tables.

CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);

-- A merged class or a former name is kept as a row whose `merged_into` is the current class.
CREATE TABLE classes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    merged_into INTEGER REFERENCES classes
);
CREATE UNIQUE INDEX current_class_names ON classes (name) WHERE merged_into IS NULL;

-- A directory of images. `ways` is a JSON list of its paths, of which the first that exists is used.
-- An item's relative path is its id without `prefix`.
-- 16-bit values are mapped from black at `window_low` to white at `window_high`.
CREATE TABLE roots (
    id INTEGER PRIMARY KEY, domain TEXT NOT NULL, ways TEXT NOT NULL, prefix TEXT NOT NULL,
    window_low INTEGER, window_high INTEGER
);

-- `row` is the item's row in source.npy or target.npy. `digest` is the SHA-256 of its file or embedding.
-- `stamp` is the size and times of the file that was last seen under its name.
-- `file` is its path relative to the root, if that differs from its id.
-- `position` and `listed` are as in the backlog, if the project started on a sample.
CREATE TABLE source (
    row INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    digest TEXT NOT NULL,
    group_name TEXT,
    root INTEGER REFERENCES roots,
    stamp TEXT,
    state TEXT NOT NULL DEFAULT 'present',
    class INTEGER REFERENCES classes,
    file TEXT
);
CREATE INDEX source_by_class ON source (class);
CREATE TABLE target (
    row INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    digest TEXT NOT NULL,
    group_name TEXT,
    root INTEGER REFERENCES roots,
    stamp TEXT,
    state TEXT NOT NULL DEFAULT 'present' CHECK (state IN ('present', 'missing', 'changed', 'retired')),
    file TEXT,
    position INTEGER,
    listed INTEGER
);
CREATE INDEX target_by_digest ON target (digest) WHERE root IS NOT NULL;
CREATE INDEX absent_target ON target (state) WHERE state != 'present';
CREATE INDEX grouped_target ON target (group_name) WHERE group_name IS NOT NULL;
-- The target items whose digest is not unique.
CREATE TABLE copies (item INTEGER PRIMARY KEY REFERENCES target);
-- Images of the first root that are not embedded yet, by their index in a random order and in the user's data.
-- `stamp` is the size, times and inode of the file when it was last seen. `reason` says why it is unreadable.
CREATE TABLE backlog (
    position INTEGER PRIMARY KEY, listed INTEGER NOT NULL, id TEXT NOT NULL, file TEXT, group_name TEXT, cells TEXT,
    stamp TEXT,
    state TEXT NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'missing', 'unreadable')),
    reason TEXT
);
CREATE UNIQUE INDEX backlog_by_id ON backlog (id);
CREATE INDEX absent_backlog ON backlog (state) WHERE state != 'waiting';
CREATE TABLE former_ids (id TEXT PRIMARY KEY, item INTEGER NOT NULL REFERENCES target);
CREATE TABLE unreadable (domain TEXT NOT NULL, id TEXT NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (domain, id));

-- The annotations of one action: a key press, a confirmed grid or an import. `undo_token` undoes them together.
CREATE TABLE submissions (
    id INTEGER PRIMARY KEY,
    made_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    undone_at TEXT,
    undo_token TEXT UNIQUE
);

-- The digest of each file when it was last imported.
CREATE TABLE imports (path TEXT PRIMARY KEY, digest TEXT NOT NULL);

-- The annotations, which are never deleted. One is active (`stands`) until it is replaced or its submission is undone.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions,
    item INTEGER NOT NULL REFERENCES target,
    kind TEXT NOT NULL CHECK (kind IN ('label', 'none', 'skip')),
    class INTEGER REFERENCES classes CHECK ((class IS NOT NULL) = (kind = 'label')),
    author TEXT NOT NULL,
    replaced_by INTEGER REFERENCES submissions
);
CREATE INDEX answers_by_item ON answers (item);

CREATE VIEW history AS
SELECT answers.id, submission, item, kind, coalesce(merged_into, class) AS class, author, made_at,
    replaced_by IS NULL AND undone_at IS NULL AS stands
FROM answers
JOIN submissions ON submissions.id = submission
LEFT JOIN classes ON classes.id = class;

CREATE TABLE batches (round INTEGER PRIMARY KEY, strategy TEXT NOT NULL);
CREATE TABLE batch_items (
    position INTEGER PRIMARY KEY,
    round INTEGER NOT NULL REFERENCES batches,
    item INTEGER NOT NULL UNIQUE REFERENCES target
);

-- The audit sample, and the stratum of every item that it could have drawn.
CREATE TABLE audit_items (position INTEGER PRIMARY KEY, item INTEGER NOT NULL UNIQUE REFERENCES target);
CREATE TABLE strata (id INTEGER PRIMARY KEY, items BLOB NOT NULL);

-- The class id that each model predicted for each item, by the number of batches selected before it was trained.
CREATE TABLE trainings (round INTEGER PRIMARY KEY, labels INTEGER NOT NULL, predictions BLOB NOT NULL);

-- Leases: the browser tab that is showing an item, until `expires` (Unix time).
CREATE TABLE claims (item INTEGER PRIMARY KEY REFERENCES target, tab TEXT NOT NULL, expires REAL NOT NULL);

-- The latest fine-tuned backbones, oldest first. The last is in use. `embedding` and `tuned_on` are JSON.
CREATE TABLE backbones (
    id INTEGER PRIMARY KEY, embedding TEXT NOT NULL, tuned_on TEXT NOT NULL, synthetic_source INTEGER NOT NULL
);

-- Metadata of target items, such as the site, with one row for each cell.
CREATE TABLE item_metadata (
    item INTEGER NOT NULL REFERENCES target, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name, item)
) WITHOUT ROWID;
