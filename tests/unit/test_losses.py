"""The losses and their gradients, against a literal implementation of the formulas."""

import numpy as np
import pytest
import torch

from acclimate.errors import InvalidArgumentError
from acclimate.learners.objectives import OBJECTIVES
from acclimate.losses import DynamicMarginLoss, MarginLoss


def make_batch(item_count=30, class_count=5):
    rng = np.random.default_rng(0)
    logits = torch.tensor(2 * rng.normal(size=(item_count, class_count)), requires_grad=True)
    return logits, torch.tensor(rng.integers(class_count, size=item_count))


def compute_reference_loss(logits, labels, margin=1.0, is_dynamic=False, subtract_true_logit=False, hinge_divisor=1):
    total = 0
    for item_logits, label in zip(logits, labels.tolist(), strict=True):
        for other_class in set(range(len(item_logits))) - {label}:
            gap = item_logits[label] - item_logits[other_class]
            alpha = 1 - gap.item() / margin if is_dynamic else 1
            total = total + alpha * (margin - gap).clamp(min=0) / hinge_divisor
        if subtract_true_logit:
            total = total - item_logits[label]
    return total / len(labels)


def assert_same_value_and_gradient(actual, expected, logits):
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, logits), torch.autograd.grad(expected, logits))


@pytest.mark.parametrize("margin", [0.5, 1.0, 3.0])
def test_margin_loss_matches_equation_1(margin):
    logits, labels = make_batch()
    expected = compute_reference_loss(logits, labels, margin)
    assert_same_value_and_gradient(MarginLoss(margin)(logits, labels), expected, logits)


@pytest.mark.parametrize("margin", [0.5, 1.0, 3.0])
def test_dynamic_margin_loss_treats_alpha_as_a_constant(margin):
    logits, labels = make_batch()
    expected = compute_reference_loss(logits, labels, margin, is_dynamic=True, subtract_true_logit=True)
    assert_same_value_and_gradient(DynamicMarginLoss(margin)(logits, labels), expected, logits)


@pytest.mark.parametrize(("learner", "is_dynamic"), [("dynamic-margin", True), ("sdm-release", False)])
def test_objectives_normalise_logits_and_divide_the_hinge_by_the_class_count(learner, is_dynamic):
    logits, labels = make_batch()
    unit_logits = logits / logits.norm(dim=1, keepdim=True)
    cross_entropy = -logits.log_softmax(1)[range(len(labels)), labels].mean()
    margin_loss = compute_reference_loss(
        unit_logits, labels, is_dynamic=is_dynamic, subtract_true_logit=True, hinge_divisor=5
    )
    assert_same_value_and_gradient(OBJECTIVES[learner](logits, labels), cross_entropy + margin_loss, logits)


def test_margin_must_be_positive():
    with pytest.raises(InvalidArgumentError) as raised:
        MarginLoss(0)
    assert raised.value.parameter == "margin"
