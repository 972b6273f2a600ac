"""Tell class names from markers of a missing label, and from labels that combine several classes."""

import re
from collections.abc import Sequence
from pathlib import Path

from acclimate.datasets.annotations import SPECIAL_LABELS
from acclimate.errors.datasets import AmbiguousClassesError, MultiLabelError

# In lower case and without separators. CVAT and FiftyOne write the first two.
UNLABELLED_NAMES = {"nolabel", "unlabeled", "unlabelled", "nolabels", "unsorted", "unannotated"}
MISSING_LABEL = "-1"
# How pandas and Excel write a missing value. `NA` and `None` are not included, since they may be class names.
MISSING_VALUE_MARKERS = {"nan", "NaN", "<NA>", "#N/A"}
# Among many classes, a few names such as `baseball bat` combine two other class names by coincidence.
MAX_COMPOUND_NAME_FRACTION = 0.1


def is_unlabelled(name: str) -> bool:
    """Return whether the label or directory name `name` means that an item has no class."""
    normalised_name = re.sub(r"[\s_-]", "", name).lower()
    return normalised_name in UNLABELLED_NAMES or name.lower() in SPECIAL_LABELS or name in MISSING_VALUE_MARKERS


def parse_labels(
    labels: Sequence[str | None], location: str | Path, minus_one_is_missing: bool = False
) -> list[str | None]:
    """Return `labels` with each marker of a missing label replaced by None.

    Args:
        labels: The raw label of each item.
        location: The input, for error messages.
        minus_one_is_missing: Whether the format is known to write -1 for a missing label.

    Raises:
        AmbiguousClassesError: The labels are -1, 0 and 1, and `minus_one_is_missing` is False.
        MultiLabelError: A label combines several classes.
    """
    classes = {label for label in labels if label and not is_unlabelled(label)}
    classes = _drop_minus_one(classes, location, minus_one_is_missing)
    if multi_label := _find_multi_label(classes):
        raise MultiLabelError(
            f"{location}: the label {multi_label!r} lists several classes or boxes, but an image can have only one "
            "class. Choose one for each image, or join the names with '_' to form a new class.",
            path=location,
        )
    return [label if label in classes else None for label in labels]


def _drop_minus_one(classes: set[str], location: str | Path, minus_one_is_missing: bool) -> set[str]:
    """Return `classes` without "-1" and "-1.0" where these mark a missing label.

    They stay a class if the only other class is 1, as in binary -1/+1 labels, or if another class is negative too.

    Raises:
        AmbiguousClassesError: The other classes are 0 and 1, and `minus_one_is_missing` does not settle the meaning.
    """
    other_classes = classes - {MISSING_LABEL, "-1.0"}
    if other_classes == classes:
        return classes
    numbers = {name.removesuffix(".0").removeprefix("+") for name in other_classes}
    if numbers == {"1"} or any(re.fullmatch(r"-\d+", number) for number in numbers):
        return classes
    if numbers == {"0", "1"} and not minus_one_is_missing:
        raise AmbiguousClassesError(
            f"{location} has the labels -1, 0 and 1, so -1 may be a class or a missing label. "
            "Rename that class, or remove its items.",
            path=location,
        )
    return other_classes


def _find_multi_label(classes: set[str]) -> str | None:
    """Return a label in `classes` that appears to list several classes, such as `cat;dog`, or None if none does."""
    sorted_names = sorted(classes)
    for name in sorted_names:
        if _is_delimited_list(name, classes):
            return name

    # Space-separated tags combine freely, into far more distinct labels than there are words.
    distinct_words = {word for name in classes for word in name.split()}
    word_counts = {len(name.split()) for name in classes}
    if len(classes) > 2 * len(distinct_words) and len(word_counts) > 2:
        return max(sorted_names, key=len)

    compound_names = [name for name in sorted_names if _is_compound_name(name, classes)]
    if len(compound_names) > MAX_COMPOUND_NAME_FRACTION * len(classes):
        return compound_names[0]
    return None


def _is_delimited_list(name: str, classes: set[str]) -> bool:
    """Return whether `name` is like `a;b`, `a|b`, `[a, b]` or `{a: b}`, or like `a,b` with a part in `classes`."""
    if re.search(r"\w,\w", name) and not classes.isdisjoint(name.split(",")):
        return True
    return bool(re.search(r"\w\s*[;|]\s*\w|^\[.*,.*\]$|^\{.*:.*\}$", name))


def _is_compound_name(name: str, classes: set[str]) -> bool:
    """Return whether `name` has several distinct words that are all in `classes`, as `cat dog` may have."""
    words = set(re.split(r",?\s+", name))
    return len(words) > 1 and words <= classes
