"""Thresholds that are fitted to an audit: for accepting predictions unreviewed, and for a positive class's recall."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acclimate.metrics.intervals import Interval
from acclimate.metrics.survey import Survey
from acclimate.numerics.arrays import Floats, Mask

# The Gaussian prior on the intercept and the slope of Platt scaling. Its mean is that the model is calibrated.
PLATT_PRIOR_MEANS = np.array([0.0, 1.0])
PLATT_PRIOR_PRECISIONS = np.array([0.3, 2.0])
# Confidences are rounded down to the precision with which the acceptance threshold is printed.
CONFIDENCE_DECIMALS = 4
MAX_LOG_ODDS = 30.0
# With this many positives in the random sample, their own scores have as much weight as the fitted Platt curve.
HALF_RELIANCE_POSITIVE_COUNT = 30
# The threshold is lowered beyond the goal's recall while that adds no more than this to the false positive rate.
FALSE_POSITIVE_RATE_SLACK = 0.005
BOOTSTRAP_RESAMPLE_COUNT = 400


@dataclass(frozen=True)
class AcceptanceThreshold:
    """The confidence from which predictions can be accepted without review. The field names are JSON keys.

    Attributes:
        confidence: The minimum confidence of an accepted prediction.
        share: The fraction of all predictions that is accepted.
        error: The estimated error rate of the accepted predictions.
        error_high: The upper 95% confidence limit of that rate.
    """

    confidence: float
    share: float
    error: float
    error_high: float


def fit_acceptance_threshold(survey: Survey, is_correct: Floats, error_rate: float) -> AcceptanceThreshold | None:
    """Find the lowest confidence at which predictions can be accepted without review, with at most `error_rate` errors.

    Both the audit (the labelled random test set) and a Platt calibration curve fitted to it must meet `error_rate`.

    The audit alone could be misled by a lucky run of correct predictions, and the curve alone by its fixed shape.

    Args:
        survey: The audit, with the model's uncertainties.
        is_correct: For each sampled item 1, 0, or NaN if it has no annotation.
        error_rate: The maximum error rate of the accepted predictions.

    Returns:
        The threshold, or None if no confidence meets `error_rate`.
    """
    scale = 10**CONFIDENCE_DECIMALS
    confidences = np.floor((1 - survey.uncertainties).astype(np.float64) * scale) / scale
    negated_levels, level_indices, level_counts = np.unique(-confidences, return_inverse=True, return_counts=True)
    levels = -negated_levels  # The candidate thresholds, in descending order.
    accepted_counts = np.cumsum(level_counts)

    is_annotated = ~np.isnan(is_correct)
    sample_confidences = confidences[survey.sample_indices]
    predict_error = _fit_platt_curve(
        _compute_error_log_odds(sample_confidences[is_annotated]), is_correct[is_annotated] == 0
    )
    fitted_rates = np.cumsum(level_counts * predict_error(_compute_error_log_odds(levels))) / accepted_counts

    sample_weights = survey.compute_sample_weights(is_annotated)
    sample_levels = level_indices[survey.sample_indices]
    accepted_weights = np.cumsum(np.bincount(sample_levels, sample_weights, len(levels)))
    error_weights = np.cumsum(np.bincount(sample_levels, sample_weights * (is_correct == 0), len(levels)))
    error_rates = np.maximum(fitted_rates, error_weights / np.maximum(accepted_weights, 1e-9))

    valid_indices = np.flatnonzero((error_rates <= error_rate) & (accepted_weights > 0))
    if not len(valid_indices):
        return None
    index = valid_indices[-1]
    interval = survey.estimate_proportion(1 - is_correct, sample_confidences >= levels[index])
    if interval is None:
        return None
    return AcceptanceThreshold(
        confidence=float(levels[index]),
        share=float(accepted_counts[index] / accepted_counts[-1]),
        error=float(error_rates[index]),
        error_high=max(float(error_rates[index]), interval.high),
    )


def fit_recall_threshold(recall: float, survey: Survey, log_odds: Floats, is_positive: Floats) -> tuple[float, float]:
    """Find the threshold on the positive class's log-odds that reaches `recall`.

    An audit has few items of a rare class, and each represents many. So a Platt curve estimates where the others are.

    Args:
        recall: The recall to reach, from 0 to 1.
        survey: The audit.
        log_odds: The positive class's log-odds for the N items of the population.
        is_positive: For each sampled item 1, 0, or NaN if it has no annotation.

    Returns:
        The threshold, and the recall that is expected at it.
    """
    is_annotated = ~np.isnan(is_positive)
    indices = survey.sample_indices[is_annotated]
    outcomes = is_positive[is_annotated]
    sample_weights = survey.compute_sample_weights(is_annotated)[is_annotated]
    # An item that represents only itself is from a fully sampled stratum, so it is no random draw.
    is_random = ~np.isclose(sample_weights, survey.population_weights[indices])
    clipped = log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    predict_positive = _fit_platt_curve(clipped[indices[is_random]], outcomes[is_random] == 1)

    # The expected weight of positives and of negatives at each item of the population.
    positive_weights = survey.population_weights * predict_positive(clipped)
    positive_weights[indices] = survey.population_weights[indices] * outcomes
    negative_weights = survey.population_weights - positive_weights
    reliance = 1 - HALF_RELIANCE_POSITIVE_COUNT / (HALF_RELIANCE_POSITIVE_COUNT + outcomes[is_random].sum())
    positive_weights *= 1 - reliance
    positive_weights[indices] += reliance * sample_weights * outcomes

    threshold = _find_threshold(log_odds, positive_weights, recall)
    if outcomes.any():  # The annotations alone must reach the recall too, in case the curve's shape is wrong.
        threshold = min(threshold, _find_threshold(log_odds[indices], sample_weights * outcomes, recall))
    if threshold > 0 and negative_weights.any():
        false_positive_rate = negative_weights[log_odds > threshold].sum() / negative_weights.sum()
        allowed_rate = min(false_positive_rate + FALSE_POSITIVE_RATE_SLACK, 1)
        threshold = min(threshold, max(0, _find_threshold(log_odds, negative_weights, allowed_rate)))
    expected_recall = positive_weights[log_odds > threshold].sum() / max(positive_weights.sum(), 1e-30)
    return threshold, float(expected_recall)


def compute_false_positive_rate(recall: float, log_odds: Floats, is_positive: Mask, sample_weights: Floats) -> float:
    """Return a sample's false positive rate at the highest threshold that reaches `recall` on it.

    Args:
        recall: The recall to reach, from 0 to 1.
        log_odds: The positive class's log-odds for the n items.
        is_positive: Which items are of the positive class. At least one must not be.
        sample_weights: The n items' weights.
    """
    is_flagged = log_odds > _find_threshold(log_odds, sample_weights * is_positive, recall)
    return float(np.average(is_flagged[~is_positive], weights=sample_weights[~is_positive]))


def compare_false_positive_rates(
    recall: float | None, log_odds: Floats, baseline_scores: Floats, is_positive: Mask, sample_weights: Floats
) -> tuple[float, float, Interval]:
    """Compare the false positive rates of a model and a baseline at the same recall.

    Args:
        recall: The recall at which to compare, or None to use that of a baseline with fixed decisions.
        log_odds: The model's log-odds of the positive class for the n items.
        baseline_scores: The baseline's log-odds, or if `recall` is None, whether it predicts the positive class.
        is_positive: Which items are of the positive class. There must be items of both kinds.
        sample_weights: The n items' weights.

    Returns:
        The recall, the baseline's false positive rate, and the amount by which the model's is lower, with an interval
        from a Bayesian bootstrap.
    """

    def measure_rates(weights: Floats) -> tuple[float, float, float]:
        """Return (recall, baseline's false positive rate, that rate minus the model's) under the sample `weights`."""
        if recall is None:
            common_recall = float(np.average(baseline_scores[is_positive], weights=weights[is_positive]))
            baseline_rate = float(np.average(baseline_scores[~is_positive], weights=weights[~is_positive]))
        else:
            common_recall = recall
            baseline_rate = compute_false_positive_rate(recall, baseline_scores, is_positive, weights)
        model_rate = compute_false_positive_rate(common_recall, log_odds, is_positive, weights)
        return common_recall, baseline_rate, baseline_rate - model_rate

    common_recall, baseline_rate, reduction = measure_rates(sample_weights)
    rng = np.random.default_rng(0)
    resampled_reductions = []
    for _ in range(BOOTSTRAP_RESAMPLE_COUNT):
        _, _, resampled_reduction = measure_rates(sample_weights * rng.exponential(size=len(sample_weights)))
        resampled_reductions.append(resampled_reduction)
    low, high = np.quantile(resampled_reductions, [0.025, 0.975]).tolist()
    return common_recall, baseline_rate, Interval(reduction, min(low, reduction), max(high, reduction))


def _fit_platt_curve(log_odds: Floats, outcomes: Mask) -> Callable[[Floats], Floats]:
    """Fit Platt scaling to `log_odds` and the true `outcomes`, and return a function from log-odds to probability."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def compute_negative_log_posterior(parameters: Floats) -> float:
        """Return the logistic loss of the (intercept, slope) `parameters`, plus the penalty of their Gaussian prior."""
        calibrated = parameters[0] + parameters[1] * log_odds
        penalty = PLATT_PRIOR_PRECISIONS @ (parameters - PLATT_PRIOR_MEANS) ** 2 / 2
        return float(np.sum(np.logaddexp(0, calibrated) - outcomes * calibrated) + penalty)

    intercept, slope = minimize(compute_negative_log_posterior, PLATT_PRIOR_MEANS).x
    return lambda values: expit(intercept + slope * values)


def _compute_error_log_odds(confidences: Floats) -> Floats:
    """Return the log-odds that each prediction is wrong, with `confidences` clipped to [0.001, 0.999]."""
    uncertainties = np.clip(1 - confidences, 1e-3, 1 - 1e-3)
    return np.log(uncertainties / (1 - uncertainties))


def _find_threshold(scores: Floats, weights: Floats, fraction: float) -> float:
    """Return a threshold that selects the fewest top-scoring items that have `fraction` of the total `weights`.

    It lies midway between the last selected score and the next lower one.
    """
    ranking = np.argsort(-scores, kind="stable")
    cumulative_weights = np.cumsum(weights[ranking])
    last_score = scores[ranking[cumulative_weights.searchsorted(fraction * cumulative_weights[-1] * (1 - 1e-9))]]
    next_score = scores[scores < last_score].max(initial=last_score - 1)
    return float(last_score + next_score) / 2
