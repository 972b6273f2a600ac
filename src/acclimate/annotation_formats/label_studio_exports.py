"""Reads Label Studio's JSON, JSON-MIN and CSV exports, from batches of Acclimate or from any other configuration.

A control is one input of the labelling interface, such as a list of choices. Exports name it in `from_name`.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acclimate.annotation_formats.base import ReadOptions
from acclimate.annotation_formats.label_studio import CLASS_CONTROL_NAME
from acclimate.datasets.annotations import SKIPPED, ImportedAnnotation
from acclimate.datasets.file_index import normalise_reference
from acclimate.datasets.layouts.path_tables import LABEL_COLUMN_NAMES
from acclimate.datasets.listing import is_image_name
from acclimate.datasets.names import normalise_column_name
from acclimate.datasets.tables.table import Table
from acclimate.errors import Remedy
from acclimate.errors.datasets import AmbiguousColumnError, MalformedFileError
from acclimate.utils.text import format_list

# The keys of a flat record that are never the name of a control.
METADATA_KEYS = {"id", "item_id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}

# One choice, or the path from the root of a taxonomy to one.
type ChoicePath = list[str]


@dataclass
class _TaskAnnotation:
    """One annotator's results for one Label Studio task, for all controls (the inputs of the labelling interface).

    Attributes:
        data: The task's input fields.
        location: The position in the export, for messages.
        annotator: The user's id or e-mail address, if the export has it.
        choices: The selected choices, by control name.
        is_skipped: Whether the annotator skipped the task.
        unsupported_content: A description of the results that are not choices.
    """

    data: dict[str, Any]
    location: str
    annotator: object = None
    choices: dict[str, list[ChoicePath]] = field(default_factory=lambda: defaultdict(list))
    is_skipped: bool = False
    unsupported_content: str = ""


def parse_json_export(content: Any, path: Path, options: ReadOptions) -> list[ImportedAnnotation]:
    """Return the annotations of a JSON or JSON-MIN export.

    Args:
        content: The parsed file: a list of tasks, or one task.
        path: The file, for messages.
        options: The project's classes, and the control that the user named.

    Raises:
        MalformedFileError: An element is not a Label Studio task.
        AmbiguousColumnError: The control that has the class cannot be determined.
    """
    tasks = content if isinstance(content, list) else [content]
    task_annotations: list[_TaskAnnotation] = []
    for task_number, task in enumerate(tasks, start=1):
        location = f"{path}, task {task_number}"
        try:
            if "data" in task:
                task_annotations += _parse_task(task, location)
            else:
                task_annotations.append(_parse_flat_record(task, location))
        except (AttributeError, KeyError, TypeError) as error:
            raise MalformedFileError(f"{location} is not a task of a Label Studio export.", path=path) from error
    return _convert_annotations(task_annotations, path, options)


def parse_csv_export(table: Table, options: ReadOptions) -> list[ImportedAnnotation]:
    """Return the annotations of a CSV export.

    Raises:
        MalformedFileError: A cell has an invalid list of choices, or a row identifies no item.
        AmbiguousColumnError: The control that has the class cannot be determined.
    """
    metadata_keys = {normalise_column_name(key): key for key in METADATA_KEYS}
    keys = [metadata_keys.get(normalise_column_name(name), name) for name in table.column_names]
    columns = [table.get_column(index) for index in range(len(keys))]
    task_annotations = []
    for (line_number, _), *cells in zip(table.rows, *columns, strict=True):
        location = f"{table.path}, line {line_number}"
        try:
            values = [json.loads(cell) if cell.startswith(('{"choices"', '[{"')) else cell for cell in cells]
            task_annotations.append(_parse_flat_record(dict(zip(keys, values, strict=True)), location))
        except (json.JSONDecodeError, AttributeError, TypeError) as error:
            raise MalformedFileError(
                f"{location} has an invalid list of choices.", path=table.path, line_number=line_number
            ) from error
    return _convert_annotations(task_annotations, table.path, options)


def _parse_task(task: dict[str, Any], location: str) -> Iterator[_TaskAnnotation]:
    """Yield each submitted annotation of a task in a Label Studio JSON export, or one empty annotation if it has none.

    Predictions and drafts are never imported.
    """
    submissions = task.get("annotations") or task.get("completions")
    if not submissions:
        yield _TaskAnnotation(dict(task["data"]), location, unsupported_content=_describe_unsubmitted_content(task))
        return
    for submission in submissions:
        annotator = submission.get("completed_by")
        if isinstance(annotator, dict):
            annotator = annotator.get("id", annotator.get("email"))
        is_skipped = bool(submission.get("was_cancelled") or submission.get("skipped"))
        annotation = _TaskAnnotation(dict(task["data"]), location, annotator, is_skipped=is_skipped)
        for result in submission.get("result") or ():
            choices = _parse_choices(result.get("value", {}))
            # A result with coordinates describes one region, not the whole image.
            if choices and "x" not in result["value"]:
                annotation.choices[result.get("from_name", CLASS_CONTROL_NAME)] += choices
            else:
                annotation.unsupported_content = f"results of the type {result.get('type')!r}"
        yield annotation


def _describe_unsubmitted_content(task: dict[str, Any]) -> str:
    """Describe the drafts or predictions in a Label Studio task that has no annotation, or return an empty string."""
    if task.get("drafts"):
        return "unsubmitted drafts"
    # A task with an `item_id` comes from a batch, whose predictions are Acclimate's own suggestions.
    if task.get("predictions") and "item_id" not in task["data"]:
        return "a model's predictions"
    return ""


def _parse_flat_record(record: dict[str, Any], location: str) -> _TaskAnnotation:
    """Return the annotation in a record of a Label Studio JSON-MIN or CSV export, which mixes task data and results.

    Each key other than metadata and the image is read as a result, provided that the record was submitted by an
    annotator or the key is a plain label column. The key `id` is dropped, since it numbers the task and not the item.
    """
    data = {key: record[key] for key in record if key != "id"}
    annotation = _TaskAnnotation(data, location, record.get("annotator"))
    is_submitted = record.get("annotator") or record.get("annotation_id")
    image_reference = _find_image_reference(record)
    for key, value in record.items():
        if key in METADATA_KEYS or value in (None, "", image_reference):
            continue
        # Without an annotator, a key that is not named like a label may contain a model's predictions.
        is_plain_label = "annotator" not in record and normalise_column_name(key) in LABEL_COLUMN_NAMES
        if is_submitted or is_plain_label:
            choices = _parse_flat_value(value)
            annotation.choices[key] += choices
            annotation.unsupported_content = "" if choices else f"results under {key!r} that are not choices"
        elif not annotation.unsupported_content:
            annotation.unsupported_content = f"values under {key!r} without an annotator"
    return annotation


def _parse_flat_value(value: Any) -> list[ChoicePath]:
    """Return the choices in one field of a Label Studio JSON-MIN or CSV record, each as a list of names.

    Args:
        value: Text, a dict with "choices" or "taxonomy", or a list of either.
    """
    choices = []
    for element in value if isinstance(value, list) else [value]:
        if isinstance(element, dict):
            choices += _parse_choices(element)
        else:
            choices.append([str(element)])
    return choices


def _parse_choices(result_value: dict[str, Any]) -> list[ChoicePath]:
    """Return each selection in a Label Studio result: `["cat"]` for a choice, `["pet", "cat"]` for a taxonomy path."""
    choices = [[str(choice)] for choice in result_value.get("choices", ())]
    taxonomy_paths = [list(map(str, taxonomy_path)) for taxonomy_path in result_value.get("taxonomy", ())]
    return choices + taxonomy_paths


def _find_image_reference(data: dict[str, Any]) -> str:
    """Return the `image` field of a task's data, or else the first value that names an image, or an empty string."""
    if data.get("image"):
        return str(data["image"])
    for value in data.values():
        if isinstance(value, str) and is_image_name(normalise_reference(value)):
            return value
    return ""


