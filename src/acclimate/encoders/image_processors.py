"""Reproduce a transformers image processor as a `Preprocessing`.

Each processor class reads its settings differently, so its behaviour is measured on probe images.
"""

from typing import Any

import numpy as np
from PIL import Image

from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import ResizeMode, Size, make_size
from acclimate.numerics.arrays import Floats

# The mean difference, on the 0 to 1 scale, up to which a preprocessing matches the processor.
MAX_PIXEL_ERROR = 0.01
# Width and height. One is landscape and one is portrait.
PROBE_SIZES = ((453, 301), (350, 520))


def is_bgr(processor: Any) -> bool:
    """Return whether `processor` reverses the channel order, as MobileViT's does."""
    return bool(getattr(processor, "do_flip_channel_order", False))


def measure_preprocessing(processor: Any, channel_count: int, fallback_size: Size | None) -> Preprocessing:
    """Return the `Preprocessing` that reproduces the pixel values of a transformers image `processor`, in RGB order.

    The processor is run on two test images, and the candidate resize mode with the closest output is selected. If the
    two outputs differ in size, the whole image is resized to `fallback_size` instead.

    Args:
        processor: A transformers image processor.
        channel_count: 1 for a greyscale model, or 3.
        fallback_size: Input size to use if the processor's output size depends on the image.

    Raises:
        ValueError: If no preprocessing matches.
    """
    probes = [_create_probe(size, channel_count) for size in PROBE_SIZES]
    outputs = [_run_processor(processor, probe) for probe in probes]
    mean, std = _measure_normalisation(processor, probes[0].mode)
    interpolation = Image.Resampling(int(processor.resample)).name.lower()

    def create_preprocessing(size: Size, resize: ResizeMode, crop_fraction: float) -> Preprocessing:
        """Return a preprocessing with this geometry, and the processor's interpolation, mean and std."""
        return Preprocessing(size, resize, crop_fraction, interpolation, mean, std, jpeg_draft=False, crop_floor=True)

    def compute_error(candidate: Preprocessing) -> float:
        """Return the mean absolute pixel difference of `candidate` from the processor, on the worse test image."""
        return max(
            np.abs(candidate.transform_image(probe) / 255 - (output * std + mean)).mean()
            for probe, output in zip(probes, outputs, strict=True)
        )

    if outputs[0].shape != outputs[1].shape:
        if fallback_size is None:
            raise ValueError("it does not resize images to one size. Specify the size that the model was trained at")
        return create_preprocessing(fallback_size, "whole", 1)

    height, width, _ = outputs[0].shape
    resized_height = _run_processor(processor, probes[0], do_center_crop=False).shape[0]
    crop_fraction = height / (resized_height + 1e-6)  # So that rounding down gives resized_height.
    geometries: list[tuple[ResizeMode, float]] = [("whole", 1), ("crop", crop_fraction), ("squash", crop_fraction)]
    if getattr(processor, "crop_pct", None):  # ConvNeXt's processor crops whatever do_center_crop is.
        geometries.append(("crop", processor.crop_pct))
    candidates = [create_preprocessing(make_size(height, width), *geometry) for geometry in geometries]
    best = min(candidates, key=compute_error)
    if not compute_error(best) <= MAX_PIXEL_ERROR:
        raise ValueError("it does more than resize, crop and normalise")
    return best


def _create_probe(size: tuple[int, int], channel_count: int) -> Image.Image:
    """Return a smooth, seeded random test image whose width and height are `size`.

    In such an image, a wrong scale, offset or channel order changes most pixels.
    """
    noise = np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize(size, Image.Resampling.BILINEAR).convert("L" if channel_count == 1 else "RGB")


def _run_processor(processor: Any, image: Image.Image, **options: Any) -> Floats:
    """Return the output of the transformers image `processor` for `image`, as H x W x C in RGB order.

    Raise `ValueError` if the output is a set of patches or tiles, and not one image.
    """
    pixel_values = processor(image, return_tensors="pt", **options)["pixel_values"][0].float().numpy()
    if pixel_values.ndim != 3 or len(pixel_values) != len(image.getbands()):
        raise ValueError(f"it returns patches or tiles of shape {pixel_values.shape}, and not one image")
    pixel_values = pixel_values.transpose(1, 2, 0)
    return pixel_values[..., ::-1] if is_bgr(processor) else pixel_values


def _measure_normalisation(processor: Any, image_mode: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the per-channel mean and std with which `processor` normalises, on the 0 to 1 scale.

    They are solved from its outputs for a black and a white image of the Pillow mode `image_mode`.
    """
    black = _measure_constant_image(processor, image_mode, "black")
    white = _measure_constant_image(processor, image_mode, "white")
    std = 1 / (white - black)
    mean = 0 - black * std  # Negation would give -0.0.
    return _round_values(mean), _round_values(std)


def _measure_constant_image(processor: Any, image_mode: str, colour: str) -> Floats:
    """Run `processor` on an image filled with `colour`, and return the channel values of the central output pixel."""
    output = _run_processor(processor, Image.new(image_mode, PROBE_SIZES[0], colour))
    height, width, _ = output.shape
    return output[height // 2, width // 2].astype(float)


def _round_values(values: Floats) -> tuple[float, ...]:
    """Round `values` to six significant digits, which removes float32's error: 0.485 is stored as 0.485."""
    return tuple(float(f"{value:.6g}") for value in values)
