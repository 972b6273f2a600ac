"""Hashing and decoding in worker processes give the results of a single process."""

import numpy as np
from support.encoders import make_module_encoder, write_image_files

from acclimate.encoders import digests
from acclimate.encoders.batches import EmbeddingJob, embed_from_processes
from acclimate.encoders.pipeline import embed_files
from acclimate.encoders.runtime import TorchRuntime


def test_processes_give_same_digests_embeddings_and_errors(tmp_path, monkeypatch):
    encoder = make_module_encoder()
    files = write_image_files(tmp_path, 9)
    files[3].path.write_text("Not an image")
    files[5].path.unlink()
    expected = embed_files(files, encoder)
    assert len(expected.unreadable) == 2

    monkeypatch.setattr(digests, "should_use_processes", lambda file_count: True)
    # These two are disabled in this process only, so the workers must do the work.
    monkeypatch.setattr(digests, "compute_file_digest", None)
    monkeypatch.setattr(EmbeddingJob, "load_pixels", None)
    # A worker must not import a module from the working directory.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "queue.py").write_text("raise SystemExit")
    hashed = digests.compute_file_digests([file.path for file in files], use_cache=False)
    jobs = [EmbeddingJob(digest, file, digest) for file, digest in zip(files, hashed.digests, strict=True) if digest]
    embeddings = {}
    unreadable = hashed.unreadable
    embed_images = TorchRuntime(encoder).embed_images
    for batch_embeddings, reasons in embed_from_processes(jobs, encoder.preprocessing, embed_images, 1):
        embeddings |= batch_embeddings
        unreadable |= {job.file.path: reason for job, reason in reasons.items()}
    assert [job.digest for job in embeddings] == expected.digests
    np.testing.assert_allclose(list(embeddings.values()), expected.embeddings, atol=1e-4)
    assert unreadable == expected.unreadable
