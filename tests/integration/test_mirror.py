"""Each object in a mock S3 server is read from its own, current copy. Its content is its name, and is not decoded."""

import errno
import hashlib
import io
import os
import uuid
from pathlib import Path

import pyarrow.parquet
import pytest
import s3fs
from support.s3_server import run_server, use_endpoint

from acclimate.datasets.reading import read_dataset
from acclimate.datasets.remote import mirror_url, path_registry, resolve_local_paths
from acclimate.datasets.remote.path_registry import NamingRules
from acclimate.errors.datasets import EmptyDatasetError
from acclimate.errors.object_storage import ObjectStorageError, ObjectUnavailableError

WINDOWS_RULES = NamingRules(ignores_case=True, is_windows=True)
LONG_NAME = "é" * 130


class Prefix:
    """A test's own prefix in the shared bucket."""

    def __init__(self, client):
        self.client = client
        self.key = uuid.uuid4().hex
        self.url = f"s3://mirrored/{self.key}"

    def put_object(self, name, content=None, **options):
        body = name if content is None else content
        return self.client.put_object(Bucket="mirrored", Key=f"{self.key}/{name}", Body=body, **options)

    def put_objects(self, names):
        for name in names:
            self.put_object(name)

    def delete_object(self, name):
        self.client.delete_object(Bucket="mirrored", Key=f"{self.key}/{name}")

    def read_dataset(self, name="", with_labels=False):
        return read_dataset(f"{self.url}/{name}", with_labels)


@pytest.fixture(scope="module")
def client():
    with run_server() as endpoint, use_endpoint(endpoint) as client:
        client.create_bucket(Bucket="mirrored")
        client.put_bucket_versioning(Bucket="mirrored", VersioningConfiguration={"Status": "Enabled"})
        yield client


