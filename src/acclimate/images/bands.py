"""Convert a file's raw samples, of any bit depth and with any extra band, to 8-bit colour and transparency."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from acclimate.images.window import VALUE_RANGE, ValueRange, Window, choose_windows, find_sensor_depth
from acclimate.numerics.arrays import Ints

# "ambiguous" is for formats whose writers mark any fourth band as alpha, including near infrared.
type AlphaKind = Literal["straight", "ambiguous", "premultiplied"]

FLOATING_POINT_REASON = "floating-point pixels have no standard range; save the image with 8 or 16 bits"
# In a mask, at least this fraction of the visible pixels is opaque. A measured band seldom reaches its maximum.
MIN_OPAQUE_FRACTION = 0.5
# An alpha band that stays below this value would hide the whole image, so it is treated as unused.
MIN_PEAK_OPACITY = 32
# The fraction of an image's values at each end that counts as outliers, such as hot pixels.
OUTLIER_FRACTION = 2e-4
# The value range is measured on a strided sample with at most this many rows and columns.
MAX_MEASURED_SIDE = 1024

_PILLOW_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


@dataclass(frozen=True)
class Bands:
    """The raw samples of an image.

    Attributes:
        colour: H x W x C, where C is 1 for greyscale, 3 for RGB or 4 for CMYK.
        alpha: H x W. The band that the file marks as alpha, if any.
        alpha_kind: How the file's format defines `alpha`.
        is_inverted: Whether the lowest value means white.
        orientation: The EXIF orientation, from 1 to 8.
    """

    colour: Ints
    alpha: Ints | None = None
    alpha_kind: AlphaKind = "straight"
    is_inverted: bool = False
    orientation: int = 1

    @classmethod
    def from_array(cls, values: Ints, alpha_kind: AlphaKind, orientation: int) -> Bands:
        """Return the bands of `values`, H x W or H x W x C: greyscale or RGB, optionally followed by alpha.

        An even channel count means that the last channel is alpha.
        """
        values = np.atleast_3d(values)
        if values.shape[2] % 2:
            return cls(values, orientation=orientation)
        return cls(values[..., :-1], values[..., -1], alpha_kind, orientation=orientation)

    def measure_range(self) -> ValueRange:
        """Return the minimum and maximum of the colour values, and their low, high and median without outliers.

        Raises:
            ValueError: If the values fit neither 16 bits nor 8 unsigned bits.
        """
        minimum, maximum = _find_extrema(self.colour)
        row_stride, column_stride = (1 + side // MAX_MEASURED_SIDE for side in self.colour.shape[:2])
        sample = self.colour[::row_stride, ::column_stride].ravel()
        histogram = np.bincount(sample.astype(np.int32) - minimum)
        # A no-data or padding value, tagged or not, is the lowest or the highest. At least two values must remain.
        distinct_values = np.flatnonzero(histogram)
        excluded_values = distinct_values[[0, -1]][: max(0, len(distinct_values) - 2)]
        histogram[excluded_values] = 0
        cumulative_counts = histogram.cumsum()
        ranks = np.ceil(cumulative_counts[-1] * np.array([OUTLIER_FRACTION, 1 - OUTLIER_FRACTION, 0.5]))
        low, high, median = (minimum + cumulative_counts.searchsorted(ranks)).tolist()
        return ValueRange(minimum, maximum, low, high, median)

    def to_image(self, window: Window | None) -> Image.Image:
        """Return the samples as an 8-bit Pillow image. The orientation is stored in its EXIF data, and not applied.

        Args:
            window: The value range that maps to 8 bits. It has no effect on 8-bit colour. None derives it from the
                values.

        Raises:
            ValueError: If the values fit neither 16 bits nor 8 unsigned bits.
        """
        if window is None:
            is_8_bit = self.colour.itemsize == 1
            window = Window.from_bit_depth(16) if is_8_bit else choose_windows([self.measure_range()])[0]
        colour = _convert_to_bytes(self.colour, window)
        if self.is_inverted:
            colour = ~colour
        height, width, channel_count = colour.shape
        image = Image.frombytes(_PILLOW_MODES[channel_count], (width, height), np.ascontiguousarray(colour).data)
        opacity = self._compute_opacity(colour, window)
        if opacity is not None:
            channels = [*image.convert("RGB").split(), Image.fromarray(opacity)]
            image = Image.merge("RGBa" if self.alpha_kind == "premultiplied" else "RGBA", channels).convert("RGBA")
        image.getexif()[ExifTags.Base.Orientation] = self.orientation
        return image

    def _compute_opacity(self, colour: NDArray[np.uint8], window: Window) -> NDArray[np.uint8] | None:
        """Return the alpha band in 8 bits, or None if it is absent or does not represent transparency.

        Unless the format defines straight alpha, the band may hold a measurement such as near infrared. It is then
        accepted only if it looks like a mask, or is consistent with premultiplied colour.

        `colour` is the 8-bit colour, and `window` the value range that was mapped to it.
        """
        if self.alpha is None:
            return None
        # With 12-bit colour, opaque is 255, 4,095 or 65,535, depending on the program that wrote the file.
        _, peak = _find_extrema(self.alpha)
        is_opaque_at_peak = peak == 2 ** find_sensor_depth(peak) - 1
        alpha_depth = find_sensor_depth(peak if is_opaque_at_peak else max(peak, window.high - 1))
        opacity = _convert_to_bytes(self.alpha, Window.from_bit_depth(alpha_depth))
        if opacity.max() < MIN_PEAK_OPACITY:
            return None
        if self.alpha_kind == "straight" or _is_mask(opacity, colour):
            return opacity
        if self.alpha_kind == "premultiplied" and (colour <= opacity[..., None]).all():
            return opacity
        return None


class RawImage(NamedTuple):
    """An open image file whose samples Pillow would convert incorrectly.

    Attributes:
        has_high_bit_depth: Whether the samples have more than 8 bits, and so need a window.
        decode: Reads the samples. It must be called while the file is open.
    """

    has_high_bit_depth: bool
    decode: Callable[[], Bands]


def _is_mask(opacity: NDArray[np.uint8], colour: NDArray[np.uint8]) -> bool:
    """Return whether the 8-bit `opacity` looks like a transparency mask, and not a measurement such as infrared.

    A mask has fully transparent pixels. In addition, at least half of its other pixels are opaque, or `colour` is the
    same everywhere.
    """
    visible_count = np.count_nonzero(opacity)
    if visible_count == opacity.size:
        return False
    is_mostly_opaque = np.count_nonzero(opacity == 255) >= MIN_OPAQUE_FRACTION * visible_count > 0
    return bool(is_mostly_opaque or (colour == colour[0, 0]).all())


def _find_extrema(values: Ints) -> tuple[int, int]:
    """Return the minimum and maximum of `values`. Raise `ValueError` unless they fit 16 bits or 8 unsigned bits."""
    minimum = int(values.min())
    maximum = int(values.max())
    if minimum not in VALUE_RANGE or maximum not in VALUE_RANGE or (minimum < 0 and values.itemsize == 1):
        raise ValueError("its values fit neither 16 bits nor 8 unsigned bits; save the image with 8 or 16 bits")
    return minimum, maximum


def _convert_to_bytes(values: Ints, window: Window) -> NDArray[np.uint8]:
    """Return `values` as uint8, with the range `window` mapped to 0 to 255. 8-bit values are not rescaled.

    Raise `ValueError` if the values fit neither 16 bits nor 8 unsigned bits.
    """
    if values.dtype not in (np.uint8, np.uint16, np.int16):
        _find_extrema(values)  # Validates the range.
    if values.itemsize == 1:
        return values.astype(np.uint8, copy=False)
    return _create_lookup_table(window)[values]


@lru_cache(maxsize=8)
def _create_lookup_table(window: Window) -> NDArray[np.uint8]:
    """Return a table from each signed or unsigned 16-bit value to its 8-bit level, with `window` mapped to 0 to 255.

    Negative values index the table from its end.
    """
    values = np.roll(np.arange(VALUE_RANGE.start, VALUE_RANGE.stop), VALUE_RANGE.start)
    return ((values - window.low) * 256 // window.width).clip(0, 255).astype(np.uint8)
