"""Choose the sample of a large data set that is embedded when a project is created, to keep creation fast."""

from collections.abc import Sequence

import numpy as np

from acclimate.core.seeds import SAMPLING_STREAM
from acclimate.datasets.dataset import Dataset
from acclimate.datasets.windows import fit_windows
from acclimate.images.window import Window
from acclimate.numerics.arrays import Ints, Mask
from acclimate.numerics.sampling import rank_within_class
from acclimate.storage.creation import SampledDataset

# A data set of at most this many images is embedded in full.
MAX_UNSAMPLED_SIZE = 5000
# A sample has the total size, or the size per class, whichever is larger.
TARGET_SIZE = 2000
TARGET_PER_CLASS = 20
SOURCE_SIZE = 1000
SOURCE_PER_CLASS = 40


def sample_datasets(
    sources: Sequence[Dataset],
    target: Dataset,
    class_count: int,
    seed: int,
    embed_all: bool,
    model_window: Window | None = None,
) -> tuple[list[SampledDataset], SampledDataset]:
    """Choose the items of each source and of the target to embed when the project is created.

    A small data set is used whole. Intensity windows are fitted for any 16-bit images in the samples.

    Args:
        sources: The labelled data sets.
        target: The pool.
        class_count: Number of classes of the project.
        seed: The project's seed.
        embed_all: Whether every sample is the whole data set.
        model_window: The window of the model that the project starts from, if any.

    Returns:
        The sampled sources, and the sampled target.
    """
    datasets = [_sample_source(source, seed, embed_all) for source in sources]
    datasets.append(_sample_target(target, class_count, seed, embed_all))
    windowed_samples = fit_windows([dataset.sample for dataset in datasets], model_window)
    datasets = [dataset._replace(sample=sample) for dataset, sample in zip(datasets, windowed_samples, strict=True)]
    return datasets[:-1], datasets[-1]


def _sample_target(dataset: Dataset, class_count: int, seed: int, embed_all: bool) -> SampledDataset:
    """Return the target `dataset` with a uniform random sample to embed: all items if it is small or `embed_all`."""
    if embed_all or not _is_large(dataset):
        return SampledDataset(dataset, dataset, [])
    order = _shuffle_indices(dataset, seed)
    sample_size = max(TARGET_SIZE, TARGET_PER_CLASS * class_count)
    return _split_dataset(dataset, order, np.arange(len(order)) < sample_size)


def _sample_source(dataset: Dataset, seed: int, embed_all: bool) -> SampledDataset:
    """Return the source `dataset` with a random sample to embed: all items if it is small or `embed_all`.

    The sample has the same maximum size for each class, so that a rare class keeps all of its items.
    """
    if embed_all or not _is_large(dataset):
        return SampledDataset(dataset, dataset, [])
    order = _shuffle_indices(dataset, seed)
    labels = dataset.get_labels()
    max_per_class = max(SOURCE_PER_CLASS, SOURCE_SIZE // len(set(labels)))
    return _split_dataset(dataset, order, rank_within_class([labels[index] for index in order]) < max_per_class)


def _is_large(dataset: Dataset) -> bool:
    """Return whether `dataset` has too many images to embed at once. Precomputed embeddings are never sampled."""
    return dataset.embeddings is None and len(dataset.ids) > MAX_UNSAMPLED_SIZE


def _shuffle_indices(dataset: Dataset, seed: int) -> Ints:
    """Return a random permutation of the item indices of `dataset`, determined by `seed`."""
    return np.random.default_rng([seed, SAMPLING_STREAM]).permutation(len(dataset.ids))


def _split_dataset(dataset: Dataset, order: Ints, is_sampled: Mask) -> SampledDataset:
    """Split `dataset` into the sample to embed, at the indices `order[is_sampled]`, and the omitted indices.

    If the sample would have at least half of the items, it is the whole data set instead.
    """
    if 2 * is_sampled.sum() >= len(order):
        return SampledDataset(dataset, dataset, [])
    sample = dataset.select_items(np.sort(order[is_sampled]).tolist())
    return SampledDataset(dataset, sample, order[~is_sampled].tolist())
