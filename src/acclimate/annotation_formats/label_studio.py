"""Writes a batch as Label Studio tasks, with their images and a labelling configuration."""

import html
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from acclimate.annotation_formats.base import BatchItem
from acclimate.utils.outputs import OutputFile

# The name of the `<Choices>` control in the configuration.
CLASS_CONTROL_NAME = "choice"
# With more classes, a searchable list replaces the buttons.
MAX_BUTTON_COUNT = 30


def list_side_files(output_path: Path) -> list[Path]:
    """Return the paths that are written beside the Label Studio tasks file `output_path`, so that they can be checked.

    They are the XML configuration, and a placeholder for the images, whose names are not known yet.
    """
    return [_get_config_path(output_path), _get_image_directory(output_path) / "image.jpg"]


def write_batch(batch: Sequence[BatchItem], class_names: Sequence[str], output: OutputFile) -> list[str]:
    """Write the tasks, the images and the configuration, and return the instructions for Label Studio."""
    tasks_path = output.path.parent.resolve() / output.path.name
    config_path = _get_config_path(tasks_path)
    image_directory = _get_image_directory(tasks_path)

    side_files = {image_directory / item.file_name: item.encode_jpeg() for item in batch}
    side_files[config_path] = _build_config(class_names).encode()
    tasks = [_build_task(item, image_directory.name) for item in batch]
    output.write(json.dumps(tasks, indent=1).encode(), side_files)
    return [
        "Start Label Studio with local files allowed:\n   LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(tasks_path.parent))} "
        "label-studio start --internal-host 127.0.0.1",
        f"Create a project. In Labeling Setup > Custom template, paste the text of {config_path}",
        "In Settings > Cloud Storage > Add Source Storage, choose Local Files. Enter any title, and the path\n"
        f"   {image_directory}\n   Press Test Connection, Next, Next, and Save (not Save & Sync).",
        f"In the project, import {tasks_path}, and press Label All Tasks.",
        "Export as JSON, the only format that records skipped tasks.",
    ]


def _get_config_path(tasks_path: Path) -> Path:
    """Return the path of the labelling configuration beside a tasks file: batch-config.xml for batch.json."""
    return tasks_path.with_name(f"{tasks_path.stem}-config.xml")


def _get_image_directory(tasks_path: Path) -> Path:
    """Return the directory of images beside a tasks file: batch-images for batch.json."""
    return tasks_path.with_name(f"{tasks_path.stem}-images")


def _build_config(class_names: Sequence[str]) -> str:
    """Return the XML of a labelling interface with one image and one required choice."""
    choices = "".join(f'    <Choice value="{html.escape(name)}"/>\n' for name in class_names)
    layout = 'layout="select"' if len(class_names) > MAX_BUTTON_COUNT else 'showInline="true"'
    return (
        "<View>\n"
        '  <Image name="image" value="$image" maxHeight="70vh" zoomControl="true"/>\n'
        f'  <Choices name="{CLASS_CONTROL_NAME}" toName="image" choice="single" required="true" {layout}>\n'
        f"{choices}"
        "  </Choices>\n"
        "</View>\n"
    )


def _build_task(item: BatchItem, image_directory_name: str) -> dict[str, Any]:
    """Return the Label Studio task of `item`: its image URL and id in "data", any suggestion in "predictions"."""
    image_path = quote(f"{image_directory_name}/{item.file_name}")
    data = {"image": f"/data/local-files/?d={image_path}", "item_id": item.item_id}
    if item.suggested_class is None:
        return {"data": data}
    result = {
        "from_name": CLASS_CONTROL_NAME,
        "to_name": "image",
        "type": "choices",
        "value": {"choices": [item.suggested_class]},
    }
    prediction = {"model_version": "acclimate", "score": round(item.confidence, 4), "result": [result]}
    return {"data": data, "predictions": [prediction]}
