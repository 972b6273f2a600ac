"""Decode an image file to an upright 8-bit RGB image. The model and the annotator receive the same result."""

import random
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path

from PIL import Image, ImageOps

from acclimate.errors.images import NotAnImageError, UnreadableImageError
from acclimate.images.bands import MIN_PEAK_OPACITY, RawImage
from acclimate.images.pillow_files import TOO_LARGE_REASON, open_with_pillow, raised_pillow_limit, select_decoder
from acclimate.images.signatures import HEADER_BYTE_COUNT, TIFF_SIGNATURE, describe_unsupported_format
from acclimate.images.types import ImageFile
from acclimate.images.window import ValueRange
from acclimate.utils.prefetch import prefetch_batches

# Files with these suffixes are assumed to have 8 bits, and are not opened to measure a data set's value range.
LOW_BIT_DEPTH_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".webp", ".gif", ".bmp", ".heic", ".heif", ".avif")
MAX_MEASURED_FILE_COUNT = 500
MEASUREMENT_BATCH_SIZE = 50

_PIXEL_LIMIT_ERRORS = (Image.DecompressionBombError, Image.DecompressionBombWarning)


def read_image(file: ImageFile, min_side: int) -> Image.Image:
    """Return the image in `file` as 8-bit RGB, with its EXIF orientation applied.

    Args:
        file: The file to decode. Its content determines the format, and its suffix is ignored.
        min_side: The side that the caller needs, in pixels. A large JPEG is decoded at a reduced size of at least twice
            this, so that the caller's resize still does the antialiasing.

    Raises:
        UnreadableImageError: If the file cannot be decoded.
    """
    with _open_image(file.path) as opened:
        image = opened.decode().to_image(file.window) if isinstance(opened, RawImage) else opened
        image.draft(None, (2 * min_side, 2 * min_side))
        ImageOps.exif_transpose(image, in_place=True)
        return convert_to_rgb(image)


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return `image` as RGB, composited over white. An alpha band that would hide the whole image is ignored."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if any(image.getchannel("A").histogram()[MIN_PEAK_OPACITY:]):
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")


def check_image_header(path: Path) -> None:
    """Check that the file at `path` starts as a supported image does, without decoding its pixels.

    Raises:
        NotAnImageError: If the file has the signature of no image format.
        UnreadableImageError: If it is an image that is unsupported, damaged or too large.
    """
    with _open_image(path):
        pass


def can_have_high_bit_depth(file_name: str) -> bool:
    """Return whether the suffix of `file_name` allows more than 8 bits per sample."""
    return not file_name.lower().endswith(LOW_BIT_DEPTH_SUFFIXES)


def measure_value_range(paths: Sequence[Path]) -> ValueRange | None:
    """Return the value range of a fixed random sample of the 16-bit files in `paths`, or None if there are none."""
    shuffled_paths = random.Random(0).sample(paths, len(paths))
    batches = batched(shuffled_paths, MEASUREMENT_BATCH_SIZE, strict=False)
    ranges: list[ValueRange] = []
    for batch_ranges in prefetch_batches(_measure_file_range, batches):
        ranges += filter(None, batch_ranges)
        if len(ranges) >= MAX_MEASURED_FILE_COUNT:
            break
    return ValueRange.from_image_ranges(ranges) if ranges else None


def _measure_file_range(path: Path) -> ValueRange | None:
    """Return the value range of a 16-bit file, or None for an 8-bit or unreadable one."""
    with suppress(UnreadableImageError), _open_image(path) as opened:
        if isinstance(opened, RawImage) and opened.has_high_bit_depth:
            return opened.decode().measure_range()
    return None


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image | RawImage]:
    """Yield the file at `path` as a Pillow image, or as a `RawImage` if Pillow would convert its samples incorrectly.

    Any exception becomes an `UnreadableImageError`, including one from the caller's block, where the pixels are
    decoded.
    """
    try:
        with path.open("rb") as file:
            header = file.read(HEADER_BYTE_COUNT)
        with raised_pillow_limit, _open_by_signature(path, header) as opened:
            yield opened
    except UnreadableImageError:
        raise
    except _PIXEL_LIMIT_ERRORS as error:
        raise UnreadableImageError.from_reason(path, TOO_LARGE_REASON) from error
    except Exception as error:  # On a damaged file, the decoders raise errors of almost every type.
        reason = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise UnreadableImageError.from_reason(path, reason) from error


@contextmanager
def _open_by_signature(path: Path, header: bytes) -> Iterator[Image.Image | RawImage]:
    """Yield the image at `path`, opened as a TIFF if its first bytes, `header`, say so, or else with Pillow.

    Raises:
        UnreadableImageError: If Pillow cannot open the file, and `header` shows a known format, such as DICOM.
        NotAnImageError: If Pillow cannot open the file, and `header` shows no known format.
    """
    if re.match(TIFF_SIGNATURE, header):
        from acclimate.images.tiff import open_tiff

        with open_tiff(path, header) as opened:
            yield opened
        return
    try:
        image = open_with_pillow(path, header)
    except _PIXEL_LIMIT_ERRORS:
        raise
    except Exception as error:  # Pillow also tries to parse text that starts with "BM" or "P1", and fails.
        if reason := describe_unsupported_format(header):
            raise UnreadableImageError.from_reason(path, reason) from error
        reason = "not an image in a known format" if header else "an empty file"
        raise NotAnImageError.from_reason(path, reason) from error
    with image:
        yield select_decoder(image, path)
