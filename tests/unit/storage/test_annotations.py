"""Replacing and undoing annotations."""

import pytest

from acclimate.errors.project import UnknownSubmissionError
from acclimate.storage.annotations import (
    SKIP,
    AnnotationChange,
    AnnotationValue,
    create_submission,
    read_active_item_annotations,
    read_outcomes,
    record_annotation,
    undo_submission,
)

ANT = AnnotationValue("label", 1)
BEE = AnnotationValue("label", 2)
CAT = AnnotationValue("label", 3)


def annotate_first_item(db, undo_token, value, replace_existing=True):
    replaced = read_active_item_annotations(db, 0) if replace_existing else []
    record_annotation(db, create_submission(db, undo_token), 0, AnnotationChange("author", value, replaced))


def test_skip_does_not_override_label_and_disagreement_is_conflict(db):
    annotate_first_item(db, "first", ANT)
    annotate_first_item(db, "second", SKIP)
    assert read_outcomes(db) == {0: ("labelled", ANT.class_id)}
    annotate_first_item(db, "third", BEE, replace_existing=False)
    assert read_outcomes(db) == {0: ("conflict", None)}


def test_undo_reactivates_only_annotations_that_nothing_else_replaced(db):
    for undo_token, value in [("first", ANT), ("second", BEE), ("third", CAT)]:
        annotate_first_item(db, undo_token, value)
    assert undo_submission(db, "second") == [0]
    assert read_outcomes(db) == {0: ("labelled", CAT.class_id)}
    undo_submission(db, "third")
    assert read_outcomes(db) == {0: ("labelled", ANT.class_id)}


def test_undo_rejects_unknown_token(db):
    with pytest.raises(UnknownSubmissionError) as raised:
        undo_submission(db, "unknown")
    assert raised.value.undo_token == "unknown"
