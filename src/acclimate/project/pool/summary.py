"""A summary of what a project has read from its user's data, so that the user can spot a misreading."""

from dataclasses import dataclass
from pathlib import Path

from acclimate.datasets.names import find_similar_names
from acclimate.encoders.spec import EncoderSpec
from acclimate.storage import items, metadata
from acclimate.storage.backlog import count_entries
from acclimate.storage.classes import ClassList
from acclimate.storage.config import ProjectConfig, read_config
from acclimate.storage.database import Connection
from acclimate.storage.feature_store import FeatureStore


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a project has read from its user's data.

    Attributes:
        classes: The number of source items of each class, embedded or not, by class name.
        pool: Number of target items, embedded or not.
        embedded_source_count: Number of the user's source items that are embedded.
        embedded_pool_count: Number of target items that are embedded.
        unreadable_files: For "source" and "target", the reason why each unreadable file was excluded, by item id.
        columns: Names of the target's metadata columns.
        group_count: Number of groups among the embedded target items.
        similar_classes: Pairs of class names that may be two spellings of one class.
        config: The project's configuration, which has the notes from its creation and its 16-bit window.
        encoder_spec: The current encoder. None if the embeddings were supplied without one.
    """

    classes: dict[str, int]
    pool: int
    embedded_source_count: int
    embedded_pool_count: int
    unreadable_files: dict[str, dict[str, str]]
    columns: list[str]
    group_count: int
    similar_classes: list[tuple[str, str]]
    config: ProjectConfig
    encoder_spec: EncoderSpec | None


def read_summary(db: Connection, project_directory: Path) -> Summary:
    """Return the project's current item counts, classes, unreadable files and encoder, for the user to verify."""
    config = read_config(db)
    counts_by_id = items.count_source_items_by_class(db, config.synthetic_source_count)
    class_counts = {name: counts_by_id.get(class_id, 0) for class_id, name in ClassList(db).names.items()}
    embedded_pool_count = items.count_items(db, "target")
    unreadable_files: dict[str, dict[str, str]] = {"source": {}, "target": {}}
    for file in items.read_unreadable_files(db):
        unreadable_files[file["domain"]][file["id"]] = file["reason"]
    return Summary(
        classes=class_counts,
        pool=embedded_pool_count + count_entries(db)["waiting"],
        embedded_source_count=sum(class_counts.values()) - sum(config.omitted_source_counts.values()),
        embedded_pool_count=embedded_pool_count,
        unreadable_files=unreadable_files,
        columns=metadata.read_column_names(db),
        group_count=items.count_groups(db),
        similar_classes=find_similar_names(class_counts),
        config=config,
        encoder_spec=FeatureStore.open_current(db, project_directory).encoder_spec,
    )
