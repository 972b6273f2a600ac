"""Decode, cache and embed the images of a training set."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from acclimate.encoders.batches import embed_batches
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.openvino_runtime import select_runtime
from acclimate.errors.images import UnreadableImageError
from acclimate.finetune.budget import measure_seconds
from acclimate.finetune.distributed import get_world
from acclimate.images.decoding import read_image
from acclimate.images.preprocessing import Pixels, Preprocessing
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats, Ints
from acclimate.utils.progress import track_progress

# The number of images on which the decoding time and the image size are measured.
SAMPLE_SIZE = 16


class ImageSet:
    """A list of image files that can be decoded at an encoder's input size, cached in memory and embedded.

    Args:
        files: The images.
        encoder: Provides the preprocessing, and the network for `embed`.
        max_cache_bytes: The memory for decoded images. Those that fit are decoded only once.
        first_preprocessing: If set, it is applied to each file first, and the encoder's preprocessing to its output.
    """

    def __init__(
        self,
        files: Sequence[ImageFile],
        encoder: Encoder,
        max_cache_bytes: int = 0,
        first_preprocessing: Preprocessing | None = None,
    ) -> None:
        self._files = files
        self._encoder = encoder
        self._first_preprocessing = first_preprocessing
        self._cache: dict[int, Pixels] = {}
        self._cache_capacity = max_cache_bytes // math.prod(encoder.preprocessing.shape)

    def __len__(self) -> int:
        return len(self._files)

    def load_pixels(self, index: int) -> Pixels:
        """Return the image at `index` as H x W x C bytes at the encoder's input size, and cache it if there is room."""
        if index in self._cache:
            return self._cache[index]
        pixels = self._decode_file(index)
        if self._first_preprocessing:
            pixels = self._encoder.preprocessing.transform_image(Image.fromarray(pixels.squeeze()))
        if len(self._cache) < self._cache_capacity:
            self._cache[index] = pixels
        return pixels

    def embed(self, indices: Ints | None = None) -> Floats:
        """Return N x D embeddings of the images at `indices`, or of all, with the network's current weights.

        Under torchrun, each process embeds one shard and receives the whole result.

        Raises:
            UnreadableImageError: If a file can no longer be decoded.
        """
        world = get_world()
        all_indices = range(len(self)) if indices is None else indices.tolist()
        shard = all_indices[world.rank :: world.size]
        runtime = select_runtime(self._encoder, len(shard))
        shard_embeddings: dict[int, Floats] = {}
        with track_progress("Embedding", len(shard)) as advance:
            batches = embed_batches(shard, self.load_pixels, runtime.embed_images, runtime.batch_size)
            for embeddings, unreadable in batches:
                if unreadable:
                    index, reason = next(iter(unreadable.items()))
                    path = self._files[index].path
                    raise UnreadableImageError(
                        f"{path} became unreadable during training: {reason}", path=path, reason=reason
                    )
                shard_embeddings |= embeddings
                advance(len(embeddings))
        shards = world.gather(shard_embeddings)
        return np.array([shards[position % world.size][index] for position, index in enumerate(all_indices)])

    def estimate_decoding_seconds(self) -> float:
        """Estimate the seconds that one thread of each process will spend decoding images, by timing a sample.

        The estimate covers decoding the uncached images for training, and all images again for the final embedding.
        """
        sample_indices = _sample_indices(len(self))
        sample_seconds = measure_seconds(lambda: [self._decode_file(index) for index in sample_indices])
        decode_count = 2 * len(self) - len(self._cache)
        return sample_seconds / len(sample_indices) * decode_count / get_world().size

    def _decode_file(self, index: int) -> Pixels:
        """Decode the image at `index` with `first_preprocessing` if that is set, and otherwise with the encoder's."""
        preprocessing = self._first_preprocessing or self._encoder.preprocessing
        return preprocessing.load_pixels(self._files[index])


def measure_median_side(files: Sequence[ImageFile], max_exact_side: int) -> int:
    """Return the median longer side of a sample of `files`, in pixels.

    Args:
        files: The images.
        max_exact_side: Larger images may be decoded at a reduced size, so a result above this may be too low.
    """
    longer_sides = [max(read_image(files[index], max_exact_side).size) for index in _sample_indices(len(files))]
    return int(np.median(longer_sides))


def _sample_indices(count: int) -> list[int]:
    """Return up to `SAMPLE_SIZE` evenly spaced indices below `count`, including the first and the last."""
    return np.unique(np.linspace(0, count - 1, SAMPLE_SIZE).astype(np.int64)).tolist()
