"""Choose the intensity window with which all 16-bit images of a data set are read."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace

from acclimate.datasets.dataset import Dataset
from acclimate.encoders.cache import get_or_compute
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors import Remedy
from acclimate.errors.datasets import ValueRangeError
from acclimate.images.window import MIN_SHARED_FRACTION, ValueRange, Window, choose_windows, find_sensor_depth
from acclimate.utils.files import get_file_stamp

logger = logging.getLogger(__name__)

# Images whose values span a smaller fraction of the model's window have fewer than 16 grey levels.
MIN_CONTRAST_FRACTION = 1 / 16
# Fewer images may all be dark or empty by chance, so low contrast in them is a warning and not an error.
MIN_REJECTED_IMAGE_COUNT = 10


def fit_windows(
    datasets: Sequence[Dataset], model_window: Window | None = None, use_cache: bool = True
) -> list[Dataset]:
    """Return `datasets`, with an intensity window fitted to each that has 16-bit images and no window yet.

    A window is the range of pixel values that maps to black through white. Each chosen window is logged as a warning.

    Args:
        datasets: The sources and the target of one project.
        model_window: The window of the model that the project starts from. If it was fitted to a narrow value range, it
            is used for the data sets that are compatible with it. A window that only states a sensor depth is not,
            since a new site may have another camera.
        use_cache: Whether to cache the measured value ranges.
    """
    value_ranges = {}
    for index, dataset in enumerate(datasets):
        if value_range := _measure_value_range(dataset, use_cache):
            value_ranges[index] = value_range
    windows = choose_windows(list(value_ranges.values()))
    fitted_model_window = model_window if model_window and not model_window.bit_depth else None

    windowed_datasets = list(datasets)
    for (index, value_range), window in zip(value_ranges.items(), windows, strict=True):
        if fitted_model_window and value_range.is_compatible_with(fitted_model_window, MIN_SHARED_FRACTION):
            window = fitted_model_window
        logger.warning("Reading the 16-bit files of %s %s.", datasets[index].location, window)
        windowed_datasets[index] = replace(datasets[index], window=window)
    return windowed_datasets


def apply_window(dataset: Dataset, window: Window | None, use_cache: bool = True) -> Dataset:
    """Return `dataset` with an existing model's 16-bit intensity window, after checking that its pixel values fit.

    Args:
        dataset: The new data. It is returned unchanged if it already has a window, or has no 16-bit images.
        window: The model's window. With None, each 16-bit image is later read with a window of its own.
        use_cache: Whether to cache the measured value range.

    Raises:
        ValueRangeError: The images have a greater bit depth than `window`, or almost no contrast in it.
    """
    if not window:
        return dataset
    value_range = _measure_value_range(dataset, use_cache)
    if not value_range:
        return dataset
    _check_bit_depth(dataset, value_range, window)
    _check_contrast(dataset, value_range, window)
    return replace(dataset, window=window)


def _check_bit_depth(dataset: Dataset, value_range: ValueRange, window: Window) -> None:
    """Raise `ValueRangeError` if the pixel values of `dataset`, in `value_range`, exceed the bit depth of `window`.

    Only a window that spans a whole bit depth, such as 0 to 4096 for 12 bits, is checked.
    """
    if not window.bit_depth or value_range.high < window.high:
        return
    bit_depth = find_sensor_depth(value_range.high)
    raise ValueRangeError(
        f"{dataset.location} contains {bit_depth}-bit values, but the model's images had {window.bit_depth} bits. "
        f"A bit depth of {bit_depth} scales the values down, and one of {window.bit_depth} clips them.",
        remedy=Remedy("scale them down", None, {"bit_depth": bit_depth}),
        path=dataset.location,
        low=value_range.low,
        high=value_range.high,
    )


def _check_contrast(dataset: Dataset, value_range: ValueRange, window: Window) -> None:
    """Raise `ValueRangeError`, or log a warning for a small data set, if the images are nearly blank in `window`."""
    if value_range.is_compatible_with(window, MIN_CONTRAST_FRACTION):
        return
    message = (
        f"{dataset.location} contains values from {value_range.low} to {value_range.high}, "
        f"which are nearly blank when read {window}."
    )
    if len(dataset.ids) < MIN_REJECTED_IMAGE_COUNT:
        logger.warning("%s", message)
        return
    (fitted_window,) = choose_windows([value_range])
    raise ValueRangeError(
        f"{message} Specify a window: {window.low} to {window.high} reads them like the model's images.",
        remedy=Remedy("read them with full contrast", None, {"window": (fitted_window.low, fitted_window.high)}),
        path=dataset.location,
        low=value_range.low,
        high=value_range.high,
    )


def _measure_value_range(dataset: Dataset, use_cache: bool) -> ValueRange | None:
    """Return the value range of the 16-bit images, or None if there are none or `dataset` already has a window."""
    if dataset.window or dataset.root is None:
        return None
    from acclimate.images.decoding import can_have_high_bit_depth, measure_value_range

    file_names = list(filter(can_have_high_bit_depth, dataset.get_file_names()))
    if not file_names:
        return None
    paths = [dataset.root / file_name for file_name in file_names]
    if not use_cache:
        return measure_value_range(paths)

    # Measuring opens every file, so the result is cached until one of the files changes.
    inputs = repr([EncoderSpec.VERSION, dataset.root, file_names, [get_file_stamp(path) for path in paths]])
    cache_key = hashlib.sha256(inputs.encode()).hexdigest()
    fields = json.loads(get_or_compute(cache_key, lambda: json.dumps(measure_value_range(paths))))
    return ValueRange(*fields) if fields else None
