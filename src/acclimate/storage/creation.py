"""Write a new project atomically."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from acclimate.core.model import Model
from acclimate.datasets.dataset import Dataset, choose_id_prefix
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.storage.backlog import create_backlog
from acclimate.storage.config import ProjectConfig, insert_config
from acclimate.storage.database import DATABASE_FILE_NAME, Connection, Database
from acclimate.storage.feature_store import FeatureStore
from acclimate.storage.item_insertion import copy_temporary_images, insert_items
from acclimate.storage.items import read_present_digests
from acclimate.storage.models import save_starting_head
from acclimate.utils.files import create_directory_atomically


class SampledDataset(NamedTuple):
    """A data set, with the sample of it that is embedded when the project is created.

    Attributes:
        dataset: All items.
        sample: The items to embed. For a small data set, that is all of them.
        omitted_indices: Indices in `dataset` of the other items, in random order.
    """

    dataset: Dataset
    sample: Dataset
    omitted_indices: list[int]


@dataclass(frozen=True, kw_only=True)
class NewProject:
    """The content of a project that is not written yet.

    Attributes:
        config: The configuration. `omitted_source_counts` is computed when it is written.
        class_names: The classes, which get ids from 1 in this order.
        sampled_sources: The user's source data sets.
        sampled_target: The target data set. Its omitted items become the backlog.
        embedded_sources: The embedded samples of the sources, followed by any synthetic source.
        embedded_target: The embedded sample of the target.
        weights_file: The encoder's weights, if they are not timm's pretrained ones.
        starting_head: The head of the user's model, if any. Its outputs are the first of `class_names`.
    """

    config: ProjectConfig
    class_names: Sequence[str]
    sampled_sources: Sequence[SampledDataset]
    sampled_target: SampledDataset
    embedded_sources: Sequence[EmbeddedDataset]
    embedded_target: EmbeddedDataset
    weights_file: Path | None = None
    starting_head: Model | None = None


def write_project(directory: Path, project: NewProject) -> None:
    """Write `project` to `directory`, which must be missing or empty. A failure leaves no partial project."""
    final_directory = directory.resolve()
    class_ids = dict(zip(project.class_names, count(1)))
    config = replace(project.config, omitted_source_counts=_count_omitted_items(project.sampled_sources, class_ids))
    target_embeddings = project.embedded_target.embeddings
    with create_directory_atomically(directory, last_file_name=DATABASE_FILE_NAME) as staging_directory:
        feature_store = FeatureStore(staging_directory, config.encoder_spec)
        source_blocks = [source.embeddings for source in project.embedded_sources]
        # The empty block gives the file its embedding dimension if there is no source.
        feature_store.write_embeddings("source", target_embeddings[:0], *source_blocks)
        feature_store.write_embeddings("target", target_embeddings)
        with Database.create(staging_directory).write_transaction() as db:
            insert_config(db, config)
            db.executemany("INSERT INTO classes (name, id) VALUES (?, ?)", class_ids.items())
            _insert_sources(db, project.embedded_sources, class_ids, final_directory, staging_directory)
            _insert_target(db, project.sampled_target, project.embedded_target, final_directory, staging_directory)
        if project.weights_file:
            shutil.copyfile(project.weights_file, feature_store.backbone_file)
        if project.starting_head is not None:
            output_count = len(project.starting_head.head.weight)
            save_starting_head(staging_directory, project.starting_head, list(range(1, output_count + 1)))


def _count_omitted_items(sources: Sequence[SampledDataset], class_ids: dict[str, int]) -> dict[int, int]:
    """Return, by class id, the number of source items that were not sampled for embedding.

    `class_ids` maps class names to ids. A class that is not in it is left out.
    """
    counts = Counter(str(source.dataset.labels[index]) for source in sources for index in source.omitted_indices)
    return {class_ids[name]: item_count for name, item_count in counts.items() if name in class_ids}


def _insert_sources(
    db: Connection,
    sources: Sequence[EmbeddedDataset],
    class_ids: dict[str, int],
    project_directory: Path,
    staging_directory: Path,
) -> None:
    """Insert the items of `sources` into the `source` table, each with the id that `class_ids` gives its label.

    Temporary image files are copied into `staging_directory`, which later becomes `project_directory`.
    """
    for source in sources:
        id_prefix = choose_id_prefix(source.dataset, read_present_digests(db, "source"))
        stored_source = copy_temporary_images(source, project_directory, staging_directory)
        insert_items(db, project_directory, "source", stored_source, id_prefix)
    source_class_ids = (class_ids[label] for source in sources for label in source.dataset.get_labels())
    db.executemany("UPDATE source SET class = ? WHERE row = ?", zip(source_class_ids, count()))


def _insert_target(
    db: Connection, sampled: SampledDataset, embedded: EmbeddedDataset, project_directory: Path, staging_directory: Path
) -> None:
    """Insert the `embedded` items into the `target` table, and the rest of `sampled` into `backlog`, to embed later.

    Temporary image files are copied into `staging_directory`, which later becomes `project_directory`.
    """
    backlog_file_names: set[str] = set()
    if sampled.omitted_indices:
        backlog_file_names = set(sampled.dataset.get_file_names()).difference(embedded.dataset.get_file_names())
    stored_target = copy_temporary_images(embedded, project_directory, staging_directory, backlog_file_names)
    insert_items(db, project_directory, "target", stored_target)
    if sampled.omitted_indices:
        create_backlog(db, sampled.dataset, sampled.omitted_indices, embedded.unreadable)
