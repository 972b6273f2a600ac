"""The architectures of timm."""

import re
from dataclasses import replace
from typing import Any

import timm
from timm.models import get_pretrained_cfg
from torch import nn

from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.heads import MARKER_CLASS_COUNT, remove_heads
from acclimate.images.types import Size

# The arguments of timm's own factory and builder. Some read files or download, and none configures a layer.
_LOADER_ARGUMENT = re.compile(
    r"pretrained.*|checkpoint.*|cache_dir|model_(name|cls|cfg)|variant|kwargs_filter|pruned"
    r"|features_only|feature_(cfg|cls)|scriptable|exportable|no_jit|device|dtype"
)
# Acclimate's entry in `model_args`. It embeds the input of the linear heads, and not timm's pooled features.
_EMBED_HEAD_INPUTS = "embed_head_inputs"


class TimmArchitecture(Architecture):
    """A timm architecture. `name` must be in timm's registry, because timm treats some other names as URLs."""

    def __post_init__(self) -> None:
        """Raise `ValueError` if timm has no model `name`, or `model_args` has a loader option such as `pretrained`."""
        if not isinstance(self.name, str) or not re.fullmatch(r"[\w.-]+", self.name) or not timm.is_model(self.name):
            raise ValueError(f"timm has no architecture named {self.name!r}")
        if loader_argument := next(filter(_LOADER_ARGUMENT.fullmatch, self.model_args), None):
            raise ValueError(
                f"model_args has {loader_argument!r}, which is not an argument of the architecture; remove it"
            )

    def __str__(self) -> str:
        """Return a noun phrase for error messages, such as "a resnet18", with any `model_args` that are set."""
        # The channel count is read from the weights, and None means that an argument is not set.
        hidden_names = ("in_chans", _EMBED_HEAD_INPUTS)
        arguments = {
            name: value for name, value in self.model_args.items() if value is not None and name not in hidden_names
        }
        return f"a {self.name} with the model_args {arguments}" if arguments else f"a {self.name}"

    def _build_network(self, size: Size | None, num_classes: int, **options: Any) -> nn.Module:
        """Return a new timm network with `num_classes` outputs, or one that returns embeddings if that is 0.

        `size` applies only if the architecture has a fixed input size, and `model_args` does not set `img_size`. If
        `model_args` sets "embed_head_inputs", the embedding is the input of the linear heads, and not timm's pooled
        features.
        """
        config = get_pretrained_cfg(self.name)
        image_size = size if config and config.fixed_input_size else None
        arguments: dict[str, Any] = {"img_size": image_size, **self.model_args, **options, "num_classes": num_classes}
        if arguments.pop(_EMBED_HEAD_INPUTS, False) and not num_classes:
            arguments["num_classes"] = MARKER_CLASS_COUNT
            return remove_heads(timm.create_model(self.name, **arguments))
        return timm.create_model(self.name, **arguments)

    def get_head(self, network: Any) -> Any:
        """Return the classifier layer of the timm `network`. Raise `ArchitectureError` unless that layer is linear."""
        head = network.get_classifier()
        return head if _is_linear(head) else super().get_head(network)

    def adapt_to_head(self, network: Any) -> TimmArchitecture:
        """Return the architecture whose embedding is the input of the linear heads of `network`.

        timm's pooled features are not that input if the classifier is distilled, or has other layers before the linear
        one.
        """
        if _is_linear(network.get_classifier()):
            return self
        return replace(self, model_args=self.model_args | {_EMBED_HEAD_INPUTS: True})


def _is_linear(layer: object) -> bool:
    """Return whether `layer` is linear. After pooling, that includes a 1 x 1 convolution."""
    return isinstance(layer, nn.Linear) or getattr(layer, "kernel_size", None) == (1, 1)
