"""The methods of `Project` that select items, record labels and manage classes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate import strategies
from acclimate.api import BatchFormat
from acclimate.api.project.base import ProjectBase
from acclimate.datasets.annotations import SKIPPED
from acclimate.datasets.dataset import DataPath, StrPath
from acclimate.project.evaluation.auditing import get_or_draw_audit
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.pool import backlog, disk
from acclimate.project.training.selection import get_or_select_batch
from acclimate.storage import batches, classes, goals, items
from acclimate.storage.database import Connection

if TYPE_CHECKING:
    from acclimate.project.labels.recording import ImportReport, LabelRecord
    from acclimate.project.output.batch_files import BatchFile
    from acclimate.project.output.csv_tables import LabelsFile


@dataclass(frozen=True)
class Item:
    """A pool item to label.

    Attributes:
        id: The item's id, which `Project.add_labels` takes.
        path: The image file. None if the project was created from embeddings.
    """

    id: str
    path: Path | None


class LabellingMethods(ProjectBase):
    """The methods of `Project` that select items for labelling, record labels and manage the classes."""

    def select(self, n: int = 50, strategy: str = "default") -> list[Item]:
        """Select the items that are most worth labelling, training the model first if it is out of date.

        While the last batch has items with no annotation, those are returned and no new ones are selected.

        Args:
            n: The maximum number of items.
            strategy: The name of the query strategy, such as "default", "sdm-ag", "badge" or "random".

        Returns:
            Up to `n` items. The list is empty if no item is left to label.

        Raises:
            InvalidArgumentError: If `n` is not a positive integer.
            UnknownMethodError: If no strategy has that name.
        """
        strategies.check_batch_size(n)
        strategies.STRATEGIES.check_name(strategy)
        disk.prepare_to_write(self.database)
        self._embed_pool_for_recall_goal(batches.list_open_batch_items)
        return self._read_items(get_or_select_batch(self.database, n, strategy))

    def audit(self, n: int = 100, *, again: bool = False) -> list[Item]:
        """Draw a stratified random test set. Its labels measure the model, and are never trained on.

        While the audit has items with no annotation, those are returned. After that, a new call extends the audit.

        Args:
            n: The maximum number of items.
            again: Return audit items that already have a label instead, for a second annotator to label blind. About
                half of them are items that the model misclassifies.

        Returns:
            Up to `n` items, to label with `add_labels`.

        Raises:
            InvalidArgumentError: If `n` is not a positive integer.
            NoEstimateError: If fine-tuning has trained on every group of the pool, or if `again` is set and the audit
                cannot give an estimate.
        """
        strategies.check_batch_size(n)
        disk.prepare_to_write(self.database)
        if again:
            return self._read_items(EvaluationSample.load_audited(self.snapshot()).select_for_reannotation(n))
        self._embed_pool_for_recall_goal(batches.list_open_audit_items)
        return self._read_items(get_or_draw_audit(self.database, n))

    def write_batch(
        self, file: StrPath, n: int = 50, strategy: str = "default", *, format: BatchFormat = "csv"
    ) -> "BatchFile":
        """Select a batch as `select` does, and write it for a spreadsheet or a labelling tool.

        Args:
            file: The file to write: a CSV table, a .json file for Label Studio, or a .zip file for CVAT.
            n: The maximum number of items.
            strategy: The name of the query strategy.
            format: "csv", "label-studio" or "cvat". The last two need images, and write side files next to `file`.

        Returns:
            The items' `ids`, and the `instructions` that set up the tool.

        Raises:
            OutputError: If `file` cannot be written, or holds labels that have not been imported. No batch is selected.
            InvalidArgumentError: If `n` or `format` is invalid.
        """
        from acclimate.project.output.batch_files import write_batch_file

        return write_batch_file(
            self.database, Path(file), format, lambda: [item.id for item in self.select(n, strategy)]
        )

    def write_audit(
        self, file: StrPath, n: int = 100, *, again: bool = False, format: BatchFormat = "csv"
    ) -> "BatchFile":
        """Draw a random test set as `audit` does, and write it to a file for a spreadsheet or a labelling tool.

        Args:
            file: The file to write.
            n: The maximum number of items.
            again: Write audit items that already have a label, for a second annotator to label blind.
            format: "csv", "label-studio" or "cvat".

        Returns:
            The items' `ids`, and the `instructions` that set up the tool.

        Raises:
            OutputError: If `file` cannot be written, or holds labels that have not been imported. Nothing is drawn.
            NoEstimateError: If `audit` cannot draw the items.
        """
        from acclimate.project.output.batch_files import write_batch_file

        return write_batch_file(
            self.database, Path(file), format, lambda: [item.id for item in self.audit(n, again=again)]
        )

    def add_labels(self, labels: Mapping[str, str]) -> "ImportReport":
        """Record labels, replacing any earlier ones of the same items. If one entry is invalid, none is recorded.

        Args:
            labels: Class names by item id. "(skip)" and "(none of these)" are accepted too.

        Returns:
            The ids by outcome: `added`, `changed`, `unchanged` and so on.

        Raises:
            UnknownIdError: If the pool has no item with one of the ids.
            UnknownClassError: If a label is not a class of the project.
            InvalidArgumentError: If a label is empty.
        """
        from acclimate.project.labels.recording import record_labels

        return record_labels(self.database, labels)

    def skip(self, ids: Iterable[str] | None = None) -> "ImportReport":
        """Mark items as skipped, so that they are not selected again. A skip never replaces a label.

        Args:
            ids: One item id or several. The default is the rest of the open batch.

        Returns:
            The ids by outcome, most of them in `skipped`.

        Raises:
            UnknownIdError: If the pool has no item with one of the ids.
        """
        if ids is None:
            with self.database.read_transaction() as db:
                ids = [item_id for item_id, _ in items.read_ids_and_digests(db, batches.list_open_batch_items(db))]
        return self.add_labels(dict.fromkeys([ids] if isinstance(ids, str) else ids, SKIPPED))

    def import_labels(self, file: StrPath, author: str | None = None, replace: bool = False) -> "ImportReport":
        """Import annotations from a file. If one is invalid, none is imported.

        Args:
            file: A table, an export of Label Studio or CVAT, or a directory with a subdirectory for each class. Wrap
                it in a `DataPath` to name a table's columns.
            author: The annotator, for the annotations that name none.
            replace: Whether the file overrides other annotators' labels. Otherwise a disagreement is a conflict.

        Returns:
            The ids by outcome: `added`, `changed`, `skipped`, `conflicts`, `unchanged`, `outdated` and `unanswered`.

        Raises:
            InputError: If the file cannot be read.
            UnknownIdError: If it names an item that is not in the pool.
            UnknownClassError: If it names a class that the project lacks.
        """
        from acclimate.project.labels.recording import import_file

        self.database.check_writable()
        return import_file(self.database, DataPath.from_data(file), author, replace)

    def labels(self, history: bool = False) -> "list[LabelRecord]":
        """List the project's annotations, the oldest first.

        Args:
            history: Whether to include the annotations that were corrected or undone.

        Returns:
            Rows with `id`, `label`, `author`, `time`, `stands` (whether it is active) and `in_audit`.
        """
        from acclimate.project.labels.recording import list_label_records

        return list_label_records(self.database, history)

    def write_labels(self, file: StrPath, *, history: bool = False) -> "LabelsFile":
        """Write the annotations as a CSV table that another project can import.

        If there is an audit, its sampling design is written to a JSON file next to the table.

        Args:
            file: The table to write.
            history: Whether to include the annotations that were corrected or undone. Such a table cannot be imported.

        Returns:
            The `path`, the `row_count`, and the `audit_path` of the side file or None.

        Raises:
            OutputError: If `file` cannot be written, or holds labels that have not been imported.
        """
        from acclimate.project.output.csv_tables import write_labels_file

        return write_labels_file(self.database, Path(file), history)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the model's outputs."""
        with self.database.read_transaction() as db:
            return list(classes.ClassList(db).names.values())

    def add_class(self, name: str, *other_names: str) -> None:
        """Add one class or several. If one name is invalid, none is added.

        Args:
            name: The name of a new class.
            *other_names: The names of further new classes.

        Raises:
            DuplicateClassError: If a class already has one of the names.
            InvalidClassNameError: If a name is reserved, empty or too long.
        """
        with self.database.write_transaction() as db:
            for new_name in (name, *other_names):
                classes.add_class(db, new_name)

    def rename_class(self, name: str, new_name: str) -> None:
        """Rename a class. Imports still accept its former name.

        Args:
            name: The current name.
            new_name: The new name.

        Raises:
            UnknownClassError: If no class is called `name`.
            DuplicateClassError: If another class is called `new_name`.
            InvalidClassNameError: If `new_name` is reserved, empty or too long.
        """
        with self.database.write_transaction() as db:
            classes.rename_class(db, name, new_name)

    def merge_classes(self, name: str, into: str) -> None:
        """Make one class part of another, with all its source items and labels.

        Args:
            name: The class that disappears.
            into: The class that remains.

        Raises:
            UnknownClassError: If either class does not exist.
            ClassMergeError: If the two cannot be merged.
        """
        with self.database.write_transaction() as db:
            classes.merge_classes(db, name, into)

    def unmerge_class(self, name: str) -> None:
        """Undo the merge of class `name` into another class, restoring the source items and labels that it had before.

        Args:
            name: The class that was merged into another.

        Raises:
            ClassError: If there is no merge of `name` to undo.
        """
        with self.database.write_transaction() as db:
            classes.unmerge_class(db, name)

    def _embed_pool_for_recall_goal(self, list_open_items: Callable[[Connection], list[int]]) -> None:
        """Embed the pool images that are not embedded yet, before new items are selected under a recall goal.

        The sample that is already embedded may hold too few images of the goal's positive class (`goal.catch`).

        Args:
            list_open_items: Returns the unannotated items of the current batch or audit. If there are any, no new items
                will be selected, so nothing is embedded.
        """
        with self.database.read_transaction() as db:
            goal = None if list_open_items(db) else goals.read_goal(db)
        if goal and goal.catch:
            backlog.embed_backlog(self.database, f"to look for {goal.catch!r}")

    def _read_items(self, indices: list[int]) -> list[Item]:
        """Return the id and the image path of each pool item at `indices`, in that order."""
        with self.database.read_transaction() as db:
            stored_items = items.read_items(db, self.folder, indices)
        return [Item(item.id, item.file.path if item.file else None) for item in stored_items]
