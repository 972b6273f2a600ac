"""Array types and the elementary operations that the numerical layers share."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]

# About 4 MB of float32, so that a block's temporary arrays stay in the CPU cache.
BLOCK_SIZE = 2**20


def iter_blocks(row_count: int, column_count: int, max_elements: int = BLOCK_SIZE) -> Iterator[slice]:
    """Return consecutive row slices for processing a large array in blocks.

    Args:
        row_count: The number of rows to cover.
        column_count: The number of columns of the widest array that is computed for a block.
        max_elements: The maximum size of that array. A block has at least one row.
    """
    step = max(1, max_elements // max(1, column_count))
    return (slice(start, start + step) for start in range(0, row_count, step))


def softmax(logits: Floats) -> Floats:
    """Return the softmax over the last axis. For a model's probabilities, use its `TaskType` instead."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    exponentials /= exponentials.sum(axis=-1, keepdims=True)
    return exponentials


def compute_squared_norms(vectors: Floats) -> Floats:
    """Return the squared L2 norm of each row of N x D `vectors`."""
    return np.einsum("ij,ij->i", vectors, vectors)


def compute_mean_norm(vectors: Floats) -> np.floating:
    """Return the mean L2 norm of the rows of N x D `vectors`, in their dtype."""
    return np.sqrt(compute_squared_norms(vectors)).mean()


def l2_normalise(vectors: Floats) -> Floats:
    """Return N x D `vectors` with each row scaled to unit length. Zero rows stay zero."""
    return vectors / np.maximum(np.sqrt(compute_squared_norms(vectors)), 1e-12)[:, None]


def find_top_k(scores: Floats, count: int) -> Ints:
    """Return the indices of the `count` highest `scores`, highest first. On a tie, the lower index comes first."""
    count = min(count, len(scores))
    if count == 0:
        return np.zeros(0, np.int64)
    indices = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def find_non_finite_row(vectors: Floats) -> int | None:
    """Return the index of the first row of N x D `vectors` that holds NaN or infinity, or None."""
    # NaN and infinity propagate to a row's mean, and a matrix product computes that at memory bandwidth.
    with np.errstate(invalid="ignore"):
        means = vectors @ np.full(vectors.shape[1], 1 / vectors.shape[1], vectors.dtype)
    rows = np.flatnonzero(~np.isfinite(means))
    return int(rows[0]) if len(rows) else None
