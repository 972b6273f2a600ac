import pytest

from acclimate.errors import InvalidArgumentError
from acclimate.finetune.settings import TuningSettings, resolve_tuning_settings


@pytest.mark.parametrize("steps", [0, -1, 2.5, "3"])
def test_steps_must_be_a_positive_integer(steps):
    with pytest.raises(InvalidArgumentError) as raised:
        TuningSettings(steps=steps)
    assert raised.value.parameter == "steps"


def test_settings_are_rejected_for_other_learners():
    assert resolve_tuning_settings(None, is_tuning=False) == TuningSettings()
    with pytest.raises(InvalidArgumentError) as raised:
        resolve_tuning_settings(TuningSettings(), is_tuning=False)
    assert raised.value.parameter == "tuning"
