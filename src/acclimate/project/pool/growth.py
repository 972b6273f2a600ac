"""Add new target items to an existing project."""

import logging
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.dataset import Dataset, choose_id_prefix
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.datasets.windows import apply_window, fit_windows
from acclimate.errors.datasets import NoReadableImagesError
from acclimate.errors.project import ConcurrentChangeError
from acclimate.project.pool import disk
from acclimate.project.pool.backlog import append_items, embed_entries_by_id
from acclimate.project.pool.repair import repair_pool
from acclimate.storage import backlog, items
from acclimate.storage.backlog import BacklogEntry
from acclimate.storage.config import read_config, update_config
from acclimate.storage.database import Connection, Database
from acclimate.storage.feature_store import FeatureStore
from acclimate.storage.file_states import release_id
from acclimate.storage.item_insertion import copy_temporary_images, record_unreadable_files

logger = logging.getLogger(__name__)


def add_target(database: Database, dataset: Dataset, may_fit_window: bool = False) -> list[str]:
    """Embed the items of `dataset` that the pool lacks, and add them to it. An edited file is a new item.

    First, the project follows images that have moved to the data set's directory, and repairs damaged embeddings.

    Args:
        database: The project.
        dataset: The data to add.
        may_fit_window: Whether 16-bit images may get their own intensity window if the project's does not suit them.

    Returns:
        The ids of the new items.

    Raises:
        NoReadableImagesError: No image of `dataset` can be read.
        ConcurrentChangeError: Another process changed the encoder meanwhile.
    """
    database.check_writable()
    if dataset.root and not dataset.temporary_directory:
        disk.relocate_roots(database, "target", dataset.root)
    disk.sync_files(database)
    repair_pool(database, dataset)
    with database.read_transaction() as db:
        config = read_config(db)
        feature_store = FeatureStore.open_current(db, database.directory)
        backlog_entries = _read_existing_entries(db)
        known_paths = _read_known_paths(db, database.directory, backlog_entries)
    dataset = _apply_group_column(dataset, config.group_column)
    total_count = len(dataset.ids)
    if dataset.root:
        new_indices = [index for index, path in enumerate(dataset.get_paths()) if path not in known_paths]
        if not new_indices:
            return []
        dataset = dataset.select_items(new_indices)
        if may_fit_window or not config.window:
            (dataset,) = fit_windows([dataset], config.window)
        else:
            dataset = apply_window(dataset, config.window)
    if backlog_entries:
        # A backlog entry has no digest, so one with a colliding id is embedded to learn whether it is the same image.
        embed_entries_by_id(database, dataset.ids)
    try:
        embedded = feature_store.embed_dataset(dataset, feature_store.load_embeddings("target").shape[1])
    except NoReadableImagesError as error:
        if len(dataset.ids) == total_count:
            raise
        # The data set's other images are already in the pool, so this is not a failure.
        with database.write_transaction() as db:
            record_unreadable_files(db, "target", error.reasons)
        return []
    with database.write_transaction() as db:
        if FeatureStore.open_current(db, database.directory) != feature_store:
            raise ConcurrentChangeError(
                f"The backbone of {database.directory} changed while the images were being embedded. Add them again.",
                path=database.directory,
            )
        return _store_new_items(db, database, feature_store, embedded)


def _read_existing_entries(db: Connection) -> list[BacklogEntry]:
    """Return the backlog entries (unembedded target images) whose files are not recorded as missing."""
    return [entry for entry in backlog.read_entries(db) if entry.state != "missing"]


def _read_known_paths(db: Connection, project_directory: Path, backlog_entries: list[BacklogEntry]) -> set[Path]:
    """Return the paths of the images already in the pool: present embedded ones, and unembedded `backlog_entries`."""
    paths = {file.path for file in items.read_image_files(db, project_directory, "target") if file}
    if backlog_entries:
        root = backlog.read_backlog_root(db, project_directory)
        paths.update(backlog.create_dataset(backlog_entries, root).get_paths())
    return paths


def _apply_group_column(dataset: Dataset, group_column: str | None) -> Dataset:
    """Return `dataset` with its items grouped by the project's `group_column`, such as a patient id.

    It is returned unchanged if `group_column` is None, or if it has its own group column or lacks that column. A
    warning is logged if the lack of the column leaves it without groups.
    """
    if not group_column or dataset.group_column:
        return dataset
    if dataset.find_column(group_column):
        return dataset.group_by_column(group_column)
    if not dataset.groups:
        logger.warning("%s has no column %r, so any new items belong to no group.", dataset.location, group_column)
    return dataset


def _store_new_items(
    db: Connection, database: Database, feature_store: FeatureStore, embedded: EmbeddedDataset
) -> list[str]:
    """Append the items of `embedded` that the pool lacks, and return their ids.

    The ids get a prefix if they would collide with those of present items. An absent item with the same id is renamed.
    """
    new_indices = _find_new_indices(db, embedded)
    if not new_indices:
        return []
    embedded = copy_temporary_images(embedded.select_items(new_indices), database.directory)
    used_ids = items.read_present_digests(db, "target").keys() | {entry.id for entry in _read_existing_entries(db)}
    id_prefix = choose_id_prefix(embedded.dataset, used_ids)
    new_ids = [id_prefix + item_id for item_id in embedded.dataset.ids]
    sampling = backlog.read_sampling(db)
    has_backlog = sampling.original_count > 0
    # In the backlog's own root, an item with the id of a missing entry is that image, and takes over its position.
    is_other_root = has_backlog and embedded.dataset.root != backlog.read_backlog_root(db, database.directory).path
    for item_id in new_ids:
        previous_owner = items.find_index(db, item_id)
        if previous_owner is not None:
            release_id(db, "target", previous_owner, item_id)
        if is_other_root:
            backlog.release_entry_id(db, item_id)
    append_items(db, database, feature_store, embedded, id_prefix)
    update_config(db, window=read_config(db).window or embedded.dataset.window)
    if has_backlog:
        backlog.write_sampling(db, replace(sampling, base_row_count=items.count_items(db, "target")))
    return new_ids


def _find_new_indices(db: Connection, embedded: EmbeddedDataset) -> list[int]:
    """Return the indices in `embedded` of the items that the pool does not have under the same name and digest.

    A name matches with or without the id's first component, so that a copy of a directory adds nothing.
    """
    known_items = set()
    for item_id, digest in items.read_present_digests(db, "target").items():
        known_items.add((item_id, digest))
        known_items.add((item_id.partition("/")[2], digest))
    candidates = zip(embedded.dataset.ids, embedded.digests, strict=True)
    return [index for index, candidate in enumerate(candidates) if candidate not in known_items]
