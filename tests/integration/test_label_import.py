"""Importing tables and directories of labels: the report, and how rows are matched to items."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BACKBONE, SIZE, get_active_labels, make_image, read_rows, write_rows
from support.label_files import import_text, write_next_batch

from acclimate import Project
from acclimate.errors import InvalidArgumentError
from acclimate.errors.annotations import (
    ImageNotInTargetError,
    InconsistentPrefixError,
    MultipleClassDirectoriesError,
    TagMismatchError,
    UnreviewedPredictionError,
)
from acclimate.errors.outputs import OutputExistsError
from acclimate.errors.project import UnknownClassError, UnknownIdError
from acclimate.project.labels.recording import record_labels
from acclimate.project.output.csv_tables import write_labels_file, write_predictions_file


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_images(names):
    """Write a different image to each relative path."""
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        make_image(seed).save(name)


def test_import_reports_each_outcome_and_is_idempotent(project):
    project.add_labels({"item-1": "ant", "item-2": "ant"})
    text = "Batch 3\nID;Label\nitem-0;BEE \nitem-1;bee\nitem-2;ant\nitem-3;(skip)\nitem-4;\nitem-5;cat\nitem-5;dog\n"
    outcomes = ["added", "changed", "skipped", "conflicts", "unchanged", "unanswered"]
    assert import_text(project, "a.csv", text) == dict.fromkeys(outcomes, 1)
    counts = project.counts()
    assert (counts.labelled, counts.skipped, counts.conflicts) == (3, 1, 1)

    history = project.labels(history=True)
    assert import_text(project, "a.csv", text) == {"unchanged": 4, "conflicts": 1, "unanswered": 1}
    assert project.labels(history=True) == history


def test_import_accepts_former_class_name(project):
    import_text(project, "a.csv", "id,label\nitem-0,ant\n")
    project.rename_class("ant", "emmet")
    assert import_text(project, "a.csv", "id,label\nitem-0,ant\n") == {"unchanged": 1}


def test_float_label_names_its_integer_class(project):
    project.add_class("7")
    import_text(project, "labels.csv", "id,label\nitem-1,7.0\nitem-2,\n")
    project.add_labels({"item-3": 7.0})
    assert get_active_labels(project) == [("item-1", "7"), ("item-3", "7")]


@pytest.mark.parametrize(
    ("row", "error_type"), [("item-1,eel", UnknownClassError), ("item-1000,ant", UnknownIdError)], ids=["class", "id"]
)
def test_invalid_row_rejects_whole_file_and_names_its_line(project, row, error_type):
    with pytest.raises(error_type, match=r"a\.csv, line 3"):
        import_text(project, "a.csv", f"id,label\nitem-0,ant\n{row}\n")
    assert project.labels(history=True) == []


@pytest.mark.parametrize("label", [None, " "])
def test_record_labels_rejects_empty_label(project, label):
    with pytest.raises(InvalidArgumentError, match="item-1") as raised:
        record_labels(project.database, {"item-0": "ant", "item-1": label})
    assert raised.value.remedy.operation == "skip"
    assert project.labels() == []


def test_predictions_are_not_imported_and_reviewed_rows_are_not_overwritten(project):
    path = write_predictions_file(project.database, Path("predictions.csv")).path
    with pytest.raises(UnreviewedPredictionError) as raised:
        project.import_labels(path)
    assert raised.value.line_number == 2

    path.write_text(path.read_text().replace(",model", ",person", 1))
    with pytest.raises(OutputExistsError):
        write_predictions_file(project.database, path)


def test_batch_tag_identifies_item_whose_id_a_spreadsheet_changed():
    changed_ids = {"0007": "7", "7": "7", "1-2": "02-Jan", "123456789012345678": "1.23457E+17", "forêt": "forÃªt"}
    labels = dict(zip(changed_ids, "abcdé", strict=True))
    np.savez("source.npz", x=np.eye(5), y=list(labels.values()))
    np.savez("target.npz", x=np.eye(5), ids=list(labels))
    project = Project.create("project", "source.npz", "target.npz")
    write_next_batch(project, "batch.csv", 5)
    assert Path("batch.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    rows = read_rows("batch.csv")

    write_rows("misaligned.csv", [row | {"id": "1-2", "label": "a"} for row in rows])
    with pytest.raises(TagMismatchError) as raised:
        project.import_labels("misaligned.csv")
    assert raised.value.reference == "1-2"

    write_rows("batch.csv", [row | {"id": changed_ids[row["id"]], "label": labels[row["id"]]} for row in rows])
    project.import_labels("batch.csv")
    assert dict(get_active_labels(project)) == labels


def test_labels_file_preserves_leading_spaces_and_joiners():
    persian_name = "گل\u200cبرگ"
    labels = {" a.png": "one", "a.png": "two", " b.png": persian_name}
    write_images(f"images/{name}" for name in labels)
    class_names = list(labels.values())
    first = Project.create("first", target="images", backbone=BACKBONE, size=SIZE, classes=class_names, text=False)
    second = Project.open(shutil.copytree("first", "second"))
    first.add_labels(labels)
    write_labels_file(first.database, Path("labels.csv"))
    second.import_labels("labels.csv")
    assert dict(get_active_labels(second)) == labels

    Path("unquoted.csv").write_text("id,label\n b.png,one")
    assert second.import_labels("unquoted.csv").changed == [" b.png"]
    Path("images/a.png").rename(f"images/{persian_name}.png")
    assert (f"{persian_name}.png", "two") in get_active_labels(first)


@pytest.mark.parametrize(
    ("rows", "error_type"),
    [
        ("north/0001.png,one\nsouth/0002.png,two", InconsistentPrefixError),
        ("0001.png,one\nsouth/0001.png,two", InconsistentPrefixError),
        ("{directory}/other/0001.png,one", ImageNotInTargetError),
    ],
)
def test_import_rejects_names_that_may_be_other_images(image_project, tmp_path, rows, error_type):
    write_images(["other/0001.png"])
    with pytest.raises(error_type):
        import_text(image_project, "a.csv", "id,label\n" + rows.format(directory=tmp_path))
    assert image_project.labels() == []


def test_class_directories_are_matched_by_content_not_by_name(image_project, digits):
    source_directory, target_directory, _ = digits
    Path("sorted/nine").mkdir(parents=True)
    shutil.copy(target_directory / "0005.png", "sorted/nine/0001.png")
    image_project.import_labels("sorted")

    shutil.copy(next((source_directory / "nine").iterdir()), "sorted/nine/0002.png")
    with pytest.raises(ImageNotInTargetError) as raised:
        image_project.import_labels("sorted")
    assert raised.value.reference == "nine/0002.png"
    assert get_active_labels(image_project) == [("0005.png", "nine")]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_class_directories_may_have_wrappers_thumbnails_and_slashes(image_project, digits, is_zipped):
    image_project.add_class("one/two")
    directories_by_id = {
        "0001.png": "one",
        "0002.png": "one/two",
        "0003.png": "six/unsure",
        "0004.png": "no_label",
        "0005.png": "",
    }
    for item_id, directory_name in directories_by_id.items():
        directory = Path("export/sorted", directory_name)
        write_images([directory / "@eaDir/thumb.jpg"])
        shutil.copy(digits[1] / item_id, directory)
    image_project.import_labels(shutil.make_archive("export", "zip", "export") if is_zipped else "export")
    assert get_active_labels(image_project) == [("0001.png", "one"), ("0002.png", "one/two"), ("0003.png", "six")]


def test_directories_of_item_id_below_class_directory_are_not_classes():
    write_images(["images/one/a.png", "images/two/b.png"])
    class_names = ["one", "two", "six"]
    project = Project.create("project", target="images", backbone=BACKBONE, size=SIZE, classes=class_names, text=False)
    for directory in ("sorted/six/one", "ambiguous/six/two"):
        Path(directory).mkdir(parents=True)
        shutil.copy("images/one/a.png", directory)

    project.import_labels("sorted")
    assert get_active_labels(project) == [("one/a.png", "six")]
    with pytest.raises(MultipleClassDirectoriesError) as raised:
        project.import_labels("ambiguous")
    assert raised.value.class_names == ["six", "two"]
