"""JPEG previews for annotators and reports, made by the decoder that the model uses."""

import io

from PIL import Image

from acclimate.errors.images import UnreadableImageError
from acclimate.images.decoding import read_image
from acclimate.images.types import ImageFile
from acclimate.utils.files import compute_file_digest


def encode_preview(file: ImageFile, digest: str, max_side: int) -> bytes:
    """Return the image in `file` as a JPEG.

    Args:
        file: The image to encode.
        digest: The SHA-256 that the file had when it was embedded.
        max_side: The maximum width and height, in pixels. A smaller image is not enlarged.

    Raises:
        UnreadableImageError: If the file cannot be decoded, or no longer has `digest`. A label for a changed file would
            be stored with the embedding of another image.
    """
    try:
        current_digest = compute_file_digest(file.path)
    except OSError as error:
        raise UnreadableImageError.from_reason(file.path, error.strerror or str(error)) from error
    if current_digest != digest:
        raise UnreadableImageError.from_reason(file.path, "the file has changed since it was embedded; skip it")
    image = read_image(file, min_side=max_side // 3)
    scale = max_side / max(image.size)
    if scale < 1:
        width, height = (max(1, round(side * scale)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=92, subsampling=0)
    return buffer.getvalue()