def _get_label(choice: ChoicePath, options: ReadOptions) -> str:
    """Return the label for a Label Studio choice, which is a taxonomy path such as `["pet", "cat"]` or a single name.

    It is the deepest node that is a class of the project, by its whole path ("pet/cat") or by its own name ("cat"). If
    none is, it is the last name.
    """
    for depth in range(len(choice), 0, -1):
        for name in ("/".join(choice[:depth]), choice[depth - 1]):
            if options.is_class(name):
                return name
    return choice[-1] if choice else ""


def _find_class_controls(annotations: list[_TaskAnnotation], path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the Label Studio controls (interface inputs) that hold the class, not image quality, say.

    That is the control that the user named, or else those with a known class among their choices, or else all. There
    can be several, because a control that was renamed appears under both names.

    Raises:
        AmbiguousColumnError: Controls were used, but the one with the class cannot be determined.
    """
    labels_by_control: dict[str, set[str]] = defaultdict(set)
    for annotation in annotations:
        for control, choices in annotation.choices.items():
            labels_by_control[control].update(_get_label(choice, options) for choice in choices)
    used_controls = [control for control, labels in labels_by_control.items() if labels]

    if options.label_column:
        expected_name = normalise_column_name(options.label_column)
        class_controls = [control for control in used_controls if normalise_column_name(control) == expected_name]
    else:
        class_controls = [
            control for control in used_controls if any(map(options.is_class, labels_by_control[control]))
        ]
        class_controls = class_controls or used_controls

    # Controls that occur together in one annotation are different questions, not one that was renamed.
    if any(_count_used_controls(annotation, class_controls) > 1 for annotation in annotations):
        class_controls = [CLASS_CONTROL_NAME] if CLASS_CONTROL_NAME in class_controls else []
    if used_controls and not class_controls:
        raise AmbiguousColumnError(
            f"{path} has results for {format_list(used_controls)}, and it is not clear which of them is the class.",
            path=path,
            column_names=used_controls,
            remedy=Remedy("read the classes from one of them", arguments={"label_column": ...}),
        )
    return class_controls


def _count_used_controls(annotation: _TaskAnnotation, controls: list[str]) -> int:
    """Return how many of the Label Studio `controls` (interface inputs) have a selected choice in `annotation`."""
    return sum(1 for control in controls if annotation.choices.get(control))


def _convert_annotations(
    task_annotations: list[_TaskAnnotation], path: Path, options: ReadOptions
) -> list[ImportedAnnotation]:
    """Convert Label Studio annotations to an `ImportedAnnotation` for each selected class or skip.

    An annotation with neither gives one with an empty label. Each refers to its item by id, or else by image name.

    Raises:
        MalformedFileError: A task has neither an id nor an image.
        AmbiguousColumnError: The input of the labelling interface that has the class cannot be determined.
    """
    class_controls = _find_class_controls(task_annotations, path, options)
    annotations = []
    for annotation in task_annotations:
        image_reference = _find_image_reference(annotation.data)
        item_id = annotation.data.get("item_id", None if image_reference else annotation.data.get("id"))
        has_item_id = item_id not in (None, "")
        if not (image_reference or has_item_id):
            raise MalformedFileError(
                f"{annotation.location} is not a task of a Label Studio export: it has no image.", path=path
            )
        author = f"Label Studio user {annotation.annotator}" if annotation.annotator else "Label Studio"
        for label in _list_labels(annotation, class_controls, options) or [""]:
            annotations.append(
                ImportedAnnotation(
                    reference=str(item_id) if has_item_id else image_reference,
                    label=label,
                    location=annotation.location,
                    author=author,
                    is_file_name=not has_item_id,
                    tag=image_reference,
                    unsupported_content="" if label else _describe_unsupported_content(annotation),
                )
            )
    return annotations


def _list_labels(annotation: _TaskAnnotation, class_controls: list[str], options: ReadOptions) -> list[str]:
    """Return the labels selected in the Label Studio inputs `class_controls`, or `[SKIPPED]` for a skipped task."""
    if annotation.is_skipped:
        return [SKIPPED]
    return [_get_label(choice, options) for control in class_controls for choice in annotation.choices.get(control, ())]


def _describe_unsupported_content(annotation: _TaskAnnotation) -> str:
    """Describe the results, such as boxes, in a Label Studio annotation without a class, or return an empty string."""
    if annotation.unsupported_content:
        return annotation.unsupported_content
    other_controls = [control for control, choices in annotation.choices.items() if choices]
    return f"results only for {format_list(other_controls)}" if other_controls else ""
