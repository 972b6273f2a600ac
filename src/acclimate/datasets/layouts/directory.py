"""Read a directory of images, taking the classes from its label files or from the names of its subdirectories."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.dataset import DataPath, Dataset
from acclimate.datasets.labels import parse_labels
from acclimate.datasets.layouts.class_directories import (
    ClassDirectories,
    describe_level,
    find_class_directories,
    get_depth,
)
from acclimate.datasets.layouts.directory_names import parse_split
from acclimate.datasets.layouts.masks import describe_masks, find_masks
from acclimate.datasets.layouts.other_tasks import find_other_task
from acclimate.datasets.layouts.sidecars import Sidecar, find_standard_sidecars, read_sidecar
from acclimate.datasets.listing import DirectoryListing, get_suffix
from acclimate.datasets.names import normalise_name
from acclimate.datasets.tables.table import TABLE_SUFFIXES
from acclimate.errors import Remedy
from acclimate.errors.datasets import AmbiguousClassesError, EmptyDatasetError, NoClassesError, UnsupportedTaskError
from acclimate.utils.text import format_count, format_list

MAX_TABLE_COUNT = 20
_TEXT_LABEL_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".xml", ".txt")
# Files that may contain labels, whether or not they can be read.
_LABEL_FILE_SUFFIXES = (*_TEXT_LABEL_SUFFIXES, ".mat", ".zip")
# Files that are normal among images. The user may expect any other file to be read as an image, so it is reported.
_UNREPORTED_SUFFIXES = (*_TEXT_LABEL_SUFFIXES, ".md", ".yaml", ".yml")
_LAYOUT_ADVICE = "Use one directory per class, or a table or list of paths and labels."


def read_image_directory(data: DataPath, listing: DirectoryListing, with_labels: bool) -> Dataset:
    """Read a directory's images, without the segmentation masks among them.

    Args:
        data: The directory, with the options for reading it.
        listing: Its contents.
        with_labels: Whether to read the classes. A failure is recorded in `Dataset.label_error`.

    Raises:
        EmptyDatasetError: The directory contains no readable image.
    """
    location = Path(data)
    if listing.other_files and not listing.images and not listing.unreadable:
        message = f"{location} contains no images, only {format_list(listing.other_files, 3)}."
        raise EmptyDatasetError(message, path=location)
    masks = find_masks(listing.root, listing.images)
    listing = listing.exclude_images(masks)
    dataset = Dataset(
        location, listing.images, labels=[None] * len(listing.images), root=listing.root, unreadable=listing.unreadable
    )
    if with_labels:
        dataset = _LabelReader(dataset, listing, data, masks).read_labels()
    else:
        sidecars = [
            read_sidecar(listing, data, name, with_labels=False, infer_label_column=True)
            for name in find_standard_sidecars(listing)
        ]
        dataset = _add_metadata(dataset, sidecars)
    return dataset.with_notes(*describe_masks(masks), *_describe_other_files(listing))


class _LabelReader:
    """Chooses and reads the source of an image directory's labels: its subdirectory names or its label files.

    An explicit `class_depth` takes precedence, followed by the standard sidecars, which are label files with a tool's
    conventional name, such as metadata.csv. Any other table must agree with the class directories, or be the only
    source, unless `label_column` selects it.
    """

    def __init__(self, dataset: Dataset, listing: DirectoryListing, data: DataPath, masks: set[str]) -> None:
        """Find the class directories, and read the label files with conventional names, such as metadata.csv.

        Args:
            dataset: The directory's images, without labels.
            listing: The contents of the directory, without `masks`.
            data: The directory, with the options for reading it.
            masks: The relative paths of the segmentation masks that were excluded from the images.
        """
        self._listing = listing
        self._data = data
        self._masks = masks
        self._location = dataset.location
        # An error in finding the class directories is raised only if no label file gives the classes.
        self._directory_error: NoClassesError | None = None
        try:
            self._directories = find_class_directories(listing, dataset.location, data.class_depth)
        except NoClassesError as error:
            self._directories = ClassDirectories()
            self._directory_error = replace(error)  # The copy has no traceback.
        self._has_class_directories = len(self._directories.class_names) > 1
        self._standard_sidecars = [
            read_sidecar(listing, data, name, with_labels=True, infer_label_column=not self._has_class_directories)
            for name in find_standard_sidecars(listing)
        ]
        self._dataset = _add_metadata(dataset, self._standard_sidecars)
        self._directory_labels = self._directories.get_labels(dataset.ids)

    def read_labels(self) -> Dataset:
        """Return the data set with its labels, or with the reason why they cannot be read."""
        try:
            return self._choose_labels()
        except NoClassesError as error:
            return self._dataset.with_label_error(error)

    def _choose_labels(self) -> Dataset:
        """Return the data set, labelled from the first of these sources that applies.

        1. The directories at an explicit `class_depth`.
        2. Label files with a conventional name, such as metadata.csv.
        3. Other tables whose labels differ from the directory names. If there are class directories too, this is
           an ambiguity unless `label_column` is set.
        4. The detected class directories.

        Raises:
            NoClassesError: No source has labels, the sources disagree, or the annotations are not for classification.
        """
        if self._data.class_depth:
            return self._apply_directory_labels(parse_labels(self._directory_labels, self._location))
        if any(sidecar.labels for sidecar in self._standard_sidecars):
            _check_no_conflict(self._standard_sidecars)
            return self._apply_sidecar_labels(self._standard_sidecars, minus_one_is_missing=True)
        self._check_is_classification()

        tables = self._read_tables()
        prefers_directories = self._has_class_directories and not self._data.label_column
        if not prefers_directories:
            _check_no_conflict(tables)
        label_tables = [table for table in tables if table.labels and not self._is_consistent_with_directories(table)]
        if label_tables and prefers_directories:
            raise AmbiguousClassesError(
                f"{self._location}: the classes may be {describe_level(self._directories.classes_by_directory)}, or "
                f"those in {label_tables[0].name}. For the latter, pass that table as the data.",
                remedy=self._make_depth_remedy(),
                path=self._location,
            )
        if label_tables:
            return self._apply_sidecar_labels(label_tables, minus_one_is_missing=False)

        # Among the tables without labels, one that lists the images has the most relevant error.
        image_tables = [table for table in tables if table.is_image_list]
        errors = [sidecar.error for sidecar in [*image_tables, *self._standard_sidecars] if sidecar.error]
        if prefers_directories:
            return self._apply_class_directories(errors)
        errors += [
            table.error
            for table in tables
            if table.error and (parse_split(table.name) or "label" in table.name.lower())
        ]
        if self._directory_error:
            errors.append(self._directory_error)
        if errors:
            raise errors[0]
        if not self._directories.class_names or self._data.label_column:
            raise self._make_no_classes_error()
        return self._apply_directory_labels(self._directory_labels)

    def _check_is_classification(self) -> None:
        """Raise `UnsupportedTaskError` if the directory has detection or segmentation annotations."""
        annotations = find_other_task(self._listing, self._directories.class_names)
        if not annotations:
            return
        message = f"{self._location} contains {annotations}, but only one class for each image is supported."
        if not self._has_class_directories:
            raise UnsupportedTaskError(f"{message} {_LAYOUT_ADVICE}", path=self._location)
        raise UnsupportedTaskError(
            f"{message} The classes may be {describe_level(self._directories.classes_by_directory)}.",
            remedy=self._make_depth_remedy(),
            path=self._location,
        )

    def _make_depth_remedy(self) -> Remedy:
        """Return an error's suggested fix: to set `class_depth` to the depth of the detected class directories."""
        depth = get_depth(self._directories.classes_by_directory)
        return Remedy("use the directory names as classes", None, {"class_depth": depth})

    def _read_tables(self) -> list[Sidecar]:
        """Read and return up to `MAX_TABLE_COUNT` tables that may contain labels, shallowest first.

        Tables in class directories, sample submissions and files already read, such as metadata.csv, are skipped.
        """
        standard_names = {sidecar.name for sidecar in self._standard_sidecars}
        table_names = []
        for name in sorted(self._listing.other_files, key=lambda name: name.count("/")):
            if not name.lower().endswith(TABLE_SUFFIXES) or name in standard_names:
                continue
            # Competitions add a table of dummy labels, which shows the submission format.
            is_sample_submission = re.search("submission|sample", name.lower())
            if not is_sample_submission and self._directories.get_labels([name]) == [None]:
                table_names.append(name)

        tables = []
        for name in table_names[:MAX_TABLE_COUNT]:
            has_label_file_name = bool(parse_split(name)) or "label" in name.lower()
            infer_label_column = has_label_file_name or not self._has_class_directories
            tables.append(
                read_sidecar(self._listing, self._data, name, with_labels=True, infer_label_column=infer_label_column)
            )
        return tables

    def _is_consistent_with_directories(self, table: Sidecar) -> bool:
        """Return whether the labels in `table` match the images' class directories, up to a one-to-one renaming.

        At least two classes must match. A table that labels no image in a class directory is consistent if there are
        two or more classes among the directories.
        """
        pairs = {
            (directory_label, table.labels[item_id])
            for item_id, directory_label in zip(self._dataset.ids, self._directory_labels, strict=True)
            if directory_label and item_id in table.labels
        }
        if not pairs:  # The table is for a split that has no class directories.
            return len(set(filter(None, self._directory_labels))) > 1
        directory_classes = {directory_label for directory_label, _ in pairs}
        table_classes = {table_label for _, table_label in pairs}
        is_one_to_one = len(pairs) == len(directory_classes) == len(table_classes)
        has_same_names = all(normalise_name(first) == normalise_name(second) for first, second in pairs)
        return len(directory_classes) > 1 and (is_one_to_one or has_same_names)

    def _apply_directory_labels(self, labels: list[str | None]) -> Dataset:
        """Return the data set with `labels`, one per image, and every class directory, even if empty, as a class."""
        classes = [*self._directories.class_names, *self._directories.empty_classes]
        return replace(self._dataset, labels=labels, classes=classes)

    def _apply_class_directories(self, table_errors: list[NoClassesError]) -> Dataset:
        """Return the data set with each image's class directory as its label, validated by `parse_labels`.

        `table_errors` are the reasons why label files were not used. The first, if any, becomes a note for the user.
        """
        labels = parse_labels(self._directory_labels, self._location)
        empty_classes = self._apply_directory_labels(self._directory_labels).list_empty_classes()
        notes = [f"The classes are the directory names, since {error.message}" for error in table_errors[:1]]
        return replace(self._dataset, labels=labels, classes=[*filter(None, set(labels)), *empty_classes], notes=notes)

    def _apply_sidecar_labels(self, sidecars: list[Sidecar], minus_one_is_missing: bool) -> Dataset:
        """Return the data set with the labels, groups and notes of the label files `sidecars`.

        An image that has a label but does not exist is reported as unreadable. `minus_one_is_missing` states whether
        the files' format is known to write -1 for a missing label.

        Raises:
            NoClassesError: The files label none of the images, disagree, or have invalid labels.
        """
        dataset = self._dataset
        raw_labels = _merge_sidecar_labels(sidecars, self._location)
        if raw_labels.keys().isdisjoint(dataset.ids):
            raise NoClassesError(f"{self._location}: {sidecars[0].name} names none of its images.", path=self._location)
        parsed_labels = parse_labels(list(raw_labels.values()), self._location, minus_one_is_missing)
        labels_by_id = dict(zip(raw_labels, parsed_labels, strict=True))
        missing_ids = sorted(labels_by_id.keys() - {*dataset.ids, *dataset.unreadable, *self._masks})

        groups = dict(dataset.groups)
        notes = []
        for sidecar in sidecars:
            groups |= sidecar.groups
            notes += sidecar.notes
            if sidecar.error and not sidecar.notes:
                notes.append(sidecar.error.message)
        return replace(
            dataset,
            labels=[labels_by_id.get(item_id) for item_id in dataset.ids],
            classes=list(filter(None, set(parsed_labels))),
            groups=groups,
            unreadable={**dataset.unreadable, **dict.fromkeys(missing_ids, "it has a label, but does not exist")},
            notes=list(dict.fromkeys(notes)),
        )

    def _make_no_classes_error(self) -> NoClassesError:
        """Return the error for a directory without labels, which names any masks, or else what was searched."""
        if self._masks:
            return UnsupportedTaskError(
                f"{self._location} contains segmentation masks ({min(self._masks)}), "
                "but only one class for each image is supported.",
                path=self._location,
            )
        sentences = [f"{self._location} has no classes."]
        if directories := sorted({item_id.rpartition("/")[0] for item_id in self._dataset.ids} - {""}):
            sentences.append(f"Its images are in {format_list(directories)}, which are splits or wrappers.")
        if label_files := [name for name in self._listing.other_files if name.lower().endswith(_LABEL_FILE_SUFFIXES)]:
            sentences.append(f"No labels could be read from {format_list(label_files, 3)}.")
        return NoClassesError(" ".join([*sentences, _LAYOUT_ADVICE]), path=self._location)


