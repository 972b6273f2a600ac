"""Import a classifier of timm or torchvision from its weights, and from timm's config.json if it has one."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from timm.models import PretrainedCfg

from acclimate.datasets.class_lists import read_output_names, resolve_class_list
from acclimate.datasets.dataset import StrPath
from acclimate.encoders.architectures import get_architecture
from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.heads import MARKER_CLASS_COUNT
from acclimate.encoders.architectures.timm_models import TimmArchitecture
from acclimate.encoders.architectures.torchvision_models import TorchvisionArchitecture, has_model
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.hub import WEIGHTS_FILE
from acclimate.encoders.loading import save_encoder
from acclimate.encoders.spec import WEIGHT_SUFFIXES, EncoderSpec
from acclimate.errors import Remedy
from acclimate.errors.encoders import ArchitectureError
from acclimate.errors.inference import ModelConfigError, WeightsFileError, WeightsMismatchError
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import Resize, Size, make_size
from acclimate.inference.model import InferenceModel
from acclimate.model_import.checkpoints import StateDict, align_state_dict, read_state_dict
from acclimate.model_import.heads import check_problem_type, describe_single_logit, split_classifier
from acclimate.model_import.imported_model import ImportedModel
from acclimate.model_import.preprocessing import NORMALISATION, RESIZE, SIZE, build_preprocessing, describe_origins
from acclimate.model_import.timm_config import TimmConfig, read_timm_config
from acclimate.utils.text import format_list

CONFIG_FILE = "config.json"
MAX_CAUSE_LENGTH = 200


class _LoadedClassifier(NamedTuple):
    """A timm or torchvision classifier with its trained weights.

    Attributes:
        network: The whole classifier, including its head.
        architecture: Builds the same network, with or without the head.
        preprocessing: Converts an image to the input of `network`.
        output_count: The number of logits.
        is_size_inferred: Whether the input size was inferred from the position embeddings in the weights.
    """

    network: torch.nn.Module
    architecture: Architecture
    preprocessing: Preprocessing
    output_count: int
    is_size_inferred: bool


def import_timm_classifier(
    path: Path,
    classes: StrPath | list[str] | None,
    architecture_name: str | None,
    size: Size | None,
    resize: Resize | None,
    backbone_file: Path,
) -> ImportedModel:
    """Split a timm or torchvision classifier into an encoder and a head.

    An argument that is None is taken from the config.json beside the weights, or else inferred or assumed.

    Args:
        path: The weights file, or its directory.
        classes: The class names, or a file that lists them.
        architecture_name: The name of the architecture in timm or torchvision.
        size: The input side, or the height and width, in pixels.
        resize: The resize mode.
        backbone_file: The path to which the encoder's weights are written.

    Raises:
        ModelImportError: If the model's files are ambiguous, invalid or inconsistent.
        ArchitectureError: If the network cannot be built, run or split.
    """
    # The arguments and the presence of a class list are validated before the weights are read, which is slow.
    for side in size if isinstance(size, tuple) else [size]:
        EncoderSpec(size=side, resize=resize or "whole")
    file = _find_weights_file(path)
    config = read_timm_config(file.with_name(CONFIG_FILE))
    resolve_class_list(file, classes, config.classes)

    state = read_state_dict(file)
    try:
        architecture = _resolve_architecture(file, config, architecture_name, state)
        loaded = _load_classifier(file, config, architecture, state, size or config.size, resize)
        backbone, head = split_classifier(loaded.network, loaded.architecture, loaded.preprocessing)
    except ArchitectureError as error:
        raise replace(error, message=f"{file}: {error.message}") from error
    check_problem_type(config.problem_type, loaded.output_count, file)
    class_names = read_output_names(file, loaded.output_count, classes, config.classes)
    encoder = Encoder.from_network(backbone, loaded.preprocessing, loaded.architecture.network_config)
    model = InferenceModel(head, class_names, save_encoder(encoder, backbone_file), backbone_file)

    origins = {
        SIZE: _find_origin(size, config.size, loaded.is_size_inferred),
        RESIZE: _find_origin(resize, config.resize),
        NORMALISATION: CONFIG_FILE if config.mean and config.std else None,
    }
    notes = describe_origins(origins) + describe_single_logit(loaded.output_count, class_names)
    return ImportedModel(model, notes, assumed_parts=[part for part, origin in origins.items() if origin is None])


def _find_weights_file(path: Path) -> Path:
    """Return `path` if it is not a directory, or else the weights file in that directory.

    Safetensors files take priority, and model.safetensors takes priority among those. Raise `WeightsFileError` if there
    is no weights file, or several remain.
    """
    if not path.is_dir():
        return path
    files = list(path.glob("*.safetensors"))
    if not files:
        files = [file for file in path.iterdir() if file.suffix.lower() in WEIGHT_SUFFIXES]
    if not files:
        suffixes = ", ".join(WEIGHT_SUFFIXES)
        raise WeightsFileError(f"{path} is not an export, and holds no weights file ({suffixes}).", path=path)
    if len(files) == 1:
        return files[0]
    if path / WEIGHTS_FILE in files:
        return path / WEIGHTS_FILE
    raise WeightsFileError(f"{path} holds {len(files)} {files[0].suffix} files. Pass the one to use.", path=path)


def _resolve_architecture(file: Path, config: TimmConfig, name: str | None, state: StateDict) -> Architecture:
    """Return the timm or torchvision architecture `name`, or else the one that `config` names.

    If both libraries have the name, timm is chosen if `config` names an architecture or the checkpoint's `state` has
    timm's keys. A missing or invalid architecture raises a `ModelConfigError` that names `file` or its config.json.
    """
    name = name or config.architecture
    if not name:
        raise ModelConfigError(
            f"{file} does not specify its architecture.",
            path=file,
            setting="architecture",
            remedy=Remedy("name it", None, {"backbone": ...}),
        )
    if has_model(name):
        is_timm_model = timm.is_model(name) and (config.architecture or _has_timm_keys(name, state))
        if not is_timm_model:
            name = TorchvisionArchitecture.prefix + name
    # A network with a flexible input keeps the size that it was built for, whatever the size of its input.
    size_arguments = {"img_size": None} if config.has_fixed_size is False else {}
    origin = file.with_name(CONFIG_FILE) if config.architecture else file
    if "/" in name and not name.startswith(TorchvisionArchitecture.prefix):
        raise ModelConfigError(
            f"{origin}: timm has no architecture named {name!r}.", path=origin, setting="architecture"
        )
    try:
        return get_architecture(name, size_arguments | config.model_args)
    except ValueError as error:
        raise ModelConfigError(f"{origin}: {error}.", path=origin) from error


def _has_timm_keys(name: str, state: StateDict) -> bool:
    """Return whether `state` has every weight of timm's architecture `name`, under any prefix."""
    with torch.device("meta"):
        timm_keys = get_architecture(name).build_network(None).state_dict()
    key_suffixes: set[str] = set()
    for key in state:
        segments = key.split(".")
        key_suffixes.update(".".join(segments[start:]) for start in range(len(segments)))
    return key_suffixes.issuperset(key for key in timm_keys if key.endswith("weight"))


