"""The contract of every built-in strategy: the exact batch size, distinct eligible items, and determinism."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.helpers import make_random_candidates

import acclimate
from acclimate.core.model import Linear, Model
from acclimate.errors.methods import MethodContractError
from acclimate.strategies import STRATEGIES, run_strategy

for_each_strategy = pytest.mark.parametrize("strategy", STRATEGIES.list_names())


@pytest.fixture(autouse=True)
def shorten_training(monkeypatch):
    """The contract does not depend on whether a committee or a discriminator has converged."""
    monkeypatch.setattr("acclimate.learners.sgd.MIN_STEPS", 1)


def select_valid_batch(strategy, candidates, batch_size, seed=0):
    """Return the strategy's batch, after asserting its size and that its items are distinct and eligible."""
    selected = run_strategy(strategy, candidates, batch_size, np.random.default_rng(seed)).tolist()
    assert len(selected) == len(set(selected)) == min(batch_size, len(candidates))
    assert set(selected) <= set(candidates.pool_indices.tolist())
    return selected


def replace_task_fields(candidates, **changes):
    return replace(candidates, task=replace(candidates.task, **changes))


@for_each_strategy
@pytest.mark.parametrize("batch_size", [1, 12, 1000])
def test_batch_is_valid_for_any_size(strategy, batch_size):
    candidates = make_random_candidates(labelled=range(0, 60, 3))
    select_valid_batch(strategy, replace(candidates, pool_indices=candidates.pool_indices[5:]), batch_size)


@for_each_strategy
def test_same_seed_gives_the_same_batch(strategy):
    expected = select_valid_batch(strategy, make_random_candidates(), 9, seed=3)
    assert select_valid_batch(strategy, make_random_candidates(), 9, seed=3) == expected


@for_each_strategy
@pytest.mark.parametrize("value", [0.0, 1.7])
def test_batch_is_valid_for_identical_embeddings(strategy, value):
    embeddings = np.full((60, 8), value, np.float32)
    candidates = replace_task_fields(make_random_candidates(labelled=[0]), pool=embeddings, source=embeddings[:40])
    select_valid_batch(strategy, candidates, 10)


@for_each_strategy
def test_batch_is_valid_for_a_source_of_one_class(strategy):
    select_valid_batch(strategy, replace_task_fields(make_random_candidates(), source_labels=np.full(40, 3)), 10)


@for_each_strategy
def test_batch_is_valid_for_saturated_probabilities(strategy):
    select_valid_batch(strategy, make_random_candidates(scale=1e4), 10)


@for_each_strategy
@pytest.mark.parametrize("unlabelled_count", [0, 1])
def test_batch_is_valid_for_an_exhausted_pool(strategy, unlabelled_count):
    select_valid_batch(strategy, make_random_candidates(labelled=range(unlabelled_count, 60)), 5)


@for_each_strategy
def test_batch_is_valid_for_a_model_with_a_bottleneck(strategy):
    rng = np.random.default_rng(0)
    bottleneck = Linear(rng.normal(size=(3, 8)), np.zeros(3))
    head = Linear(rng.normal(size=(5, 3)), np.zeros(5))
    select_valid_batch(strategy, replace(make_random_candidates(labelled=[1, 2]), model=Model(head, bottleneck)), 7)


@for_each_strategy
def test_select_without_a_source_preserves_its_input_and_the_torch_random_state(strategy):
    torch.manual_seed(0)
    features = torch.randn(50, 6, requires_grad=True)
    head = torch.nn.Linear(6, 3, bias=False)
    original_features = features.detach().clone()
    random_state = torch.get_rng_state()
    with torch.no_grad():
        selected = acclimate.select(features, head, 45, strategy, labelled=([0, 1, 2], [0, 0, 1]))
    assert len(set(selected) - {0, 1, 2}) == 45
    assert torch.equal(features, original_features)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("result", [[0, 0], [0], [0, 60], [-1, 0], [0.0, 1.0]], ids=str)
def test_run_strategy_rejects_an_invalid_batch(result):
    with pytest.raises(MethodContractError) as raised:
        run_strategy(lambda candidates, n, rng: result, make_random_candidates(), 2, np.random.default_rng(0))
    assert raised.value.kind == "strategy"
