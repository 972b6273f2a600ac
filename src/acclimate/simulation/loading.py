"""Read, check and embed the data sets of a simulation."""

import logging
from collections.abc import Sequence

import numpy as np

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.embedding import (
    DatasetEmbedder,
    EmbeddedDataset,
    drop_conflicting_duplicates,
    drop_unreadable_items,
    match_pooling,
)
from acclimate.datasets.reading import read_labelled_dataset
from acclimate.datasets.windows import fit_windows
from acclimate.encoders.spec import EncoderSpec
from acclimate.simulation.presets import DomainPair
from acclimate.simulation.problem import Problem, list_classes

logger = logging.getLogger(__name__)


def load_problems(pairs: Sequence[DomainPair], encoder_spec: EncoderSpec, is_end_to_end: bool) -> list[Problem]:
    """Read and embed the source and the target of each of `pairs`, and return a `Problem` (the loaded pair) for each.

    Every pair is checked for shared classes before any image is embedded, and each domain is embedded only once.

    Args:
        pairs: The locations of the sources and the targets.
        encoder_spec: The encoder for data sets of images.
        is_end_to_end: Whether to check the image files instead of embedding them.

    Raises:
        InputError: If a data set cannot be read, or a source and its target are incompatible.
    """
    locations = dict.fromkeys(location for pair in pairs for location in (pair.source, pair.target))
    datasets = {location: read_labelled_dataset(location).log_notes() for location in locations}
    for pair in pairs:
        list_classes(datasets[pair.source], datasets[pair.target])  # Raises if they have no class in common.
    datasets = dict(zip(datasets, fit_windows(list(datasets.values())), strict=True))

    embedder = DatasetEmbedder(match_pooling(encoder_spec, datasets.values()))
    prepare_domain = _check_images if is_end_to_end else embedder.embed
    domains = {location: prepare_domain(dataset) for location, dataset in datasets.items()}
    for pair in pairs:
        source = domains[pair.source]
        embedding_dim = source.embeddings.shape[1]
        domains[pair.target].check_compatible(embedding_dim, source.encoder_spec, str(source.dataset.location))

    source_locations = dict.fromkeys(pair.source for pair in pairs)
    sources = {location: _prepare_source(domains[location]) for location in source_locations}
    return [Problem(pair.name, sources[pair.source], domains[pair.target]) for pair in pairs]


def _check_images(dataset: Dataset) -> EmbeddedDataset:
    """Return `dataset` without its unreadable images, with file digests and empty (N x 0) embeddings.

    End-to-end training reads the image files directly, so it needs no embeddings.
    """
    from acclimate.encoders.pipeline import check_image_files

    digests_by_file, unreadable_files = check_image_files(dataset.get_image_files())
    readable_dataset, _ = drop_unreadable_items(dataset, unreadable_files)
    digests = [digests_by_file[file] for file in readable_dataset.get_image_files()]
    return EmbeddedDataset(readable_dataset, np.zeros((len(digests), 0)), digests, None)


def _prepare_source(domain: EmbeddedDataset) -> EmbeddedDataset:
    """Return `domain` without the duplicates that have conflicting labels, and log what was dropped."""
    (source,) = drop_conflicting_duplicates([domain])
    for note in source.dataset.notes[len(domain.dataset.notes) :]:
        logger.warning("%s, as a source: %s", domain.dataset.location, note)
    return source
