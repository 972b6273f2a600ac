"""A source and a labelled target, and the split of that target into a pool and a held-out set."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acclimate.core.splits import assign_groups, sample_holdout_mask
from acclimate.core.task import Task
from acclimate.datasets.dataset import Dataset, list_source_classes
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.errors.simulation import HoldoutSplitError, NoSharedClassesError
from acclimate.numerics.arrays import Ints


@dataclass(frozen=True)
class TargetSplit:
    """A partition of the target's items.

    Attributes:
        pool_indices: The items that can be selected and trained on.
        holdout_indices: The items that are only scored.
    """

    pool_indices: Ints
    holdout_indices: Ints


@dataclass(frozen=True)
class Problem:
    """A labelled source and a labelled target, on which a simulation runs.

    Every item is readable. For end-to-end training, the embeddings are empty (N x 0).

    Attributes:
        name: The value of the "task" column in the results.
        source: The source domain.
        target: The target domain.
    """

    name: str
    source: EmbeddedDataset
    target: EmbeddedDataset

    @cached_property
    def classes(self) -> list[str]:
        """The class names, in the order of their indices."""
        return list_classes(self.source.dataset, self.target.dataset)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the items' ids, contents, labels, groups and order. A run resumes only on the same data."""
        content = [
            (domain.dataset.ids, domain.digests, domain.dataset.labels, _compute_group_ids(domain).tolist())
            for domain in (self.source, self.target)
        ]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def split_target(self, holdout: float, seed: int) -> TargetSplit:
        """Split the target at random into a pool and a held-out test set, without using its labels.

        The items of one group (such as a patient's images), and identical files, stay on the same side.

        Args:
            holdout: The fraction of items to hold out, in [0, 1).
            seed: The seed of the split.

        Raises:
            HoldoutSplitError: If `holdout` is positive and either side would be empty.
        """
        is_held_out = sample_holdout_mask(_compute_group_ids(self.target), holdout, np.random.default_rng(seed))
        if holdout and (is_held_out.all() or not is_held_out.any()):
            location = self.target.dataset.location
            raise HoldoutSplitError(
                f"{location} has too few distinct items or groups for a holdout fraction of {holdout:g}.",
                path=str(location),
                holdout=holdout,
            )
        return TargetSplit(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))

    def build_task(self, split: TargetSplit, labelled_indices: Ints, labels: Ints) -> Task:
        """Return the `Task` for training and selection: the source, the pool, and only the revealed target labels.

        Args:
            split: The split that defines the pool.
            labelled_indices: The L pool indices whose labels the oracle has revealed.
            labels: Their L class indices.
        """
        source_labels = self.source.dataset.encode_labels(self.classes)
        pool = self.target.embeddings[split.pool_indices]
        task = Task(self.source.embeddings, source_labels, pool, labelled_indices, labels, len(self.classes))
        pool_groups = _compute_group_ids(self.target)[split.pool_indices]
        return replace(task, groups=pool_groups, source_groups=_compute_group_ids(self.source))


def _compute_group_ids(domain: EmbeddedDataset) -> Ints:
    """Return an integer group id for each item. Identical files share an id, as do the items of one declared group."""
    group_names = [domain.dataset.groups.get(item_id) for item_id in domain.dataset.ids]
    return assign_groups(domain.digests, group_names)


def list_classes(source: Dataset, target: Dataset) -> list[str]:
    """Return the classes of `source`, followed by those that only `target` has.

    Raises:
        NoSharedClassesError: If they have no class in common.
    """
    source_classes = list_source_classes([source])
    target_classes = set(target.get_labels())
    if target_classes.isdisjoint(source_classes):
        raise NoSharedClassesError(
            f"{source.location} and {target.location} have no class in common "
            f"(the source has {source_classes[0]!r}, and the target has {min(target_classes)!r}).",
            path=str(target.location),
        )
    return source_classes + sorted(target_classes.difference(source_classes))
