"""Projects and models that read their data from a mock S3 server on loopback."""

import io
import logging
import shutil

import pytest
from support.helpers import BACKBONE, SIZE, make_image, read_rows
from support.s3_server import run_server, use_endpoint

import acclimate
from acclimate import Project
from acclimate.errors.datasets import EmptyDatasetError
from acclimate.errors.object_storage import InvalidObjectUrlError, ObjectNotFoundError


@pytest.fixture(scope="module")
def client():
    with run_server() as endpoint, use_endpoint(endpoint) as client:
        client.create_bucket(Bucket="site")
        yield client


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def take_requests(caplog):
    """A function that returns the server's log lines since its last call."""
    caplog.set_level(logging.INFO, "werkzeug")

    def take_log_lines():
        lines = [record.getMessage() for record in caplog.records if record.name == "werkzeug"]
        caplog.clear()
        return lines

    return take_log_lines


def put_image(client, key, seed):
    content = io.BytesIO()
    make_image(seed).save(content, "png")
    client.put_object(Bucket="site", Key=key, Body=content.getvalue())


def count_target_downloads(log_lines):
    return sum("GET /site/new/" in line for line in log_lines)


def test_only_commands_with_url_download_and_only_changed_objects(cli, client, take_requests, tmp_path):
    keys = ["train/one/0.png", "train/two/0.png", *(f"new/{index}.png" for index in range(6))]
    for seed, key in enumerate(keys):
        put_image(client, key, seed)
    data_options = ["--source", "s3://site/train", "--target", "s3://site/new/"]
    cli("init", "project", *data_options, "--backbone", BACKBONE, "--size", SIZE)
    assert count_target_downloads(take_requests()) == 6
    project = Project.open("project")
    assert project.counts().pool == 6
    edited_item, deleted_item = project.select(2)
    project.add_labels({edited_item.id: "one"})
    cli("status", "project")
    assert take_requests() == []

    put_image(client, "new/later.png", 100)
    put_image(client, f"new/{edited_item.id}", 101)
    client.delete_object(Bucket="site", Key=f"new/{deleted_item.id}")
    take_requests()
    cli("predict", "project", "s3://site/new", "--out", "predictions.csv")
    assert count_target_downloads(take_requests()) == 2
    predicted_ids = [row["id"] for row in read_rows("predictions.csv")]
    assert "later.png" in predicted_ids
    assert deleted_item.id not in predicted_ids
    assert set(project.add("s3://site/new")) == {edited_item.id, "later.png"}

    shutil.rmtree(tmp_path / "cache")
    cli("relocate", "project", *data_options)
    assert not project.status().lost_folders
    assert all(item.path.exists() for item in project.select(3))
    for command in (["export", "project"], ["predict", "project", "--out"]):
        assert "s3://site/out.csv" in cli(*command, "s3://site/out.csv", fails=True)


def test_urls_in_memory_are_item_ids(client, image_project):
    urls = [f"s3://site/loose/a [{seed}].png" for seed in range(3)]
    for seed, url in enumerate(urls):
        put_image(client, url.removeprefix("s3://site/"), seed)
    model = acclimate.load(image_project.folder)
    expected = model.predict_proba([make_image(seed) for seed in range(3)])
    assert model.predict_proba(urls) == pytest.approx(expected, abs=0.02)
    assert [row.id for row in model.predict({"url": urls, "site": list("aab")})] == urls
    assert model.predict_proba(urls[1]) == pytest.approx(expected[1:2], abs=0.02)


@pytest.mark.parametrize(
    ("url", "error_type"),
    [
        ("s3://site/nothing", ObjectNotFoundError),
        ("s3://site/text", EmptyDatasetError),
        ("s3://site/text/..", InvalidObjectUrlError),
    ],
)
def test_error_names_url_instead_of_local_copy(client, image_project, url, error_type):
    client.put_object(Bucket="site", Key="text/notes.md", Body=b"No image")
    with pytest.raises(error_type) as raised:
        image_project.predict(url)
    assert raised.value.path == url
    assert url in raised.value.message


def test_command_line_keeps_double_slash_in_url(cli, client, image_project):
    put_image(client, "twin/x/single.png", 0)
    put_image(client, "twin//x/double.png", 1)
    cli("predict", image_project.folder, "s3://site/twin//x", "--out", "predictions.csv")
    assert [row["id"] for row in read_rows("predictions.csv")] == ["double.png"]
