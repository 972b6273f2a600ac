"""The queries of Select-by-Distinctive-Margin (SDM; Xie et al., CVPR 2022).

Equation numbers are those of the paper's supplement. The equations are defined on the softmax of the logits.
"""

import numpy as np

from acclimate.core.model import SDM_MARGIN
from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints, find_top_k, iter_blocks, softmax
from acclimate.strategies.candidates import Candidates

GRADIENT_WEIGHT = 0.01  # The paper's lambda.
# A generous upper bound on the error of a cosine that is computed in float32.
MAX_FLOAT32_COSINE_ERROR = 0.01


def compute_margin_scores(logits: Floats) -> Floats:
    """Return each item's margin uncertainty Q = 1 - (p_first - p_second), from N x K `logits`.

    p_first and p_second are the two highest softmax probabilities. This is Eq. 7 of the SDM paper's supplement.
    """
    rows = np.arange(len(logits))
    first_classes = logits.argmax(1)
    # The odds against the first class keep Q exact where p_first rounds to 1.
    odds = logits - logits[rows, first_classes, None]
    np.exp(odds, out=odds)
    odds[rows, first_classes] = 0
    odds_sums = np.einsum("ij->i", odds)
    return (odds_sums + odds[rows, odds.argmax(1)]) / (1 + odds_sums)


def compute_gradient_cosines(logits: Floats, gram: Floats) -> Floats:
    """Return each item's cosine between two gradients with respect to its features (SDM supplement, Eq. 13).

    One is the gradient of the margin loss, and the other is that of the margin uncertainty 1 - (p_first - p_second).

    Each gradient is W^T c for the head's weights W and K coefficients c. So the Gram matrix gives every inner product,
    and no N x D gradient is formed. Where either gradient is zero, the cosine is 0.

    Args:
        logits: N x K.
        gram: The K x K result of `compute_gram_matrix`. Its dtype sets the precision.
    """
    logits = logits.astype(gram.dtype, copy=False)
    rows = np.arange(len(logits))
    probabilities = softmax(logits)
    first_classes = logits.argmax(1)
    other_logits = logits.copy()
    other_logits[rows, first_classes] = -np.inf
    second_classes = other_logits.argmax(1)

    # Eq. 14. The label is unknown, so the two most probable classes replace it, weighted by their probability.
    loss_coefficients = np.zeros_like(logits)
    for labels in (first_classes, second_classes):
        is_violation = logits > logits[rows, labels, None] - SDM_MARGIN
        weights = probabilities[rows, labels]
        loss_coefficients += weights[:, None] * is_violation
        loss_coefficients[rows, labels] -= weights * np.count_nonzero(is_violation, axis=1)

    # Eq. 15. The coefficients sum to zero, which gives the first class's coefficient without cancellation error.
    probability_margins = probabilities[rows, first_classes] - probabilities[rows, second_classes]
    query_coefficients = probability_margins[:, None] * probabilities
    query_coefficients[rows, second_classes] += probabilities[rows, second_classes]
    query_coefficients[rows, first_classes] = 0
    query_coefficients[rows, first_classes] = -query_coefficients.sum(1)

    loss_times_gram = loss_coefficients @ gram
    loss_squared_norms = np.vecdot(loss_times_gram, loss_coefficients)
    query_squared_norms = np.vecdot(query_coefficients @ gram, query_coefficients)
    norm_products = np.sqrt(np.maximum(loss_squared_norms * query_squared_norms, 0))
    inner_products = np.vecdot(loss_times_gram, query_coefficients)
    cosines = np.divide(inner_products, norm_products, out=np.zeros(len(rows)), where=norm_products > 0)
    return cosines.clip(-1, 1)


def compute_gram_matrix(weight: Floats) -> Floats:
    """Return W W^T in float64, for the head's K x D `weight` with its mean row subtracted.

    The subtraction reduces the rounding error, and does not change the cosines of `compute_gradient_cosines`.
    """
    centred = weight - weight.mean(0, dtype=np.float64)
    return centred @ centred.T


@declare_task_types(MULTICLASS)
def select_by_margin(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Return the indices of the candidates with the smallest margin between their two most probable classes.

    This is the query of SDM, SDM-A and UCN (Joshi et al., 2012).
    """
    return find_top_k(candidates.map_logits(compute_margin_scores), batch_size)


@declare_task_types(MULTICLASS)
def select_by_margin_and_gradient(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Return the indices of the candidates with the highest margin uncertainty plus weighted gradient cosine.

    The cosine is between the feature gradients of the margin loss and of the uncertainty, and its weight (lambda) is
    `GRADIENT_WEIGHT`. This is the query of SDM-G and SDM-AG, Eq. 13 of the SDM paper's supplement.
    """
    model = candidates.model
    task = candidates.task
    margin_scores = candidates.map_logits(compute_margin_scores).astype(np.float64)
    gram = compute_gram_matrix(model.head.weight)

    def find_contenders(scores: Floats, max_cosine_error: float) -> Ints:
        """Return the indices of the `scores` that could be in the top `batch_size`, given this error in each cosine."""
        cutoff = np.partition(scores, -batch_size)[-batch_size]
        return np.flatnonzero(scores >= cutoff - 2 * max_cosine_error * GRADIENT_WEIGHT)

    def compute_total_scores(indices: Ints, gram: Floats) -> Floats:
        """Return the margin uncertainty plus the weighted gradient cosine of the candidates at `indices`."""
        cosines = []
        for block in iter_blocks(len(indices), max(model.class_count, task.embedding_dim), max_elements=2**17):
            logits = model.logits(task.pool[candidates.pool_indices[indices[block]]])
            cosines.append(compute_gradient_cosines(logits, gram))
        return margin_scores[indices] + GRADIENT_WEIGHT * np.concatenate(cosines)

    # The cosine changes a score by at most lambda, so no item further below the cutoff can enter the batch.
    contenders = find_contenders(margin_scores, max_cosine_error=1)
    # A head with low confidence everywhere leaves many contenders. No gradient is tiny then, so float32 can prune.
    if len(contenders) > 10 * batch_size and margin_scores[contenders].min() > 0.5:
        approximate_scores = compute_total_scores(contenders, gram.astype(np.float32))
        contenders = contenders[find_contenders(approximate_scores, MAX_FLOAT32_COSINE_ERROR)]
    return contenders[find_top_k(compute_total_scores(contenders, gram), batch_size)]
