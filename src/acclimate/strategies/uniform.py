"""Random selection, the baseline for all other strategies."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Ints
from acclimate.strategies.candidates import Candidates


@declare_task_types(MULTICLASS)
def select_at_random(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Select candidates uniformly at random, without replacement."""
    return rng.choice(len(candidates), batch_size, replace=False)
