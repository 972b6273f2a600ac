"""Average the results of benchmark runs, and print them as Markdown tables."""

from collections.abc import Iterable

import numpy as np


def average_records[Record: tuple](records: Iterable[Record]) -> Record:
    """Return the field-wise mean of named tuples of one type, as a named tuple of that type."""
    records = list(records)
    return type(records[0])(*np.mean(records, axis=0))


def print_header(*column_names: str) -> None:
    """Print the header row and the delimiter row of a Markdown table."""
    print_row(*column_names)
    print("|---" * len(column_names) + "|", flush=True)


def print_row(*cells: str | int | float) -> None:
    """Print a row of a Markdown table, and flush it, since the next row may take minutes.

    Args:
        *cells: A float is printed with one decimal, an integer with thousands separators, and a string as it is.
    """
    print("|", " | ".join(_format_cell(cell) for cell in cells), "|", flush=True)


def _format_cell(cell: str | int | float) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int | np.integer):
        return f"{cell:,}"
    return f"{cell:.1f}"
