"""A project's typed configuration, and access to the `settings` table that stores it.

Settings that are mutable records (the goal, the sampling, class merges and the batch size) are not part of the
configuration. Each has typed accessors in the module of its subject, built on `read_setting` and `write_setting`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict, Unpack

from acclimate.encoders.spec import EncoderSpec
from acclimate.images.window import Window
from acclimate.storage.database import Connection


@dataclass(frozen=True, kw_only=True)
class ProjectConfig:
    """The choices and facts that are recorded when a project is created, and the few that change later.

    Attributes:
        seed: The seed from which all random streams are derived.
        learner: Name of the learner.
        encoder_spec: The initial encoder, before any fine-tuning or switch. None if the embeddings were supplied
            without one.
        window: The intensity window for 16-bit images that are added later: that of the first 16-bit target images,
            or else of the source's.
        group_column: The column of the target table that defines groups.
        is_from_model: Whether the project was created from the user's own model.
        synthetic_source_count: Number of trailing source rows that are not the user's data. They are synthesised from
            the starting model, or pseudo-labelled from the class names.
        omitted_source_counts: By class id, the number of images of a large source that were not embedded.
        zero_shot_indices: Pool indices of the items that were pseudo-labelled from the class names.
        zero_shot_pool_size: Size of the pool from which those items were drawn, or 0.
        source_notes: Sentences about the source data, for the summary.
        target_notes: Sentences about the target data, for the summary.
        model_notes: Sentences about the starting model or the encoder, for the summary.
        label_count_at_finetune: Number of training labels at the last fine-tuning, whether or not it was accepted.
        label_count_at_switch: Number of training labels at the last switch to the default backbone.
        switched_weights_digest: Digest of the weights that the last switch adopted.
        format_4_row_offset: The base row count minus the row count in the fingerprint of a format 4 model.
    """

    seed: int
    learner: str = "default"
    encoder_spec: EncoderSpec | None = None
    window: Window | None = None
    group_column: str | None = None
    is_from_model: bool = False
    synthetic_source_count: int = 0
    omitted_source_counts: Mapping[int, int] = field(default_factory=dict)
    zero_shot_indices: tuple[int, ...] = ()
    zero_shot_pool_size: int = 0
    source_notes: tuple[str, ...] = ()
    target_notes: tuple[str, ...] = ()
    model_notes: tuple[str, ...] = ()
    label_count_at_finetune: int | None = None
    label_count_at_switch: int | None = None
    switched_weights_digest: str | None = None
    format_4_row_offset: int = 0


class ConfigChanges(TypedDict, total=False):
    """The fields of `ProjectConfig` that can change after the project is created."""

    learner: str
    window: Window | None
    label_count_at_finetune: int
    label_count_at_switch: int
    switched_weights_digest: str | None


def read_config(db: Connection) -> ProjectConfig:
    """Return the project's configuration. A setting that an earlier release did not store has its default."""
    settings = {name: json.loads(text) for name, text in db.execute("SELECT name, json FROM settings")}
    notes = settings.get("notes", {})
    return ProjectConfig(
        seed=settings["seed"],
        learner=settings["learner"],
        encoder_spec=EncoderSpec.from_dict(settings["embedding"]) if settings["embedding"] else None,
        window=Window.parse(settings.get("window")),
        group_column=settings.get("group_column"),
        is_from_model=bool(settings.get("from_model")),
        synthetic_source_count=settings["synthetic_rows"],
        omitted_source_counts=dict(settings.get("source_left_out", [])),
        zero_shot_indices=tuple(settings.get("guessed_rows", ())),
        zero_shot_pool_size=settings.get("guessed_among", 0),
        source_notes=tuple(notes.get("source", ())),
        target_notes=tuple(notes.get("target", ())),
        model_notes=tuple(settings.get("model_notes", ())),
        label_count_at_finetune=settings.get("labels_at_tuning"),
        label_count_at_switch=settings.get("labels_at_switch"),
        switched_weights_digest=settings.get("switched_to"),
        format_4_row_offset=settings.get("format_4_row_offset", 0),
    )


def insert_config(db: Connection, config: ProjectConfig) -> None:
    """Store the configuration of a new project."""
    for name, value in _serialise_config(config).items():
        write_setting(db, name, value)


def update_config(db: Connection, **changes: Unpack[ConfigChanges]) -> None:
    """Store new values for the fields in `changes`, and leave all other settings untouched."""
    config = read_config(db)
    old_settings = _serialise_config(config)
    for name, value in _serialise_config(replace(config, **changes)).items():
        if value != old_settings.get(name):
            write_setting(db, name, value)


def read_switch_offer(db: Connection, encoder_spec: EncoderSpec | None) -> str | None:
    """Return the stored message that the default backbone outperforms the encoder `encoder_spec`, or None.

    Only earlier releases wrote it. They compared the two automatically, and stored the result with a description of the
    encoder, which must match `encoder_spec`.
    """
    trial = read_setting(db, "trial")
    if not trial or encoder_spec is None:
        return None
    description, _, offer = trial
    if encoder_spec.weights:
        is_same_encoder = f"({encoder_spec.weights[:8]})" in description
    else:
        is_same_encoder = description.startswith(f"--backbone {encoder_spec.backbone} ")
    return offer if is_same_encoder else None


def read_setting(db: Connection, name: str) -> Any:
    """Return the decoded JSON value of the setting `name`, or None if it is not stored."""
    row = db.execute("SELECT json FROM settings WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else None


def write_setting(db: Connection, name: str, value: object) -> None:
    """Store `value` as the JSON value of the setting `name`."""
    db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def _serialise_config(config: ProjectConfig) -> dict[str, object]:
    """Return the fields of `config` as JSON-serialisable values, keyed by their names in the `settings` table."""
    required_settings = {
        "seed": config.seed,
        "learner": config.learner,
        "embedding": config.encoder_spec.to_dict() if config.encoder_spec else None,
        "window": config.window,
        "group_column": config.group_column,
        "synthetic_rows": config.synthetic_source_count,
        "notes": {"source": config.source_notes, "target": config.target_notes},
    }
    # These are stored only when they are set, because earlier releases test for the presence of some keys.
    optional_settings = {
        "from_model": config.is_from_model or None,
        "source_left_out": list(config.omitted_source_counts.items()) or None,
        "guessed_rows": config.zero_shot_indices or None,
        "guessed_among": config.zero_shot_pool_size or None,
        "model_notes": config.model_notes if config.model_notes or config.is_from_model else None,
        "labels_at_tuning": config.label_count_at_finetune,
        "labels_at_switch": config.label_count_at_switch,
        "switched_to": config.switched_weights_digest,
        "format_4_row_offset": config.format_4_row_offset or None,
    }
    return required_settings | {name: value for name, value in optional_settings.items() if value is not None}