def _load_classifier(
    file: Path,
    config: TimmConfig,
    architecture: Architecture,
    state: StateDict,
    size: Size | None,
    resize: Resize | None,
) -> _LoadedClassifier:
    """Build a classifier that fits the weights in `state`, load them, and return it with its preprocessing.

    The number of outputs comes from `state`. The input size and the channel count are inferred from it unless `size`
    and `config` give them. Weights that do not fit raise a `WeightsMismatchError` that names `file`.
    """
    template: Any = architecture.build_network(size, MARKER_CLASS_COUNT)
    state = align_state_dict(state, template, file)
    output_count = _count_outputs(file, template, state, architecture)
    # timm fills the gaps in a configuration with its general defaults, and not with the architecture's.
    defaults = PretrainedCfg().to_dict() if config.architecture else template.pretrained_cfg
    inferred_size = None if size else _infer_input_size(template, state)
    input_size = size or inferred_size or make_size(*defaults["input_size"][1:])
    channel_count = config.channel_count or _infer_channel_count(template, state)
    if channel_count != 3:
        architecture = replace(architecture, model_args=architecture.model_args | {"in_chans": channel_count})

    network = architecture.build_network(input_size, output_count)
    _check_pooling(file, network, config)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        cause = str(error).strip().split("\n")[-1].strip()[:MAX_CAUSE_LENGTH]
        raise WeightsMismatchError(
            f"{file} does not hold the weights of a {architecture.name} ({cause}).", path=file
        ) from error
    if isinstance(architecture, TimmArchitecture):
        architecture = architecture.adapt_to_head(network)
    preprocessing = build_preprocessing(config, defaults, input_size, resize, channel_count)
    return _LoadedClassifier(network, architecture, preprocessing, output_count, bool(inferred_size))


