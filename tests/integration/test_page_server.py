"""The routes of the labelling page on a real project. The client calls the application directly, without a socket."""

import io
import shutil

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from support.clock import FakeClock
from support.helpers import BACKBONE, SIZE

from acclimate import Project
from acclimate.errors.labelling import ListenError
from acclimate.labelling.session import AnnotationSession
from acclimate.labelling_app.app import create_app
from acclimate.labelling_app.guard import RequestGuard
from acclimate.labelling_app.server import create_listener

ORIGIN = "http://127.0.0.1:8765"
IMAGE_PATH = "/api/image?item_id=0001.png"


@pytest.fixture
def session(image_project):
    return AnnotationSession(image_project, clock=FakeClock())


@pytest.fixture
def submission(session):
    """The body of a valid request to /api/submit."""
    _, digest = session.get_image_file("target", "0001.png")
    annotation = {"id": "0001.png", "digest": digest, "label": "one"}
    return {"tab_id": "tab", "count": 0, "token": "token", "author": "", "annotations": [annotation]}


def test_only_the_pages_own_origin_can_read_images_and_save_labels(session, submission):
    client = TestClient(create_app(session, RequestGuard()), ORIGIN)
    other_headers = {"Origin": "http://other.test"}
    assert client.get(IMAGE_PATH, headers=other_headers).status_code == 403
    assert client.post("/api/submit", json=submission, headers=other_headers).status_code == 403
    assert session.project.labels() == []

    own_headers = {"Origin": ORIGIN, "Sec-Fetch-Site": "same-origin"}
    assert Image.open(io.BytesIO(client.get(IMAGE_PATH, headers=own_headers).content)).size == (64, 64)
    assert client.post("/api/submit", json=submission, headers=own_headers).status_code == 200
    assert session.project.counts().labelled == 1


def test_token_guards_the_static_files_and_the_routes(session, submission):
    client = TestClient(create_app(session, RequestGuard("secret")), ORIGIN)
    assert {client.get(path).status_code for path in ("/", "/app.js", IMAGE_PATH)} == {401}
    assert client.post("/api/submit", json=submission).status_code == 401
    client.get("/?token=secret")
    assert {client.get(path).status_code for path in ("/", "/app.js", IMAGE_PATH)} == {200}


def test_image_route_serves_only_the_projects_unchanged_files(digits, tmp_path):
    target_directory = shutil.copytree(digits[1], tmp_path / "images")
    project = Project.create(tmp_path / "project", digits[0], target_directory, BACKBONE, size=SIZE)
    client = TestClient(create_app(AnnotationSession(project, clock=FakeClock()), RequestGuard()), ORIGIN)
    for path in (tmp_path / "outside.png", target_directory / "later.png", target_directory / "0001.png"):
        shutil.copy(target_directory / "0002.png", path)
    assert client.get("/api/image", params={"item_id": "0002.png"}).status_code == 200
    for item_id in ("../outside.png", str(tmp_path / "outside.png"), "later.png", "0001.png"):
        response = client.get("/api/image", params={"item_id": item_id})
        assert response.status_code == 400
        assert item_id in response.json()["error"]


def test_listening_on_a_port_in_use_suggests_a_free_one():
    with create_listener("127.0.0.1", 0) as listener, pytest.raises(ListenError) as raised:
        create_listener(*listener.getsockname())
    assert raised.value.remedy.arguments == {"port": 0}
