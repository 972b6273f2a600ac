"""Locate the image files that the cells of a table name."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from acclimate.datasets.file_index import FileIndex, FileMatch
from acclimate.datasets.layouts.directory_names import is_annotation_directory, is_container, parse_split
from acclimate.datasets.layouts.masks import find_masks
from acclimate.datasets.listing import TEXT_SUFFIXES, get_suffix, is_image_name, list_files
from acclimate.datasets.paths import is_file, resolve_item_ids
from acclimate.datasets.remote import is_table_url, list_subdirectories
from acclimate.errors.datasets import AmbiguousClassesError
from acclimate.utils.sampling import sample_at_least
from acclimate.utils.text import format_list

MIN_SAMPLE_SIZE = 50


class TableImageLocator:
    """Resolves a table's cells to files.

    A cell is first tried as a path from the table's directory. If no sampled cell resolves that way, the files are
    searched for by name anywhere below that directory.

    Args:
        table_path: The table file.
        search_siblings: Whether to search sibling directories such as `../images` if the table's has no image.
    """

    def __init__(self, table_path: Path, search_siblings: bool = True) -> None:
        self._table_path = table_path
        self._table_directory = table_path.parent.resolve()
        self._table_split = parse_split(table_path.stem)
        self._search_siblings = search_siblings

    def estimate_match_fraction(self, names: Sequence[str]) -> float:
        """Return the fraction of a sample of the non-empty cells `names` that resolve to a file."""
        sample = _sample_names(names)
        match_count = self._count_exact_matches(sample) or sum(bool(self._find_matches(name)) for name in sample)
        return match_count / max(1, len(sample))

    def locate_images(self, names: Sequence[str]) -> tuple[Path, list[str]]:
        """Return the images' root directory, and the path below it for each of the cells `names`.

        A name that matches no file is kept, so that it is later reported as missing.

        Raises:
            AmbiguousClassesError: A name matches several files equally well.
        """
        ids = resolve_item_ids(self._table_directory, names)
        if self._count_exact_matches(_sample_names(names)):
            # The missing files are not searched for elsewhere, where a different image may have the same name.
            return self._table_directory, ids
        ranked_matches = [self._rank_matches(name) for name in names]
        # Splits often reuse file names. An image that the table's own split lacks must not be taken from another one.
        outranked_directories = {match.id_prefix for matches in ranked_matches for match in matches[1:]}
        for row, matches in enumerate(ranked_matches):
            if matches and matches[0].id_prefix not in outranked_directories:
                ids[row] = matches[0].item_id
        root, _ = self._root_and_files
        return root, ids

    def _count_exact_matches(self, names: Sequence[str]) -> int:
        """Return the number of `names` that are object storage URLs or, if none is, that are existing file paths.

        Relative paths start from the table's directory.
        """
        if url_count := sum(map(is_table_url, names)):
            return url_count
        ids = resolve_item_ids(self._table_directory, names)
        return sum(is_file(self._table_directory, item_id) for item_id in ids)

    def _find_matches(self, name: str) -> list[FileMatch]:
        """Return the files that match the cell `name`, except those of the opposite split.

        A table such as `train.csv` never matches a file below `test/`, nor does `test.csv` match one below `train/`.
        """
        matches = self._file_index.find_matches(name)
        return [match for match in matches if {self._table_split, parse_split(match.id_prefix)} != {"train", "test"}]

    def _rank_matches(self, name: str) -> list[FileMatch]:
        """Return the files that match the cell `name`, best first, without segmentation masks unless only those match.

        Raises:
            AmbiguousClassesError: The two best matches have equal priority.
        """
        matches = self._find_matches(name)
        if len(matches) > 1:
            matches = [match for match in matches if match.item_id not in self._masks] or matches
        matches.sort(key=self._compute_priority, reverse=True)
        if len(matches) > 1 and self._compute_priority(matches[0]) == self._compute_priority(matches[1]):
            raise AmbiguousClassesError(
                f"{self._table_path}: {name!r} matches several files: "
                f"{format_list(sorted(match.item_id for match in matches))}. Prefix each name with its directory.",
                path=self._table_path,
            )
        return matches

    def _compute_priority(self, match: FileMatch) -> tuple[bool, bool, bool]:
        """Return a sort key that is greatest for the file that a table's cell most likely denotes.

        Its parts, by priority, are: the file is outside directories such as `masks`; its directory has the table's
        split or name, as `train/` has for `train.csv`; and it is not in a test split.
        """
        split = parse_split(match.id_prefix)
        directory_names = match.id_prefix.split("/")
        is_annotation = any(map(is_annotation_directory, directory_names))
        is_same_split = split is not None and split == self._table_split
        is_named_like_table = self._table_path.stem in directory_names
        return not is_annotation, is_same_split or is_named_like_table, split != "test"

    @cached_property
    def _masks(self) -> set[str]:
        """The relative paths of the segmentation masks among the searched files."""
        root, file_names = self._root_and_files
        return find_masks(root, file_names)

    @cached_property
    def _file_index(self) -> FileIndex:
        """An index for looking up the searched files by name, which is built on first access."""
        _, file_names = self._root_and_files
        return FileIndex(file_names)

    @cached_property
    def _root_and_files(self) -> tuple[Path, list[str]]:
        """The directory to search, and the relative paths of the files in it that may be images.

        It is the table's directory. If that has no image and `search_siblings` is set, it is the parent instead, with
        only the files of siblings such as `images` or `train`, provided that there are any.
        """
        directory = self._table_directory
        file_names = _list_non_text_files(directory)
        if not self._search_siblings or any(map(is_image_name, file_names)):
            return directory, file_names
        siblings = [path for path in list_subdirectories(directory.parent, is_container) if path != directory]
        sibling_files = [f"{sibling.name}/{name}" for sibling in siblings for name in _list_non_text_files(sibling)]
        return (directory.parent, sibling_files) if sibling_files else (directory, file_names)


def _list_non_text_files(directory: Path) -> list[str]:
    """Return the relative paths of the files at any depth in `directory`, except those such as .csv and .json."""
    return [name for name in list_files(directory) if get_suffix(name) not in TEXT_SUFFIXES]


def _sample_names(names: Sequence[str]) -> list[str]:
    """Return an evenly spaced sample of the table cells `names`, without the blank ones."""
    return [name for name in sample_at_least(names, MIN_SAMPLE_SIZE) if name.strip()]
