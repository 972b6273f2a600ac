"""The classifier architectures of torchvision."""

from typing import Any

from torch import nn
from torchvision import models

from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.heads import MARKER_CLASS_COUNT, remove_heads
from acclimate.images.types import Size

# Their weights do not show whether they were built with `transform_input`, which rescales the input.
UNSUPPORTED_MODELS = ("googlenet", "inception_v3")


def has_model(name: str) -> bool:
    """Return whether torchvision has a classifier named `name`."""
    return name in models.list_models(models)


class TorchvisionArchitecture(Architecture):
    """A torchvision classifier. `model_args` may set `in_chans` to 1, for greyscale input."""

    prefix = "torchvision/"

    def __post_init__(self) -> None:
        """Raise `ValueError` if torchvision has no classifier of this name, or it is one of `UNSUPPORTED_MODELS`."""
        if not has_model(self.bare_name):
            raise ValueError(f"torchvision has no classifier named {self.bare_name!r}")
        if self.bare_name in UNSUPPORTED_MODELS:
            raise ValueError(f"the weights of a {self.bare_name} do not show whether it has transform_input")

    def _build_network(self, size: Size | None, num_classes: int, **options: Any) -> nn.Module:
        """Return an untrained torchvision network with `num_classes` outputs, or without its head if that is 0.

        `size` applies only to vision transformers. If `model_args` sets `in_chans` to 1, the first convolution is
        reduced to one input channel.
        """
        size_arguments = {"image_size": size} if size and self.bare_name.startswith("vit_") else {}
        class_count = num_classes or MARKER_CLASS_COUNT
        network: Any = models.get_model(self.bare_name, weights=None, num_classes=class_count, **size_arguments)
        first_conv_name = next(name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d))
        if self.model_args.get("in_chans") == 1:
            first_conv = network.get_submodule(first_conv_name)
            first_conv.in_channels = 1
            first_conv.weight = nn.Parameter(first_conv.weight.detach()[:, :1].clone())
        network.pretrained_cfg = self._create_pretrained_config(first_conv_name)
        return network if num_classes else remove_heads(network)

    def _create_pretrained_config(self, first_conv_name: str) -> dict[str, Any]:
        """Return a timm-style `pretrained_cfg` with the input size, crop and normalisation of this architecture.

        The values are those of the first pretrained weights that torchvision lists, whose transform its tutorials use.
        `first_conv_name` is the name of the network's first convolution.
        """
        transform = next(iter(models.get_model_weights(self.bare_name))).transforms()
        crop_side = transform.crop_size[0]
        return {
            "input_size": (3, crop_side, crop_side),
            "crop_pct": crop_side / (transform.resize_size[0] + 1e-6),  # So that rounding down gives resize_size.
            "interpolation": transform.interpolation.value,
            "mean": transform.mean,
            "std": transform.std,
            "first_conv": first_conv_name,
            "fixed_input_size": self.bare_name.startswith(("vit_", "maxvit_")),
        }
