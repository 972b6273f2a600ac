"""The behaviour that all learners share, and the gradient-based ones against references."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from support.helpers import make_shifted_blobs

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Linear, Model
from acclimate.core.task import Task
from acclimate.errors import InvalidArgumentError
from acclimate.errors.methods import MethodContractError
from acclimate.learners import FINETUNE, LEARNERS, check_minutes, train_model
from acclimate.learners.adversarial import ADVERSARIAL_WEIGHT, Discriminator

(SOURCE, SOURCE_LABELS), (POOL, TRUE_LABELS) = make_shifted_blobs()

for_each_learner = pytest.mark.parametrize("learner", [name for name in LEARNERS.list_names() if name != FINETUNE])


def make_task(label_count):
    return Task(SOURCE, SOURCE_LABELS, POOL, np.arange(label_count), TRUE_LABELS[:label_count], 4)


def compute_holdout_accuracy(model):
    return np.mean(ARGMAX.predict(model, POOL[100:]).labels == TRUE_LABELS[100:])


@for_each_learner
def test_labels_raise_accuracy_and_training_is_deterministic(learner):
    if learner != "default":  # That one already adapts without labels.
        assert compute_holdout_accuracy(train_model(make_task(0), learner, 0)) < 0.85
    model = train_model(make_task(30), learner, 0)
    assert compute_holdout_accuracy(model) > 0.95
    np.testing.assert_array_equal(model.head.weight, train_model(make_task(30), learner, 0).head.weight)


@for_each_learner
def test_class_with_one_example_is_learnt_and_class_with_none_is_not_predicted(learner):
    pool = np.concatenate([POOL, np.full((1, 16), 3, np.float32)])
    task = Task(SOURCE, SOURCE_LABELS, pool, np.array([200]), np.array([4]), 6)
    predicted_labels = ARGMAX.predict(train_model(task, learner, 0), pool).labels
    assert predicted_labels[200] == 4
    assert 5 not in predicted_labels


def test_linear_learner_reaches_the_optimum_of_scikit_learn():
    task = make_task(40)
    features, labels = task.training_set()
    mean = features.mean(0)
    scale = np.sqrt(((features - mean) ** 2).sum(1).mean())
    reference = LogisticRegression(alpha=len(labels) / 1e4, tol=1e-8, max_iter=1000)
    reference.fit((features - mean) / scale, labels)
    probabilities = train_model(task, "linear", 0).compute_probabilities(POOL)
    np.testing.assert_allclose(probabilities, reference.predict_proba((POOL - mean) / scale), atol=0.02)


def test_linear_learner_is_invariant_to_the_scale_and_offset_of_embeddings():
    task = make_task(20)
    rescaled = replace(task, source=1000 * SOURCE + 50, pool=1000 * POOL + 50)
    expected = train_model(task, "linear", 0).compute_probabilities(POOL)
    actual = train_model(rescaled, "linear", 0).compute_probabilities(rescaled.pool)
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_discriminator_reverses_the_gradient_of_its_input():
    features = torch.randn(5, 3, requires_grad=True)
    discriminator = Discriminator(3)
    unreversed_output = discriminator.output(discriminator.hidden(features).relu())
    torch.testing.assert_close(discriminator(features), unreversed_output)
    (gradient,) = torch.autograd.grad(discriminator(features).sum(), features)
    (unreversed_gradient,) = torch.autograd.grad(unreversed_output.sum(), features)
    torch.testing.assert_close(gradient, -ADVERSARIAL_WEIGHT * unreversed_gradient)


@pytest.mark.parametrize("result", [None, Model(Linear(np.eye(4), np.zeros(4))), Model.create_blank(16, 3)])
def test_train_model_rejects_a_result_that_does_not_fit_the_task(result):
    with pytest.raises(MethodContractError) as raised:
        train_model(make_task(0), lambda task, rng: result, 0)
    assert raised.value.kind == "learner"


@pytest.mark.parametrize("minutes", [0, -1, math.inf, math.nan])
def test_check_minutes_rejects_an_invalid_budget(minutes):
    with pytest.raises(InvalidArgumentError) as raised:
        check_minutes(minutes, FINETUNE)
    assert raised.value.parameter == "minutes"


def test_check_minutes_suggests_the_finetune_learner():
    with pytest.raises(InvalidArgumentError) as raised:
        check_minutes(2, "linear")
    assert raised.value.remedy.arguments == {"learner": FINETUNE}
