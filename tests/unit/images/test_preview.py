import io

import pytest
from PIL import Image

from acclimate.errors.images import UnreadableImageError
from acclimate.images.preview import encode_preview
from acclimate.images.types import ImageFile
from acclimate.utils.files import compute_file_digest


@pytest.mark.parametrize(("size", "expected_size"), [((5000, 1), (2048, 1)), ((2, 70_000), (1, 2048))])
def test_encode_preview_keeps_one_pixel_of_thin_image(tmp_path, size, expected_size):
    path = tmp_path / "a.png"
    Image.new("RGB", size).save(path)
    preview = encode_preview(ImageFile(path), compute_file_digest(path), 2048)
    assert Image.open(io.BytesIO(preview)).size == expected_size


def test_encode_preview_rejects_changed_file(tmp_path):
    path = tmp_path / "a.png"
    Image.new("RGB", (8, 8), "black").save(path)
    digest = compute_file_digest(path)
    Image.new("RGB", (8, 8), "white").save(path)
    with pytest.raises(UnreadableImageError) as raised:
        encode_preview(ImageFile(path), digest, 64)
    assert raised.value.path == path
