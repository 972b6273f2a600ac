"""Query strategies by name.

A strategy is a callable `strategy(candidates, n, rng)` that returns `n` distinct indices into the `Candidates`. It may
assume that 1 <= n <= len(candidates).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from acclimate.core.model import Model
from acclimate.core.registry import Registry
from acclimate.core.seeds import SELECTION_STREAM
from acclimate.core.task import Task
from acclimate.errors import InvalidArgumentError
from acclimate.errors.methods import MethodContractError
from acclimate.numerics.arrays import Ints
from acclimate.strategies.candidates import Candidates

Strategy = Callable[[Candidates, int, np.random.Generator], ArrayLike]

STRATEGIES = Registry[Strategy](
    "strategy",
    __name__,
    {
        "default": "coverage:DEFAULT_STRATEGY",
        "sdm-ag": "sdm:select_by_margin_and_gradient",
        "sdm-g": "sdm:select_by_margin_and_gradient",
        "sdm-a": "sdm:select_by_margin",
        "sdm": "sdm:select_by_margin",
        "random": "uniform:select_at_random",
        "ucn": "sdm:select_by_margin",
        "qbc": "qbc:select_by_qbc",
        "aada": "aada:select_by_aada",
        "adma": "adma:select_by_adma",
        "tqs": "tqs:select_by_tqs",
        "entropy": "entropy:select_by_entropy",
        "coreset": "coreset:select_by_coreset",
        "badge": "badge:select_by_badge",
        "clue": "clue:select_by_clue",
        "las": "las:select_by_las",
    },
)
register_strategy = STRATEGIES.register
"""`@register_strategy(name)` registers a function `strategy(candidates, n, rng)` that returns `n` distinct indices."""


def check_batch_size(batch_size: int) -> None:
    """Check the number of items to select, which the public interface calls `n`.

    Raises:
        InvalidArgumentError: If `batch_size` is not a positive integer.
    """
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        message = f"The batch size must be an integer of at least 1, not {batch_size!r}."
        raise InvalidArgumentError(message, parameter="n", value=batch_size)


def select_batch(
    task: Task,
    model: Model,
    batch_size: int,
    strategy: str | Strategy,
    seed: int,
    round_number: int,
    excluded_indices: Ints | None = None,
) -> Ints:
    """Return the pool indices of the unlabelled items that a strategy selects.

    Args:
        task: The pool and the labels so far.
        model: The current model. If its logits are all zero, "default" replaces any strategy except "random".
        batch_size: The number of items to select. If fewer are eligible, all of those are returned.
        strategy: The strategy's name, or the strategy itself.
        seed: With `round_number`, the seed of the strategy's random draws.
        round_number: The number of this round, from 1.
        excluded_indices: Pool indices that must not be selected.
    """
    if model.is_blank and strategy != "random":  # All scores would tie, and the first items would be selected.
        strategy = "default"
    eligible_indices = task.unlabelled()
    if excluded_indices is not None:
        eligible_indices = np.setdiff1d(eligible_indices, excluded_indices, assume_unique=True)
    rng = np.random.default_rng([seed, SELECTION_STREAM, round_number])
    return run_strategy(strategy, Candidates(task, model, eligible_indices, round_number), batch_size, rng)


def run_strategy(strategy: str | Strategy, candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Run a strategy, check its result, and return the pool indices of the selected candidates.

    Args:
        strategy: The strategy's name, or the strategy itself.
        candidates: The items that may be selected.
        batch_size: The number of items to select. It is capped at the number of candidates.
        rng: The strategy's only source of randomness.

    Raises:
        UnsupportedTaskTypeError: If the strategy does not support the task's type.
        MethodContractError: If the strategy does not return that many distinct candidate indices.
    """
    select = STRATEGIES.resolve_for_task_type(strategy, candidates.task.task_type)
    check_batch_size(batch_size)
    batch_size = min(batch_size, len(candidates))
    if batch_size == 0:
        return candidates.pool_indices
    indices = np.asarray(select(candidates, batch_size, rng))
    is_in_range = indices.dtype.kind in "iu" and bool(np.all((indices >= 0) & (indices < len(candidates))))
    if not is_in_range or indices.shape != (batch_size,) or len(np.unique(indices)) != batch_size:
        message = f"The strategy {strategy!r} must return {batch_size} distinct indices below {len(candidates)}."
        raise MethodContractError(message, kind="strategy", name=str(strategy))
    return candidates.pool_indices[indices]
