"""Insert embedded items into a project."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, count, repeat
from pathlib import Path

from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.storage.database import Connection
from acclimate.storage.items import count_items
from acclimate.storage.metadata import add_columns
from acclimate.storage.roots import Domain, get_or_add_root


def insert_items(
    db: Connection, project_directory: Path, domain: Domain, embedded: EmbeddedDataset, id_prefix: str = ""
) -> None:
    """Append items to the table of `domain`, and record the files that could not be read.

    Args:
        db: A write transaction. The caller must write the items' embeddings before it commits.
        project_directory: The project's final location, to which image paths are stored as relative.
        domain: The table.
        embedded: The items.
        id_prefix: A prefix for their ids.
    """
    dataset = embedded.dataset
    root_id = None
    if dataset.root:
        root_id = get_or_add_root(db, project_directory, domain, dataset.root, id_prefix, dataset.window)
    stamps: Iterable[str | None] = embedded.file_stamps or repeat(None)
    first_index = count_items(db, domain)
    file_names = dataset.file_names_by_id
    db.executemany(
        f"INSERT INTO {domain} (row, id, digest, group_name, root, stamp, file) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (index, id_prefix + item_id, digest, dataset.groups.get(item_id), root_id, stamp, file_names.get(item_id))
            for index, item_id, digest, stamp in zip(count(first_index), dataset.ids, embedded.digests, stamps)
        ),
    )
    if domain == "target":
        add_columns(db, first_index, dataset.ids, dataset.columns)
        _record_duplicates(db, embedded.digests, first_index)
    db.execute(
        f"DELETE FROM unreadable WHERE domain = ? AND id IN (SELECT id FROM {domain} WHERE state = 'present')",
        (domain,),
    )
    reasons = {**dataset.unreadable, **embedded.unreadable}
    record_unreadable_files(db, domain, {id_prefix + item_id: reason for item_id, reason in reasons.items()})


def _record_duplicates(db: Connection, new_digests: list[str], first_index: int) -> None:
    """Add to the `copies` table each target item, new or existing, that shares one of `new_digests` with another item.

    `new_digests` are the content digests of the new items, whose indices start at `first_index`.
    """
    digest_counts = Counter(new_digests)
    earlier_rows = db.execute("SELECT row, digest FROM target WHERE row < ?", (first_index,))
    earlier_matches = [(index, digest) for index, digest in earlier_rows if digest in digest_counts]
    digest_counts.update(digest for _, digest in earlier_matches)
    candidates = chain(earlier_matches, enumerate(new_digests, first_index))
    duplicates = ((index,) for index, digest in candidates if digest_counts[digest] > 1)
    db.executemany("INSERT OR IGNORE INTO copies VALUES (?)", duplicates)


def record_unreadable_files(db: Connection, domain: Domain, reasons: Mapping[str, str]) -> None:
    """Record why files could not be read. `reasons` is keyed by item id."""
    rows = [(domain, item_id, reason) for item_id, reason in reasons.items()]
    db.executemany("REPLACE INTO unreadable VALUES (?, ?, ?)", rows)


def copy_temporary_images(
    embedded: EmbeddedDataset,
    project_directory: Path,
    staging_directory: Path | None = None,
    extra_file_names: Iterable[str] = (),
) -> EmbeddedDataset:
    """Copy images that came from an archive or from memory into the project.

    Args:
        embedded: The items. If their files are not temporary, they are returned unchanged.
        project_directory: The project's final location.
        staging_directory: Where to write instead, if the project is still being created.
        extra_file_names: Other files to copy, relative to the data set's root.

    Returns:
        The items, with the directory of the copies as their root.
    """
    dataset = embedded.dataset
    if not (dataset.temporary_directory and dataset.root):
        return embedded
    content_digest = hashlib.sha256(repr([dataset.ids, embedded.digests]).encode()).hexdigest()
    directory_name = f"images-{content_digest[:12]}"
    output_directory = (staging_directory or project_directory) / directory_name
    for file_name in chain(dataset.get_file_names(), extra_file_names):
        destination = output_directory / file_name
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(dataset.root / file_name, destination)
    return replace(embedded, dataset=replace(dataset, root=project_directory / directory_name))
