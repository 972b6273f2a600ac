"""The domain shifts that the benchmarks share, and their splits into a pool and a held-out set.

DATA, the first argument of most benchmarks, is a directory with the layout DATA/DATA_SET/DOMAIN/CLASS/IMAGE.
"""

import argparse
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from acclimate.core.splits import assign_groups, sample_holdout_mask
from acclimate.core.task import Task
from acclimate.datasets.embedding import DatasetEmbedder
from acclimate.datasets.reading import read_dataset
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats, Ints

# The target's class distribution: unchanged, subsampled to a geometric tail, or restricted to a third of the classes.
ClassMix = Literal["all", "20:1 tail", "a third"]

RESNET_BACKBONE = "resnet50.tv_in1k"
# Selects timm's embedding for the default backbone: the class token, with which the default embedding starts.
TIMM_BACKBONE = "timm"
CLASS_TOKEN_COLUMNS = slice(384)
HOLDOUT_FRACTION = 0.3
# The number of labels in each round on a real shift.
BATCH_SIZES = [20] * 5


class Shift(NamedTuple):
    """A source domain and a target domain of one data set, by the names of their directories."""

    dataset: str
    source: str
    target: str

    def get_source_directory(self, data_directory: Path) -> Path:
        """Return the directory of the source images."""
        return data_directory / self.dataset / self.source

    def get_target_directory(self, data_directory: Path) -> Path:
        """Return the directory of the target images."""
        return data_directory / self.dataset / self.target

    def format_domains(self) -> str:
        """Return "SOURCE -> TARGET"."""
        return f"{self.source} -> {self.target}"


OFFICE_SHIFTS = [Shift("office31", *pair) for pair in permutations(["amazon", "dslr", "webcam"], 2)]
PACS_SHIFTS = [
    Shift("pacs", "photo", "art_painting"),
    Shift("pacs", "photo", "cartoon"),
    Shift("pacs", "photo", "sketch"),
    Shift("pacs", "sketch", "photo"),
    Shift("pacs", "sketch", "art_painting"),
    Shift("pacs", "cartoon", "sketch"),
]
DIGITS = Shift("digits", "mnist", "mnist_m")
AERIAL = Shift("aerial", "ucmerced", "rsscn7")
BLOOD_CELLS = Shift("blood_cells", "bccd", "barcelona")
SOLAR_CELLS = Shift("solar_cells", "mono", "poly")
CONCRETE_CRACKS = Shift("concrete_cracks", "campus", "bridge_deck")
CHARACTERS = Shift("characters", "fonts", "street")
HAND_SIGNS = Shift("hand_signs", "massey", "ankara")
BREAST_ULTRASOUND = Shift("breast_ultrasound", "poland", "cairo")
REAL_SHIFTS = [AERIAL, BLOOD_CELLS, SOLAR_CELLS, CONCRETE_CRACKS, CHARACTERS, HAND_SIGNS, BREAST_ULTRASOUND]


class EmbeddedDomain(NamedTuple):
    """The N images of a domain.

    Attributes:
        embeddings: N x D.
        labels: N class indices, into the sorted class names.
        groups: N group indices. Duplicate files are in one group.
        files: N image files.
    """

    embeddings: Floats
    labels: Ints
    groups: Ints
    files: list[ImageFile]


class SplitIndices(NamedTuple):
    """The indices in a target domain of the pool and of the held-out set."""

    pool: Ints
    holdout: Ints


class Split(NamedTuple):
    """A task with no target labels yet, and the ground truth for labelling and scoring it.

    Attributes:
        task: The source, and a pool of N items.
        pool_labels: N class indices.
        holdout_embeddings: M x D.
        holdout_labels: M class indices.
    """

    task: Task
    pool_labels: Ints
    holdout_embeddings: Floats
    holdout_labels: Ints

    def get_pool_labels(self, indices: Ints) -> Ints:
        """Return the true labels of the pool items at `indices`. This is the oracle of an active learner."""
        return self.pool_labels[indices]


