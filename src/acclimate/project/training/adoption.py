"""Replace a project's encoder: lock the project, write a new feature store, and activate it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from acclimate.core.model import Model
from acclimate.core.seeds import SYNTHESIS_STREAM
from acclimate.core.task import Task
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.finetune import BackboneLockedError
from acclimate.learners.distillation import synthesise_source
from acclimate.numerics.arrays import Floats
from acclimate.project.pool import disk
from acclimate.project.training.image_task import ImageTask
from acclimate.project.training.store_activation import activate_feature_store
from acclimate.storage.database import Connection, Database
from acclimate.storage.feature_store import BACKBONE_FILE, FeatureStore, TuningRecord, add_tuning, retire_items
from acclimate.utils.files import make_temporary_path

LOCK_FILE = ".tuning.lock"


@contextmanager
def acquire_backbone_lock(database: Database, is_main_process: bool = True) -> Iterator[None]:
    """Hold the file lock that excludes other backbone changes during the block, and first record changed image files.

    Args:
        database: The project.
        is_main_process: Under torchrun, only the main process takes the lock.

    Raises:
        BackboneLockedError: If another process holds the lock.
    """
    lock = FileLock(database.directory / LOCK_FILE, timeout=0)
    try:
        with lock if is_main_process else nullcontext():
            for domain in ("target", "source"):
                disk.check_roots_exist(database, domain)
                disk.sync_files(database, domain)
            yield
    except Timeout as error:
        if error.lock_file != lock.lock_file:
            raise
        raise BackboneLockedError(
            f"{database.directory} is already being fine-tuned, by another process or by the labelling page.",
            path=database.directory,
        ) from error


def adopt_encoder(image_task: ImageTask, encoder: Encoder, embedded_task: Task, model: Model) -> EncoderSpec:
    """Store `encoder` and its embeddings, make it the project's encoder, and return its spec.

    Pool items without an image cannot be embedded again, so they are marked as "retired".

    Args:
        image_task: The items of the project that have images.
        encoder: The new encoder.
        embedded_task: `image_task.task` with the embeddings of `encoder`.
        model: A model on those embeddings, from which the source items without an image are synthesised.

    Raises:
        ConcurrentChangeError: If another process has changed the encoder since `image_task` was loaded.
    """
    state = image_task.state
    pool_indices = image_task.pool_indices
    all_pool_indices = np.arange(len(state.task.pool))
    spec, feature_store = _create_feature_store(state.database.directory, encoder)
    feature_store.write_embeddings("source", _build_source_embeddings(image_task, embedded_task, model))
    # An item without an image cannot be embedded. Its row repeats a neighbour's, and is never used.
    rows = pool_indices.searchsorted(all_pool_indices).clip(max=len(pool_indices) - 1)
    feature_store.write_embeddings("target", embedded_task.pool[rows])
    record = TuningRecord(
        encoder_spec=spec,
        finetune_indices=pool_indices[embedded_task.finetune_indices].tolist(),
        has_synthetic_source=len(image_task.source_indices) != state.real_source_count,
    )

    def record_change(db: Connection) -> None:
        """Mark the pool items without an image as having no embedding, and record the new encoder as current."""
        retire_items(db, np.delete(all_pool_indices, pool_indices).tolist())
        add_tuning(db, record)

    activate_feature_store(state.database, state.feature_store, feature_store, record_change)
    return spec


def _create_feature_store(project_directory: Path, encoder: Encoder) -> tuple[EncoderSpec, FeatureStore]:
    """Save `encoder` in a new feature store named after its weights' digest, and return its spec and the store."""
    from acclimate.encoders.loading import save_encoder

    temporary_path = make_temporary_path(project_directory / BACKBONE_FILE)
    spec = save_encoder(encoder, temporary_path)
    feature_store = FeatureStore.open_tuned(project_directory, spec)
    feature_store.directory.mkdir(exist_ok=True)
    temporary_path.replace(feature_store.backbone_file)
    return spec, feature_store


def _build_source_embeddings(image_task: ImageTask, embedded_task: Task, model: Model) -> Floats:
    """Return the new encoder's embedding of every source item of the project.

    Items with an image take theirs from `embedded_task`. For the others, embeddings are synthesised from `model`.
    """
    state = image_task.state
    source_labels = state.task.source_labels
    embeddings = np.empty((len(source_labels), embedded_task.pool.shape[1]), np.float32)
    embeddings[image_task.source_indices] = embedded_task.source[: len(image_task.source_indices)]
    missing_indices = np.delete(np.arange(len(source_labels)), image_task.source_indices)
    if len(missing_indices):
        rng = np.random.default_rng([state.seed, SYNTHESIS_STREAM])
        embeddings[missing_indices] = synthesise_source(model, embedded_task.pool, source_labels[missing_indices], rng)
    return embeddings
