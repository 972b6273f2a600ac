"""Whole simulations: their files, their agreement with a project, resuming, presets and end-to-end training."""

import json
import shutil
from statistics import mean, stdev

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from support.exports import use_float32
from support.helpers import BACKBONE, SIZE, read_rows

import acclimate
from acclimate import Preprocessing, learners
from acclimate.core.decision_rules import ARGMAX
from acclimate.datasets.embedding import DatasetEmbedder
from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.loading import load_encoder
from acclimate.encoders.runtime import TorchRuntime
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors import InvalidArgumentError
from acclimate.finetune.paper import PaperRecipe
from acclimate.images.types import ImageFile
from acclimate.simulation import plots

SMALL_RUN = {"seeds": 1, "rounds": 2, "tsne": "none"}
CLASS_COLOURS = {"Drill": (200, 30, 30), "Alarm_Clock": (30, 30, 200)}
OFFICE_HOME_DOMAINS = ["Art", "Clipart", "Product", "Real World"]


@pytest.fixture
def without_plots(monkeypatch):
    """Skip the learning curves, which take longer to draw than a small simulation takes to run."""
    monkeypatch.setattr(plots, "draw_learning_curves", lambda rows, output: None)


@pytest.fixture
def narrow_backbone(monkeypatch):
    """Replace every backbone with a ResNet-18 of eight channels and random weights, which trains and saves quickly."""
    torch.manual_seed(0)
    arguments = {"channels": (8, 8, 8, 8)}
    network = timm.create_model("resnet18", num_classes=0, **arguments).eval()
    preprocessing = Preprocessing(SIZE, "crop", 0.875, "bilinear", (0.5, 0.5, 0.5), (0.25, 0.25, 0.25))
    encoder = Encoder.from_network(network, preprocessing, NetworkConfig("resnet18", arguments))
    monkeypatch.setattr(DatasetEmbedder, "encoder", encoder)


@pytest.fixture(scope="module")
def three_digit_domains(digits, tmp_path_factory):
    """A source and a labelled target directory with three classes."""
    printed_directory, handwritten_directory, true_labels = digits
    directory = tmp_path_factory.mktemp("three-digits")
    class_names = ("zero", "one", "seven")
    for class_name in class_names:
        shutil.copytree(printed_directory / class_name, directory / "source" / class_name)
        (directory / "target" / class_name).mkdir(parents=True)
    for item_id, label in true_labels.items():
        if label in class_names:
            shutil.copy(handwritten_directory / item_id, directory / "target" / label)
    return directory / "source", directory / "target"


def read_selected_ids(output_directory):
    """Return the batch of each round of the only run."""
    (log_file,) = (output_directory / "runs").glob("*.json")
    return [stored_round["picked"] for stored_round in json.loads(log_file.read_text())["rounds"]]


def interrupt_call(monkeypatch, owner, function_name, call_number):
    """Raise KeyboardInterrupt in one call of a function, and return the list that records every call's arguments."""
    original_function = getattr(owner, function_name)
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        if len(calls) == call_number:
            raise KeyboardInterrupt
        return original_function(*arguments)

    monkeypatch.setattr(owner, function_name, record_call)
    return calls


def write_benchmark(data_directory, domain_directories, list_files=None, path_prefix=""):
    """Write red and blue images in a benchmark's layout. Successive list files number the classes in opposite orders.

    Args:
        data_directory: The root of the benchmark.
        domain_directories: The directory of each domain, relative to the root.
        list_files: The list file of each domain, if the layout has them.
        path_prefix: The start of each path in a list file, where "{}" is the domain's directory.
    """
    rng = np.random.default_rng(0)
    class_names = list(CLASS_COLOURS)
    for domain_index, domain_directory in enumerate(domain_directories):
        lines = []
        for class_index, class_name in enumerate(class_names):
            class_directory = data_directory / domain_directory / class_name
            class_directory.mkdir(parents=True)
            for image_index in range(5):
                pixels = np.uint8(np.add(CLASS_COLOURS[class_name], rng.integers(20, size=(32, 32, 3))))
                Image.fromarray(pixels).save(class_directory / f"{image_index}.jpg")
                lines.append(f"{path_prefix.format(domain_directory)}{class_name}/{image_index}.jpg {class_index}\n")
        if list_files:
            list_file = data_directory / list_files[domain_index]
            list_file.parent.mkdir(exist_ok=True)
            list_file.write_text("".join(lines))
        class_names.reverse()


