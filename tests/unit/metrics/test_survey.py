from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import binomtest
from support.surveys import draw_surveys, make_population, make_uniform_survey

from acclimate.metrics.intervals import compute_wilson_interval


def compute_coverage(intervals, true_value):
    return np.mean([interval.low <= true_value <= interval.high for interval in intervals])


def test_accuracy_of_a_uniform_sample_of_a_large_pool_has_the_wilson_interval():
    accuracy = make_uniform_survey(10**5).estimate_accuracy(np.arange(100.0).clip(0, 1))
    assert astuple(accuracy) == pytest.approx(astuple(compute_wilson_interval(0.99, 100)), abs=2e-3)


@pytest.mark.parametrize(("mean_uncertainty", "calibration"), [(0.01, 1), (0.08, 1), (0.08, 0.7), (0.08, 0), (0.5, 1)])
def test_accuracy_is_unbiased_and_its_interval_has_nominal_coverage(mean_uncertainty, calibration):
    rng = np.random.default_rng(0)
    uncertainties, is_correct = make_population(mean_uncertainty, calibration, rng)
    surveys = draw_surveys(uncertainties, rng, 300)
    intervals = [survey.estimate_accuracy(is_correct[survey.sample_indices], 110) for survey in surveys]
    estimates = np.array([interval.value for interval in intervals])
    assert abs(estimates.mean() - is_correct.mean()) < 3 * estimates.std() / np.sqrt(300)
    assert compute_coverage(intervals, is_correct.mean()) > 0.91  # 95%, minus three standard errors.
    if calibration == 1 and mean_uncertainty < 0.1:
        uniform_sample_variance = is_correct.var() / 100
        assert estimates.var() < uniform_sample_variance / 1.5


def test_accuracy_interval_covers_both_outcomes_of_unannotated_items():
    rng = np.random.default_rng(0)
    uncertainties, is_correct = make_population(0.1, 1, rng)
    (survey,) = draw_surveys(uncertainties, rng, 1)
    outcomes = np.where(np.arange(100) < 15, np.nan, is_correct[survey.sample_indices])
    interval = survey.estimate_accuracy(outcomes)
    worst_case = survey.estimate_accuracy(np.nan_to_num(outcomes, nan=0))
    best_case = survey.estimate_accuracy(np.nan_to_num(outcomes, nan=1))
    assert (interval.low, interval.high) == pytest.approx((worst_case.low, best_case.high), abs=0.005)


@pytest.mark.parametrize("group_size", [1, 25])
def test_accuracy_interval_covers_the_accuracy_on_new_groups(group_size):
    rng = np.random.default_rng(0)
    surveys = draw_surveys(np.full(500, 0.2), rng, 10, sample_size=400, groups=np.arange(500) // group_size)
    intervals = []
    for survey in surveys * 20:
        is_correct = (rng.random(500 // group_size) < 0.8).repeat(group_size).astype(float)
        intervals.append(survey.estimate_accuracy(is_correct[survey.sample_indices]))
    assert 0.92 < compute_coverage(intervals, 0.8) < 0.99


def test_accuracy_uses_the_population_weights():
    is_correct = (np.arange(100) >= 10).astype(float)
    weights = np.where(np.arange(100) < 20, 4.0, 1)
    survey = make_uniform_survey(100, population_weights=weights)
    assert survey.estimate_accuracy(is_correct).value == pytest.approx(np.average(is_correct, weights=weights))


def test_accuracy_gain_interval_has_nominal_coverage():
    rng = np.random.default_rng(0)
    uncertainties, is_correct = make_population(0.1, 1, rng)
    is_baseline_correct = np.where(rng.random(len(is_correct)) < 0.1, 0, is_correct)
    intervals = [
        survey.estimate_accuracy_gain(is_correct[survey.sample_indices], is_baseline_correct[survey.sample_indices])
        for survey in draw_surveys(uncertainties, rng, 300)
    ]
    assert compute_coverage(intervals, np.mean(is_correct - is_baseline_correct)) > 0.9


def test_proportion_of_a_uniform_sample_has_the_wilson_interval():
    values = (np.arange(100) % 4 == 3).astype(float)
    proportion = make_uniform_survey(5000).estimate_proportion(values, np.arange(100) < 40)
    expected_limits = binomtest(10, 40).proportion_ci(method="wilson")
    assert astuple(proportion) == pytest.approx((0.25, *expected_limits), abs=1e-6)


def test_recall_interval_allows_for_false_negatives_in_thinly_sampled_strata():
    predicted_labels = (np.arange(10_000) < 20).astype(int)
    is_positive = np.arange(10_000) < 100
    recalls = []
    for survey in draw_surveys(np.full(10_000, 0.01), np.random.default_rng(0), 100, predicted_labels=predicted_labels):
        is_flagged = predicted_labels[survey.sample_indices] == 1
        is_in_subset = is_positive[survey.sample_indices]
        recalls.append(survey.estimate_proportion(is_flagged.astype(float), is_in_subset, (~is_flagged, is_flagged)))
    assert sum(recall.value == 1 for recall in recalls) > 25
    assert compute_coverage(recalls, 0.2) > 0.93


def test_recall_lower_limit_counts_unannotated_items_as_false_negatives():
    survey = make_uniform_survey(5000)
    is_flagged = np.arange(100) < 20
    is_positive = np.arange(100) < 30
    possible_outcomes = (~is_flagged, is_flagged)
    annotated = survey.estimate_proportion(is_flagged.astype(float), is_positive, possible_outcomes)
    partial_outcomes = np.where(is_positive & ~is_flagged, np.nan, is_flagged)
    unannotated = survey.estimate_proportion(partial_outcomes, is_flagged, possible_outcomes)
    assert (unannotated.value, unannotated.low) == pytest.approx((1, annotated.low))
