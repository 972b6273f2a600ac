"""`RequestGuard` in front of an application that accepts everything. The client uses no socket."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from acclimate.labelling_app.guard import RequestGuard
from acclimate.utils.limits import MAX_REQUEST_BYTES

ORIGIN = "http://127.0.0.1:8765"


def create_client(guard):
    app = FastAPI()
    app.middleware("http")(guard)
    app.add_api_route("/{path:path}", lambda path: path, methods=["GET", "POST"])
    return TestClient(app, ORIGIN)


@pytest.fixture
def client():
    return create_client(RequestGuard.from_host("127.0.0.1"))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test:8765"},
        {"Host": "localhost.other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_guard_rejects_requests_from_other_sites(client, headers):
    assert client.get("/api/image", headers=headers).status_code == 403
    assert client.post("/api/submit", json={}, headers=headers).status_code == 403


def test_guard_accepts_its_own_origin_and_links_to_the_page(client):
    own_headers = {"Origin": ORIGIN, "Sec-Fetch-Site": "same-origin"}
    assert client.post("/api/submit", json={}, headers=own_headers).status_code == 200
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_guard_rejects_forms_and_large_bodies(client):
    assert client.post("/api/submit", data={"name": "value"}).status_code == 415
    assert client.post("/api/submit", json={"padding": "x" * MAX_REQUEST_BYTES}).status_code == 413


def test_guard_for_another_host_requires_its_token_and_moves_it_to_a_cookie():
    guard = RequestGuard.from_host("0.0.0.0")
    client = create_client(guard)
    assert {client.get(path).status_code for path in ("/", "/api/image", "/?token=wrong", "/?token=é")} == {401}
    assert "token" not in str(client.get(f"/?token={guard.token}").url)
    assert client.get("/api/image").status_code == 200