def test_simulate_command_writes_rows_tables_and_plots(cli, blobs, tmp_path):
    options = ["--rounds=2", "--seeds=2", "--budget=10%", "--out=out", "--strategy=sdm-ag", "--strategy=random"]
    output = cli("simulate", "--source", blobs[0], "--target", blobs[1], *options)
    rows = read_rows("out/results.csv")
    assert [(row["strategy"], row["learner"], row["seed"], row["round"], row["labels"]) for row in rows] == [
        (strategy, learner, str(seed), str(round_index), str(7 * round_index))
        for strategy, learner in [("sdm-ag", "dynamic-margin"), ("random", "linear")]
        for seed in range(2)
        for round_index in range(3)
    ]
    holdout_lines = output.partition("Held out")[2].splitlines()
    for title, strategy, round_text in [("sdm-ag", "sdm-ag", "2"), ("source only", "random", "0")]:
        matching_rows = [row for row in rows if row["strategy"] == strategy and row["round"] == round_text]
        accuracies = [100 * float(row["holdout_accuracy"]) for row in matching_rows]
        (line,) = [line for line in holdout_lines if line.startswith(f"| {title}")]
        assert f"{mean(accuracies):.1f} ± {stdev(accuracies):.1f}" in line
    assert "domain gap" in (tmp_path / "out/table.md").read_text(encoding="utf-8")
    assert sorted(path.name for path in tmp_path.glob("out/*.png")) == ["curves.png", "tsne-source-target-sdm-ag.png"]


@pytest.mark.usefixtures("without_plots")
@pytest.mark.parametrize("strategy", ["default", "badge"])
def test_simulation_selects_and_predicts_as_a_project_does(blobs, project, tmp_path, strategy):
    source, target, true_labels = blobs
    options = {"strategies": [strategy], "learner": "default", "budget": 10, "holdout": 0, **SMALL_RUN}
    last_row = acclimate.simulate(source, target, out=tmp_path / "out", **options).rows[-1]
    for selected_ids in read_selected_ids(tmp_path / "out")[:-1]:
        assert [item.id for item in project.select(5, strategy)] == selected_ids
        project.add_labels({item_id: true_labels[item_id] for item_id in selected_ids})
    assert last_row["pool_accuracy"] == mean(row.label == true_labels[row.id] for row in project.predict())
    assert last_row["holdout_accuracy"] is None


@pytest.mark.usefixtures("without_plots")
@pytest.mark.parametrize("strategy", ["default", "tqs", "aada", "adma", "las"])
def test_hidden_labels_do_not_affect_the_selection(blobs, tmp_path, strategy):
    source, target, _ = blobs
    options = {"strategies": [strategy], **SMALL_RUN}
    original_results = acclimate.simulate(source, target, out=tmp_path / "original", **options)
    batches = read_selected_ids(tmp_path / "original")
    with np.load(target) as archive:
        arrays = dict(archive)
    is_hidden = ~np.isin(arrays["ids"], np.concatenate(batches))
    arrays["y"][is_hidden] = np.random.default_rng(0).permutation(arrays["y"][is_hidden])
    np.savez(tmp_path / "shuffled.npz", **arrays)
    shuffled_results = acclimate.simulate(source, tmp_path / "shuffled.npz", out=tmp_path / "shuffled", **options)
    assert read_selected_ids(tmp_path / "shuffled") == batches
    assert shuffled_results.rows[-1]["holdout_accuracy"] < 0.5 < original_results.rows[-1]["holdout_accuracy"]


@pytest.mark.usefixtures("without_plots")
def test_interrupted_simulation_resumes_only_under_the_same_settings(blobs, tmp_path, monkeypatch):
    options = {"source": blobs[0], "target": blobs[1], "strategies": ["random", "badge"], **SMALL_RUN}
    expected_rows = acclimate.simulate(out=tmp_path / "uninterrupted", **options).rows
    training_calls = interrupt_call(monkeypatch, learners, "train_model", call_number=5)
    with pytest.raises(KeyboardInterrupt):
        acclimate.simulate(out=tmp_path / "out", **options)
    assert acclimate.simulate(out=tmp_path / "out", **options).rows == expected_rows
    assert len(training_calls) == len(expected_rows) + 1
    assert acclimate.simulate(out=tmp_path / "out", budget=30, **options).rows[-1]["labels"] == 30


