"""Batches for Label Studio and CVAT: the files that are written, and the import of the tools' exports."""

import io
import json
import zipfile
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from PIL import Image
from support.helpers import get_active_labels
from support.label_files import count_outcomes, import_text, make_label_studio_task, write_next_batch

from acclimate.errors import InvalidArgumentError
from acclimate.errors.outputs import OutputError
from acclimate.errors.project import UnknownIdError


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("file_name", "error_type"), [("upload.csv", OutputError), ("upload.zip", InvalidArgumentError)]
)
def test_wrong_suffix_or_missing_images_is_rejected_before_selection(project, file_name, error_type):
    with pytest.raises(error_type):
        write_next_batch(project, file_name, 3, "cvat")
    assert project.counts().open == 0
    assert not Path(file_name).exists()


def test_label_studio_tasks_refer_to_written_images_and_configured_classes(image_project, tmp_path):
    image_project.rename_class("one", 'one <"&">')
    batch = write_next_batch(image_project, "round 1/täsks.json", 4, "label-studio")
    instructions = "\n".join(batch.instructions)
    assert f"DOCUMENT_ROOT='{tmp_path / 'round 1'}'" in instructions
    assert str(tmp_path / "round 1/täsks-images") in instructions
    config = ElementTree.parse("round 1/täsks-config.xml")
    assert [choice.get("value") for choice in config.iter("Choice")] == image_project.classes

    tasks = json.loads(batch.path.read_text())
    predicted_labels = {prediction.id: prediction.label for prediction in image_project.predict()}
    assert [task["data"]["item_id"] for task in tasks] == batch.ids
    for task in tasks:
        assert Path("round 1", unquote(task["data"]["image"].removeprefix("/data/local-files/?d="))).is_file()
        assert task["predictions"][0]["result"][0]["value"]["choices"] == [predicted_labels[task["data"]["item_id"]]]
    assert count_outcomes(image_project.import_labels(batch.path)) == {"unanswered": 4}

    # An image that is uploaded through the browser loses its `item_id` and gains a prefix.
    file_name = tasks[0]["data"]["image"].rpartition("/")[2]
    uploaded_task = make_label_studio_task(None, (1, "two"))
    uploaded_task["data"] = {"image": f"/data/upload/3/0a1b2c3d-{file_name}"}
    import_text(image_project, "export.json", json.dumps([uploaded_task]))
    assert get_active_labels(image_project) == [(batch.ids[0], "two")]


def test_cvat_batch_contains_images_and_class_definitions(image_project):
    write_next_batch(image_project, "upload.zip", 3, "cvat")
    definitions = json.loads(Path("upload-labels.json").read_text())
    assert [definition["name"] for definition in definitions] == image_project.classes
    assert [Image.open(io.BytesIO(content)).size for content in read_archive("upload.zip").values()] == [(64, 64)] * 3


@pytest.mark.parametrize(
    "export_form", ["xml", "zipped xml", "zipped imagenet lists", "imagenet lists", "zipped imagenet directories"]
)
def test_cvat_export_of_batch_is_imported(image_project, export_form):
    batch = write_next_batch(image_project, "upload.zip", 3, "cvat")
    images = read_archive("upload.zip")
    first, second, third = images
    xml = (
        "<annotations><version>1.1</version>"
        f'<image id="0" name="{second}"><tag label="two" source="manual"/></image>'
        f'<image id="1" name="{first}"><box label="six"/><tag label="one"/></image>'
        f'<image id="2" name="{third}"><tag label="six" source="auto"/></image>'
        "</annotations>"
    )
    members_by_form = {
        "xml": {"annotations.xml": xml, f"images/{first}": images[first]},
        "imagenet lists": {
            "synsets.txt": "two\none\n",
            "default.txt": f'{first} 1\n"my {second.removesuffix(".jpg")}".jpg 0\n{third} \n',
        },
        "imagenet directories": {
            f"one/{first}": images[first],
            f"two/two_{second}": images[second],
            f"no_label/{third}": images[third],
        },
    }
    write_archive("export.zip", members_by_form[export_form.removeprefix("zipped ")])
    with zipfile.ZipFile("export.zip") as archive:
        archive.extractall("export")
    path = {"xml": "export/annotations.xml", "imagenet lists": "export"}.get(export_form, "export.zip")

    assert count_outcomes(image_project.import_labels(path)) == {"added": 2, "unanswered": 1}
    assert dict(get_active_labels(image_project)) == {batch.ids[0]: "one", batch.ids[1]: "two"}


def test_tag_with_wrong_digest_matches_no_item(project):
    with pytest.raises(UnknownIdError):
        import_text(project, "a.xml", '<annotations><image name="acc1x0000000000-a.jpg"/></annotations>')
