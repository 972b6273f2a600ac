"""TIFF files as scanners, drones, satellites and microscopes write them."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.helpers import make_image
from tifffile import EXTRASAMPLE

from acclimate.errors.images import NotAnImageError, UnreadableImageError
from acclimate.images.bands import FLOATING_POINT_REASON
from acclimate.images.decoding import check_image_header, read_image
from acclimate.images.signatures import CAMERA_RAW_REASON
from acclimate.images.types import ImageFile

IMAGE = make_image(0, (96, 64))
RGB = np.asarray(IMAGE)
GREY = np.asarray(IMAGE.convert("L"))
# A measured band, with no-data pixels and saturated pixels.
INFRARED = np.array(make_image(1, (96, 64)).convert("L"))
INFRARED[:36] = 0
INFRARED[-4:] = 255
MASK = np.pad(np.full((40, 60), 255, np.uint8), ((12, 12), (18, 18)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def read_pixels(path):
    return np.asarray(read_image(ImageFile(path), 64), int)


def scale_to_bit_depth(values, bit_depth):
    return values if bit_depth == 8 else values.astype(np.uint16) << (bit_depth - 8)


@pytest.mark.parametrize("bit_depth", [8, 12, 16])
@pytest.mark.parametrize("planar_config", ["contig", "separate"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw", "predictor": True, "byteorder": ">"},
        {"compression": "zlib", "tile": (48, 48), "bigtiff": True},
    ],
)
def test_measured_extra_band_is_not_transparency(path, bit_depth, planar_config, options):
    for extra_bands, sample_types in [
        ([], []),
        ([INFRARED], [EXTRASAMPLE.UNASSALPHA]),
        ([INFRARED], [EXTRASAMPLE.ASSOCALPHA]),
        ([np.full_like(GREY, 40)], [EXTRASAMPLE.UNASSALPHA]),
        ([np.zeros_like(GREY)], [EXTRASAMPLE.UNASSALPHA]),
        ([MASK, INFRARED], [EXTRASAMPLE.UNSPECIFIED, EXTRASAMPLE.UNSPECIFIED]),
    ]:
        values = scale_to_bit_depth(np.dstack([RGB, *extra_bands]), bit_depth)
        if planar_config == "separate":
            values = np.moveaxis(values, 2, 0)
        tifffile.imwrite(
            path, values, photometric="rgb", planarconfig=planar_config, extrasamples=sample_types, **options
        )
        np.testing.assert_array_equal(read_pixels(path), RGB)


@pytest.mark.parametrize(("bit_depth", "opaque_value"), [(8, 255), (12, 255), (12, 4095), (12, 65535), (16, 65535)])
@pytest.mark.parametrize("sample_type", [EXTRASAMPLE.UNASSALPHA, EXTRASAMPLE.ASSOCALPHA])
def test_masked_pixels_become_white(path, bit_depth, opaque_value, sample_type):
    is_visible = MASK[..., None] > 0
    for colour, photometric in [(RGB, "rgb"), (GREY[..., None], "minisblack")]:
        stored_colour = np.where(is_visible, colour, 0) if sample_type == EXTRASAMPLE.ASSOCALPHA else colour
        values = scale_to_bit_depth(stored_colour, bit_depth)
        alpha = np.where(is_visible, opaque_value, 0).astype(values.dtype)
        tifffile.imwrite(path, np.dstack([values, alpha]), photometric=photometric, extrasamples=[sample_type])
        assert (read_pixels(path) == np.where(is_visible, colour, 255)).all()


def test_alpha_over_constant_colour_is_transparency(path):
    tifffile.imwrite(path, np.dstack([np.zeros_like(RGB), INFRARED]), photometric="rgb")
    assert (read_pixels(path) == 255 - INFRARED[..., None]).all()


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", name) for name in ("raw", "group3", "group4", "tiff_ccitt")]
    + [(mode, name) for mode in ("L", "RGB", "CMYK", "YCbCr") for name in ("jpeg", "tiff_lzw", "packbits")]
    + [("P", "tiff_lzw"), ("RGB", "tiff_adobe_deflate"), ("RGBA", "jpeg"), ("LA", "raw")],
)
def test_common_modes_and_compressions_are_decoded(path, mode, compression):
    image = IMAGE.convert(mode)
    image.save(path, compression=compression)
    tolerance = 4 if compression == "jpeg" or mode == "YCbCr" else 0
    assert np.abs(read_pixels(path) - np.asarray(image.convert("RGB"))).mean() <= tolerance


@pytest.mark.parametrize("bit_depth", [8, 12, 16])
def test_min_is_white_is_inverted(path, bit_depth):
    tifffile.imwrite(path, scale_to_bit_depth(~GREY, bit_depth), photometric="miniswhite")
    assert (read_pixels(path) == GREY[..., None]).all()


@pytest.mark.parametrize("options", [{"photometric": "rgb"}, {"compression": "jpeg"}])
@pytest.mark.parametrize("page_names", [("main", "other"), ("main", "thumbnail"), ("thumbnail", "main")])
def test_first_full_resolution_page_is_decoded(path, page_names, options):
    pages = {"main": RGB, "other": ~RGB, "thumbnail": RGB[::4, ::4]}
    with tifffile.TiffWriter(path) as writer:
        for name in page_names:
            writer.write(pages[name], subfiletype=int(name == "thumbnail"), **options)
    assert np.abs(read_pixels(path) - RGB).mean() < 8


def write_camera_raw(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB, subfiletype=1, subifds=1)
        writer.write(scale_to_bit_depth(GREY, 12), photometric="cfa")


@pytest.mark.parametrize(
    ("write_file", "expected_detail"),
    [
        (write_camera_raw, CAMERA_RAW_REASON),
        (lambda path: path.write_bytes(b"II*\0\x10\0\0\0CR\x02\0" + bytes(99)), CAMERA_RAW_REASON),
        (lambda path: tifffile.imwrite(path, RGB.astype("f4"), photometric="rgb"), FLOATING_POINT_REASON),
        (lambda path: tifffile.imwrite(path, np.dstack([GREY] * 13), photometric=1, planarconfig=1), "13"),
        (lambda path: tifffile.imwrite(path, scale_to_bit_depth(RGB, 16), photometric="cielab"), "CIELAB"),
        (lambda path: tifffile.imwrite(path, shape=(16_000, 16_000), dtype="u1"), "250,000,000"),
        (
            lambda path: tifffile.imwrite(path, shape=(9000, 9000, 13), dtype="u2", photometric=2, planarconfig=1),
            "2,000,000,000",
        ),
    ],
    ids=["raw sub-page", "Canon raw", "float", "13 bands", "16-bit CIELAB", "pixel limit", "byte limit"],
)
def test_unsupported_tiff_is_rejected_from_its_header(path, write_file, expected_detail):
    write_file(path)
    with pytest.raises(UnreadableImageError) as raised:
        check_image_header(path)
    assert not isinstance(raised.value, NotAnImageError)
    assert expected_detail in raised.value.reason


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg2000"])
def test_truncated_file_is_rejected(path, compression):
    tifffile.imwrite(path, RGB, compression=compression)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(UnreadableImageError):
        read_pixels(path)


def test_32_bit_integers_are_decoded_only_if_they_fit_16_bits(path):
    Image.fromarray(GREY.astype(np.int32) << 4).save(path)
    assert (read_pixels(path) == GREY[..., None]).all()
    tifffile.imwrite(path, GREY.astype(np.int32) << 12)
    with pytest.raises(UnreadableImageError):
        read_pixels(path)
