"""Merge the rows of a table, list or data frame that name the same item, as after oversampling."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.labels import MISSING_LABEL, is_unlabelled, parse_labels
from acclimate.errors.datasets import ConflictingLabelsError, NoClassesError
from acclimate.utils.text import format_count


@dataclass(frozen=True)
class ListedDataset(Dataset):
    """A data set that was read from the rows of a table or list, in which several rows may name the same item.

    Attributes:
        row_ids: The id of each row's item, in the order of the rows. Unlike `ids`, it may have duplicates.
    """

    row_ids: Sequence[str] = ()

    @classmethod
    def from_rows(cls, location: Path, row_ids: Sequence[str], root: Path | None = None) -> ListedDataset:
        """Return an unlabelled data set with one item for each distinct id, and a note if duplicate rows were merged.

        Args:
            location: The table, for messages.
            row_ids: The id of each row's item.
            root: The directory that contains the images.
        """
        ids = list(dict.fromkeys(row_ids))
        notes = []
        if duplicate_count := len(row_ids) - len(ids):
            notes.append(f"Merged {format_count(duplicate_count, 'repeated row')}: each item counts once.")
        return cls(location, ids, labels=[None] * len(ids), root=root, notes=notes, row_ids=row_ids)

    def merge_labels(self, row_labels: Sequence[str | None]) -> Sequence[str | None]:
        """Reduce the labels of the rows to one label for each of `ids`. A class takes precedence over a missing label.

        Args:
            row_labels: The raw label of each row.

        Raises:
            ConflictingLabelsError: Two rows assign different classes to one item.
        """
        if len(self.row_ids) == len(self.ids):
            return row_labels
        missing_labels = _find_missing_labels(row_labels)
        labels_by_id: dict[str, str | None] = {}
        for item_id, label in zip(self.row_ids, row_labels, strict=True):
            previous_label = labels_by_id.get(item_id)
            if previous_label in missing_labels:
                labels_by_id[item_id] = label
            elif label != previous_label and label not in missing_labels:
                raise ConflictingLabelsError(
                    f"{self.location} lists {self.describe_item(item_id)} more than once, as {previous_label!r} and "
                    f"as {label!r}. An item can have only one class.",
                    path=self.location,
                    item_id=item_id,
                )
        return [labels_by_id[item_id] for item_id in self.ids]

    def describe_item(self, item_id: str) -> str:
        """Return the quoted `item_id` for a message, followed by the item's file name in parentheses.

        The file name is omitted if the id already ends with it, or if the file is temporary.
        """
        file_name = self.file_names_by_id.get(item_id, item_id)
        if self.temporary_directory or item_id.replace("\\", "/").endswith(file_name):
            return repr(item_id)
        return f"{item_id!r} ({file_name})"


def find_first_rows(keys: Iterable[Hashable]) -> list[int]:
    """Return, for each row, the index of the first row with the same key.

    Args:
        keys: The key that identifies each row's item.
    """
    first_rows: dict[Hashable, int] = {}
    return [first_rows.setdefault(key, row) for row, key in enumerate(keys)]


def _find_missing_labels(labels: Sequence[str | None]) -> set[str | None]:
    """Return the values among `labels` that mean "no class", such as "", "nan" or "unlabelled", and always None.

    "-1" is included unless `parse_labels` keeps it as a class or rejects the labels.
    """
    distinct_labels = list(set(labels) | {None})
    missing_labels = {label for label in distinct_labels if not label or is_unlabelled(label)}
    with suppress(NoClassesError):  # The error is reported later, when the merged labels are parsed.
        if MISSING_LABEL not in parse_labels(distinct_labels, location=""):
            missing_labels.add(MISSING_LABEL)
    return missing_labels
