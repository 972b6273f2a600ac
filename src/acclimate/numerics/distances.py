"""Distances, kernels and neighbourhoods of N x D vectors. No function forms an N x N array at once."""

from collections.abc import Callable

import numpy as np

from acclimate.numerics.arrays import Floats, Ints, compute_squared_norms, iter_blocks

# In elements. It is large enough for matrix products to run at full speed.
MATMUL_BLOCK_SIZE = 2**24

# Maps the index of one of N items to the N squared distances from that item.
type DistanceFunction = Callable[[int], Floats]


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return the N x M squared Euclidean distances between the rows of N x D `first` and M x D `second`."""
    norm_sums = compute_squared_norms(first)[:, None] + compute_squared_norms(second)
    return np.maximum(norm_sums - 2 * (first @ second.T), 0)


def make_distance_function(vectors: Floats) -> DistanceFunction:
    """Return a function from a row index of N x D `vectors` to all N squared Euclidean distances from that row."""
    squared_norms = compute_squared_norms(vectors)
    return lambda index: squared_norms + squared_norms[index] - 2 * (vectors[index] @ vectors.T)


def compute_rbf_kernel(first: Floats, second: Floats, bandwidth: float) -> Floats:
    """Return the N x M values of exp(-|a - b|^2 / bandwidth).

    Args:
        first: N x D, with rows a of unit length.
        second: M x D, with rows b of unit length.
        bandwidth: In units of squared distance.
    """
    kernel = first @ second.T
    kernel -= 1
    kernel *= 2 / bandwidth
    return np.exp(kernel, out=kernel)


def find_nearest_neighbours(unit_vectors: Floats, neighbour_count: int) -> tuple[Ints, Floats]:
    """Find each row's most similar other rows, by cosine similarity.

    Args:
        unit_vectors: N x D, with rows of unit length.
        neighbour_count: The number of neighbours of each row. It must be below N.

    Returns:
        The neighbours' indices, unsorted, and their cosine similarities. Both are N x `neighbour_count`.
    """
    row_count = len(unit_vectors)
    neighbours = np.empty((row_count, neighbour_count), np.int64)
    cosines = np.empty((row_count, neighbour_count), np.float32)
    for block in iter_blocks(row_count, row_count, MATMUL_BLOCK_SIZE):
        similarities = unit_vectors[block] @ unit_vectors.T
        np.fill_diagonal(similarities[:, block], -np.inf)
        neighbours[block] = similarities.argpartition(-neighbour_count, axis=1)[:, row_count - neighbour_count :]
        cosines[block] = np.take_along_axis(similarities, neighbours[block], axis=1)
    return neighbours, cosines


def sample_kmeans_plus_plus(
    compute_distances: DistanceFunction, item_count: int, first_index: int, seed_count: int, rng: np.random.Generator
) -> Ints:
    """Return distinct indices by k-means++ seeding.

    Each index is drawn with a probability proportional to its squared distance from the nearest earlier seed.

    Args:
        compute_distances: Returns the squared distances of all items from one item.
        item_count: The number of items.
        first_index: The first seed.
        seed_count: The number of indices to return. It must not exceed `item_count`.
        rng: Source of the draws.
    """
    seeds = [first_index]
    min_distances = np.full(item_count, np.inf)
    while len(seeds) < seed_count:
        np.minimum(min_distances, np.maximum(compute_distances(seeds[-1]), 0), out=min_distances)
        min_distances[seeds[-1]] = 0
        cumulative = np.cumsum(min_distances)
        if cumulative[-1] == 0:  # Only duplicates of the seeds are left.
            remaining = np.delete(np.arange(item_count), seeds)
            return np.concatenate([seeds, rng.choice(remaining, seed_count - len(seeds), replace=False)])
        seeds.append(int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right")))
    return np.array(seeds)


def compute_tsne(vectors: Floats) -> Floats:
    """Return a deterministic N x 2 t-SNE projection of N x D `vectors`: zeros if N < 3 or all rows are equal."""
    from sklearn.manifold import TSNE

    if len(vectors) < 3 or not np.ptp(vectors, axis=0).any():
        return np.zeros((len(vectors), 2))
    return TSNE(perplexity=min(30, len(vectors) / 3), max_iter=500, random_state=0).fit_transform(vectors)
