"""Detect the annotation files of detection and segmentation data sets, whose images have no single class."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from acclimate.datasets.listing import DirectoryListing, get_suffix
from acclimate.utils.sampling import sample_at_least

MIN_SAMPLE_SIZE = 20
# The number of bytes that are read from each end of a file.
EXCERPT_SIZE = 2**14
# By file suffix and then by the name of the format: a pattern that occurs in the excerpt of such a file.
FORMAT_SIGNATURES = {
    "json": {
        "COCO annotations": rb'"category_id"\s*:|"annotations"\s*:\s*\[.*"(categories|images)"\s*:',
        "LabelMe shapes": rb'"shapes"\s*:',
    },
    "txt": {"YOLO boxes": rb"\A\s*\d+( +[01]?\.?\d+(e-\d+)?){4}"},
    "xml": {"Pascal VOC boxes": rb"<bndbox>", "CVAT annotations": rb"<annotations>"},
    "csv": {"a table of boxes": rb"\A[^\n]*\b(x_?min|bbox)\b"},
}


def find_other_task(listing: DirectoryListing, classes: Collection[str]) -> str | None:
    """Look for detection or segmentation annotations in a sample of a directory's files.

    Args:
        listing: The contents of the directory.
        classes: The names of its class directories. A file that is in one of them, or that mentions one of them, is
            ignored, since it supplements those classes.

    Returns:
        The format and one file, such as "COCO annotations (train.json)", or None.
    """
    for suffix, signatures in FORMAT_SIGNATURES.items():
        for file_name in sample_at_least(_list_candidate_files(listing, suffix, classes), MIN_SAMPLE_SIZE):
            excerpt = _read_excerpt(listing.root / file_name)
            format_names = [name for name, pattern in signatures.items() if re.search(pattern, excerpt, re.DOTALL)]
            if format_names and not any(_has_class_name(excerpt, class_name) for class_name in classes):
                return f"{format_names[0]} ({file_name})"
    return None


def _list_candidate_files(listing: DirectoryListing, suffix: str, classes: Collection[str]) -> list[str]:
    """Return the files with `suffix`, outside class directories, that may hold detection or segmentation labels."""
    file_names = [name for name in listing.other_files if get_suffix(name) == suffix]
    file_names = [name for name in file_names if not _is_in_class_directory(name, classes)]
    if suffix == "txt" and file_names:  # Unlike other tables of numbers, a YOLO file is named after its image.
        image_stems = {PurePosixPath(image).stem for image in listing.images}
        return [name for name in file_names if PurePosixPath(name).stem in image_stems]
    return file_names


def _is_in_class_directory(file_name: str, classes: Collection[str]) -> bool:
    """Return whether the path `file_name` is below a directory named in `classes`. False for a YOLO or COCO file."""
    path = PurePosixPath(file_name)
    # YOLO's `labels` directory and Roboflow's COCO file show that their parent is a site or a split, not a class.
    if path.parent.name == "labels" or "coco" in path.name:
        return False
    return any(directory_name in classes for directory_name in path.parts[:-1])


def _has_class_name(excerpt: bytes, class_name: str) -> bool:
    """Return whether `class_name` occurs in `excerpt` as a whole JSON string, XML text or CSV cell."""
    pattern = re.escape(class_name.encode(errors="surrogateescape"))
    return bool(re.search(rb'[">,]%b["<,\r\n]' % pattern, excerpt))


def _read_excerpt(path: Path) -> bytes:
    """Return the first and the last `EXCERPT_SIZE` bytes of a file, without overlap. Empty if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(EXCERPT_SIZE)
        file.seek(max(len(head), path.stat().st_size - EXCERPT_SIZE))
        return head + file.read(EXCERPT_SIZE)
    return b""
