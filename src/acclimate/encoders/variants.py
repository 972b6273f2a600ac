"""Encoders derived from another: a copy to fine-tune, the pair of frozen and tuned networks, and a small copy."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.pooling import LastLayerPooling, apply_pooling, is_vision_transformer, unwrap_pooling
from acclimate.encoders.spec import OutputBlocks
from acclimate.images.types import Shape, make_size
from acclimate.numerics.int8 import is_quantisable, quantise_weight

# The input side of a small encoder, as a fraction of the original: 84 pixels for 224, or a seventh of the computation.
SMALL_SIDE_FRACTION = 0.375
MIN_SMALL_SIDE = 56


class Downsample(nn.Module):
    """Antialiased bicubic resizing as two matrix products, which every runtime supports.

    Args:
        input_shape: The height and width of the input.
        output_shape: The height and width of the output.
    """

    row_weights: Tensor
    column_weights: Tensor

    def __init__(self, input_shape: Shape, output_shape: Shape) -> None:
        super().__init__()
        row_weights = _compute_bicubic_matrix(input_shape[0], output_shape[0])
        column_weights = _compute_bicubic_matrix(input_shape[1], output_shape[1]).T
        self.register_buffer("row_weights", row_weights, persistent=False)
        self.register_buffer("column_weights", column_weights, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Return `images`, N x C x H x W, at the output shape."""
        return self.row_weights @ images @ self.column_weights


class TunedPair(nn.Module):
    """The network of a fine-tuned encoder: the frozen network and a tuned copy, which may take a smaller input.

    Fine-tuning on a few thousand images loses some pretrained features. The frozen network preserves them.

    Args:
        frozen: The network before any fine-tuning.
        tuned: The fine-tuned copy.
        input_shape: The height and width of the input, which `frozen` receives.
        tuned_shape: The height and width that `tuned` receives.
    """

    def __init__(self, frozen: nn.Module, tuned: nn.Module, input_shape: Shape, tuned_shape: Shape) -> None:
        super().__init__()
        self.frozen = frozen
        self.tuned = tuned
        self.downsample = Downsample(input_shape, tuned_shape)

    def forward(self, images: Tensor) -> Tensor:
        """Return the L2-normalised embeddings of the frozen network and of the fine-tuned one, concatenated."""
        frozen_block = normalize(self.frozen(images))
        tuned_block = normalize(self.tuned(self.downsample(images)))
        return torch.cat([frozen_block, tuned_block], 1)


def fit_input_shape(encoder: Encoder, longer_side: int) -> Shape:
    """Return an input height and width that the encoder's network accepts, with a longer side near `longer_side`.

    The result keeps the aspect ratio of the encoder's input. The current shape is returned if `longer_side` would not
    reduce it, or if the network accepts only one size.
    """
    height, width, _ = encoder.preprocessing.shape
    multiple = _get_side_multiple(unwrap_pooling(_get_frozen_network(encoder)))
    if not multiple or longer_side >= max(height, width):
        return height, width
    scale = longer_side / max(height, width) / multiple
    return multiple * max(1, round(scale * height)), multiple * max(1, round(scale * width))


def create_tunable_encoder(encoder: Encoder, longer_side: int) -> Encoder:
    """Return an encoder to fine-tune, with a copy of the fine-tuned network of `encoder`, or else of its only one.

    Args:
        encoder: The encoder to copy. The copy's preprocessing downsamples the pixels that this one produces.
        longer_side: The requested input size, in pixels. `fit_input_shape` gives the actual shape.
    """
    shape = fit_input_shape(encoder, longer_side)
    preprocessing = replace(encoder.preprocessing, size=make_size(*shape), resize="whole", interpolation="bicubic")
    network = copy_network_for_tuning(_get_latest_network(encoder), shape)
    return Encoder.from_network(network, preprocessing, NetworkConfig(encoder.name))


def create_tuned_block_encoder(encoder: Encoder, tuned: Encoder) -> Encoder:
    """Return an encoder that takes the input of `encoder`, downsamples it, and runs only the network of `tuned`.

    Its output is the fine-tuned columns of `combine_encoders`, before their L2 normalisation. `tuned` alone would
    differ slightly, because its preprocessing rounds the downsampled pixels to bytes.

    Args:
        encoder: The encoder whose input the result takes.
        tuned: The result of `create_tunable_encoder`, after training.
    """
    downsample = Downsample(encoder.preprocessing.shape[:2], tuned.preprocessing.shape[:2])
    return Encoder.from_network(nn.Sequential(downsample, tuned.network), encoder.preprocessing, tuned.config)


