"""Tell a segmentation mask from a photograph by its pixels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_SAMPLED_ROWS = 64
MAX_SAMPLED_PIXELS = 2**16
# A mask has at most this many dominant colours, unless it consists of constant regions.
MAX_PALETTE_SIZE = 8
MIN_PALETTE_COVERAGE = 0.97
# Fraction of pixels that equal their right neighbour.
MIN_CONSTANT_FRACTION = 0.75
# Ringing around the edges of a JPEG mask, in 8-bit levels.
JPEG_TOLERANCE = 12
JPEG_DRAFT_SIDE = 1024
MAX_BINARISED_GREY_FRACTION = 0.05


class ImageContent(NamedTuple):
    """The classification of an image by its pixels.

    Attributes:
        size: The width and the height, in pixels.
        is_mask_like: Whether the image has few colours, or consists of constant regions.
        is_photograph: Whether the image is neither mask-like nor a noisy black-and-white image.
    """

    size: tuple[int, int]
    is_mask_like: bool
    is_photograph: bool


def inspect_image(path: Path) -> ImageContent | None:
    """Classify an image as mask-like, a photograph or neither, from a sample of its pixel rows.

    The stored values are not scaled to 8 bits, since that could make a 16-bit image look constant.

    Args:
        path: The image file.

    Returns:
        The image's size and classification, or None if Pillow cannot decode the file.
    """
    from PIL import Image

    from acclimate.images.pillow_files import FORMATS, check_pixel_count, raised_pillow_limit

    try:
        with raised_pillow_limit, Image.open(path, formats=(*FORMATS, "TIFF")) as image:
            size = image.size
            check_pixel_count(image.width * image.height)
            image.draft(None, (JPEG_DRAFT_SIDE, JPEG_DRAFT_SIDE))
            row_count = max(1, min(image.height, MAX_SAMPLED_ROWS, MAX_SAMPLED_PIXELS // image.width))
            rows = image.resize((image.width, row_count), Image.Resampling.NEAREST)
            pixels = np.atleast_3d(np.asarray(rows, np.float32))
            tolerance = JPEG_TOLERANCE if image.format == "JPEG" else 0
    except Exception:  # On a damaged file, the decoders raise errors of almost every type.
        return None
    is_mask_like = _is_mask_like(pixels, tolerance)
    return ImageContent(size, is_mask_like, is_photograph=not is_mask_like and not _is_binarised(pixels))


def _is_binarised(pixels: NDArray[np.float32]) -> bool:
    """Return whether `pixels` has both dark and bright values, and almost no grey ones."""
    dark_count, grey_count, bright_count = np.histogram(pixels, [0, 48, 208, 256])[0].tolist()
    return bool(grey_count < min(dark_count, bright_count, MAX_BINARISED_GREY_FRACTION * pixels.size))


def _is_mask_like(pixels: NDArray[np.float32], tolerance: int) -> bool:
    """Return whether `pixels` (rows x width x channels) has few colours or constant regions, like a segmentation mask.

    A colour whose channels are each within `tolerance` of a dominant colour counts as that colour.
    """
    values = pixels.reshape(-1, pixels.shape[2])
    colour_codes = values @ 256.0 ** np.arange(pixels.shape[2])
    _, first_indices, counts = np.unique(colour_codes, return_index=True, return_counts=True)
    colours = values[first_indices]
    if len(colours) <= MAX_PALETTE_SIZE:
        return True
    is_edge = (pixels[:, 1:] != pixels[:, :-1]).any(axis=2)
    if is_edge.sum() > (1 - MIN_CONSTANT_FRACTION) * is_edge.size:
        return False
    # Between constant regions an edge is one pixel wide. In a photograph most edges adjoin another.
    if 4 * (is_edge[:, 1:] & is_edge[:, :-1]).sum() < is_edge.sum():
        return True
    is_covered = np.zeros(len(colours), bool)
    palette_size = MAX_PALETTE_SIZE if tolerance == 0 else MAX_PALETTE_SIZE // 2
    for _ in range(palette_size):
        dominant_colour = colours[np.argmax(np.where(is_covered, 0, counts))]
        is_covered |= np.abs(colours - dominant_colour).max(axis=1) <= tolerance
    return bool(counts[is_covered].sum() >= MIN_PALETTE_COVERAGE * counts.sum())
