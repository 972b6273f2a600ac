"""Counts and estimates of an imaginary project, for the tests of advice."""

from dataclasses import replace

from acclimate.metrics.intervals import Interval
from acclimate.project.evaluation.estimates import Estimate, MajorityBaseline, PositiveClassEstimate
from acclimate.project.evaluation.status import ProjectCounts
from acclimate.storage.goals import Goal


def make_counts(**changes):
    """Return the counts of a project with a current model after one round, with `changes`."""
    counts = ProjectCounts(
        source=100,
        pool=500,
        embedded=500,
        labelled=20,
        skipped=0,
        none_of_these=0,
        conflicts=0,
        open=0,
        audited=0,
        audit_open=0,
        rounds=1,
        classes=["good", "bad"],
        labelled_by_class={"good": 10, "bad": 10},
        merged={},
        unreadable=[],
        missing=0,
        changed=0,
        lost_folders=[],
        has_images=True,
        backbone="resnet18",
        tuned=False,
        offer=None,
        learner="default",
        model="current",
        awaits_labels=False,
        fits_badly=False,
        predictions_changed=0.1,
        expected_gain=0.03,
        goal=None,
        columns=[],
    )
    return replace(counts, **changes)


def make_estimate(accuracy=0.85, margin=0.03, **changes):
    """Return an estimate from 100 audit items with an interval of `margin` on each side, with `changes`."""
    interval = Interval(accuracy, accuracy - margin, accuracy + margin)
    estimate = Estimate(
        accuracy=accuracy,
        low=interval.low,
        high=interval.high,
        population=500,
        answers=100,
        mistakes=15,
        labels=20,
        unanswered=0,
        recall={"good": interval, "bad": interval},
        balanced=interval,
        classes_seen=2,
        weakest=["bad", "good"],
        missed=[],
        unmeasured=[],
        commonest=MajorityBaseline("good", 0.6, is_beaten=True),
        error_rate=0.05,
        threshold=None,
        goal=None,
        verdict=None,
        catch=None,
    )
    return replace(estimate, **changes)


def make_recall_estimate(verdict, false_positive_rate):
    """Return an estimate for a goal of 90% recall on the class "bad"."""
    positive = PositiveClassEstimate(
        name="bad",
        answers=40,
        share=0.4,
        threshold=-1.0,
        recall=Interval(0.9, 0.8, 0.96),
        false_alarms=Interval(false_positive_rate, 0, 1),
        by={},
    )
    return make_estimate(goal=Goal("bad", 0.9), verdict=verdict, catch=positive)
