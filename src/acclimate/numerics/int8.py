"""Symmetric per-channel int8 quantisation of weights. It is for storage only: inference runs in floating point."""

import numpy as np
from numpy.typing import NDArray

from acclimate.numerics.arrays import Floats

MIN_QUANTISED_SIZE = 4096


def quantise_weight(weight: Floats, axis: int = 0) -> tuple[NDArray[np.int8], Floats]:
    """Return int8 values and float32 scales whose product approximates `weight`.

    Args:
        weight: An array of any shape.
        axis: The channel axis. The scales have the length of `weight` on this axis, and 1 on the others.
    """
    other_axes = tuple(other for other in range(weight.ndim) if other != axis)
    scales = np.maximum(np.abs(weight).max(other_axes, keepdims=True) / 127, 1e-30).astype(np.float32)
    return np.round(weight / scales).astype(np.int8), scales


def is_quantisable(weight: NDArray) -> bool:
    """Return whether `weight` is a float32 matrix or tensor that is large enough for quantisation to save space."""
    return weight.dtype == np.float32 and weight.ndim > 1 and weight.size >= MIN_QUANTISED_SIZE


def quantise_losslessly(weight: NDArray) -> tuple[NDArray[np.int8], Floats] | None:
    """Return (int8 values, float32 scales) whose product reproduces `weight`, or None if there are none.

    This succeeds for a weight that was quantised before, along its first or last axis. A weight that is too small to
    quantise, or is not a float32 matrix or tensor, gives None.
    """
    if not is_quantisable(weight):
        return None
    for axis in (0, weight.ndim - 1):
        values, scales = quantise_weight(weight, axis)
        if (np.abs(values * scales - weight) <= 1e-3 * scales).all():
            return values, scales
    return None
