"""A user's module is embedded, fine-tuned and exported, and changed weights never share a cache entry."""

import numpy as np
import pytest
import torch
from support.encoders import make_module_encoder, save_and_load
from support.exports import open_onnx
from support.helpers import BACKBONE, SIZE

import acclimate
from acclimate import Task, TuningSettings
from acclimate.encoders import cluster, openvino_runtime
from acclimate.encoders.device import Device
from acclimate.encoders.loading import load_encoder
from acclimate.encoders.pipeline import embed_files
from acclimate.encoders.spec import EncoderSpec
from acclimate.finetune.tune import fine_tune
from acclimate.images.types import ImageFile
from acclimate.inference.onnx_export import write_onnx

SOURCE_COUNT = 20


@pytest.fixture(autouse=True)
def cpu_and_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(Device, "detect", lambda: Device("cpu", has_bfloat16=False))
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def files(digits):
    """Ten printed zeros and ten printed ones, followed by six target images."""
    source, target, _ = digits
    paths = [*sorted(source.glob("zero/*")), *sorted(source.glob("one/*")), *sorted(target.iterdir())[:6]]
    return list(map(ImageFile, paths))


def tune_encoder(encoder, files, directory):
    """Return the embeddings before a short fine-tuning, and its result."""
    embeddings = embed_files(files, encoder).embeddings
    no_labels = np.zeros(0, np.int64)
    task = Task(embeddings[:SOURCE_COUNT], np.repeat([0, 1], 10), embeddings[SOURCE_COUNT:], no_labels, no_labels, 2)
    settings = TuningSettings(steps=2, learning_rates=(0.02, 1e-3))
    result = fine_tune(encoder, task, files, 0, settings, 0, directory / "checkpoint.safetensors")
    blocks = result.encoder.output_blocks
    assert not np.allclose(result.task.pool[:, blocks.frozen], result.task.pool[:, blocks.tuned], atol=1e-4)
    return embeddings, result


def test_module_is_embedded_tuned_and_exported(files, tmp_path):
    encoder = make_module_encoder()
    embeddings, result = tune_encoder(encoder, files, tmp_path)
    pixels = np.stack([encoder.preprocessing.load_pixels(file) for file in files], dtype=np.float32)
    inputs = ((pixels / 255 - 0.5) / 0.25).transpose(0, 3, 1, 2)
    with torch.no_grad():
        expected = encoder.network(torch.tensor(inputs).clone(memory_format=torch.contiguous_format))
    np.testing.assert_allclose(embeddings, expected, atol=1e-5)

    write_onnx(tmp_path / "model.onnx", result.model, result.encoder)
    (logits,) = open_onnx(tmp_path / "model.onnx").run(None, {"input": inputs[SOURCE_COUNT:]})
    np.testing.assert_allclose(logits, result.model.logits(result.task.pool), atol=1e-3)


@pytest.mark.parametrize("is_pretrained", [True, False])
def test_tuned_weights_use_no_cache_or_cluster_until_saved(files, tmp_path, monkeypatch, is_pretrained):
    if is_pretrained:
        encoder = load_encoder(EncoderSpec(BACKBONE, SIZE))
    else:
        encoder = save_and_load(make_module_encoder(), tmp_path / "initial.safetensors")
    embeddings, result = tune_encoder(encoder, files, tmp_path)
    np.testing.assert_allclose(embed_files(files, encoder, use_cache=False).embeddings, embeddings, atol=1e-4)

    pool_files = files[SOURCE_COUNT:]
    cache_entries = set((tmp_path / "cache").iterdir())
    monkeypatch.setattr(cluster, "find_spec", lambda name: True)  # Ray need not be installed.
    monkeypatch.setattr(cluster, "embed_on_cluster", None)
    with monkeypatch.context() as patch, acclimate.on_cluster("unused"):
        if not is_pretrained:  # Converting the small network is enough to show that no converted model is cached.
            patch.setattr(openvino_runtime, "MIN_PIXEL_COUNT", 0)
        np.testing.assert_allclose(embed_files(pool_files, result.encoder).embeddings, result.task.pool, atol=1e-2)
    assert set((tmp_path / "cache").iterdir()) == cache_entries

    saved_encoder = save_and_load(result.encoder, tmp_path / "tuned.safetensors")
    assert saved_encoder.cache_key not in (None, encoder.cache_key)
    np.testing.assert_allclose(embed_files(pool_files, saved_encoder).embeddings, result.task.pool, atol=1e-3)
