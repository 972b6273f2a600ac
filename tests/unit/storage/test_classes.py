"""Look-ups in the class list, and the changes to it that are rejected."""

import pytest

from acclimate.errors.project import ClassMergeError, DuplicateClassError, InvalidClassNameError, UnknownClassError
from acclimate.storage.classes import ClassList, add_class, merge_classes, rename_class, unmerge_class


def test_find_id_accepts_alias_and_other_letter_case(db):
    rename_class(db, "ant", "emmet")
    classes = ClassList(db)
    assert [classes.find_id(name) for name in ("emmet", "EMMET", "ant", "bee", "elk")] == [1, 1, 1, 2, None]


@pytest.mark.parametrize(
    ("change", "names", "error_type"),
    [
        (add_class, [" Cat"], DuplicateClassError),
        (add_class, ["(skip)"], InvalidClassNameError),
        (add_class, [""], InvalidClassNameError),
        (add_class, ["x" * 201], InvalidClassNameError),
        (rename_class, ["cat", "bee"], DuplicateClassError),
        (rename_class, ["elk", "moose"], UnknownClassError),
        (merge_classes, ["ant", "bee"], ClassMergeError),
        (merge_classes, ["cat", "bee"], ClassMergeError),
        (unmerge_class, ["cat"], ClassMergeError),
    ],
)
def test_invalid_change_is_rejected(db, change, names, error_type):
    merge_classes(db, "ant", "bee")
    with pytest.raises(error_type):
        change(db, *names)
    assert list(ClassList(db).names.values()) == ["bee", "cat"]
