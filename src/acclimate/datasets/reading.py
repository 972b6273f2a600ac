"""The entry point for reading a data set, which dispatches on the format of the input."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.archives import extract_archive, rename_path_in_errors, replace_error_path
from acclimate.datasets.dataset import Data, DataPath, Dataset, StrPath
from acclimate.datasets.labels import parse_labels
from acclimate.datasets.layouts.directory import read_image_directory
from acclimate.datasets.layouts.list_files import read_list_file
from acclimate.datasets.layouts.path_tables import read_path_table
from acclimate.datasets.layouts.sidecars import FIFTYONE_FILE_NAME, HUGGING_FACE_FILE_NAMES
from acclimate.datasets.listing import is_image_file, list_directory
from acclimate.datasets.memory.columns import convert_to_columns, read_parquet_columns
from acclimate.datasets.memory.reading import read_columns
from acclimate.datasets.memory.shards import find_shards, read_shards
from acclimate.datasets.names import normalise_column_name
from acclimate.datasets.npz import read_npz
from acclimate.datasets.remote import mirror_url, read_with_storage
from acclimate.datasets.tables.records import has_inline_items
from acclimate.datasets.tables.table import TABLE_SUFFIXES, find_table, make_header_finder
from acclimate.errors.datasets import InputNotFoundError, NoClassesError, UnsupportedFormatError
from acclimate.images.window import Window
from acclimate.utils.urls import parse_storage_url

LIST_FILE_SUFFIXES = (".txt", ".lst", ".list")


def read_dataset(data: Data, with_labels: bool = True, bit_depth: int | None = None) -> Dataset:
    """Read the ids, labels and metadata of a data set, without embedding its images.

    A failure to read only the labels is not raised, but recorded in `Dataset.label_error`.

    Args:
        data: A directory or zip file of images, one image, a table or list of paths, an .npz file of embeddings, or
            data in memory. It may be wrapped in a `DataPath`, and a path may be an object storage URL.
        with_labels: Whether to read the labels. If False, the metadata columns are read instead.
        bit_depth: The bit depth with which 16-bit images are read, unless `data` specifies a window.

    Raises:
        InputError: `data` does not exist, has an unsupported format, is malformed, or contains no items.
    """
    data_path = DataPath.from_data(data)
    window = Window.parse(data_path.window, bit_depth)
    return read_with_storage(data_path, lambda local_data: _read_local_data(local_data, with_labels, window))


def read_labelled_dataset(data: Data, bit_depth: int | None = None) -> Dataset:
    """Read the labelled items of a data set. The arguments are those of `read_dataset`.

    Raises:
        NoClassesError: No item has a label.
    """
    return read_dataset(data, bit_depth=bit_depth).select_labelled()


def apply_read_options(options: DataPath, paths: Sequence[StrPath]) -> list[DataPath]:
    """Return a copy of `options` for each of `paths`, with that path as its data.

    If only some of the tables have `options.path_column` or `options.label_column`, that option is None for the other
    paths, so their column is detected automatically.
    """

    def select_column(column_name: str | None, path: StrPath) -> str | None:
        """Return the column option for `path`: None (detect it) if only other tables have it, or else `column_name`."""
        if not column_name or _has_column(path, column_name):
            return column_name
        is_in_other_table = any(_has_column(other_path, column_name) for other_path in paths)
        return None if is_in_other_table else column_name

    return [
        replace(
            options,
            path=path,
            path_column=select_column(options.path_column, path),
            label_column=select_column(options.label_column, path),
        )
        for path in paths
    ]


def _has_column(location: StrPath, column_name: str) -> bool:
    """Return whether `location` is a table file with the column `column_name`. A remote table is downloaded first."""
    path = Path(location)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    if url := parse_storage_url(location):
        path = mirror_url(url)
    if path.suffix.lower() == ".parquet" and path.is_file():
        return normalise_column_name(column_name) in map(normalise_column_name, read_parquet_columns(path).cells)
    return find_table(path, make_header_finder([column_name])) is not None


def _read_local_data(data: DataPath, with_labels: bool, window: Window | None) -> Dataset:
    """Return the data set at a local path or in memory. `window`, if not None, replaces its 16-bit intensity window.

    If `with_labels`, the labels are read. Otherwise the metadata columns are read, and the items are grouped by
    `data.group_column` if that is set.
    """
    if data.is_in_memory:
        dataset = read_columns(convert_to_columns(data.path), data, with_labels)
        dataset = _parse_dataset_labels(dataset, with_labels)
    else:
        dataset = _read_path(data, with_labels)
    dataset = replace(dataset, window=window or dataset.window)
    if data.group_column and not with_labels:
        return dataset.group_by_column(data.group_column)
    return dataset


def _read_path(data: DataPath, with_labels: bool) -> Dataset:
    """Return the data set at a local path, which is a directory, a zip file, another file or a Parquet glob pattern.

    FiftyOne's labels.json stands for the directory that contains it. Labels are read only if `with_labels`.
    """
    path = Path(data)
    if not path.exists():
        return _read_shard_pattern(data, with_labels)
    if path.is_dir():
        return _read_directory(data, with_labels)
    if path.name == FIFTYONE_FILE_NAME:
        return _read_directory(replace(data, path=path.parent), with_labels)
    if path.suffix.lower() == ".zip":
        return _read_zip(data, with_labels)
    dataset = _read_file(data, with_labels)
    return _parse_dataset_labels(dataset, with_labels, minus_one_is_missing=path.name in HUGGING_FACE_FILE_NAMES)


def _read_shard_pattern(data: DataPath, with_labels: bool) -> Dataset:
    """Read the Parquet files that match a glob pattern such as `data/train-*.parquet` as one data set.

    Raises:
        InputNotFoundError: The path of `data` is not such a pattern, or matches no file.
    """
    pattern = Path(data)
    shard_names = []
    if pattern.suffix.lower() == ".parquet" and "*" in pattern.name:
        shard_names = sorted(path.name for path in pattern.parent.glob(pattern.name))
    if not shard_names:
        raise InputNotFoundError(f"{pattern} does not exist.", path=pattern)
    return _parse_dataset_labels(read_shards(data, pattern.parent, shard_names, with_labels), with_labels)


def _read_directory(data: DataPath, with_labels: bool) -> Dataset:
    """Return the data set in a local directory: from its Parquet shards if it has any, or else from its image files."""
    listing = list_directory(Path(data).resolve())
    if shard_names := find_shards(listing):
        return _parse_dataset_labels(read_shards(data, Path(data), shard_names, with_labels), with_labels)
    return read_image_directory(data, listing, with_labels)


def _read_zip(data: DataPath, with_labels: bool) -> Dataset:
    """Extract a zip file and read it as a directory. Errors name the zip file, not the temporary directory."""
    path = Path(data)
    temporary_directory = extract_archive(path)
    directory = Path(temporary_directory.name)
    with rename_path_in_errors(path, directory):
        dataset = _read_directory(replace(data, path=directory), with_labels)
    if dataset.label_error:
        dataset = replace(dataset, label_error=replace_error_path(dataset.label_error, directory, path))
    return replace(dataset, location=path, temporary_directory=dataset.temporary_directory or temporary_directory)


def _read_file(data: DataPath, with_labels: bool) -> Dataset:
    """Return the data set in one file, with raw labels, choosing the reader by the file's suffix.

    The file is a Parquet file of images or embeddings, a table or list of paths, an .npz file or a single image.

    Raises:
        UnsupportedFormatError: The file is none of these.
    """
    path = Path(data)
    suffix = path.suffix.lower()
    if suffix == ".parquet" and has_inline_items(path):
        return read_shards(data, path.parent, [path.name], with_labels)
    if suffix in TABLE_SUFFIXES:
        return read_path_table(data, with_labels)
    if suffix == ".npz":
        return read_npz(data, with_labels)
    if suffix in LIST_FILE_SUFFIXES:
        return read_list_file(path, with_labels)
    if is_image_file(path):
        return Dataset(path, ids=[path.name], labels=[None], root=path.parent.resolve())
    raise UnsupportedFormatError(
        f"{path} has an unsupported format. Expected an image, a directory or .zip file of images, "
        "a table (.csv, .xlsx, .jsonl, .parquet), a .txt list or an .npz file.",
        path=path,
    )


def _parse_dataset_labels(dataset: Dataset, with_labels: bool, minus_one_is_missing: bool = False) -> Dataset:
    """Return `dataset` with None for each marker of a missing label, and with the remaining labels as its `classes`.

    Invalid labels are not raised as an error, but removed, with the reason in `Dataset.label_error`.

    Args:
        dataset: A data set with raw labels.
        with_labels: If False, all labels are removed.
        minus_one_is_missing: Whether the format is known to write -1 for a missing label.
    """
    raw_labels = dataset.labels if with_labels else [None] * len(dataset.ids)
    try:
        labels = parse_labels(raw_labels, dataset.location, minus_one_is_missing)
    except NoClassesError as error:
        return dataset.with_label_error(error)
    return replace(dataset, labels=labels, classes=list(filter(None, set(labels))))
