"""Read and write embeddings as an .npz file.

The array `x` (N x D) is required. `y`, `ids`, `group` and metadata columns are optional arrays of length N. `write_npz`
also records the encoder spec in `embedding`, and the intensity window in `window`.
"""

import json
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.datasets.dataset import DataPath, Dataset
from acclimate.datasets.layouts.path_tables import is_metadata_column, map_cells_to_ids
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors import AcclimateError
from acclimate.errors.datasets import InvalidValueError, MalformedFileError, MissingColumnError, UnsupportedFormatError
from acclimate.images.window import Window
from acclimate.numerics.arrays import Floats, find_non_finite_row
from acclimate.utils.limits import MAX_UNPACKED_BYTES, check_size
from acclimate.utils.outputs import OutputFile

# These arrays are never metadata columns.
RESERVED_ARRAY_NAMES = ("x", "y", "ids", "embedding")
_ALWAYS_LOADED_NAMES = ("x", "ids", "group", "embedding", "window")
# The NumPy dtype kinds of integers, booleans and strings.
_METADATA_DTYPE_KINDS = "iubSU"


def read_npz(data: DataPath, with_labels: bool) -> Dataset:
    """Read a file of embeddings. Without `ids`, an item's id is its row number.

    Args:
        data: The path of the file, with the options for reading it.
        with_labels: Whether to load `y`. If False, the metadata columns are loaded instead.

    Raises:
        MissingColumnError: The file has no array `x`.
        InvalidValueError: An array has the wrong shape or type, or an invalid value.
        MalformedFileError: The file is damaged.
        UnsupportedFormatError: A required array contains pickled objects.
    """
    path = Path(data)
    arrays = _load_arrays(path, with_labels)
    if "x" not in arrays:
        raise MissingColumnError(f"{path} has no array named x.", path=path, column_name="x")
    embeddings = parse_embeddings(arrays["x"], path, "x")
    row_count = len(embeddings)
    arrays.setdefault("ids", np.arange(row_count))

    def read_cells(name: str) -> list[str]:
        """Return the array `name` as one stripped string for each row of embeddings."""
        return _format_cells(arrays[name], row_count, path, name)

    ids = read_cells("ids")
    if "" in ids:
        row = ids.index("")
        raise InvalidValueError(f"{path}: the id of row {row} is empty.", path=path, column_name="ids", row=row)
    raw_labels = read_cells("y") if "y" in arrays else [""] * row_count
    metadata_names = [] if with_labels else _list_metadata_arrays(arrays, row_count, data)
    encoder_spec = _read_encoder_spec(arrays)
    return Dataset(
        path,
        ids,
        labels=[label or None for label in raw_labels],
        embeddings=embeddings,
        encoder_spec=encoder_spec,
        groups=map_cells_to_ids(ids, read_cells("group")) if "group" in arrays else {},
        # In another program's file, an array named `window` has an unrelated meaning.
        window=_read_window(arrays) if encoder_spec else None,
        columns={name: map_cells_to_ids(ids, read_cells(name)) for name in metadata_names},
    )


def parse_embeddings(values: NDArray, location: Path, name: str) -> Floats:
    """Validate embeddings, and return them as a C-contiguous float32 array.

    Args:
        values: The embeddings, N x D, of any numeric or boolean type.
        location: The input, for error messages.
        name: The name of the array or column, for error messages.

    Raises:
        InvalidValueError: `values` is empty, has another shape or type, or is not finite in float32.
    """
    if values.ndim != 2 or values.size == 0 or values.dtype.kind not in "fiub":
        raise InvalidValueError(
            f"{location}: {name} must be a non-empty N x D array of numbers, "
            f"not {values.dtype} of shape {values.shape}.",
            path=location,
            column_name=name,
        )
    with np.errstate(over="ignore"):
        embeddings = np.ascontiguousarray(values, np.float32)
    row = find_non_finite_row(embeddings)
    if row is not None:
        raise InvalidValueError(
            f"{location}: row {row} of {name} contains NaN or infinity.", path=location, column_name=name, row=row
        )
    return embeddings


