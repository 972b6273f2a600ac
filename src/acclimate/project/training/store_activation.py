"""Make another feature store the project's current one, atomically."""

from collections.abc import Callable, Mapping

import numpy as np

from acclimate.errors.project import ConcurrentChangeError
from acclimate.numerics.arrays import Floats
from acclimate.project.pool import disk
from acclimate.storage import items
from acclimate.storage.database import Connection, Database
from acclimate.storage.embedding_files import append_embeddings
from acclimate.storage.feature_store import FeatureStore, delete_unused_stores, retire_items


def activate_feature_store(
    database: Database, old_store: FeatureStore, new_store: FeatureStore, record_change: Callable[[Connection], None]
) -> None:
    """Make `new_store` (an encoder with its embeddings) current, after embedding the pool items that it lacks.

    No annotation changes. The directories of stores that are no longer recorded are deleted.

    Embedding runs outside any transaction, so it is repeated for items that other processes add in the meantime.

    Args:
        database: The project.
        old_store: The feature store that is expected to be current.
        new_store: The feature store to activate.
        record_change: Writes the rows that make `new_store` current. It is called in the final transaction.

    Raises:
        ConcurrentChangeError: If `old_store` is no longer current.
    """
    stored_count = len(new_store.load_embeddings("target"))
    processed_count = stored_count
    new_embeddings: dict[int, Floats] = {}
    while True:
        with database.write_transaction() as db:
            if FeatureStore.open_current(db, database.directory) != old_store:
                raise ConcurrentChangeError(
                    f"Another process has changed the backbone of {database.directory}. Try again.",
                    path=database.directory,
                )
            pool_size = items.count_items(db, "target")
            if pool_size <= processed_count:
                _append_new_items(db, new_store, range(stored_count, pool_size), new_embeddings)
                # This truncates the file. Rows from an interrupted `add` would be mistaken for those of later items.
                no_rows = old_store.load_embeddings("target")[:0]
                append_embeddings(old_store.get_embedding_file("target"), pool_size, no_rows)
                record_change(db)
                break
        new_embeddings |= _embed_pool_items(database, new_store, range(processed_count, pool_size))
        processed_count = pool_size
    with database.write_transaction() as db:
        delete_unused_stores(db, database.directory)


def _embed_pool_items(database: Database, store: FeatureStore, indices: range) -> dict[int, Floats]:
    """Return, by index, the embeddings of those pool items at `indices` that have a readable image."""
    with database.read_transaction() as db:
        all_files = items.read_image_files(db, database.directory, "target")
    files = {index: file for index, file in enumerate(all_files) if index in indices and file}
    if not files:
        return {}
    disk.check_roots_exist(database, "target")
    return store.embed_items(files)


def _append_new_items(db: Connection, store: FeatureStore, indices: range, embeddings: Mapping[int, Floats]) -> None:
    """Append the target embedding of each of `indices` to `store`, from the mapping `embeddings`.

    An item that is not in `embeddings` gets a placeholder row, and is marked as "retired" so that the row is not used.
    """
    if not indices:
        return
    # The row of a retired item is never used. It repeats the first row, so that it is a valid embedding.
    placeholder = np.array(store.load_embeddings("target")[0])
    rows = np.array([embeddings.get(index, placeholder) for index in indices])
    append_embeddings(store.get_embedding_file("target"), indices.start, rows)
    retire_items(db, set(indices).difference(embeddings))
