"""Formats that all reports share: percentages, intervals, titled lines and JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from acclimate.metrics.intervals import Interval


def format_percent(fraction: float, decimals: int = 0) -> str:
    """Return `fraction` as a percentage. A value strictly between 0 and 1 is never rounded to 0% or 100%."""
    if 1e-9 < min(fraction, 1 - fraction) < 0.005 / 10**decimals:
        return f"{min(max(fraction, 0.001), 0.999):.1%}"
    return f"{fraction:.{decimals}%}"


def format_bounds(interval: Interval, decimals: int = 0) -> str:
    """Return the bounds of `interval`, such as "83% to 95%"."""
    return f"{format_percent(interval.low, decimals)} to {format_percent(interval.high, decimals)}"


def format_interval(interval: Interval, decimals: int = 0) -> str:
    """Return a value with its bounds, such as "90% (95% confidence interval 83% to 95%)"."""
    return f"{format_percent(interval.value, decimals)} (95% confidence interval {format_bounds(interval, decimals)})"


def format_difference(difference: Interval) -> str:
    """Format a difference of fractions in percentage points: "+2.0 points (95% confidence interval -1.0 to +5.0)"."""
    return (
        f"{100 * difference.value:+.1f} points "
        f"(95% confidence interval {100 * difference.low:+.1f} to {100 * difference.high:+.1f})"
    )


def format_titled_lines(lines: Mapping[str, str]) -> str:
    """Format `lines`, a mapping from title to text, as "Title: text" rows with all lines of text left-aligned."""
    indent = 2 + max(map(len, lines), default=0)
    rows = []
    for title, text in lines.items():
        first_line, *other_lines = text.split("\n")
        rows.append(f"{title}:".ljust(indent) + first_line)
        rows += [" " * indent + line for line in other_lines]
    return "\n".join(rows)


def format_json(result: DataclassInstance) -> str:
    """Return `result` as a JSON object, without the fields whose metadata has `"json": False`."""
    values = asdict(result)
    names = [field.name for field in fields(result) if field.metadata.get("json", True)]
    return json.dumps({name: values[name] for name in names}, indent=2)
