"""Read the sidecars of an image directory: label files from Hugging Face, Roboflow or FiftyOne, and plain tables."""

import posixpath
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from acclimate.datasets.dataset import DataPath
from acclimate.datasets.file_index import FileIndex
from acclimate.datasets.layouts.path_tables import read_path_table
from acclimate.datasets.listing import DirectoryListing
from acclimate.datasets.text_files import read_json
from acclimate.errors import AcclimateError
from acclimate.errors.datasets import (
    ConflictingLabelsError,
    InvalidValueError,
    MalformedFileError,
    NoClassesError,
    UnsupportedFormatError,
)

HUGGING_FACE_FILE_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
ROBOFLOW_FILE_NAME = "_classes.csv"
FIFTYONE_FILE_NAME = "labels.json"


@dataclass
class Sidecar:
    """The content of one label file. Its ids are paths relative to the data set's directory.

    Attributes:
        name: The path of the file, relative to the data set's directory.
        labels: The raw label of each labelled image, by id.
        groups: The group of each image that has one, by id.
        columns: The metadata, as in `Dataset.columns`.
        notes: Sentences that tell the user how the file was interpreted.
        error: The reason why the file has no labels, or None.
        is_image_list: False if the file could not be read as a list of images, so it may have another purpose.
        has_conflict: Whether `error` is about an image that is listed with two classes.
    """

    name: str
    labels: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: NoClassesError | None = None
    is_image_list: bool = True
    has_conflict: bool = False


def find_standard_sidecars(listing: DirectoryListing) -> list[str]:
    """Return the relative paths of the label files in `listing` that have a tool's conventional name.

    These are Hugging Face's metadata.csv, .jsonl and .parquet, Roboflow's _classes.csv, and FiftyOne's labels.json,
    which must be in the root or beside a directory named `data`.
    """
    directories = set(listing.directories)
    sidecar_names = []
    for name in listing.other_files:
        directory, base_name = posixpath.split(name)
        is_table = base_name.lower() in (*HUGGING_FACE_FILE_NAMES, ROBOFLOW_FILE_NAME)
        is_nested_fiftyone = (
            base_name.lower() == FIFTYONE_FILE_NAME and posixpath.join(directory, "data") in directories
        )
        if is_table or name == FIFTYONE_FILE_NAME or is_nested_fiftyone:
            sidecar_names.append(name)
    return sidecar_names


def read_sidecar(
    listing: DirectoryListing, data: DataPath, name: str, with_labels: bool, infer_label_column: bool
) -> Sidecar:
    """Read one label file. A failure is recorded in `Sidecar.error`, since the file may have another purpose.

    Args:
        listing: The contents of the data set's directory.
        data: That directory, with the options for reading it.
        name: The relative path of the file.
        with_labels: Whether to read the labels. If False, the metadata columns are read instead.
        infer_label_column: Whether a column with no standard name may be the label column.
    """
    path = Path(data, name)
    try:
        if not name.lower().endswith(".json"):
            return _read_table_sidecar(replace(data, path=path), name, with_labels, infer_label_column)
        return _read_fiftyone_sidecar(listing, path, name) if with_labels else Sidecar(name)
    except NoClassesError as error:
        return Sidecar(name, error=replace(error))  # The copy has no traceback.
    except AcclimateError as error:
        has_conflict = isinstance(error, ConflictingLabelsError)
        label_error = NoClassesError(error.message, remedy=error.remedy, path=path)
        return Sidecar(name, error=label_error, is_image_list=has_conflict, has_conflict=has_conflict)


def is_fiftyone(content: Any) -> bool:
    """Return whether the parsed JSON `content` has the structure of FiftyOne's labels.json."""
    return isinstance(content, dict) and isinstance(content.get("labels"), dict)


