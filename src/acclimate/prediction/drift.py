"""Test whether a data set differs from the data on which a model was validated."""

from dataclasses import dataclass

import numpy as np

from acclimate.core.splits import assign_groups
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.errors.methods import TooFewItemsError
from acclimate.metrics.drift import MAX_REFERENCE_SIZE, MIN_DRIFT_SAMPLE_SIZE, SIGNIFICANCE_LEVEL, DriftReference
from acclimate.numerics.arrays import compute_squared_norms, find_top_k, iter_blocks
from acclimate.utils.sampling import limit_by_stride

LEAST_FAMILIAR_COUNT = 10


@dataclass(frozen=True)
class Drift:
    """The result of a drift test.

    Attributes:
        drifted: Whether `p_value` is below the significance level.
        p_value: The probability that a sample from the reference distribution would differ at least as much.
        count: The number of items.
        unfamiliar: The fraction of the items that are further from the reference mean than 95% of the reference.
        least_familiar: The ids of up to ten items, the furthest first.
    """

    drifted: bool
    p_value: float
    count: int
    unfamiliar: float
    least_familiar: list[str]


def detect_drift(embedded: EmbeddedDataset, reference: DriftReference) -> Drift:
    """Test whether the embeddings of a data set differ from the model's `reference` statistics, and return the result.

    For the p-value, a group of related items or a set of identical files counts as one item. The other fields of the
    result cover all items.

    Raises:
        TooFewItemsError: If there are too few independent items.
    """
    dataset = embedded.dataset
    embeddings = embedded.embeddings
    group_names = [dataset.groups.get(item_id) for item_id in dataset.ids]
    # A group's number is the index of one of its items.
    independent_indices = np.unique(assign_groups(embedded.digests, group_names))
    if len(independent_indices) < MIN_DRIFT_SAMPLE_SIZE:
        raise TooFewItemsError(
            f"A drift test requires {MIN_DRIFT_SAMPLE_SIZE} independent items, "
            f"and {dataset.location} has {len(independent_indices)}.",
            item_count=len(independent_indices),
            required_count=MIN_DRIFT_SAMPLE_SIZE,
        )
    sample = embeddings[limit_by_stride(independent_indices, MAX_REFERENCE_SIZE)]
    p_value = reference.compute_p_value(reference.whiten(sample))
    distances = np.concatenate(
        [compute_squared_norms(reference.whiten(embeddings[block])) for block in iter_blocks(*embeddings.shape)]
    )
    distance_at_95th_percentile = reference.distances[-2]
    return Drift(
        drifted=p_value < SIGNIFICANCE_LEVEL,
        p_value=p_value,
        count=len(dataset.ids),
        unfamiliar=float(np.mean(distances > distance_at_95th_percentile)),
        least_familiar=[dataset.ids[index] for index in find_top_k(distances, LEAST_FAMILIAR_COUNT)],
    )
