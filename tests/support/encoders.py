"""Small encoders with random weights, and image files to embed with them."""

import shutil

import numpy as np
import timm
import torch
from torch import nn

from acclimate import ModuleBackbone, Preprocessing
from acclimate.encoders.custom import create_custom_encoder
from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.loading import load_encoder, save_encoder
from acclimate.encoders.pooling import apply_pooling
from acclimate.encoders.runtime import TorchRuntime
from acclimate.images.types import ImageFile
from support.helpers import make_image

TRANSFORMER_NAME = "vit_small_patch14_dinov2"
TRANSFORMER_DIM = 12
TRANSFORMER_ARGS = {"patch_size": 2, "embed_dim": TRANSFORMER_DIM, "num_heads": 2, "init_values": 1.0}


class FlattenByView(nn.Module):
    """Flattens with `view`, which fails on a channels-last tensor."""

    def forward(self, features):
        return features.view(features.size(0), -1)


def make_module_backbone(resize="whole"):
    """Return a user's module with 48 outputs, for 16 x 16 greyscale images with the mean 0.5 and the std 0.25."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 3, 4, 4), nn.Tanh(), FlattenByView())
    preprocessing = Preprocessing(16, resize, 1, "bilinear", (0.5,), (0.25,))
    return ModuleBackbone(network, preprocessing)


def make_module_encoder(resize="whole"):
    """Return an unsaved encoder on `make_module_backbone`."""
    return create_custom_encoder(make_module_backbone(resize=resize), None, None)


def make_transformer(size):
    """Return a timm vision transformer with 12 blocks, and patches of 2 x 2 pixels."""
    torch.manual_seed(0)
    return timm.create_model(TRANSFORMER_NAME, img_size=size, **TRANSFORMER_ARGS).eval()


def make_transformer_encoder(size, drops_patches=False):
    """Return an unsaved encoder on `make_transformer(size)`, with the pooling "layers"."""
    config = NetworkConfig(TRANSFORMER_NAME, TRANSFORMER_ARGS, "layers", drops_patches)
    network = apply_pooling(make_transformer(size), config.pooling, drops_patches)
    preprocessing = Preprocessing(size, "whole", 1, "bicubic", (0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
    return Encoder.from_network(network, preprocessing, config)


def save_and_load(encoder, file):
    """Return `encoder` after a round trip through `file`, which gives it a spec."""
    return load_encoder(save_encoder(encoder, file), file)


def make_input_batch(size):
    """Return one fixed noise image, 1 x 3 x size x size."""
    return torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0))


def write_image_files(directory, count):
    """Write `count` distinct images, named 0.png and so on, and return their `ImageFile`s."""
    files = [ImageFile(directory / f"{seed}.png") for seed in range(count)]
    for seed, file in enumerate(files):
        make_image(seed).save(file.path)
    return files


def record_batch_sizes(monkeypatch):
    """Return a list that receives the size of each batch that PyTorch embeds."""
    batch_sizes = []
    embed_images = TorchRuntime.embed_images

    def record_and_embed(runtime, images):
        batch_sizes.append(len(images))
        return embed_images(runtime, images)

    monkeypatch.setattr(TorchRuntime, "embed_images", record_and_embed)
    return batch_sizes


def copy_images(source_directory, output_directory):
    """Copy each file of `source_directory` under a new name, and return `output_directory`."""
    output_directory.mkdir()
    for path in source_directory.iterdir():
        shutil.copy(path, output_directory / f"copy-{path.name}")
    return output_directory


def assert_same_directions(actual, expected):
    """Assert that each row of `actual` has a cosine similarity above 0.999 to the same row of `expected`."""
    norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    assert (np.vecdot(actual, expected) / norms).min() > 0.999
