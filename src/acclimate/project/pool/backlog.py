"""Embed images of the backlog on demand, with the current encoder, and maintain the audit's sampling frame."""

import errno
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.datasets.file_index import FileIndex
from acclimate.encoders.digests import compute_file_digests
from acclimate.errors.datasets import NoReadableImagesError
from acclimate.project.pool import disk
from acclimate.project.pool.backlog_files import find_changed_entries
from acclimate.storage import backlog, items
from acclimate.storage.audits import read_audit_items
from acclimate.storage.backlog import BacklogEntry
from acclimate.storage.database import Connection, Database
from acclimate.storage.embedding_files import append_embeddings
from acclimate.storage.feature_store import FeatureStore
from acclimate.storage.goals import read_goal
from acclimate.storage.item_insertion import insert_items
from acclimate.utils.text import format_count

logger = logging.getLogger(__name__)

# The maximum number of images that are embedded and committed together.
MAX_CHUNK_SIZE = 100_000
# Errors of the file system rather than of the file, as when a network share disconnects. Such a file counts as missing.
_TRANSIENT_REASONS = {os.strerror(code) for code in errno.errorcode if code not in (errno.EACCES, errno.EISDIR)}


def embed_next_entries(database: Database, count: int) -> bool:
    """Embed and store the next `count` pool images that are not embedded yet, and return whether there were any.

    At most `MAX_CHUNK_SIZE` images are embedded in one call.
    """
    return _embed_entries(database, lambda db: backlog.read_waiting_entries(db, min(count, MAX_CHUNK_SIZE)))


def embed_backlog(database: Database, purpose: str) -> None:
    """Embed and store all pool images that are not embedded yet.

    Args:
        database: The project.
        purpose: The reason for the log message, such as "to predict them".
    """
    with database.read_transaction() as db:
        waiting_count = backlog.count_entries(db)["waiting"]
    if not waiting_count:
        return
    logger.info(
        "Embedding the remaining %s of the pool, %s. An interrupted run resumes where it stopped.",
        format_count(waiting_count, "image"),
        purpose,
    )
    while embed_next_entries(database, MAX_CHUNK_SIZE):
        pass


def embed_referenced_entries(database: Database, annotations: Sequence[ImportedAnnotation]) -> None:
    """Embed and store each unembedded pool image that one of `annotations` could refer to, by id, file name or digest.

    The annotations then need to be matched only against embedded items. If every reference is an exact id, the slow
    scan of the files is skipped.
    """
    file_names = {annotation.reference for annotation in annotations if annotation.is_file_name}
    digests = {annotation.digest for annotation in annotations if annotation.digest}
    with database.read_transaction() as db:
        references = {annotation.reference for annotation in annotations}
        unresolved = file_names | {reference for reference in references if items.find_index(db, reference) is None}
        if not (unresolved or digests) or not backlog.count_entries(db).total():
            return
        are_all_waiting_ids = all(_find_waiting_entry(db, reference) for reference in unresolved)
    if are_all_waiting_ids and not digests and not file_names:
        embed_entries_by_id(database, unresolved)
        return
    disk.sync_files(database)
    with database.read_transaction() as db:
        entries = backlog.read_waiting_entries(db)
        root = backlog.read_backlog_root(db, database.directory)
    waiting_ids = {entry.id for entry in entries}
    selected_ids = unresolved & waiting_ids
    if inexact_names := (unresolved - waiting_ids) | file_names:
        file_index = FileIndex(waiting_ids)
        selected_ids |= {match.item_id for name in inexact_names for match in file_index.find_matches(name)}
    if digests:
        paths = [root.get_image_file(entry.id, entry.file_name).path for entry in entries]
        entry_digests = compute_file_digests(paths, use_cache=True).digests
        selected_ids |= {entry.id for entry, digest in zip(entries, entry_digests, strict=True) if digest in digests}
    embed_entries_by_id(database, selected_ids)


def embed_entries_by_id(database: Database, item_ids: Iterable[str]) -> None:
    """Embed and store the pool images among `item_ids` that are not embedded yet. Other ids are ignored."""
    for chunk in batched(sorted(set(item_ids)), MAX_CHUNK_SIZE, strict=False):
        _embed_entries(database, partial(_read_waiting_entries_by_id, item_ids=chunk))


def embed_without_storing(
    database: Database, feature_store: FeatureStore, entries: list[BacklogEntry]
) -> EmbeddedDataset:
    """Embed the backlog images `entries` with the encoder of `feature_store`, and return them without storing them.

    Raises:
        MissingImagesError: The target's directories no longer exist.
        NoReadableImagesError: None of the entries can be read.
    """
    disk.check_roots_exist(database, "target")
    with database.read_transaction() as db:
        dataset = backlog.create_dataset(entries, backlog.read_backlog_root(db, database.directory))
    return feature_store.embed_dataset(dataset, feature_store.load_embeddings("target").shape[1])


