"""Image files as cameras, phones and editors write them."""

import gzip

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from support.helpers import make_image

from acclimate.errors.images import NotAnImageError, UnreadableImageError
from acclimate.images.bands import FLOATING_POINT_REASON
from acclimate.images.decoding import check_image_header, measure_value_range, read_image
from acclimate.images.types import ImageFile
from acclimate.images.window import Window, choose_windows

RGB_IMAGE = make_image(0, (96, 64))
GREY_IMAGE = RGB_IMAGE.convert("L")


def assert_decodes_to(path, expected_image, window=None, tolerance=0):
    actual = np.asarray(read_image(ImageFile(path, window), 64), int)
    expected = np.asarray(expected_image.convert("RGB"))
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).mean() <= tolerance


def save_image(image, path, **options):
    if path.suffix == ".heic":
        pillow_heif.from_pillow(image).save(path, **options)
    else:
        image.save(path, **options)


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "webp", "tif", "bmp", "gif", "heic", "avif", "jp2", "j2k", "dib", "ppm", "qoi", "pcx"]
)
def test_read_image_detects_format_from_content(tmp_path, suffix):
    save_image(RGB_IMAGE, tmp_path / f"a.{suffix}")
    path = (tmp_path / f"a.{suffix}").rename(tmp_path / "download")
    check_image_header(path)
    assert_decodes_to(path, RGB_IMAGE, tolerance=8)


def test_read_image_returns_first_frame_of_stereo_pair(tmp_path):
    RGB_IMAGE.save(tmp_path / "a.mpo", save_all=True, append_images=[make_image(1, RGB_IMAGE.size)])
    assert_decodes_to(tmp_path / "a.mpo", RGB_IMAGE, tolerance=8)


UNSUPPORTED_HEADERS = {
    "DICOM": bytes(128) + b"DICM",
    "NIfTI": gzip.compress(bytes(344) + b"n+1\0"),
    "SVG": b'<?xml version="1.0"?>\n<!-- a logo -->\n<svg width="9"/>',
    "PDF": b"%PDF-1.7",
    "PostScript": b"%!PS-Adobe-3.0 EPSF-3.0",
    "Photoshop": b"8BPS\0\1",
    "JPEG XL": b"\xff\x0a\xfa",
    "camera raw": b"\0\0\0\x18ftypcrx \0\0\0\1crx isom",
    "video": b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom",
    "PNG file": b"\x89PNG\r\n",
}


@pytest.mark.parametrize("format_name", UNSUPPORTED_HEADERS)
def test_check_image_header_names_unreadable_format(tmp_path, format_name):
    (tmp_path / "a").write_bytes(UNSUPPORTED_HEADERS[format_name])
    with pytest.raises(UnreadableImageError) as raised:
        check_image_header(tmp_path / "a")
    assert not isinstance(raised.value, NotAnImageError)
    assert raised.value.path == tmp_path / "a"
    assert format_name in raised.value.reason


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"BMW,Audi,Fiat\n" * 9, id="text with the BMP prefix"),
        pytest.param(b"P1 was the first patient", id="text with the PBM prefix"),
        pytest.param(b"<html><svg></svg></html>", id="HTML"),
        pytest.param(b"PK\3\4" + bytes(99), id="zip"),
        pytest.param(gzip.compress(b"notes"), id="gzip"),
    ],
)
def test_check_image_header_recognises_non_images(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(NotAnImageError):
        check_image_header(tmp_path / "a")


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("1", "png"), ("1", "pbm"), ("P", "png"), ("CMYK", "jpg"), ("CMYK", "tif")]
)
def test_read_image_converts_mode_to_rgb(tmp_path, mode, suffix):
    image = RGB_IMAGE.convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    assert_decodes_to(tmp_path / f"a.{suffix}", image, tolerance=3 if suffix == "jpg" else 0)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
@pytest.mark.parametrize(("orientation", "transpose"), [(6, "ROTATE_90"), (3, "ROTATE_180"), (2, "FLIP_LEFT_RIGHT")])
def test_read_image_applies_exif_orientation(tmp_path, suffix, orientation, transpose):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    save_image(RGB_IMAGE.transpose(Image.Transpose[transpose]), tmp_path / f"a.{suffix}", exif=exif.tobytes())
    assert_decodes_to(tmp_path / f"a.{suffix}", RGB_IMAGE, tolerance=10)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_read_image_composites_transparency_over_white(tmp_path, mode):
    left_half = (0, 0, 2, 4)
    image = Image.new(mode, (4, 4))
    if mode == "P":
        image.paste(1, left_half)
        image.putpalette([0] * 6)
        image.save(tmp_path / "a.png", transparency=0)
    else:
        image.paste("black", left_half)
        image.save(tmp_path / "a.png")
    expected = Image.new("RGB", (4, 4), "white")
    expected.paste("black", left_half)
    assert_decodes_to(tmp_path / "a.png", expected)


@pytest.mark.parametrize("alpha", [0, 1])
def test_read_image_ignores_alpha_that_hides_whole_image(tmp_path, alpha):
    values = np.dstack([RGB_IMAGE, np.full_like(GREY_IMAGE, alpha)])
    Image.fromarray(values).save(tmp_path / "a.png")
    Image.fromarray(values).save(tmp_path / "a.tif")
    (tmp_path / "16-bit.png").write_bytes(imagecodecs.png_encode(values.astype(np.uint16) << 8))
    for path in tmp_path.iterdir():
        assert_decodes_to(path, RGB_IMAGE)


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_high_bit_depth_is_measured_and_decoded_in_each_format(tmp_path, bit_depth):
    grey = np.asarray(GREY_IMAGE, np.uint16) << (bit_depth - 8)
    colour = np.asarray(RGB_IMAGE, np.uint16) << (bit_depth - 8)
    opaque = np.full_like(grey, 2**bit_depth - 1)
    Image.fromarray(grey).save(tmp_path / "grey.png")
    Image.fromarray(grey).save(tmp_path / "grey.tif")
    contents = {
        "grey-alpha.png": imagecodecs.png_encode(np.dstack([grey, opaque])),
        "grey.jp2": imagecodecs.jpeg2k_encode(grey, bitspersample=bit_depth),
        "colour.png": imagecodecs.png_encode(colour),
        "colour-alpha.png": imagecodecs.png_encode(np.dstack([colour, opaque])),
        "colour-full-alpha.png": imagecodecs.png_encode(np.dstack([colour, opaque | 65535])),
        "colour-infrared.jp2": imagecodecs.jpeg2k_encode(np.dstack([colour, grey])),
        "colour.ppm": b"P6 96 64 65535\n" + colour.astype(">u2").tobytes(),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for path in tmp_path.iterdir():
        (window,) = choose_windows([measure_value_range([path])])
        assert window.bit_depth == bit_depth
        assert_decodes_to(path, GREY_IMAGE if path.name.startswith("grey") else RGB_IMAGE, window)


def test_read_image_blends_partial_alpha_of_12_bit_png(tmp_path):
    half_transparent_blue = np.full((4, 4, 4), [0, 0, 4095, 2048], np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(half_transparent_blue))
    assert_decodes_to(tmp_path / "a.png", Image.new("RGB", (4, 4), (127, 127, 255)), Window.from_bit_depth(12))


def test_read_image_rejects_floating_point_pixels(tmp_path):
    GREY_IMAGE.convert("F").save(tmp_path / "a.tif")
    with pytest.raises(UnreadableImageError) as raised:
        read_image(ImageFile(tmp_path / "a.tif"), 8)
    assert FLOATING_POINT_REASON in raised.value.reason
