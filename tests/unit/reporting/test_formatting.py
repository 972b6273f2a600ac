import json
from dataclasses import dataclass, field

import pytest

from acclimate.reporting.formatting import format_json, format_percent, format_titled_lines


@pytest.mark.parametrize(
    ("fraction", "decimals", "expected"),
    [(0, 0, "0%"), (1, 0, "100%"), (0.876, 1, "87.6%"), (0.997, 0, "99.7%"), (0.99999, 1, "99.9%"), (1e-5, 0, "0.1%")],
)
def test_format_percent_rounds_to_0_or_100_only_at_the_limits(fraction, decimals, expected):
    assert format_percent(fraction, decimals) == expected


def test_format_titled_lines_aligns_continuation_lines():
    text = format_titled_lines({"Pool": "3 items\nOne is unreadable.", "Classes": "2"})
    assert text.splitlines() == ["Pool:    3 items", "         One is unreadable.", "Classes: 2"]


def test_format_json_omits_marked_fields():
    @dataclass
    class Result:
        count: int
        placeholder: object = field(metadata={"json": False})

    assert json.loads(format_json(Result(3, ...))) == {"count": 3}
