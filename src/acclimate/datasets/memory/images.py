"""Images in memory: tells one image from a batch, and converts each to pixels or to a file.

A cell is one element of a list or of a table's column.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from acclimate.errors.datasets import InputNotFoundError, InvalidValueError
from acclimate.errors.memory import AmbiguousShapeError

CHANNEL_COUNTS = (1, 3, 4)
PIXEL_DTYPES = ("uint8", "uint16", "int16")
# A last axis up to this long may hold the bands of one multispectral image.
MAX_BAND_COUNT = 16
_JPEG_SIGNATURE = b"\xff\xd8"


def is_encoded(cell: Any) -> bool:
    """Return whether `cell` holds a file's content: bytes, an open file, or a Hugging Face `{bytes, path}` dict."""
    if isinstance(cell, Mapping):
        return {"bytes", "path"} <= cell.keys()
    return isinstance(cell, bytes | bytearray | memoryview) or callable(getattr(cell, "read", None))


def is_image(cell: Any) -> bool:
    """Return whether `cell` is a PIL image, an array with several axes, or an encoded image. A path is not."""
    return isinstance(cell, Image.Image) or getattr(cell, "ndim", 0) > 1 or is_encoded(cell)


def get_path(cell: Any) -> str | None:
    """Return the path in `cell` (a string, a path, or a Hugging Face image dict without bytes), or else None."""
    if isinstance(cell, Mapping) and not cell.get("bytes"):
        cell = cell.get("path")
    return str(os.fspath(cell)) if isinstance(cell, str | os.PathLike) else None


def to_numpy(array: Any) -> NDArray:
    """Convert a tensor on any device, or anything that `numpy.asarray` accepts, to a NumPy array."""
    if hasattr(array, "detach"):
        tensor = array.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return np.asarray(array)


def split_images(data: Any) -> Any:
    """Return `data` as a sequence with an element for each image, or None if it is not images in memory.

    A tuple of inputs and an N x 1 array of labels gives None, although that array has the two axes of an image.

    Args:
        data: One image, an array or tensor of one or many, or a list or tuple of images and paths.

    Raises:
        AmbiguousShapeError: An array may be one image or several.
    """
    if isinstance(data, list | tuple):
        is_labelled_pair = isinstance(data, tuple) and len(data) == 2 and getattr(data[1], "shape", ())[1:] == (1,)
        has_only_images = all(get_path(cell) or _is_image_and_not_frame(cell) for cell in data)
        return data if has_only_images and not is_labelled_pair else None
    if not _is_image_and_not_frame(data):
        return None
    if isinstance(data, Image.Image) or is_encoded(data):
        return [data]
    array = to_numpy(data)
    if array.ndim == 2:  # A matrix of any other type holds embeddings.
        return [array] if array.dtype.name in PIXEL_DTYPES else None
    return [array] if array.ndim == 3 and _is_one_image(array) else array


def _is_image_and_not_frame(cell: Any) -> bool:
    """Return whether `cell` is an image in memory. A data frame also has two axes, but is not an image."""
    return not hasattr(cell, "columns") and is_image(cell)


def _is_one_image(array: NDArray) -> bool:
    """Return whether a 3-D array is one image with a channel axis, as opposed to a batch of greyscale images.

    Raises:
        AmbiguousShapeError: Both are plausible: the first axis has length 4 and does not end in an opaque alpha
            channel, or the last axis is short enough to hold multispectral bands.
    """
    first_size, middle_size, last_size = array.shape
    if last_size in CHANNEL_COUNTS or first_size in (1, 3):
        return True
    if first_size == 4:
        has_opaque_alpha = (array[3] == array[3].max()).all() and array[3].any()
        if has_opaque_alpha:
            return True
        single_image = "one RGBA image"
    elif last_size <= MAX_BAND_COUNT and last_size != middle_size:
        single_image = f"one image with {last_size} channels"
    else:
        return False
    raise AmbiguousShapeError(
        f"An array of shape {array.shape} may be {single_image} or {first_size} greyscale images. "
        "Pass a list with an element for each image.",
        path=type(array).__name__,
        shape=array.shape,
    )


def needs_decoder(cell: Any) -> bool:
    """Return whether the image `cell` must be written to a file and decoded, because it is encoded or is not 8-bit."""
    if isinstance(cell, Image.Image):
        return cell.mode.startswith("I")
    return is_encoded(cell) or str(getattr(cell, "dtype", "uint8")).removeprefix("torch.") != "uint8"


