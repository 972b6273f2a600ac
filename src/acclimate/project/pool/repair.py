"""Rebuild a pool's embedding file that does not match its database, as in a copy made while items were being added."""

import logging

import numpy as np

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.embedding import compute_embedding_digest, wrap_precomputed_embeddings
from acclimate.errors import Remedy
from acclimate.errors.project import ConcurrentChangeError, IncompleteRepairError
from acclimate.numerics.arrays import Floats
from acclimate.project.pool import disk
from acclimate.storage import items
from acclimate.storage.database import Database
from acclimate.storage.embedding_files import salvage_embeddings
from acclimate.storage.feature_store import FeatureStore, list_embedded_indices, retire_items
from acclimate.storage.items import StoredItem
from acclimate.storage.models import delete_model
from acclimate.utils.text import format_count

logger = logging.getLogger(__name__)


def repair_pool(database: Database, dataset: Dataset) -> None:
    """Rebuild the target's embedding file if it is damaged. Items whose images are absent are excluded from the pool.

    Any row of the damaged file may have shifted, so images are embedded again, and precomputed embeddings are matched
    to their items by digest.

    Args:
        database: The project.
        dataset: The data that the user is adding, which may hold some of the lost precomputed embeddings.

    Raises:
        IncompleteRepairError: A precomputed embedding is still missing, or no image can be read.
        ConcurrentChangeError: Another process changed the encoder or repaired the file meanwhile.
    """
    with database.read_transaction() as db:
        feature_store = FeatureStore.open_current(db, database.directory)
        embedding_dim = feature_store.load_embeddings("source").shape[1]
        if feature_store.has_valid_embeddings("target"):
            return
        row_count = items.count_items(db, "target")
        pool_items = items.read_items(db, database.directory, list_embedded_indices(db))
        image_files = items.read_image_files(db, database.directory, "target")
    disk.check_roots_exist(database, "target")

    can_embed = feature_store.encoder_spec is not None
    precomputed_items = [item for item in pool_items if not (can_embed and item.file)]
    recovered = _recover_precomputed_embeddings(database, feature_store, precomputed_items, dataset)
    present_files = {index: file for index, file in enumerate(image_files) if file}
    if can_embed and present_files:
        recovered |= feature_store.embed_items(present_files)
    file = feature_store.get_embedding_file("target")
    if not recovered:
        raise IncompleteRepairError(
            f"None of the images of {database.directory} can be read. Restore them, and add them again.",
            path=file,
            missing_ids=[item.id for item in pool_items],
        )

    # The row of a retired item is never used. It repeats another row, so that it has a valid norm.
    placeholder = next(iter(recovered.values()))
    embeddings = np.empty((row_count, embedding_dim), np.float32)
    for index in range(row_count):
        embeddings[index] = recovered.get(index, placeholder)
    lost_indices = [item.item_index for item in pool_items if item.item_index not in recovered]
    _commit_repair(database, feature_store, embeddings, lost_indices)
    logger.warning("Rebuilt %s. No label was lost.", file)
    if lost_indices:
        logger.warning(
            "Excluded %s that could not be read. An image that is restored and added again keeps its label.",
            format_count(len(lost_indices), "image"),
        )


def _commit_repair(
    database: Database, feature_store: FeatureStore, embeddings: Floats, lost_indices: list[int]
) -> None:
    """Mark the items at `lost_indices` as having no embedding, delete the model, and write the target `embeddings`.

    The embedding file is written last, because a valid file marks the repair as complete. `ConcurrentChangeError` is
    raised if another process has changed the encoder or repaired the file.
    """
    with database.write_transaction() as db:
        retire_items(db, lost_indices)
    with database.write_transaction() as db:
        has_encoder_changed = FeatureStore.open_current(db, database.directory) != feature_store
        if has_encoder_changed or feature_store.has_valid_embeddings("target"):
            raise ConcurrentChangeError(
                f"{database.directory} changed while its embeddings were being rebuilt. Add the data again.",
                path=database.directory,
            )
        delete_model(feature_store.directory)
        feature_store.write_embeddings("target", embeddings)


def _recover_precomputed_embeddings(
    database: Database, feature_store: FeatureStore, pool_items: list[StoredItem], dataset: Dataset
) -> dict[int, Floats]:
    """Return the embeddings of `pool_items` by item index, matched by digest in the damaged file and in `dataset`.

    If any is still missing, `IncompleteRepairError` is raised. Before that, any progress from `dataset` is saved to the
    damaged file, for the next attempt.
    """
    if not pool_items:
        return {}
    file = feature_store.get_embedding_file("target")
    salvaged = {compute_embedding_digest(embedding): embedding for embedding in salvage_embeddings(file)}
    available = dict(salvaged)
    if dataset.embeddings is not None:
        available.update(zip(wrap_precomputed_embeddings(dataset).digests, dataset.embeddings, strict=True))
    recovered = {item.item_index: available[item.digest] for item in pool_items if item.digest in available}
    missing_ids = [item.id for item in pool_items if item.item_index not in recovered]
    if not missing_ids:
        return recovered
    if any(item.digest in available and item.digest not in salvaged for item in pool_items):
        # The progress is saved for the next attempt. The file has too few rows, so it still counts as damaged.
        with database.write_transaction():
            if not feature_store.has_valid_embeddings("target"):
                feature_store.write_embeddings("target", np.array(list(recovered.values())))
    raise IncompleteRepairError(
        f"{file} still lacks {format_count(len(missing_ids), 'embedding')}, such as that of {missing_ids[0]!r}.",
        path=file,
        missing_ids=missing_ids,
        remedy=Remedy("restore them from the .npz file that holds them", "add", {"target": ...}),
    )
