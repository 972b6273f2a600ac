"""Encoders for a backbone that the user supplies: a transformers model, or a module in memory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from timm.data import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.modules import ModuleArchitecture
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.spec import DEFAULT_SIZE
from acclimate.encoders.transformers_loading import load_transformers_model
from acclimate.errors import InvalidArgumentError
from acclimate.errors.encoders import ArchitectureError
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import Resize

# For a module that is passed without its own preprocessing.
DEFAULT_PREPROCESSING = Preprocessing(
    DEFAULT_SIZE, "whole", DEFAULT_CROP_PCT, "bicubic", IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
)


def register_module(backbone: Any) -> ModuleArchitecture:
    """Register the user's module in this process, so that stored weights of the same layers can be loaded.

    Args:
        backbone: A `torch.nn.Module`, or an object such as `ModuleBackbone` that has one as its `network`.

    Returns:
        The architecture that builds copies of the module.

    Raises:
        InvalidArgumentError: If `backbone` is neither.
    """
    module = backbone if isinstance(backbone, nn.Module) else getattr(backbone, "network", None)
    if not isinstance(module, nn.Module):
        raise InvalidArgumentError(
            f"The backbone must be a name, a directory or a torch.nn.Module, not a {type(backbone).__name__}.",
            parameter="backbone",
            value=backbone,
        )
    return ModuleArchitecture.register_module(module)


def create_custom_encoder(backbone: Any, size: int | None, resize: Resize | None) -> Encoder:
    """Return an encoder for the user's `backbone`, after checking that it maps an image to one embedding.

    The encoder's `spec` is None, because its weights have not been saved yet.

    Args:
        backbone: The directory or hub name of a transformers model, or an argument of `register_module`.
        size: The input side in pixels. None keeps the size of the backbone's own preprocessing.
        resize: The resize mode. None means "whole" for a transformers model, and keeps the mode of a module.

    Raises:
        ArchitectureError: If the network fails on an image of the input size, or its output is not N x D.
    """
    architecture: Architecture
    network: nn.Module
    if isinstance(backbone, str | Path):
        architecture, network, preprocessing = load_transformers_model(str(backbone), False, size, resize or "whole")
    else:
        architecture = register_module(backbone)
        network = architecture.build_network(None)
        preprocessing = _get_module_preprocessing(backbone)
        preprocessing = replace(preprocessing, size=size or preprocessing.size, resize=resize or preprocessing.resize)
    output = architecture.run_probe(network, preprocessing)
    if not isinstance(output, Tensor) or output.ndim != 2:
        actual = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise ArchitectureError(
            f"A backbone must return N x D embeddings for N images, but this one returns {actual} for one image.",
            architecture=architecture.name,
        )
    return Encoder.from_network(network, preprocessing, architecture.network_config)


def _get_module_preprocessing(backbone: Any) -> Preprocessing:
    """Return the `preprocessing` of a wrapper such as `ModuleBackbone`, or the ImageNet default for a bare module."""
    if isinstance(backbone, nn.Module):  # A module's own `preprocessing` attribute may be a layer.
        return DEFAULT_PREPROCESSING
    return getattr(backbone, "preprocessing", DEFAULT_PREPROCESSING)
