"""Embedding on two Ray nodes on the loopback interface."""

import os
import signal
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from huggingface_hub.constants import HF_HOME
from support.encoders import assert_same_directions, copy_images, write_image_files
from support.exports import require_build
from support.helpers import BACKBONE, SIZE

import acclimate
from acclimate.encoders import cluster
from acclimate.encoders.loading import load_encoder
from acclimate.encoders.pipeline import embed_files
from acclimate.encoders.spec import EncoderSpec


@pytest.fixture(scope="module")
def ray_address():
    require_build("ray")
    # The path must be short, because Ray creates its sockets below it.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file, a head node queries the cloud providers' metadata services.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "HOME": home,
            "RAY_TMPDIR": home,
            "HF_HOME": HF_HOME,
        }
        for name, value in environment.items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        for _ in range(2):
            nodes.add_node(num_cpus=1, object_store_memory=2**27, include_dashboard=False, node_ip_address="127.0.0.1")
        yield nodes.address
        nodes.shutdown()


def kill_one_worker():
    from ray._private.state import actors

    workers = [actor for actor in actors().values() if "_Worker" in actor["ActorClassName"]]
    assert len({worker["Address"]["NodeID"] for worker in workers}) == 2
    os.kill(next(worker["Pid"] for worker in workers if worker["State"] == "ALIVE"), signal.SIGKILL)


def test_cluster_matches_one_process_after_worker_is_killed(ray_address, tmp_path, monkeypatch):
    # Workers have another working directory, so only the driver can read a relative path.
    monkeypatch.chdir(tmp_path)
    files = write_image_files(tmp_path, 100)
    files[::2] = [file._replace(path=Path(file.path.name)) for file in files[::2]]
    files[7].path.write_text("not an image")
    files[8].path.write_text("not an image either")
    encoder = load_encoder(EncoderSpec(BACKBONE, SIZE))
    expected = embed_files(files, encoder, use_cache=False)
    returned_keys = []
    embed_on_cluster = cluster.embed_on_cluster

    def kill_worker_after_first_result(*arguments):
        for embeddings, reasons in embed_on_cluster(*arguments):
            if not returned_keys:
                kill_one_worker()
            returned_keys.extend(job.key for job in [*embeddings, *reasons])
            yield embeddings, reasons

    monkeypatch.setattr(cluster, "IMAGES_PER_TASK", 10)
    monkeypatch.setattr(cluster, "MAX_CONTENT_BYTES_PER_TASK", 3 * files[0].path.stat().st_size)
    monkeypatch.setattr(cluster, "embed_on_cluster", kill_worker_after_first_result)
    with acclimate.on_cluster(ray_address):
        actual = embed_files(files, encoder, use_cache=False)
    assert len(returned_keys) == len(set(returned_keys)) == len(files)
    assert (actual.digests, actual.unreadable) == (expected.digests, expected.unreadable)
    assert_same_directions(actual.embeddings, expected.embeddings)


def test_add_sends_tuned_encoder_to_cluster(cli, digits, tuned_project, ray_address, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cluster, "embed_on_cluster", Mock(wraps=cluster.embed_on_cluster))
    copies = copy_images(digits[1], tmp_path / "copies")
    cli("add", tuned_project.folder, "--target", copies, "--ray", ray_address)
    cluster.embed_on_cluster.assert_called_once()
    pool = tuned_project.snapshot().task.pool
    assert_same_directions(pool[60:], pool[:60])