def create_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the positional argument DATA, as `data_directory`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    return parser


@cache
def embed_domain(directory: Path, backbone: str = DEFAULT_BACKBONE) -> EmbeddedDomain:
    """Embed the images in `directory`, which has a subdirectory for each class.

    Args:
        directory: The domain's directory.
        backbone: A backbone's name, NAME@SIZE with the input size in pixels, or `TIMM_BACKBONE`.
    """
    if backbone == TIMM_BACKBONE:
        domain = embed_domain(directory, DEFAULT_BACKBONE)
        return domain._replace(embeddings=domain.embeddings[:, CLASS_TOKEN_COLUMNS])
    name, _, size = backbone.partition("@")
    encoder_spec = EncoderSpec(name, int(size) if size else None)
    embedded = DatasetEmbedder(encoder_spec).embed(read_dataset(directory))
    _, labels = np.unique(embedded.dataset.labels, return_inverse=True)
    groups = assign_groups(embedded.digests, [])
    return EmbeddedDomain(embedded.embeddings, labels, groups, embedded.dataset.get_image_files())


def embed_source(data_directory: Path, shift: Shift, backbone: str = DEFAULT_BACKBONE) -> EmbeddedDomain:
    """Embed the source domain of `shift`, as `embed_domain` does."""
    return embed_domain(shift.get_source_directory(data_directory), backbone)


def embed_target(data_directory: Path, shift: Shift, backbone: str = DEFAULT_BACKBONE) -> EmbeddedDomain:
    """Embed the target domain of `shift`, as `embed_domain` does."""
    return embed_domain(shift.get_target_directory(data_directory), backbone)


def sample_split_indices(
    target: EmbeddedDomain, seed: int, holdout_fraction: float = HOLDOUT_FRACTION, class_mix: ClassMix = "all"
) -> SplitIndices:
    """Subsample `target` to `class_mix`, and hold out `holdout_fraction` of the rest, in whole groups."""
    rng = np.random.default_rng(seed)
    class_count = target.labels.max() + 1
    class_ranks = rng.permutation(class_count)[target.labels]
    # Every mask is computed, so that the generator is in the same state afterwards for every mix.
    masks_by_mix = {
        "all": np.ones(len(class_ranks), bool),
        "20:1 tail": rng.random(len(class_ranks)) < 20 ** (-class_ranks / (class_count - 1)),
        "a third": class_ranks < round(class_count / 3),
    }
    indices = np.flatnonzero(masks_by_mix[class_mix])
    is_held_out = sample_holdout_mask(target.groups[indices], holdout_fraction, rng)
    return SplitIndices(indices[~is_held_out], indices[is_held_out])


def create_unlabelled_task(source: Floats, source_labels: Ints, pool: Floats, groups: Ints | None = None) -> Task:
    """Return a task with no target labels, whose classes are those of the source."""
    no_labels = np.empty(0, np.int64)
    return Task(source, source_labels, pool, no_labels, no_labels, source_labels.max() + 1, groups)


def load_split(
    data_directory: Path,
    shift: Shift,
    seed: int,
    backbone: str = DEFAULT_BACKBONE,
    holdout_fraction: float = HOLDOUT_FRACTION,
    class_mix: ClassMix = "all",
) -> Split:
    """Embed both domains of `shift`, and split the target as `sample_split_indices` does."""
    source = embed_source(data_directory, shift, backbone)
    target = embed_target(data_directory, shift, backbone)
    indices = sample_split_indices(target, seed, holdout_fraction, class_mix)
    task = create_unlabelled_task(
        source.embeddings, source.labels, target.embeddings[indices.pool], target.groups[indices.pool]
    )
    return Split(task, target.labels[indices.pool], target.embeddings[indices.holdout], target.labels[indices.holdout])
