import pytest
from support.assessments import make_counts, make_estimate, make_recall_estimate

from acclimate.errors import Remedy
from acclimate.errors.evaluation import NoEstimateError
from acclimate.project.evaluation.advice import Assessment, Cause, Recommendation
from acclimate.reporting.advice import describe_advice
from acclimate.reporting.remedies import CommandSyntax
from acclimate.reporting.status import build_status, format_status


def make_status(**count_changes):
    counts = make_counts(**count_changes)
    error = NoEstimateError("No audit.", remedy=Remedy("draw one", "audit", {"n": 100}))
    return build_status(Assessment(counts, None, error, Recommendation("label", Cause.EARLY_ROUNDS, counts)))


@pytest.mark.parametrize("cause", Cause)
def test_every_cause_has_a_reason_that_names_no_command(cause):
    estimates = [make_recall_estimate("likely", 0.02)]
    if cause != Cause.UNVERIFIED_RECALL:
        estimates.append(make_estimate(missed=["bad"], unmeasured=["good"], unanswered=2))
    for estimate in estimates:
        reason = describe_advice(Recommendation("stop", cause, make_counts(), estimate)).reason
        assert reason.endswith(".")
        assert "acclimate" not in reason


def test_status_prints_every_step_in_python_syntax():
    text = str(make_status(changed=1, offer="It is better.", lost_folders=[{"domain": "source", "path": "old"}]))
    for call in ("audit(n=100)", "select(n=50)", "switch()", "add(target=", "domain='source'"):
        assert call in text
    assert "acclimate" not in text


def test_format_status_gives_commands_for_the_project():
    syntax = CommandSyntax("site-b")
    text = format_status(make_status(lost_folders=[{"domain": "source", "path": "old"}]), syntax)
    assert "acclimate audit site-b -n 100 --out audit.csv" in text
    assert "acclimate relocate site-b --source DIRECTORY" in text
    assert text.endswith("acclimate label site-b")
    assert format_status(make_status(has_images=False), syntax).endswith("select site-b -n 50 --out batch.csv")
