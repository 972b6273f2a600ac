"""Estimates for new items from a stratified sample of a pool, with 95% confidence intervals."""

import math
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from acclimate.metrics.intervals import Z_95, Interval, combine_intervals, compute_wilson_interval
from acclimate.metrics.sampling import smooth_probabilities
from acclimate.numerics.arrays import Floats, Ints, Mask

# Student's t quantile for 30 degrees of freedom. With several strata, each variance is estimated from few items.
STRATIFIED_QUANTILE = 2.04
# The weight of the model's uncertainty, in items, as a prior for each stratum's error rate.
ERROR_PRIOR_COUNT = 20
# This fraction of the errors that the sample may have missed is assumed to be independent of the model's confidence.
UNIFORM_ERROR_FRACTION = 0.8
# The items of a group count as fully correlated, until independence would have given more disagreeing pairs than this.
DISAGREEMENT_PRIOR_COUNT = 2
# The typical weight of a proportion's zeros, and of its ones, is estimated with this many unobserved items added.
UNOBSERVED_PRIOR_COUNT = 0.5


@dataclass(frozen=True)
class Survey:
    """A stratified sample of n items from a population of N. Within each stratum, the sample is uniform.

    The methods take one value for each sampled item, and NaN for an item without an annotation.

    Attributes:
        strata: The N items' strata, numbered from 0.
        uncertainties: For each of the N items, one minus the model's confidence.
        sample_indices: The n sampled items' indices in the population.
        groups: The N items' group numbers. Items of one group are not independent.
        population_weights: The number of pool items that each of the N items represents.
    """

    strata: Ints
    uncertainties: Floats
    sample_indices: Ints
    groups: Ints
    population_weights: Floats

    def list_arrays(self) -> list[NDArray]:
        """Return all fields, for use in a cache key."""
        return [self.strata, self.uncertainties, self.sample_indices, self.groups, self.population_weights]

    def compute_sample_weights(self, is_annotated: Mask) -> Floats:
        """Return the number of pool items that each sampled item represents, which is 0 unless `is_annotated`."""
        annotated_counts = np.maximum(self._sum_weighted_by_stratum(is_annotated), 1e-9)
        stratum_factors = self._stratum_fractions * self._total_weight / annotated_counts
        return is_annotated * self._effective_weights * stratum_factors[self._sample_strata]

    def estimate_accuracy(self, is_correct: Floats, max_effective_size: float = math.inf) -> Interval:
        """Return the estimated accuracy on new items, with its 95% confidence interval.

        The interval combines two errors: that of the sample as an estimate for the pool, and that of the pool as an
        estimate for new items. It is valid for any outcome of the unannotated items and of the unsampled strata.

        Args:
            is_correct: For each sampled item 1, 0 or NaN.
            max_effective_size: The interval is never narrower than that of a uniform sample of this size.
        """
        annotated_counts = self._sum_weighted_by_stratum(~np.isnan(is_correct))
        observed_rates = self._sum_weighted_by_stratum(is_correct == 0) / np.maximum(annotated_counts, 1e-9)
        error_rates = np.where(annotated_counts > 0, observed_rates, self._predicted_error_rates)
        accuracy = float(np.clip(1 - self._stratum_fractions @ error_rates, 0, 1))

        corrections = self._compute_finite_population_corrections(self._estimate_group_correlation(is_correct))
        unsampled_fraction = self._stratum_fractions[self._effective_counts == 0].sum()
        max_error_rate = self._compute_error_bound(is_correct != 1, corrections, is_upper=True) + unsampled_fraction
        min_error_rate = self._compute_error_bound(is_correct == 0, corrections, is_upper=False)
        sampling_interval = Interval(accuracy, min(1 - max_error_rate, accuracy), max(1 - min_error_rate, accuracy))
        pool_interval = compute_wilson_interval(accuracy, self._compute_effective_pool_size(is_correct))
        interval = combine_intervals(accuracy, [sampling_interval, pool_interval])

        narrowest = compute_wilson_interval(accuracy, max_effective_size)
        padding = max(0, (narrowest.high - narrowest.low) - (interval.high - interval.low)) / 2
        return Interval(accuracy, max(0, interval.low - padding), min(1, interval.high + padding))

    def estimate_proportion(
        self, values: Floats, is_in_subset: Mask, possible_outcomes: tuple[Mask, Mask] | None = None
    ) -> Interval | None:
        """Estimate the mean of a binary outcome in a subset of the population, such as the recall of one class.

        The interval is valid for any possible outcome of the unannotated items.

        Args:
            values: For each sampled item 1, 0 or NaN.
            is_in_subset: Which sampled items are in the subset.
            possible_outcomes: Two masks of the sampled items: those that could be in the subset with the value 0, and
                those that could be in it with the value 1. By default, both are `is_in_subset`.

        Returns:
            The estimate, or None if no item of the subset is annotated.
        """
        possible_outcomes = possible_outcomes or (is_in_subset, is_in_subset)
        is_missing = np.isnan(values)
        is_observed = is_in_subset & ~is_missing
        if not is_observed.any():
            return None
        sample_weights = self.compute_sample_weights(~is_missing)
        interval = self._compute_weighted_wilson(values, is_observed, possible_outcomes, sample_weights)
        if not is_missing.any():
            return interval
        complete_weights = self.compute_sample_weights(np.ones(len(values), bool))

        def estimate_with_imputation(outcome: int) -> Interval:
            """Return the interval if every unannotated item that could have `outcome` (0 or 1) did have it."""
            is_included = is_observed | (is_missing & possible_outcomes[outcome])
            imputed = np.nan_to_num(values, nan=outcome)
            return self._compute_weighted_wilson(imputed, is_included, possible_outcomes, complete_weights)

        low = min(interval.low, estimate_with_imputation(0).low)
        high = max(interval.high, estimate_with_imputation(1).high)
        return Interval(interval.value, low, high)

    def estimate_accuracy_gain(self, is_correct: Floats, is_baseline_correct: Floats) -> Interval:
        """Estimate the paired difference between a model's accuracy and a baseline's, from -1 to 1.

        Only the strata in which some sampled item has an outcome for both models are included.

        Args:
            is_correct: The model's outcome for each sampled item: 1, 0 or NaN.
            is_baseline_correct: The baseline's outcomes.
        """
        differences = is_correct - is_baseline_correct
        effective_pool_size = self._compute_effective_pool_size(differences)
        counts = self._sum_weighted_by_stratum(~np.isnan(differences))
        sums = self._sum_weighted_by_stratum(np.nan_to_num(differences))
        sums_of_squares = self._sum_weighted_by_stratum(np.nan_to_num(differences) ** 2)
        fractions = self._stratum_fractions * (counts > 0)
        fractions = fractions / fractions.sum()
        counts = np.maximum(counts, 1e-9)
        gain = float(fractions @ (sums / counts))

        # One win and one loss are added over all strata, so that the variance is positive without any disagreement.
        pseudo_count = 2 / np.count_nonzero(fractions)
        mean_squares = (sums_of_squares + pseudo_count) / (counts + pseudo_count)
        variances = mean_squares - (sums / (counts + pseudo_count)) ** 2
        sampling_variance = fractions**2 @ (variances / counts * self._compute_finite_population_corrections(0))
        pool_variance = max(0, float(fractions @ mean_squares) - gain**2) / effective_pool_size
        radius = Z_95 * math.sqrt(sampling_variance + pool_variance)
        return Interval(gain, max(-1, gain - radius), min(1, gain + radius))

    @cached_property
    def _sample_strata(self) -> Ints:
        """The stratum of each sampled item."""
        return self.strata[self.sample_indices]

    @cached_property
    def _sample_groups(self) -> Ints:
        """The sampled items' groups, renumbered from 0."""
        return np.unique(self.groups[self.sample_indices], return_inverse=True)[1]

    @cached_property
    def _total_weight(self) -> float:
        """The number of pool items that the whole population represents."""
        return float(self.population_weights.sum())

    @cached_property
    def _stratum_sizes(self) -> Ints:
        """The number of population items in each stratum, sampled or not."""
        return np.bincount(self.strata)

    @cached_property
    def _stratum_fractions(self) -> Floats:
        """Each stratum's fraction of the total population weight."""
        return np.bincount(self.strata, self.population_weights) / self._total_weight

    @cached_property
    def _predicted_error_rates(self) -> Floats:
        """Each stratum's error rate as the model predicts it: the mean of its items' smoothed uncertainties."""
        return np.bincount(self.strata, smooth_probabilities(self.uncertainties)) / np.maximum(self._stratum_sizes, 1)

    @cached_property
    def _effective_weights(self) -> Floats:
        """The sampled items' population weights, scaled so that each stratum's sum is Kish's effective sample size."""
        weights = self.population_weights[self.sample_indices]
        stratum_factors = self._sum_by_stratum(weights) / np.maximum(self._sum_by_stratum(weights**2), 1)
        return weights * stratum_factors[self._sample_strata]

    @cached_property
    def _effective_counts(self) -> Floats:
        """Each stratum's effective sample size."""
        return self._sum_by_stratum(self._effective_weights)

    @cached_property
    def _unsampled_group_fractions(self) -> Floats:
        """For each stratum, the fraction of its items whose group has no sampled item in that stratum."""
        cells = self.groups * len(self._stratum_sizes) + self.strata
        is_unsampled = np.isin(cells, cells[self.sample_indices], invert=True)
        return np.bincount(self.strata, is_unsampled) / np.maximum(self._stratum_sizes - 1, 1)

    def _sum_by_stratum(self, values: NDArray) -> Floats:
        """Return each stratum's sum of the sampled items' `values`."""
        return np.bincount(self._sample_strata, values, len(self._stratum_sizes)).astype(np.float64)

    def _sum_weighted_by_stratum(self, values: NDArray) -> Floats:
        """Return each stratum's sum of the sampled items' `values`, times their effective weights."""
        return self._sum_by_stratum(self._effective_weights * values)

    def _compute_finite_population_corrections(self, correlation: float) -> Floats:
        """Return each stratum's finite population correction: a factor on its sampling variance, 0 if fully sampled.

        To the extent of the `correlation` within groups, one sampled item counts as a sample of its whole group.
        """
        unsampled_counts = self._stratum_sizes - self._sum_by_stratum(np.ones(len(self.sample_indices)))
        item_fractions = unsampled_counts / np.maximum(self._stratum_sizes - 1, 1)
        blended_fractions = (1 - correlation) * item_fractions + correlation * self._unsampled_group_fractions
        return np.minimum(item_fractions, blended_fractions)

    def _compute_effective_pool_size(self, values: Floats) -> float:
        """Return the number of independent items whose mean of `values` has the same variance as the pool's."""
        correlation = self._estimate_group_correlation(values)
        return self._total_weight**2 / _compute_sum_variance(self.population_weights, self.groups, correlation)

    def _estimate_group_correlation(self, values: Floats) -> float:
        """Estimate the correlation of the sampled items' `values` within a group, from 0 to 1. NaNs are ignored.

        It is one minus the ratio of the disagreement within groups to the disagreement expected of independent items.
        Without evidence, such as when no group has two annotated items, the result is the conservative value 1.
        """
        is_annotated = ~np.isnan(values)
        if not is_annotated.any():
            return 1.0
        groups = self._sample_groups[is_annotated]
        values = values[is_annotated]
        group_sizes = np.bincount(groups)
        disagreements = np.sum(group_sizes * np.bincount(groups, values**2) - np.bincount(groups, values) ** 2)
        disagreements_if_independent = group_sizes @ (group_sizes - 1) * values.var()
        return max(0, 1 - float(disagreements / (disagreements_if_independent + DISAGREEMENT_PRIOR_COUNT)))

    def _compute_error_bound(self, is_error: Mask, corrections: Floats, *, is_upper: bool) -> float:
        """Return the upper or lower confidence limit of the pool's error rate, from the sampled items' `is_error`.

        It is a score bound like Wilson's: the most extreme error rate from which the observed one is within the
        critical number of standard errors. Strata with no sampled item count as free of errors. `corrections` holds
        each stratum's finite population correction, and a fully sampled stratum contributes its exact error rate.
        """
        counts = self._effective_counts
        error_counts = self._sum_weighted_by_stratum(is_error)
        has_variance = (counts > 0) & (corrections > 0)
        observed_rates = error_counts / np.maximum(counts, 1e-9)
        exact_error_rate = self._stratum_fractions[~has_variance] @ observed_rates[~has_variance]
        if not has_variance.any():
            return float(exact_error_rate)

        counts = counts[has_variance]
        error_counts = error_counts[has_variance]
        fractions = self._stratum_fractions[has_variance]
        observed_rate = float(fractions @ (error_counts / counts))
        stratum_rates = _build_rate_hypotheses(
            error_counts, counts, self._predicted_error_rates[has_variance], fractions
        )
        total_rates = stratum_rates @ fractions
        variances = stratum_rates * (1 - stratum_rates) @ (fractions**2 / counts * corrections[has_variance])
        radii = np.sqrt(variances) * (STRATIFIED_QUANTILE if len(counts) > 1 else Z_95)
        if is_upper:
            bound = total_rates[total_rates - radii <= observed_rate].max(initial=observed_rate)
        else:
            bound = total_rates[total_rates + radii >= observed_rate].min(initial=observed_rate)
        return float(exact_error_rate + bound)

    def _compute_weighted_wilson(
        self, values: Floats, is_included: Mask, possible_outcomes: tuple[Mask, Mask], sample_weights: Floats
    ) -> Interval:
        """Return the weighted mean of the binary `values`, with a Wilson interval that allows for unequal weights.

        The zeros and the ones are each converted to an effective count, by dividing their total weight by their own
        typical weight. Otherwise the recall of a rare class would seem certain when its false negatives are in thinly
        sampled strata.

        Args:
            values: For each sampled item 1, 0 or NaN.
            is_included: Which sampled items to average.
            possible_outcomes: The masks of the sampled items that could be zeros, and that could be ones. They give the
                typical weight of an outcome that was seldom or never observed.
            sample_weights: The number of pool items that each sampled item represents.
        """
        correlation = self._estimate_group_correlation(np.where(is_included, values, np.nan))
        total_weights = []
        unit_weights = []
        for outcome, is_possible in enumerate(possible_outcomes):
            has_outcome = is_included & (values == outcome)
            similar_weights = sample_weights[is_possible] if sample_weights[is_possible].any() else sample_weights
            unobserved_weight = similar_weights @ similar_weights / similar_weights.sum()
            total_weight = sample_weights[has_outcome].sum()
            variance = _compute_sum_variance(sample_weights[has_outcome], self._sample_groups[has_outcome], correlation)
            total_weights.append(total_weight)
            unit_weights.append(
                (variance + UNOBSERVED_PRIOR_COUNT * unobserved_weight**2)
                / (total_weight + UNOBSERVED_PRIOR_COUNT * unobserved_weight)
            )
        zero_count, one_count = np.divide(total_weights, unit_weights)
        zero_unit, one_unit = unit_weights
        interval = compute_wilson_interval(one_count / (zero_count + one_count), zero_count + one_count)

        def reweight_rate(rate: float) -> float:
            """Convert the `rate` of ones by effective count to the fraction of ones by sample weight."""
            return float(one_unit * rate / (one_unit * rate + zero_unit * (1 - rate)))

        return Interval(*map(reweight_rate, astuple(interval)))


