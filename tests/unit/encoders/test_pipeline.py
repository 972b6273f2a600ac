import shutil

import numpy as np
import pytest
from support.encoders import make_module_encoder, record_batch_sizes, save_and_load, write_image_files
from support.helpers import make_image

from acclimate.encoders.device import Device
from acclimate.encoders.pipeline import embed_files
from acclimate.encoders.runtime import TorchRuntime
from acclimate.images.types import ImageFile


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    """An encoder with a spec and an empty cache."""
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    return save_and_load(make_module_encoder(), tmp_path / "encoder.safetensors")


def test_cache_is_keyed_by_content_and_preprocessing(encoder, tmp_path, monkeypatch):
    batch_sizes = record_batch_sizes(monkeypatch)
    files = write_image_files(tmp_path, 3)
    duplicate = ImageFile(shutil.copy(files[0].path, tmp_path / "copy.png"))
    first = embed_files([*files, duplicate], encoder).embeddings
    assert sum(batch_sizes) == 3
    np.testing.assert_array_equal(first[3], first[0])

    make_image(99).save(files[1].path)
    renamed = ImageFile(files[0].path.rename(tmp_path / "renamed.png"))
    second = embed_files([renamed, *files[1:]], encoder).embeddings
    assert sum(batch_sizes) == 4
    assert (first[:3] == second).all(1).tolist() == [True, False, True]

    cropping_encoder = make_module_encoder(resize="crop")
    embed_files(files[1:], save_and_load(cropping_encoder, tmp_path / "crop.safetensors"))
    assert sum(batch_sizes) == 6
    embed_files(files[1:], encoder, use_cache=False)
    assert sum(batch_sizes) == 8


def test_interrupted_run_resumes_after_last_batch(encoder, tmp_path, monkeypatch):
    files = write_image_files(tmp_path, 20)
    monkeypatch.setattr(Device, "get_inference_batch_size", lambda *_: 8)
    batch_sizes = record_batch_sizes(monkeypatch)
    embed_images = TorchRuntime.embed_images

    def interrupt_third_batch(runtime, images):
        if len(batch_sizes) == 2:
            raise KeyboardInterrupt
        return embed_images(runtime, images)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TorchRuntime, "embed_images", interrupt_third_batch)
        embed_files(files, encoder)
    assert len(embed_files(files, encoder).embeddings) == 20
    assert batch_sizes == [8, 8, 4]


def test_unreadable_files_do_not_shift_other_embeddings(encoder, tmp_path):
    files = write_image_files(tmp_path, 4)
    expected = embed_files(files, encoder, use_cache=False)
    files[1].path.write_bytes(files[1].path.read_bytes()[:400])
    (tmp_path / "text.jpg").write_text("not an image")
    files = [ImageFile(tmp_path / "missing.png"), *files, ImageFile(tmp_path / "text.jpg")]
    actual = embed_files(files, encoder, use_cache=False)
    assert {path.name for path in actual.unreadable} == {"missing.png", "1.png", "text.jpg"}
    assert actual.digests == [expected.digests[row] for row in (0, 2, 3)]
    np.testing.assert_allclose(actual.embeddings, expected.embeddings[[0, 2, 3]], atol=1e-4)
