import pytest

from acclimate import TuningSettings
from acclimate.errors import InvalidArgumentError
from acclimate.simulation.protocol import EpochSchedule, Protocol, parse_methods


@pytest.mark.parametrize(
    ("protocol", "pool_size", "expected_sizes"),
    [(Protocol(), 2817, [29] * 5), (Protocol("7%", 7), 100, [1] * 7), (Protocol("12", 5), 100, [3, 3, 2, 2, 2])],
)
def test_batch_sizes_round_a_percentage_up_and_meet_a_count_exactly(protocol, pool_size, expected_sizes):
    assert protocol.compute_batch_sizes(pool_size) == expected_sizes


def test_default_epoch_schedule_is_that_of_the_paper():
    assert EpochSchedule().compute_last_epochs(5) == [10, 12, 14, 16, 18, 40]


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"rounds": 0}, "rounds"),
        ({"holdout": 1}, "holdout"),
        ({"budget": "0%"}, "budget"),
        ({"budget": "101%"}, "budget"),
        ({"budget": "4"}, "budget"),
        ({"budget": "0.5"}, "budget"),
        ({"end_to_end": EpochSchedule(epochs=5)}, "epochs"),
        ({"end_to_end": EpochSchedule(batch_size=3)}, "batch_size"),
    ],
)
def test_protocol_rejects_invalid_values(arguments, parameter):
    with pytest.raises(InvalidArgumentError) as raised:
        Protocol(**arguments)
    assert raised.value.parameter == parameter


def test_hashed_settings_include_the_step_budget_only_if_it_is_set():
    assert "steps" not in Protocol().to_dict()["tuning"]
    assert Protocol(tuning=TuningSettings(steps=2)).to_dict()["tuning"]["steps"] == 2


def test_parse_methods_pairs_each_strategy_with_its_published_learner():
    methods = parse_methods(["all", "sdm-ag+sdm-release"], None)
    assert {method.name: method.learner for method in methods if method.learner != "linear"} == {
        "default": "default",
        "sdm": "margin",
        "sdm-g": "margin",
        "sdm-a": "dynamic-margin",
        "sdm-ag": "dynamic-margin",
        "aada": "adversarial",
        "sdm-ag+sdm-release": "sdm-release",
    }
