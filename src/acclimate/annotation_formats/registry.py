"""Selects the writer for a batch format, and the reader for a file or directory of annotations."""

from dataclasses import replace
from pathlib import Path

from acclimate.annotation_formats import class_directories, csv_files, cvat, label_studio, label_studio_exports
from acclimate.annotation_formats.base import BatchFormat, ReadOptions
from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.archives import extract_archive, rename_path_in_errors
from acclimate.datasets.layouts.sidecars import find_standard_sidecars, is_fiftyone, parse_fiftyone_labels
from acclimate.datasets.listing import list_directory
from acclimate.datasets.text_files import read_json
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import InputNotFoundError
from acclimate.utils.text import format_list

BATCH_FORMATS = {
    "csv": BatchFormat(csv_files.write_batch),
    "label-studio": BatchFormat(label_studio.write_batch, ".json", label_studio.list_side_files, requires_images=True),
    "cvat": BatchFormat(cvat.write_batch, ".zip", cvat.list_side_files, requires_images=True),
}


def get_batch_format(format_name: str) -> BatchFormat:
    """Return the entry of `BATCH_FORMATS` for `format_name`.

    Raises:
        InvalidArgumentError: There is no such format.
    """
    if format_name not in BATCH_FORMATS:
        raise InvalidArgumentError(
            f"Unknown batch format {format_name!r}. The formats are {format_list(BATCH_FORMATS)}.",
            parameter="format",
            value=format_name,
        )
    return BATCH_FORMATS[format_name]


def read_annotations(path: Path, options: ReadOptions) -> list[ImportedAnnotation]:
    """Return the annotations in a table, a labelling tool's export, a directory or a ZIP file of one.

    Raises:
        InputError: `path` does not exist or cannot be parsed.
    """
    if not path.exists():
        raise InputNotFoundError(f"{path} does not exist.", path=path)
    if path.is_dir():
        return _read_directory(path, options)
    match path.suffix.lower():
        case ".json":
            content = read_json(path)
            if is_fiftyone(content):
                return _parse_fiftyone_export(content, path)
            return label_studio_exports.parse_json_export(content, path, options)
        case ".xml":
            return cvat.read_xml_export(path)
        case ".zip":
            return _read_archive(path, options)
    return csv_files.parse_table(csv_files.find_annotation_table(path, options), options)


def _read_archive(path: Path, options: ReadOptions) -> list[ImportedAnnotation]:
    """Return the annotations in a ZIP file, read as a directory. Messages name the archive, not its extracted copy."""
    with extract_archive(path) as directory, rename_path_in_errors(path, Path(directory)):
        annotations = _read_directory(Path(directory), options)
    return [
        replace(annotation, location=annotation.location.replace(directory, str(path))) for annotation in annotations
    ]


def _read_directory(directory: Path, options: ReadOptions) -> list[ImportedAnnotation]:
    """Return the annotations in `directory`, from the first of three sources that has any.

    They are label files with a standard name such as metadata.csv, a CVAT export, and a subdirectory per class.
    """
    listing = list_directory(directory)
    image_paths = set(listing.images)
    annotations = []
    for sidecar_path in find_standard_sidecars(listing):
        parent_prefix = sidecar_path[: sidecar_path.rfind("/") + 1]
        for annotation in read_annotations(directory / sidecar_path, options):
            # Different splits may use the same file names, so a reference includes its sidecar's directory.
            image_path = parent_prefix + annotation.reference
            annotations.append(replace(annotation, reference=image_path) if image_path in image_paths else annotation)
    return (
        annotations
        or cvat.read_export_directory(listing)
        or class_directories.read_class_directories(listing, directory, options.is_class)
    )


def _parse_fiftyone_export(content: object, path: Path) -> list[ImportedAnnotation]:
    """Return an annotation for each label in a parsed FiftyOne labels.json. An image without one gets label ""."""
    return [
        ImportedAnnotation(image_name, label, f"{path}, {image_name!r}", is_file_name=True, tag=image_name)
        for image_name, labels in parse_fiftyone_labels(content, path).items()
        for label in labels or [""]
    ]