@pytest.mark.usefixtures("without_plots")
@pytest.mark.parametrize(
    ("preset", "layout", "task_count"),
    [
        ("office-31", [["amazon/images", "dslr/images", "webcam/images"]], 6),
        ("office-home", [OFFICE_HOME_DOMAINS], 12),
        (
            "office-home",
            [OFFICE_HOME_DOMAINS, ["Art.txt", "Clipart.txt", "Product.txt", "Real_World.txt"], "/your/path/{}/"],
            12,
        ),
        (
            "office-home",
            [OFFICE_HOME_DOMAINS, [f"image_list/{name}.txt" for name in ("Ar", "Cl", "Pr", "Rw")], "{}/"],
            12,
        ),
        ("visda-2017", [["train", "validation"], ["train/image_list.txt", "validation/image_list.txt"]], 1),
    ],
)
def test_preset_reads_each_published_layout(tmp_path, preset, layout, task_count):
    write_benchmark(tmp_path / "data", *layout)
    options = SMALL_RUN | {"rounds": 1, "strategies": ["random"], "backbone": BACKBONE, "size": SIZE}
    rows = acclimate.simulate(preset=preset, data=tmp_path / "data", out=tmp_path / "out", **options).rows
    assert len({row["task"] for row in rows}) == task_count
    assert {row["holdout_accuracy"] for row in rows} == {1.0}


@pytest.mark.usefixtures("without_plots", "narrow_backbone")
@pytest.mark.parametrize("strategy", ["sdm-ag", "aada"])
def test_end_to_end_run_resumes_within_a_round(three_digit_domains, tmp_path, monkeypatch, strategy):
    options = SMALL_RUN | {"strategies": [strategy], "end_to_end": True, "epochs": 4}
    expected_rows = acclimate.simulate(*three_digit_domains, out=tmp_path / "uninterrupted", **options).rows
    epoch_calls = interrupt_call(monkeypatch, PaperRecipe, "_train_epoch", call_number=4)
    with pytest.raises(KeyboardInterrupt):
        acclimate.simulate(*three_digit_domains, out=tmp_path / "out", **options)
    assert acclimate.simulate(*three_digit_domains, out=tmp_path / "out", **options).rows == expected_rows
    image_counts_by_epoch = [(epoch, len(files)) for _, epoch, files, *_ in epoch_calls]
    assert image_counts_by_epoch == [(1, 30), (2, 31), (3, 32), (4, 32), (4, 32)]
    assert not list(tmp_path.glob("out/runs/*.safetensors"))


@pytest.mark.parametrize("learner", ["custom", "finetune"])
def test_end_to_end_rejects_learners_without_a_loss(blobs, tmp_path, monkeypatch, learner):
    monkeypatch.setitem(learners.LEARNERS.registered, "custom", learners.LEARNERS.resolve("linear"))
    with pytest.raises(InvalidArgumentError) as raised:
        acclimate.simulate(*blobs[:2], out=tmp_path, learner=learner, end_to_end=True)
    assert raised.value.parameter == "learner"
    assert raised.value.value == learner


def test_paper_recipe_trains_a_copy_and_returns_a_head_with_the_networks_logits(
    three_digit_domains, tmp_path, monkeypatch
):
    use_float32(monkeypatch, tmp_path)
    encoder = load_encoder(EncoderSpec(BACKBONE, SIZE, "crop"))
    files = [ImageFile(path) for path in sorted(three_digit_domains[0].glob("*/*"))]
    labels = np.repeat([0, 1, 2], 10)
    initial_weights = encoder.network.conv1.weight.detach().clone()
    recipe = PaperRecipe(encoder, 3, "sdm-release", 15, 0, tmp_path / "checkpoint.safetensors")
    model = recipe.train_until(10, files, labels, [])

    embeddings = TorchRuntime(recipe.encoder).embed_images([encoder.preprocessing.load_pixels(file) for file in files])
    network = recipe.trainer.network.eval()
    expected_logits = network.head(network.neck(torch.tensor(embeddings))).detach()
    np.testing.assert_allclose(model.logits(embeddings), expected_logits, atol=1e-3)
    assert not torch.equal(recipe.encoder.network.conv1.weight, initial_weights)
    assert torch.equal(encoder.network.conv1.weight, initial_weights)
    assert np.mean(ARGMAX.predict(model, embeddings).labels == labels) > 2 / 3  # Chance level is 1 / 3.
