"""Reads annotations that were made by sorting images into one directory per class."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.labels import is_unlabelled
from acclimate.datasets.layouts.masks import describe_masks, find_masks
from acclimate.datasets.listing import DirectoryListing
from acclimate.errors.annotations import MultipleClassDirectoriesError
from acclimate.errors.datasets import EmptyDatasetError
from acclimate.utils.files import compute_file_digest
from acclimate.utils.text import format_list

logger = logging.getLogger(__name__)


def read_class_directories(
    listing: DirectoryListing, display_path: Path, is_class: Callable[[str], bool]
) -> list[ImportedAnnotation]:
    """Return an annotation for each image of a directory per class, with its parent directories and an empty label.

    The label depends on the id of the matching item, so `find_directory_class` determines it after matching.

    Args:
        listing: The files below the directory. Segmentation masks are ignored.
        display_path: The path of the directory in messages.
        is_class: Returns whether a name is a class of the project.

    Raises:
        EmptyDatasetError: The directory contains no image.
    """
    if not listing.images:
        raise EmptyDatasetError(f"{display_path} contains no annotations and no images.", path=display_path)
    masks = find_masks(listing.root, listing.images)
    for note in describe_masks(masks):
        logger.warning("%s: %s", display_path, note)
    listing = listing.exclude_images(masks)
    has_wrapper = _has_wrapper_directory(listing.images, is_class)

    annotations = []
    for relative_path in listing.images:
        *directories, file_name = relative_path.split("/")
        if has_wrapper and len(directories) == 1:
            directories = []
        annotations.append(
            ImportedAnnotation(
                reference=relative_path,
                label="",
                location=f"{display_path}/{relative_path}",
                is_file_name=True,
                digest=compute_file_digest(listing.root / relative_path),
                directories=tuple(directories),
                tag=file_name,
                unsupported_content="" if directories else "images outside any class directory",
            )
        )
    return annotations


def _has_wrapper_directory(relative_paths: Sequence[str], is_class: Callable[[str], bool]) -> bool:
    """Return whether one extra directory contains all images, as in a ZIP file made by Finder or Explorer."""
    top_level_names = {path.partition("/")[0] for path in relative_paths}
    has_nested_directories = any(path.count("/") > 1 for path in relative_paths)
    return has_nested_directories and len(top_level_names) == 1 and not is_class(top_level_names.pop())


def find_directory_class(directories: Sequence[str], item_id: str, is_class: Callable[[str], bool]) -> str:
    """Return the class that the parent directories of an item's image name.

    Other directories may precede the class. CVAT turns a class name with a slash into nested directories, and keeps
    the directories of the item's id below them.

    Args:
        directories: The names of the parent directories, outermost first. There is at least one.
        item_id: The id of the item that the image was matched to.
        is_class: Returns whether a name is a class of the project.

    Returns:
        The class name, or an empty string if a directory marks the image as unlabelled. If no directory is a class,
        the name of the one that should be, so that the caller reports it as unknown.

    Raises:
        MultipleClassDirectoriesError: The directories name different classes.
    """
    outer_count = len(directories) - _count_id_directories(directories, item_id)
    for candidates in (directories[:outer_count], directories):
        class_names = _find_class_names(candidates, is_class)
        # Before another class, "train" is the split, even in a project that has a class of that name.
        if len(class_names) > 1 and class_names[0].lower() == "train":
            del class_names[0]
        if len(set(class_names)) > 1:
            raise MultipleClassDirectoriesError(
                f"The parent directories name more than one class: {format_list(class_names)}.", class_names=class_names
            )
        if class_names:
            return class_names[0]
        if any(map(is_unlabelled, candidates)):
            return ""
    return directories[outer_count - 1]


def _count_id_directories(directories: Sequence[str], item_id: str) -> int:
    """Return how many trailing `directories` equal the trailing directories of `item_id`, and so are not the class.

    It is 1 for `["cat", "day1"]` and the id "day1/a.jpg". The first directory is never counted.
    """
    id_directories = item_id.split("/")[:-1]
    max_count = min(len(id_directories), len(directories) - 1)
    for count in range(max_count, 0, -1):
        if list(directories[-count:]) == id_directories[-count:]:
            return count
    return 0


def _find_class_names(directories: Sequence[str], is_class: Callable[[str], bool]) -> list[str]:
    """Return the class names among the nested `directories`, outermost first.

    A class name with slashes, such as "animal/cat", spans several directories. The longest match is used.
    """
    class_names = []
    start = 0
    while start < len(directories):
        for stop in range(len(directories), start, -1):
            name = "/".join(directories[start:stop])
            if is_class(name):
                class_names.append(name)
                start = stop
                break
        else:
            start += 1
    return class_names
