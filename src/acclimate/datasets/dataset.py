"""The `Dataset` that every reader returns, and the `DataPath` options that control reading."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from acclimate.datasets.names import normalise_column_name
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.datasets import (
    DuplicateIdError,
    EmptyDatasetError,
    ImagesRequiredError,
    MissingColumnError,
    NoClassesError,
    NoReadableImagesError,
    TextEncodingError,
    TooFewClassesError,
)
from acclimate.images.types import ImageFile
from acclimate.images.window import Window
from acclimate.numerics.arrays import Floats, Ints
from acclimate.utils.text import format_count, format_list

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]
# A path, a `DataPath`, or data in memory such as a data frame or an array.
Data = Any

MAX_REPORTED_REASONS = 5
# Python decodes the bytes of a file name that are not valid UTF-8 as lone surrogates.
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class DataPath:
    """Data together with options for reading it. It is accepted wherever a path to data is.

    Attributes:
        path: A path, an object storage URL, or data in memory.
        path_column: The name of the table column that contains the images. None detects it.
        label_column: The name of the table column that contains the classes. None detects it.
        class_depth: The depth of the class directories, where 1 is the subdirectories of `path`. None detects it.
        group_column: The name of the column that marks items that are not independent, such as one patient's.
        window: The pixel values of 16-bit images that map to black and to white.
    """

    path: Data
    path_column: str | None = None
    label_column: str | None = None
    class_depth: int | None = None
    group_column: str | None = None
    window: tuple[int, int] | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @property
    def is_in_memory(self) -> bool:
        """Whether `path` is the data itself."""
        return not isinstance(self.path, str | os.PathLike)

    @classmethod
    def from_data(cls, data: Data) -> DataPath:
        """Return `data` if it is a `DataPath`, or else wrap it with the default options."""
        return data if isinstance(data, cls) else cls(data)


@dataclass(frozen=True)
class Dataset:
    """N items with unique ids, as image files, as precomputed embeddings, or as both.

    Attributes:
        location: The input's path or display name, for messages.
        ids: The id of each item.
        labels: The class name of each item, or None for an unlabelled item.
        root: The directory that contains the images. None if there are only embeddings.
        embeddings: Precomputed embeddings, N x D.
        encoder_spec: The encoder that computed `embeddings`, if the input records it.
        groups: The group, such as a burst or a patient, of each item that has one, by id.
        window: The intensity window with which all 16-bit images are read.
        classes: All class names in the input, including those with no item.
        label_error: The reason why no labels could be read. `select_labelled` raises it.
        unreadable: The reason why each excluded image cannot be read, by id.
        notes: Sentences that tell the user how the input was interpreted.
        temporary_directory: Owns extracted or written image files, which are deleted with its last reference.
        columns: The metadata of a table that was read without labels: by column name, the non-empty values by id.
        group_column: The column that the user chose for `groups`.
        file_names_by_id: The path below `root` of each item whose id is not that path.

    Raises:
        EmptyDatasetError: `ids` is empty.
        TextEncodingError: An id or a label is not valid Unicode.
        DuplicateIdError: `ids` has a duplicate.
    """

    location: Path
    ids: list[str]
    labels: Sequence[str | None]
    root: Path | None = None
    embeddings: Floats | None = None
    encoder_spec: EncoderSpec | None = None
    groups: Mapping[str, str] = field(default_factory=dict)
    window: Window | None = None
    classes: Sequence[str] = ()
    label_error: NoClassesError | None = None
    unreadable: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    temporary_directory: TemporaryDirectory | None = None
    columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    group_column: str | None = None
    file_names_by_id: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Check that there is at least one item, that ids and labels are valid Unicode, and that ids are unique."""
        if not self.ids and self.unreadable:
            raise make_no_readable_images_error(self.location, self.unreadable)
        if not self.ids:
            raise EmptyDatasetError(f"{self.location} contains no images.", path=self.location)
        for name in chain(self.ids, set(self.get_labels())):
            if _SURROGATE.search(name):
                raise TextEncodingError(
                    f"{self.location}: the name {name!a} is not valid Unicode. Rename it.", path=self.location
                )
        if len(set(self.ids)) < len(self.ids):
            item_id = Counter(self.ids).most_common(1)[0][0]
            raise DuplicateIdError(
                f"{self.location} lists the id {item_id!r} more than once.", path=self.location, item_id=item_id
            )

    def get_file_names(self) -> list[str]:
        """Return the path of each item's image, relative to `root`."""
        if not self.file_names_by_id:
            return self.ids
        return [self.file_names_by_id.get(item_id, item_id) for item_id in self.ids]

    def get_paths(self) -> list[Path]:
        """Return the full path of each item's image.

        Raises:
            ImagesRequiredError: The data set contains only embeddings.
        """
        if self.root is None:
            raise ImagesRequiredError(
                f"{self.location} contains only embeddings, but this operation requires images.", path=self.location
            )
        return [self.root / file_name for file_name in self.get_file_names()]

    def get_image_files(self) -> list[ImageFile]:
        """Return each item's full image path, paired with the intensity window with which 16-bit images are read."""
        return [ImageFile(path, self.window) for path in self.get_paths()]

    def get_labels(self) -> list[str]:
        """Return the labels of the labelled items. After `select_labelled`, they are aligned with `ids`."""
        return list(filter(None, self.labels))

    def encode_labels(self, classes: Sequence[str]) -> Ints:
        """Return the index in `classes` of each labelled item's label, or -1 for a label that is not in `classes`."""
        indices_by_class = {name: index for index, name in enumerate(classes)}
        return np.array([indices_by_class.get(label, -1) for label in self.get_labels()])

    def list_empty_classes(self) -> list[str]:
        """Return the sorted names of the classes that have no item."""
        return sorted(set(self.classes).difference(self.labels))

    def select_items(self, indices: Sequence[int]) -> Dataset:
        """Return a data set of the items at `indices`, in that order."""
        return replace(
            self,
            ids=[self.ids[index] for index in indices],
            labels=[self.labels[index] for index in indices],
            embeddings=None if self.embeddings is None else self.embeddings[list(indices)],
        )

    def select_labelled(self) -> Dataset:
        """Return a data set of only the labelled items, with a user-facing note that names any dropped items.

        Raises:
            NoClassesError: No item has a label.
        """
        indices = [index for index, label in enumerate(self.labels) if label is not None]
        if not indices and self.label_error:
            raise replace(self.label_error)
        if not indices:
            raise NoClassesError(
                f"{self.location} has no classes. Use one directory per class, a table with a label column, "
                "or an .npz file with an array named y.",
                path=self.location,
            )
        if len(indices) == len(self.ids):
            return self
        unlabelled_ids = [item_id for item_id, label in zip(self.ids, self.labels, strict=True) if label is None]
        note = f"Left out {format_count(len(unlabelled_ids), 'item')} with no class: {format_list(unlabelled_ids, 3)}."
        return self.select_items(indices).with_notes(note)

    def find_column(self, column_name: str) -> str | None:
        """Return the name of the metadata column that matches `column_name`, ignoring case and separators, or None."""
        normalised_name = normalise_column_name(column_name)
        return next((name for name in self.columns if normalise_column_name(name) == normalised_name), None)

    def group_by_column(self, column_name: str) -> Dataset:
        """Return a copy whose `groups` are the values of the metadata column `column_name`.

        Raises:
            MissingColumnError: There is no such column.
        """
        matched_name = self.find_column(column_name)
        if matched_name is None:
            hint = f"Its columns are {format_list(self.columns, 20)}." if self.columns else "Use a table that has it."
            raise MissingColumnError(
                f"{self.location} has no column {column_name!r} to group by. {hint}",
                path=self.location,
                column_name=column_name,
            )
        return replace(self, groups=self.columns[matched_name], group_column=matched_name)

    def with_notes(self, *notes: str) -> Dataset:
        """Return a copy with `notes` appended."""
        return replace(self, notes=[*self.notes, *notes])

    def with_label_error(self, error: NoClassesError) -> Dataset:
        """Return a copy without labels, which records `error` as the reason."""
        # A copy of the error has no traceback, whose frames would keep temporary directories alive.
        return replace(self, labels=[None] * len(self.ids), label_error=replace(error))

    def log_notes(self) -> Self:
        """Log the notes and the unreadable files as warnings, and return the data set itself."""
        for note in self.notes:
            logger.warning("%s: %s", self.location, note)
        log_unreadable_files(self.location, self.unreadable)
        return self


