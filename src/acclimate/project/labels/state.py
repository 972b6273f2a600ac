"""What a project's annotations mean for each item of the pool."""

from collections.abc import Iterable

import numpy as np

from acclimate.numerics.arrays import Ints
from acclimate.storage import annotations, audits, items
from acclimate.storage.annotations import LabelStatus
from acclimate.storage.backlog import count_entries, read_sampling
from acclimate.storage.classes import ClassList
from acclimate.storage.database import Connection


class LabelState:
    """The project's labels and classes at one moment. All indices are pool indices.

    An outcome is a `LabelStatus` with a class id, which is None unless the status is "labelled". Duplicates are items
    whose files are identical. Duplicates whose annotations disagree are in conflict, unless only absent ones disagree.

    Args:
        db: An open transaction.

    Attributes:
        classes: The class list.
        pool_size: The number of embedded target items, absent ones included.
        outcomes: The outcome of each item that has an active annotation.
        propagated_outcomes: The same, extended to the duplicates of those items.
        absent_items: For each item whose file is missing or has changed, the reason.
        audit_indices: The audit's items, in the order in which they were drawn.
        reserved_indices: The audit's items and their duplicates, which are never used for training.
        training_labels: The class id of each item that may be used for training.
        sampling: How much of a large target has been embedded.
        backlog_counts: The number of items that are not embedded, by state.
    """

    def __init__(self, db: Connection) -> None:
        self.classes = ClassList(db)
        self.pool_size = items.count_items(db, "target")
        self.outcomes = annotations.read_outcomes(db)
        self.absent_items = items.read_absent_items(db)
        self.audit_indices = audits.read_audit_items(db)
        self.sampling = read_sampling(db)
        self.backlog_counts = count_entries(db)
        self._duplicate_sets = items.read_duplicate_sets(db)

        self.propagated_outcomes = dict(self.outcomes)
        self.reserved_indices = set(self.audit_indices)
        for duplicate_indices in self._duplicate_sets:
            self._propagate_outcome(duplicate_indices)
            if self.reserved_indices.intersection(duplicate_indices):
                self.reserved_indices.update(duplicate_indices)
        self.training_labels = self._collect_training_labels()

    def _propagate_outcome(self, duplicate_indices: list[int]) -> None:
        """Give identical images one outcome (status and class id), so that no image is trained on with two classes.

        Skips count only if there is no other annotation, and absent items only if no present one has such an
        annotation. If the outcomes that count differ, the result is a conflict. It is stored in `propagated_outcomes`
        for all of `duplicate_indices`, and in `outcomes` for those that are annotated and not skipped.
        """
        annotated_indices = [index for index in duplicate_indices if index in self.outcomes]
        unskipped_indices = [index for index in annotated_indices if self.outcomes[index][0] != "skipped"]
        present_indices = [index for index in unskipped_indices if index not in self.absent_items]
        deciding_indices = present_indices or unskipped_indices or annotated_indices
        if outcomes := {self.outcomes[index] for index in deciding_indices}:
            outcome = outcomes.pop() if len(outcomes) == 1 else ("conflict", None)
            self.propagated_outcomes |= dict.fromkeys(duplicate_indices, outcome)
            self.outcomes |= dict.fromkeys(unskipped_indices, outcome)

    def _collect_training_labels(self) -> dict[int, int]:
        """Return a mapping from pool index to class id, for labelled items with an embedding, outside the audit.

        Duplicates of audit items are excluded too.
        """
        labels = {
            index: class_id
            for index, (_, class_id) in self.outcomes.items()
            if class_id is not None and index not in self.reserved_indices
        }
        training_labels = {index: class_id for index, class_id in labels.items() if not self._is_retired(index)}
        # A retired item has no embedding. If its image has been added again, the new item takes over its label.
        for duplicate_indices in self._duplicate_sets:
            is_labelled = not labels.keys().isdisjoint(duplicate_indices)
            is_in_training = not training_labels.keys().isdisjoint(duplicate_indices)
            successor_index = next((index for index in duplicate_indices if not self._is_retired(index)), None)
            if successor_index is None or not is_labelled or is_in_training:
                continue
            _, successor_class_id = self.propagated_outcomes.get(successor_index, ("skipped", None))
            if successor_class_id:
                training_labels[successor_index] = successor_class_id
        return training_labels

    def _is_retired(self, index: int) -> bool:
        """Return whether the item lost its embedding, because its image was absent when the pool was embedded again."""
        return self.absent_items.get(index) == "retired"

    def get_indices(self, *statuses: LabelStatus) -> list[int]:
        """Return the pool indices of the annotated items that have one of `statuses`, such as "conflict"."""
        return [index for index, (status, _) in self.outcomes.items() if status in statuses]

    def get_unreserved_indices(self, *statuses: LabelStatus) -> list[int]:
        """Return the pool indices of the annotated items that have one of `statuses`.

        Reserved items (the audit and its duplicates) and absent items (whose file is missing or changed) are excluded.
        """
        return [
            index
            for index in self.get_indices(*statuses)
            if index not in self.reserved_indices and index not in self.absent_items
        ]

    def get_ignored_indices(self) -> list[int]:
        """Return the sorted pool indices that a learner must not use as unlabelled data.

        They are the items whose file is missing or changed, and the items outside the audit that are annotated "(none
        of these)". Items with a training label are never included.
        """
        return sorted({*self.absent_items, *self.get_unreserved_indices("none")} - self.training_labels.keys())

    def get_present_indices(self) -> Ints:
        """Return the ascending pool indices of the embedded items whose file is neither missing nor changed."""
        return np.delete(np.arange(self.pool_size), list(self.absent_items))

    def count_present_items(self) -> int:
        """Return the number of target items, embedded or not, without those whose file is missing or has changed."""
        return self.pool_size - len(self.absent_items) + self.backlog_counts["waiting"]

    def get_ineligible_indices(self) -> set[int]:
        """Return the pool indices that cannot be selected for labelling.

        They are the annotated items and their duplicates, the items whose file is missing or changed, and all but one
        of each other set of identical images. Audit items and their duplicates count as unannotated here.
        """
        ineligible_indices = (set(self.propagated_outcomes) - self.reserved_indices) | set(self.absent_items)
        for duplicate_indices in self._duplicate_sets:
            candidates = [index for index in duplicate_indices if index not in ineligible_indices]
            candidates.sort(key=lambda index: index not in self.audit_indices)  # An audit item represents its set.
            is_annotated = any(
                index in self.outcomes and index not in self.reserved_indices for index in duplicate_indices
            )
            ineligible_indices.update(candidates if is_annotated else candidates[1:])
        return ineligible_indices

    def has_selectable_items(self) -> bool:
        """Return whether any item, embedded or not, can still be selected for a batch."""
        if self.backlog_counts["waiting"] > 0:
            return True
        return len(self.get_ineligible_indices() | self.reserved_indices) < self.pool_size

    def get_class_indices(self, class_ids: Iterable[int]) -> Ints:
        """Return the index of each class in the class list, after merges, or -1 for a class newer than this state."""
        indices_by_id = {class_id: index for index, class_id in enumerate(self.classes.names)}
        current_ids = (self.classes.current_ids.get(class_id, class_id) for class_id in class_ids)
        return np.array([indices_by_id.get(class_id, -1) for class_id in current_ids], np.int64)
