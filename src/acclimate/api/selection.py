"""Batch selection for a user's own training loop, without a project."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from acclimate import strategies
from acclimate.core.model import Linear, Model
from acclimate.core.seeds import check_seed
from acclimate.core.task import Task
from acclimate.errors import InvalidArgumentError
from acclimate.numerics.arrays import Floats, Ints, find_non_finite_row

if TYPE_CHECKING:
    import torch


def select(
    features: "ArrayLike | torch.Tensor",
    head: "torch.nn.Linear",
    n: int,
    strategy: str = "sdm-ag",
    *,
    labelled: tuple[Any, Any] | None = None,
    source: tuple[Any, Any] | None = None,
    round: int = 1,
    seed: int = 0,
) -> Ints:
    """Select the items that are most worth labelling.

    Args:
        features: An N x D tensor or array with the pool's features, as they enter `head`.
        head: The model's last layer, from D features to K logits.
        n: The number of items to select.
        strategy: The name of a built-in or registered strategy.
        labelled: The row indices of the items that already have a label, and their class indices. These rows are
            never selected.
        source: The source's S x D features and S class indices, which `qbc`, `tqs`, `aada` and `adma` use. Without
            it, the head's predictions on the pool serve as its labels, and the domain terms of `aada` and `tqs` are
            constant.
        round: The number of this round, from 1. Each round has its own random draws, and `adma` gives uncertainty
            more weight in later rounds.
        seed: The seed of the strategy's random draws.

    Returns:
        `n` distinct row indices of `features`, or all unlabelled ones if there are fewer.

    Raises:
        InvalidArgumentError: If a shape or an index is invalid, a value is not finite, or `strategy` is unknown.
    """
    check_seed(seed)
    layer = _convert_head(head)
    class_count, feature_dim = layer.weight.shape
    pool = _convert_matrix(features, "features", "features", feature_dim)

    rows, labels = labelled or ([], [])
    rows = _convert_indices(rows, "labelled", "row indices", len(rows), len(pool))
    labels = _convert_indices(labels, "labelled", "class indices", len(rows), class_count)

    source_features, source_labels = source or (pool[:0], [])
    source_features = _convert_matrix(source_features, "source", "the source features", feature_dim)
    source_labels = _convert_indices(source_labels, "source", "class indices", len(source_features), class_count)

    task = Task(source_features, source_labels, pool, rows, labels, class_count)
    return strategies.select_batch(task, Model(layer), n, strategy, seed, round)


def _convert_head(head: "torch.nn.Linear") -> Linear:
    """Convert a PyTorch linear layer to a NumPy `Linear`, after checking that it is finite with 2 or more outputs."""
    weight = _convert_matrix(head.weight, "head", "head.weight")
    if len(weight) < 2:
        raise InvalidArgumentError(f"head must have at least 2 outputs, not {len(weight)}.", parameter="head")
    bias = np.zeros(len(weight), weight.dtype) if head.bias is None else _convert_to_numpy(head.bias)
    if not np.isfinite(bias).all():
        raise InvalidArgumentError("head.bias contains NaN or infinity.", parameter="head")
    return Linear(weight, bias)


def _convert_to_numpy(values: Any) -> np.ndarray:
    """Convert a PyTorch tensor on any device, or an array-like, to NumPy. A half-precision tensor becomes float32."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16.
            values = values.float()
    return np.asarray(values)


def _convert_matrix(values: Any, parameter: str, description: str, column_count: int | None = None) -> Floats:
    """Validate `values`, and return them as a 2-D NumPy array of at least float32 precision.

    Args:
        values: A tensor or an array-like.
        parameter: The name of the public argument, which an error records.
        description: The name of `values` in an error message.
        column_count: The required number of columns, or None for any.

    Raises:
        InvalidArgumentError: If the shape is wrong, or a value is NaN or infinite.
    """
    matrix = _convert_to_numpy(values)
    if matrix.ndim != 2 or column_count not in (None, matrix.shape[1]):
        message = f"The shape of {description} must be N x {column_count or 'D'}, not {matrix.shape}."
        raise InvalidArgumentError(message, parameter=parameter)
    matrix = matrix.astype(np.promote_types(matrix.dtype, np.float32), copy=False)
    row = find_non_finite_row(matrix)
    if row is not None:
        raise InvalidArgumentError(f"Row {row} of {description} contains NaN or infinity.", parameter=parameter)
    return matrix


def _convert_indices(values: Any, parameter: str, description: str, expected_count: int, limit: int) -> Ints:
    """Validate `values`, and return them as a 1-D int64 array.

    Raises:
        InvalidArgumentError: Unless `values` are `expected_count` integers in [0, `limit`). The message refers to them
            as the `description` in `parameter`.
    """
    indices = _convert_to_numpy(values)
    is_valid = indices.shape == (expected_count,)
    if is_valid and expected_count:
        is_valid = indices.dtype.kind in "iu" and 0 <= indices.min() <= indices.max() < limit
    if not is_valid:
        message = f"The {description} in {parameter} must be {expected_count} integers from 0 to {limit - 1}."
        raise InvalidArgumentError(message, parameter=parameter)
    return indices.astype(np.int64)
