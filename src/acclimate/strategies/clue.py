"""The query of Clustering Uncertainty-weighted Embeddings (CLUE; Prabhu et al., ICCV 2021), at a temperature of 1."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Ints
from acclimate.strategies.candidates import Candidates
from acclimate.strategies.clusters import find_cluster_representatives


@declare_task_types(MULTICLASS)
def select_by_clue(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Cluster the candidates by entropy-weighted k-means, and return the index of the one nearest to each centre."""
    return find_cluster_representatives(candidates.features, candidates.entropies, batch_size, rng)