@pytest.fixture
def prefix(client, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    return Prefix(client)


def read_contents(dataset):
    return {item_id: path.read_bytes().decode() for item_id, path in zip(dataset.ids, dataset.get_paths(), strict=True)}


def list_copies(tmp_path):
    return sorted(path.name for path in (tmp_path / "cache").rglob("*.png"))


@pytest.mark.parametrize("rules", [None, WINDOWS_RULES])
def test_unusual_keys_keep_their_own_content_and_id(rules, prefix, tmp_path, monkeypatch):
    if rules:
        monkeypatch.setattr(path_registry, "detect_naming_rules", lambda _: rules)
    names = ["x/1.png", "x//1.png", "x/./1.png", "x/../1.png", "1.png", "../" * 6 + "out.png", f"{LONG_NAME}.png"]
    names += ["A.png", "a.png", "a::b.png", "q?x=1#y.png", "nul.png", "b\\1.png", "1.png/2.png"]
    prefix.put_objects(names)
    assert read_contents(prefix.read_dataset()) == {name: name for name in names}
    assert len(list_copies(tmp_path)) == len(names) + 1  # One is the directory of "1.png/2.png".
    urls = [f"{prefix.url}/{name}" for name in names]
    assert [Path(path).read_bytes().decode() for path in resolve_local_paths(urls)] == names
    prefix.put_object("list.csv", "path\n" + "\n".join(names))
    assert read_contents(prefix.read_dataset("list.csv")) == {name: name for name in names}


def test_class_names_are_preserved_if_file_system_forbids_them(prefix, monkeypatch):
    monkeypatch.setattr(path_registry, "detect_naming_rules", lambda _: WINDOWS_RULES)
    classes = {"A/1.png": "A", "a/1.png": "a", "a:b/1.png": "a:b", "/dog/1.png": "dog", "dog/2.png": "dog"}
    prefix.put_objects(classes)
    dataset = prefix.read_dataset(with_labels=True)
    assert dict(zip(dataset.ids, dataset.labels, strict=True)) == classes
    assert dataset.list_empty_classes() == []


def test_path_of_copy_is_not_reassigned_to_later_object(prefix):
    prefix.put_object("x//1.png")
    (first_path,) = prefix.read_dataset().get_paths()
    assert first_path.parts[-2:] == ("x", "1.png")  # Projects of earlier releases have this path.
    prefix.put_object("x/1.png")
    prefix.put_object("metadata.csv", "file_name,label\nx/1.png,single\nx//1.png,double\n")
    dataset = prefix.read_dataset(with_labels=True)
    assert read_contents(dataset) == {"x//1.png": "x//1.png", "x/1.png": "x/1.png"}
    assert dict(zip(dataset.ids, dataset.labels, strict=True)) == {"x//1.png": "double", "x/1.png": "single"}
    assert first_path.read_text() == "x//1.png"


def test_prefix_with_a_double_slash_has_its_own_directory(prefix):
    prefix.put_objects(["x/1.png", "/x/2.png"])
    prefix.client.put_object(Bucket="mirrored", Key=f"/{prefix.key}/3.png", Body="leading slash")
    datasets = [
        prefix.read_dataset("/x"),
        prefix.read_dataset("x"),
        read_dataset(f"s3://mirrored//{prefix.key}", with_labels=False),
    ]
    expected = [{"2.png": "/x/2.png"}, {"1.png": "x/1.png"}, {"3.png": "leading slash"}]
    assert list(map(read_contents, datasets)) == expected


def test_pinned_version_and_current_object_have_separate_copies(prefix):
    name = f"1.png?versionId={prefix.put_object('1.png', 'old')['VersionId']}"
    prefix.put_object("1.png", "new")
    pinned = prefix.read_dataset(name)
    assert read_contents(prefix.read_dataset()) == {"1.png": "new"}
    assert read_contents(pinned) == {name: "old"}
    urls = [f"{prefix.url}/1.png", f"{prefix.url}/{name}"]
    assert list(read_contents(read_dataset(urls, with_labels=False)).values()) == ["new", "old"]
    prefix.put_object("1.png?versionId=1.png")
    dataset = prefix.read_dataset()
    assert dataset.ids == ["1.png"]
    assert "?versionId=" in dataset.unreadable["1.png?versionId=1.png"]


@pytest.mark.parametrize(
    ("is_local", "file_name", "text"),
    [
        (True, "list.csv", "path,label,group\n{0},cat,a\n{1},dog,b\n{2},dog,b\n"),
        (False, "list.csv", "Site B\n\nclass;url\ncat;{0}\ndog;{1}\ndog;{2}\n"),
        (False, "list.txt", "{0} cat\n{1} dog\n{2} dog\n"),
    ],
)
def test_table_of_urls_fetches_exactly_those_objects(file_name, text, is_local, prefix, tmp_path):
    names = ["raw/1.png", "raw//1.png", "raw/missing.png"]
    urls = [f"{prefix.url}/{name}" for name in names]
    prefix.put_objects([*names[:2], "job/missing.png", "images/2.png"])
    if is_local:
        (tmp_path / "1.png").write_text("a local file of the same name")
        (tmp_path / file_name).write_text(text.format(*urls))
    else:
        prefix.put_object(f"job/{file_name}", text.format(*urls))
    dataset = read_dataset(tmp_path / file_name if is_local else f"{prefix.url}/job/{file_name}")
    assert read_contents(dataset) == dict(zip(urls[:2], names[:2], strict=True))
    assert dataset.labels == ["cat", "dog"]
    assert dataset.groups.get(urls[0]) == ("a" if "group" in text else None)
    assert list(dataset.unreadable) == [urls[2]]
    assert dataset.root.name == "raw"
    assert len(list_copies(tmp_path)) == 2


def test_urls_in_a_table_among_local_images_cause_no_request(prefix, tmp_path):
    (tmp_path / "1.png").write_text("local")
    (tmp_path / "metadata.csv").write_text(f"file_name,label\n{prefix.url}/1.png,cat\n")
    assert read_dataset(tmp_path).labels == ["cat"]
    assert not (tmp_path / "cache").exists()


def encode_parquet(paths):
    table = pyarrow.table({"path": paths, "embedding": [[1.0, 2.0]] * len(paths)})
    content = io.BytesIO()
    pyarrow.parquet.write_table(table, content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("list.csv", "path\n../images/1.png\n..\\images\\2.png\n"),
        ("list.csv", "id\n1\n2\n"),
        ("list.csv", "path\n/home/images/1.png\n/home/images/2.png\n"),
        ("list.txt", "author/images/1.png cat\nauthor/images/2.png dog\n"),
        pytest.param("list.parquet", encode_parquet(["../images/1.png", "../images/2.png"]), id="parquet"),
    ],
)
def test_images_outside_directory_of_table_are_never_stale(file_name, content, prefix):
    prefix.put_object(f"labels/{file_name}", content)
    names = ["images/1.png", "images/2.png"]
    prefix.put_objects(names)
    contents = read_contents(prefix.read_dataset(f"labels/{file_name}"))
    assert [item_id.removeprefix("../") for item_id in contents] == names
    assert list(contents.values()) == names
    prefix.put_object("images/1.png", "replaced")
    prefix.delete_object("images/2.png")
    paths = prefix.read_dataset(f"labels/{file_name}").get_paths()
    assert [path.read_text() for path in paths if path.exists()] == ["replaced"]


def test_table_with_absolute_paths_finds_the_images_below_it(prefix):
    prefix.put_object("list.csv", "path\n/home/scans/1.png\n")
    prefix.put_object("scans/1.png")
    assert read_contents(prefix.read_dataset("list.csv")) == {"scans/1.png": "scans/1.png"}


def test_relative_path_cannot_leave_the_bucket(prefix, tmp_path):
    (tmp_path / "local.png").write_text("local")
    escaping_name = "../" * 5 + "local.png"
    prefix.put_object("list.csv", f"path\n1.png\n{escaping_name}\n")
    prefix.put_object("1.png")
    dataset = prefix.read_dataset("list.csv")
    assert (dataset.root / escaping_name).read_text() == "local"
    assert dataset.ids == ["1.png"]
    assert "s3://mirrored" in dataset.unreadable[escaping_name]


