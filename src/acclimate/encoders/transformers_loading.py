"""Load a transformers model from the hub or a directory, with the preprocessing of its image processor."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch

from acclimate.encoders.architectures.base import get_first_line
from acclimate.encoders.architectures.transformers_models import (
    ImageModel,
    TransformersArchitecture,
    disable_masking,
    import_transformers,
    sanitise_config,
)
from acclimate.encoders.image_processors import is_bgr, measure_preprocessing
from acclimate.encoders.spec import DEFAULT_SIZE
from acclimate.errors.encoders import TransformersLoadError, UnsupportedProcessorError
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import Resize, Size
from acclimate.utils.text import format_list


class TransformersModel(NamedTuple):
    """A loaded transformers model.

    Attributes:
        architecture: Rebuilds the network without its weights.
        network: The network with its weights, in evaluation mode.
        preprocessing: Reproduces the model's image processor.
    """

    architecture: TransformersArchitecture
    network: ImageModel
    preprocessing: Preprocessing


def load_transformers_model(
    name_or_path: str, is_classifier: bool, size: int | None = None, resize: Resize | None = None
) -> TransformersModel:
    """Load a transformers model, without running any code from its repository.

    Args:
        name_or_path: The model's name on the hub, or its directory.
        is_classifier: Whether to load the classification head. Otherwise only the backbone is loaded, which for a
            vision-language model is its image encoder.
        size: The input side in pixels. None uses the image processor's size.
        resize: The resize mode. None uses the image processor's mode.

    Raises:
        MissingDependencyError: If transformers is not installed.
        TransformersLoadError: If the model cannot be loaded, or some of its weights are missing.
        UnsupportedProcessorError: If no `Preprocessing` reproduces its image processor.
    """
    config, model, processor = _load_components(name_or_path, is_classifier)
    # A classifier needs the size that it was trained at. A backbone can use any size that it accepts.
    fallback_size: Any = size
    if not size and not is_classifier:
        fallback_size = config.get("image_size") or DEFAULT_SIZE
    if isinstance(fallback_size, list):
        fallback_size = tuple(fallback_size)
    preprocessing = _reproduce_processor(name_or_path, processor, config.get("num_channels", 3), fallback_size)
    preprocessing = replace(preprocessing, size=size or preprocessing.size, resize=resize or preprocessing.resize)
    model_args = {"config": config, "classifies": is_classifier}
    if is_bgr(processor):
        model_args["is_bgr"] = True
    architecture = TransformersArchitecture(f"{TransformersArchitecture.prefix}{config['model_type']}", model_args)
    return TransformersModel(architecture, ImageModel(model, is_bgr(processor)).eval(), preprocessing)


def _load_components(name_or_path: str, is_classifier: bool) -> tuple[dict[str, Any], Any, Any]:
    """Load a transformers model from the hub or a directory, as a classifier or as an image backbone.

    Returns:
        Its configuration without the settings that would load code, the model, and its image processor.

    Raises:
        TransformersLoadError: If loading fails, or weights are missing. A backbone may lack those of its unused pooler.
    """
    with import_transformers() as transformers, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # Unused layers are initialised at random, and one model must always give one digest.
        try:
            full_config = transformers.AutoConfig.from_pretrained(name_or_path, trust_remote_code=False)
            image_config = full_config if is_classifier else getattr(full_config, "vision_config", full_config)
            config = disable_masking(sanitise_config(image_config.to_dict()))
            model_class = transformers.AutoModelForImageClassification if is_classifier else transformers.AutoModel
            model, loading_info = model_class.from_pretrained(
                name_or_path,
                config=transformers.AutoConfig.for_model(**config),
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
            processor = transformers.AutoImageProcessor.from_pretrained(name_or_path, trust_remote_code=False)
        except Exception as error:  # The hub, its HTTP library and each model class raise their own errors.
            raise TransformersLoadError(
                f"transformers cannot load {name_or_path}: {get_first_line(error)}", path=name_or_path
            ) from error
    missing_keys = sorted(key for key in loading_info["missing_keys"] if is_classifier or "pooler" not in key)
    if missing_keys:
        problem = "is not an image classifier" if is_classifier else "is incomplete"
        raise TransformersLoadError(
            f"{name_or_path} {problem}: it has no weights for {format_list(missing_keys, 3)}.", path=name_or_path
        )
    return config, model, processor


def _reproduce_processor(
    name_or_path: str, processor: Any, channel_count: int, fallback_size: Size | None
) -> Preprocessing:
    """Return the `Preprocessing` that reproduces the image `processor` of the model `name_or_path`.

    `fallback_size` applies if the processor's output size depends on the image. Any failure is raised as an
    `UnsupportedProcessorError` that names the model and the processor.
    """
    try:
        return measure_preprocessing(processor, channel_count, fallback_size)
    except Exception as error:  # Each processor class raises its own errors.
        cause = get_first_line(error).rstrip(".")
        raise UnsupportedProcessorError(
            f"{name_or_path}: its {type(processor).__name__} cannot be reproduced: {cause}.", path=name_or_path
        ) from error
