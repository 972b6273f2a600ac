"""The demo's two domains: digits rendered from fonts, and scikit-learn's handwritten digits.

The handwritten ones are the UCI optical digits, collected and labelled by E. Alpaydin and C. Kaynak (1998).
"""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from sklearn.datasets import load_digits

# The names are words, because the labelling page's number keys select a suggestion by its position.
CLASS_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# These fonts ship with Matplotlib.
FONT_NAMES = (
    "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-BoldOblique",
    "DejaVuSerif", "DejaVuSerif-BoldItalic", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic",
)  # fmt: skip
IMAGE_SIDE = 64
MAX_STROKE_WIDTH = 2
MAX_ROTATION_DEGREES = 12
MAX_UCI_INTENSITY = 16


def draw_printed_digits(directory: Path, count_per_font: int, rng: np.random.Generator) -> None:
    """Write images of printed digits, with a subdirectory for each class.

    Args:
        directory: The output directory. It is created if necessary.
        count_per_font: The number of images of each digit in each of `FONT_NAMES`.
        rng: The source of the stroke widths and the rotations.
    """
    for font_name in FONT_NAMES:
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name}.ttf"), IMAGE_SIDE)
        for digit, class_name in enumerate(CLASS_NAMES):
            class_directory = directory / class_name
            class_directory.mkdir(parents=True, exist_ok=True)
            for index in range(count_per_font):
                _render_digit(digit, font, rng).save(class_directory / f"{font_name}-{index}.png")


def _render_digit(digit: int, font: ImageFont.FreeTypeFont, rng: np.random.Generator) -> Image.Image:
    """Return a black digit on white, with a random stroke width and rotation, scaled to fill the image."""
    canvas = Image.new("L", (2 * IMAGE_SIDE, 2 * IMAGE_SIDE))
    stroke_width = int(rng.integers(MAX_STROKE_WIDTH + 1))
    centre = (IMAGE_SIDE, IMAGE_SIDE)
    ImageDraw.Draw(canvas).text(centre, str(digit), fill=255, font=font, anchor="mm", stroke_width=stroke_width)
    canvas = canvas.rotate(rng.uniform(-MAX_ROTATION_DEGREES, MAX_ROTATION_DEGREES), Image.Resampling.BICUBIC)
    return ImageOps.invert(ImageOps.pad(canvas.crop(canvas.getbbox()), (IMAGE_SIDE, IMAGE_SIDE)))


def write_handwritten_digits(directory: Path, count: int, rng: np.random.Generator) -> dict[str, str]:
    """Write a random sample of handwritten digits, under file names that do not reveal their classes.

    Args:
        directory: The output directory, which must not exist.
        count: The number of images, at most 1,797.
        rng: The source of the sample.

    Returns:
        The true class of each image, by file name.
    """
    digits = load_digits()
    directory.mkdir(parents=True)
    true_labels = {}
    for file_number, digit_index in enumerate(rng.permutation(len(digits.target))[:count]):
        file_name = f"{file_number:04}.png"
        image = Image.fromarray((digits.images[digit_index] * 255 / MAX_UCI_INTENSITY).astype(np.uint8))
        ImageOps.invert(image.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BICUBIC)).save(directory / file_name)
        true_labels[file_name] = CLASS_NAMES[digits.target[digit_index]]
    return true_labels
