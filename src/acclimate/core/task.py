"""The input of learners and strategies. It holds arrays only, and no files, item ids or class names."""

from dataclasses import dataclass, field, replace

import numpy as np

from acclimate.core.task_types import MULTICLASS, TaskType
from acclimate.numerics.arrays import Floats, Ints, l2_normalise
from acclimate.numerics.sampling import sample_by_class


def _make_empty_indices() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Task:
    """All the data that a learner or a strategy may use.

    A *pool index* is a row of `pool`. A *label index* is an index into `labelled` and `labels`.

    Attributes:
        source: S x D embeddings of the source domain.
        source_labels: The S class indices of the source.
        pool: N x D embeddings of the target domain.
        labelled: The pool indices of the L items that have a label.
        labels: The L class indices of those items.
        class_count: The number of classes. Every class index is below it.
        groups: N group numbers. Items of one group are not independent, so no split may separate them. None means
            that all items are independent.
        source_groups: S group numbers, likewise.
        finetune_indices: Pool indices of the labels that the encoder was fine-tuned on. They cannot serve for
            validation.
        ignored_indices: Pool indices that are excluded from the target.
        skipped_indices: Pool indices of the items that an annotator has seen and given no class.
        frozen_width: After fine-tuning, the number of leading embedding columns that come from the frozen network.
            The other columns come from the fine-tuned one.
        catch: The index of the positive class, whose recall the user's goal concerns, or None.
        source_weights: If the source is a sample of a larger one, the number of items that each row represents.
        is_source_pseudo_labelled: Whether `source_labels` are a model's predictions that nobody has checked.
        task_type: Defines the label encoding, the activation and the loss.
    """

    source: Floats
    source_labels: Ints
    pool: Floats
    labelled: Ints
    labels: Ints
    class_count: int
    groups: Ints | None = None
    source_groups: Ints | None = None
    finetune_indices: Ints = field(default_factory=_make_empty_indices)
    ignored_indices: Ints = field(default_factory=_make_empty_indices)
    skipped_indices: Ints = field(default_factory=_make_empty_indices)
    frozen_width: int | None = None
    catch: int | None = None
    source_weights: Floats | None = None
    is_source_pseudo_labelled: bool = False
    task_type: TaskType = MULTICLASS

    @property
    def embedding_dim(self) -> int:
        """D, the dimension of the embeddings."""
        return self.pool.shape[1]

    def training_set(self) -> tuple[Floats, Ints]:
        """Return (embeddings, labels) of all training items: the source items first, then the labelled pool items."""
        embeddings = np.concatenate([self.source, self.pool[self.labelled]])
        return embeddings, np.concatenate([self.source_labels, self.labels])

    def unlabelled(self) -> Ints:
        """Return the indices of the pool items that have no label and are not ignored, in ascending order."""
        return np.delete(np.arange(len(self.pool)), np.append(self.labelled, self.ignored_indices))

    def get_validation_indices(self) -> Ints:
        """Return the indices into `labels` that can serve for validation: those that fine-tuning did not train on."""
        return np.flatnonzero(np.isin(self.labelled, self.finetune_indices, invert=True))

    def get_pool_groups(self) -> Ints:
        """Return the group number of each pool item. If `groups` is None, each item is its own group."""
        return np.arange(len(self.pool)) if self.groups is None else self.groups

    def get_label_groups(self) -> Ints:
        """Return the group number of each labelled item. If `groups` is None, each item is its own group."""
        return self.labelled if self.groups is None else self.groups[self.labelled]

    def drop_labels(self, label_indices: Ints) -> Task:
        """Return a copy without the labels at `label_indices` (indices into `labels`). Their items stay in the pool."""
        labelled = np.delete(self.labelled, label_indices)
        return replace(self, labelled=labelled, labels=np.delete(self.labels, label_indices))

    def subsample_pool(self, max_unlabelled: int, rng: np.random.Generator) -> Task:
        """Return the task with its pool reduced to the labelled items and up to `max_unlabelled` random others.

        Ignored items are never sampled.
        """
        unlabelled = self.unlabelled()
        if len(unlabelled) > max_unlabelled:
            unlabelled = rng.choice(unlabelled, max_unlabelled, replace=False)
        pool_indices = np.union1d(self.labelled, unlabelled)
        return self if len(pool_indices) == len(self.pool) else self.subset_pool(pool_indices)

    def sample_source_indices(self, max_per_class: int, rng: np.random.Generator) -> Ints:
        """Return up to `max_per_class` random source indices of each class, sorted by class."""
        shuffled_indices = rng.permutation(len(self.source))
        return shuffled_indices[sample_by_class(self.source_labels[shuffled_indices], max_per_class)]

    def subset_pool(self, pool_indices: Ints) -> Task:
        """Return a task whose pool has only the items at `pool_indices`, which must be in ascending order."""

        def reindex(old_indices: Ints) -> Ints:
            """Convert indices into the full pool to indices into the subset, dropping those of removed items."""
            return pool_indices.searchsorted(old_indices[np.isin(old_indices, pool_indices)])

        return replace(
            self,
            pool=self.pool[pool_indices],
            labelled=reindex(self.labelled),
            labels=self.labels[np.isin(self.labelled, pool_indices)],
            groups=None if self.groups is None else self.groups[pool_indices],
            finetune_indices=reindex(self.finetune_indices),
            ignored_indices=reindex(self.ignored_indices),
            skipped_indices=reindex(self.skipped_indices),
        )

    def subset_source(self, source_indices: Ints) -> Task:
        """Return a task whose source has only the items at `source_indices`."""
        return replace(
            self,
            source=self.source[source_indices],
            source_labels=self.source_labels[source_indices],
            source_groups=None if self.source_groups is None else self.source_groups[source_indices],
            source_weights=None if self.source_weights is None else self.source_weights[source_indices],
        )

    def attach_tuned_embeddings(self, tuned_source: Floats, tuned_pool: Floats) -> Task:
        """Return a task with the embeddings of a fine-tuned encoder: the frozen columns, then the tuned ones.

        Each part is L2-normalised. The columns of an earlier fine-tuning are replaced.

        Args:
            tuned_source: The fine-tuned network's embeddings of the S source items.
            tuned_pool: Its embeddings of the N pool items.
        """
        frozen_dim = self.frozen_width or self.embedding_dim

        def join_columns(current: Floats, tuned: Floats) -> Floats:
            """Return the frozen network's columns of `current`, followed by `tuned`, with each part L2-normalised."""
            return np.hstack([l2_normalise(current[:, :frozen_dim]), l2_normalise(tuned)])

        source = join_columns(self.source, tuned_source)
        return replace(self, source=source, pool=join_columns(self.pool, tuned_pool), frozen_width=frozen_dim)
