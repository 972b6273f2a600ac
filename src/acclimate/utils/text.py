"""Phrases that many messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


def format_suggestion(name: str, known_names: Iterable[str], cutoff: float = 0.6) -> str:
    """Return " Did you mean 'x'?" for the closest match to `name`, or an empty string if none is close.

    Args:
        name: The name that was not recognised.
        known_names: The valid names.
        cutoff: The minimum `difflib` similarity, from 0 to 1.
    """
    matches = get_close_matches(name, list(known_names), n=1, cutoff=cutoff)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or the regular plural of `noun`, such as "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Iterable[str], max_count: int = 5) -> str:
    """Return the first `max_count` of `names`, quoted, followed by the number of those omitted."""
    all_names = list(names)
    suffix = f" and {len(all_names) - max_count:,} more" if len(all_names) > max_count else ""
    return ", ".join(map(repr, all_names[:max_count])) + suffix
