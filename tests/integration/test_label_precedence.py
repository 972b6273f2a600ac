"""Which annotation is active when imported files disagree."""

import json
from pathlib import Path

import pytest
from support.helpers import get_active_labels, read_rows, write_rows
from support.label_files import import_text, make_label_studio_task, write_next_batch

from acclimate.project.output.csv_tables import write_labels_file


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def import_rows(project, path, *labels, header="id,label", **options):
    """Import a table that assigns `labels` to item-0, item-1 and so on, and return the counts of the report."""
    rows = [f"item-{index},{label}" for index, label in enumerate(labels)]
    return import_text(project, path, "\n".join([header, *rows]), **options)


def import_tasks(project, path, *tasks):
    """Import a Label Studio export. Each task is an item id, followed by pairs of annotator and class."""
    return import_text(project, path, json.dumps([make_label_studio_task(*task) for task in tasks]))


def import_cvat_task(project, path, task_id, label, author=None):
    """Import an export of a CVAT task that assigns `label` to item-0."""
    image = f'<image name="item-0"><tag label="{label}"/></image>'
    xml = f"<annotations><meta><task><id>{task_id}</id></task></meta>{image}</annotations>"
    return import_text(project, path, xml, author=author)


def list_authors(project):
    return [record.author for record in project.labels()]


def test_files_with_same_name_conflict_until_corrected(project):
    import_rows(project, "ann/batch.csv", "ant")
    assert import_rows(project, "bob/batch.csv", "bee") == {"conflicts": 1}
    assert import_rows(project, "cy/batch.csv", "cat") == {"conflicts": 1}
    assert list_authors(project) == ["ann/batch.csv", "bob/batch.csv", "cy/batch.csv"]
    assert import_rows(project, "ann/batch.csv", "ant") == {"conflicts": 1}
    assert import_rows(project, "corrections.csv", "ant") == {"changed": 1}
    assert get_active_labels(project) == [("item-0", "ant")]
    assert import_rows(project, "bob/batch.csv", "bee") == {"outdated": 1}


def test_second_annotator_conflicts_but_list_of_corrections_replaces(project):
    import_rows(project, "ann.csv", "ant", "bee", "cat")
    assert import_rows(project, "bob.csv", "ant", "dog", "") == {"unchanged": 1, "conflicts": 1, "unanswered": 1}
    assert import_rows(project, "fixes.csv", "", "", "dog") == {"unanswered": 2, "changed": 1}


def test_file_that_labels_new_items_is_from_second_annotator(project):
    import_rows(project, "ann.csv", "ant")
    assert import_rows(project, "bob.csv", "bee", "cat") == {"conflicts": 1, "added": 1}


def test_copies_of_one_batch_conflict_unless_imported_with_replace(cli, project):
    write_next_batch(project, "batch.csv", 2)
    for file_name, label in {"ann.csv": "ant", "bob.csv": "bee"}.items():
        write_rows(file_name, [row | {"label": label} for row in read_rows("batch.csv")])
    project.import_labels("ann.csv")
    assert "bob.csv --replace" in cli("import", "project", "bob.csv")
    assert project.counts().conflicts == 2

    cli("import", "project", "bob.csv", "--replace")
    assert [label for _, label in get_active_labels(project)] == ["bee", "bee"]


def test_named_author_is_same_person_in_every_file(project):
    header = "id,label,Author"
    import_rows(project, "a.csv", "ant,Ann", header=header)
    assert import_rows(project, "b.csv", "bee,ann", header=header) == {"changed": 1}
    assert import_rows(project, "b.csv", "cat,Bob", header=header) == {"conflicts": 1}
    assert import_rows(project, "c.csv", "cat", author="Ann") == {"changed": 1}
    assert set(list_authors(project)) == {"Ann", "Bob"}


