"""Pretrained encoders give timm's embeddings, in every runtime and on every device."""

import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import timm
import torch
from support.encoders import record_batch_sizes, write_image_files
from support.helpers import BACKBONE, make_image

from acclimate import Project
from acclimate.encoders import openvino_runtime
from acclimate.encoders.device import Device
from acclimate.encoders.loading import load_encoder
from acclimate.encoders.pipeline import embed_files
from acclimate.encoders.pooling import DroppedPatchPooling, LayerPooling
from acclimate.encoders.runtime import TorchRuntime
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import EmbeddingMismatchError
from acclimate.errors.encoders import UnknownBackboneError
from acclimate.images.types import ImageFile
from acclimate.project.pool.zero_shot import predict_zero_shot_labels


@pytest.mark.parametrize(("name", "model_args"), [(BACKBONE, {}), (DEFAULT_BACKBONE, {"img_size": 224})])
def test_crop_and_last_pooling_match_timm(tmp_path, name, model_args):
    images = [make_image(0, (333, 250)), make_image(1, (100, 171))]
    files = [ImageFile(tmp_path / "landscape.png"), ImageFile(tmp_path / "portrait.png")]
    for image, file in zip(images, files, strict=True):
        image.save(file.path)
    network = timm.create_model(name, pretrained=True, num_classes=0, **model_args).eval()
    data_config = timm.data.resolve_model_data_config(network) | {"input_size": (3, 224, 224)}
    transform = timm.data.create_transform(**data_config)
    with torch.no_grad():
        expected = network(torch.stack([transform(image) for image in images]))
    encoder = load_encoder(EncoderSpec(name, resize="crop", pooling="last"))
    np.testing.assert_allclose(embed_files(files, encoder, use_cache=False).embeddings, expected, atol=1e-3)


def test_default_encoder_drops_patches_only_if_spec_records_it():
    default_encoder = load_encoder()
    released_encoder = load_encoder(EncoderSpec(drops_patches=True))
    assert type(default_encoder.network) is LayerPooling
    assert type(released_encoder.network) is DroppedPatchPooling
    assert (default_encoder.config.drops_patches, released_encoder.config.drops_patches) == (False, True)
    assert default_encoder.cache_key != released_encoder.cache_key


def test_layers_pooling_requires_vision_transformer():
    with pytest.raises(InvalidArgumentError) as raised:
        load_encoder(EncoderSpec(BACKBONE, pooling="layers"))
    assert raised.value.parameter == "pooling"


@pytest.mark.parametrize("name", ["resnet18", f"timm/{BACKBONE}"])
def test_load_encoder_resolves_tagged_name(name):
    assert load_encoder(EncoderSpec(name)).spec.backbone == BACKBONE


@pytest.mark.parametrize("name", ["resnet18.nothing", "resnte18", "../x", ""])
def test_load_encoder_rejects_unknown_name(name):
    with pytest.raises(UnknownBackboneError) as raised:
        load_encoder(EncoderSpec(name))
    assert raised.value.value == name


def test_embeddings_without_stored_pooling_keep_last_pooling(cli, digits, tmp_path):
    target = tmp_path / "target"
    target.mkdir()
    write_image_files(target, 4)
    cli("embed", digits[0], "--out", "old.npz", "--size", 28, "--pooling", "last")
    arrays = dict(np.load("old.npz"))
    arrays["embedding"] = json.dumps({"backbone": DEFAULT_BACKBONE, "size": 28, "resize": "whole", "weights": None})
    np.savez("old.npz", **arrays)
    project = Project.create("project", "old.npz", target, size=28)
    assert np.load("project/target.npy").shape == (4, 384)

    cli("embed", target, "--out", "new.npz", "--size", 28)
    assert np.load("new.npz")["x"].shape == (4, 1920)
    with pytest.raises(EmbeddingMismatchError) as raised:
        project.add("new.npz")
    assert (raised.value.expected.pooling, raised.value.actual.pooling) == ("last", "layers")


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is installed only on x86.")
@pytest.mark.parametrize(("name", "tolerance"), [(BACKBONE, 1e-3), (DEFAULT_BACKBONE, 1e-5)])
def test_openvino_matches_pytorch_and_converts_once(tmp_path, monkeypatch, name, tolerance):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Device, "detect", lambda: Device("cpu", has_bfloat16=True))  # Embedding must not use it.
    monkeypatch.setattr(Device, "get_inference_batch_size", lambda *_: 8)
    batch_sizes = record_batch_sizes(monkeypatch)
    files = write_image_files(tmp_path, 11)
    encoder = load_encoder(EncoderSpec(name, 56))
    expected = embed_files(files, encoder, use_cache=False).embeddings
    batch_sizes.clear()

    monkeypatch.setattr(openvino_runtime, "MIN_PIXEL_COUNT", 0)
    first = embed_files(files[:9], encoder).embeddings
    second = embed_files(files[9:], load_encoder(encoder.spec)).embeddings
    np.testing.assert_allclose(np.concatenate([first, second]), expected, atol=tolerance)
    assert batch_sizes == [1]  # PyTorch embeds only the probe image that checks the conversion.
    assert not [module for module in sys.modules if module.startswith("openvino_telemetry")]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
@pytest.mark.parametrize("name", [BACKBONE, DEFAULT_BACKBONE])
def test_gpu_matches_cpu(monkeypatch, name):
    images = [np.asarray(make_image(seed, (224, 224))) for seed in range(5)]
    gpu_runtime = TorchRuntime(load_encoder(EncoderSpec(name)))
    assert gpu_runtime.device.name == "cuda"
    monkeypatch.setattr(Device, "detect", lambda: Device("cpu", has_bfloat16=False))
    expected = TorchRuntime(load_encoder(EncoderSpec(name))).embed_images(images)
    np.testing.assert_allclose(gpu_runtime.embed_images(images), expected, atol=1e-4)


@pytest.mark.parametrize("class_names", [["Cardigan", "cardigan", "cat"], ["f", "f'", "cat"]])
def test_class_names_with_equal_tokens_give_no_zero_shot_labels(tmp_path, class_names):
    # The file does not exist, so an attempt to embed it would raise an error.
    assert predict_zero_shot_labels([ImageFile(tmp_path / "missing.png")], ["digest"], class_names) is None
