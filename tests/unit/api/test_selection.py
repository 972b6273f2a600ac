import numpy as np
import pytest
import torch

import acclimate
from acclimate.errors import InvalidArgumentError
from acclimate.strategies import STRATEGIES


@pytest.mark.parametrize("make_context", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_committee_trains_inside_the_callers_inference_context(make_context):
    features = torch.randn(50, 6)
    head = torch.nn.Linear(6, 3)
    expected = acclimate.select(features, head, 5, "qbc")
    with make_context():
        assert acclimate.select(features, head, 5, "qbc").tolist() == expected.tolist()


def test_select_uses_a_registered_strategy(monkeypatch):
    monkeypatch.setattr(STRATEGIES, "registered", {})

    @acclimate.register_strategy("least-confident")
    def select_least_confident(candidates, n, rng):
        return candidates.probabilities.max(1).argsort()[:n]

    torch.manual_seed(0)
    features = torch.randn(30, 4)
    head = torch.nn.Linear(4, 3)
    expected = head(features).softmax(1).amax(1).argsort()[:5].tolist()
    assert acclimate.select(features, head, 5, "least-confident").tolist() == expected


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("features", np.zeros((5, 3))),
        ("features", np.array([[0.0] * 4, [np.nan] * 4])),
        ("head", torch.nn.Linear(4, 1)),
        ("n", 0),
        ("strategy", "best"),
        ("strategy", "no_such_module:best"),
        ("labelled", ([5], [0])),
        ("labelled", ([0], [3])),
        ("source", (np.zeros((2, 4)), [0])),
        ("seed", -1),
    ],
)
def test_select_names_the_invalid_argument(parameter, value):
    arguments = {"features": np.zeros((5, 4)), "head": torch.nn.Linear(4, 3), "n": 2, parameter: value}
    with pytest.raises(InvalidArgumentError) as raised:
        acclimate.select(**arguments)
    assert raised.value.parameter == parameter
