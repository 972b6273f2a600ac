"""Architectures, which rebuild a network from a name and its arguments. The name's prefix selects the library."""

from typing import Any

from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.modules import ModuleArchitecture
from acclimate.encoders.architectures.timm_models import TimmArchitecture
from acclimate.encoders.architectures.torchvision_models import TorchvisionArchitecture
from acclimate.encoders.architectures.transformers_models import TransformersArchitecture

_CLASSES_BY_PREFIX = {
    architecture_class.prefix: architecture_class
    for architecture_class in (ModuleArchitecture, TorchvisionArchitecture, TransformersArchitecture)
}


def get_architecture(name: str, model_args: dict[str, Any] | None = None) -> Architecture:
    """Return the architecture for `name` and `model_args`. Both are validated, as they may come from an untrusted file.

    Args:
        name: A timm name, or a name that starts with "module/", "torchvision/" or "transformers/".
        model_args: The arguments of the architecture.

    Raises:
        ValueError: If `name` is unknown, or `model_args` is invalid or unsafe.
    """
    if model_args is None:
        model_args = {}
    if not isinstance(model_args, dict):
        raise ValueError("model_args must map names to values")
    library, _, _ = str(name).partition("/")
    return _CLASSES_BY_PREFIX.get(f"{library}/", TimmArchitecture)(name, model_args)
