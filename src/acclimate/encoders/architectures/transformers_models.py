"""The image models of transformers. No code from a model's directory or repository is ever run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.heads import MARKER_CLASS_COUNT, remove_heads
from acclimate.encoders.hub import limit_hub_timeout
from acclimate.errors import MissingDependencyError
from acclimate.images.types import Size

# Settings that fetch code or other models, or that hold a path. None of them configures a layer.
_LOADER_SETTING = re.compile(r"_.*|.*implementation.*|.*kernels.*|auto_map|quantization_config|(use_\w+_)?backbone")
# These model types would pass their settings to timm without validation.
_TIMM_WRAPPER_TYPES = ("timm_wrapper", "timm_backbone")


@contextmanager
def import_transformers() -> Iterator[Any]:
    """Yield the transformers module, with its progress bars and warnings disabled within the block.

    That also hides the warning about missing weights, so callers must check for those themselves.

    Raises:
        MissingDependencyError: If transformers is not installed.
    """
    if not find_spec("transformers"):
        raise MissingDependencyError(
            'A transformers model requires an extra: pip install ".[transformers]"', extra="transformers"
        )
    import transformers

    limit_hub_timeout()
    previous_verbosity = transformers.logging.get_verbosity()
    had_progress_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(previous_verbosity)
        if had_progress_bars:
            transformers.logging.enable_progress_bar()


def sanitise_config(config: Any) -> Any:
    """Return a transformers `config` without the settings, at any depth, that would load code or other models.

    A value that is not a dictionary is returned unchanged, which ends the recursion.

    Raises:
        ValueError: If `config` describes a wrapped timm model.
    """
    if not isinstance(config, dict):
        return config
    if config.get("model_type") in _TIMM_WRAPPER_TYPES:
        raise ValueError("it wraps a timm model; pass it as a timm model instead")
    return {
        str(name): sanitise_config(value) for name, value in config.items() if not _LOADER_SETTING.fullmatch(str(name))
    }


def disable_masking(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` with ViT-MAE's random masking of patches turned off. It would apply in evaluation mode too."""
    return config | {"mask_ratio": 0.0} if config.get("model_type") == "vit_mae" else config


class ImageModel(nn.Module):
    """Adapts a transformers model to take a tensor of RGB images and to return one tensor.

    Args:
        model: A transformers model.
        is_bgr: Whether `model` expects its channels in BGR order.
    """

    def __init__(self, model: Any, is_bgr: bool = False) -> None:
        super().__init__()
        self.model = model
        self.is_bgr = is_bgr
        self.pretrained_cfg = {"fixed_input_size": hasattr(model.config, "image_size")}

    def forward(self, images: Tensor) -> Tensor:
        """Return one row for each of `images`, N x C x H x W: logits for a classifier, or else an embedding.

        A CNN's embedding is the spatial mean of its last feature map. A transformer's is its first token, concatenated
        with the mean of all its tokens.
        """
        inputs = {"pixel_values": images.flip(1) if self.is_bgr else images}
        if self.model.config.model_type == "vit_mae":
            # ViT-MAE sorts the patches by `noise`, which is random by default. Ascending values keep their order.
            patch_count = self.model.embeddings.patch_embeddings.num_patches
            inputs["noise"] = torch.arange(patch_count, device=images.device).float().expand(images.shape[0], -1)
        outputs = self.model(**inputs, return_dict=True)
        if "logits" in outputs:
            return outputs.logits.flatten(1)
        # The pooler is not used, because many checkpoints have no weights for it.
        hidden_state = outputs.last_hidden_state
        if hidden_state.ndim == 4:
            return hidden_state.mean((2, 3))
        return torch.cat([hidden_state[:, 0], hidden_state.mean(1)], 1)


class TransformersArchitecture(Architecture):
    """The architecture of a transformers image model.

    `model_args` has the keys "config" (the transformers configuration), "classifies" (whether the model has a
    classification head) and, optionally, "is_bgr" (whether it expects BGR input).
    """

    prefix = "transformers/"

    def __post_init__(self) -> None:
        """Raise `ValueError` if `model_args` has no "config" dictionary, or that describes a wrapped timm model."""
        if not isinstance(sanitise_config(self.model_args.get("config")), dict):
            raise ValueError("model_args lacks the model's config")

    def _build_network(self, size: Size | None, num_classes: int, **options: Any) -> nn.Module:
        """Return an untrained `ImageModel`, built from the transformers configuration in `model_args`.

        For a classifier, `num_classes=0` removes the head, and any other value keeps the configuration's own class
        count. `size` and `options` are ignored.
        """
        is_classifier = self.model_args.get("classifies")
        is_headless = is_classifier and not num_classes
        with import_transformers() as transformers:
            config = transformers.AutoConfig.for_model(**disable_masking(sanitise_config(self.model_args["config"])))
            if is_headless:
                config.num_labels = MARKER_CLASS_COUNT
            model_class = transformers.AutoModelForImageClassification if is_classifier else transformers.AutoModel
            model = model_class.from_config(config, trust_remote_code=False, dtype=torch.float32)
        network = ImageModel(model, bool(self.model_args.get("is_bgr")))
        return remove_heads(network) if is_headless else network
