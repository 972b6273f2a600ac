"""95% confidence intervals for proportions, and their combination."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The standard normal quantile of a two-sided 95% interval.
Z_95 = 1.959964


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% confidence interval.

    Attributes:
        value: The point estimate.
        low: The lower limit.
        high: The upper limit.
    """

    value: float
    low: float
    high: float


def compute_wilson_interval(observed_rate: float, sample_size: float) -> Interval:
    """Return Wilson's score interval for a proportion.

    Args:
        observed_rate: The fraction of successes, from 0 to 1.
        sample_size: The number of items. An effective sample size may be fractional or infinite.
    """
    centre = observed_rate + Z_95**2 / (2 * sample_size)
    radius = Z_95 * math.sqrt(observed_rate * (1 - observed_rate) / sample_size + (Z_95 / (2 * sample_size)) ** 2)
    denominator = 1 + Z_95**2 / sample_size
    low = min((centre - radius) / denominator, observed_rate)
    high = max((centre + radius) / denominator, observed_rate)
    return Interval(observed_rate, max(0, low), min(1, high))


def compute_required_sample_size(observed_rate: float, lower_bound: float) -> int:
    """Return the sample size at which the 95% Wilson interval excludes `lower_bound`.

    Args:
        observed_rate: The expected success rate, in (lower_bound, 1].
        lower_bound: The rate that the interval's lower limit must reach.
    """
    return math.ceil(Z_95**2 * lower_bound * (1 - lower_bound) / (observed_rate - lower_bound) ** 2)


def compute_likely_lower_bound(goal_rate: float) -> float:
    """Return the value that a lower confidence limit must reach for a goal of `goal_rate` to count as likely met.

    It is the rate with twice the errors that the goal allows, but at least half of the goal: 0.8 for a goal of 0.9.
    """
    return max(2 * goal_rate - 1, goal_rate / 2)


def combine_intervals(value: float, intervals: Sequence[Interval], weight: float = 1) -> Interval:
    """Return an interval within [0, 1] for an estimate with several independent errors (Zou and Donner's MOVER).

    Args:
        value: The point estimate.
        intervals: One interval for each source of error.
        weight: The factor with which each of those errors enters the estimate.
    """
    lower_radius = weight * math.hypot(*(interval.value - interval.low for interval in intervals))
    upper_radius = weight * math.hypot(*(interval.high - interval.value for interval in intervals))
    return Interval(value, max(0, value - lower_radius), min(1, value + upper_radius))


def average_intervals(intervals: Sequence[Interval]) -> Interval:
    """Return the mean of independent proportions, with its interval."""
    mean = sum(interval.value for interval in intervals) / len(intervals)
    return combine_intervals(mean, intervals, 1 / len(intervals))
