import pytest
from support.assessments import make_counts, make_estimate, make_recall_estimate

from acclimate.project.evaluation.advice import Cause, is_tuning_due, recommend_action
from acclimate.storage.goals import Goal

PLATEAU = {"expected_gain": 0.005}


def recommend(count_changes, estimate=None, has_candidates=True, can_tune=False, mean_confidence=0.99):
    recommendation = recommend_action(
        make_counts(**count_changes),
        estimate,
        has_candidates=has_candidates,
        can_tune=can_tune,
        mean_confidence=mean_confidence,
    )
    return recommendation.action, recommendation.cause


@pytest.mark.parametrize(
    ("count_changes", "action", "cause"),
    [
        ({"audit_open": 3, "model": "stale"}, "audit", Cause.OPEN_AUDIT),
        ({"awaits_labels": True}, "label", Cause.NO_MODEL),
        ({"labelled": 0, "rounds": 0, "model": "untrained"}, "label", Cause.NO_LABELS),
        ({"model": "stale"}, "train", Cause.STALE_MODEL),
        ({"model": "stale", "open": 4}, "label", Cause.EARLY_ROUNDS),
        ({"rounds": 5}, "audit", Cause.AUDIT_DUE),
        ({"rounds": 5, "open": 4}, "label", Cause.EARLY_ROUNDS),
        ({"rounds": 2, "predictions_changed": 0.01}, "audit", Cause.AUDIT_DUE),
        ({"rounds": 2, **PLATEAU}, "audit", Cause.AUDIT_DUE),
        (PLATEAU, "label", Cause.EARLY_ROUNDS),
    ],
)
def test_recommend_action_without_estimate(count_changes, action, cause):
    assert recommend(count_changes) == (action, cause)


@pytest.mark.parametrize(
    ("count_changes", "estimate", "action", "cause"),
    [
        ({}, make_estimate(0.96, missed=["bad"]), "label", Cause.MISSED_CLASS),
        ({}, make_estimate(margin=0.11), "audit", Cause.WIDE_INTERVAL),
        ({}, make_estimate(), "label", Cause.HIGH_ERROR),
        (PLATEAU, make_estimate(), "stop", Cause.PLATEAU),
        ({}, make_estimate(0.96), "stop", Cause.GOOD_ENOUGH),
        ({}, make_estimate(0.96, unmeasured=["bad"]), "audit", Cause.UNMEASURED_CLASS),
        ({}, make_estimate(goal=Goal(accuracy=0.84), verdict="unproven"), "audit", Cause.UNVERIFIED_ACCURACY),
        ({}, make_recall_estimate("unproven", 0.02), "audit", Cause.UNVERIFIED_RECALL),
        ({}, make_recall_estimate("likely", 0.2), "label", Cause.HIGH_ERROR),
        ({}, make_recall_estimate("likely", 0.02), "stop", Cause.GOOD_ENOUGH),
    ],
)
def test_recommend_action_from_estimate(count_changes, estimate, action, cause):
    assert recommend(count_changes, estimate) == (action, cause)


def test_fine_tuning_is_recommended_only_until_the_model_is_good_enough():
    assert recommend({"fits_badly": True}, can_tune=True) == ("fine-tune", Cause.POOR_BACKBONE_FIT)
    assert recommend({}, can_tune=True, mean_confidence=0.9) == ("fine-tune", Cause.LOW_CONFIDENCE)
    assert recommend(PLATEAU, make_estimate(), can_tune=True) == ("fine-tune", Cause.BACKBONE_LIMIT)
    assert recommend({}, make_estimate(0.96), can_tune=True, mean_confidence=0.9) == ("stop", Cause.GOOD_ENOUGH)


def test_exhausted_pool_turns_labelling_into_adding_images():
    assert recommend({}, make_estimate(), has_candidates=False) == ("add", Cause.HIGH_ERROR)
    assert recommend({"open": 4}, make_estimate(), has_candidates=False) == ("label", Cause.HIGH_ERROR)
    assert recommend({"awaits_labels": True}, has_candidates=False) == ("add", Cause.NO_MODEL)


@pytest.mark.parametrize(("label_count_at_tuning", "required_count"), [(None, 40), (10, 50), (60, 120)])
def test_tuning_is_due_after_40_new_labels_and_twice_the_previous_count(label_count_at_tuning, required_count):
    assert not is_tuning_due(make_counts(labelled=required_count - 1), label_count_at_tuning)
    assert is_tuning_due(make_counts(labelled=required_count), label_count_at_tuning)
