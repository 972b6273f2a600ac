"""Normalise and compare class names and column names, which users type inconsistently."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

# Zero-width joiners and direction marks.
_FORMAT_CHARACTERS = "\u200c\u200d\u200e\u200f"
# A class may be a typo of one with nearly the same name only if that one has this many times more items.
MIN_TYPO_COUNT_RATIO = 10
MAX_SHORT_NAME_LENGTH = 64  # CVAT's limit for a label.


def normalise_name(name: str) -> str:
    """Return a comparison key for the class name `name` that ignores case, spacing and Unicode normal form.

    The keys of `1` and `1.0` are equal too.
    """
    words = unicodedata.normalize("NFC", name).casefold().split()
    return strip_zero_fraction(" ".join(words))


def strip_zero_fraction(text: str) -> str:
    """Remove `.0` from the text of an integer. pandas writes `1` as `1.0` in a column that has missing values.

    Args:
        text: A cell or a class name. Any other text is returned unchanged.
    """
    integer_part = text.removesuffix(".0")
    return integer_part if integer_part.removeprefix("-").isdecimal() else text


def normalise_column_name(column_name: str) -> str:
    """Return `column_name` in lower case, without whitespace, underscores and hyphens."""
    return re.sub(r"[\s_-]", "", column_name).lower()


def match_names(names: Iterable[str], known_names: Collection[str]) -> dict[str, str]:
    """Map each of `names` to the one of `known_names` with the same `normalise_name` key.

    A name with no match, or with several, maps to itself.
    """
    known_names_by_key = defaultdict(list)
    for known_name in known_names:
        known_names_by_key[normalise_name(known_name)].append(known_name)
    matched_names = {}
    for name in names:
        matches = known_names_by_key[normalise_name(name)]
        matched_names[name] = matches[0] if len(matches) == 1 else name
    return matched_names


def is_printable_name(name: str) -> bool:
    """Return whether `name` has a visible character and no control character.

    Unlike `str.isprintable`, this accepts the joiners and spaces that Persian, Indic scripts and emoji need.
    """
    if not name.strip(_FORMAT_CHARACTERS + " "):
        return False
    return all(
        character.isprintable() or character in _FORMAT_CHARACTERS or unicodedata.category(character) == "Zs"
        for character in name
    )


def shorten_class_name(name: str) -> str:
    """Return `name`, truncated if it exceeds CVAT's length limit, with a hash that keeps truncated names distinct."""
    if len(name) <= MAX_SHORT_NAME_LENGTH:
        return name
    return f"{name[: MAX_SHORT_NAME_LENGTH - 9]}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def find_similar_names(item_counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Find class names that may denote the same class.

    Two names are similar if they differ only in case, punctuation or a plural `s`, or if one is much rarer than the
    other and differs from it by one letter.

    Args:
        item_counts: The number of items of each class, by name.

    Returns:
        Pairs of a name and the similar name that has at least as many items.
    """
    names_by_key: dict[str, str] = {}
    names_by_variant: dict[str, str] = {}
    pairs = []
    for name in sorted(item_counts, key=lambda name: (-item_counts[name], len(name), name)):
        key = _make_similarity_key(name)
        variants = _list_deletion_variants(key)
        min_count = MIN_TYPO_COUNT_RATIO * max(1, item_counts[name])
        near_names = [names_by_variant[variant] for variant in variants if variant in names_by_variant]
        frequent_names = (near_name for near_name in near_names if item_counts[near_name] >= min_count)
        similar_name = names_by_key.get(key) or next(frequent_names, None)
        if similar_name:
            pairs.append((name, similar_name))
        names_by_key.setdefault(key, name)
        for variant in variants:
            names_by_variant.setdefault(variant, name)
    return pairs


def _make_similarity_key(name: str) -> str:
    """Return a key that similar class names share: `name` without case, spaces, punctuation and a plural `s`."""
    # The case of a single letter is significant, as is punctuation between digits, such as in `1.5` and `15`.
    if len(name) <= 1:
        return name
    return re.sub(r"(?<!\d)[\W_]+|[\W_]+(?!\d)", "", normalise_name(name)).removesuffix("s") or name


def _list_deletion_variants(key: str) -> list[str]:
    """Return `key` and each string that lacks one of its letters, or [] if `key` has fewer than three characters.

    Two keys that differ by one typo share a variant: `horse` and `house` both give `hose`.
    """
    if len(key) <= 2:
        return []
    deletions = [key[:index] + key[index + 1 :] for index, character in enumerate(key) if character.isalpha()]
    return [key, *deletions]
