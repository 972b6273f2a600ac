"""Selection of one item from each k-means cluster, for CLUE and LAS."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from acclimate.numerics.arrays import Floats, Ints, compute_squared_norms, iter_blocks
from acclimate.numerics.distances import MATMUL_BLOCK_SIZE, make_distance_function, sample_kmeans_plus_plus

MAX_ITERATIONS = 15
SEEDING_ITEMS_PER_CLUSTER = 20


def find_cluster_representatives(
    features: Floats, sample_weights: Floats, cluster_count: int, rng: np.random.Generator
) -> Ints:
    """Run weighted k-means, and return the index of the item nearest to each centre. No item is returned twice.

    Args:
        features: N x D.
        sample_weights: N non-negative weights.
        cluster_count: The number of clusters, which must not exceed N.
        rng: Source of the initial centres.
    """
    centres = _fit_centres(features, np.maximum(sample_weights, 1e-12), cluster_count, rng)
    half_squared_norms = compute_squared_norms(features) / 2
    representatives: list[int] = []
    for block in iter_blocks(cluster_count, len(features), MATMUL_BLOCK_SIZE):
        # The item x that is nearest to a centre c has the highest c.x - |x|^2 / 2.
        for proximities in centres[block] @ features.T - half_squared_norms:
            proximities[representatives] = -np.inf
            representatives.append(proximities.argmax())
    return np.array(representatives)


def _fit_centres(features: Floats, sample_weights: Floats, cluster_count: int, rng: np.random.Generator) -> Floats:
    """Run weighted k-means on N x D `features` with k-means++ seeding, and return the `cluster_count` x D centres."""
    # Seeding makes one pass for each centre, so it uses a weighted sample. The iterations use all items.
    probabilities = sample_weights / sample_weights.sum(dtype=np.float64)
    sample = features[rng.choice(len(features), SEEDING_ITEMS_PER_CLUSTER * cluster_count, p=probabilities)]
    seed_indices = sample_kmeans_plus_plus(make_distance_function(sample), len(sample), 0, cluster_count, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Duplicate rows cause it, and they are valid input here.
        kmeans = KMeans(cluster_count, init=sample[seed_indices], n_init=1, max_iter=MAX_ITERATIONS)
        return kmeans.fit(features, sample_weight=sample_weights).cluster_centers_
