"""Batch Active learning by Diverse Gradient Embeddings (BADGE; Ash et al., ICLR 2020)."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints, compute_squared_norms
from acclimate.numerics.distances import DistanceFunction, sample_kmeans_plus_plus
from acclimate.strategies.candidates import Candidates


def measure_gradients(candidates: Candidates) -> tuple[Floats, DistanceFunction]:
    """Return the squared norms of the candidates' gradient embeddings, and a function for their squared distances.

    A gradient embedding is the gradient of the loss with respect to the head's weights, at the predicted label. It is
    the outer product of a residual and the features, so inner products factorise and no N x K x D array is formed.
    """
    features = candidates.features
    probabilities = candidates.probabilities
    task_type = candidates.task.task_type
    residuals = probabilities - task_type.encode_labels(task_type.decode_labels(probabilities), probabilities.shape[1])
    squared_norms = compute_squared_norms(residuals) * compute_squared_norms(features)

    def compute_distances(index: int) -> Floats:
        """Return the squared distance from the gradient embedding of the candidate at `index` to every candidate's."""
        residual_products = residuals[index] @ residuals.T
        feature_products = features[index] @ features.T
        return squared_norms + squared_norms[index] - 2 * residual_products * feature_products

    return squared_norms, compute_distances


@declare_task_types(MULTICLASS)
def select_by_badge(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Select candidates by k-means++ seeding on their loss gradients (BADGE), starting from the largest gradient."""
    squared_norms, compute_distances = measure_gradients(candidates)
    return sample_kmeans_plus_plus(compute_distances, len(candidates), int(squared_norms.argmax()), batch_size, rng)
