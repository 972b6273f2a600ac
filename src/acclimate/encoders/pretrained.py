"""Encoders with timm's pretrained weights."""

from typing import Any

import timm
import torch
from timm.models import PretrainedCfg, get_pretrained_cfg, is_model_in_modules, split_model_name_tag
from torch import nn

from acclimate.encoders.architectures import get_architecture
from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.hub import download_weights
from acclimate.encoders.pooling import MIN_BLOCK_COUNT, apply_pooling, is_vision_transformer
from acclimate.encoders.spec import DEFAULT_SIZE, EncoderSpec, Pooling
from acclimate.errors import InvalidArgumentError
from acclimate.errors.encoders import UnknownBackboneError
from acclimate.images.preprocessing import Preprocessing
from acclimate.utils.text import format_suggestion

# These families have a fixed input size, but timm resamples their position embeddings to any other.
RESIZABLE_FAMILIES = ("vision_transformer", "eva")


def load_pretrained_encoder(spec: EncoderSpec) -> Encoder:
    """Return the pretrained encoder for `spec`. Its weights are downloaded when its network is first needed.

    The encoder's own `spec` is complete: it has the size, the pooling, and the name with timm's weights tag.

    Raises:
        UnknownBackboneError: If timm has no pretrained model named `spec.backbone`.
        InvalidArgumentError: If the architecture does not support `spec.pooling`.
    """
    timm_config = _get_timm_config(spec.backbone)
    name = str(timm_config.architecture)
    is_resizable = not timm_config.fixed_input_size or is_model_in_modules(name, RESIZABLE_FAMILIES)
    size = spec.size or (DEFAULT_SIZE if is_resizable else timm_config.input_size[-1])
    if timm_config.tag:  # The tag keeps the name valid when timm changes an architecture's default weights.
        name = f"{name}.{timm_config.tag}"
    crop_fraction = min(timm_config.crop_pct, 1.0)
    preprocessing = Preprocessing(
        size, spec.resize, crop_fraction, timm_config.interpolation, timm_config.mean, timm_config.std
    )
    pooling = _resolve_pooling(name, spec.pooling)
    resolved_spec = EncoderSpec(name, size, spec.resize, pooling=pooling, drops_patches=spec.drops_patches)
    config = NetworkConfig(name, pooling=pooling, drops_patches=spec.drops_patches)
    return Encoder(lambda: _build_network(config, preprocessing), preprocessing, config, resolved_spec)


def _build_network(config: NetworkConfig, preprocessing: Preprocessing) -> nn.Module:
    """Return the timm network with its pretrained weights and pooling, after checking that it runs at the input size.

    The weights are downloaded if they are not cached.
    """
    model_id = str(_get_timm_config(config.name).hf_hub_id)
    if model_id.endswith("/"):  # timm gives only the namespace if the repository is named after the model.
        model_id += config.name
    overlay = {"file": download_weights(model_id), "custom_load": False}
    architecture = get_architecture(config.name)
    network = architecture.build_network(preprocessing.size, pretrained=True, pretrained_cfg_overlay=overlay)
    network = apply_pooling(network, config.pooling, config.drops_patches)
    architecture.run_probe(network, preprocessing)
    return network


def _resolve_pooling(name: str, requested: Pooling | None) -> Pooling:
    """Return "layers" if the timm architecture `name` supports it and `requested` is not "last", or else "last".

    Raise `InvalidArgumentError` if "layers" is requested and is not supported.
    """
    if requested != "last" and _can_pool_layers(name):
        return "layers"
    if requested == "layers":
        raise InvalidArgumentError(
            f"The pooling 'layers' requires a plain vision transformer, and {name} is not one.",
            parameter="pooling",
            value=requested,
        )
    return "last"


def _can_pool_layers(name: str) -> bool:
    """Return whether timm's `name` is a plain vision transformer with enough blocks to pool intermediate layers."""
    if not is_model_in_modules(split_model_name_tag(name)[0], RESIZABLE_FAMILIES):
        return False
    with torch.device("meta"):  # Only the structure is needed, so no weights are allocated.
        network: Any = get_architecture(name).build_network(None)
    return is_vision_transformer(network) and len(network.blocks) >= MIN_BLOCK_COUNT


def _get_timm_config(name: str) -> PretrainedCfg:
    """Return timm's pretrained configuration for the model `name`, which may have a prefix such as "hf-hub:timm/".

    Raise `UnknownBackboneError` if timm has no weights for that name on the Hugging Face hub.
    """
    timm_name = name.removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("timm/")
    try:
        config = get_pretrained_cfg(timm_name) if timm.is_model(split_model_name_tag(timm_name)[0]) else None
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None or not config.hf_hub_id:
        suggestion = format_suggestion(timm_name, timm.list_pretrained())
        raise UnknownBackboneError(
            f"Unknown backbone {name!r}: timm has no pretrained model of that name.{suggestion}",
            parameter="backbone",
            value=name,
        )
    return config
