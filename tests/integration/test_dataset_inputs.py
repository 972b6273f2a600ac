"""Projects that are created from directories, tables, zip files and several data sets at once."""

import shutil
from itertools import count

import pytest
from openpyxl import Workbook
from support.helpers import BACKBONE, SIZE, get_active_labels, make_image
from support.layouts import write_files

import acclimate
from acclimate import Project
from acclimate.errors.datasets import EmbeddingMismatchError, NoReadableImagesError
from acclimate.labelling.session import AnnotationSession

BACKBONE_OPTIONS = ["--backbone", BACKBONE, "--size", SIZE]


@pytest.fixture
def write_images(tmp_path, monkeypatch):
    """Change to `tmp_path`, and return a function that writes three distinct images to each of some directories."""
    monkeypatch.chdir(tmp_path)
    seeds = count()

    def write_directories(*directories):
        for directory in directories:
            (tmp_path / directory).mkdir(parents=True)
            for index in range(3):
                make_image(next(seeds)).save(tmp_path / directory / f"{index}.png")

    return write_directories


def create_project(source, target):
    return Project.create("project", source, target, BACKBONE, size=SIZE)


def test_summary_accounts_for_every_file_of_the_source(write_images, tmp_path):
    write_images("source/cat", "source/fox")
    source = tmp_path / "source"
    for name, image_format in {"cat./download": "JPEG", "fox/a.jpg_w=640": "PNG", "no_label/b.jpg": "JPEG"}.items():
        (source / name).parent.mkdir(exist_ok=True)
        make_image(100 + len(name)).save(source / name, image_format)
    dicom_header = "\0" * 128 + "DICM"
    write_files(source, {"cat/clip.mov": "moov", "elk/1.dcm": dicom_header, "owl/empty.jpg": "", "yak/notes.txt": ""})

    with pytest.raises(NoReadableImagesError, match="DICOM"):
        create_project(source, source / "elk")
    summary = create_project(source, source / "fox").summary()
    assert summary.classes == {"cat": 3, "cat.": 1, "fox": 4}
    assert summary.pool == 4
    assert set(summary.unreadable_files["source"]) == {"elk/1.dcm", "owl/empty.jpg"}
    for named_value in (
        "'cat.'",
        "'no_label/b.jpg'",
        "'cat/clip.mov'",
        "'elk/1.dcm'",
        "'elk', 'owl', 'yak'",
        "32 x 32",
    ):
        assert named_value in str(summary)


def test_column_options_apply_to_init_and_evaluate(cli, write_images, tmp_path):
    write_images("cat", "dog")
    paths = [f"{label}/{index}.png" for label in ("cat", "dog") for index in range(3)]
    source_rows = [f"{path},cat/0.png,north,{path[:3]}" for path in paths]
    (tmp_path / "source.csv").write_text("\n".join(["left,right,site,dx", *source_rows]))
    (tmp_path / "target.csv").write_text("\n".join(["path", *paths]))

    command = ["init", "project", "--source", "source.csv", "--target", "target.csv", *BACKBONE_OPTIONS]
    assert "'absent'" in cli(*command, "--path-column", "absent", "--label-column", "dx", fails=True)
    column_options = ["--path-column", "left", "--label-column", "dx"]
    cli(*command, *column_options)
    assert Project.open("project").summary().classes == {"cat": 3, "dog": 3}
    assert "6 items" in cli("evaluate", "project", "source.csv", *column_options)


def test_project_keeps_a_copy_of_the_images_in_a_zip_file(write_images, tmp_path):
    write_images("source/cat", "source/dog")
    archive = shutil.make_archive("first", "zip", tmp_path, "source")
    project = create_project(archive, archive)
    assert project.classes == ["cat", "dog"]
    assert project.add(archive) == []
    make_image(99).save(tmp_path / "source/new.png")
    assert project.add(shutil.make_archive("second", "zip", tmp_path, "source")) == ["source/new.png"]

    session = AnnotationSession(Project.open(project.folder.rename(tmp_path / "moved")))
    for item_id in ("source/new.png", "source/cat/0.png"):
        assert session.get_image_file("target", item_id)[0].path.read_bytes() == (tmp_path / item_id).read_bytes()


def test_repeated_source_and_target_options_are_joined(cli, write_images):
    write_images("one/cat", "one/dog", "two/Cat", "two/fox", "day", "night", "dusk", "dawn")
    sources = ["--source", "one", "--source", "two", "--source", "one"]
    cli("init", "project", *sources, "--target", "day", "--target", "night", *BACKBONE_OPTIONS)
    cli("add", "project", "--target", "dusk", "--target", "dawn")
    project = Project.open("project")
    assert project.summary().classes == {"cat": 6, "dog": 3, "fox": 3}
    assert sorted(item.path.parent.name for item in project.select(99)) == sorted(["dawn", "day", "dusk", "night"] * 3)
    assert Project.create("from-list", ["one", "two"], "day", BACKBONE, size=SIZE).status().source == 12


def test_incompatible_second_target_leaves_no_project(write_images, blobs, tmp_path):
    write_images("source/cat", "source/dog", "day")
    _, target_embeddings, _ = blobs
    with pytest.raises(EmbeddingMismatchError) as raised:
        create_project("source", ["day", target_embeddings])
    assert raised.value.path == target_embeddings
    assert not (tmp_path / "project").exists()


def test_identical_images_with_different_labels_are_not_trained_on(write_images):
    write_images("source/cat", "source/dog", "target")
    shutil.copy("source/cat/0.png", "source/dog/copy.png")
    shutil.copy("source/cat/1.png", "source/cat/copy.png")
    shutil.copy("target/0.png", "target/copy.png")
    project = create_project("source", "target")
    assert project.summary().classes == {"cat": 3, "dog": 3}
    assert "'cat/0.png', 'dog/copy.png'" in str(project.summary())
    [source_note] = project.summary().notes["source"]
    assert "dog/copy.png" in source_note
    assert project.evaluate("source").count == 6

    assert project.add_labels({"0.png": "cat", "copy.png": "dog"}).conflicts == ["0.png", "copy.png"]
    assert (project.status().conflicts, project.train().labels) == (2, 0)
    project.add_labels({"0.png": "dog"})
    assert (project.status().conflicts, project.train().labels) == (0, 2)


def test_labels_are_imported_from_a_workbook(project, tmp_path):
    workbook = Workbook()
    for row in [["id", "label"], ["item-1", " ANT"], ["item-2", 7], ["item-3"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    project.add_class("7")
    project.import_labels(tmp_path / "labels.xlsx")
    assert get_active_labels(project) == [("item-1", "ant"), ("item-2", "7")]


def test_repeated_single_value_option_is_rejected_and_changes_nothing(cli, project):
    assert "--catch" in cli("goal", project.folder, "--catch", "ant", "--catch=bee", fails=True)
    assert "--merge" in cli("classes", project.folder, "--merge", "ant", "bee", "--merge", "cat", "dog", fails=True)
    assert project.goal is None
    assert len(project.classes) == 4


def test_repeated_add_option_adds_all_classes_or_none(cli, project):
    assert "'ant'" in cli("classes", project.folder, "--add", "elk", "--add", "ant", fails=True)
    assert len(project.classes) == 4
    cli("classes", project.folder, "--add", "elk", "--add", "fox")
    assert project.classes[4:] == ["elk", "fox"]


def test_version_option_prints_the_package_version(cli):
    assert cli("--version") == f"acclimate {acclimate.__version__}\n"