def test_old_file_does_not_undo_correction_but_edited_file_does(project):
    import_rows(project, "a.csv", "ant")
    project.add_labels({"item-0": "bee"})
    assert import_rows(project, "a.csv", "ant", "cat") == {"outdated": 1, "added": 1}
    assert get_active_labels(project) == [("item-0", "bee"), ("item-1", "cat")]
    assert import_rows(project, "a.csv", "dog") == {"changed": 1}


@pytest.mark.parametrize("copy_path", ["batch (1).csv", "old/batch.csv", "batch.csv"])
def test_old_copy_undoes_corrections_only_with_replace(project, copy_path):
    import_rows(project, "batch.csv", "ant", "ant")
    import_rows(project, "batch.csv", "bee", "ant")
    project.add_labels({"item-1": "cat"})
    assert import_rows(project, copy_path, "ant", "ant", "dog") == {"outdated": 2, "added": 1}
    assert [label for _, label in get_active_labels(project)] == ["bee", "cat", "dog"]
    assert import_rows(project, copy_path, "ant", "ant", "dog", replace=True) == {"changed": 2, "unchanged": 1}


def test_edited_labels_file_imports_only_its_edits(project):
    project.add_labels({"item-0": "ant", "item-1": "ant"})
    path = write_labels_file(project.database, Path("labels.csv")).path
    project.add_labels({"item-0": "bee"})
    edited_text = path.read_text().replace("item-1,ant", "item-1,cat")
    assert import_text(project, path, edited_text) == {"outdated": 1, "changed": 1}
    assert get_active_labels(project) == [("item-0", "bee"), ("item-1", "cat")]


def test_label_studio_disagreements_are_kept_until_resolved(project):
    first_tasks = [("item-0", (1, "ant")), ("item-1", (1, None)), ("item-2",)]
    assert import_tasks(project, "1.json", *first_tasks) == {"added": 1, "skipped": 1, "unanswered": 1}
    second_tasks = [("item-0", (1, "ant"), (2, "bee")), ("item-1", (1, None), (2, "cat"))]
    assert import_tasks(project, "2.json", *second_tasks) == {"conflicts": 1, "added": 1}
    assert project.train().labels == 1
    assert "item-0" not in [item.id for item in project.select(1000, "random")]

    project.add_labels({"item-0": "bee"})
    import_tasks(project, "3.json", *second_tasks)
    assert project.counts().conflicts == 0
    assert project.counts().labelled_by_class["bee"] == 1
    assert import_tasks(project, "4.json", ("item-0", (1, "ant"), (2, "bee"), (3, "cat"))) == {"conflicts": 1}


def test_label_studio_user_replaces_only_own_annotation(project):
    old_task = ("item-0", (1, "ant"))
    import_tasks(project, "1.json", old_task)
    assert import_tasks(project, "2.json", ("item-0", (1, "bee"))) == {"changed": 1}
    assert import_tasks(project, "1.json", old_task) == {"outdated": 1}
    assert import_tasks(project, "3.json", ("item-0", (1, None), (2, "dog"))) == {"conflicts": 1}


def test_label_studio_csv_rows_for_same_item_conflict(project):
    text = (
        '"annotation_id","annotator","choice","id","item_id"\n'
        '9,2,"bee",1,"item-7"\n'
        '8,1,"ant",1,"item-7"\n'
        '7,1,"{""choices"":[""cat"",""dog""]}",2,"item-8"\n'
        ',,,3,"item-9"\n'
    )
    assert import_text(project, "export.csv", text) == {"conflicts": 2, "unanswered": 1}


def test_later_export_of_same_cvat_task_is_correction(project):
    import_cvat_task(project, "1.xml", 7, "ant")
    assert import_cvat_task(project, "2.xml", 7, "bee") == {"changed": 1}
    assert import_cvat_task(project, "3.xml", 7, "ant") == {"outdated": 1}
    assert import_cvat_task(project, "4.xml", 8, "cat") == {"conflicts": 1}
    import_cvat_task(project, "5.xml", 7, "dog", author="Bob")
    assert list_authors(project) == ["CVAT task 7", "CVAT task 8", "Bob"]
