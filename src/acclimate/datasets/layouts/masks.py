"""Find the segmentation masks among a directory's images.

File names propose groups of candidates, such as all `*_gt.png`. A sample of each group is decoded, so the number of
files opened does not grow with the pool unless a group mixes masks and photographs.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from acclimate.datasets.labels import is_unlabelled
from acclimate.datasets.layouts.directory_names import find_containers, is_annotation_directory, split_words
from acclimate.datasets.layouts.mask_content import ImageContent, inspect_image
from acclimate.datasets.listing import get_suffix
from acclimate.utils.text import format_count, format_list

SAMPLE_SIZE = 9
# Photographs compress worse than masks, so a group's largest files are those most likely to be photographs.
LARGEST_FILE_COUNT = 3
MAX_GROUP_COUNT = 32
# An unknown stem suffix, such as `_L`, is a naming convention only if this many files have it.
MIN_CONVENTION_COUNT = 3

_MASK_WORDS = (
    r"masks?|msks?|anns?|gt|groundtruths?|truths?|segs?|segmentations?|labels?|labelids|annos?|annotations?|trimaps?"
    r"|mattes?|superpixels?|manual"
)
_IMAGE_WORDS = r"images?|imgs?|leftimg8bit|input|original|raw|rgb|sat|training|test|frame|scan|slice|photo|colou?r"
_MASK_WORD = re.compile(_MASK_WORDS)
_ROLE_AFFIX = re.compile(
    rf"^({_MASK_WORDS}|{_IMAGE_WORDS})(?![a-z])[\W_]*|[\W_]*(?<![a-z])({_MASK_WORDS}|{_IMAGE_WORDS})$"
)
_SEPARATOR = re.compile(r"[-_. ]+")
# Masks are saved losslessly, and the images they belong to often are not.
_LOSSLESS_SUFFIXES = {"png", "bmp", "gif", "tif", "tiff", "pgm", "pbm", "ppm"}
# Directory names that `is_annotation_directory` accepts and that are also plausible classes.
_AMBIGUOUS_DIRECTORY_NAMES = {"mask", "annotation", "segmentation"}
# Mask words that also name ordinary classes, such as `shipping_label`.
_AMBIGUOUS_MASK_WORDS = {"label", "labels", "manual", "matte"}

# Candidates by naming pattern and file extension.
CandidateGroups = defaultdict[tuple[str, str], list[str]]


def find_masks(root: Path, images: Sequence[str]) -> set[str]:
    """Return the `images` that are segmentation masks of the others.

    Args:
        root: The directory that contains the files.
        images: Paths relative to `root`, with `/` as the separator.
    """
    return _MaskFinder(root, images).find_masks()


def describe_masks(masks: Collection[str]) -> list[str]:
    """Return the note that reports `masks` as excluded, or no note if there are none.

    Args:
        masks: The result of `find_masks`.
    """
    if not masks:
        return []
    return [f"Left out {format_count(len(masks), 'segmentation mask')}: {format_list(sorted(masks), 3)}."]


class _MaskFinder:
    """Finds the segmentation masks among the images of one directory tree, by their names and sampled pixels.

    Args:
        root: The directory that contains the files.
        images: Paths relative to `root`, with `/` as the separator.
    """

    def __init__(self, root: Path, images: Sequence[str]) -> None:
        """Group `images`, which are relative to `root`, by directory, and find the directories named like `masks`."""
        self._root = root
        self._images_by_directory: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self._images_by_directory[_get_directory(image)].append(image)
        self._inspect_image: Callable[[str], ImageContent | None] = cache(lambda image: inspect_image(root / image))
        self._mask_directories = {name: _find_mask_directory(name) for name in self._images_by_directory}

    def find_masks(self) -> set[str]:
        """Return the relative paths of the images that are segmentation masks.

        Candidates are grouped by naming pattern and extension, and each group is judged from a sample. The patterns are
        a directory name (`masks/a.png`), a word in the stem (`a_mask.png`), and a lossless file that is named after a
        sibling (`a.png` or `a_L.png` beside `a.jpg`).
        """
        by_directory = CandidateGroups(list)
        by_stem = CandidateGroups(list)
        by_sibling = CandidateGroups(list)
        for directory, images in self._images_by_directory.items():
            directory_pattern = _remove_digits(posixpath.basename(self._mask_directories[directory]))
            stems = list(map(_get_stem, images))
            stem_counts = Counter(stems)
            has_mask_words = _MASK_WORD.search("/".join(stems).lower())
            for image, stem in zip(images, stems, strict=True):
                extension = get_suffix(image)
                if directory_pattern:
                    by_directory[directory_pattern, extension].append(image)
                mask_word = _find_mask_word(stem) if has_mask_words else None
                if mask_word:
                    by_stem[mask_word, extension].append(image)
                elif extension in _LOSSLESS_SUFFIXES:
                    stem_suffix = "" if stem_counts[stem] > 1 else _find_stem_suffix(stem, stem_counts)
                    if stem_suffix is not None:
                        by_sibling[stem_suffix, extension].append(image)
        return {
            *self._select_masks(by_directory, self._is_mask_by_directory, 1 / 2, self._is_beside_its_images),
            *self._select_masks(by_stem, self._is_mask_by_stem, 1 / 4),
            *self._select_masks(by_sibling, self._is_mask_by_sibling, 1 / 4),
        }

    def _select_masks(
        self,
        groups: CandidateGroups,
        is_mask: Callable[[str], bool],
        min_fraction: float,
        is_certain: Callable[[str], bool] = lambda _: False,
    ) -> Iterable[str]:
        """Yield the segmentation masks in the `MAX_GROUP_COUNT` largest `groups`, judging each group from a sample.

        Args:
            groups: Candidate images by (naming pattern, extension), such as ("gt", "png") for all `*_gt.png`.
            is_mask: Returns whether one image is a mask.
            min_fraction: A group is yielded if more than this fraction of its sample satisfies `is_mask`. If a sampled
                file or one of the largest is not mask-like, all files are inspected, and the mask-like ones yielded.
            is_certain: Returns whether an image's path alone shows that it is a mask. If that holds for the whole
                sample, the whole group is yielded without decoding any file.
        """
        for (pattern, _), group in sorted(groups.items(), key=lambda entry: -len(entry[1]))[:MAX_GROUP_COUNT]:
            # A pattern with no word like `mask`, such as `_L`, counts only if several files follow it.
            if pattern and not _MASK_WORD.search(pattern) and len(group) < MIN_CONVENTION_COUNT:
                continue
            sample = [group[index] for index in np.unique(np.linspace(0, len(group) - 1, SAMPLE_SIZE, dtype=int))]
            if all(map(is_certain, sample)):
                yield from group
            elif sum(map(is_mask, sample)) > min_fraction * len(sample):
                largest_files = sorted(group, key=self._get_file_size)[-LARGEST_FILE_COUNT:]
                is_uniform = all(map(self._can_be_mask, [*sample, *largest_files]))
                yield from group if is_uniform else filter(self._can_be_mask, group)

    def _is_beside_its_images(self, image: str) -> bool:
        """Return whether the names alone identify a mask, as for `masks/1.png` beside `images/1.jpg`."""
        return (
            self._is_beside_containers(image)
            and self._has_standard_directory(image)
            and bool(self._find_matching_images(image))
        )

    def _is_mask_by_directory(self, image: str) -> bool:
        """Return whether `image`, which is below a directory with a name like `masks` or `gt`, is a segmentation mask.

        It must be mask-like. If the directory may be a class, an image with a matching name must exist too.
        """
        if not self._can_be_mask(image):
            return False
        if self._is_beside_containers(image):
            return True
        matching_images = self._find_matching_images(image)
        if not matching_images:
            return False
        directory_name = posixpath.basename(self._mask_directories[_get_directory(image)])
        is_paired = len(matching_images) == 1 and _find_mask_word(directory_name) not in _AMBIGUOUS_MASK_WORDS
        # The files of a class named `mask` may be numbered like those of the other classes, so one sign is not enough.
        return sum([is_paired, self._has_standard_directory(image), self._is_photograph(matching_images[0])]) >= 2

    def _is_mask_by_stem(self, image: str) -> bool:
        """Return whether `image`, which has a name like `a_mask.png` or `a_gt.png`, is a segmentation mask.

        It must be mask-like, and its matching image, such as `a.jpg`, must be in the same directory or be a photograph.
        """
        matching_images = self._find_matching_images(image, allow_same_directory=True)
        if not matching_images or not self._can_be_mask(image):
            return False
        return _get_directory(matching_images[0]) == _get_directory(image) or self._is_photograph(matching_images[0])

    def _is_mask_by_sibling(self, image: str) -> bool:
        """Return whether `image` is mask-like and named after a photograph of the same size in the same directory.

        Examples are `a.png` and `a_L.png` beside `a.jpg`.
        """
        content = self._inspect_image(image)
        if content is None or not content.is_mask_like:
            return False
        stems = set(_list_stem_prefixes(_get_stem(image)))
        siblings = (other for other in self._images_by_directory[_get_directory(image)] if _get_stem(other) in stems)
        contents = filter(None, map(self._inspect_image, siblings))
        return any(other.is_photograph and other.size == content.size for other in contents)

    def _can_be_mask(self, image: str) -> bool:
        """Return whether `image` has few colours or constant regions or, if it cannot be decoded, a lossless format."""
        content = self._inspect_image(image)
        return content.is_mask_like if content else get_suffix(image) in _LOSSLESS_SUFFIXES

    def _is_photograph(self, image: str) -> bool:
        """Return whether `image` can be decoded, and its pixels are neither mask-like nor black-and-white."""
        content = self._inspect_image(image)
        return content is not None and content.is_photograph

    def _get_file_size(self, image: str) -> int:
        """Return the size in bytes of the file at the relative path `image`, or 0 if it cannot be accessed."""
        with suppress(OSError):
            return (self._root / image).stat().st_size
        return 0

    def _has_standard_directory(self, image: str) -> bool:
        """Return whether the nearest mask-named directory above `image` is unambiguous: `masks` or `gt`, not `mask`."""
        return _is_standard_name(posixpath.basename(self._mask_directories[_get_directory(image)]))

    def _is_beside_containers(self, image: str) -> bool:
        """Return whether `image` is below a directory like `masks` whose siblings are all like `images` or `train`.

        Such siblings are not classes, so that directory is not one either. At least one is required. Other annotation
        directories, and those named like `unlabelled`, are ignored.
        """
        parent, name = posixpath.split(self._mask_directories[_get_directory(image)])
        siblings = {
            sibling
            for sibling in self._subdirectories[parent]
            if not is_annotation_directory(sibling) and not is_unlabelled(sibling)
        }
        return is_annotation_directory(name) and bool(siblings) and find_containers(siblings) == siblings

    def _find_matching_images(self, image: str, allow_same_directory: bool = False) -> list[str]:
        """Return the images that the possible mask `image` may annotate, such as `images/7.jpg` for `masks/7_gt.png`.

        The longest prefix of the stem that matches any image is used. Of its matches, those whose directory has the
        most similar words are returned. Unless `allow_same_directory`, images below the mask's own directory, here
        `masks`, are excluded.
        """
        directory = _get_directory(image)
        excluded_prefix = f"{self._mask_directories[directory]}/"
        directory_words = set(_split_directory_words(directory))
        for stem in _list_stem_prefixes(_get_stem(image)):
            distances = {
                other: len(directory_words.symmetric_difference(_split_directory_words(_get_directory(other))))
                for other in self._images_by_key.get(_get_pairing_key(stem), ())
                if allow_same_directory or not other.startswith(excluded_prefix)
            }
            if distances:
                min_distance = min(distances.values())
                return [other for other, distance in distances.items() if distance == min_distance]
        return []

    @cached_property
    def _images_by_key(self) -> dict[str, list[str]]:
        """The images that are not named like masks, by lower-case stem without an affix such as `img_` or `_rgb`."""
        images_by_key = defaultdict(list)
        for directory, images in self._images_by_directory.items():
            # A second directory of masks, such as `SegmentationObject`, contains no annotated images.
            if _is_standard_name(posixpath.basename(directory)):
                continue
            for image in images:
                stem = _get_stem(image)
                if not _find_mask_word(stem):
                    images_by_key[_get_pairing_key(stem)].append(image)
        return images_by_key

    @cached_property
    def _subdirectories(self) -> dict[str, set[str]]:
        """The names of each directory's subdirectories that contain images."""
        subdirectories = defaultdict(set)
        for directory in self._images_by_directory:
            while directory:
                directory, name = posixpath.split(directory)
                subdirectories[directory].add(name)
        return subdirectories