def to_pillow(cell: Any, name: str) -> Image.Image:
    """Convert `cell` to an upright 8-bit PIL image.

    Args:
        cell: An image in memory for which `needs_decoder` is false.
        name: The name of the image in error messages.

    Raises:
        InvalidValueError: The type, mode or shape of `cell` is not that of an image.
    """
    if not isinstance(cell, Image.Image):
        return Image.fromarray(_convert_to_channels_last(cell, name))
    if cell.mode == "F" or not min(cell.size):
        raise InvalidValueError(
            f"{name} is a PIL image of mode {cell.mode} and size {cell.size}, which cannot be read.", path=name
        )
    image = ImageOps.exif_transpose(cell)
    if image.mode in ("L", "LA", "P", "RGB", "RGBA"):
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _convert_to_channels_last(cell: Any, name: str) -> NDArray:
    """Return the pixels of an array or tensor as H x W, H x W x 3 or H x W x 4."""
    if not hasattr(cell, "ndim"):
        raise InvalidValueError(f"{name} is a {type(cell).__name__}, not a path, an image or an array.", path=name)
    pixels = to_numpy(cell)
    description = f"{name} is {pixels.dtype} of shape {pixels.shape}"
    if pixels.dtype.name not in PIXEL_DTYPES:
        raise InvalidValueError(
            f"{description}. An image array must have uint8 or 16-bit integers, not normalised values.", path=name
        )
    if pixels.ndim == 3:
        is_channels_first = pixels.shape[0] in CHANNEL_COUNTS
        if is_channels_first and pixels.shape[2] in CHANNEL_COUNTS:
            raise AmbiguousShapeError(
                f"{description}, whose channel axis may be first or last. Pass a PIL image.",
                path=name,
                shape=pixels.shape,
            )
        if is_channels_first:
            pixels = np.moveaxis(pixels, 0, -1)
        if pixels.shape[2] == 1:
            pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise InvalidValueError(
            f"{description}. An image must be height x width, with 1, 3 or 4 channels first or last.", path=name
        )
    return pixels


def write_image(cell: Any, directory: Path, index: int, name: str) -> str:
    """Write an image losslessly, or an encoded one byte for byte, and return the name of its file.

    Args:
        cell: An image in memory.
        directory: The output directory.
        index: The stem of the file name.
        name: The name of the image in error messages.

    Raises:
        InvalidValueError: `cell` is not a valid image, or is a file that cannot be read as bytes.
    """
    if is_encoded(cell):
        content = _read_content(cell, name)
        path = directory / f"{index}.{'jpg' if content.startswith(_JPEG_SIGNATURE) else 'png'}"
        path.write_bytes(content)
    elif not needs_decoder(cell):
        path = directory / f"{index}.png"
        to_pillow(cell, name).save(path, compress_level=1)
    else:
        import tifffile

        path = directory / f"{index}.tif"
        is_pillow = isinstance(cell, Image.Image)
        pixels = np.asarray(ImageOps.exif_transpose(cell)) if is_pillow else _convert_to_channels_last(cell, name)
        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    return path.name


def write_images(cells: Iterable[Any], directory: Path, base_directory: Path, location: Path) -> list[str]:
    """Write an image file for each of `cells` into `directory`, named by row number, and return the file names.

    Args:
        cells: Images in memory, possibly mixed with paths.
        directory: The output directory.
        base_directory: The directory that relative paths start from.
        location: The name of the data in error messages.

    Raises:
        InputNotFoundError: The file at one of the paths cannot be read.
        InvalidValueError: A cell is not a valid image.
    """
    file_names = []
    for row, cell in enumerate(cells):
        name = f"{location}, row {row}"
        if path := get_path(cell):
            try:
                cell = (base_directory / path).read_bytes()
            except OSError as error:
                raise InputNotFoundError(f"{name}: {path}: {error.strerror}.", path=path) from error
        file_names.append(write_image(cell, directory, row, name))
    return file_names


def _read_content(cell: Any, name: str) -> bytes:
    """Return the bytes of an encoded image. A seekable file is read from its start, and keeps its position."""
    if isinstance(cell, Mapping):
        return cell["bytes"] or b""
    if not hasattr(cell, "read"):
        return bytes(cell)
    try:
        position = cell.tell() if hasattr(cell, "seekable") and cell.seekable() else None
        if position:
            cell.seek(0)
        content = cell.read()
        if position is not None:
            cell.seek(position)
    except (OSError, ValueError) as error:
        raise InvalidValueError(
            f"{name} is a file that cannot be read ({error}). Open it with mode 'rb'.", path=name
        ) from error
    if not isinstance(content, bytes):
        raise InvalidValueError(f"{name} is a file that does not return bytes. Open it with mode 'rb'.", path=name)
    return content
