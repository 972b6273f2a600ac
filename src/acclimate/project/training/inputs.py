"""The values that determine a training's result, and the model fingerprint that is derived from them."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.learners import LEARNERS
from acclimate.project.labels.state import LabelState
from acclimate.storage import items
from acclimate.storage.classes import read_merged_classes
from acclimate.storage.config import ProjectConfig
from acclimate.storage.database import Connection
from acclimate.storage.feature_store import read_last_tuning
from acclimate.storage.goals import read_goal


@dataclass(frozen=True, kw_only=True)
class TrainingInputs:
    """The part of a project's state that a training reads, apart from stored rows that never change once written.

    It holds no embeddings, so it can be read without opening the embedding files.

    Attributes:
        learner: Name of the learner.
        seed: The project's seed.
        encoder_spec: The encoder that computed the embeddings, if it is known.
        class_ids: The current classes, in the order of the model's outputs. Their names do not affect training.
        source_merges: A mapping from each merged source class's id to its current class's id.
        source_size: Number of source items.
        pool_size: Number of pool items that take part. Images that are embedded from the backlog join only once a
            later item has a label, so that embedding alone never changes the model.
        labels: The class id of each pool index that has a training label.
        ignored_indices: Pool items that are absent or belong to no class.
        finetune_indices: Pool items whose labels the encoder was fine-tuned on.
        is_source_pseudo_labelled: Whether the source's labels are a model's predictions.
        positive_class_id: The goal's class, for a registered learner. No built-in learner receives it.
        format_4_fingerprint: What a model of project format 4 or earlier records for these inputs, if that identifies
            them. It is not part of the fingerprint.
    """

    learner: str
    seed: int
    encoder_spec: EncoderSpec | None
    class_ids: list[int]
    source_merges: dict[int, int]
    source_size: int
    pool_size: int
    labels: dict[int, int]
    ignored_indices: list[int]
    finetune_indices: list[int]
    is_source_pseudo_labelled: bool
    positive_class_id: int | None
    format_4_fingerprint: str | None = field(compare=False)

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 digest of the inputs, which is stored with the model that is trained on them."""
        # The keys and their order are part of the project format: a change makes every stored model stale.
        return _hash_json(
            {
                "learner": self.learner,
                "seed": self.seed,
                "embedding": self.encoder_spec.to_dict() if self.encoder_spec else None,
                "class_ids": self.class_ids,
                "source_merges": self.source_merges,
                "source_row_count": self.source_size,
                "pool_row_count": self.pool_size,
                "labels": self.labels,
                "ignored_rows": self.ignored_indices,
                "finetune_rows": self.finetune_indices,
                "is_source_guessed": self.is_source_pseudo_labelled,
                "catch_class_id": self.positive_class_id,
            }
        )

    def has_fingerprint(self, fingerprint: str) -> bool:
        """Return whether a model that recorded `fingerprint` was trained on these inputs."""
        return fingerprint in (self.fingerprint, self.format_4_fingerprint)


def read_training_inputs(
    db: Connection, config: ProjectConfig, labels: LabelState, encoder_spec: EncoderSpec | None
) -> TrainingInputs:
    """Return the values that determine a training's result, such as the learner, the classes and the labels.

    Args:
        db: The transaction in which `config` and `labels` were read.
        config: The project's configuration.
        labels: The project's labels and classes.
        encoder_spec: The encoder of the current feature store.
    """
    base_row_count = labels.sampling.base_row_count or labels.pool_size
    pool_size = max(base_row_count, max(labels.training_labels, default=0) + 1)
    source_size = items.count_items(db, "source")
    source_merges = items.read_source_merges(db)
    finetune = read_last_tuning(db)
    goal = read_goal(db)
    positive_class_id = None
    if goal and goal.catch and not LEARNERS.is_built_in(config.learner):
        positive_class_id = labels.classes.require_id(goal.catch)
    # The format 4 fingerprint omits the class that merged source items were assigned to, and a merge can be redone.
    is_format_4_ambiguous = bool(source_merges and read_merged_classes(db))
    return TrainingInputs(
        learner=config.learner,
        seed=config.seed,
        encoder_spec=encoder_spec,
        class_ids=list(labels.classes.names),
        source_merges=source_merges,
        source_size=source_size,
        pool_size=pool_size,
        labels=labels.training_labels,
        ignored_indices=[index for index in labels.get_ignored_indices() if index < pool_size],
        finetune_indices=[index for index in finetune.finetune_indices if index < pool_size] if finetune else [],
        is_source_pseudo_labelled=_is_source_pseudo_labelled(config, encoder_spec, source_size),
        positive_class_id=positive_class_id,
        format_4_fingerprint=(
            None if is_format_4_ambiguous else _compute_format_4_fingerprint(config, labels, base_row_count)
        ),
    )


def _is_source_pseudo_labelled(config: ProjectConfig, encoder_spec: EncoderSpec | None, source_size: int) -> bool:
    """Return whether the source's labels are a model's predictions instead of the user's labels.

    They are if they come from zero-shot classification, or if the whole source was synthesised from a starting model
    whose backbone has since been replaced by the default one.
    """
    if config.zero_shot_indices:
        return True
    has_default_backbone = encoder_spec is not None and encoder_spec.backbone == DEFAULT_BACKBONE
    is_switched = has_default_backbone and config.switched_weights_digest is not None
    return is_switched and source_size == config.synthetic_source_count


def _compute_format_4_fingerprint(config: ProjectConfig, labels: LabelState, base_row_count: int) -> str:
    """Return the digest of the training inputs as project format 4 computed it, so that older models stay current.

    `base_row_count` is the number of target rows after the project's creation, or after data was last added.
    """
    row_count = base_row_count - config.format_4_row_offset
    class_ids = list(labels.classes.names)
    return _hash_json(
        [config.learner, row_count, class_ids, list(labels.training_labels.items()), *labels.get_ignored_indices()]
    )


def _hash_json(content: object) -> str:
    """Return the SHA-256 hex digest of `content` serialised as JSON."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
