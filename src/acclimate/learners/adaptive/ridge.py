"""Class-balanced ridge classification, from sufficient statistics that can be scaled and added."""

from dataclasses import dataclass

import numpy as np

from acclimate.numerics.arrays import Floats, Ints
from acclimate.numerics.ridge import invert_regularised_gram


@dataclass(frozen=True)
class RidgeStatistics:
    """The sufficient statistics of weighted ridge regression from features X to one-hot labels Y, with weights W.

    `a + b` gives the statistics of the union of two sets of items, and `factor * a` scales all sample weights.

    Attributes:
        gram: X^T W X, which is D x D.
        cross_products: X^T W Y, which is D x K.
        class_weights: The sum of the sample weights of each of the K classes.
    """

    gram: Floats
    cross_products: Floats
    class_weights: Floats

    @classmethod
    def from_samples(cls, features: Floats, labels: Ints, class_count: int, sample_weights: Floats) -> RidgeStatistics:
        """Compute the weighted Gram matrix, cross products and class weights of N x D `features` with N `labels`."""
        weighted = features * sample_weights[:, None]
        return cls(
            gram=weighted.T @ features,
            cross_products=sum_by_class(weighted, labels, class_count).T,
            class_weights=sum_by_class(sample_weights, labels, class_count),
        )

    def __add__(self, other: RidgeStatistics) -> RidgeStatistics:
        """Return the statistics of the items of `self` and `other` together."""
        return RidgeStatistics(
            self.gram + other.gram, self.cross_products + other.cross_products, self.class_weights + other.class_weights
        )

    def __rmul__(self, factor: float) -> RidgeStatistics:
        """Return the statistics with every sample weight multiplied by `factor`."""
        return RidgeStatistics(factor * self.gram, factor * self.cross_products, factor * self.class_weights)

    def fit_coefficients(self, penalty: float, balance_power: float = 1) -> Floats:
        """Solve the ridge regression, and return its D x K coefficients, rescaled per class to offset class imbalance.

        Args:
            penalty: The L2 penalty.
            balance_power: The strength of class balancing: 0 for none, and 1 for equal class weights.
        """
        coefficients = invert_regularised_gram(self.gram, penalty) @ self.cross_products
        return coefficients * compute_balancing_factors(self.class_weights, balance_power)


def sum_by_class(values: Floats, labels: Ints, class_count: int) -> Floats:
    """Return the sum of the rows of `values` for each of `class_count` classes, given one label for each row."""
    from scipy.sparse import csr_array

    # With many classes, a dense one-hot matrix would exhaust the memory.
    item_count = len(labels)
    one_hot = csr_array((np.ones(item_count, values.dtype), (labels, np.arange(item_count))), (class_count, item_count))
    return one_hot @ values


def compute_balancing_factors(class_weights: Floats, power: float) -> Floats:
    """Return each class's balancing factor for ridge scores: (mean class weight / its class weight) ** `power`.

    A class's scores grow with its total sample weight, so without the factors the largest classes are overpredicted.

    Args:
        class_weights: The K total sample weights. A value below half the median of the positive ones is raised to that.
        power: The strength of the correction, from 0 to 1.
    """
    min_weight = np.median(class_weights[class_weights > 0]) / 2
    return (class_weights.mean() / np.maximum(class_weights, min_weight)) ** power
