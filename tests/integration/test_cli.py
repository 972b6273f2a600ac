"""The commands, run in this process, and their equivalents in Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.cli import get_cli_error
from support.helpers import BACKBONE, SIZE, label_audit, read_directory_contents, read_rows, write_rows

import acclimate
from acclimate import Project
from acclimate.demo import run
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import (
    EmbeddingMismatchError,
    EmbeddingsRequiredError,
    EmptyDatasetError,
    InputNotFoundError,
    InvalidValueError,
    NoClassesError,
    NoReadableImagesError,
    TooFewClassesError,
)
from acclimate.errors.encoders import UnknownBackboneError
from acclimate.errors.evaluation import AuditRequiredError
from acclimate.errors.labelling import NoImagesError
from acclimate.errors.methods import UnknownMethodError
from acclimate.errors.outputs import OutputError, OutputExistsError
from acclimate.errors.project import NotAProjectError, UnknownClassError, UnknownIdError
from acclimate.errors.simulation import DomainNotFoundError

BACKBONE_OPTIONS = ("--backbone", BACKBONE, "--size", SIZE)

# Each command, with the type of its error and the text that names the offending input.
INVALID_COMMANDS = [
    ("init new --source nowhere --target target.npz", InputNotFoundError, "nowhere"),
    ("init new --source source.npz --target empty", EmptyDatasetError, "empty"),
    ("init new --source one-class.npz --target target.npz", TooFewClassesError, "one-class.npz"),
    ("init new --source narrow.npz --target target.npz", NoClassesError, "narrow.npz"),
    ("init new --source source.npz --target narrow.npz", EmbeddingMismatchError, "narrow.npz"),
    ("init new --source source.npz --target nan.npz", InvalidValueError, "nan.npz"),
    ("init new --source source.npz --target target.npz --backbone resnet0", UnknownBackboneError, "resnet0"),
    ("init new --source source.npz --target target.npz --size big", InvalidArgumentError, "big"),
    (f"init new --source source.npz --target junk --backbone {BACKBONE}", NoReadableImagesError, "junk"),
    ("init project --source source.npz --target target.npz", OutputExistsError, "project"),
    ("import project unknown-id.csv", UnknownIdError, "unknown-id.csv, line 3"),
    ("import project unknown-class.csv", UnknownClassError, "'bee'"),
    ("select project -n 0 --out b.csv", InvalidArgumentError, "0"),
    ("select project -n 1 -n 2 --out b.csv", InvalidArgumentError, "-n"),
    ("select project --strategy best --out b.csv", UnknownMethodError, "best"),
    ("select project --format cvat --out b.zip", acclimate.AcclimateError, "project"),
    ("select project --out project/project.sqlite", OutputError, "project.sqlite"),
    ("select project --out source.npz", OutputExistsError, "source.npz"),
    ("classes project --add elk --unmerge ant", InvalidArgumentError, "--unmerge"),
    ("train project --learner best", UnknownMethodError, "best"),
    ("estimate project", AuditRequiredError, "audit"),
    ("predict project narrow.npz --out p.csv", EmbeddingMismatchError, "narrow.npz"),
    ("predict project junk --out p.csv", EmbeddingsRequiredError, "junk"),
    ("label project --no-browser", NoImagesError, "project"),
    ("status empty", NotAProjectError, "empty"),
    ("status project --error-rate 5", InvalidArgumentError, "5.0"),
    ("embed junk --out embeddings.csv", OutputError, "embeddings.csv"),
    ("simulate --source source.npz --target target.npz --budget 0.05 --out o", InvalidArgumentError, "0.05"),
    ("simulate --source source.npz --target target.npz --end-to-end --out o", acclimate.AcclimateError, "images"),
    ("simulate --preset office-31 --data empty --out o", DomainNotFoundError, "amazon"),
]


def test_labelling_rounds_through_csv_files(cli, digits):
    printed, handwritten, true_labels = digits
    cli("init", "p", "--source", printed, "--target", handwritten, *BACKBONE_OPTIONS)
    for _ in range(2):
        cli("select", "p", "-n", 10, "--out", "batch.csv")
        rows = read_rows("batch.csv")
        assert [(row["path"], row["label"]) for row in rows] == [(str(handwritten / row["id"]), "") for row in rows]
        write_rows("batch.csv", [row | {"label": true_labels[row["id"]]} for row in rows])
        assert isinstance(get_cli_error("select", "p", "--out", "batch.csv"), OutputExistsError)
        assert isinstance(get_cli_error("predict", "p", "--out", "batch.csv"), OutputExistsError)
        assert cli("import", "p", "batch.csv").startswith("10 added")
        cli("train", "p")
        cli("predict", "p", "--out", "predictions.csv")
    status = json.loads(cli("status", "p", "--json"))
    assert (status["labelled"], status["pool"], len(status["classes"])) == (20, 60, 10)
    labelled_rows = [row for row in read_rows("predictions.csv") if row["labelled_by"] == "person"]
    assert len(labelled_rows) == 20
    assert all(row["label"] == true_labels[row["id"]] for row in labelled_rows)


def test_embed_omits_unreadable_files_and_its_output_starts_a_project(cli, digits):
    printed, handwritten, _ = digits
    shutil.copytree(printed, "printed")
    Path("printed/one/broken.png").write_bytes(b"\x89PNG")
    cli("embed", "printed", "--out", "source.npz", *BACKBONE_OPTIONS)
    source = acclimate.embed("printed", BACKBONE, SIZE)
    assert source.x.shape == (100, 512)
    assert [item_id.split("/")[0] for item_id in source.ids] == source.y.tolist()
    with np.load("source.npz") as arrays:
        for name in ("x", "ids", "y"):
            np.testing.assert_array_equal(arrays[name], getattr(source, name))

    target = acclimate.embed(handwritten, BACKBONE, SIZE)
    assert target.y is None
    target.save("target.npz")
    cli("init", "from-npz", "--source", "source.npz", "--target", "target.npz")
    summary = cli("init", "from-images", "--source", "printed", "--target", handwritten, *BACKBONE_OPTIONS)
    assert "one/broken.png" in summary
    predictions = Project.open("from-npz").predict()
    assert predictions == Project.open("from-images").predict()
    assert predictions == Project.open("from-npz").predict(handwritten)

    cli("embed", handwritten, "--out", "cropped.npz", "--resize", "crop", *BACKBONE_OPTIONS)
    error = get_cli_error("predict", "from-npz", "cropped.npz", "--out", "p.csv")
    assert isinstance(error, EmbeddingMismatchError)
    assert "resize" in error.message


def test_classes_skip_and_labels_commands_round_trip(cli, project):
    cli("classes", "project", "--add", "elk")
    cli("classes", "project", "--rename", "elk", "=moose")
    assert "ant" not in cli("classes", "project", "--merge", "ant", "bee")
    project.add_labels({"item-1": "cat"})
    project.add_labels({"item-1": "=moose"})
    cli("skip", "project", "item-2")
    cli("labels", "project", "--out", "labels.csv")
    labels = [(row["id"], row["label"]) for row in read_rows("labels.csv")]
    assert labels == [("item-1", "'=moose"), ("item-2", "(skip)")]
    assert "2 unchanged" in cli("import", "project", "labels.csv")
    cli("labels", "project", "--history", "--out", "history.csv")
    assert read_rows("history.csv")[0]["answer"] == "cat"


def test_project_writes_the_same_files_as_the_commands(cli, project, blobs):
    label_audit(project, blobs[2])
    writers_by_command = {
        "select -n 5": lambda file: project.write_batch(file, 5),
        "audit -n 5": lambda file: project.write_audit(file, 5),
        "labels": project.write_labels,
        "predict --probabilities": lambda file: project.write_predictions(file, probabilities=True),
        "mistakes": project.write_mistakes,
    }
    for command, write_file in writers_by_command.items():
        name, *options = command.split()
        write_file(f"python-{name}.csv")
        cli(name, "project", *options, "--out", f"command-{name}.csv")
        assert read_rows(f"python-{name}.csv")
        assert read_rows(f"python-{name}.csv") == read_rows(f"command-{name}.csv")


def test_results_print_as_text_and_keep_their_json_fields(cli, project, blobs):
    status = json.loads(cli("status", "project", "--json"))
    assert list(status)[-3:] == ["estimate", "no_estimate", "advice"]
    assert status["no_estimate"] == project.status().no_estimate
    assert status["advice"] == {"action": "label", "reason": project.status().advice.reason}
    assert "ant (50)" in str(project.summary())

    label_audit(project, blobs[2])
    estimate = project.estimate()
    assert json.loads(cli("estimate", "project", "--json"))["accuracy"] == estimate.accuracy
    status = project.status()
    for result in (estimate, status, status.estimate):
        assert f"{estimate.accuracy:.1%}" in str(result)
        assert "acclimate" not in str(result)


def test_remedy_is_a_command_in_the_shell_and_a_call_in_python(cli, project):
    assert cli("estimate", "project", fails=True).endswith("acclimate audit project -n 100 --out audit.csv")
    assert "--small" in cli("export", "project", "model", "--minutes", 1, fails=True)
    with pytest.raises(InvalidArgumentError, match="small=True"):
        project.export("model", minutes=1)


def test_invalid_input_gives_one_line_and_changes_nothing(cli, project, tmp_path, subtests):
    Path("empty").mkdir()
    Path("junk").mkdir()
    Path("junk/a.jpg").write_text("junk")
    np.savez("one-class.npz", x=np.ones((2, 16)), y=["ant", "ant"])
    np.savez("narrow.npz", x=np.ones((2, 3)))
    np.savez("nan.npz", x=np.full((2, 16), np.nan))
    Path("unknown-id.csv").write_text("id,label\nitem-1,ant\nitem-x,ant\n")
    Path("unknown-class.csv").write_text("id,label\nitem-1,bea\n")
    expected_contents = read_directory_contents(tmp_path)
    for command, error_type, offending_input in INVALID_COMMANDS:
        with subtests.test(command):
            error = get_cli_error(*command.split())
            assert isinstance(error, error_type)
            assert offending_input in error.message
            assert read_directory_contents(tmp_path) == expected_contents


def test_demo_improves_accuracy_and_leaves_a_project(cli, monkeypatch):
    monkeypatch.setattr(run, "IMAGE_SIZE", 56)
    monkeypatch.setattr(run, "HANDWRITTEN_COUNT", 150)
    monkeypatch.setattr(run, "PRINTED_COUNT_PER_FONT", 1)
    monkeypatch.setattr(run, "ROUND_COUNT", 2)
    monkeypatch.setattr(run, "RANDOM_RUN_COUNT", 1)
    table_rows = [line.split() for line in cli("demo").splitlines() if line.endswith("%")]
    accuracies = [float(row[2].removesuffix("%")) for row in table_rows]
    assert len(accuracies) == 3
    assert accuracies[-1] > accuracies[0] + 10
    assert Project.open("acclimate-demo/project").status().labelled == 36