def parse_fiftyone_labels(content: Any, path: Path) -> dict[str, list[str]]:
    """Return the class names of each image in FiftyOne's labels.json.

    Args:
        content: The parsed JSON.
        path: The file, for error messages.

    Returns:
        The names by key. A key is a path below `data/` without its suffix, or an absolute path.

    Raises:
        MalformedFileError: `content` has another structure.
        UnsupportedFormatError: The labels are detections.
        InvalidValueError: A label is neither a name nor a valid class index.
    """
    if not is_fiftyone(content):
        raise MalformedFileError(f'{path} is not a FiftyOne label file: it has no "labels" object.', path=path)
    classes = content.get("classes") or []

    def parse_label(key: str, value: Any) -> str:
        """Return the class name in `value`, a FiftyOne label of the image `key`: a name, an index or a dict of one.

        If the file lists no classes, an integer is itself the name. A detection or an invalid label raises an error.
        """
        if isinstance(value, dict) and "bounding_box" in value:
            message = f"{path} contains FiftyOne detections. Expected one class for each image."
            raise UnsupportedFormatError(message, path=path)
        label: Any = value.get("label") if isinstance(value, dict) else value
        is_integer = type(label) is int  # Excludes booleans.
        if isinstance(label, str) or (is_integer and not classes):
            return str(label).strip()
        if is_integer and isinstance(classes, list) and 0 <= label < len(classes):
            return str(classes[label]).strip()
        message = f"{path}: the label {label!r} of {key!r} is not one of its {len(classes)} classes."
        raise InvalidValueError(message, path=path)

    labels_by_key = {}
    for key, entry in content["labels"].items():
        values = entry if isinstance(entry, list) else [entry]
        labels_by_key[key] = [parse_label(key, value) for value in values if value is not None]
    return labels_by_key


def _read_table_sidecar(table_data: DataPath, name: str, with_labels: bool, infer_label_column: bool) -> Sidecar:
    """Return the labels, groups and metadata of a table of image paths, by id relative to the data set's directory.

    Args:
        table_data: The path of the table, with the options for reading it.
        name: The path of the table, relative to the data set's directory.
        with_labels: Whether to read the labels. If False, the metadata columns are read instead.
        infer_label_column: Whether a column with no standard name may be the label column.
    """
    directory = posixpath.dirname(name)
    # The siblings of the data set's own directory are outside the data set.
    dataset = read_path_table(table_data, with_labels, infer_label_column, search_siblings=bool(directory))
    # The ids are relative to the table's directory, or to its parent if the images are in a sibling directory.
    is_root_table_directory = dataset.root == Path(table_data).parent.resolve()
    id_prefix = directory if is_root_table_directory else posixpath.dirname(directory)
    full_ids = {item_id: posixpath.normpath(posixpath.join(id_prefix, item_id)) for item_id in dataset.ids}
    labels = zip(dataset.ids, dataset.labels, strict=True)
    return Sidecar(
        name,
        labels={full_ids[item_id]: label for item_id, label in labels if label},
        groups={full_ids[item_id]: group for item_id, group in dataset.groups.items()},
        columns={
            column_name: {full_ids[item_id]: value for item_id, value in values.items()}
            for column_name, values in dataset.columns.items()
        },
        notes=list(dataset.notes),
        error=dataset.label_error,
    )


def _read_fiftyone_sidecar(listing: DirectoryListing, path: Path, name: str) -> Sidecar:
    """Return the labels in FiftyOne's labels.json at `path`, matched to the images in the `data` directory beside it.

    `name` is `path` relative to the root of `listing`. A key that matches no image is kept, to be reported as missing.

    Raises:
        InvalidValueError: A key matches several images, or has several classes.
    """
    data_prefix = posixpath.join(posixpath.dirname(name), "data/")
    file_index = FileIndex(image.removeprefix(data_prefix) for image in listing.images if image.startswith(data_prefix))
    labels = {}
    for key, class_names in parse_fiftyone_labels(read_json(path), path).items():
        ids = [match.item_id for match in file_index.find_matches(key) if not match.id_prefix]
        if len(ids) > 1:
            raise InvalidValueError(f"{path}: {key!r} matches more than one image.", path=path)
        if len(set(class_names)) > 1:
            raise InvalidValueError(f"{path}: {key!r} has more than one class.", path=path)
        if class_names:
            labels[data_prefix + (ids[0] if ids else key)] = class_names[0]
    return Sidecar(name, labels, notes=[f"The classes are from {path.name}."])