def _add_metadata(dataset: Dataset, sidecars: list[Sidecar]) -> Dataset:
    """Return `dataset` with the merged groups and metadata columns of the label files `sidecars`. Later files win."""
    groups: dict[str, str] = {}
    columns: dict[str, dict[str, str]] = {}
    for sidecar in sidecars:
        groups |= sidecar.groups
        for column_name, values in sidecar.columns.items():
            columns.setdefault(column_name, {}).update(values)
    return replace(dataset, groups=groups, columns=columns)


def _check_no_conflict(sidecars: list[Sidecar]) -> None:
    """Raise the error of any label file in `sidecars` that gives one image two classes.

    Other errors may be ignored, but ignoring this one would silently drop all labels of that file.
    """
    for sidecar in sidecars:
        if sidecar.error and sidecar.has_conflict:
            raise sidecar.error


def _merge_sidecar_labels(sidecars: list[Sidecar], location: Path) -> dict[str, str]:
    """Return the raw labels of all label files `sidecars`, by image id.

    Raises:
        NoClassesError: A file cannot be read as a list of images, or two files disagree on an image's label.
    """
    labels: dict[str, str] = {}
    for sidecar in sidecars:
        if sidecar.error and not sidecar.is_image_list:
            raise sidecar.error
        for item_id, label in sidecar.labels.items():
            if labels.setdefault(item_id, label) != label:
                file_names = [other.name for other in sidecars if item_id in other.labels]
                raise AmbiguousClassesError(
                    f"{location}: {format_list(file_names)} disagree on {item_id!r}. Pass one of them as the data.",
                    path=location,
                )
    return labels


def _describe_other_files(listing: DirectoryListing) -> list[str]:
    """Return a list with one note on the non-image files of `listing`, with examples of the most frequent suffixes.

    Files that are normal among images, such as tables and text files, are ignored. If no file remains, return [].
    """
    names = [name for name in listing.other_files if not name.lower().endswith(_UNREPORTED_SUFFIXES)]
    if not names:
        return []
    first_names_by_suffix = {get_suffix(name): name for name in reversed(names)}
    examples = [first_names_by_suffix[suffix] for suffix, _ in Counter(map(get_suffix, names)).most_common()]
    return [f"Left out {format_count(len(names), 'file')} in no image format, such as {format_list(examples, 3)}."]
