"""Convert an image to the pixels that a network receives. Training and prediction share this code."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acclimate.images.decoding import read_image
from acclimate.images.pillow_files import raised_pillow_limit
from acclimate.images.types import ImageFile, Resize, ResizeMode, Size
from acclimate.utils.limits import MAX_PIXELS

# One preprocessed image, H x W x C, before normalisation.
Pixels = NDArray[np.uint8]

# A more elongated image is cropped before it is resized, since enlarging all of it could exhaust the memory.
MAX_ASPECT_RATIO = 32


@dataclass(frozen=True)
class Preprocessing:
    """How an image is resized, cropped and normalised for a network.

    Attributes:
        size: The input size in pixels: the side of a square, or height and width.
        resize: "whole" resizes the whole image to `size`, ignoring its aspect ratio. "crop" keeps the aspect ratio and
            crops the centre. "squash" ignores the aspect ratio and then crops. "border" keeps it, and pads with `mean`.
        crop_share: The fraction of the resized image's side that the crop keeps, as timm's `crop_pct`. It has no effect
            on "whole".
        interpolation: The name of a Pillow resampling filter, such as "bilinear" or "bicubic".
        mean: The mean of each channel, on a scale of 0 to 1. One value selects greyscale, and three select RGB.
        std: The standard deviation of each channel, on the same scale.
        jpeg_draft: Whether a large JPEG is decoded at a reduced size. That is faster, and differs slightly from timm.
        crop_floor: Whether a crop that cannot be exactly central starts at the earlier pixel, as in transformers.
    """

    size: Size
    resize: ResizeMode
    crop_share: float
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    jpeg_draft: bool = True
    crop_floor: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """The height, width and channel count of the input."""
        height, width = (self.size, self.size) if isinstance(self.size, int) else self.size
        return height, width, len(self.mean)

    @property
    def pixel_count(self) -> int:
        """The height times the width of the input."""
        return math.prod(self.shape[:2])

    @property
    def longer_side(self) -> int:
        """The larger of the input's height and width, in pixels."""
        return max(self.shape[:2])

    @property
    def min_decoded_side(self) -> int:
        """The side, in pixels, below which the JPEG decoder must not reduce an image.

        Without `jpeg_draft`, it is so large that no image is reduced.
        """
        return max(self._bounding_size) if self.jpeg_draft else MAX_PIXELS

    @property
    def nearest_resize(self) -> Resize:
        """The closer of the two modes that a user can choose: "crop" for a square centre crop, or else "whole"."""
        return "crop" if self.resize == "crop" and isinstance(self.size, int) else "whole"

    @property
    def size_description(self) -> str:
        """The input size as text, such as "224 x 224 pixels"."""
        height, width, _ = self.shape
        return f"{width} x {height} pixels" if height == width else f"{width} pixels wide by {height} high"

    def describe_geometry(self) -> str:
        """Return a noun phrase that describes the resize, the crop and any conversion to greyscale."""
        size = self.size_description
        fraction = f"{100 * self.crop_share:.3g}%"
        if self.resize == "crop":
            text = f"the centre of the image cropped to {size} (crop fraction {fraction})"
        elif self.resize == "squash" and self.crop_share < 1:
            text = f"the central {fraction} of each side resized to {size}"
        elif self.resize == "border":
            text = f"the image fitted into {size} and padded"
            if self.crop_share != 1:
                text += f" (crop fraction {fraction})"
        else:
            text = f"the whole image resized to {size}"
        if self.crop_share > 1 and self.resize in ("crop", "squash"):
            text += ", with a black margin"
        if len(self.mean) == 1:
            text += ", in greyscale"
        return text

    def describe_transform(self) -> str:
        """Return one line of text that describes the resize, the crop, the interpolation, and the mean and std."""
        mean = " ".join(f"{value:.3g}" for value in self.mean)
        std = " ".join(f"{value:.3g}" for value in self.std)
        return f"{self.describe_geometry()}; {self.interpolation}; mean {mean}, std {std}"

    def load_pixels(self, file: ImageFile, rng: np.random.Generator | None = None) -> Pixels:
        """Decode `file`, and return it resized and cropped, as a uint8 array of `shape`. It is not normalised.

        `rng` draws a random position for the crop. None crops the centre.

        Raises:
            UnreadableImageError: If the file cannot be decoded.
        """
        return self.transform_image(read_image(file, self.min_decoded_side), rng)

    def transform_image(self, image: Image.Image, rng: np.random.Generator | None = None) -> Pixels:
        """Return `image` resized and cropped, as a uint8 array of `shape`. It is not normalised.

        Args:
            image: An RGB image, or a greyscale one if the input has one channel.
            rng: Draws a random position for the crop. None crops the centre.
        """
        if len(self.mean) == 1:
            image = image.convert("L")
        if self.resize == "crop":
            image = self._limit_aspect_ratio(image)
        image = image.resize(self._compute_resized_size(*image.size), Image.Resampling[self.interpolation.upper()])
        if self.resize != "whole":
            image = self._crop_or_pad(image, rng)
        return np.asarray(image).reshape(self.shape)

    @property
    def _bounding_size(self) -> tuple[int, int]:
        """The width and height that the resized image covers or fits into, before the crop."""
        height, width, _ = self.shape
        crop_fraction = 1 if self.resize == "whole" else self.crop_share
        return int(width / crop_fraction), int(height / crop_fraction)

    def _limit_aspect_ratio(self, image: Image.Image) -> Image.Image:
        """Return `image` with the ends of its longer side cropped, if it is so elongated that resizing is too costly.

        The aspect ratio is limited to `MAX_ASPECT_RATIO` times that of the network's input, rounded up.
        """
        input_aspect_ratio = math.ceil(self.longer_side / min(self.shape[:2]))
        max_side = MAX_ASPECT_RATIO * min(image.size) * input_aspect_ratio
        left, top = (max(0, side - max_side) // 2 for side in image.size)
        with raised_pillow_limit:
            return image.crop((left, top, image.width - left, image.height - top))

    def _compute_resized_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the width and height to which an image of `width` x `height` is resized before the crop.

        They are rounded as in timm's transform for the same resize mode.
        """
        box_width, box_height = self._bounding_size
        if self.resize in ("whole", "squash"):
            return box_width, box_height
        if self.resize == "crop" and box_width == box_height:
            shorter_side = min(width, height)
            return int(box_width * width / shorter_side), int(box_height * height / shorter_side)
        ratios = (width / box_width, height / box_height)
        ratio = max(ratios) if self.resize == "border" else min(ratios)
        return max(1, round(width / ratio)), max(1, round(height / ratio))

    def _crop_or_pad(self, image: Image.Image, rng: np.random.Generator | None) -> Image.Image:
        """Return the resized `image` cropped or padded to the input size. `rng` randomises the crop's position.

        The padding is the mean colour in the "border" mode, and otherwise black.
        """
        height, width, _ = self.shape
        fill_colour = tuple(round(255 * value) if self.resize == "border" else 0 for value in self.mean)
        canvas = Image.new(image.mode, (width, height), fill_colour)
        left = self._choose_offset(image.width - width, rng)
        top = self._choose_offset(image.height - height, rng)
        canvas.paste(image, (left, top))
        return canvas

    def _choose_offset(self, excess: int, rng: np.random.Generator | None) -> int:
        """Return the coordinate, on one axis, at which to paste an image that is `excess` pixels longer than the input.

        A shorter image is centred. A longer one gets a negative coordinate, which crops it: at a random position with
        `rng`, or else at the centre.
        """
        if excess < 0:
            return -excess // 2
        if rng is not None:
            return -int(rng.integers(excess + 1))
        return -(excess // 2 if self.crop_floor else round(excess / 2))