def list_source_classes(sources: Sequence[Dataset]) -> list[str]:
    """Return the sorted names of the classes that have an item in any of the labelled data sets `sources`.

    Raises:
        TooFewClassesError: There is only one such class.
    """
    classes = sorted({label for source in sources for label in source.get_labels()})
    if len(classes) < 2:
        empty_classes = [name for source in sources for name in source.list_empty_classes() if name not in classes]
        cause = f" There is no usable image of {format_list(empty_classes)}." if empty_classes else ""
        raise TooFewClassesError(
            f"{sources[0].location} has only one class ({classes[0]!r}); a classifier needs two or more.{cause}",
            path=sources[0].location,
            class_count=len(classes),
        )
    return classes


def choose_id_prefix(dataset: Dataset, existing_ids: Container[str]) -> str:
    """Return the first of "", "NAME/", "NAME-2/", ... that makes the ids of `dataset` distinct from `existing_ids`.

    NAME is the stem of the data set's location.
    """
    name = dataset.location.resolve().stem
    prefixes = chain(["", f"{name}/"], (f"{name}-{number}/" for number in count(2)))
    return next(prefix for prefix in prefixes if all(prefix + item_id not in existing_ids for item_id in dataset.ids))


def make_no_readable_images_error(location: Path, reasons: Mapping[str, str]) -> NoReadableImagesError:
    """Return the error for a data set in which every image is unreadable.

    Args:
        location: The location of the data set.
        reasons: The reason why each image is unreadable, by id. The message quotes the first.
    """
    item_id, reason = next(iter(reasons.items()))
    message = f"{location} contains no readable image ({item_id}: {reason})."
    return NoReadableImagesError(message, path=location, reasons=reasons)


def describe_unreadable_files(reasons: Mapping[str, str]) -> list[str]:
    """Return sentences that list unreadable files: one for each of the most frequent reasons, and one for the rest.

    Args:
        reasons: The reason why each file is unreadable, by id.
    """
    ids_by_reason = defaultdict(list)
    for item_id, reason in sorted(reasons.items()):
        ids_by_reason[reason].append(item_id)
    ranked_groups = sorted(ids_by_reason.items(), key=lambda group: -len(group[1]))
    sentences = [
        f"Left out {format_count(len(ids), 'file')} ({format_list(ids, 3)}): {reason}."
        for reason, ids in ranked_groups[:MAX_REPORTED_REASONS]
    ]
    other_ids = [item_id for _, ids in ranked_groups[MAX_REPORTED_REASONS:] for item_id in ids]
    if other_ids:
        sentences.append(f"Left out {len(other_ids):,} more for other reasons: {format_list(other_ids, 3)}.")
    return sentences


def log_unreadable_files(location: StrPath, reasons: Mapping[str, str]) -> None:
    """Log warnings about the unreadable files of the data set at `location`, grouped by their `reasons` (by id)."""
    for sentence in describe_unreadable_files(reasons):
        logger.warning("%s: %s", location, sentence)
