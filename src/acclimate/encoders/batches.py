"""The embedding loop: decode images on other threads or in other processes, and embed them in batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

import numpy as np

from acclimate.errors.images import UnreadableImageError
from acclimate.images.preprocessing import Pixels, Preprocessing
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats
from acclimate.utils.files import compute_file_digest
from acclimate.utils.prefetch import prefetch_batches
from acclimate.utils.processes import map_in_processes

# The limit on the pixels that a decoder process returns for one batch.
MAX_BATCH_BYTES = 2**25

# The result of one batch: the embedding of each readable item, and the reason for each unreadable one.
type BatchResult[Item] = tuple[dict[Item, Floats], dict[Item, str]]


class EmbeddingJob(NamedTuple):
    """One image file to embed.

    Attributes:
        key: The key of its embedding in the cache.
        file: The file to decode.
        digest: The SHA-256 that the file must still have after it has been decoded.
    """

    key: str
    file: ImageFile
    digest: str

    def load_pixels(self, preprocessing: Preprocessing) -> Pixels:
        """Decode the file, and return its pixels after the resize and crop of `preprocessing`.

        Raises:
            UnreadableImageError: If the file cannot be decoded, or no longer has `digest`. The embedding of a changed
                file would be cached under the digest of another image.
        """
        pixels = preprocessing.load_pixels(self.file)
        if compute_file_digest(self.file.path) != self.digest:
            raise UnreadableImageError.from_reason(self.file.path, "it changed while it was being read")
        return pixels


class _DecodedBatch(NamedTuple):
    """One batch of images that a worker process has decoded.

    Attributes:
        pixel_file: A temporary file with the concatenated uint8 pixels of the readable images.
        reasons: For each job, the reason why its image is unreadable, or None if the image is in `pixel_file`.
    """

    pixel_file: Path
    reasons: list[str | None]


def embed_batches[Item, Input](
    items: Iterable[Item], decode: Callable[[Item], Input], embed: Callable[[list[Input]], Floats], batch_size: int
) -> Iterator[BatchResult[Item]]:
    """Decode and embed `items` in batches, while threads decode the next batches.

    Args:
        items: Hashable items.
        decode: Reads one item. An `UnreadableImageError` or an `OSError` marks the item as unreadable.
        embed: Maps N results of `decode` to an N x D array.
        batch_size: The maximum N.

    Yields:
        For each batch, in order: the embedding of each readable item, and the reason why each other is unreadable.
    """
    batches = batched(items, batch_size, strict=False)
    for decoded_batch in prefetch_batches(lambda item: (item, _try_decode(decode, item)), batches):
        yield _embed_readable_items(decoded_batch, embed)


def embed_from_processes(
    jobs: list[EmbeddingJob], preprocessing: Preprocessing, embed: Callable[[list[Pixels]], Floats], batch_size: int
) -> Iterator[BatchResult[EmbeddingJob]]:
    """Decode `jobs` in worker processes, which is fast enough to supply a GPU, and embed them in this process.

    The processes return the pixels in temporary files, because their single result pipe is too slow.

    Args:
        jobs: The files to embed.
        preprocessing: Converts each file to pixels.
        embed: Maps N preprocessed images to an N x D array.
        batch_size: The maximum N. It is reduced to stay within `MAX_BATCH_BYTES`.

    Yields:
        For each batch, in order: the embedding of each readable job, and the reason why each other is unreadable.
    """
    batch_size = max(1, min(batch_size, MAX_BATCH_BYTES // math.prod(preprocessing.shape)))
    batches = list(batched(jobs, batch_size, strict=False))
    with TemporaryDirectory(prefix="acclimate-", ignore_cleanup_errors=True) as directory:
        decoded_batches = map_in_processes(partial(_decode_to_file, preprocessing, directory), batches)
        # Each file is one item to prefetch, so that threads read the next files during the embedding.
        loaded_batches = prefetch_batches(
            partial(_read_decoded_batch, preprocessing), batched(decoded_batches, 1, strict=True)
        )
        for batch, (inputs,) in zip(batches, loaded_batches, strict=True):
            yield _embed_readable_items(list(zip(batch, inputs, strict=True)), embed)


def _decode_to_file(preprocessing: Preprocessing, directory: str, jobs: Sequence[EmbeddingJob]) -> _DecodedBatch:
    """Decode `jobs` in a worker process, and write the readable images to one new file in `directory`.

    Returns:
        The path of that file, and for each job the reason why its image is unreadable, or None.
    """
    results = [_try_decode(lambda job: job.load_pixels(preprocessing), job) for job in jobs]
    with NamedTemporaryFile(dir=directory, delete=False) as file:
        file.write(b"".join(result.tobytes() for result in results if not isinstance(result, str)))
    return _DecodedBatch(Path(file.name), [result if isinstance(result, str) else None for result in results])


def _read_decoded_batch(preprocessing: Preprocessing, batch: _DecodedBatch) -> list[Pixels | str]:
    """Return each image of `batch` as pixels, or as the reason why it is unreadable. Delete its temporary file."""
    images = iter(np.fromfile(batch.pixel_file, np.uint8).reshape(-1, *preprocessing.shape))
    batch.pixel_file.unlink()
    return [reason or next(images) for reason in batch.reasons]


def _try_decode[Item, Input](decode: Callable[[Item], Input], item: Item) -> Input | str:
    """Return `decode(item)`, or the reason why the item is unreadable."""
    try:
        return decode(item)
    except UnreadableImageError as error:
        return error.reason
    except OSError as error:
        return error.strerror or str(error)


def _embed_readable_items[Item, Input](
    batch: list[tuple[Item, Input | str]], embed: Callable[[list[Input]], Floats]
) -> BatchResult[Item]:
    """Call `embed` on the items of `batch` that were decoded.

    Args:
        batch: Pairs of an item and either its decoded input or a string that says why it is unreadable.
        embed: Maps N decoded inputs to an N x D array.

    Returns:
        A mapping from each readable item to its embedding, and one from each unreadable item to the reason.
    """
    inputs = {item: result for item, result in batch if not isinstance(result, str)}
    reasons = {item: result for item, result in batch if isinstance(result, str)}
    embeddings = dict(zip(inputs, embed(list(inputs.values())), strict=True)) if inputs else {}
    return embeddings, reasons
