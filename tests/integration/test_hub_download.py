"""Downloads from a mock model hub on the loopback interface."""

import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from acclimate.encoders import hub
from acclimate.errors.encoders import DownloadError

MODEL_ID = "timm/example"
FILE_HEADERS = {"X-Repo-Commit": "a" * 40, "ETag": '"abc"', "Content-Length": "7"}


@pytest.fixture
def set_hub_port(monkeypatch, tmp_path):
    """A function that directs the hub's client, with an empty cache, to a port on the loopback interface."""

    def set_port(port):
        endpoint = f"http://127.0.0.1:{port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    return set_port


@pytest.fixture
def responses(set_hub_port):
    """The mock hub's queue of (status, headers, delay in seconds). The last response repeats."""
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, headers, delay_seconds = queue.pop(0) if len(queue) > 1 else queue[0]
            time.sleep(delay_seconds)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        set_hub_port(server.server_port)
        yield queue
        server.shutdown()


@pytest.mark.parametrize(("is_offline", "failure"), [(False, "unreachable"), (True, "offline")])
def test_download_without_network_fails_without_retries(set_hub_port, monkeypatch, is_offline, failure):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_: pytest.fail("The download would retry."))
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        set_hub_port(unlistening_socket.getsockname()[1])
        with pytest.raises(DownloadError) as raised:
            hub.download_weights(MODEL_ID)
    assert (raised.value.model_id, raised.value.failure) == (MODEL_ID, failure)


@pytest.mark.parametrize(
    ("status", "error_code", "failure"),
    [
        (401, "GatedRepo", "gated"),
        (403, "GatedRepo", "gated"),
        (401, "RepoNotFound", "unknown_model"),
        (404, "EntryNotFound", "no_weights"),
        (403, "", "forbidden"),
        (200, "", "not_a_hub"),
    ],
)
def test_download_error_identifies_failure(responses, status, error_code, failure):
    responses.append((status, {"X-Error-Code": error_code}, 0))
    with pytest.raises(DownloadError) as raised:
        hub.download_weights(MODEL_ID)
    assert raised.value.failure == failure
    assert MODEL_ID in raised.value.message
    assert "\n" not in raised.value.message


@pytest.mark.parametrize("first_response", [(200, FILE_HEADERS, 0.6), (503, {}, 0)], ids=["slow", "busy"])
def test_download_succeeds_on_slow_or_busy_hub(responses, monkeypatch, first_response):
    monkeypatch.setattr(hub, "CONNECT_TIMEOUT_SECONDS", 0.3)
    responses += [first_response, (200, FILE_HEADERS, 0)]
    assert Path(hub.download_weights(MODEL_ID)).read_bytes() == b"weights"


def test_download_accepts_timeout_of_years(responses, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    responses.append((200, FILE_HEADERS, 0))
    assert Path(hub.download_weights(MODEL_ID)).is_file()
