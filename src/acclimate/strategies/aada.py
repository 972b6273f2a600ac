"""The query of Active Adversarial Domain Adaptation (AADA), after Su et al. (WACV 2020)."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Ints, find_top_k
from acclimate.strategies.auxiliary_heads import compute_target_log_odds
from acclimate.strategies.candidates import Candidates


@declare_task_types(MULTICLASS)
def select_by_aada(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Select the candidates with the highest product of predictive entropy and odds of being a target item."""
    # The product is ranked by its logarithm, because the odds overflow when the discriminator is confident.
    log_entropies = np.log(np.maximum(candidates.entropies, 1e-30))
    return find_top_k(compute_target_log_odds(candidates, rng) + log_entropies, batch_size)
