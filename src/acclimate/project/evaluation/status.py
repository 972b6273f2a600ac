"""Count a project's items, labels and rounds."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from acclimate.project.evaluation.auditing import count_audit_annotations
from acclimate.project.labels.state import LabelState
from acclimate.project.training.models import load_current_model
from acclimate.storage import batches
from acclimate.storage.classes import read_merged_classes
from acclimate.storage.config import read_config, read_switch_offer
from acclimate.storage.database import Connection
from acclimate.storage.feature_store import FeatureStore, read_last_tuning
from acclimate.storage.goals import Goal, read_goal
from acclimate.storage.items import count_items, read_unreadable_files
from acclimate.storage.metadata import read_column_names
from acclimate.storage.roots import read_roots

ModelState = Literal["untrained", "stale", "current"]


@dataclass(frozen=True)
class ProjectCounts:
    """The part of a project's status that needs no pass over the images or the embeddings.

    Attributes:
        source: The number of source items, embedded or not.
        pool: The number of target items that are present, embedded or not.
        embedded: The number of those that are embedded. It is below `pool` while a large pool has a backlog.
        labelled: The number of items with a training label. Audit items are not included.
        skipped: The number of skipped items.
        none_of_these: The number of items that were annotated as belonging to no class.
        conflicts: The number of items whose annotations disagree.
        open: The number of items in the last batch that have no annotation yet.
        audited: The number of audit items that have a label.
        audit_open: The number of audit items that have no annotation yet.
        rounds: The number of batches that have been selected.
        classes: The class names, in the order of the model's outputs.
        labelled_by_class: The number of training labels, by class name.
        merged: A mapping from each merged class's name to its current class's name, for merges that can be undone.
        unreadable: The files that were left out, each with its "id", "domain" and "reason".
        missing: The number of target files that were deleted.
        changed: The number of target files that were edited.
        lost_folders: The image directories that no longer exist, each with its "domain" and "path".
        has_images: Whether the target consists of images, as opposed to precomputed embeddings.
        backbone: The name of the backbone, or None for precomputed embeddings that name none.
        tuned: Whether this project has fine-tuned the current backbone.
        offer: An earlier release's finding that the default backbone outperforms the current one, or None.
        learner: The name of the project's learner.
        model: "untrained", "current", or "stale" if anything that training reads has changed since it ran.
        awaits_labels: Whether no model is possible yet, because there is no source and no two classes have labels.
        fits_badly: Whether the last training expected so low an accuracy that fine-tuning is advised.
        predictions_changed: The fraction of the pool's predictions that the last training changed, or None.
        expected_gain: The accuracy (0 to 1) that another 100 labels are likely to add, or None if unknown.
        goal: The project's goal, or None.
        columns: The names of the target's metadata columns.
    """

    source: int
    pool: int
    embedded: int
    labelled: int
    skipped: int
    none_of_these: int
    conflicts: int
    open: int
    audited: int
    audit_open: int
    rounds: int
    classes: list[str]
    labelled_by_class: dict[str, int]
    merged: dict[str, str]
    unreadable: list[dict[str, str]]
    missing: int
    changed: int
    lost_folders: list[dict[str, str]]
    has_images: bool
    backbone: str | None
    tuned: bool
    offer: str | None
    learner: str
    model: ModelState
    awaits_labels: bool
    fits_badly: bool
    predictions_changed: float | None
    expected_gain: float | None
    goal: Goal | None
    columns: list[str]


def read_project_counts(db: Connection, project_directory: Path, labels: LabelState) -> ProjectCounts:
    """Return the project's status: its item, label and round counts and its model's state. No embedding is read."""
    config = read_config(db)
    encoder_spec = FeatureStore.open_current(db, project_directory).encoder_spec
    current_model, training = load_current_model(db, project_directory, labels)
    label_counts = Counter(
        class_id
        for index, (_, class_id) in labels.outcomes.items()
        if class_id and index not in labels.reserved_indices
    )
    changed_count = sum(state == "changed" for state in labels.absent_items.values())
    roots = {
        "source": read_roots(db, project_directory, "source"),
        "target": read_roots(db, project_directory, "target"),
    }
    stored_source_count = count_items(db, "source")
    awaits_labels = not stored_source_count and len(set(labels.training_labels.values())) < 2

    model_state: ModelState = "untrained"
    if training and not awaits_labels:
        model_state = "current" if current_model else "stale"
    # A switch to the default backbone is recorded like a fine-tuning, and is told apart by its weights.
    is_tuned = bool(read_last_tuning(db) and encoder_spec and encoder_spec.weights != config.switched_weights_digest)

    return ProjectCounts(
        source=stored_source_count - config.synthetic_source_count + sum(config.omitted_source_counts.values()),
        pool=labels.count_present_items(),
        embedded=labels.pool_size - len(labels.absent_items),
        labelled=label_counts.total(),
        skipped=len(labels.get_indices("skipped")),
        none_of_these=len(labels.get_indices("none")),
        conflicts=len(labels.get_indices("conflict")),
        open=len(batches.list_open_batch_items(db)),
        audited=count_audit_annotations(labels),
        audit_open=len(batches.list_open_audit_items(db)),
        rounds=batches.count_rounds(db),
        classes=list(labels.classes.names.values()),
        labelled_by_class={name: label_counts[class_id] for class_id, name in labels.classes.names.items()},
        merged=read_merged_classes(db),
        unreadable=read_unreadable_files(db),
        missing=len(labels.absent_items) - changed_count + labels.backlog_counts["missing"],
        changed=changed_count,
        lost_folders=[
            {"domain": domain, "path": str(root.path)}
            for domain, domain_roots in roots.items()
            for root in domain_roots.values()
            if not root.path.is_dir()
        ],
        has_images=bool(roots["target"]),
        backbone=encoder_spec.backbone if encoder_spec else None,
        tuned=is_tuned,
        offer=read_switch_offer(db, encoder_spec),
        learner=config.learner,
        model=model_state,
        awaits_labels=awaits_labels,
        fits_badly=bool(training and training.fits_badly),
        predictions_changed=training.changed if training else None,
        expected_gain=training.expected_gain if training else None,
        goal=read_goal(db),
        columns=read_column_names(db),
    )
