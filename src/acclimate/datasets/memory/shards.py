"""Reads a data set in several Parquet files, such as a downloaded Hugging Face repository."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.dataset import DataPath, Dataset
from acclimate.datasets.layouts.directory_names import is_container, parse_split
from acclimate.datasets.listing import DirectoryListing, get_suffix
from acclimate.datasets.memory.columns import ID_COLUMN_NAMES, Columns, concatenate_columns, read_parquet_columns
from acclimate.datasets.memory.reading import find_column, read_columns
from acclimate.datasets.tables.records import format_cell, has_inline_items
from acclimate.errors.memory import MultipleDatasetsError
from acclimate.utils.text import format_count, format_list

# As in train-00000-of-00002.parquet.
_SHARD_STEM_PATTERN = re.compile(r"(?P<split>.+)-\d{5}-of-(?P<count>\d{5})(-\w+)?")


def find_shards(listing: DirectoryListing) -> list[str]:
    """Return the Parquet files that hold a directory's images or embeddings, or an empty list if there are none.

    A repository may also have a few image files, for its README. If there are image files, the result has only shards
    named like `train-00000-of-00002.parquet`, and is empty unless their rows outnumber the image files.

    Args:
        listing: The directory's files.
    """
    parquet_names = [name for name in listing.other_files if get_suffix(name) == "parquet"]
    if not listing.images:
        return [name for name in parquet_names if has_inline_items(listing.root / name)]
    shard_names = [
        name
        for name in parquet_names
        if _SHARD_STEM_PATTERN.fullmatch(Path(name).stem) and has_inline_items(listing.root / name)
    ]
    row_count = sum(read_parquet_columns(listing.root / name).row_count for name in shard_names)
    return shard_names if row_count > len(listing.images) else []


def read_shards(data: DataPath, directory: Path, names: Sequence[str], with_labels: bool) -> Dataset:
    """Read Parquet files as one data set. If there are several splits, each id starts with its split.

    Args:
        data: The user's path, with the options for reading it.
        directory: The directory that contains the files.
        names: Their sorted paths relative to `directory`.
        with_labels: Whether to read the classes.

    Raises:
        MultipleDatasetsError: The files belong to several subsets of a repository.
    """
    location = Path(data)
    subsets = sorted({_get_subset(name) for name in names})
    if len(subsets) > 1:
        raise MultipleDatasetsError(
            f"{location} has Parquet files of the subsets {format_list(subsets)}. Pass the directory of one of them.",
            path=location,
            names=subsets,
        )
    shards_by_split = defaultdict(list)
    for name in names:
        shards_by_split[_get_split(name)].append(read_parquet_columns(directory / name))
    splits = {split: concatenate_columns(shards, location) for split, shards in shards_by_split.items()}
    notes = _describe_missing_shards(names)
    if len(splits) > 1:
        splits = {split: _prefix_ids(columns, split) for split, columns in splits.items()}
        sizes = ", ".join(f"{split} ({format_count(columns.row_count, 'row')})" for split, columns in splits.items())
        notes.append(f"Joined the splits {sizes}. A pattern such as 'train-*.parquet' selects one.")
    return read_columns(concatenate_columns(list(splits.values()), location), data, with_labels).with_notes(*notes)


def _get_subset(name: str) -> str:
    """Return the data set subset of the Parquet file at the relative path `name`: "en" for "en/train/0.parquet".

    It consists of the file's directories, except splits and generic names such as "data", so it may be empty.
    """
    return "/".join(part for part in Path(name).parts[:-1] if not (is_container(part) or parse_split(part)))


def _get_split(name: str) -> str:
    """Return the split, such as "train", of the Parquet file at the relative path `name`.

    It comes from the file name, or else from the nearest directory that names a split. If neither does, it is the text
    before the shard number ("extra" in `extra-00000-of-00002.parquet`), or else "data".
    """
    path = Path(name)
    match = _SHARD_STEM_PATTERN.fullmatch(path.stem)
    if match and parse_split(match["split"]):
        return match["split"]
    candidates = [re.sub(r"[-_]\d+$", "", path.stem), *reversed(path.parts[:-1])]
    return next(filter(parse_split, candidates), match["split"] if match else "data")


def _prefix_ids(columns: Columns, split: str) -> Columns:
    """Return `columns` with `split` before each id, as in "train/0", since each split may number its rows from 0."""
    id_column = find_column(columns, ID_COLUMN_NAMES)
    id_cells = columns.cells[id_column] if id_column else (columns.index or range(columns.row_count))
    prefixed_ids = [f"{split}/{format_cell(cell)}" for cell in id_cells]
    if id_column:
        return replace(columns, cells={**columns.cells, id_column: prefixed_ids})
    return replace(columns, index=prefixed_ids)


def _describe_missing_shards(names: Sequence[str]) -> list[str]:
    """Return a warning for each split with fewer files than their names state, such as 2 in `train-00000-of-00002`."""
    matches = filter(None, (_SHARD_STEM_PATTERN.fullmatch(Path(name).stem) for name in names))
    counts = Counter((match["split"], int(match["count"])) for match in matches)
    return [
        f"Read only {count:,} of the {expected_count:,} shards of {split!r}."
        for (split, expected_count), count in counts.items()
        if count < expected_count
    ]
