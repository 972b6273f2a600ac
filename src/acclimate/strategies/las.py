"""Local context-aware Active Selection (LAS), the query of LADA (Sun et al., ICCV 2023)."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints, find_top_k, l2_normalise
from acclimate.numerics.distances import find_nearest_neighbours
from acclimate.strategies.candidates import Candidates
from acclimate.strategies.clusters import find_cluster_representatives

NEIGHBOUR_COUNT = 5
SHORTLIST_FACTOR = 11  # The paper's 1 + M.


def compute_local_inconsistencies(unit_features: Floats, probabilities: Floats) -> Floats:
    """Return how much each item's prediction differs from its nearest neighbours' predictions.

    An item's disagreement is the negative dot product of its class probabilities with a neighbour's, averaged with
    cosine similarities as weights. The result is that disagreement plus the neighbours' weighted mean disagreement.

    Args:
        unit_features: N x D, with rows of unit length.
        probabilities: N x K.
    """
    neighbours, cosines = find_nearest_neighbours(unit_features, min(NEIGHBOUR_COUNT, len(unit_features) - 1))
    weights = np.maximum(cosines, 1e-12)
    weights /= weights.sum(1, keepdims=True)
    disagreements = np.zeros(len(unit_features))
    for neighbour_indices, neighbour_weights in zip(neighbours.T, weights.T, strict=True):
        disagreements -= neighbour_weights * np.vecdot(probabilities, probabilities[neighbour_indices])
    return disagreements + np.vecdot(weights, disagreements[neighbours])


@declare_task_types(MULTICLASS)
def select_by_las(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Shortlist the candidates whose predictions differ most from their neighbours', then select one per cluster."""
    unit_features = l2_normalise(candidates.features)
    inconsistencies = compute_local_inconsistencies(unit_features, candidates.probabilities)
    shortlist = find_top_k(inconsistencies, SHORTLIST_FACTOR * batch_size)
    return shortlist[find_cluster_representatives(unit_features[shortlist], np.ones(len(shortlist)), batch_size, rng)]
