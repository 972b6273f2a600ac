"""Synthetic embeddings of a source and a shifted target, with Gaussian classes of unit variance."""

from typing import NamedTuple

import numpy as np

from acclimate.numerics.arrays import Floats, Ints

# The standard deviation of each component of the offset that is added to every target embedding.
SHIFT_SCALE = 0.2


class SyntheticDomains(NamedTuple):
    """The embeddings and class indices of both domains."""

    source: Floats
    source_labels: Ints
    target: Floats
    target_labels: Ints


def generate_domains(
    class_count: int, embedding_dim: int, centre_scale: float, source_size: int, target_size: int
) -> SyntheticDomains:
    """Generate a source with balanced classes and a target with uniformly random ones, from a fixed seed.

    Args:
        class_count: The number of classes.
        embedding_dim: The number of values in an embedding.
        centre_scale: The standard deviation of each component of a class centre.
        source_size: The number of source items.
        target_size: The number of target items.
    """
    rng = np.random.default_rng(0)
    centres = centre_scale * rng.standard_normal((class_count, embedding_dim), np.float32)
    source_labels = np.arange(source_size) % class_count
    target_labels = rng.integers(class_count, size=target_size)
    source = centres[source_labels] + rng.standard_normal((source_size, embedding_dim), np.float32)
    target = centres[target_labels] + rng.standard_normal((target_size, embedding_dim), np.float32)
    target += SHIFT_SCALE * rng.standard_normal(embedding_dim, np.float32)
    return SyntheticDomains(source, source_labels, target, target_labels)