def combine_encoders(encoder: Encoder, tuned: Encoder, frozen_dim: int | None) -> Encoder:
    """Return an encoder that concatenates the embeddings of the frozen network of `encoder` and of `tuned`.

    Args:
        encoder: The encoder before fine-tuning. If it has a tuned network, `tuned` replaces that.
        tuned: The result of `create_tunable_encoder`, after training.
        frozen_dim: The embedding dimension of the frozen network.
    """
    tuned_shape = tuned.preprocessing.shape[:2]
    network = TunedPair(_get_frozen_network(encoder), tuned.network, encoder.preprocessing.shape[:2], tuned_shape)
    config = replace(encoder.config, tuned_shape=tuned_shape, output_blocks=OutputBlocks(frozen_dim))
    return Encoder.from_network(network, encoder.preprocessing, config)


def compute_small_shape(encoder: Encoder) -> Shape:
    """Return the reduced input height and width for a small, faster copy of `encoder`.

    The longer side is about `SMALL_SIDE_FRACTION` of the original and at least `MIN_SMALL_SIDE`, but no more than that
    of a fine-tuned network. A network with a fixed input size keeps its shape.
    """
    longer_side = max(MIN_SMALL_SIDE, round(SMALL_SIDE_FRACTION * encoder.preprocessing.longer_side))
    if encoder.config.tuned_shape:
        longer_side = min(longer_side, max(encoder.config.tuned_shape))
    return fit_input_shape(encoder, longer_side)


def create_small_encoder(encoder: Encoder) -> Encoder:
    """Return a copy of `encoder` with a smaller input, and with weights that are rounded to int8 precision.

    If `encoder` has both a frozen and a fine-tuned network, the copy has only the fine-tuned one.
    """
    shape = compute_small_shape(encoder)
    network = unwrap_pooling(copy_network_for_tuning(_get_latest_network(encoder), shape)).cpu()
    _quantise_weights(network)
    model_args = {name: value for name, value in encoder.config.model_args.items() if name != "img_size"}
    config = replace(
        encoder.config, model_args=model_args, is_quantised=True, tuned_shape=None, output_blocks=OutputBlocks()
    )
    preprocessing = replace(encoder.preprocessing, size=make_size(*shape))
    return Encoder.from_network(apply_pooling(network, config.pooling, config.drops_patches), preprocessing, config)


def copy_network_for_tuning(network: nn.Module, shape: Shape) -> nn.Module:
    """Return a deep copy of `network` for inputs of `shape`. A vision transformer gets `LastLayerPooling`."""
    copy: Any = deepcopy(unwrap_pooling(network))
    if not is_vision_transformer(copy):
        return copy
    copy.set_input_size(shape)
    return LastLayerPooling(copy)


def _get_frozen_network(encoder: Encoder) -> nn.Module:
    """Return the network of `encoder` as it was before any fine-tuning."""
    return encoder.network.frozen if isinstance(encoder.network, TunedPair) else encoder.network


def _get_latest_network(encoder: Encoder) -> nn.Module:
    """Return the fine-tuned network of `encoder`, or its only network if it has not been fine-tuned."""
    return encoder.network.tuned if isinstance(encoder.network, TunedPair) else encoder.network


def _get_side_multiple(network: Any) -> int | None:
    """Return the number that each input side must be a multiple of, or None if the input size is fixed."""
    if is_vision_transformer(network):
        return max(network.patch_embed.patch_size)
    pretrained_config = getattr(network, "pretrained_cfg", {"fixed_input_size": True})
    return None if pretrained_config.get("fixed_input_size") else 2


@torch.no_grad()
def _quantise_weights(network: nn.Module) -> None:
    """Round the weights of the large linear and convolutional layers to int8 values times a scale, in place."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and is_quantisable(layer.weight.detach().numpy()):
            values, scales = quantise_weight(layer.weight.detach().numpy())
            layer.weight.copy_(torch.from_numpy(values * scales))


def _compute_bicubic_matrix(input_length: int, output_length: int) -> Tensor:
    """Return the `output_length` x `input_length` matrix that resizes a vector by antialiased bicubic interpolation."""
    identity = torch.eye(input_length)[None, None]
    return interpolate(identity, (output_length, input_length), mode="bicubic", antialias=True)[0, 0]