def test_directory_markers_and_deleted_directories_are_not_classes(prefix, tmp_path):
    for name in ["new", "new/", "new/cat", "new/dog_$folder$"]:
        prefix.put_object(name, "")
    prefix.put_objects(["new/cat/1.png", "new/dog/2.png", "new/fox/3.png", "other/4.png"])
    assert sorted(prefix.read_dataset("new/", with_labels=True).classes) == ["cat", "dog", "fox"]
    prefix.delete_object("new/fox/3.png")
    dataset = prefix.read_dataset("new", with_labels=True)
    assert (sorted(dataset.classes), dataset.unreadable, dataset.notes) == (["cat", "dog"], {}, [])
    assert list_copies(tmp_path) == ["1.png", "2.png"]


def test_archived_object_is_excluded_and_its_stale_copy_is_deleted(prefix, tmp_path, caplog):
    prefix.put_objects(["1.png", "2.png"])
    prefix.read_dataset()
    prefix.put_object("2.png", "replaced", StorageClass="GLACIER")
    dataset = prefix.read_dataset()
    assert dataset.ids == list_copies(tmp_path) == ["1.png"]
    assert "storage class" in dataset.unreadable["2.png"]
    mirror_url(prefix.url)
    assert "2.png" in caplog.text
    urls = [f"{prefix.url}/1.png", f"{prefix.url}/2.png"]
    dataset = read_dataset(urls, with_labels=False)
    assert (dataset.ids, list(dataset.unreadable)) == (urls[:1], urls[1:])
    prefix.delete_object("1.png")
    expected_message = f"{urls[1]}: .*storage class"  # The reason comes from the server.
    with pytest.raises(ObjectUnavailableError, match=expected_message):
        resolve_local_paths(urls[1:])
    with pytest.raises(ObjectUnavailableError, match=expected_message):
        prefix.read_dataset("2.png")
    with pytest.raises(EmptyDatasetError, match=expected_message):
        prefix.read_dataset()


def test_copy_with_another_suffix_is_refreshed_with_its_prefix(prefix):
    prefix.put_object("scan.dat", "old")
    (path,) = resolve_local_paths([f"{prefix.url}/scan.dat"])
    prefix.put_object("scan.dat", "new")
    mirror_url(prefix.url)
    assert Path(path).read_text() == "new"


def test_object_that_cannot_be_checked_is_excluded_but_keeps_its_copy(prefix, tmp_path, monkeypatch):
    async def deny_second_object(filesystem, path, **options):
        if path.endswith("2.png"):
            raise PermissionError("Forbidden")
        return await get_info(filesystem, path, **options)

    prefix.put_objects(["1.png", "2.png"])
    prefix.read_dataset()
    get_info = s3fs.S3FileSystem._info
    monkeypatch.setattr(s3fs.S3FileSystem, "_info", deny_second_object)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "restricted")
    urls = [f"{prefix.url}/1.png", f"{prefix.url}/2.png"]
    unreadable = read_dataset(urls, with_labels=False).unreadable
    assert list(unreadable) == [urls[1]]
    assert "Forbidden" in unreadable[urls[1]]
    assert list_copies(tmp_path) == ["1.png", "2.png"]


def test_full_disk_stops_the_read(prefix, monkeypatch):
    def fail_to_flush(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    prefix.put_object("1.png")
    monkeypatch.setattr(os, "fsync", fail_to_flush)
    with pytest.raises(ObjectStorageError, match="No space left"):
        prefix.read_dataset()


def test_each_endpoint_has_its_own_mirror_however_it_is_configured(prefix, tmp_path, monkeypatch):
    prefix.put_objects(["1.png", "2.png"])
    first_dataset = prefix.read_dataset()
    # Projects of earlier releases have paths with this name.
    assert (
        first_dataset.root.parts[-3] == f"s3-{hashlib.sha256(os.environ['AWS_ENDPOINT_URL'].encode()).hexdigest()[:8]}"
    )
    prefix.put_object("1.png", "second server")
    prefix.delete_object("2.png")
    with run_server() as endpoint:
        profiles = {"first": os.environ["AWS_ENDPOINT_URL"], "second": endpoint}
        (tmp_path / "config").write_text(
            "".join(f"[profile {name}]\nendpoint_url = {url}\n" for name, url in profiles.items())
        )
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        second_dataset = prefix.read_dataset()
        assert read_contents(second_dataset) == {"1.png": "second server"}
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_PROFILE", "second")
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        assert prefix.read_dataset().root == second_dataset.root
    assert read_contents(first_dataset) == {"1.png": "1.png", "2.png": "2.png"}
    monkeypatch.setenv("AWS_PROFILE", "first")
    assert prefix.read_dataset().root == first_dataset.root
