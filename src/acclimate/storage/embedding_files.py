"""The .npy files that hold a project's embeddings, as N x D little-endian float32."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from acclimate.numerics.arrays import Floats, iter_blocks
from acclimate.utils.files import write_atomically

_DTYPE = np.dtype("<f4")


def map_embeddings(path: Path) -> Floats:
    """Return the array in `path`, memory-mapped and read-only."""
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def write_embeddings(path: Path, *blocks: Floats) -> None:
    """Replace `path` atomically with the concatenation of one or more `blocks`, each N x D."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        _write_header(file, sum(map(len, blocks)), blocks[0].shape[1])
        for block in blocks:
            _write_rows(file, block)


def append_embeddings(path: Path, kept_row_count: int, embeddings: Floats) -> None:
    """Write `embeddings` after the first `kept_row_count` rows of `path`, and discard any other rows.

    The file is changed in place, because Windows cannot replace a file that a process has mapped. The header is written
    last, so an interruption leaves the old array. NumPy pads the header to the same length for any number of rows.
    """
    with path.open("r+b") as file:
        embedding_dim = _read_embedding_dim(file)
        file.seek(embedding_dim * kept_row_count * _DTYPE.itemsize, os.SEEK_CUR)
        _write_rows(file, embeddings)
        _flush_to_disk(file)
        file.seek(0)
        _write_header(file, kept_row_count + len(embeddings), embeddings.shape[1])
        _flush_to_disk(file)


def salvage_embeddings(path: Path) -> Floats:
    """Read every complete row of a damaged file into memory. The result is 0 x 0 if the header is unreadable."""
    with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        embedding_dim = _read_embedding_dim(file)
        values = np.fromfile(file, _DTYPE)
        row_count = len(values) // embedding_dim
        return values[: row_count * embedding_dim].reshape(-1, embedding_dim)
    return np.zeros((0, 0), _DTYPE)


def _read_embedding_dim(file: BinaryIO) -> int:
    """Read the .npy header of `file` and return the number of columns. The file position is left at the first row."""
    np.lib.format.read_magic(file)
    shape, _, _ = np.lib.format.read_array_header_1_0(file)
    return shape[1]


def _write_header(file: BinaryIO, row_count: int, embedding_dim: int) -> None:
    """Write the .npy header of a `row_count` x `embedding_dim` float32 array at the current position of `file`."""
    header = {"descr": _DTYPE.str, "fortran_order": False, "shape": (row_count, embedding_dim)}
    np.lib.format.write_array_header_1_0(file, header)


def _write_rows(file: BinaryIO, embeddings: Floats) -> None:
    """Write `embeddings` to `file` as raw little-endian float32, one block of rows at a time to limit memory use."""
    file.writelines(embeddings[rows].astype(_DTYPE).tobytes() for rows in iter_blocks(*embeddings.shape))


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
