"""Recognise directory names that are not classes: splits, wrappers and annotation directories.

A split is a directory such as `train`, and a wrapper is one such as `images`. A container is either of these.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

SPLITS_BY_WORD = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "query"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "gallery"), "test"),
    "pred": "pred",
}
WRAPPER_WORDS = {"images", "image", "imgs", "img", "data", "dataset", "jpegimages", "jpeg"}
# Each of these alone may be a class name. Together with a number, a split or a wrapper, it is not.
QUALIFIER_WORDS = {"fold", "split", "set", "public", "private", "final"}
_SPLIT_AND_WRAPPER_WORDS = SPLITS_BY_WORD.keys() | WRAPPER_WORDS
_CONTAINER_WORDS = _SPLIT_AND_WRAPPER_WORDS | QUALIFIER_WORDS
_ANNOTATION_DIRECTORY_NAME = re.compile(
    r"masks?|msks?|anns?|labels|annotations?|gt( fine| coarse)?|ground ?truth|segmentations?( class| object)?|trimaps"
)


def split_words(name: str) -> list[str]:
    """Return the lower-case words of `name`. `seg_train`, `TrainSet`, `trainset` and `train2017` all have `train`."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced_name = re.sub(r"(train|test|valid|val)(set|data|images)", r"\1 \2", spaced_name)
    return re.findall(r"[^\W\d_]+", spaced_name)


def parse_split(name: str) -> str | None:
    """Return the first split that a word of `name` denotes: "train", "val", "test" or "pred". None if there is none."""
    return next((SPLITS_BY_WORD[word] for word in split_words(name) if word in SPLITS_BY_WORD), None)


def is_container(name: str) -> bool:
    """Return whether the directory `name`, whatever its siblings, is a split (`train`) or a wrapper (`images`).

    Such a directory is not a class. A word such as `fold` counts only with a number, a split or a wrapper: `fold_1`.
    """
    words = split_words(name)
    if not words or not _CONTAINER_WORDS.issuperset(words):
        return False
    return any(map(str.isdigit, name)) or not QUALIFIER_WORDS.issuperset(words)


def find_containers(names: Collection[str]) -> set[str]:
    """Return the sibling directory `names` that are not classes, but splits (`train`) or wrappers (`images`).

    Unlike `is_container`, this also recognises `seg_train` beside `seg_test`, and `ham_images_1` beside `ham_images_2`.
    A name such as `bullet_train` has no such counterpart, and remains a class.
    """
    words_by_name = {name: tuple(split_words(name)) for name in names}
    name_counts_by_words = Counter(words_by_name[name] for name in names)
    containers = set()
    split_names_by_stem = defaultdict(list)
    for name, words in words_by_name.items():
        is_numbered_wrapper = "images" in words and name_counts_by_words[words] > 1
        if is_container(name) or is_numbered_wrapper:
            containers.add(name)
        if parse_split(name):
            stem = tuple(word for word in words if word not in _SPLIT_AND_WRAPPER_WORDS)
            split_names_by_stem[stem].append(name)
    for split_names in split_names_by_stem.values():
        if len(set(map(parse_split, split_names))) > 1:
            containers.update(split_names)
    return containers


def is_annotation_directory(name: str) -> bool:
    """Return whether `name` is a conventional name for a directory of masks or label files, such as `train_masks`."""
    words = [word for word in split_words(name) if word not in SPLITS_BY_WORD]
    return bool(_ANNOTATION_DIRECTORY_NAME.fullmatch(" ".join(words)))
