import numpy as np
import pytest
from scipy.special import softmax

from acclimate.core.decision_rules import ARGMAX, DecisionRule, Scores, ThresholdRule, predict_pool
from acclimate.core.model import Linear, Model
from acclimate.core.task import Task

# The model's logits are its input.
IDENTITY_MODEL = Model(Linear(np.eye(4), np.zeros(4)))
LOGITS = np.random.default_rng(0).normal(size=(100, 4))


@pytest.mark.parametrize("positive_class", [None, 0, 2])
def test_rule_without_a_threshold_predicts_the_most_probable_class(positive_class):
    rule = DecisionRule.from_positive_class(positive_class)
    scores = rule.compute_scores(IDENTITY_MODEL, LOGITS)
    for predictions in (rule.decide_labels(scores), ARGMAX.decide_labels(scores)):
        np.testing.assert_array_equal(predictions.labels, LOGITS.argmax(1))
        np.testing.assert_allclose(predictions.confidences, softmax(LOGITS, axis=1).max(1))


@pytest.mark.parametrize("threshold", [-1.0, 0.5])
def test_threshold_rule_predicts_the_positive_class_above_its_threshold(threshold):
    predictions = ThresholdRule(3, threshold).predict(IDENTITY_MODEL, LOGITS)
    other_logits = LOGITS[:, :3]
    expected = np.where(LOGITS[:, 3] - other_logits.max(1) > threshold, 3, other_logits.argmax(1))
    np.testing.assert_array_equal(predictions.labels, expected)
    np.testing.assert_allclose(predictions.confidences, softmax(LOGITS, axis=1)[range(100), expected])


@pytest.mark.parametrize("rule", [ARGMAX, ThresholdRule(1, -0.8)], ids=str)
def test_folded_model_has_its_highest_logit_at_the_rules_label(rule):
    folded_logits = rule.fold_into_model(IDENTITY_MODEL).logits(LOGITS)
    np.testing.assert_array_equal(folded_logits.argmax(1), rule.predict(IDENTITY_MODEL, LOGITS).labels)


def test_scores_from_predictions_equal_the_computed_scores():
    scores = ARGMAX.compute_scores(IDENTITY_MODEL, LOGITS)
    np.testing.assert_array_equal(Scores.from_predictions(ARGMAX.decide_labels(scores)).columns, scores.columns)


def test_high_float32_confidences_are_not_rounded_to_one():
    model = Model(Linear(np.float32([[0], [1]]), np.zeros(2, np.float32)))
    confidences = ARGMAX.predict(model, np.float32([[18], [19]])).confidences
    np.testing.assert_allclose(1 - confidences, np.exp([-18, -19]), rtol=1e-4)


def test_predict_pool_keeps_known_labels():
    labels = LOGITS[:5].argmin(1)
    predictions = predict_pool(Task(LOGITS[:0], labels[:0], LOGITS, np.arange(5), labels, 4), IDENTITY_MODEL)
    np.testing.assert_array_equal(predictions.labels, np.append(labels, LOGITS[5:].argmax(1)))
    assert (predictions.confidences[:5] == 1).all()
