"""Open TIFF files with tifffile. Pillow decodes those that need a colour conversion, such as palette and YCbCr."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from acclimate.images.bands import FLOATING_POINT_REASON, AlphaKind, Bands, RawImage
from acclimate.images.pillow_files import check_pixel_count
from acclimate.images.signatures import CAMERA_RAW_REASON
from acclimate.numerics.arrays import Ints
from acclimate.utils.limits import MAX_PIXELS

MAX_DECODED_BYTES = 8 * MAX_PIXELS  # 16-bit RGBA at the pixel limit.
# The number of leading pages, and of sub-pages, that are searched for the full-resolution image.
MAX_SEARCHED_PAGE_COUNT = 8

_COLOUR_BAND_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


@contextmanager
def open_tiff(path: Path, header: bytes) -> Iterator[Image.Image | RawImage]:
    """Yield the first full-resolution page of the TIFF file at `path`, which starts with `header`.

    The page is a Pillow image if Pillow must convert it, as for a palette, and otherwise a `RawImage`.

    Raises:
        ValueError: If the file is unsupported or damaged. The message is the reason, without the path.
        DecompressionBombError: If the page has more than `MAX_PIXELS`.
    """
    if header[8:].startswith((b"CR\x02", b"IIII")):  # The raw formats of Canon and Phase One.
        raise ValueError(CAMERA_RAW_REASON)
    with path.open("rb") as handle, TiffFile(handle) as file:
        if not file.pages:
            raise ValueError("a TIFF with no image, which may be truncated; copy it again")
        page = _find_main_page(file)
        _check_page(page)
        if not _should_use_pillow(page):
            has_high_bit_depth = _get_sample_byte_count(page) > 1 and page.photometric != PHOTOMETRIC.SEPARATED
            yield RawImage(has_high_bit_depth, lambda: _decode_page(page))
            return
        try:
            image = Image.open(path, formats=["TIFF"])
        except UnidentifiedImageError as error:
            raise ValueError(_describe_unsupported_page(page)) from error
        with image:
            image.seek(page.index)
            yield image


def _find_main_page(file: TiffFile) -> TiffPage:
    """Return the first page that is neither a thumbnail nor a mask. Raise `ValueError` for a camera raw file."""
    first_page = file.pages.first
    # A raw file starts with a thumbnail, and stores the sensor data in a sub-page of it.
    sub_pages = [page.aspage() for page in islice(first_page.pages or (), MAX_SEARCHED_PAGE_COUNT)]
    raw_photometrics = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    has_sensor_data = any(page.photometric in raw_photometrics for page in [first_page, *sub_pages])
    has_full_sub_page = not all(page.is_reduced for page in sub_pages)
    if has_sensor_data or (first_page.is_reduced and (first_page.is_dng or has_full_sub_page)):
        raise ValueError(CAMERA_RAW_REASON)
    pages = (page.aspage() for page in islice(file.pages, MAX_SEARCHED_PAGE_COUNT))
    return next((page for page in pages if not page.is_reduced and not page.is_mask), first_page)


def _check_page(page: TiffPage) -> None:
    """Raise an error if the tags of `page` show that it is unsupported or too large."""
    if page.sampleformat not in (SAMPLEFORMAT.UINT, SAMPLEFORMAT.INT, SAMPLEFORMAT.VOID):
        raise ValueError(f"a TIFF whose {FLOATING_POINT_REASON}")
    band_count = page.samplesperpixel
    colour_band_count = _COLOUR_BAND_COUNTS.get(page.photometric)
    if colour_band_count and (band_count < colour_band_count or (colour_band_count == 1 and band_count > 2)):
        raise ValueError(f"a TIFF of {band_count} bands with none marked as red, green and blue; save three as RGB")
    pixel_count = max(page.imagewidth * page.imagelength * page.imagedepth, prod(page.tile or ()))
    check_pixel_count(pixel_count)
    if pixel_count * band_count * _get_sample_byte_count(page) > MAX_DECODED_BYTES:
        raise ValueError(
            f"a TIFF that decodes to more than {MAX_DECODED_BYTES:,} bytes, which is the limit; split it into tiles"
        )
    if page.dtype is None or (colour_band_count is None and _get_sample_byte_count(page) > 1):
        raise ValueError(_describe_unsupported_page(page))


def _should_use_pillow(page: TiffPage) -> bool:
    """Return whether Pillow, and not tifffile, should decode the TIFF `page`.

    That is so for 8-bit JPEG data without extra bands, for fewer than 8 bits per sample, and for a colour space that
    needs conversion, such as a palette or YCbCr.
    """
    is_plain_jpeg = (
        page.compression in (COMPRESSION.OJPEG, COMPRESSION.JPEG)
        and page.bitspersample == 8
        and page.samplesperpixel == _COLOUR_BAND_COUNTS.get(page.photometric)
    )
    return is_plain_jpeg or page.photometric not in _COLOUR_BAND_COUNTS or page.bitspersample in range(8)


def _decode_page(page: TiffPage) -> Bands:
    """Decode the TIFF `page` with tifffile, and return its colour and alpha bands. Raise `ValueError` if truncated."""
    # Some codecs would fill in missing data without an error.
    segment_ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if page.compression != COMPRESSION.NONE and max(segment_ends) > page.parent.filehandle.size:
        raise ValueError("image file is truncated")
    # The bands are on the first axis or on the last. Files are decoded in parallel, so each uses one thread.
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    values = np.moveaxis(planes[..., 0], 0, -1) if len(planes) > 1 else planes[0]
    colour_band_count = _COLOUR_BAND_COUNTS[page.photometric]
    colour = values[..., :colour_band_count]
    if page.photometric == PHOTOMETRIC.SEPARATED:  # CMYK values use their whole range, so keep the top 8 bits.
        colour = (colour >> 8 * (colour.itemsize - 1)).astype(np.uint8)
    alpha, alpha_kind = _find_alpha_band(page, values[..., colour_band_count:])
    return Bands(
        colour,
        alpha,
        alpha_kind,
        is_inverted=page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE,
        orientation=page.tags.valueof("Orientation", 1),
    )


def _find_alpha_band(page: TiffPage, extra_bands: Ints) -> tuple[Ints | None, AlphaKind]:
    """Return the first of `extra_bands`, H x W x B, that the TIFF `page` marks as alpha, and its kind.

    The band is None if there is none. Without an ExtraSamples tag, the first extra band is used. The kind is
    "premultiplied" for associated alpha, and otherwise "ambiguous", because writers also mark infrared as alpha.
    """
    sample_types = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,)
    for index, sample_type in enumerate(sample_types[: extra_bands.shape[2]]):
        if sample_type != EXTRASAMPLE.UNSPECIFIED:
            return extra_bands[..., index], "premultiplied" if sample_type == EXTRASAMPLE.ASSOCALPHA else "ambiguous"
    return None, "ambiguous"


def _get_sample_byte_count(page: TiffPage) -> int:
    """Return the bytes per decoded sample of the TIFF `page`, or 1 if tifffile does not support its sample type."""
    return page.dtype.itemsize if page.dtype is not None else 1


def _describe_unsupported_page(page: TiffPage) -> str:
    """Return the error reason for an unsupported TIFF `page`, with its bit depth, colour space and compression."""
    photometric = getattr(page.photometric, "name", page.photometric)
    compression = getattr(page.compression, "name", page.compression)
    return (
        f"an unsupported kind of TIFF ({page.bitspersample}-bit {photometric}, compression {compression}); "
        "save it as RGB"
    )
