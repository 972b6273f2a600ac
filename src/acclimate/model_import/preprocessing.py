"""Determine the preprocessing of an imported classifier, and record which parts of it are assumed."""

from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Any

from timm.data import DEFAULT_CROP_PCT

from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import Resize, ResizeMode, Size
from acclimate.model_import.timm_config import TimmConfig

# The parts of a preprocessing, as the notes name them.
SIZE = "the input size"
RESIZE = "the resize mode"
NORMALISATION = "the mean and std"


def build_preprocessing(
    config: TimmConfig, defaults: Mapping[str, Any], size: Size, resize: Resize | None, channel_count: int
) -> Preprocessing:
    """Return the preprocessing of a classifier, from the user's arguments, its configuration and the defaults.

    Args:
        config: The model's config.json.
        defaults: The values for settings that `config` lacks, under timm's names.
        size: The input size in pixels.
        resize: The user's resize mode, which overrides that of `config`.
        channel_count: The number of input channels, 1 or 3.
    """
    # timm crops for any configuration that it can read. Without one, the whole image is kept.
    default_mode: ResizeMode = "crop" if config.architecture else "whole"
    default_crop_fraction = DEFAULT_CROP_PCT if config.resize else defaults["crop_pct"]
    return Preprocessing(
        size=size,
        resize=resize or config.resize or default_mode,
        crop_share=config.crop_fraction or default_crop_fraction,
        interpolation=config.interpolation or defaults["interpolation"],
        mean=_adapt_to_channels(config.mean or defaults["mean"], channel_count),
        std=_adapt_to_channels(config.std or defaults["std"], channel_count),
        jpeg_draft=False,
    )


def describe_origins(origins: Mapping[str, str | None]) -> list[str]:
    """Return sentences that say where the preprocessing comes from, such as "From config.json: the input size".

    There is one sentence for each distinct origin.

    Args:
        origins: Maps each part of the preprocessing to where it is specified, or to None if it is assumed.
    """
    notes = []
    for origin in dict.fromkeys(origins.values()):
        parts = ", ".join(part for part in origins if origins[part] == origin)
        notes.append(f"From {origin}: {parts}." if origin else f"Assumed, because nothing specifies it: {parts}.")
    return notes


def _adapt_to_channels(values: Collection[float], channel_count: int) -> tuple[float, ...]:
    """Return one value for each channel. As in timm, a single value is repeated, and greyscale takes the mean."""
    return tuple(values) if len(values) == channel_count else (fmean(values),) * channel_count