def write_npz(output: OutputFile, dataset: Dataset, embeddings: Floats, encoder_spec: EncoderSpec | None) -> None:
    """Write embeddings in the format that `read_npz` reads.

    Args:
        output: The file to write atomically.
        dataset: The N items, whose ids, labels, groups and window are written.
        embeddings: The embedding of each item, N x D.
        encoder_spec: The encoder that computed `embeddings`, or None if it is unknown.
    """
    arrays = {"x": embeddings, "ids": np.array(dataset.ids)}
    if any(dataset.labels):
        arrays["y"] = np.array([label or "" for label in dataset.labels])
    if dataset.groups:
        arrays["group"] = np.array([dataset.groups.get(item_id, "") for item_id in dataset.ids])
    if encoder_spec:
        arrays["embedding"] = np.array(json.dumps(encoder_spec.to_dict()))
    if dataset.window:
        arrays["window"] = np.array(dataset.window)
    with output.write_atomically() as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def _load_arrays(path: Path, with_labels: bool) -> dict[str, NDArray]:
    """Return the arrays of the .npz file at `path` by name, without unpickling anything.

    The result has those of `_ALWAYS_LOADED_NAMES` that exist. If `with_labels`, it also has the labels `y`. Otherwise
    it has every array but `y`, as possible metadata, skipping any such array that is pickled.

    Raises:
        LimitExceededError: The uncompressed size is above `MAX_UNPACKED_BYTES`.
        UnsupportedFormatError: An array other than metadata is pickled.
        MalformedFileError: The file is damaged.
    """
    names: Sequence[str] = (*_ALWAYS_LOADED_NAMES, "y") if with_labels else _ALWAYS_LOADED_NAMES
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip
            unpacked_size = sum(member.file_size for member in archive.zip.infolist())
            check_size(path, unpacked_size, MAX_UNPACKED_BYTES, "unpacks to")
            arrays = {name: archive[name] for name in names if name in archive}
            if not with_labels:
                for name in sorted(set(archive).difference(names, RESERVED_ARRAY_NAMES)):
                    with suppress(ValueError):
                        arrays[name] = np.asarray(archive[name])
            return arrays
    except AcclimateError:  # `AcclimateError` is a `ValueError`, which the next clause would catch.
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise UnsupportedFormatError(
                f"{path} contains pickled Python objects, which are unsafe to load. "
                "Save y, ids and group with .astype(str).",
                path=path,
            ) from error
        raise MalformedFileError(f"{path} is not a readable .npz file ({error}).", path=path) from error


def _list_metadata_arrays(arrays: dict[str, NDArray], row_count: int, data: DataPath) -> list[str]:
    """Return the names of the arrays that have one integer, boolean or string for each row, and are not labels."""
    names = []
    for name, values in arrays.items():
        is_column = values.shape == (row_count,) and values.dtype.kind in _METADATA_DTYPE_KINDS
        if is_column and name not in RESERVED_ARRAY_NAMES and is_metadata_column(name, data):
            names.append(name)
    return names


def _read_encoder_spec(arrays: dict[str, NDArray]) -> EncoderSpec | None:
    """Return the encoder spec stored as JSON in the .npz array `embedding`, or None if it is missing or invalid."""
    try:
        return EncoderSpec.from_dict(json.loads(arrays["embedding"].item()))
    except KeyError, TypeError, ValueError:
        return None


def _read_window(arrays: dict[str, NDArray]) -> Window | None:
    """Return the 16-bit intensity window in the .npz array `window`, or None unless that is a (low, high) pair."""
    if "window" not in arrays or arrays["window"].shape != (2,):
        return None
    return Window.parse(arrays["window"].tolist())


def _format_cells(values: NDArray, row_count: int, path: Path, name: str) -> list[str]:
    """Return `values`, the array `name` of the .npz file at `path`, as one stripped string for each row.

    Raises:
        InvalidValueError: The shape is neither `row_count` nor `row_count` x 1, or a float is not a whole number.
    """
    if values.shape not in ((row_count,), (row_count, 1)):
        raise InvalidValueError(
            f"{path}: {name} has shape {values.shape}, but x has {row_count} rows.", path=path, column_name=name
        )
    if values.dtype.kind == "f":
        if not np.all(np.isfinite(values) & (values == values.round())):
            raise InvalidValueError(
                f"{path}: {name} contains NaN or fractions. Expected strings or integers.", path=path, column_name=name
            )
        values = values.astype(np.int64)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "surrogateescape")
    return [str(value).strip() for value in values.ravel().tolist()]
