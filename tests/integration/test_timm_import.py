"""A timm classifier with a config.json gives the logits that timm gives."""

import json
from dataclasses import asdict
from importlib.util import find_spec

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from support.exports import QUICK_TUNING, load_onnx_example, open_onnx, use_float32
from support.helpers import make_image
from support.imported_models import CLASSES

from acclimate import AcclimateError, Project
from acclimate.encoders import openvino_runtime
from acclimate.encoders.loading import load_encoder
from acclimate.errors.encoders import ArchitectureError, InvalidWeightsError
from acclimate.inference.export_files import read_export
from acclimate.model_import.loading import load_starting_model
from acclimate.model_import.preprocessing import NORMALISATION, RESIZE
from acclimate.prediction.dataset_classifier import DatasetClassifier

RESNET = "test_resnet"
VIT = "test_vit"
GREYSCALE = {"input_size": [1, 32, 96], "mean": [0.4], "std": [0.3], "crop_mode": "border", "crop_pct": 0.9}


@pytest.fixture(autouse=True)
def configure_torch(monkeypatch, tmp_path):
    use_float32(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for seed, size in enumerate([(190, 47), (51, 133), (64, 64), (21, 30), (901, 700)]):
        make_image(seed, size).save(directory / f"{seed}.jpg")
    return directory


def save_model(directory, architecture=RESNET, pretrained_cfg=(), top_level=(), **model_args):
    """Save random weights and a config.json, in which `pretrained_cfg` and `top_level` override the defaults."""
    torch.manual_seed(0)
    pretrained_cfg = {"input_size": [3, 48, 48], "fixed_input_size": architecture == VIT} | dict(pretrained_cfg)
    channel_count, *size = pretrained_cfg["input_size"]
    shape_args = {"in_chans": channel_count, "img_size": size if pretrained_cfg["fixed_input_size"] else None}
    network = timm.create_model(architecture, num_classes=3, **shape_args | model_args).requires_grad_(False)
    for parameter in network.parameters():  # Some start at zero, which would disable whole blocks.
        parameter += 0.1 * torch.randn_like(parameter)
    directory.mkdir()
    save_file(network.state_dict(), directory / "model.safetensors")
    config = {
        "architecture": architecture,
        "num_classes": 3,
        "label_names": CLASSES,
        "model_args": model_args,
        "pretrained_cfg": pretrained_cfg,
    }
    (directory / "config.json").write_text(json.dumps(config | dict(top_level)))
    return directory


def load_with_timm(model_directory, image_directory, **overrides):
    """Return timm's network, and the images after its evaluation transform with `overrides`."""
    network = timm.create_model(f"local-dir:{model_directory}", pretrained=True).eval().requires_grad_(False)
    config = timm.data.resolve_model_data_config(network) | overrides
    transform = timm.data.create_transform(**config)
    mode = "L" if config["input_size"][0] == 1 else "RGB"
    return network, torch.stack(
        [transform(Image.open(path).convert(mode)) for path in sorted(image_directory.iterdir())]
    )


def compute_timm_logits(model_directory, image_directory, **overrides):
    network, inputs = load_with_timm(model_directory, image_directory, **overrides)
    return network(inputs).numpy()


def assert_logits(model, image_directory, expected):
    embeddings = DatasetClassifier.from_model(model).read_and_embed(image_directory, None).embeddings
    np.testing.assert_allclose(model.head.logits(embeddings), expected, rtol=1e-4, atol=1e-4)


def assert_imported_logits(model_directory, image_directory, expected, classes=None, backbone=None):
    """Import the model, compare its logits with `expected`, and return its preprocessing and the assumed parts."""
    with load_starting_model(model_directory, classes, backbone, None, None) as imported:
        assert imported.model.classes == CLASSES
        assert_logits(imported.model, image_directory, expected)
        return imported.model.load_encoder().preprocessing, imported.assumed_parts


@pytest.mark.parametrize(
    "case",
    [
        {"act_layer": "silu", "global_pool": "catavgmax", "top_level": {"global_pool": "catavgmax"}},
        {"pretrained_cfg": {"mean": [0.5], "std": [0.2], "interpolation": "nearest"}},
        {"pretrained_cfg": GREYSCALE},
        {"architecture": "resnetv2_18"},
        {"architecture": "dla46_c", "pretrained_cfg": {"input_size": [3, 64, 64]}},
        {"architecture": "dpn48b"},
        {"pretrained_cfg": GREYSCALE | {"crop_mode": "center"}, "in_chans": 1},
        {"architecture": VIT, "pretrained_cfg": {"input_size": [3, 32, 80]}, "global_pool": "avg"},
        {"architecture": VIT, "pretrained_cfg": {"fixed_input_size": False}, "dynamic_img_size": True, "img_size": 96},
        {  # It has two heads, whose logits are averaged.
            "architecture": "deit_tiny_distilled_patch16_224",
            "pretrained_cfg": {"fixed_input_size": True},
            "depth": 1,
            "embed_dim": 12,
        },
        *(
            {"pretrained_cfg": {"crop_mode": mode, "crop_pct": crop_fraction, "input_size": [3, *size]}}
            for mode in ("center", "squash", "border")
            for crop_fraction, size in [(0.8, (45, 45)), (1.15, (48, 48)), (1.0, (33, 70)), (1.3, (71, 40))]
        ),
    ],
    ids=str,
)
def test_logits_and_manual_example_inputs_match_timm(tmp_path, image_directory, case):
    model_directory = save_model(tmp_path / "model", **case)
    network, inputs = load_with_timm(model_directory, image_directory)
    preprocessing, _ = assert_imported_logits(model_directory, image_directory, network(inputs).numpy())
    description = asdict(preprocessing) | {"size": preprocessing.shape[:2]}
    prepare = load_onnx_example()["prepare"]
    example_inputs = [prepare(path, description) for path in sorted(image_directory.iterdir())]
    np.testing.assert_allclose(example_inputs, inputs, atol=1e-5)


def test_cache_distinguishes_models_that_differ_only_in_their_config(tmp_path, image_directory):
    cases = [{}, {"act_layer": "silu"}, {"global_pool": "max"}, {"pretrained_cfg": {"crop_pct": 0.5}}]
    for index, case in enumerate(cases):
        model_directory = save_model(tmp_path / str(index), **case)
        assert_imported_logits(model_directory, image_directory, compute_timm_logits(model_directory, image_directory))


def test_single_level_config_is_read_with_each_kind_of_class_list(tmp_path, image_directory):
    model_directory = save_model(tmp_path / "model")
    config = {"architecture": RESNET, "num_classes": 3, "input_size": [3, 40, 40], "mean": [0.1] * 3}
    (model_directory / "config.json").write_text(json.dumps(config))
    expected = compute_timm_logits(model_directory, image_directory)
    for class_list in [
        {"labels": CLASSES},
        {"id2label": {"2": "bee", "0": "cat", "1": "ant"}},
        {"class_to_idx": {"ant": 1, "bee": 2, "cat": 0}},
    ]:
        (model_directory / "config.json").write_text(json.dumps(config | class_list))
        assert_imported_logits(model_directory, image_directory, expected)


def test_size_and_channels_are_inferred_without_a_config(tmp_path, image_directory):
    model_directory = save_model(tmp_path / "model", VIT, {"input_size": [1, 64, 64], "mean": [0.5], "std": [0.5]})
    expected = compute_timm_logits(model_directory, image_directory, crop_mode="squash", crop_pct=1.0)
    (model_directory / "config.json").unlink()
    preprocessing, assumed_parts = assert_imported_logits(model_directory, image_directory, expected, CLASSES, VIT)
    assert preprocessing.shape == (64, 64, 1)
    assert preprocessing.resize == "whole"
    assert assumed_parts == [RESIZE, NORMALISATION]

    project = Project.create(tmp_path / "project", None, image_directory, VIT, model=model_directory, classes=CLASSES)
    *_, assumption, unchecked_warning = project.snapshot().config.model_notes
    assert RESIZE in assumption
    assert "config.json" in unchecked_warning


@pytest.mark.parametrize(
    ("top_level", "setting"),
    [
        *(
            ({"model_args": {name: "other.pt"}}, name)
            for name in ("pretrained", "pretrained_cfg_overlay", "checkpoint_path", "cache_dir", "colour")
        ),
        ({"pretrained_cfg": {"crop_mode": "corner"}}, "crop_mode"),
        ({"architecture": "local-dir:other"}, "architecture"),
        ({"model_args": {"act_layer": "os.system"}}, "act_layer"),
        ({"model_args": {"global_pool": ""}}, "global_pool"),
        ({"global_pool": "max"}, "global_pool"),
        ({"label_names": {"0": "cat", "1": "ant", "3": "bee"}}, "label_names"),
    ],
    ids=str,
)
def test_unsupported_setting_is_rejected_by_name(tmp_path, image_directory, top_level, setting):
    model_directory = save_model(tmp_path / "model", top_level=top_level)
    with pytest.raises(AcclimateError) as raised:
        Project.create(tmp_path / "project", target=image_directory, model=model_directory)
    message = str(raised.value)
    assert setting in message.replace(str(tmp_path), "")
    assert str(model_directory) in message
    assert "\n" not in message
    assert not (tmp_path / "project").exists()


def test_error_quotes_only_the_model_args_of_the_user(tmp_path, image_directory):
    model_args = {"global_pool": ""}
    model_directory = save_model(tmp_path / "model", VIT, {"input_size": [1, 48, 48]}, {"model_args": model_args})
    with pytest.raises(ArchitectureError) as raised:
        Project.create(tmp_path / "project", target=image_directory, model=model_directory)
    assert str(model_args) in str(raised.value)


def test_backbone_file_cannot_name_another_file_to_load(tmp_path):
    metadata = {
        "name": RESNET,
        "model_args": {"checkpoint_path": "other.pt"},
        "size": 32,
        "resize": "whole",
        "crop_share": 1,
        "interpolation": "bicubic",
        "mean": [0],
        "std": [1],
    }
    save_file({}, tmp_path / "backbone.safetensors", {"network": json.dumps(metadata)})
    with pytest.raises(InvalidWeightsError, match="checkpoint_path"):
        load_encoder(file=tmp_path / "backbone.safetensors")


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is installed only on x86.")
def test_greyscale_non_square_model_runs_in_openvino(tmp_path, image_directory, monkeypatch):
    batch_sizes = []
    embed_images = openvino_runtime.OpenVinoRuntime.embed_images

    def record_batch_size(runtime, images):
        batch_sizes.append(len(images))
        return embed_images(runtime, images)

    monkeypatch.setattr(openvino_runtime, "MIN_PIXEL_COUNT", 0)
    monkeypatch.setattr(openvino_runtime.OpenVinoRuntime, "embed_images", record_batch_size)
    model_directory = save_model(tmp_path / "model", pretrained_cfg=GREYSCALE, act_layer="silu")
    assert_imported_logits(model_directory, image_directory, compute_timm_logits(model_directory, image_directory))
    assert batch_sizes == [1, 5]


def test_greyscale_non_square_model_is_exported_reimported_and_tuned(tmp_path, image_directory):
    model_directory = save_model(tmp_path / "model", pretrained_cfg=GREYSCALE, act_layer="silu")
    Project.create(tmp_path / "project", target=image_directory, model=model_directory).export(tmp_path / "export")
    model = read_export(tmp_path / "export")
    network, inputs = load_with_timm(model_directory, image_directory)
    embeddings = network.forward_head(network.forward_features(inputs), pre_logits=True).numpy()
    expected = model.head.logits(embeddings)
    assert_logits(model, image_directory, expected)
    (logits,) = open_onnx(tmp_path / "export/model.onnx").run(None, {"input": inputs.numpy()})
    np.testing.assert_allclose(logits, expected, atol=1e-3)
    labels = load_onnx_example()["classify"](tmp_path / "export", sorted(image_directory.iterdir()))
    assert labels == [CLASSES[label] for label in expected.argmax(1)]

    next_project = Project.create(tmp_path / "next", target=image_directory, model=tmp_path / "export")
    np.testing.assert_allclose(next_project.snapshot().task.pool, embeddings, rtol=1e-4, atol=1e-4)
    next_project.train("finetune", tuning=QUICK_TUNING)
    tuned_encoder = next_project.snapshot().feature_store.load_encoder()
    initial_encoder = model.load_encoder()
    assert tuned_encoder.spec.has_tuned_block
    assert tuned_encoder.config.model_args == initial_encoder.config.model_args
    assert tuned_encoder.preprocessing == initial_encoder.preprocessing


def test_low_source_accuracy_adds_a_warning_and_keeps_the_assumed_preprocessing(tmp_path, image_directory):
    model_directory = save_model(tmp_path / "model")
    (model_directory / "config.json").unlink()
    paths = sorted(image_directory.iterdir())
    with load_starting_model(model_directory, CLASSES, RESNET, 32, None) as imported:
        predictions = DatasetClassifier.from_model(imported.model).predict(paths)
        assumed_preprocessing = imported.model.load_encoder().preprocessing
    predicted_indices = np.array([CLASSES.index(row.label) for row in predictions])

    def create_project(name, label_indices):
        source = (paths, [CLASSES[index] for index in label_indices])
        return Project.create(tmp_path / name, source, paths, RESNET, size=32, model=model_directory, classes=CLASSES)

    accurate_state = create_project("accurate", predicted_indices).snapshot()
    inaccurate_state = create_project("inaccurate", (predicted_indices + 1) % 3).snapshot()
    assert len(inaccurate_state.config.model_notes) == len(accurate_state.config.model_notes) + 1
    assert inaccurate_state.feature_store.load_encoder().preprocessing == assumed_preprocessing
