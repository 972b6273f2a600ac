"""Deterministic subsampling."""

from typing import Protocol, Self


class _Sliceable(Protocol):
    """A sequence, such as a list, a range or an array, whose slices have its own type."""

    def __len__(self) -> int: ...

    def __getitem__(self, key: slice, /) -> Self: ...


def sample_at_least[Items: _Sliceable](items: Items, min_count: int) -> Items:
    """Return a strided view that spans all of `items` and has between `min_count` and `2 * min_count` of them.

    Args:
        items: A list, a range or an array. If it has fewer than `min_count` items, all are returned.
        min_count: The minimum number of items to return. It must be positive.
    """
    return items[:: max(1, len(items) // min_count)]


def sample_evenly[Items: _Sliceable](items: Items, count: int) -> Items:
    """Return `count` of `items`, or all if there are fewer, at a constant stride from the first item.

    The stride is rounded down, so the sample may stop well before the end of `items`.
    """
    return sample_at_least(items, count)[:count]


def limit_by_stride[Items: _Sliceable](items: Items, max_count: int) -> Items:
    """Return a strided view that spans all of `items` and has between `max_count / 2` and `max_count` of them.

    Args:
        items: A list, a range or an array. If it has fewer than `max_count` items, all are returned.
        max_count: The maximum number of items to return. It must be positive.
    """
    return items[:: 1 + len(items) // max_count]
