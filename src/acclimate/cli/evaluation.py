"""The commands that measure a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import acclimate
from acclimate.cli.options import (
    DATA_FORMS,
    AsJson,
    BatchFormatName,
    BitDepth,
    ClassDepth,
    ErrorRate,
    LabelColumn,
    ModelDirectory,
    OutputFile,
    PathColumn,
    ProjectDirectory,
    WindowLimits,
)
from acclimate.reporting.formatting import format_json
from acclimate.reporting.labelling import format_audit_file
from acclimate.reporting.predictions import format_evaluation, format_mistakes_file
from acclimate.reporting.remedies import CommandSyntax


def draw_audit(
    project_directory: ProjectDirectory,
    output_file: OutputFile,
    sample_size: Annotated[int, Option("-n", help="The number of items to draw.")] = 100,
    format_name: BatchFormatName = "csv",
    again: Annotated[
        bool, Option("--again", help="Write labelled audit items instead, for a second annotator to label blind.")
    ] = False,
) -> None:
    """Draw a random test set, and write it out for labelling.

    Its labels measure the model, and are never trained on. While the audit has unlabelled items, those are written
    again. After that, running this command extends the audit, which narrows the confidence intervals.
    """
    project = acclimate.Project.open(project_directory)
    was_open = project.counts().audit_open > 0
    batch = project.write_audit(output_file, sample_size, again=again, format=format_name)
    print(format_audit_file(batch, was_open, again, CommandSyntax(project_directory)))


def estimate_accuracy(
    project_directory: ProjectDirectory,
    baseline: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table of another model's predictions to compare with, with the columns id and label. "
            "[default: the starting model]",
        ),
    ] = None,
    column_name: Annotated[
        str | None,
        Option("--by", metavar="COLUMN", help="Break accuracy down by a column of the target's table, such as site."),
    ] = None,
    error_rate: ErrorRate = 0.05,
    as_json: AsJson = False,
) -> None:
    """Estimate accuracy on new images, from the audit.

    It prints accuracy, balanced accuracy and each class's recall with 95% confidence intervals, the majority baseline,
    and a confidence threshold. With a goal of recall, it prints the recall and the false positive rate at the goal's
    threshold.
    """
    from acclimate.reporting.estimate import format_estimate

    estimate = acclimate.Project.open(project_directory).estimate(baseline, error_rate, by=column_name)
    syntax = CommandSyntax(project_directory)
    print(format_json(estimate) if as_json else format_estimate(estimate, column_name, syntax))


def evaluate_model(
    model_directory: ModelDirectory,
    data: Annotated[str, Argument(metavar="DATA", help=f"Labelled data: {DATA_FORMS}.")],
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    class_depth: ClassDepth = None,
    as_json: AsJson = False,
) -> None:
    """Score a project or an export on a labelled test set.

    It prints accuracy with a 95% confidence interval, balanced accuracy, each class's recall and the confusion matrix.
    """
    from acclimate.api.loading import open_project_or_export

    data_path = acclimate.DataPath(data, path_column, label_column, class_depth, window=window)
    evaluation = open_project_or_export(model_directory).evaluate(data_path, bit_depth)
    print(format_json(evaluation) if as_json else format_evaluation(evaluation))


def write_mistakes(
    model_directory: ModelDirectory,
    output_file: OutputFile,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help=f"Labelled data: {DATA_FORMS}. [default: the project's audit]")
    ] = None,
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    class_depth: ClassDepth = None,
) -> None:
    """Write the misclassified items as a CSV table.

    Its columns are id, label, prediction and confidence. The most confident mistakes come first.
    """
    from acclimate.api.loading import open_project_or_export

    data_path = None
    if data is not None:
        data_path = acclimate.DataPath(data, path_column, label_column, class_depth, window=window)
    mistakes = open_project_or_export(model_directory).write_mistakes(output_file, data_path, bit_depth)
    print(format_mistakes_file(output_file, len(mistakes), is_from_audit=data is None))


def write_report(project_directory: ProjectDirectory, output_file: OutputFile) -> None:
    """Write an HTML report on the model and the data.

    It is one self-contained file with the estimate, the misclassified images, the learning curve, suspected label
    errors and the size of the domain shift.
    """
    acclimate.Project.open(project_directory).report(output_file)
    print(f"Wrote the report to {output_file}. It contains thumbnails of your images.")
