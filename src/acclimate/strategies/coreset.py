"""CoreSet (Sener and Savarese, ICLR 2018), by greedy k-centre."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Ints, iter_blocks
from acclimate.numerics.distances import compute_squared_distances, make_distance_function
from acclimate.strategies.candidates import Candidates


@declare_task_types(MULTICLASS)
def select_by_coreset(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Repeatedly select the candidate that is farthest from its nearest labelled or selected target item."""
    features = candidates.features
    labelled_features = candidates.labelled_features
    min_distances = np.full(len(features), np.inf, features.dtype)
    if len(labelled_features):
        for block in iter_blocks(len(features), len(labelled_features)):
            min_distances[block] = compute_squared_distances(features[block], labelled_features).min(1)
        selected = [int(min_distances.argmax())]
    else:
        selected = [int(rng.integers(len(features)))]
    compute_distances = make_distance_function(features)
    while len(selected) < batch_size:
        np.minimum(min_distances, compute_distances(selected[-1]), out=min_distances)
        min_distances[selected[-1]] = -np.inf
        selected.append(int(min_distances.argmax()))
    return np.array(selected)
