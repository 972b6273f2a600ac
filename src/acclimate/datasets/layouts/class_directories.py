"""Find the level of a directory tree whose directory names are the classes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from acclimate.datasets.labels import is_unlabelled
from acclimate.datasets.layouts.directory_names import find_containers, is_annotation_directory, is_container
from acclimate.datasets.listing import DirectoryListing
from acclimate.datasets.names import normalise_name
from acclimate.errors import Remedy
from acclimate.errors.datasets import AmbiguousClassesError
from acclimate.utils.text import format_list

# The components of a directory's path, relative to the root. The root itself is the empty tuple.
DirectoryPath = tuple[str, ...]


@dataclass
class ClassDirectories:
    """The directories that represent classes.

    Attributes:
        classes_by_directory: The class name of each such directory.
        empty_classes: The sorted names of the sibling directories that contain no image.
    """

    classes_by_directory: dict[DirectoryPath, str] = field(default_factory=dict)
    empty_classes: list[str] = field(default_factory=list)

    @property
    def class_names(self) -> set[str]:
        """The distinct names of the classes that have an image."""
        return set(self.classes_by_directory.values())

    def get_labels(self, file_names: Iterable[str]) -> list[str | None]:
        """Return the class of each of the relative paths `file_names`, or None if it is in no class directory."""
        directories = [file_name.rpartition("/")[0] for file_name in file_names]
        labels_by_directory = {name: self._find_class(tuple(name.split("/"))) for name in set(directories)}
        return [labels_by_directory[directory] for directory in directories]

    def _find_class(self, directory: DirectoryPath) -> str | None:
        """Return the class of the outermost class directory that is or contains `directory`, or None if none does."""
        for depth in range(1, len(directory) + 1):
            if class_name := self.classes_by_directory.get(directory[:depth]):
                return class_name
        return None


def find_class_directories(listing: DirectoryListing, location: Path, depth: int | None = None) -> ClassDirectories:
    """Find the directories whose names are the classes: the outermost below any such as `train` or `images`.

    Args:
        listing: The contents of the data set's directory.
        location: The directory, for error messages.
        depth: If not None, the directories at this depth are the classes. The root's subdirectories have depth 1.

    Raises:
        AmbiguousClassesError: More than one level may be the classes, or most images are outside the class directories.
    """
    tree = _DirectoryTree(listing)
    if depth:
        level = [directory for directory in tree.total_counts if len(directory) == depth]
    else:
        level = _detect_class_level(tree, location)
    level = [directory for directory in level if not is_unlabelled(directory[-1])]
    classes_by_directory = _unify_spellings(level)

    parents = {directory[:-1] for directory in level}
    outside_count = sum(tree.direct_counts[parent] for parent in parents)
    inside_count = sum(tree.total_counts[directory] for directory in level)
    if outside_count > inside_count:
        raise AmbiguousClassesError(
            f"{location} has more images outside its subdirectories ({format_list(classes_by_directory.values())}) "
            "than inside them.",
            path=location,
        )

    all_directories = [tuple(name.split("/")) for name in listing.directories]
    empty_siblings = [path for path in all_directories if path[:-1] in parents and path not in tree.total_counts]
    empty_names = _get_names(empty_siblings) - _get_names(level)
    empty_classes = [name for name in empty_names if not is_unlabelled(name) and not is_annotation_directory(name)]
    return ClassDirectories(classes_by_directory, sorted(empty_classes))


def get_depth(level: Collection[DirectoryPath]) -> int:
    """Return the depth of the directories `level`, where 1 is directly below the root, as a value for `class_depth`.

    If their depths differ, the directory that sorts first decides.
    """
    return len(min(level))


def describe_level(level: Collection[DirectoryPath]) -> str:
    """Return a phrase with the names and the depth of the directories `level`, for a message."""
    return f"the directories {format_list(sorted(_get_names(level)))} (depth {get_depth(level)})"


class _DirectoryTree:
    """The directories that contain images, including unreadable ones.

    Attributes:
        direct_counts: The number of images directly in each directory.
        total_counts: The number of images at any depth in each directory but the root.
    """

    def __init__(self, listing: DirectoryListing) -> None:
        """Count the images of `listing` by directory, and record the subdirectories that contain images."""
        self.direct_counts: Counter[DirectoryPath] = Counter()
        self.total_counts: Counter[DirectoryPath] = Counter()
        self._child_names: dict[DirectoryPath, set[str]] = defaultdict(set)
        image_counts = Counter(image.rpartition("/")[0] for image in (*listing.images, *listing.unreadable))
        for directory_name, image_count in image_counts.items():
            directory = tuple(filter(None, directory_name.split("/")))
            self.direct_counts[directory] = image_count
            for depth, name in enumerate(directory):
                self.total_counts[directory[: depth + 1]] += image_count
                if not is_unlabelled(name):
                    self._child_names[directory[:depth]].add(name)

    def list_children(self, directory: DirectoryPath) -> list[DirectoryPath]:
        """Return the sorted subdirectories of `directory` that contain images, except those named like `unlabelled`.

        A sole subdirectory is replaced by its children if it cannot be a class: one such as `train` or `images`, or,
        below the root, one named `unknown` or named like its parent, as in `seg_test/seg_test`.
        """
        while len(self._child_names[directory]) == 1:
            (name,) = self._child_names[directory]
            is_redundant = bool(directory) and name in (directory[-1], "unknown")
            if not is_container(name) and not is_redundant:
                break
            directory = (*directory, name)
        return [(*directory, name) for name in sorted(self._child_names[directory])]

    def list_children_below_splits(self, directory: DirectoryPath) -> list[DirectoryPath]:
        """Return the subdirectories of `directory`, descending through levels with only names like `train` or `images`.

        For `day/train/cat` and `day/test/cat`, the result for `day` is the two `cat` directories.
        """
        children = self.list_children(directory)
        names = _get_names(children)
        if find_containers(names) != names:
            return children
        return [descendant for child in children for descendant in self.list_children_below_splits(child)]

    def get_child_names(self, directories: Iterable[DirectoryPath]) -> set[str]:
        """Return the names of the children of all `directories`."""
        return _get_names(child for directory in directories for child in self.list_children(directory))

    def has_mostly_direct_images(self, directory: DirectoryPath) -> bool:
        """Return whether `directory` has subdirectories with images, but has most of its images outside them."""
        return self.total_counts[directory] > self.direct_counts[directory] > self.total_counts[directory] / 2


def _get_names(directories: Iterable[DirectoryPath]) -> set[str]:
    """Return the distinct base names of `directories`."""
    return {directory[-1] for directory in directories}


def _detect_class_level(tree: _DirectoryTree, location: Path) -> list[DirectoryPath]:
    """Return the class directories, found by descending from the root through those such as `train` and `images`.

    The result is empty if `tree` has no other directories.

    Raises:
        AmbiguousClassesError: More than one level of the data set at `location` may be the classes.
    """
    level = tree.list_children(())
    while level:
        level = _drop_nested_copies(tree, level)
        parents = _select_parents_of_classes(tree, level, location)
        if parents is None:
            _check_no_repeated_children(tree, level, location)
            return level
        level = [child for parent in parents for child in tree.list_children(parent)]
    return []


def _drop_nested_copies(tree: _DirectoryTree, level: list[DirectoryPath]) -> list[DirectoryPath]:
    """Return the directories `level` without any whose subdirectories repeat the names of the others.

    An example is `pets` with `pets/cat` and `pets/dog`, beside `cat` and `dog`, as after extracting an archive twice.
    If every directory is such a copy, all are kept.
    """
    names = _get_names(level)

    def is_nested_copy(directory: DirectoryPath) -> bool:
        """Return whether `directory` has no images of its own, and two or more children named like its siblings."""
        repeated_siblings = tree.get_child_names([directory]) & (names - {directory[-1]})
        return not tree.direct_counts[directory] and len(repeated_siblings) > 1

    return [directory for directory in level if not is_nested_copy(directory)] or level


def _select_parents_of_classes(
    tree: _DirectoryTree, level: list[DirectoryPath], location: Path
) -> list[DirectoryPath] | None:
    """Return the directories of `level` to descend into to find the classes, or None if they are the classes.

    A container is a split such as `train`, or a wrapper such as `images`. `level` is the candidate class directories.

    Raises:
        AmbiguousClassesError: Directories of the data set at `location` may be either splits or classes.
    """
    container_names = find_containers(_get_names(level))
    containers = [directory for directory in level if directory[-1] in container_names]
    others = [directory for directory in level if directory[-1] not in container_names]
    names_in_containers = tree.get_child_names(containers)
    # With no other split beside it, `train` may be a class of vehicles.
    can_train_be_class = {name.lower() for name in container_names} == {"train"}
    is_other_a_wrapper = len(_get_names(others)) == 1 and not any(tree.direct_counts[other] for other in others)

    if not others or (is_other_a_wrapper and not names_in_containers and not can_train_be_class):
        return level
    if len(container_names) > 1 and not names_in_containers:
        raise _make_ambiguity_error(location, level, "they may be splits")
    # A container is a class after all if it has fewer than two child names, or most of its images outside its children.
    if len(names_in_containers) < 2 or any(map(tree.has_mostly_direct_images, containers)):
        return None
    # Another directory beside the splits is included only if it has some of their classes.
    parents = containers + [other for other in others if tree.get_child_names([other]) & names_in_containers]
    if can_train_be_class and len(parents) < len(level):
        raise _make_ambiguity_error(location, level, describe_level(tree.list_children(containers[0])))
    return parents


def _check_no_repeated_children(tree: _DirectoryTree, level: list[DirectoryPath], location: Path) -> None:
    """Raise `AmbiguousClassesError` if most of the directories `level` have subdirectories with the same names.

    With `day/cat`, `day/dog`, `night/cat` and `night/dog`, either of the two levels may be the classes.
    """
    names = _get_names(level)
    if len(names) < 2 or any(tree.direct_counts[directory] for directory in level):
        return
    children_by_names = {
        (directory[-1], child[-1]): child for directory in level for child in tree.list_children_below_splits(directory)
    }
    parent_counts = Counter(child_name for _, child_name in children_by_names)
    repeated_names = [name for name, parent_count in parent_counts.items() if parent_count > len(names) / 2]
    if len(repeated_names) > 1 and len(repeated_names) > len(parent_counts) / 2:
        raise _make_ambiguity_error(location, level, describe_level(children_by_names.values()))


def _make_ambiguity_error(location: Path, level: list[DirectoryPath], alternative: str) -> AmbiguousClassesError:
    """Return the error that the classes may be the directories `level`, or what the phrase `alternative` describes."""
    return AmbiguousClassesError(
        f"{location}: the classes may be {describe_level(level)}, or {alternative}.",
        remedy=Remedy("choose the depth of the class directories", None, {"class_depth": ...}),
        path=location,
    )


def _unify_spellings(level: list[DirectoryPath]) -> dict[DirectoryPath, str]:
    """Return each directory's class name, so that `train/Cat` and `test/cat` have their most frequent spelling.

    Spellings stay distinct if they occur in the same parent directory, or are single letters.
    """
    spelling_counts: dict[str, Counter[str]] = defaultdict(Counter)
    sibling_counts: Counter[tuple[DirectoryPath, str]] = Counter()
    for directory in level:
        key = normalise_name(directory[-1])
        spelling_counts[key][directory[-1]] += 1
        sibling_counts[directory[:-1], key] += 1
    distinct_keys = {key for (_, key), sibling_count in sibling_counts.items() if sibling_count > 1}

    classes_by_directory = {}
    for directory in level:
        key = normalise_name(directory[-1])
        if key in distinct_keys or len(key) == 1:
            classes_by_directory[directory] = directory[-1]
        else:
            counts = spelling_counts[key]
            # A tie goes to the spelling that sorts last, which is the lower-case one.
            classes_by_directory[directory] = max(sorted(counts, reverse=True), key=counts.__getitem__)
    return classes_by_directory
