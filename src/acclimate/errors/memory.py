"""Errors of reading data that is in memory, or in Parquet shards."""

from collections.abc import Mapping, Sequence

from acclimate.errors import InputError
from acclimate.errors.datasets import InvalidValueError


class AmbiguousShapeError(InvalidValueError):
    """The axes of an image array can be interpreted in more than one way.

    Attributes:
        shape: The shape of the array.
    """

    shape: tuple[int, ...]


class ColumnLengthError(InputError):
    """The columns have different numbers of rows.

    Attributes:
        row_counts: The length of each column, by name.
    """

    row_counts: Mapping[str, int]


class IndexOrderError(InputError):
    """Two pandas objects have the same index labels in different orders, so the pairing of their rows is ambiguous."""


class MultipleDatasetsError(InputError):
    """The data contains several splits or subsets, of which the user must choose one.

    Attributes:
        names: The names of the splits or subsets.
    """

    names: Sequence[str]
