"""Drift detection: a two-sample test of new embeddings against the stored statistics of a reference sample."""

import math
from dataclasses import dataclass

import numpy as np

from acclimate.errors.methods import TooFewItemsError
from acclimate.numerics.arrays import Floats, compute_squared_norms, l2_normalise

MIN_REFERENCE_SIZE = 40
MAX_REFERENCE_SIZE = 4000
MIN_DRIFT_SAMPLE_SIZE = 5
# The tests treat a larger sample as one of this size. Otherwise a negligible difference would become significant.
MAX_EFFECTIVE_SAMPLE_SIZE = 100
MAX_AXIS_COUNT = 32
ITEMS_PER_AXIS = 8
# For both tests together. It is far below 5%, because real images are seldom fully independent.
SIGNIFICANCE_LEVEL = 0.005
QUANTILE_LEVELS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class DriftReference:
    """The statistics of a reference sample of L2-normalised embeddings. The field names are the keys of its file.

    One half of the sample defines a whitening transform, and the other half describes the whitened distribution.

    Attributes:
        centre: The D means of the first half.
        axes: Its A x D principal axes.
        deviations: The standard deviation along each axis, followed by the one that scales all other directions.
        mean: The D means of the whitened second half.
        traces: The traces of its covariance matrix, and of the square of that matrix.
        distances: The quantiles of its squared norms, at `QUANTILE_LEVELS`.
        count: Its number of items, as an array of length 1.
    """

    centre: Floats
    axes: Floats
    deviations: Floats
    mean: Floats
    traces: Floats
    distances: Floats
    count: Floats

    @classmethod
    def fit(cls, embeddings: Floats, rng: np.random.Generator) -> DriftReference:
        """Fit a whitening transform to half of `embeddings`, and return it with the whitened other half's statistics.

        Args:
            embeddings: N x D, of items that should be independent.
            rng: Splits the sample, and seeds the decomposition.

        Raises:
            TooFewItemsError: If N is below `MIN_REFERENCE_SIZE`.
        """
        from sklearn.utils.extmath import randomized_svd

        if len(embeddings) < MIN_REFERENCE_SIZE:
            raise TooFewItemsError(
                f"Drift detection needs a reference pool of at least {MIN_REFERENCE_SIZE} independent items, "
                f"but there are {len(embeddings)}.",
                item_count=len(embeddings),
                required_count=MIN_REFERENCE_SIZE,
            )
        first_half, second_half = np.array_split(l2_normalise(rng.permutation(embeddings)), 2)
        centre = first_half.mean(0)
        axis_count = max(1, min(MAX_AXIS_COUNT, len(first_half) // ITEMS_PER_AXIS, embeddings.shape[1] // 2))
        random_state = int(rng.integers(2**32))
        _, singular_values, axes = randomized_svd(first_half - centre, axis_count, random_state=random_state)
        # All other directions are scaled like the weakest axis, because their own variances are too poorly estimated.
        deviations = np.maximum(np.append(singular_values, singular_values[-1]) / math.sqrt(len(first_half)), 1e-6)

        whitened = _apply_whitening(second_half, centre, axes, deviations)
        count = len(whitened)
        mean = whitened.mean(0)
        gram = (whitened - mean) @ (whitened - mean).T
        traces = [np.trace(gram) / (count - 1), np.mean(gram[np.triu_indices(count, 1)] ** 2)]
        distances = np.quantile(compute_squared_norms(whitened), QUANTILE_LEVELS)
        return cls(centre, axes, deviations, mean, np.maximum(traces, 1e-12), distances, np.array([count], float))

    def whiten(self, embeddings: Floats) -> Floats:
        """Return `embeddings` normalised and whitened, as N x D. Any columns beyond the reference's D are dropped."""
        unit_vectors = l2_normalise(embeddings[:, : len(self.centre)])
        return _apply_whitening(unit_vectors, self.centre, self.axes, self.deviations)

    def compute_p_value(self, whitened: Floats) -> float:
        """Return the p-value of the hypothesis that new items are independent draws from the reference distribution.

        It combines a test of the mean and a test of the dispersion, with Bonferroni's correction.

        Args:
            whitened: The N x D result of `whiten` for the new items.
        """
        variance_factor = 1 / min(len(whitened), MAX_EFFECTIVE_SAMPLE_SIZE) + 1 / self.count[0]
        p_values = (self._test_mean(whitened, variance_factor), self._test_dispersion(whitened, variance_factor))
        return float(min(1, 2 * min(p_values)))

    def _test_mean(self, whitened: Floats, variance_factor: float) -> float:
        """Return the p-value of the hypothesis that the `whitened` new items have the same mean as the reference.

        This is Chen and Qin's two-sample test, whose statistic is approximated by a chi-square with the same variance.
        `variance_factor` is 1 / n + 1 / m, for the effective sizes of the two samples.
        """
        from scipy.special import chdtrc

        trace, trace_of_square = self.traces
        shift = whitened.mean(0) - self.mean
        squared_distance = shift @ shift - whitened.var(0, ddof=1).sum() / len(whitened) - trace / self.count[0]
        degrees_of_freedom = min(trace**2 / trace_of_square, MAX_AXIS_COUNT)
        excess = squared_distance / variance_factor * math.sqrt(degrees_of_freedom / trace_of_square)
        return chdtrc(degrees_of_freedom, max(0, degrees_of_freedom + excess))

    def _test_dispersion(self, whitened: Floats, variance_factor: float) -> float:
        """Return the p-value of the hypothesis that the `whitened` items are as far from the centre as the reference.

        This is a two-sided rank-sum test on the squared norms, with midranks for ties. `variance_factor` is
        1 / n + 1 / m, for the effective sizes of the two samples.
        """
        from scipy.special import ndtr

        squared_norms = compute_squared_norms(whitened)
        mean_rank = sum(self.distances.searchsorted(squared_norms, side).mean() for side in ("left", "right")) / 2
        return 2 * ndtr(-abs(mean_rank / len(QUANTILE_LEVELS) - 0.5) / math.sqrt(variance_factor / 12))


def _apply_whitening(unit_vectors: Floats, centre: Floats, axes: Floats, deviations: Floats) -> Floats:
    """Return `unit_vectors` minus `centre`, with the component along each of `axes` divided by that axis's deviation.

    `deviations` has one extra, last entry, which divides the remainder that is orthogonal to all `axes`.
    """
    centred = unit_vectors - centre
    return centred / deviations[-1] + (centred @ axes.T * (1 / deviations[:-1] - 1 / deviations[-1])) @ axes
