"""Read and validate timm's config.json."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from acclimate.datasets.class_list_formats import CLASS_LIST_KEYS
from acclimate.datasets.text_files import read_json
from acclimate.encoders.spec import SIZE_RANGE
from acclimate.errors.inference import ModelConfigError
from acclimate.images.types import ResizeMode, Size, make_size

CROP_MODES: dict[str, ResizeMode] = {"center": "crop", "squash": "squash", "border": "border"}
INTERPOLATIONS = [method.name.lower() for method in Image.Resampling]
MIN_CROP_FRACTION = 0.1
MAX_CROP_FRACTION = 4


@dataclass(frozen=True)
class TimmConfig:
    """The settings of a classifier. A setting that the file lacks is None, or empty.

    Attributes:
        architecture: The name of the architecture in timm.
        model_args: The arguments of the architecture.
        global_pool: The pooling at the top level of the file, which timm writes but does not read.
        problem_type: The kind of task, under transformers' names.
        classes: The first class list in the file, under its key.
        channel_count: The number of input channels, 1 or 3.
        size: The input side, or the height and width, in pixels.
        has_fixed_size: Whether the network is built for `size`.
        resize: The resize mode.
        crop_fraction: timm's `crop_pct`: the input size as a fraction of the size of the resized image.
        interpolation: The name of Pillow's resampling filter.
        mean: The mean of each channel, for pixel values from 0 to 1.
        std: The standard deviation of each channel.
    """

    architecture: str | None
    model_args: dict[str, Any]
    global_pool: str | None
    problem_type: str | None
    classes: dict[str, list | dict]
    channel_count: int | None
    size: Size | None
    has_fixed_size: bool | None
    resize: ResizeMode | None
    crop_fraction: float | None
    interpolation: str | None
    mean: list[float] | None
    std: list[float] | None


@dataclass(frozen=True)
class _Section:
    """One JSON object of timm's config.json, such as `pretrained_cfg`, with that file's path for error messages."""

    file: Path
    values: dict[str, Any]

    def read_setting(self, name: str, is_valid: Callable[[Any], bool], expected: str) -> Any:
        """Return the value of the setting `name`, or None if it is absent.

        Raise `ModelConfigError` if `is_valid` rejects the value. `expected` describes the valid values in the message.
        """
        value = self.values.get(name)
        if value is not None and not is_valid(value):
            raise ModelConfigError(
                f"{self.file}: {name} must be {expected}, not {value!r:.60}.", path=self.file, setting=name
            )
        return value


def read_timm_config(file: Path) -> TimmConfig:
    """Return the settings in timm's config.json `file`, interpreted as timm does. A missing file has no settings.

    Raises:
        ModelConfigError: If a setting is invalid or unsupported.
    """
    content = read_json(file) if file.is_file() else {}
    # Older releases of timm wrote all settings at the top level.
    if not isinstance(content, dict) or not isinstance(content.get("pretrained_cfg", content), dict):
        raise ModelConfigError(
            f"{file} is not a timm configuration: it and its pretrained_cfg must be JSON objects.", path=file
        )
    top_level = _Section(file, content)
    pretrained = _Section(file, content.get("pretrained_cfg", content))
    model_args = top_level.read_setting("model_args", lambda value: isinstance(value, dict), "an object") or {}
    channel_count, size, has_fixed_size = _read_input_shape(pretrained, _Section(file, model_args))
    crop_fraction = pretrained.read_setting(
        "crop_pct", _is_crop_fraction, f"{MIN_CROP_FRACTION} to {MAX_CROP_FRACTION}"
    )
    crop_mode = pretrained.read_setting(
        "crop_mode", lambda value: value in list(CROP_MODES), "center, squash or border"
    )
    return TimmConfig(
        architecture=top_level.read_setting("architecture", lambda value: isinstance(value, str), "a name"),
        model_args=model_args,
        global_pool=content.get("global_pool"),
        problem_type=content.get("problem_type"),
        classes=_find_class_list(top_level, pretrained),
        channel_count=channel_count,
        size=size,
        has_fixed_size=has_fixed_size,
        resize=CROP_MODES[crop_mode or "center"] if crop_mode or crop_fraction else None,
        crop_fraction=crop_fraction,
        interpolation=pretrained.read_setting(
            "interpolation", lambda value: value in INTERPOLATIONS, " or ".join(INTERPOLATIONS)
        ),
        mean=pretrained.read_setting("mean", _is_per_channel, "a list of 1 or 3 numbers"),
        std=pretrained.read_setting(
            "std", lambda value: _is_per_channel(value) and min(value) > 0, "a list of 1 or 3 positive numbers"
        ),
    )


def _read_input_shape(pretrained: _Section, model_args: _Section) -> tuple[int | None, Size | None, bool | None]:
    """Return the channel count, the input size, and whether the network accepts only that size.

    They are read from the `pretrained_cfg` and `model_args` objects of timm's config.json. Each is None if neither
    object specifies it.
    """
    side_range = f"of {SIZE_RANGE[0]} to {SIZE_RANGE[-1]} pixels"
    input_shape = pretrained.read_setting(
        "input_size", _is_shape, f"[1 or 3 channels, height, width], with sides {side_range}"
    )
    size = model_args.read_setting("img_size", _is_size, f"a side, or a height and width, {side_range}")
    channel_count = model_args.read_setting("in_chans", _is_channel_count, "1 or 3")
    arguments = model_args.values
    is_flexible = (
        arguments.get("dynamic_img_size") or arguments.get("use_naflex") or arguments.get("strict_img_size") is False
    )
    has_fixed_size = False if is_flexible else pretrained.values.get("fixed_input_size")
    if input_shape:
        channel_count = channel_count or input_shape[0]
        # img_size is the size that the network is built for. It overrides input_size only if no other size can run.
        if not (size and has_fixed_size):
            size = input_shape[1:]
    return channel_count, make_size(*size) if isinstance(size, list) else size, has_fixed_size


def _find_class_list(*sections: _Section) -> dict[str, list | dict]:
    """Return the first class list in `sections` as {key: class list}, or an empty dictionary if there is none."""
    for section in sections:
        for key in CLASS_LIST_KEYS:
            # A string is rejected, because it would be taken for the path of another file.
            if class_list := section.read_setting(key, lambda value: isinstance(value, list | dict), "a list of names"):
                return {key: class_list}
    return {}


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < math.inf


def _is_crop_fraction(value: Any) -> bool:
    """Return whether `value` is a valid `crop_pct`: a number from `MIN_CROP_FRACTION` to `MAX_CROP_FRACTION`."""
    return _is_finite_number(value) and MIN_CROP_FRACTION <= value <= MAX_CROP_FRACTION


def _is_channel_count(value: object) -> bool:
    """Return whether `value` is the integer 1 (greyscale) or 3 (RGB). `True` is not accepted."""
    return type(value) is int and value in (1, 3)


def _is_size(value: object) -> bool:
    """Return whether `value` is one side or a list [height, width], as integer pixel counts in `SIZE_RANGE`."""
    sides = value if isinstance(value, list) and len(value) == 2 else [value]
    return all(isinstance(side, int) and side in SIZE_RANGE for side in sides)


def _is_shape(value: object) -> bool:
    """Return whether `value` is a valid timm `input_size`: [1 or 3 channels, height, width]."""
    return isinstance(value, list) and len(value) == 3 and _is_channel_count(value[0]) and _is_size(value[1:])


def _is_per_channel(value: object) -> bool:
    """Return whether `value` is a list of 1 or 3 finite numbers, as a per-channel mean or std must be."""
    return isinstance(value, list) and _is_channel_count(len(value)) and all(map(_is_finite_number, value))
