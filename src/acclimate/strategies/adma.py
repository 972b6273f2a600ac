"""Active Deep Model Adaptation (ADMA), after Huang et al. (KDD 2018).

The paper compares two layers of a network. Here they are the head's input and its output.
"""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints, compute_squared_norms, find_top_k, iter_blocks
from acclimate.numerics.distances import compute_squared_distances
from acclimate.strategies.candidates import Candidates

# From this round on, distinctiveness has no weight.
PURE_UNCERTAINTY_ROUND = 5


def compute_kendall_taus(first: Floats, second: Floats) -> Floats:
    """Return the N values of Kendall's tau-a between the corresponding rows of two N x K arrays."""
    column_count = first.shape[1]
    concordance = np.zeros(len(first))
    for offset in range(1, column_count):
        first_differences = first[:, offset:] - first[:, :-offset]
        second_differences = second[:, offset:] - second[:, :-offset]
        concordance += np.sign(first_differences * second_differences).sum(1)
    return concordance / max(1, column_count * (column_count - 1) // 2)


def compute_distinctiveness(candidates: Candidates) -> Floats:
    """Return each candidate's distinctiveness, from 0 to 1: how differently the head maps it and the training items.

    A class's landmark is its training item that is nearest to the class mean. An item's pattern is the change in its
    distances to the landmarks from the head's input to its output. The distinctiveness is 0 if that pattern has the
    same rank order as the landmarks' own patterns, averaged with the item's class probabilities as weights.
    """
    features, labels = candidates.training_set
    classes = np.unique(labels)
    head = candidates.model.head
    landmarks = np.stack([_find_nearest_to_mean(features[labels == label]) for label in classes])

    def compute_patterns(items: Floats) -> Floats:
        """Return each item's relative distances to the class landmarks in feature space, minus those in logit space."""
        return _compute_relative_distances(items, landmarks) - _compute_relative_distances(head(items), head(landmarks))

    landmark_patterns = compute_patterns(landmarks)
    taus = []
    for block in iter_blocks(len(candidates), len(classes), max_elements=2**17):
        items = candidates.features[block]
        probabilities = candidates.task.task_type.compute_probabilities(head(items)[:, classes])
        taus.append(compute_kendall_taus(compute_patterns(items), probabilities @ landmark_patterns))
    return (1 - np.concatenate(taus)) / 2


def _compute_relative_distances(items: Floats, landmarks: Floats) -> Floats:
    """Return the squared distances from `items` to `landmarks`, divided by the mean one among the landmarks.

    The landmarks are one representative item per class. The division makes distances in different layers comparable.
    """
    mean_distance = float(compute_squared_distances(landmarks, landmarks).mean())
    return compute_squared_distances(items, landmarks) / (mean_distance or 1.0)


def _find_nearest_to_mean(features: Floats) -> Floats:
    """Return the row of `features` that is nearest to the mean of all rows."""
    return features[compute_squared_norms(features - features.mean(0)).argmin()]


@declare_task_types(MULTICLASS)
def select_by_adma(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Return the indices of the candidates with the highest weighted sum of distinctiveness and uncertainty (ADMA).

    Distinctiveness is how differently the head transforms an item from the training items, and uncertainty is the Gini
    impurity. The weight shifts to uncertainty over the rounds, and entirely so from `PURE_UNCERTAINTY_ROUND` on.
    """
    uncertainties = candidates.map_probabilities(lambda probabilities: 1 - compute_squared_norms(probabilities))
    uncertainty_weight = candidates.round / PURE_UNCERTAINTY_ROUND
    if uncertainty_weight >= 1:
        return find_top_k(uncertainties, batch_size)
    scores = (1 - uncertainty_weight) * compute_distinctiveness(candidates) + uncertainty_weight * uncertainties
    return find_top_k(scores, batch_size)
