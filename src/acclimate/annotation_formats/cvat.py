"""Writes a batch as an image archive for CVAT, and reads its "CVAT for images" and "ImageNet" exports."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from acclimate.annotation_formats.base import BatchItem
from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.listing import DirectoryListing
from acclimate.datasets.names import shorten_class_name
from acclimate.datasets.text_files import read_text
from acclimate.errors.datasets import MalformedFileError
from acclimate.utils.limits import MAX_XML_BYTES, check_size
from acclimate.utils.outputs import OutputFile

# A file name, then class indices. A name with spaces is quoted, except for its extension.
_IMAGENET_LINE_PATTERN = re.compile(r'(?:"(?P<quoted>.*)")?(?P<unquoted>\S*)(?P<class_indices>(?:\s+\d+)*)')
# CVAT's other sources are `manual`, `semi-auto` and `consensus`. Changing a tag's label turns `auto` into `semi-auto`,
# and `file` into `manual`. Accepting a tag unchanged keeps its source.
_IGNORED_SOURCES = {
    "auto": 'tags whose source is "auto", which a model set and no person has changed',
    "file": (
        'tags whose source is "file", which were uploaded and no person has changed '
        '(if people made or reviewed all of them, export as "ImageNet 1.0")'
    ),
}


def list_side_files(output_path: Path) -> list[Path]:
    """Return a list with the path of the JSON file of CVAT label definitions that is written beside `output_path`."""
    return [output_path.with_name(f"{output_path.stem}-labels.json")]


def write_batch(batch: Sequence[BatchItem], class_names: Sequence[str], output: OutputFile) -> list[str]:
    """Write a ZIP file of the images and a JSON file of the classes, and return the instructions for CVAT.

    Suggested classes are omitted, because an unreviewed one would be exported like a person's label.
    """
    archive_content = io.BytesIO()
    with zipfile.ZipFile(archive_content, "w") as archive:
        for item in batch:
            archive.writestr(item.file_name, item.encode_jpeg())
    (labels_path,) = list_side_files(output.path)
    definitions = [{"name": shorten_class_name(name), "type": "tag", "attributes": []} for name in class_names]
    output.write(archive_content.getvalue(), {labels_path: json.dumps(definitions, indent=1).encode()})
    return [
        f"In CVAT, create a task. Under Labels > Raw, paste the text of {labels_path}",
        f"Under Select files > My computer, add {output.path}, and submit.",
        "Open the job in the Tag annotation workspace, and give each image one tag.",
        'Export the task as "CVAT for images 1.1" or "ImageNet 1.0". The images need not be saved with it.',
    ]


def read_export_directory(listing: DirectoryListing) -> list[ImportedAnnotation]:
    """Return the annotations of an unpacked CVAT export, or an empty list if it has no annotation files.

    "CVAT for images" has an annotations.xml. "ImageNet" has its class names in synsets.txt, beside text files that list
    the images.
    """
    paths = [listing.root / name for name in listing.other_files]
    annotations = []
    for path in paths:
        if path.name == "annotations.xml":
            annotations += read_xml_export(path)
        elif path.name == "synsets.txt":
            class_names = [line.strip() for line in read_text(path).splitlines()]
            for subset_path in paths:
                if subset_path.parent == path.parent and subset_path.suffix == ".txt" and subset_path != path:
                    annotations += _read_imagenet_subset(subset_path, class_names)
    return annotations


def _read_imagenet_subset(path: Path, class_names: list[str]) -> list[ImportedAnnotation]:
    """Return the annotations in a text file of CVAT's "ImageNet" export, whose lines are such as `a.jpg 0 2`.

    Each index into `class_names` gives one annotation. A line without an index gives one with an empty label.

    Raises:
        MalformedFileError: A line has another form, or an index is out of range.
    """
    annotations = []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        location = f"{path}, line {line_number}"
        match = _IMAGENET_LINE_PATTERN.fullmatch(line.strip())
        class_indices = [int(index) for index in match["class_indices"].split()] if match else []
        if not match or any(index >= len(class_names) for index in class_indices):
            raise MalformedFileError(
                f"{location}: expected a file name, followed by class indices below {len(class_names)}.",
                path=path,
                line_number=line_number,
            )
        file_name = (match["quoted"] or "") + match["unquoted"]
        if not file_name:
            continue
        labels = [class_names[index] for index in class_indices]
        for label in labels or [""]:
            annotations.append(ImportedAnnotation(file_name, label, location, is_file_name=True, tag=file_name))
    return annotations


def read_xml_export(path: Path) -> list[ImportedAnnotation]:
    """Read a CVAT XML export, and return an annotation for each tag (image-level label) that a person set.

    An image without such a tag gets one annotation with an empty label.

    Raises:
        MalformedFileError: The file is not a "CVAT for images" export.
        LimitExceededError: The file is larger than `MAX_XML_BYTES`.
    """
    check_size(path, path.stat().st_size, MAX_XML_BYTES)
    try:
        document = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise MalformedFileError(f"{path} is not valid XML ({error}).", path=path) from error
    if document.tag != "annotations" or document.find("image") is None:
        raise MalformedFileError(f'{path} is not a "CVAT for images" export.', path=path)

    author = _find_author(document)
    annotations = []
    for image in document.findall("image"):
        file_name = image.get("name", "")
        labels = [tag.get("label", "") for tag in image.findall("tag") if tag.get("source") not in _IGNORED_SOURCES]
        unsupported_content = _describe_unsupported_content(image)
        for label in labels or [""]:
            annotations.append(
                ImportedAnnotation(
                    reference=file_name,
                    label=label,
                    location=f"{path}, image {image.get('id')}",
                    author=author,
                    is_file_name=True,
                    tag=file_name,
                    unsupported_content=unsupported_content,
                )
            )
            unsupported_content = ""  # It is counted once per image.
    return annotations


def _find_author(document: ElementTree.Element) -> str:
    """Return an author name such as "CVAT job 12" from an XML export's job, task or project id, or an empty string.

    CVAT's tags name no annotator. This name stays the same when a job is exported again.
    """
    for scope in ("job", "task", "project"):
        if scope_id := document.findtext(f"meta/{scope}/id"):
            return f"CVAT {scope} {scope_id}"
    return ""


def _describe_unsupported_content(image: ElementTree.Element) -> str:
    """Describe the content of a CVAT `<image>` element that is not imported, or return an empty string.

    That is shapes on an image without tags, or tags that a model or an uploaded file set.
    """
    tags = image.findall("tag")
    if not tags:
        return f"shapes ({image[0].tag}) and no tag" if len(image) else ""
    sources = {tag.get("source") for tag in tags}
    return " and ".join(description for source, description in _IGNORED_SOURCES.items() if source in sources)
