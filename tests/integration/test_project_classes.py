"""How changes to the class list affect a project's labels and its model."""

import numpy as np
from support.helpers import get_active_labels, label_audit

from acclimate import Project


def test_labels_and_model_follow_added_renamed_and_merged_classes(project):
    project.add_class("elk")
    project.add_class("fox")
    project.add_labels({"item-0": "elk", "item-1": "ant", "item-2": "bee"})
    project.train()
    project.rename_class("elk", "moose")
    assert project.status().model == "current"
    project.merge_classes("ant", "bee")
    project.merge_classes("bee", "cat")
    assert project.classes == ["cat", "dog", "moose", "fox"]
    assert get_active_labels(project) == [("item-0", "moose"), ("item-1", "cat"), ("item-2", "cat")]
    assert {"cat", "moose"} <= {row.label for row in project.predict()} <= {"cat", "dog", "moose"}

    # A former name is an alias of its class, until a new class takes the name.
    project.add_labels({"item-3": "ant"})
    project.add_class("ant")
    assert project.status().labelled_by_class == {"cat": 3, "dog": 0, "moose": 1, "fox": 0, "ant": 0}


def test_unmerge_in_any_order_restores_labels_and_aliases(project):
    project.add_labels({"item-0": "ant", "item-1": "bee", "item-2": "cat"})
    project.rename_class("ant", "emmet")
    expected_source_labels = project.snapshot().task.source_labels
    expected_records = project.labels()
    for first_name, second_name, remaining_merges in [
        ("emmet", "bee", {"bee": "cat"}),
        ("bee", "emmet", {"emmet": "bee"}),
    ]:
        project.merge_classes("emmet", "bee")
        project.merge_classes("bee", "cat")
        assert project.counts().merged == {"emmet": "cat", "bee": "cat"}
        project.unmerge_class(first_name)
        assert project.counts().merged == remaining_merges
        project.unmerge_class(second_name)
        np.testing.assert_array_equal(project.snapshot().task.source_labels, expected_source_labels)
        assert project.labels() == expected_records
    project.add_labels({"item-3": "ant"})
    assert project.labels()[-1].label == "emmet"


def test_undone_merge_does_not_affect_results_of_another_merge(project, blobs, tmp_path):
    source_file, target_file, true_labels = blobs
    control = Project.create(tmp_path / "control", source_file, target_file)
    assert label_audit(project, true_labels) == label_audit(control, true_labels)
    project.merge_classes("ant", "bee")
    project.estimate()
    project.unmerge_class("ant")
    project.merge_classes("ant", "cat")
    control.merge_classes("ant", "cat")
    assert project.status().model == "stale"
    assert project.predict() == control.predict()
    assert project.estimate() == control.estimate()
