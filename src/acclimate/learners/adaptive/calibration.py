"""Calibration of the default learner: a temperature for each head, and the pool's class priors.

The formulas are for mutually exclusive classes.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from acclimate.core.task_types import MULTICLASS
from acclimate.numerics.arrays import Floats, Ints
from acclimate.utils.sampling import limit_by_stride

# The prior standard deviation of the logarithm of each head's weight.
LOG_WEIGHT_PRIOR_STD = 1.2
# Active selection seeks out confident errors, so the likelihood treats this fraction of the labels as uniform noise.
LABEL_NOISE = 0.2
# The maximum mean confidence that is assumed without validation labels.
MAX_UNVALIDATED_CONFIDENCE = 0.98
MAX_CONFIDENCE_SAMPLE_SIZE = 2000
EM_STEPS = 3
EM_PSEUDO_COUNT = 5


def fit_head_weights(scores: Floats, labels: Ints, prior_weights: Sequence[float]) -> list[float]:
    """Return a weight for each of H heads, so that the weighted sum of their scores gives calibrated logits.

    The weights are the maximum a posteriori estimate on `labels`. They both combine and temperature-scale the heads.

    Args:
        scores: The heads' H x L x K out-of-fold scores.
        labels: The L true labels. If there are none, the result is `prior_weights`.
        prior_weights: The H medians of the log-normal prior.
    """
    if not len(labels):
        return list(prior_weights)
    class_count = scores.shape[2]

    def compute_negative_log_posterior(log_ratios: Floats) -> float:
        """Return the negative log-posterior of the head weights `prior_weights * exp(log_ratios)`."""
        logits = np.tensordot(prior_weights * np.exp(log_ratios), scores, 1)
        likelihoods = (1 - LABEL_NOISE) * MULTICLASS.compute_likelihoods(logits, labels) + LABEL_NOISE / class_count
        return np.square(log_ratios / LOG_WEIGHT_PRIOR_STD).sum() / 2 - np.log(likelihoods).sum()

    # The objective can have several local minima, so this is a coarse-to-fine grid search.
    log_ratios = np.zeros(len(prior_weights))
    directions = np.array(list(product((0, -1, 1), repeat=len(prior_weights))))
    for step_size in 1.5 / 2 ** np.arange(6):
        log_ratios = min(log_ratios + step_size * directions, key=compute_negative_log_posterior)
    return (prior_weights * np.exp(log_ratios)).tolist()


def fit_scale_to_confidence(scores: Floats, confidence: float, max_scale: float) -> float:
    """Return the factor that turns `scores` into logits with a given mean confidence.

    Args:
        scores: N x K.
        confidence: The mean confidence to reach. It is capped at `MAX_UNVALIDATED_CONFIDENCE`.
        max_scale: The upper bound of the result. The lower bound is 1% of it.
    """
    from scipy.optimize import brentq

    sample = limit_by_stride(scores, MAX_CONFIDENCE_SAMPLE_SIZE)
    target_confidence = min(confidence, MAX_UNVALIDATED_CONFIDENCE)
    min_scale = max_scale / 100

    def compute_excess_confidence(scale: float) -> float:
        """Return the sample's mean confidence with its scores multiplied by `scale`, minus the target confidence."""
        return float(MULTICLASS.compute_probabilities(scale * sample).max(1).mean()) - target_confidence

    if compute_excess_confidence(min_scale) >= 0:
        return min_scale
    if compute_excess_confidence(max_scale) <= 0:
        return max_scale
    return brentq(compute_excess_confidence, min_scale, max_scale, rtol=0.01)


def estimate_log_class_priors(logits: Floats, labelled: Ints, labels: Ints) -> Floats:
    """Estimate the pool's class priors by expectation maximisation (Saerens et al., 2002).

    Args:
        logits: The pool's N x K logits, from a model with uniform class priors.
        labelled: The pool indices of the items whose class is known.
        labels: Their classes.

    Returns:
        For each of the K classes, the logarithm of its prior divided by the uniform prior.
    """
    log_priors = np.zeros(logits.shape[1], np.float32)
    for _ in range(EM_STEPS):
        probabilities = MULTICLASS.compute_probabilities(logits + log_priors)
        counts = np.delete(probabilities, labelled, 0).sum(0) + EM_PSEUDO_COUNT
        counts += np.bincount(labels, minlength=len(counts))
        log_priors = np.log(counts / counts.mean())
    return log_priors


def shrink_class_priors(probabilities: Floats, source_priors: Floats, noise_std: float) -> Floats:
    """Return the pool's K predicted class priors, shrunk towards the source's as in the James-Stein estimator.

    A class that the source lacks keeps its predicted prior.

    Args:
        probabilities: The pool's N x K predicted probabilities.
        source_priors: The source's K class frequencies, which sum to 1.
        noise_std: The standard deviation of the log ratios of the priors that is attributed to model error.
    """
    priors = probabilities.mean(0)
    is_in_source = source_priors > 0
    log_ratios = np.log((priors[is_in_source] + 0.02 / len(priors)) / source_priors[is_in_source])
    log_ratios -= log_ratios.mean()
    signal_fraction = 1 - noise_std**2 / max(log_ratios.var(), noise_std**2)
    shrunk = source_priors[is_in_source] * np.exp(log_ratios * signal_fraction)
    priors[is_in_source] = priors[is_in_source].sum() * shrunk / shrunk.sum()
    return priors
