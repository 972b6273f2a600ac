"""The commands that deploy a model: predicting, exporting and monitoring for drift."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import acclimate
from acclimate.cli.options import (
    DATA_FORMS,
    AsJson,
    BitDepth,
    GroupColumn,
    ModelDirectory,
    OutputFile,
    PathColumn,
    ProjectDirectory,
    RayAddress,
    WindowLimits,
)
from acclimate.reporting.formatting import format_json
from acclimate.reporting.predictions import format_drift, format_predictions_file
from acclimate.reporting.remedies import CommandSyntax

DRIFT_EXIT_STATUS = 3


def write_predictions(
    model_directory: ModelDirectory,
    output_file: OutputFile,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help=f"An image, {DATA_FORMS}. [default: the project's pool]")
    ] = None,
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    path_column: PathColumn = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column p_CLASS with each class's probability.")
    ] = False,
    ray_address: RayAddress = None,
) -> None:
    """Write a class and a confidence for each item.

    The CSV table has the columns id, label, confidence and labelled_by. An item of the pool that has a label keeps it.
    """
    from acclimate.api.loading import open_project_or_export

    model = open_project_or_export(model_directory)
    data_path = None if data is None else acclimate.DataPath(data, path_column, window=window)
    with acclimate.on_cluster(ray_address):
        predictions = model.write_predictions(output_file, data_path, bit_depth, probabilities=probabilities)
    print(format_predictions_file(predictions))


def export_model(
    project_directory: ProjectDirectory,
    output_directory: Annotated[Path, Argument(metavar="DIRECTORY", help="A new or empty directory.")],
    small: Annotated[
        bool, Option("--small", help="Distil a smaller, faster model, and report its cost in accuracy.")
    ] = False,
    minutes: Annotated[
        float | None, Option(metavar="N", help="The time budget for tuning the small model. [default: 2]")
    ] = None,
) -> None:
    """Export the model as ONNX and safetensors.

    The export runs without Acclimate, and its README.md is a model card.
    """
    print(acclimate.Project.open(project_directory).export(output_directory, small=small, minutes=minutes))
    print(f"Wrote the model to {output_directory}. Its README.md gives its inputs, outputs and accuracy.")


def detect_drift(
    model_directory: ModelDirectory,
    data: Annotated[str, Argument(metavar="DATA", help=f"New images: {DATA_FORMS}.")],
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    path_column: PathColumn = None,
    group_column: GroupColumn = None,
    as_json: AsJson = False,
) -> None:
    """Test new images for drift from the project's pool.

    It needs no labels. The exit status is 3 if their distribution differs significantly, and 0 if it does not.
    """
    from acclimate.api.loading import open_project_or_export

    data_path = acclimate.DataPath(data, path_column, group_column=group_column, window=window)
    drift = open_project_or_export(model_directory).drift(data_path, bit_depth)
    print(format_json(drift) if as_json else format_drift(drift, CommandSyntax(model_directory)))
    if drift.drifted:
        raise Exit(DRIFT_EXIT_STATUS)
