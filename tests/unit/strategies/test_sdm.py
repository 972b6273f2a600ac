"""The SDM queries against automatic differentiation, and the paper's two propositions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import make_random_candidates

import acclimate
from acclimate.core.model import Linear, Model
from acclimate.losses import MarginLoss
from acclimate.simulation.oracle import compute_margin_fraction
from acclimate.strategies.sdm import compute_gradient_cosines, compute_gram_matrix, compute_margin_scores

SEEDS = st.integers(0, 10_000)


def compute_with_autograd(features, weight, bias):
    """Return Q and the cosine of Eq. 13, from Eq. 1 and Eq. 7 alone."""
    features = torch.tensor(features, dtype=torch.float64, requires_grad=True)
    logits = features @ torch.tensor(weight).double().T + torch.tensor(bias).double()
    probabilities, classes = logits.softmax(1).topk(2)
    margin_scores = 1 - (probabilities[:, 0] - probabilities[:, 1])
    losses = 0
    for rank in range(2):
        labels = classes[:, [rank]]
        hinges = (1 - logits.gather(1, labels) + logits).clamp(min=0) * (torch.arange(len(weight)) != labels)
        losses = losses + probabilities[:, rank].detach() * hinges.sum(1)
    (query_gradients,) = torch.autograd.grad(margin_scores.sum(), features, retain_graph=True)
    (loss_gradients,) = torch.autograd.grad(losses.sum(), features)
    cosines = torch.cosine_similarity(loss_gradients, query_gradients, eps=1e-150)
    return margin_scores.detach().numpy(), cosines.numpy()


@given(SEEDS, st.integers(2, 12), st.sampled_from([0.1, 0.5, 1.5]))
def test_closed_forms_match_autograd(seed, class_count, scale):
    candidates = make_random_candidates(seed, class_count=class_count, scale=scale)
    head = candidates.model.head
    features = candidates.task.pool.astype(np.float64)
    margin_scores, cosines = compute_with_autograd(features, head.weight, head.bias)
    np.testing.assert_allclose(compute_margin_scores(head(features)), margin_scores, atol=1e-12)
    gram = compute_gram_matrix(head.weight)
    np.testing.assert_allclose(compute_gradient_cosines(head(features), gram), cosines, atol=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_pruned_search_selects_the_same_batch_as_scoring_all_items(seed):
    torch.manual_seed(seed)
    features = 4 * torch.randn(20_000, 24)
    head = torch.nn.Linear(24, 31)
    weight = head.weight.detach().numpy()
    margin_scores, cosines = compute_with_autograd(features.numpy(), weight, head.bias.detach().numpy())
    expected_by_margin = set(np.argsort(-margin_scores)[:200])
    expected_with_gradient = set(np.argsort(-margin_scores - 0.01 * cosines)[:200])
    assert expected_by_margin != expected_with_gradient
    for strategy in ("sdm-ag", "sdm-g"):
        assert set(acclimate.select(features, head, 200, strategy)) == expected_with_gradient
    for strategy in ("sdm", "sdm-a", "ucn"):
        assert set(acclimate.select(features, head, 200, strategy)) == expected_by_margin


def test_margin_scores_of_confident_items_do_not_underflow():
    scores = compute_margin_scores(np.array([[0, 30, -5], [0, 40, -5], [0, 50, -5]], np.float32))
    assert scores[0] > scores[1] > scores[2] > 0


@given(SEEDS)
def test_proposition_1_margin_score_is_monotonic_in_similarity(seed):
    """After a gradient step, Q falls as the similarity I(x; S) rises where p+ > p-, and rises with it elsewhere."""
    rng = np.random.default_rng(seed)
    learning_rate = 0.01
    samples = rng.normal(size=(30, 6))
    labels = rng.integers(2, size=30)
    weight = rng.normal(size=(2, 6))
    parameter = torch.tensor(weight, requires_grad=True)
    (len(samples) * MarginLoss()(torch.tensor(samples) @ parameter.T, torch.tensor(labels))).backward()
    updated_weight = weight - learning_rate * parameter.grad.numpy()

    # The items have equal margins before the step, so they differ only in I. Class 0 is the positive one.
    direction = weight[0] - weight[1]
    items = rng.normal(size=(200, 6))
    items += np.outer((rng.uniform(-0.1, 0.1) - items @ direction) / (direction @ direction), direction)
    signs = np.where(labels == 0, 1, -1)
    is_violation = signs * (samples @ direction) < 1
    similarities = (items @ samples[is_violation].T) @ signs[is_violation]

    logits = items @ updated_weight.T
    np.testing.assert_allclose(logits, items @ weight.T + learning_rate * np.outer(similarities, [1, -1]), atol=1e-9)
    sorted_logits = logits[np.argsort(similarities)]
    scores = compute_margin_scores(sorted_logits)
    is_positive = sorted_logits[:, 0] > sorted_logits[:, 1]
    assert 0 < is_positive.sum() < len(items)
    assert np.all(np.diff(scores[is_positive]) < 0)
    assert np.all(np.diff(scores[~is_positive]) > 0)


def test_proposition_2_fraction_counts_margins_of_at_least_m():
    logits = np.array([[3, 2, 0], [0, 2.5, 2], [0, 1, 5], [1, 1, 1]], np.float32)
    assert compute_margin_fraction(Model(Linear(np.eye(3), np.zeros(3))), logits) == 0.5
