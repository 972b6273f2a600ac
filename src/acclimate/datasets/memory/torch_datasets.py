"""Reads PyTorch data sets as columns of untransformed images and class names."""

import copy
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.datasets.listing import is_image_name
from acclimate.errors.datasets import InvalidValueError, UnsupportedFormatError

IMAGE_COLUMN = "x"
LABEL_COLUMN = "label"
_TRANSFORM_ATTRIBUTES = ("transform", "transforms", "target_transform")

# Receives the index of a sample, and returns its cells by column name.
type SampleReader = Callable[[int], Mapping[str, Any]]


@dataclass(frozen=True)
class _LazyColumn:
    """An iterable over the field `name` of a PyTorch data set's samples, since its images may not all fit in memory."""

    read_sample: SampleReader
    row_count: int
    name: str

    def __iter__(self) -> Iterator[Any]:
        """Read the samples one at a time, and yield the field `name` of each, or None if a sample lacks it."""
        return (self.read_sample(index).get(self.name) for index in range(self.row_count))


def is_torch_instance(data: Any, class_name: str) -> bool:
    """Return whether `data` is an instance of a class of `torch.utils.data`, without importing PyTorch.

    Args:
        data: Any object.
        class_name: Such as `Dataset` or `Subset`.
    """
    return any(cls.__name__ == class_name and cls.__module__.startswith("torch.") for cls in type(data).__mro__)


def read_torch_columns(dataset: Any, location: Path) -> dict[str, Iterable[Any]]:
    """Return a lazily read column for each field of a map-style PyTorch data set's first sample, by field name.

    Args:
        dataset: A `torch.utils.data.Dataset` whose samples are images, `(image, label)` tuples or dicts.
        location: Its name in error messages.

    Raises:
        UnsupportedFormatError: `dataset` cannot be indexed.
        InvalidValueError: Reading a sample fails. For all but the first, that happens when a column is iterated.
    """
    if is_torch_instance(dataset, "IterableDataset") or not hasattr(dataset, "__len__"):
        raise UnsupportedFormatError(
            f"{location} cannot be indexed. Pass a map-style data set, or a list of its images.", path=location
        )
    row_count = len(dataset)
    read_sample = _make_sample_reader(dataset)
    column_names = read_sample(0) if row_count else ()
    return {name: _LazyColumn(read_sample, row_count, name) for name in column_names}


def _make_sample_reader(dataset: Any) -> SampleReader:
    """Return a function that reads the sample at an index of a PyTorch data set, as values by column name.

    A `Subset` or `ConcatDataset` is read through the data sets that it wraps, which have the class names.
    """
    if is_torch_instance(dataset, "Subset"):
        read_parent = _make_sample_reader(dataset.dataset)
        return lambda index: read_parent(int(dataset.indices[index]))
    if is_torch_instance(dataset, "ConcatDataset"):
        readers = list(map(_make_sample_reader, dataset.datasets))
        offsets = [0, *dataset.cumulative_sizes]

        def read_part(index: int) -> Mapping[str, Any]:
            """Return the sample at `index` of a `ConcatDataset`, from the wrapped data set that contains that index."""
            part_index = bisect_right(offsets, index) - 1
            return readers[part_index](index - offsets[part_index])

        return read_part
    return _make_unwrapped_reader(dataset)


def _make_unwrapped_reader(dataset: Any) -> SampleReader:
    """Return a function that reads the sample at an index as a mapping, with a class name in place of a class index.

    Args:
        dataset: A PyTorch data set other than a `Subset` or `ConcatDataset`.
    """
    class_names = _get_class_names(dataset)
    get_sample = _make_sample_getter(dataset)

    def read_sample(index: int) -> Mapping[str, Any]:
        """Return the untransformed sample at `index` as a mapping, with a class name in place of a known class index.

        An `(image, label)` tuple gets the keys `IMAGE_COLUMN` and `LABEL_COLUMN`. A mapping keeps its own keys.
        """
        try:
            sample = get_sample(index)
        except Exception as error:  # The data set's own code may raise any type.
            raise InvalidValueError(
                f"{type(dataset).__name__}: sample {index} cannot be read with its transforms removed ({error!r}).",
                path=type(dataset).__name__,
                row=index,
            ) from error
        if not isinstance(sample, Mapping):
            values = sample if isinstance(sample, tuple | list) else [sample]
            sample = dict(zip((IMAGE_COLUMN, LABEL_COLUMN), values, strict=False))
        label = sample.get(LABEL_COLUMN)
        if hasattr(label, "item") and label.ndim == 0:
            label = label.item()
        if isinstance(label, Integral):
            return {**sample, LABEL_COLUMN: class_names.get(int(label), label)}
        return sample

    return read_sample


def _make_sample_getter(dataset: Any) -> Callable[[int], Any]:
    """Return a function from an index to the untransformed sample of a PyTorch data set.

    If the data set loads image files, as `ImageFolder` does, a sample has the file's path in place of the decoded
    image.
    """
    samples = getattr(dataset, "samples", None)
    if hasattr(dataset, "loader") and isinstance(samples, list) and samples and is_image_name(str(samples[0][0])):
        return samples.__getitem__
    dataset = _remove_transforms(dataset)
    if hasattr(dataset, "loader") and type(dataset).__getitem__.__module__.startswith("torchvision."):
        load_file = dataset.loader
        dataset.loader = lambda path: path if is_image_name(str(path)) else load_file(path)
    return dataset.__getitem__


def _remove_transforms(dataset: Any) -> Any:
    """Return a shallow copy of a PyTorch data set in which all transforms, also of nested data sets, are the identity.

    The encoder applies its own preprocessing, so it needs the raw images.
    """
    dataset = copy.copy(dataset)
    for name, value in list(vars(dataset).items()):
        if name in _TRANSFORM_ATTRIBUTES and callable(value):
            setattr(dataset, name, _return_arguments)
        elif is_torch_instance(value, "Dataset"):
            setattr(dataset, name, _remove_transforms(value))
        elif name == "datasets" and is_torch_instance(dataset, "ConcatDataset"):
            dataset.datasets = list(map(_remove_transforms, value))
    return dataset


def _return_arguments(*arguments: Any, **keyword_arguments: Any) -> Any:
    """Act as the identity transform: return a dict of keywords (Albumentations), or the positional arguments."""
    if keyword_arguments:
        return keyword_arguments
    return arguments[0] if len(arguments) == 1 else arguments


def _get_class_names(dataset: Any) -> dict[int, str]:
    """Return a mapping from class index to unique class name, which is empty if the data set has no `classes` list.

    ImageNet needs two special cases: a tuple of synonyms gives its first name, and a repeated name gets its index
    appended, as in "crane (134)".
    """
    classes = getattr(dataset, "classes", None)
    if not isinstance(classes, list | tuple | np.ndarray):
        return {}
    names = [str(name[0] if isinstance(name, tuple) else name) for name in classes]
    counts = Counter(names)
    return {index: name if counts[name] == 1 else f"{name} ({index})" for index, name in enumerate(names)}
