"""Fine-tune a project's backbone, and adopt the result if it passes validation."""

import hashlib
import logging
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from acclimate.errors.finetune import NoBackboneInputError
from acclimate.finetune.distributed import get_world
from acclimate.finetune.settings import TuningSettings
from acclimate.finetune.tune import fine_tune
from acclimate.finetune.validation import TuningReport
from acclimate.project.training.adoption import acquire_backbone_lock, adopt_encoder
from acclimate.project.training.image_task import ImageTask, load_image_task
from acclimate.project.training.models import require_model
from acclimate.project.training.state import ProjectState, load_state
from acclimate.storage.config import update_config
from acclimate.storage.database import Database

logger = logging.getLogger(__name__)

CHECKPOINT_DIRECTORY = "tuning"


def fine_tune_project(
    database: Database, minutes: float, settings: TuningSettings, before_adopting: Callable[[], None] = lambda: None
) -> TuningReport:
    """Fine-tune the project's encoder, make the result current if it passes validation, and return the report.

    An interrupted run with the same arguments is resumed.

    Args:
        database: The project.
        minutes: The time budget. It is ignored if `settings.steps` is set.
        settings: The hyperparameters.
        before_adopting: Called after an accepted tuning, before the project's encoder changes. It may block.

    Raises:
        BackboneLockedError: If another fine-tuning is running, with which this one would share its checkpoints.
        NoBackboneInputError: If the project has no backbone or no target images.
        BlankModelError: If there is no source, and no two classes have labels.
        TimeBudgetError: If `minutes` is too short to embed the images.
        DivergenceError: If training diverges.
    """
    # Under torchrun, this selects the process's GPU, which must happen before any network is loaded.
    world = get_world()
    with acquire_backbone_lock(database, is_main_process=world.rank == 0):
        state = load_state(database)
        image_task = load_image_task(state)
        if not state.feature_store.encoder_spec:
            raise NoBackboneInputError(
                f"{database.directory} was created from embeddings, so it has no backbone to fine-tune.",
                path=database.directory,
            )
        if not len(state.task.source):
            require_model(state)
        checkpoint = _choose_checkpoint(state, minutes, settings)
        encoder = state.feature_store.load_encoder()
        result = fine_tune(encoder, image_task.task, image_task.files, 60 * minutes, settings, state.seed, checkpoint)
        report = result.report
        if result.is_accepted:
            before_adopting()
            world.call_on_main(adopt_encoder, image_task, result.encoder, result.task, result.model)
            report = replace(report, classes_without_images=_list_classes_without_images(image_task))
        world.call_on_main(_record_completion, state)
        return report


def _choose_checkpoint(state: ProjectState, minutes: float, settings: TuningSettings) -> Path:
    """Return the base path of the fine-tuning checkpoint, named by a hash of the encoder, classes and arguments.

    So only a run with the same values resumes from it. A warning is logged if only other runs' checkpoints exist.
    """
    # The labels are not part of it: new ones leave the earlier validation labels unseen.
    identity = repr([state.feature_store.encoder_spec, list(state.labels.classes.names), minutes, settings])
    stem = hashlib.sha256(identity.encode()).hexdigest()[:16]
    directory = state.database.directory / CHECKPOINT_DIRECTORY
    if any(directory.glob("[!.]*")) and not any(directory.glob(f"{stem}*")):
        logger.warning(
            "Starting from the beginning: the interrupted fine-tuning had other minutes, classes or settings, or "
            "was started by another release."
        )
    return directory / f"{stem}.safetensors"


def _list_classes_without_images(image_task: ImageTask) -> list[str]:
    """Return the names of the source classes with no source image, and no labelled or pseudo-labelled pool image."""
    state = image_task.state
    class_names = list(state.labels.classes.names.values())
    classes_with_images = {*image_task.task.source_labels, *image_task.task.labels}
    return [class_names[label] for label in sorted(set(state.task.source_labels) - classes_with_images)]


def _record_completion(state: ProjectState) -> None:
    """Delete the fine-tuning checkpoints, and store the label count, which delays the next advice to fine-tune."""
    shutil.rmtree(state.database.directory / CHECKPOINT_DIRECTORY, ignore_errors=True)
    with state.database.write_transaction() as db:
        update_config(db, label_count_at_finetune=len(state.task.labels))
