"""A t-SNE map of the pool at one round, as in Figure 1 of the SDM paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from acclimate.loop import Round
from acclimate.numerics.distances import compute_tsne

MAX_CLASS_COUNT = 9  # As in the paper. More colours cannot be distinguished.
MAX_POINT_COUNT = 1000


@dataclass(frozen=True)
class PoolMap:
    """A sample of N pool items in two dimensions.

    Attributes:
        points: N x 2 coordinates.
        class_names: The true class of each item. It determines only the colour.
        is_selected: Whether each item was selected in this round.
    """

    points: list[list[float]]
    class_names: list[str]
    is_selected: list[bool]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> PoolMap:
        """Build a `PoolMap` from its JSON form in a run's log, which `to_dict` returns."""
        return cls(stored["points"], stored["classes"], stored["picked"])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form for a run's log: "points", "classes" (`class_names`) and "picked" (`is_selected`)."""
        return {"points": self.points, "classes": self.class_names, "picked": self.is_selected}


def compute_pool_map(round: Round, pool_class_names: list[str]) -> PoolMap:
    """Return a 2-D t-SNE projection of pool items from the `MAX_CLASS_COUNT` largest classes, for one round.

    It has the same random sample of those classes in every round, and all their items that this round selected.

    Args:
        round: The round, with its model and its selection.
        pool_class_names: The true class of each pool item.
    """
    class_names, labels, class_sizes = np.unique(pool_class_names, return_inverse=True, return_counts=True)
    largest_classes = np.argsort(-class_sizes, kind="stable")[:MAX_CLASS_COUNT]
    candidate_indices = np.flatnonzero(np.isin(labels, largest_classes))
    sampled_indices = np.random.default_rng(0).permutation(candidate_indices)[:MAX_POINT_COUNT]
    indices = np.union1d(sampled_indices, np.intersect1d(round.selected_indices, candidate_indices))

    model = round.model
    embeddings = round.task.pool[indices]
    # Frozen embeddings are the same in every round, so for them the map uses the logits, which training does change.
    has_trained_features = model.bottleneck and not model.unit_length
    points = compute_tsne(model.features(embeddings) if has_trained_features else model.logits(embeddings))
    return PoolMap(
        points=points.astype(float).round(3).tolist(),
        class_names=class_names[labels[indices]].tolist(),
        is_selected=np.isin(indices, round.selected_indices).tolist(),
    )
