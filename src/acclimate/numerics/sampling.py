"""Sampling by class. The order of the items decides which are taken, so shuffle or sort them first."""

import numpy as np
from numpy.typing import ArrayLike

from acclimate.numerics.arrays import Ints


def rank_within_class(labels: ArrayLike) -> Ints:
    """Return, for each item, the number of earlier items with the same label.

    `ranks < quota` caps each class, and a stable argsort of the ranks interleaves the classes.

    Args:
        labels: N class indices or class names.
    """
    labels = np.asarray(labels)
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - sorted_labels.searchsorted(sorted_labels)
    return ranks


def sample_by_class(labels: ArrayLike, max_per_class: int) -> Ints:
    """Return the indices of the first `max_per_class` items of each class, sorted by class and then by index.

    Args:
        labels: N class indices or class names.
        max_per_class: The maximum number of items of one class.
    """
    order = np.argsort(labels, kind="stable")
    return order[rank_within_class(labels)[order] < max_per_class]
