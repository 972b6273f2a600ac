import numpy as np
import pytest
from sklearn.linear_model import Ridge

from acclimate.numerics.ridge import compute_leave_one_out_scores, fit_ridge, invert_regularised_gram

FEATURES, TARGETS = np.split(np.random.default_rng(0).normal(size=(20, 9)), [6], axis=1)


@pytest.mark.parametrize("targets", [TARGETS, TARGETS[:, 0]], ids=["matrix", "vector"])
def test_fit_ridge_matches_scikit_learn(targets):
    expected = Ridge(0.3, fit_intercept=False).fit(FEATURES, targets).coef_
    np.testing.assert_allclose(fit_ridge(FEATURES, targets, 0.3).T, expected, atol=1e-6)


def test_penalty_vector_is_added_to_the_diagonal():
    gram = FEATURES.T @ FEATURES
    penalties = np.arange(1.0, 7)
    np.testing.assert_allclose(invert_regularised_gram(gram, penalties), np.linalg.inv(gram + np.diag(penalties)))


def test_leave_one_out_scores_match_a_fit_without_the_item():
    leverages = np.vecdot(FEATURES @ invert_regularised_gram(FEATURES.T @ FEATURES, 1), FEATURES)[:, None]
    scores = compute_leave_one_out_scores(FEATURES @ fit_ridge(FEATURES, TARGETS, 1), TARGETS, leverages)
    expected = Ridge(1, fit_intercept=False).fit(FEATURES[1:], TARGETS[1:]).predict(FEATURES[:1])
    np.testing.assert_allclose(scores[:1], expected, atol=1e-6)