def append_items(
    db: Connection, database: Database, feature_store: FeatureStore, embedded: EmbeddedDataset, id_prefix: str = ""
) -> None:
    """Append embedded items to the `target` table, and their embeddings to the target's embedding file.

    An item that was in the backlog of unembedded images leaves it, and keeps its position in the random order.

    Args:
        db: A write transaction on `database`.
        database: The project.
        feature_store: The current store, whose encoder computed the embeddings.
        embedded: The items.
        id_prefix: A prefix for their ids.
    """
    first_index = items.count_items(db, "target")
    insert_items(db, database.directory, "target", embedded, id_prefix)
    backlog.transfer_positions(db, first_index)
    append_embeddings(feature_store.get_embedding_file("target"), first_index, embedded.embeddings)


def extend_frame(db: Connection, position_limit: int | None = None) -> None:
    """Extend the audit's sampling frame, a prefix of the target's random order, up to the first image to be embedded.

    The frame does not grow past `position_limit`, and never shrinks. A target that was embedded at once has no frame.
    """
    sampling = backlog.read_sampling(db)
    if not sampling.original_count:
        return
    next_entries = backlog.read_waiting_entries(db, 1)
    frame_size = next_entries[0].position if next_entries else sampling.original_count
    if position_limit is not None:
        frame_size = min(frame_size, position_limit)
    frame_size = max(frame_size, sampling.frame_size)
    row_count = items.count_items(db, "target")
    backlog.write_sampling(db, replace(sampling, frame_size=frame_size, frame_row_count=row_count))


def extend_frame_for_goal(db: Connection) -> None:
    """Extend the audit's sampling frame over newly embedded images, if there is a recall goal and no audit yet.

    The goal's threshold is fitted on the labelled items inside the frame, so a larger frame gives it more labels.
    """
    goal = read_goal(db)
    if goal and goal.catch and not read_audit_items(db):
        extend_frame(db)


def complete_frame(database: Database) -> None:
    """Embed the unembedded images inside the audit's sampling frame, and make them eligible for the audit.

    The frame is a prefix of the target's random order. These images were missing when it was extended past their
    positions, and are present again.
    """
    with database.read_transaction() as db:
        remaining_count = backlog.count_entries_in_frame(db, "waiting")
    while remaining_count > 0 and embed_next_entries(database, remaining_count):
        remaining_count -= MAX_CHUNK_SIZE
    with database.write_transaction() as db:
        sampling = backlog.read_sampling(db)
        if sampling.original_count:
            backlog.write_sampling(db, replace(sampling, frame_row_count=items.count_items(db, "target")))


def _find_waiting_entry(db: Connection, item_id: str) -> BacklogEntry | None:
    """Return the backlog entry of `item_id` if that image awaits embedding (is not missing or unreadable), or None."""
    entry = backlog.find_entry(db, item_id)
    return entry if entry and entry.state == "waiting" else None


def _read_waiting_entries_by_id(db: Connection, item_ids: Iterable[str]) -> list[BacklogEntry]:
    """Return the backlog entries of those `item_ids` that await embedding, in embedding order."""
    return sorted(filter(None, (_find_waiting_entry(db, item_id) for item_id in item_ids)))


def _embed_entries(database: Database, read_entries: Callable[[Connection], list[BacklogEntry]]) -> bool:
    """Embed and store the backlog images that `read_entries` returns, and return whether there were any.

    Images that cannot be read are marked as missing or unreadable.

    No lock is held during the embedding. If another process changes the encoder meanwhile, the embedding is repeated.
    """
    with database.read_transaction() as db:
        entries = read_entries(db)
        if not entries:
            return False
        changed_entries = find_changed_entries(backlog.read_backlog_root(db, database.directory), entries)
    database.check_writable()
    if changed_entries:
        disk.sync_files(database)
        disk.check_any_image_present(database)
    while True:
        with database.read_transaction() as db:
            entries = read_entries(db)
            feature_store = FeatureStore.open_current(db, database.directory)
        embedded = None
        failure_reasons: Mapping[str, str] = {}
        if entries:
            try:
                embedded = embed_without_storing(database, feature_store, entries)
                failure_reasons = embedded.unreadable
            except NoReadableImagesError as error:
                failure_reasons = error.reasons
        with database.write_transaction() as db:
            if FeatureStore.open_current(db, database.directory) != feature_store:
                continue
            # Another process may have embedded or renamed some of the entries.
            unchanged = {entry.id: entry for entry in entries if backlog.find_entry(db, entry.id) == entry}
            _record_failures(db, unchanged, failure_reasons)
            if embedded:
                indices = [index for index, item_id in enumerate(embedded.dataset.ids) if item_id in unchanged]
                if indices:
                    append_items(db, database, feature_store, embedded.select_items(indices))
            return True


def _record_failures(db: Connection, entries_by_id: Mapping[str, BacklogEntry], reasons: Mapping[str, str]) -> None:
    """Mark each backlog entry whose embedding failed as "missing" after a transient error, or else as "unreadable".

    `reasons` maps item ids to error texts. An id that is not in `entries_by_id` is ignored.
    """
    failed_entries = []
    for item_id, reason in reasons.items():
        if item_id not in entries_by_id:
            continue
        if reason in _TRANSIENT_REASONS:
            failed_entries.append(entries_by_id[item_id]._replace(state="missing"))
        else:
            failed_entries.append(entries_by_id[item_id]._replace(state="unreadable", reason=reason))
    backlog.write_entries(db, failed_entries)
