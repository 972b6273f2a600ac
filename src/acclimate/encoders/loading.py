"""Load an encoder from its spec or its safetensors file, and write such files."""

import json
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn

from acclimate.encoders.architectures import get_architecture
from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.pooling import apply_pooling
from acclimate.encoders.pretrained import load_pretrained_encoder
from acclimate.encoders.spec import EncoderSpec
from acclimate.encoders.variants import TunedPair, copy_network_for_tuning
from acclimate.errors.encoders import InvalidWeightsError
from acclimate.images.preprocessing import Preprocessing
from acclimate.numerics.int8 import quantise_losslessly
from acclimate.utils.files import compute_file_digest, write_atomically

# The metadata entry that holds the network configuration and the preprocessing, as one JSON object.
METADATA_KEY = "network"
# The scales of an int8 tensor are stored under its key with this suffix.
SCALES_SUFFIX = ".int8_scales"


def load_encoder(spec: EncoderSpec | None = None, file: Path | None = None) -> Encoder:
    """Return the pretrained or saved encoder that `spec` or `file` identifies. Its weights are loaded on first use.

    The encoder's own `spec` is complete: its size and pooling are set.

    Args:
        spec: The encoder to load. None means the one in `file`, or the default encoder if `file` is None too.
        file: A file that `save_encoder` wrote. It is ignored if `spec` selects pretrained weights.

    Raises:
        UnknownBackboneError: If timm has no pretrained model named `spec.backbone`.
        InvalidWeightsError: If `file` cannot be read, or its metadata is invalid.
    """
    if file is None or (spec and not spec.weights):
        return load_pretrained_encoder(spec or EncoderSpec())
    try:
        with safe_open(file, "numpy") as tensors:
            metadata = json.loads(tensors.metadata()[METADATA_KEY])
        config = NetworkConfig.from_dict(metadata)
        preprocessing = _parse_preprocessing(metadata)
        spec = spec or _compute_file_spec(file, config, preprocessing)
        architecture = get_architecture(config.name, config.model_args)
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidWeightsError(f"{file} does not hold a backbone's weights ({error}).", path=file) from error
    config = replace(config, drops_patches=spec.drops_patches)
    return Encoder(partial(_load_network, file, architecture, config, preprocessing), preprocessing, config, spec)


def save_encoder(encoder: Encoder, file: Path) -> EncoderSpec:
    """Write the current weights, the network configuration and the preprocessing of `encoder` to `file`.

    Returns:
        The spec that identifies the saved encoder, by the digest of the whole file.
    """
    metadata = {METADATA_KEY: json.dumps(encoder.config.to_dict() | asdict(encoder.preprocessing))}
    write_weights(encoder.network, file, metadata, encoder.config.is_quantised)
    return _compute_file_spec(file, encoder.config, encoder.preprocessing)


def write_weights(
    module: nn.Module, file: Path, metadata: dict[str, str] | None = None, is_quantised: bool = False
) -> None:
    """Write the state dict of `module` as safetensors, atomically.

    Args:
        module: The module to save, on any device.
        file: The path to write.
        metadata: The entries of the file's header.
        is_quantised: Whether to store each tensor that has been quantised as int8 values with their scales.
    """
    # safetensors rejects shared and strided memory, so each tensor is copied.
    state = {
        key: tensor.cpu().clone(memory_format=torch.contiguous_format) for key, tensor in module.state_dict().items()
    }
    if is_quantised:
        for key in list(state):
            if values_and_scales := quantise_losslessly(state[key].numpy()):
                state[key], state[key + SCALES_SUFFIX] = map(torch.from_numpy, values_and_scales)
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(save(state, metadata))


def _read_weights(file: Path) -> dict[str, torch.Tensor]:
    """Return the state dict in `file`, with int8 tensors converted back to floating point."""
    state = load_file(file)
    quantised_keys = [key.removesuffix(SCALES_SUFFIX) for key in state if key.endswith(SCALES_SUFFIX)]
    for key in quantised_keys:
        state[key] = state[key] * state.pop(key + SCALES_SUFFIX)
    return state


def _load_network(
    file: Path, architecture: Architecture, config: NetworkConfig, preprocessing: Preprocessing
) -> nn.Module:
    """Return the encoder's network with the weights in `file`, after checking that it runs at the input size.

    For a fine-tuned encoder, the network is a `TunedPair` of the frozen network and its tuned copy. Weights that do not
    fit raise `InvalidWeightsError`.
    """
    network = apply_pooling(architecture.build_network(preprocessing.size), config.pooling, config.drops_patches)
    try:
        if config.tuned_shape:
            tuned = copy_network_for_tuning(network, config.tuned_shape)
            network = TunedPair(network, tuned, preprocessing.shape[:2], config.tuned_shape)
        network.load_state_dict(_read_weights(file))
    except (RuntimeError, TypeError, ValueError, LookupError) as error:
        raise InvalidWeightsError(f"{file} does not hold the weights of a {config.name}.", path=file) from error
    architecture.run_probe(network, preprocessing)
    return network


def _parse_preprocessing(metadata: dict[str, Any]) -> Preprocessing:
    """Return the `Preprocessing` whose fields are in a weights file's `metadata`. JSON lists become tuples."""
    arguments: dict[str, Any] = {}
    for field in fields(Preprocessing):
        if field.name in metadata:
            value = metadata[field.name]
            arguments[field.name] = tuple(value) if isinstance(value, list) else value
    return Preprocessing(**arguments)


def _compute_file_spec(file: Path, config: NetworkConfig, preprocessing: Preprocessing) -> EncoderSpec:
    """Return the `EncoderSpec` that identifies the saved encoder in `file`, by hashing that file.

    Settings that are None in `config` are omitted, so that they get the values that earlier releases implied.
    """
    values = {
        "backbone": config.name,
        "size": preprocessing.longer_side,
        "resize": preprocessing.nearest_resize,
        "weights": compute_file_digest(file),
        "pooling": config.pooling,
        "frozen_width": config.output_blocks.frozen_dim,
        "drops_patches": config.drops_patches,
    }
    return EncoderSpec.from_dict({key: value for key, value in values.items() if value is not None})
