import pytest

from acclimate.finetune.validation import is_acceptable
from acclimate.numerics.mcnemar import McNemarCounts


@pytest.mark.parametrize(
    ("target_wins_and_losses", "source_wins_and_losses", "expected"),
    [
        pytest.param((1, 7), (9, 0), False, id="worse on the target"),
        pytest.param((2, 3), (0, 4), True, id="insignificant losses"),
        pytest.param((0, 0), (0, 0), True, id="no evidence"),
        pytest.param((3, 0), (0, 30), False, id="damaged source and small target gain"),
        pytest.param((14, 1), (0, 9), True, id="damaged source and large target gain"),
    ],
)
def test_is_acceptable_rejects_only_significant_losses(target_wins_and_losses, source_wins_and_losses, expected):
    target_counts = McNemarCounts(20, *target_wins_and_losses, 0)
    source_counts = McNemarCounts(50, *source_wins_and_losses, 0)
    assert is_acceptable(target_counts, source_counts) == expected
