"""List the files of a directory tree, and tell images from other files."""

import os
import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from acclimate.errors.images import NotAnImageError, UnreadableImageError

IMAGE_SUFFIXES = {"bmp", "gif", "jpeg", "jpg", "png", "tif", "tiff", "webp", "avif", "pgm", "ppm", "pbm", "pnm"}
IMAGE_SUFFIXES |= {"heic", "heif", "hif", "jfif", "jpe", "jp2", "mpo", "dib"}
# These files are never opened to check for image content. A detection data set has one for each image.
TEXT_SUFFIXES = {"txt", "csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xml", "yaml", "yml", "md", "html", "xmp"}
# Thumbnails, resource forks and settings that operating systems and NAS devices create, in lower case.
IGNORED_NAMES = {"__macosx", "@eadir", "$recycle.bin", "#recycle", "@recycle", "thumbs.db", "desktop.ini"}


@dataclass
class DirectoryListing:
    """The contents of a directory tree. Paths are relative to `root`, with `/` as the separator.

    Attributes:
        root: The directory that was listed.
        images: The image files, sorted.
        other_files: The files that are not images, sorted.
        directories: All directories below `root`.
        unreadable: For each file in an unsupported image format, the reason why it cannot be read.
    """

    root: Path
    images: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)
    directories: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)

    def exclude_images(self, excluded_images: Collection[str]) -> DirectoryListing:
        """Return a copy without `excluded_images`, and without the directories that contained no other image.

        Args:
            excluded_images: A subset of `images`.
        """
        if not excluded_images:
            return self
        images = [image for image in self.images if image not in excluded_images]
        emptied_directories = _list_ancestors(excluded_images) - _list_ancestors([*images, *self.unreadable])
        directories = [directory for directory in self.directories if directory not in emptied_directories]
        return replace(self, images=images, directories=directories)


def get_suffix(name: str) -> str:
    """Return the suffix of the file name `name`, in lower case and without the dot, or an empty string."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def is_image_name(name: str) -> bool:
    """Return whether the file name `name` has the suffix of a supported image format."""
    return get_suffix(name) in IMAGE_SUFFIXES


def is_image_file(path: Path) -> bool:
    """Return whether `path` has an image suffix, in which case it need not exist, or else has image content."""
    if is_image_name(path.name):
        return not path.is_dir()
    if not path.is_file():
        return False
    listing = DirectoryListing(path.parent)
    _add_file(listing, path.name)
    return not listing.other_files


def list_directory(root: Path) -> DirectoryListing:
    """List the tree at `root`. A file with an unknown suffix, or none, is classified by its content."""
    listing = DirectoryListing(root)
    for name in list_files(root, listing.directories):
        _add_file(listing, name)
    return listing


def list_files(root: Path, directories: list[str] | None = None) -> list[str]:
    """Return the sorted relative paths of all files in a tree, without opening any.

    Hidden entries and `IGNORED_NAMES` are skipped. Symbolic links are followed, unless they form a cycle.

    Args:
        root: The directory to walk.
        directories: If not None, the relative path of each subdirectory is appended to it.
    """
    files = []
    stack = [(root, "", frozenset([root.resolve()]))]
    while stack:
        directory, prefix, ancestors = stack.pop()
        for entry in list(os.scandir(directory)):
            if entry.name.startswith(".") or entry.name.lower() in IGNORED_NAMES:
                continue
            relative_path = prefix + entry.name
            if entry.is_dir():
                resolved_path = Path(entry).resolve()
                if resolved_path in ancestors:
                    continue
                stack.append((Path(entry), f"{relative_path}/", ancestors | {resolved_path}))
                if directories is not None:
                    directories.append(relative_path)
            # A broken link is listed so that it gets reported. A pipe is not, since reading it would block.
            elif entry.is_file() or not Path(entry).exists():
                files.append(relative_path)
    return sorted(files)


def _add_file(listing: DirectoryListing, name: str) -> None:
    """Add the relative path `name` to the images, the other files or the unreadable files of `listing`.

    The suffix decides for a known image or text format. For any other suffix, the file's header is read.
    """
    if is_image_name(name):
        listing.images.append(name)
        return
    if get_suffix(name) in TEXT_SUFFIXES:
        listing.other_files.append(name)
        return
    from acclimate.images.decoding import check_image_header

    try:
        check_image_header(listing.root / name)
    except NotAnImageError:
        listing.other_files.append(name)
    except UnreadableImageError as error:
        listing.unreadable[name] = error.reason
    else:
        listing.images.append(name)


def _list_ancestors(paths: Iterable[str]) -> set[str]:
    """Return every ancestor directory of the relative `paths`, except the root: `a` and `a/b` for `a/b/c.jpg`."""
    ancestors: set[str] = set()
    for directory in {path.rpartition("/")[0] for path in paths}:
        while directory and directory not in ancestors:
            ancestors.add(directory)
            directory = posixpath.dirname(directory)
    return ancestors
