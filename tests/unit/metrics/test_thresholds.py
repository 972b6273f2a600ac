import numpy as np
import pytest
from sklearn.metrics import roc_curve
from support.surveys import draw_surveys, make_population

from acclimate.metrics.thresholds import compute_false_positive_rate, fit_acceptance_threshold


def test_accepted_predictions_meet_the_error_rate_on_average():
    rng = np.random.default_rng(0)
    uncertainties, is_correct = make_population(0.15, 0.9, rng)
    surveys = draw_surveys(uncertainties, rng, 60)
    thresholds = [fit_acceptance_threshold(survey, is_correct[survey.sample_indices], 0.05) for survey in surveys]
    accepted_masks = [(1 - uncertainties).round(4) >= threshold.confidence for threshold in thresholds if threshold]
    assert len(accepted_masks) > 50
    assert np.mean([1 - is_correct[is_accepted].mean() for is_accepted in accepted_masks]) < 0.055
    assert np.mean(accepted_masks) > 0.6


@pytest.mark.parametrize("recall", [0.5, 0.9])
def test_false_positive_rate_is_on_the_roc_curve(recall):
    rng = np.random.default_rng(0)
    is_positive = rng.random(200) < 0.3
    log_odds = 2 * is_positive + rng.normal(size=200)
    weights = rng.uniform(1, 3, 200)
    false_positive_rates, recalls, _ = roc_curve(is_positive, log_odds, sample_weight=weights, drop_intermediate=False)
    expected = false_positive_rates[recalls.searchsorted(recall)]
    assert compute_false_positive_rate(recall, log_odds, is_positive, weights) == pytest.approx(expected)
