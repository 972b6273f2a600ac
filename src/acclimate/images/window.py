"""The window, which maps a range of 16-bit values to 8 bits, and its choice from the data."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple, Self

from acclimate.errors import InvalidArgumentError

SENSOR_DEPTHS = (8, 10, 12, 14, 16)
BIT_DEPTHS = range(8, 17)
# Signed and unsigned 16-bit values.
VALUE_RANGE = range(-(2**15), 2**16)
# Data that fill this fraction of their sensor depth are read at that depth, which gives at least 64 grey levels.
MIN_DEPTH_FRACTION = 1 / 4
# A data set uses a common window with others if it fills this fraction of it.
MIN_SHARED_FRACTION = 1 / 8
# The fraction of a data set's images that may exceed its range at each end.
OUTLIER_IMAGE_FRACTION = 0.02
# A fitted window is extended at each end by this fraction of the range, to allow for later images.
MARGIN_FRACTION = 0.1


class Window(NamedTuple):
    """The range of 16-bit values that is scaled to 8 bits.

    A value v maps to the grey level floor(256 * (v - low) / (high - low)), clipped to 0 to 255.

    Attributes:
        low: The value that maps to black.
        high: The exclusive upper limit.
    """

    low: int
    high: int

    @classmethod
    def from_bit_depth(cls, bit_depth: int) -> Self:
        """Return the window that covers all unsigned values of `bit_depth` bits.

        Raises:
            InvalidArgumentError: If `bit_depth` is not 8 to 16.
        """
        if bit_depth not in BIT_DEPTHS:
            raise InvalidArgumentError(
                f"The bit depth must be {BIT_DEPTHS[0]} to {BIT_DEPTHS[-1]}, not {bit_depth}.",
                parameter="bit_depth",
                value=bit_depth,
            )
        return cls(0, 2 ** int(bit_depth))

    @classmethod
    def parse(cls, limits: Sequence[int] | None, bit_depth: int | None = None) -> Self | None:
        """Return the window with `limits`, or else the whole range of `bit_depth`, or None if both are None.

        Args:
            limits: The values of `low` and `high`.
            bit_depth: Used if `limits` is None.

        Raises:
            InvalidArgumentError: If the argument that is used is out of range.
        """
        if limits is None:
            return None if bit_depth is None else cls.from_bit_depth(bit_depth)
        if len(limits) != 2 or not VALUE_RANGE.start <= limits[0] <= limits[1] - 1 < VALUE_RANGE.stop:
            raise InvalidArgumentError(
                f"The window must be a lower and a higher value from {VALUE_RANGE.start} to {VALUE_RANGE.stop}, "
                f"not {limits}.",
                parameter="window",
                value=limits,
            )
        return cls(int(limits[0]), int(limits[1]))

    @property
    def width(self) -> int:
        """The number of values in the window."""
        return self.high - self.low

    @property
    def bit_depth(self) -> int | None:
        """The bit depth whose whole range equals this window, or None if there is none."""
        return next((depth for depth in BIT_DEPTHS if self == (0, 2**depth)), None)

    def __str__(self) -> str:
        """Return a phrase that says how images are read, such as "as 12-bit data" or "with the window 0 to 900"."""
        return f"as {self.bit_depth}-bit data" if self.bit_depth else f"with the window {self.low} to {self.high}"


class ValueRange(NamedTuple):
    """Statistics of the sample values of an image, or of a data set.

    Attributes:
        minimum: The lowest value.
        maximum: The highest value.
        low: The lowest value, excluding no-data values and outliers.
        high: The highest value, with the same exclusions.
        median: The median, with the same exclusions.
    """

    minimum: int
    maximum: int
    low: int
    high: int
    median: int

    @classmethod
    def from_image_ranges(cls, image_ranges: Sequence[Self]) -> Self:
        """Combine the value ranges of single images into the range of their data set.

        `low` and `high` ignore the most extreme `OUTLIER_IMAGE_FRACTION` of the images. They and `median` also ignore
        constant images, such as no-data tiles, unless all are constant.
        """
        varied_ranges = [values for values in image_ranges if values.low < values.high] or image_ranges
        outlier_count = int(OUTLIER_IMAGE_FRACTION * len(varied_ranges))
        return cls(
            minimum=min(values.minimum for values in image_ranges),
            maximum=max(values.maximum for values in image_ranges),
            low=sorted(values.low for values in varied_ranges)[outlier_count],
            high=sorted(values.high for values in varied_ranges)[-1 - outlier_count],
            median=int(statistics.median(values.median for values in varied_ranges)),
        )

    def can_fill(self, window: Window, fraction: float) -> bool:
        """Return whether the range from `low` to `high` is at least `fraction` of the width of `window`."""
        return self.high - self.low >= fraction * window.width

    def is_compatible_with(self, window: Window, fraction: float) -> bool:
        """Return whether the median is inside `window`, and `high - low` is at least `fraction` of its width."""
        return window.low <= self.median < window.high and self.can_fill(window, fraction)


def find_sensor_depth(value: int) -> int:
    """Return the smallest common sensor bit depth (8, 10, 12, 14 or 16) that can represent `value`."""
    return next(depth for depth in SENSOR_DEPTHS if value < 2**depth)


def choose_windows(ranges: Sequence[ValueRange]) -> list[Window]:
    """Return a window, the range of 16-bit values to scale to 8 bits, for each data set's entry in `ranges`.

    If every data set spans enough of its sensor's bit depth, each gets the whole range of that depth, such as 0 to
    4096 for 12 bits. Otherwise they get one window that is fitted to all their values, so that equal values map to
    equal grey levels. A data set that would have too little contrast in that window gets its own.
    """
    depth_windows = list(filter(None, map(_find_depth_window, ranges)))
    if len(depth_windows) == len(ranges):
        return depth_windows
    low = min(values.low for values in ranges)
    high = max(values.high for values in ranges) + 1
    margin = round(MARGIN_FRACTION * (high - low))
    common_window = Window(max(low - margin, VALUE_RANGE.start), min(high + margin, VALUE_RANGE.stop))
    if len(ranges) == 1:
        return [common_window]
    return [
        common_window if values.can_fill(common_window, MIN_SHARED_FRACTION) else choose_windows([values])[0]
        for values in ranges
    ]


def _find_depth_window(values: ValueRange) -> Window | None:
    """Return the whole range of the smallest sensor bit depth that holds `values`, such as 0 to 4096 for 12 bits.

    Return None if a value is negative, or if the values vary but span less than `MIN_DEPTH_FRACTION` of that range.
    """
    window = Window.from_bit_depth(find_sensor_depth(values.maximum))
    is_constant = values.low == values.high
    return window if values.minimum >= 0 and (is_constant or values.can_fill(window, MIN_DEPTH_FRACTION)) else None
