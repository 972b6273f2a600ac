"""The types that describe an image file and an input size. Importing them loads no imaging library."""

from pathlib import Path
from typing import Literal, NamedTuple

from acclimate.images.window import Window

# The resize modes that a user can choose: resize the whole image, or crop its centre.
Resize = Literal["whole", "crop"]
# "crop" is timm's crop mode "center". timm's other two modes come only from a model's own configuration.
ResizeMode = Resize | Literal["squash", "border"]
# In pixels: the side of a square, or height and width.
Size = int | tuple[int, int]
# Height and width, in pixels.
Shape = tuple[int, int]


class ImageFile(NamedTuple):
    """An image file, with the information needed to decode it.

    Attributes:
        path: The local path.
        window: The value range of a 16-bit file that maps to 8 bits. None derives it from the file's own values.
    """

    path: Path
    window: Window | None = None


def make_size(height: int, width: int) -> Size:
    """Return a `Size`: one integer for a square, or else the tuple (`height`, `width`)."""
    return height if height == width else (height, width)
