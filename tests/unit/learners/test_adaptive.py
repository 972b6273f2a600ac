"""The components of the default learner. Its accuracy is tested in `integration/test_default_method.py`."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Ridge
from support.helpers import make_shifted_blobs

from acclimate.core.task import Task
from acclimate.learners import train_model
from acclimate.learners.adaptive.calibration import estimate_log_class_priors, fit_head_weights
from acclimate.learners.adaptive.ridge import RidgeStatistics

NO_INDICES = np.zeros(0, np.int64)


def test_head_weights_favour_the_head_that_predicts_the_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=200)
    informative_scores = 0.3 * np.eye(5)[labels] + 0.1 * rng.normal(size=(200, 5))
    unrelated_scores = 0.3 * np.eye(5)[labels[::-1]] + 0.1 * rng.normal(size=(200, 5))
    first_weight, second_weight = fit_head_weights(np.stack([informative_scores, unrelated_scores]), labels, (5, 5))
    assert first_weight > 5 * second_weight
    first_weight, second_weight = fit_head_weights(np.stack([unrelated_scores, informative_scores]), labels, (5, 5))
    assert second_weight > 5 * first_weight


def test_summed_ridge_statistics_match_scikit_learn_on_the_union():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 6))
    labels = rng.integers(3, size=50)
    weights = rng.uniform(1, 3, 50)
    first = RidgeStatistics.from_samples(features[:40], labels[:40], 3, weights[:40])
    second = RidgeStatistics.from_samples(features[40:], labels[40:], 3, weights[40:])
    expected = Ridge(0.3, fit_intercept=False).fit(features, np.eye(3)[labels], weights).coef_
    np.testing.assert_allclose((first + second).fit_coefficients(0.3, balance_power=0).T, expected, atol=1e-6)


def test_em_recovers_the_class_priors():
    values = np.random.default_rng(0).normal(size=5000) + np.repeat([-2, 2], [4500, 500])
    logits = np.stack([np.zeros(5000), 4 * values], 1)  # These are exact for the two Gaussians, with equal priors.
    log_priors = estimate_log_class_priors(logits, NO_INDICES, NO_INDICES)
    np.testing.assert_allclose(softmax(log_priors), [0.9, 0.1], atol=0.01)


def test_ignored_items_do_not_affect_the_model():
    (source, source_labels), (pool, _) = make_shifted_blobs()
    task = Task(source, source_labels, pool, NO_INDICES, NO_INDICES, 4)
    padded = replace(task, pool=np.concatenate([pool, np.ones_like(pool)]), ignored_indices=np.arange(200, 400))
    expected = train_model(task, "default", 0).head.weight
    np.testing.assert_array_equal(train_model(padded, "default", 0).head.weight, expected)