def _get_directory(image: str) -> str:
    """Return the directory of the relative path `image`, or an empty string for a file in the root."""
    return image.rpartition("/")[0]


def _get_stem(image: str) -> str:
    name = image.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def _split_directory_words(directory: str) -> list[str]:
    """Split the path `directory` into lower-case words: `train`, `gt` and `fine` for `Train/gt_fine`."""
    return _SEPARATOR.split(directory.lower().replace("/", " "))


def _remove_digits(name: str) -> str:
    """Return `name` in lower case and without digits, so that `Masks1` and `masks2` are equal."""
    return re.sub(r"\d+", "", name.lower())


def _is_standard_name(directory_name: str) -> bool:
    """Return whether `directory_name` is conventional for masks (`masks`, `gt`), and not a plausible class (`mask`)."""
    return is_annotation_directory(directory_name) and directory_name.lower() not in _AMBIGUOUS_DIRECTORY_NAMES


def _find_mask_word(name: str) -> str | None:
    """Return the first word of `name` that denotes a mask: `gt` for `gtFine`, and None for `length`."""
    if not _MASK_WORD.search(name.lower()):
        return None
    return next(filter(_MASK_WORD.fullmatch, split_words(name)), None)


def _find_mask_directory(directory: str) -> str:
    """Return the deepest of `directory` and its ancestors with a word like `mask` or `gt` in its name, or else ""."""
    while directory and not _find_mask_word(posixpath.basename(directory)):
        directory = posixpath.dirname(directory)
    return directory


def _list_stem_prefixes(stem: str) -> list[str]:
    """Return `stem` and its prefixes that end at a separator, longest first: `a_mask_1`, `a_mask` and `a`."""
    return [stem, *reversed([stem[: match.start()] for match in _SEPARATOR.finditer(stem, 1)])]


def _find_stem_suffix(stem: str, stems: Collection[str]) -> str | None:
    """Return the lower-case words that `stem` appends to another of `stems`: `l` for `a_L` if `a` is in `stems`.

    Return None if no prefix of `stem` is in `stems`, or if only a number is appended, as in `a_2`.
    """
    for prefix in _list_stem_prefixes(stem)[1:]:
        if prefix in stems:
            return " ".join(split_words(stem.removeprefix(prefix))) or None
    return None


def _get_pairing_key(stem: str) -> str:
    """Return `stem` without an affix that denotes a mask or an image: `7` for `img_7`, `mask_7` and `7_sat`."""
    return _ROLE_AFFIX.sub("", stem.lower())