def _build_rate_hypotheses(error_counts: Floats, counts: Floats, predicted_rates: Floats, fractions: Floats) -> Floats:
    """Return candidate error rates to search for a confidence limit: one row per hypothesis, one column per stratum.

    The overall error rate rises from nearly 0 in the first row to nearly 1 in the last. Each row scales the odds of the
    strata's posterior error rates, so it keeps their relative sizes as far as possible.

    Args:
        error_counts: Each stratum's effective number of observed errors.
        counts: Each stratum's effective sample size.
        predicted_rates: Each stratum's error rate according to the model's uncertainty.
        fractions: Each stratum's fraction of the population.
    """
    prior_rates = np.minimum(predicted_rates * (error_counts.sum() + 0.5) / (predicted_rates @ counts), 0.99)
    posterior_rates = (error_counts + ERROR_PRIOR_COUNT * prior_rates) / (counts + ERROR_PRIOR_COUNT)
    posterior_odds = posterior_rates / (1 - posterior_rates)
    mean_rate = fractions @ posterior_rates / fractions.sum()
    factors = np.geomspace(1e-5, 1e5, 1201)[:, None]
    uniform_odds = UNIFORM_ERROR_FRACTION * np.maximum(factors - 1, 0) * (mean_rate - posterior_odds).clip(0)
    odds = factors * posterior_odds + uniform_odds
    return odds / (1 + odds)


def _compute_sum_variance(weights: Floats, groups: Ints, correlation: float) -> float:
    """Return the variance of a weighted sum of items with unit variance, and this `correlation` within each group."""
    group_weights = np.bincount(groups, weights)
    return float((1 - correlation) * (weights @ weights) + correlation * (group_weights @ group_weights))
