"""Uncertainty sampling by entropy."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Ints, find_top_k
from acclimate.strategies.candidates import Candidates


@declare_task_types(MULTICLASS)
def select_by_entropy(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Select the candidates whose predicted class distribution has the highest entropy."""
    return find_top_k(candidates.entropies, batch_size)
