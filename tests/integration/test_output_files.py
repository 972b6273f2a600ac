"""No command overwrites a file that holds someone's work."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from support.cli import get_cli_error
from support.helpers import BACKBONE, SIZE, read_directory_contents, read_rows, write_rows

from acclimate import Project
from acclimate.errors.outputs import OutputError, OutputExistsError

COMMANDS_BY_FILE_NAME = {
    "batch.csv": "select digits -n 3",
    "audit.csv": "audit digits -n 3",
    "upload.zip": "select digits -n 3 --format cvat",
    "tasks.json": "select digits -n 3 --format label-studio",
    "predictions.csv": "predict digits",
    "labels.csv": "labels digits",
    "history.csv": "labels digits --history",
    "embeddings.npz": f"embed IMAGES --backbone {BACKBONE} --size {SIZE}",
}


class OutputWriter:
    """Runs the command that writes one of `COMMANDS_BY_FILE_NAME`, under that name or as `file`."""

    def __init__(self, cli, image_directory):
        self._cli = cli
        self._image_directory = image_directory

    def write(self, name, file=None):
        self._cli(*self._list_arguments(name, file))

    def assert_refused(self, name, file=None, error_type=OutputExistsError):
        """Check that the command fails and changes no file, and return the path that it objects to."""
        expected_contents = read_directory_contents(".")
        error = get_cli_error(*self._list_arguments(name, file))
        assert isinstance(error, error_type)
        assert read_directory_contents(".") == expected_contents
        return Path(error.path)

    def _list_arguments(self, name, file):
        words = [self._image_directory if word == "IMAGES" else word for word in COMMANDS_BY_FILE_NAME[name].split()]
        return [*words, "--out", file or name]


@pytest.fixture
def writer(cli, image_project, digits):
    return OutputWriter(cli, digits[1])


@pytest.mark.parametrize("name", COMMANDS_BY_FILE_NAME)
def test_only_an_unedited_output_is_overwritten(writer, name, monkeypatch, tmp_path):
    writer.write(name)
    content = Path(name).read_bytes()
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "another user's"))
    writer.write(name)
    if name not in ("batch.csv", "audit.csv"):  # An unedited batch is recognised by its header.
        shutil.copy(name, f"copy-{name}")
        writer.assert_refused(name, f"copy-{name}")
    Path(name).write_bytes(content + b"A note\n")
    writer.assert_refused(name)
    Path(name).rename(f"renamed-{name}")
    writer.assert_refused(name, f"renamed-{name}")


@pytest.mark.parametrize(
    ("name", "side_file"),
    [("upload.zip", "upload-labels.json"), ("tasks.json", "tasks-config.xml"), ("tasks.json", "tasks-images")],
)
def test_unrelated_file_at_the_path_of_a_side_file_is_kept(writer, name, side_file):
    Path(side_file).write_text("unrelated")
    assert side_file in writer.assert_refused(name, error_type=OutputError).parts


def test_edited_image_of_a_batch_is_kept(writer):
    writer.write("tasks.json")
    image_file = next(Path("tasks-images").iterdir())
    image_file.write_text("retouched")
    assert writer.assert_refused("tasks.json").name == image_file.name


def test_zip_and_table_of_the_pool_images_are_kept(writer, digits):
    shutil.make_archive("photos", "zip", digits[1])
    writer.assert_refused("upload.zip", "photos.zip")
    writer.write("predictions.csv", "list.csv")
    for table in ("path\n0001.png\n", "id,label\n0001.png,\n"):
        Path("list.csv").write_text(table)
        writer.assert_refused("predictions.csv", "list.csv")


@pytest.mark.parametrize("note", [{"note": "blurred"}, {"path": "ask Ann"}, {"": "?"}, {"time": "night"}])
def test_batch_with_notes_is_kept_after_its_labels_are_imported(writer, cli, note):
    writer.write("batch.csv")
    rows = [row | {"label": "one"} for row in read_rows("batch.csv")]
    write_rows("batch.csv", [row | note for row in rows])
    cli("import", "digits", "batch.csv")
    writer.assert_refused("batch.csv")
    write_rows("batch.csv", [row | {"author": "Ann", "note": ""} for row in rows])
    writer.write("batch.csv")
    assert not any(row["label"] for row in read_rows("batch.csv"))


def test_corrected_prediction_is_kept_until_it_is_imported(writer, cli):
    writer.write("predictions.csv")
    first_row, *other_rows = read_rows("predictions.csv")
    first_row["label"] = "two" if first_row["label"] == "one" else "one"
    write_rows("predictions.csv", [first_row, *other_rows])
    writer.assert_refused("predictions.csv")
    write_rows("predictions.csv", [first_row | {"labelled_by": "person"}])
    writer.assert_refused("predictions.csv")
    cli("import", "digits", "predictions.csv")
    writer.write("predictions.csv")
    assert read_rows("predictions.csv")[0]["label"] == first_row["label"]


def test_labels_file_that_restores_an_earlier_label_is_kept(writer, image_project):
    for label in ("one", "two"):
        image_project.add_labels({"0001.png": label})
    writer.write("labels.csv")
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace(",two,", ",one,"))
    writer.assert_refused("labels.csv")


def test_imported_batch_from_another_directory_is_overwritten(writer, cli):
    writer.write("batch.csv", "elsewhere/batch.csv")
    write_rows("batch.csv", [row | {"label": "one"} for row in read_rows("elsewhere/batch.csv")])
    cli("import", "digits", "batch.csv")
    writer.write("batch.csv")
    assert not any(row["label"] for row in read_rows("batch.csv"))


def test_edited_simulation_table_is_kept(cli, blobs):
    arguments = ["simulate", "--source", blobs[0], "--target", blobs[1], "--strategy", "default", "--seeds", 1]
    arguments += ["--rounds", 1, "--tsne", "none", "--out", "results"]
    cli(*arguments)
    Path("results/table.md").write_text("A comment")
    error = get_cli_error(*arguments)
    assert isinstance(error, OutputExistsError)
    assert Path(error.path).name == "table.md"


def test_long_class_names_are_shortened_for_cvat_and_restored_on_import(writer, image_project):
    long_names = ["a" * 70 + suffix for suffix in "12"]
    image_project.add_class(*long_names)
    writer.write("upload.zip")
    cvat_names = [label["name"] for label in json.loads(Path("upload-labels.json").read_text())]
    with zipfile.ZipFile("upload.zip") as archive:
        file_names = archive.namelist()
    assert max(map(len, cvat_names + file_names)) <= 64
    assert len(set(cvat_names)) == 12
    image_element = f'<image name="{file_names[0]}"><tag label="{cvat_names[-1]}"/></image>'
    Path("annotations.xml").write_text(f"<annotations>{image_element}</annotations>")
    image_project.import_labels("annotations.xml")
    assert [record.label for record in Project.open("digits").labels()] == long_names[1:]
