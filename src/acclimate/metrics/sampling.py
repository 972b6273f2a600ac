"""The sampling design of an audit: stratified by the variance of correctness, with a minimum for each class."""

import numpy as np

from acclimate.core.decision_rules import ARGMAX, Scores
from acclimate.numerics.arrays import Floats, Ints

# Models make confident errors, so each item's error probability is shrunk towards the mean by this fraction.
ERROR_SMOOTHING = 0.1
# The same for the probability of the positive class. The audit must find its false negatives, which have low scores.
POSITIVE_CLASS_SMOOTHING = 0.5
# Predicted classes are raised to this expected count, rarest first, until that takes the given fraction of the sample.
MIN_ITEMS_PER_CLASS = 12
MAX_CLASS_TOP_UP_FRACTION = 0.35
# The inclusion probabilities in a stratum span this ratio, or more if it would otherwise expect too few items.
STRATUM_PROBABILITY_RATIO = 1.6
MIN_ITEMS_PER_STRATUM = 8


def smooth_probabilities(probabilities: Floats, smoothing: float = ERROR_SMOOTHING) -> Floats:
    """Return N `probabilities` shrunk towards their mean by the fraction `smoothing`. All results are positive."""
    return (1 - smoothing) * probabilities + smoothing * max(float(probabilities.mean()), 1e-6)


def compute_inclusion_probabilities(scores: Scores, population_weights: Floats, sample_size: int) -> Floats:
    """Return each item's intended probability of being drawn for the audit (the random test set).

    The probability is proportional to the standard deviation of the item's outcome (Neyman allocation), so uncertain
    items are drawn more often. It is then raised for the items of rarely predicted classes.

    Args:
        scores: The model's scores for the N items.
        population_weights: The number of pool items that each of the N items represents.
        sample_size: The size of the whole audit.
    """
    predictions = ARGMAX.decide_labels(scores)
    deviations = _compute_bernoulli_std(smooth_probabilities(1 - predictions.confidences))
    if scores.positive_class is not None:
        positive_probabilities = smooth_probabilities(scores.positive_probabilities, POSITIVE_CLASS_SMOOTHING)
        deviations = np.maximum(deviations, _compute_bernoulli_std(positive_probabilities))
    probabilities = sample_size * population_weights * deviations / (population_weights @ deviations)

    _, class_indices, class_sizes = np.unique(predictions.labels, return_inverse=True, return_counts=True)
    expected_counts = np.bincount(class_indices, probabilities)
    min_counts = np.minimum(class_sizes, min(MIN_ITEMS_PER_CLASS, sample_size / len(class_sizes)))
    top_ups = (min_counts - expected_counts).clip(0)
    rarest_first = np.argsort(expected_counts)
    top_ups[rarest_first[np.cumsum(top_ups[rarest_first]) > MAX_CLASS_TOP_UP_FRACTION * sample_size]] = 0
    # The other classes pay for the top-ups, with at most half of their own items.
    reduction_factor = 1 - top_ups.sum() / max(expected_counts[top_ups == 0].sum(), 2 * top_ups.sum(), 1e-9)
    class_factors = np.where(top_ups > 0, 1 + top_ups / expected_counts, reduction_factor)
    return np.minimum(probabilities * class_factors[class_indices], 1)


def assign_strata(inclusion_probabilities: Floats) -> Ints:
    """Return each item's stratum number, where a stratum is a band of similar `inclusion_probabilities`.

    Stratum 0 has the highest probabilities. Adjacent bands are merged until each stratum is expected to contribute at
    least `MIN_ITEMS_PER_STRATUM` items to the sample.
    """
    log_ratios = np.log(inclusion_probabilities.max() / inclusion_probabilities)
    _, bands = np.unique(np.floor(log_ratios / np.log(STRATUM_PROBABILITY_RATIO)), return_inverse=True)
    expected_counts = np.bincount(bands, inclusion_probabilities)
    band_strata = [0]
    current_expected_count = 0.0
    for band in range(1, len(expected_counts)):
        current_expected_count += expected_counts[band - 1]
        if min(current_expected_count, expected_counts[band:].sum()) >= MIN_ITEMS_PER_STRATUM:
            band_strata.append(band_strata[-1] + 1)
            current_expected_count = 0.0
        else:
            band_strata.append(band_strata[-1])
    return np.array(band_strata)[bands]


def draw_stratified_sample(
    strata: Ints,
    inclusion_probabilities: Floats,
    sort_keys: Ints,
    drawn_indices: Ints,
    sample_size: int,
    rng: np.random.Generator,
) -> Ints:
    """Draw `sample_size` more items for a stratified sample (the audit), and return their indices in random order.

    Within a stratum, every item has the same probability. The draw is systematic in the order of `sort_keys`, so that
    it spreads evenly over their values.

    Args:
        strata: The stratum of each of the N items.
        inclusion_probabilities: N values, whose sums decide the allocation to the strata.
        sort_keys: One row of N values for each key, such as class and group. The first row is the primary key.
        drawn_indices: The items that are already in the audit. They count towards the allocation.
        sample_size: The number of items to add. If fewer are left, all of those are returned.
        rng: Source of the draws.
    """
    _, strata, stratum_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    drawn_counts = np.bincount(strata[drawn_indices], minlength=len(stratum_sizes))
    stratum_weights = np.bincount(strata, inclusion_probabilities)
    counts = drawn_counts.copy()
    for _ in range(min(sample_size, len(strata) - len(drawn_indices))):
        # One more item reduces a stratum's variance by weight^2 / (count (count + 1)).
        variance_reductions = stratum_weights**2 / np.maximum(counts * (counts + 1), 1e-18)
        counts[np.where(counts < stratum_sizes, variance_reductions, -1).argmax()] += 1
    new_counts = counts - drawn_counts

    available = rng.permutation(np.delete(np.arange(len(strata)), drawn_indices))
    available = available[np.lexsort(sort_keys[::-1, available])]
    samples = [drawn_indices[:0]]
    for stratum in np.flatnonzero(new_counts):
        members = available[strata[available] == stratum]
        offset = rng.integers(len(members))
        samples.append(members[(offset + len(members) * np.arange(new_counts[stratum])) // new_counts[stratum]])
    return rng.permutation(np.concatenate(samples))


def _compute_bernoulli_std(probabilities: Floats) -> Floats:
    """Return sqrt(p (1 - p)) with p capped at 0.5, above which a model's probabilities are too unreliable to use."""
    capped = np.minimum(probabilities, 0.5)
    return np.sqrt(capped * (1 - capped))
