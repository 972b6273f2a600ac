"""Identifiers of random streams, for use as `np.random.default_rng([seed, STREAM])`.

Each use of the seed has its own stream, so that the number of draws in one step never changes another step's results.
The values are part of every seeded result, and must not change.
"""

import numpy as np

from acclimate.errors import InvalidArgumentError

TRAINING_STREAM = 0
SELECTION_STREAM = 1
AUDIT_STREAM = 2
FINETUNE_STREAM = 3
SYNTHESIS_STREAM = 4
VALIDATION_STREAM = 5
DRIFT_STREAM = 6
SAMPLING_STREAM = 7
DISTILLATION_STREAM = 8


def check_seed(seed: int) -> None:
    """Check that `seed` can seed a NumPy generator.

    Raises:
        InvalidArgumentError: If it is not a non-negative integer.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        message = f"The seed must be an integer of at least 0, not {seed!r}."
        raise InvalidArgumentError(message, parameter="seed", value=seed)
