"""Combine several data sets that are passed as one source or one target."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.dataset import Data, DataPath, Dataset
from acclimate.datasets.listing import is_image_file
from acclimate.datasets.names import match_names
from acclimate.utils.urls import parse_storage_url


def list_datasets(data: Data) -> list[Data]:
    """Return a `source` or `target` argument as a list with one element for each data set, without reading any.

    Args:
        data: None, one data set, or a list of data sets. A list of images or of image paths is one data set.
    """
    if data is None:
        return []
    if isinstance(data, list) and data and all(map(_is_dataset, data)):
        return data
    return [data]


def join_sources(sources: Sequence[Dataset], known_classes: Sequence[str] = ()) -> list[Dataset]:
    """Unify the spelling of class names across sources, and drop the items that an earlier source has.

    Args:
        sources: Labelled data sets. The first spelling of each class name is used for all.
        known_classes: Names whose spelling takes precedence, such as a model's.

    Returns:
        The sources that still have items, in the same order.
    """
    classes = list(known_classes)
    seen_items: set[tuple[Hashable, str]] = set()
    joined_sources = []
    for source in sources:
        spellings = match_names({*source.get_labels(), *source.classes}, classes)
        labels = [spellings[label] for label in source.get_labels()]
        source = replace(source, labels=labels, classes=[spellings[name] for name in source.classes])
        classes = list(dict.fromkeys([*classes, *spellings.values()]))
        if len(sources) > 1:
            items = list(zip(_list_item_keys(source), labels, strict=True))
            new_indices = [index for index, item in enumerate(items) if item not in seen_items]
            # The location of embeddings in memory is a display name, which unrelated data sets have in common.
            if source.root or source.location.exists():
                seen_items.update(items)
            if not new_indices:
                continue
            source = source.select_items(new_indices)
        joined_sources.append(source)
    return joined_sources


def _is_dataset(element: object) -> bool:
    """Return whether a list element is a whole data set, as opposed to one image or one embedding."""
    if isinstance(element, DataPath) or hasattr(element, "columns") or hasattr(element, "column_names"):
        return True
    if not isinstance(element, str | os.PathLike) or is_image_file(Path(element)):
        return False
    return bool(parse_storage_url(element)) or Path(element).exists()


def _list_item_keys(dataset: Dataset) -> Sequence[Hashable]:
    """Return a key that identifies each item across data sets: its image's full path, or else (location, id)."""
    if dataset.root:
        return dataset.get_paths()
    return [(dataset.location, item_id) for item_id in dataset.ids]
