"""The parts of a new project that do not depend on whether it starts from an encoder or from a model."""

from collections.abc import Sequence
from pathlib import Path

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.encoders.spec import EncoderSpec
from acclimate.numerics.arrays import Floats
from acclimate.storage.config import ProjectConfig
from acclimate.utils.text import format_list


def build_config(
    seed: int, encoder_spec: EncoderSpec | None, sources: Sequence[EmbeddedDataset], target: EmbeddedDataset
) -> ProjectConfig:
    """Return a new project's configuration, with its data sets' 16-bit intensity window, group column and notes."""
    windows = (embedded.dataset.window for embedded in (target, *sources))
    return ProjectConfig(
        seed=int(seed),
        encoder_spec=encoder_spec,
        window=next(filter(None, windows), None),
        group_column=target.dataset.group_column,
        source_notes=tuple(_collect_source_notes([source.dataset for source in sources])),
        target_notes=tuple(target.dataset.notes),
    )


def make_synthetic_source(location: Path, embeddings: Floats, labels: Sequence[str]) -> EmbeddedDataset:
    """Return a source data set of items that have no image. Each item's id also serves as its digest.

    Args:
        location: The data set's name in messages.
        embeddings: N x D embeddings.
        labels: N class names.
    """
    item_ids = [f"(synthetic {index})" for index in range(len(labels))]
    return EmbeddedDataset(Dataset(location, item_ids, labels), embeddings, item_ids, None)


def _collect_source_notes(sources: Sequence[Dataset]) -> list[str]:
    """Return the summary's notes from reading `sources`, and one that lists any classes with no readable item."""
    notes = [note for source in sources for note in source.notes]
    declared_classes = {name for source in sources for name in source.classes}
    labels = {label for source in sources for label in source.labels}
    if empty_classes := sorted(declared_classes - labels):
        notes.append(
            f"No readable image is of {format_list(empty_classes, 20)}. "
            "Add such a class to the project before labelling it."
        )
    return notes
