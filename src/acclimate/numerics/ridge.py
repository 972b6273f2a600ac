"""Ridge regression in closed form, without an intercept."""

import numpy as np

from acclimate.numerics.arrays import Floats, Ints


def invert_regularised_gram(gram: Floats, penalty: float | Floats) -> Floats:
    """Return the inverse of `gram` with `penalty` added to its diagonal.

    Args:
        gram: M x M. It is X^T X in the primal form, and the kernel matrix X X^T in the dual form.
        penalty: The L2 penalty, as a scalar or as M values.
    """
    return np.linalg.inv(gram + penalty * np.eye(len(gram), dtype=np.float32))


def fit_ridge(features: Floats, targets: Floats | Ints, penalty: float) -> Floats:
    """Return the coefficients W that minimise |features W - targets|^2 + penalty |W|^2.

    Args:
        features: N x D.
        targets: N values, or N x K.
        penalty: The L2 penalty.

    Returns:
        D coefficients, or D x K.
    """
    return invert_regularised_gram(features.T @ features, penalty) @ (features.T @ targets)


def compute_leave_one_out_scores(scores: Floats, targets: Floats, leverages: Floats) -> Floats:
    """Return the scores that each item would get from a regression that was fitted without it.

    Args:
        scores: The fitted values of the training items.
        targets: The values that they were fitted to. The shape broadcasts with that of `scores`.
        leverages: The diagonal of the hat matrix, in a shape that broadcasts likewise.
    """
    return (scores - leverages * targets) / (1 - leverages)
