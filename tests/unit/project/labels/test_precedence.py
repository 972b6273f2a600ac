"""Properties of the precedence rules over arbitrary sequences of imports."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.project.labels.precedence import PrecedenceRules
from acclimate.project.labels.resolution import ResolvedAnnotation
from acclimate.storage.annotations import AnnotationValue, StoredAnnotation

FILE_NAMES = st.sampled_from(["a.csv", "b.csv", "x/a.csv"])
AUTHORS = st.sampled_from(["", "Ann"])
CLASS_IDS = st.integers(1, 3)


@given(st.lists(st.tuples(FILE_NAMES, AUTHORS, CLASS_IDS)))
def test_import_is_idempotent_and_never_restores_replaced_value_without_author(imports):
    history = []
    for submission_id, (file_name, author, class_id) in enumerate(imports):
        value = AnnotationValue("label", class_id)
        annotations_by_item = {0: [ResolvedAnnotation(ImportedAnnotation("item", "", author=author), value)]}
        stored_values = {stored.value for stored in history}
        active_values = {stored.value for stored in history if stored.is_active}

        changes = PrecedenceRules(file_name, annotations_by_item, {0: history}).plan_changes(0)
        if not author and value in stored_values - active_values:
            assert changes == []

        for change_author, change_value, replaced in changes:
            history = [replace(stored, is_active=False) if stored in replaced else stored for stored in history]
            history.append(StoredAnnotation(len(history), submission_id, 0, change_value, change_author, "now", True))
        assert PrecedenceRules(file_name, annotations_by_item, {0: history}).plan_changes(0) == []
