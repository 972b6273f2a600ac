"""Open every format except TIFF with Pillow, under Acclimate's pixel limit.

Pillow truncates colour to 8 bits, so colour with a higher bit depth is passed to another decoder.
"""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from pillow_heif import HeifImageFile

from acclimate.images.bands import FLOATING_POINT_REASON, AlphaKind, Bands, RawImage
from acclimate.numerics.arrays import Ints
from acclimate.utils.limits import MAX_PIXELS
from acclimate.utils.shared_override import SharedOverride

# An explicit list, because Pillow passes some other formats, such as EPS, to external programs. JPEG includes MPO.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "DIB", "QOI", "PCX", "SUN")
TOO_LARGE_REASON = f"more than {MAX_PIXELS:,} pixels, which is the limit"

# A JPEG 2000 codestream starts with the SOC and SIZ markers. The first component's Ssiz byte is at this offset.
_JPEG2000_CODESTREAM_START = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_OFFSET = 42


def check_pixel_count(pixel_count: int) -> None:
    """Raise Pillow's `DecompressionBombError` if `pixel_count` exceeds `MAX_PIXELS`."""
    if pixel_count > MAX_PIXELS:
        raise Image.DecompressionBombError(TOO_LARGE_REASON)


@SharedOverride
@contextmanager
def raised_pillow_limit() -> Iterator[None]:
    """Increase Pillow's process-wide pixel limit within the block. Pillow accepts no limit for a single call."""
    previous_limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS  # Pillow limits AVIF to half of this.
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous_limit


def open_with_pillow(path: Path, header: bytes) -> ImageFile.ImageFile:
    """Open the file at `path`, which starts with `header`, as one of `FORMATS` or as HEIF."""
    try:
        return Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        if header[4:8] != b"ftyp":
            raise
        return HeifImageFile(path)  # Registering the plugin would change what the host program's Pillow opens.


def select_decoder(image: ImageFile.ImageFile, path: Path) -> Image.Image | RawImage:
    """Return `image` if Pillow converts it correctly, or else a `RawImage` that reads its unconverted samples.

    The latter applies to more than 8 bits per sample, and to JPEG 2000 with an extra band that may not be alpha.

    Args:
        image: An open image that has not been loaded, so that Pillow still knows how its samples are stored.
        path: The path of its file.

    Raises:
        ValueError: If the pixels are floating-point values.
        DecompressionBombError: If there are more than `MAX_PIXELS`.
    """
    check_pixel_count(image.width * image.height)
    if image.mode == "F":
        raise ValueError(FLOATING_POINT_REASON)
    if image.format == "JPEG2000" and image.mode != "CMYK":
        if _read_jpeg2000_bit_depth(path) > 8:
            return _create_raw_image(image, lambda: _decode_samples("jpeg2k", path))
        if image.mode in ("LA", "RGBA"):
            return _create_raw_image(image, lambda: np.asarray(image), has_high_bit_depth=False)
    if image.mode.startswith("I"):
        return _create_raw_image(image, lambda: np.asarray(image))
    if image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile):
        return _create_raw_image(image, lambda: _decode_samples("png", path))
    if image.format == "PPM":
        tile = image.tile[0]
        if tile.codec_name == "ppm" and tile.args == ("RGB", 2**16 - 1):
            shape = (image.height, image.width, 3)
            return _create_raw_image(image, lambda: np.ndarray(shape, ">u2", path.read_bytes(), tile.offset))
    return image


def _create_raw_image(
    image: ImageFile.ImageFile, read_samples: Callable[[], Ints], has_high_bit_depth: bool = True
) -> RawImage:
    """Return a `RawImage` that gets its samples from `read_samples`, and its EXIF orientation from `image`.

    JPEG 2000 writers mark any extra band as alpha, so that format's alpha is treated as ambiguous.
    """
    alpha_kind: AlphaKind = "ambiguous" if image.format == "JPEG2000" else "straight"

    def decode_bands() -> Bands:
        """Read the samples, and return them as colour and alpha bands with the image's EXIF orientation."""
        return Bands.from_array(read_samples(), alpha_kind, image.getexif().get(ExifTags.Base.Orientation, 1))

    return RawImage(has_high_bit_depth, decode_bands)


def _decode_samples(codec: str, path: Path) -> Ints:
    """Return the pixel array of the file at `path` at its full bit depth, from imagecodecs' `codec`, such as "png"."""
    import imagecodecs

    return getattr(imagecodecs, f"{codec}_decode")(path.read_bytes())


def _read_jpeg2000_bit_depth(path: Path) -> int:
    """Return the bits per sample of the first component of a JPEG 2000 file, from its codestream header."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        depth_byte = content[content.find(_JPEG2000_CODESTREAM_START) + _JPEG2000_DEPTH_OFFSET]
    return (depth_byte & 0x7F) + 1  # The top bit marks signed samples, and the others hold the depth minus 1.
