"""Embed image files: hash them, look them up in the cache, and decode and embed the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from acclimate.encoders import cluster
from acclimate.encoders.batches import BatchResult, EmbeddingJob, embed_batches, embed_from_processes
from acclimate.encoders.cache import open_embedding_table
from acclimate.encoders.digests import compute_file_digests
from acclimate.encoders.encoder import Encoder
from acclimate.images.decoding import read_image
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats
from acclimate.utils.processes import should_use_processes
from acclimate.utils.progress import track_progress

CHECK_BATCH_SIZE = 64

_CACHE_DTYPE = "<f4"


@dataclass
class EmbeddedFiles:
    """The result of embedding a sequence of files, of which N were readable.

    Attributes:
        digests: The SHA-256 of each readable file, in the order of the input.
        stamps: The size and timestamps of each readable file.
        unreadable: The reason for each other file.
        embeddings: N x D, in float32.
    """

    digests: list[str]
    stamps: list[str]
    unreadable: dict[Path, str]
    embeddings: Floats


class _EmbeddingMatrix:
    """A matrix with one embedding row for each of `row_count` files, which are filled in any order.

    It is allocated when the first embedding arrives, because the dimension is unknown until then.
    """

    def __init__(self, row_count: int) -> None:
        self.is_filled = np.zeros(row_count, bool)
        self._values = np.zeros((0, 0), np.float32)

    def fill_rows(self, rows: list[int], embedding: Floats) -> None:
        """Copy `embedding` to each of `rows`, and mark them as filled. The first call allocates the matrix."""
        if not len(self._values):
            self._values = np.empty((len(self.is_filled), len(embedding)), np.float32)
        for row in rows:
            self._values[row] = embedding
            self.is_filled[row] = True

    def get_filled_rows(self) -> Floats:
        """Return the embeddings of the filled rows, in order. If all rows are filled, the matrix is not copied."""
        rows = np.flatnonzero(self.is_filled)
        return self._values if len(rows) == len(self._values) else self._values[rows]


def embed_files(files: Sequence[ImageFile], encoder: Encoder, use_cache: bool = True) -> EmbeddedFiles:
    """Embed `files` with `encoder`. Identical files are embedded once. Inside `on_cluster`, the cluster embeds them.

    Args:
        files: The images. Unreadable ones are reported in the result, and raise no error.
        encoder: The encoder. One with unsaved weights, whose `spec` is None, uses neither the cache nor a cluster.
        use_cache: Whether to read and write cached digests and embeddings.
    """
    return get_or_compute_embeddings(files, encoder.cache_key if use_cache else None, lambda: encoder)


def get_or_compute_embeddings(
    files: Sequence[ImageFile], cache_key: str | None, get_encoder: Callable[[], Encoder]
) -> EmbeddedFiles:
    """Return the embeddings of `files`: read those that are cached, and compute and cache the others.

    Neither the encoder nor PyTorch is loaded if every embedding is cached. Identical files are embedded once, and
    unreadable files are reported in the result.

    Args:
        files: The images.
        cache_key: The encoder's key in the cache. None disables the cache.
        get_encoder: Returns the encoder. It is called only if a file is not in the cache.
    """
    use_cache = bool(cache_key)
    hashed = compute_file_digests([file.path for file in files], use_cache)
    pending_rows = _group_rows_by_key(files, hashed.digests)
    unreadable = hashed.unreadable
    matrix = _EmbeddingMatrix(len(files))
    with open_embedding_table(cache_key) if cache_key else nullcontext() as table:
        if table:
            for key, content in table.find_rows(list(pending_rows)):
                matrix.fill_rows(pending_rows.pop(key), np.frombuffer(content, _CACHE_DTYPE))
        jobs = [EmbeddingJob(key, files[rows[0]], hashed.digests[rows[0]]) for key, rows in pending_rows.items()]
        for embeddings, reasons in _run_jobs(jobs, get_encoder, use_cache):
            for job, reason in reasons.items():
                unreadable |= {files[row].path: reason for row in pending_rows[job.key]}
            for job, embedding in embeddings.items():
                matrix.fill_rows(pending_rows[job.key], embedding)
            if table:  # After each batch, so that an interrupted run can resume.
                table.upsert_rows((job.key, row.astype(_CACHE_DTYPE).tobytes()) for job, row in embeddings.items())
    return EmbeddedFiles(
        digests=list(compress(hashed.digests, matrix.is_filled)),
        stamps=list(compress(hashed.stamps, matrix.is_filled)),
        unreadable=unreadable,
        embeddings=matrix.get_filled_rows(),
    )


def check_image_files(files: Sequence[ImageFile]) -> tuple[dict[ImageFile, str], dict[Path, str]]:
    """Hash and decode `files` without embedding them.

    Returns:
        The digest of each file that can be opened, and the reason for each file that cannot be opened or decoded.
    """
    hashed = compute_file_digests([file.path for file in files], use_cache=False)
    digests = {file: digest for file, digest in zip(files, hashed.digests, strict=True) if digest}
    unreadable = hashed.unreadable
    # Each image is decoded at the smallest possible size, and only that size is kept.
    batches = embed_batches(digests, lambda file: read_image(file, min_side=1).size, np.array, CHECK_BATCH_SIZE)
    with track_progress("Checking images", len(digests)) as advance:
        for sizes, reasons in batches:
            unreadable |= {file.path: reason for file, reason in reasons.items()}
            advance(len(sizes) + len(reasons))
    return digests, unreadable


def _group_rows_by_key(files: Sequence[ImageFile], digests: list[str]) -> dict[str, list[int]]:
    """Return a mapping from each embedding cache key to the indices of the `files` that have that key.

    A key is the file's digest, followed by its intensity window (for 16-bit images) if it has one. Unreadable files
    have an empty digest, and are left out.
    """
    rows_by_key: dict[str, list[int]] = {}
    for row, (file, digest) in enumerate(zip(files, digests, strict=True)):
        if digest:
            key = f"{digest}/{tuple(file.window)}" if file.window else digest
            rows_by_key.setdefault(key, []).append(row)
    return rows_by_key


def _run_jobs(
    jobs: list[EmbeddingJob], get_encoder: Callable[[], Encoder], use_cache: bool
) -> Iterator[BatchResult[EmbeddingJob]]:
    """Embed `jobs` on the active Ray cluster or on this machine, and report the progress.

    Yield (embeddings by job, failure reasons by job) for each batch. Without jobs, the encoder is not loaded. An
    encoder with unsaved weights, whose `spec` is None, always runs on this machine.
    """
    if not jobs:
        return
    encoder = get_encoder()
    if cluster.active_address.get() and encoder.spec:
        batches = cluster.embed_on_cluster(jobs, encoder)
    else:
        batches = _embed_locally(jobs, encoder, use_cache)
    with track_progress("Embedding", len(jobs)) as advance:
        for embeddings, reasons in batches:
            yield embeddings, reasons
            advance(len(embeddings) + len(reasons))


def _embed_locally(jobs: list[EmbeddingJob], encoder: Encoder, use_cache: bool) -> Iterator[BatchResult[EmbeddingJob]]:
    """Return an iterator that embeds `jobs` on this machine, as (embeddings, failure reasons) for each batch.

    Threads decode the images, except for many jobs on a GPU, which only processes can supply fast enough. `use_cache`
    allows a cached OpenVINO model.
    """
    from acclimate.encoders.device import Device
    from acclimate.encoders.openvino_runtime import select_runtime

    runtime = select_runtime(encoder, len(jobs), use_cache)
    preprocessing = encoder.preprocessing
    if Device.detect().name != "cpu" and should_use_processes(len(jobs)):
        return embed_from_processes(jobs, preprocessing, runtime.embed_images, runtime.batch_size)
    return embed_batches(jobs, lambda job: job.load_pixels(preprocessing), runtime.embed_images, runtime.batch_size)
