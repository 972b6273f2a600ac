"""Importing exports of labelling projects that users configured themselves."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.helpers import FIXTURES, get_active_labels
from support.label_files import count_outcomes, import_text

from acclimate import DataPath, Project
from acclimate.errors.annotations import UnsupportedAnnotationsError
from acclimate.errors.datasets import AmbiguousColumnError

LABELS = {"0001.png": "one", "0002.png": "two", "0003.png": "six"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_result(control_name, result_type, value):
    return {"from_name": control_name, "type": result_type, "value": {result_type: value}}


def make_choice_results(label):
    return [make_result("digit", "choices", [label])]


def format_tasks(image_template="/data/local-files/?d={}", make_results=make_choice_results, image_key="image"):
    """Return a Label Studio JSON export of `LABELS`."""
    tasks = [
        {
            "data": {image_key: image_template.format(item_id), "id": 5},
            "annotations": [{"completed_by": 1, "result": make_results(label)}],
        }
        for item_id, label in LABELS.items()
    ]
    return json.dumps(tasks)


def format_flat_records(**value_functions):
    """Return a Label Studio JSON-MIN export of `LABELS`. Each keyword is a control, and maps a label to its value."""
    records = []
    for item_id, label in LABELS.items():
        values = {control_name: make_value(label) for control_name, make_value in value_functions.items()}
        records.append({"image": f"/data/upload/1/0123abcd-{item_id}", "id": 1, "annotator": 1, **values})
    return json.dumps(records)


def format_cvat_xml(name_template="{}", tag_template='<tag label="{}"/>'):
    """Return a "CVAT for images" export of `LABELS`."""
    images = [
        f'<image name="{name_template.format(item_id)}">{tag_template.format(label)}</image>'
        for item_id, label in LABELS.items()
    ]
    return f"<annotations>{''.join(images)}</annotations>"


def format_lines(first_line, line_template):
    """Return a text with a line for each of `LABELS`."""
    lines = [
        line_template.format(id=item_id, stem=Path(item_id).stem, label=label) for item_id, label in LABELS.items()
    ]
    return "\n".join([first_line, *lines])


# By test id: the path of the file, and its text.
SUPPORTED_EXPORTS = {
    "taxonomy": ("a.json", format_tasks(make_results=lambda label: [make_result("t", "taxonomy", [["digit", label]])])),
    "second choice control": (
        "a.json",
        format_tasks(
            make_results=lambda label: [make_result("quality", "choices", ["blurred"]), *make_choice_results(label)]
        ),
    ),
    "text control and custom image key": (
        "a.json",
        format_tasks(
            make_results=lambda label: [make_result("note", "textarea", ["hm"]), *make_choice_results(label)],
            image_key="img",
        ),
    ),
    "renamed control": (
        "a.json",
        format_tasks(make_results=lambda label: [make_result(f"renamed for {label}", "choices", [label])]),
    ),
    "upload prefix": ("a.json", format_tasks("/data/upload/1/9f3c01ab-{}")),
    "quoted local path": ("a.json", format_tasks("/data/local-files/?d=site%20b/handwritten/{}")),
    "storage url": ("a.json", format_tasks("s3://bucket/site/{}")),
    "signed url": ("a.json", format_tasks("https://example.org/site/{}?signature=1")),
    "json-min": ("a.json", format_flat_records(digit=str, quality=lambda _: "sharp")),
    "json-min taxonomy": ("a.json", format_flat_records(digit=lambda label: [{"taxonomy": [["digit", label]]}])),
    "label studio csv": (
        "a.csv",
        format_lines("annotation_id,annotator,digit,id,image", "1,1,{label},1,/data/upload/2/00aa11bb-{id}"),
    ),
    "cvat with leading directory": ("a.xml", format_cvat_xml("handwritten/{}")),
    "ids without suffix": ("a.csv", format_lines("id,label", "{stem},{label}")),
    "row numbers and windows paths": ("a.csv", format_lines("id,file_name,label", "1{stem},C:\\site\\{id},{label}")),
    "roboflow names": (
        "a.csv",
        format_lines("filename,label", "{stem}_png.rf.0123456789abcdef0123456789abcdef.jpg,{label}"),
    ),
    "one-hot": ("a.csv", "filename,one,two,six\n0001.png,1,0,0\n0002.png,0,1,0\n0003.png,0,0,1\n0004.png,0,0,0"),
    "hugging face directory": (
        "hf/train/metadata.jsonl",
        format_lines('{"file_name": "0004.png", "label": -1}', '{{"file_name": "{id}", "label": "{label}"}}'),
    ),
}


@pytest.mark.parametrize(("path", "text"), SUPPORTED_EXPORTS.values(), ids=SUPPORTED_EXPORTS)
def test_supported_export_gives_expected_labels(image_project, path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    image_project.import_labels(Path(path).parts[0])
    assert dict(get_active_labels(image_project)) == LABELS


# By the term that the error must name: the name of the file, and its text.
EXPORTS_WITHOUT_LABELS = {
    "rectanglelabels": (
        "a.json",
        format_tasks(make_results=lambda label: [make_result("b", "rectanglelabels", [label])]),
    ),
    "drafts": ("a.json", json.dumps([{"data": {"image": "0001.png"}, "drafts": [{}]}])),
    "predictions": ("a.json", json.dumps([{"data": {"image": "0001.png"}, "predictions": [{}]}])),
    "'region'": ("a.json", format_flat_records(region=lambda _: [{"x": 1}])),
    "'model_output'": ("a.json", json.dumps([{"image": "0001.png", "model_output": "one"}])),
    '"auto"': ("a.xml", format_cvat_xml(tag_template='<tag label="{}" source="auto"/>')),
    '"file"': ("a.xml", format_cvat_xml(tag_template='<tag label="{}" source="file"/>')),
    "box": ("a.xml", format_cvat_xml(tag_template='<box label="{}"/>')),
}


@pytest.mark.parametrize("expected_term", EXPORTS_WITHOUT_LABELS)
def test_export_without_labels_is_rejected_with_its_content(image_project, expected_term):
    with pytest.raises(UnsupportedAnnotationsError) as raised:
        import_text(image_project, *EXPORTS_WITHOUT_LABELS[expected_term])
    assert expected_term in raised.value.content
    assert image_project.labels() == []


def test_cvat_tags_that_no_person_changed_are_logged_and_not_imported(image_project, caplog):
    sources = ["manual", "semi-auto", "consensus", "auto", "file", "file"]
    tags = [f'<tag label="one" source="{source}"/>' for source in sources]
    tags[-1] += '<tag label="two" source="manual"/>'
    images = "".join(f'<image name="{index:04}.png">{tag}</image>' for index, tag in enumerate(tags))
    Path("a.xml").write_text(f"<annotations>{images}</annotations>")

    report = image_project.import_labels("a.xml")
    expected_labels = {"0000.png": "one", "0001.png": "one", "0002.png": "one", "0005.png": "two"}
    assert dict(get_active_labels(image_project)) == expected_labels
    assert report.unanswered == ["0003.png", "0004.png"]
    file_warning, auto_warning = caplog.messages
    assert "2 items" in file_warning and '"file"' in file_warning
    assert "1 item" in auto_warning and '"auto"' in auto_warning


def test_label_column_selects_among_ambiguous_controls(image_project):
    Path("a.json").write_text(format_flat_records(first=lambda _: "one", second=str))
    with pytest.raises(AmbiguousColumnError) as raised:
        image_project.import_labels("a.json")
    assert raised.value.column_names == ["first", "second"]
    assert "label_column" in raised.value.remedy.arguments

    image_project.import_labels(DataPath("a.json", label_column="second"))
    assert dict(get_active_labels(image_project)) == LABELS


def test_path_column_and_label_column_select_table_columns(image_project):
    Path("a.csv").write_text(format_lines("photo,verdict", "{id},{label}"))
    image_project.import_labels(DataPath("a.csv", path_column="photo", label_column="verdict"))
    assert dict(get_active_labels(image_project)) == LABELS


@pytest.mark.parametrize("file_name", ["export.json", "export-min.json", "export.csv"])
def test_export_of_real_label_studio_server_is_imported(file_name):
    expected_labels = {"0084.png": "seven", "0121.png": "five", "0467.png": "seven", "0789.png": "eight"}
    if file_name == "export.json":  # The other formats omit skipped tasks.
        expected_labels["0271.png"] = "(skip)"
    np.savez("source.npz", x=np.eye(3), y=["five", "seven", "eight"])
    np.savez("target.npz", x=np.ones((900, 3)), ids=[f"{index:04}.png" for index in range(900)])
    project = Project.create("project", "source.npz", "target.npz")

    project.import_labels(FIXTURES / "label-studio" / file_name)
    assert dict(get_active_labels(project)) == expected_labels
    assert count_outcomes(project.import_labels(FIXTURES / "label-studio/export.csv")) == {"unchanged": 4}
