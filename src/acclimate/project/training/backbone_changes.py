"""Switch a project to the default backbone, or revert its last change of backbone."""

from dataclasses import replace

import numpy as np

from acclimate import learners
from acclimate.core.task import Task
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.errors.finetune import AlreadyDefaultBackboneError, NothingToRevertError
from acclimate.errors.images import UnreadableImageError
from acclimate.project.training.adoption import acquire_backbone_lock, adopt_encoder
from acclimate.project.training.image_task import ImageTask, load_image_task
from acclimate.project.training.state import load_state
from acclimate.project.training.store_activation import activate_feature_store
from acclimate.storage.config import update_config
from acclimate.storage.database import Database
from acclimate.storage.feature_store import FeatureStore, delete_last_tuning


def switch_to_default_backbone(database: Database) -> None:
    """Embed the project's images with the default backbone, and make that its encoder.

    The labels and the audit are kept, and the starting model remains the baseline of estimates.

    Raises:
        AlreadyDefaultBackboneError: If the project uses the default backbone.
        NoBackboneInputError: If the project has no target images.
        BackboneLockedError: If another process is changing the backbone.
    """
    from acclimate.encoders.loading import load_encoder

    with acquire_backbone_lock(database):
        state = load_state(database)
        current_spec = state.feature_store.encoder_spec
        if current_spec and current_spec.backbone == DEFAULT_BACKBONE:
            raise AlreadyDefaultBackboneError(
                f"{database.directory} already uses the default backbone, {DEFAULT_BACKBONE}.", path=database.directory
            )
        image_task = load_image_task(state)
        task = _embed_task(image_task, load_encoder(EncoderSpec()))
        # Train without target labels: the synthetic source that this model generates would leak validation labels.
        model = learners.train_model(task.drop_labels(np.arange(len(task.labels))), "default", state.seed)
        spec = adopt_encoder(image_task, load_encoder(EncoderSpec()), task, model)
        with database.write_transaction() as db:
            update_config(db, switched_weights_digest=spec.weights, label_count_at_switch=len(task.labels))


def revert_backbone(database: Database) -> None:
    """Restore the encoder from before the last fine-tuning or switch, and delete the current one.

    Raises:
        NothingToRevertError: If the project has its initial encoder.
        DamagedEmbeddingsError: If the embeddings of the previous encoder are damaged.
    """
    with database.read_transaction() as db:
        current_store = FeatureStore.open_current(db, database.directory)
        previous_store = FeatureStore.open_previous(db, database.directory)
    if previous_store is None:
        raise NothingToRevertError(
            f"{database.directory} has no fine-tuning or switch to revert.", path=database.directory
        )
    previous_store.check_embeddings()
    activate_feature_store(database, current_store, previous_store, delete_last_tuning)


def _embed_task(image_task: ImageTask, encoder: Encoder) -> Task:
    """Embed the images of `image_task` with the pretrained `encoder`, and return its task with those embeddings.

    The task's fine-tuning fields are cleared, because `encoder` has not been trained on any of its labels. An
    unreadable image raises `UnreadableImageError`.
    """
    from acclimate.encoders.pipeline import embed_files

    embedded = embed_files(image_task.files, encoder)
    if embedded.unreadable:
        path, reason = next(iter(embedded.unreadable.items()))
        raise UnreadableImageError(f"{path} has become unreadable: {reason}.", path=path, reason=reason)
    task = image_task.task
    source, pool = np.split(embedded.embeddings, [len(task.source)])
    return replace(task, source=source, pool=pool, finetune_indices=task.finetune_indices[:0], frozen_width=None)
