import json

import pytest
import torch
from safetensors import safe_open
from support.encoders import TRANSFORMER_DIM, make_input_batch, make_transformer_encoder, save_and_load

from acclimate.encoders.loading import load_encoder, save_encoder
from acclimate.encoders.variants import combine_encoders, create_small_encoder, create_tunable_encoder
from acclimate.errors.encoders import InvalidWeightsError

FROZEN_DIM = 5 * TRANSFORMER_DIM


@pytest.fixture(scope="module")
def tuned_encoder():
    encoder = make_transformer_encoder(32)
    return combine_encoders(encoder, create_tunable_encoder(encoder, 16), FROZEN_DIM)


@pytest.mark.parametrize("drops_patches", [False, True])
def test_round_trip_keeps_pooling(tmp_path, drops_patches):
    encoder = make_transformer_encoder(32, drops_patches)
    loaded = save_and_load(encoder, tmp_path / "a.safetensors")
    assert (loaded.spec.pooling, loaded.spec.drops_patches) == ("layers", drops_patches)
    images = make_input_batch(32)
    torch.testing.assert_close(loaded.network(images), encoder.network(images))


def test_round_trip_keeps_output_blocks(tuned_encoder, tmp_path):
    loaded = save_and_load(tuned_encoder, tmp_path / "a.safetensors")
    assert loaded.config == tuned_encoder.config
    assert loaded.spec.output_blocks.frozen_dim == FROZEN_DIM
    images = make_input_batch(32)
    embeddings = loaded.network(images)
    torch.testing.assert_close(embeddings, tuned_encoder.network(images))
    assert embeddings[:, loaded.output_blocks.tuned].shape == (1, 2 * TRANSFORMER_DIM)


def test_round_trip_of_small_encoder_keeps_only_tuned_network(tuned_encoder, tmp_path):
    small_encoder = create_small_encoder(tuned_encoder)
    loaded = save_and_load(small_encoder, tmp_path / "a.safetensors")
    assert loaded.config.is_quantised
    assert (loaded.spec.size, loaded.spec.has_tuned_block) == (16, False)
    images = make_input_batch(16)
    torch.testing.assert_close(loaded.network(images), small_encoder.network(images))


def test_save_encoder_writes_released_key_names(tuned_encoder, tmp_path):
    save_encoder(tuned_encoder, tmp_path / "a.safetensors")
    with safe_open(tmp_path / "a.safetensors", "numpy") as tensors:
        assert {"frozen.cls_token", "tuned.blocks.0.attn.qkv.weight"} <= set(tensors.keys())
        metadata = json.loads(tensors.metadata()["network"])
    assert list(metadata) == [
        *("name", "model_args", "pooling", "drops_patches", "tuned_size", "frozen_width"),
        *("size", "resize", "crop_share", "interpolation", "mean", "std", "jpeg_draft", "crop_floor"),
    ]


def test_load_encoder_rejects_damaged_file(tmp_path):
    file = tmp_path / "a.safetensors"
    file.write_text("not safetensors")
    with pytest.raises(InvalidWeightsError) as raised:
        load_encoder(file=file)
    assert raised.value.path == file
