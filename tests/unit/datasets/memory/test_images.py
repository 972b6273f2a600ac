"""One image or a batch, as arrays, tensors, PIL images, bytes and open files."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from support.helpers import make_image

from acclimate.datasets.reading import read_dataset
from acclimate.errors.datasets import InputNotFoundError, InvalidValueError
from acclimate.errors.memory import AmbiguousShapeError
from acclimate.images.decoding import read_image

RGB = np.asarray(make_image(0))
CHANNELS_FIRST = torch.tensor(RGB).permute(2, 0, 1)
GREY = RGB[..., 0]


def encode_png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file


def decode_dataset(dataset):
    return [np.asarray(read_image(file, 1000)) for file in dataset.get_image_files()]


@pytest.mark.parametrize(
    ("data", "expected_images"),
    [
        (RGB, [RGB]),
        (CHANNELS_FIRST, [RGB]),
        (CHANNELS_FIRST.numpy(), [RGB]),
        (CHANNELS_FIRST[:1], [GREY]),
        (torch.tensor(np.asarray(make_image(0).convert("RGBA"))).permute(2, 0, 1), [RGB]),
        (GREY, [GREY]),
        (make_image(0), [RGB]),
        (encode_png(make_image(0)), [RGB]),
        pytest.param(encode_png(make_image(0)).getvalue(), [RGB], id="bytes"),
        (bytearray(encode_png(make_image(0)).getvalue()), [RGB]),
        (torch.stack([CHANNELS_FIRST] * 3), [RGB] * 3),
        (np.stack([RGB] * 4), [RGB] * 4),
        (np.stack([GREY] * 5), [GREY] * 5),
        ((np.stack([GREY] * 3), ["a", "b", "c"]), [GREY] * 3),
        ((RGB, ["a"]), [RGB]),
        ((RGB, CHANNELS_FIRST), [RGB] * 2),
        ([GREY, CHANNELS_FIRST, encode_png(make_image(0))], [GREY, RGB, RGB]),
    ],
)
def test_each_image_is_one_item(data, expected_images):
    for actual_pixels, expected_pixels in zip(decode_dataset(read_dataset(data)), expected_images, strict=True):
        assert (actual_pixels == np.atleast_3d(expected_pixels)).all()


@pytest.mark.parametrize(
    "array",
    [np.zeros((3, 20, 3), np.uint8), np.stack([GREY] * 4), np.zeros((20, 20, 13), np.uint16)],
    ids=["channels first or last", "RGBA or batch", "multispectral or batch"],
)
def test_ambiguous_shape_is_rejected(array):
    with pytest.raises(AmbiguousShapeError) as raised:
        read_dataset(array)
    assert raised.value.shape == array.shape


@pytest.mark.parametrize(
    ("data", "error_type", "offending_value"),
    [
        (np.zeros((2, 2, 3, 20, 20), np.uint8), InvalidValueError, "(2, 3, 20, 20)"),
        (CHANNELS_FIRST / 255, InvalidValueError, "float32"),
        (io.StringIO("text"), InvalidValueError, "StringIO"),
        ([make_image(0), "absent.png"], InputNotFoundError, "absent.png"),
    ],
)
def test_invalid_image_is_rejected(data, error_type, offending_value):
    with pytest.raises(error_type) as raised:
        read_dataset(data)
    assert offending_value in raised.value.message


def test_16_bit_image_is_read_like_its_file(tmp_path):
    pixels = GREY.astype(np.uint16) * 16
    path = tmp_path / "12-bit.png"
    Image.fromarray(pixels).save(path)
    (expected_pixels,) = decode_dataset(read_dataset(path, bit_depth=12))
    assert (expected_pixels[..., 0] == GREY).all()
    for data in (pixels, np.stack([pixels] * 3), Image.fromarray(pixels).convert("I"), path.read_bytes()):
        assert np.array_equal(decode_dataset(read_dataset(data, bit_depth=12)), [expected_pixels])