def _count_outputs(file: Path, template: torch.nn.Module, state: StateDict, architecture: Architecture) -> int:
    """Return the number of logits of the classifier whose weights are `state`.

    `template` is the same architecture with `MARKER_CLASS_COUNT` classes, so its tensors of that length give the keys
    of the head. Raise `WeightsMismatchError` if `state` has none of those keys.
    """
    head_keys = [key for key, tensor in template.state_dict().items() if tensor.shape[:1] == (MARKER_CLASS_COUNT,)]
    for key in reversed(head_keys):
        if key in state and state[key].ndim:
            return len(state[key])
    raise WeightsMismatchError(
        f"{file} does not hold the weights of a {architecture.name} classifier: it lacks {format_list(head_keys)}.",
        path=file,
    )


def _infer_input_size(template: Any, state: StateDict) -> Size | None:
    """Return the input side, in pixels, that a vision transformer's weights `state` were trained at, or else None.

    There is one position embedding for each patch, and a few more. So the side is that of `template`, a network of the
    default size, scaled by the ratio of the two patch grids. The result is None without position embeddings.
    """
    key = "pos_embed" if "pos_embed" in state else "encoder.pos_embedding"  # timm's key, or torchvision's.
    saved_embeddings = state.get(key)
    template_embeddings = template.state_dict().get(key)
    if saved_embeddings is None or saved_embeddings.ndim != 3 or template_embeddings is None:
        return None
    template_side = template.pretrained_cfg["input_size"][-1]
    return template_side * math.isqrt(saved_embeddings.shape[1]) // math.isqrt(template_embeddings.shape[1])


def _infer_channel_count(template: Any, state: StateDict) -> int:
    """Return 1 if the first convolution in `state` takes one channel, and otherwise 3.

    `template` is a network of the same architecture, whose `pretrained_cfg` names that convolution.
    """
    layer_names = template.pretrained_cfg.get("first_conv")
    if not layer_names:
        return 3
    layer_name = layer_names if isinstance(layer_names, str) else layer_names[0]
    weight = state.get(f"{layer_name}.weight")
    return 1 if weight is not None and weight.shape[1:2] == (1,) else 3


def _check_pooling(file: Path, network: torch.nn.Module, config: TimmConfig) -> None:
    """Raise `ModelConfigError` if the top-level `global_pool` of config.json differs from the pooling of `network`.

    timm writes that setting at the top level, but reads it only from `model_args`, so either pooling could be the one
    that the model was trained with.
    """
    pool_type = _get_pool_type(network)
    if config.global_pool and pool_type and config.global_pool != pool_type:
        config_file = file.with_name(CONFIG_FILE)
        raise ModelConfigError(
            f"{config_file} has global_pool={config.global_pool!r}, but timm would build the network with "
            f"{pool_type!r}. Set the pooling that it was trained with both at the top level and in model_args.",
            path=config_file,
            setting="global_pool",
        )


def _get_pool_type(network: torch.nn.Module) -> str | None:
    """Return the name of the global pooling of `network`, such as "avg", or None if it has none.

    timm keeps the pooling on the network or on its head, as a string or as a layer.
    """
    for module in (network, getattr(network, "head", None)):
        pooling = getattr(module, "global_pool", None)
        pool_type = getattr(pooling, "pool_type", pooling)
        if isinstance(pool_type, str):
            return pool_type
    return None


def _find_origin(argument: object, config_value: object, is_inferred: bool = False) -> str | None:
    """Return where a preprocessing setting comes from: "the arguments", "config.json" or "the weights", by priority.

    Return None if the user's `argument` and `config_value` are unset and `is_inferred` is false, so that the setting is
    assumed.
    """
    if argument:
        return "the arguments"
    if config_value:
        return CONFIG_FILE
    return "the weights" if is_inferred else None
