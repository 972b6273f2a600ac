"""The commands that send items out for labelling, bring labels in, and manage classes."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import acclimate
from acclimate.cli.options import BatchFormatName, LabelColumn, OutputFile, PathColumn, ProjectDirectory, StrategyName
from acclimate.errors import InvalidArgumentError
from acclimate.reporting.labelling import (
    format_batch_file,
    format_class_table,
    format_import_report,
    format_labels_file,
    format_skipped_items,
)
from acclimate.reporting.remedies import CommandSyntax


def serve_labelling_page(
    project_directory: ProjectDirectory,
    batch_size: Annotated[
        int | None, Option("-n", help="The number of items in each new batch. [default: as in the last, or 50]")
    ] = None,
    strategy: StrategyName = "default",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 takes any free port.")] = 8765,
    host: Annotated[
        str, Option(help="The address to listen on. Any but the loopback address requires a token.")
    ] = "127.0.0.1",
    no_browser: Annotated[bool, Option("--no-browser", help="Print the page's URL without opening it.")] = False,
    no_tune: Annotated[bool, Option("--no-tune", help="Fine-tune only when asked to in the page.")] = False,
    minutes: Annotated[
        float | None, Option(metavar="N", help="The time budget of each fine-tuning. [default: 3]")
    ] = None,
) -> None:
    """Label, fine-tune, audit and export in the browser.

    The server runs until it is interrupted. It retrains the model and selects a new batch after each round.
    """
    from acclimate.labelling.session import AnnotationSession
    from acclimate.labelling_app.server import serve

    project = acclimate.Project.open(project_directory)
    with closing(AnnotationSession(project, batch_size, strategy, not no_tune, minutes)) as session:
        serve(session, host, port, open_browser=not no_browser)


def select_batch(
    project_directory: ProjectDirectory,
    output_file: OutputFile,
    batch_size: Annotated[int, Option("-n", help="The number of items to select.")] = 50,
    strategy: StrategyName = "default",
    format_name: BatchFormatName = "csv",
) -> None:
    """Select the items most worth labelling, and write them out.

    While the last batch has unlabelled items, those are written again and no new ones are selected.
    """
    project = acclimate.Project.open(project_directory)
    was_open = project.counts().open > 0
    batch = project.write_batch(output_file, batch_size, strategy, format=format_name)
    print(format_batch_file(batch, was_open, CommandSyntax(project_directory)))


def import_labels(
    project_directory: ProjectDirectory,
    file: Annotated[
        Path,
        Argument(
            metavar="FILE", help="A table, a Label Studio or CVAT export, or a directory with one directory per class."
        ),
    ],
    author: Annotated[str | None, Option(metavar="NAME", help="The annotator, if the file names none.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Override other annotators' labels, where they would otherwise conflict.")
    ] = False,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Import labels from a file.

    If one item or class in the file is unknown, nothing is imported.
    """
    data = acclimate.DataPath(file, path_column, label_column)
    report = acclimate.Project.open(project_directory).import_labels(data, author, replace)
    print(format_import_report(report, file, CommandSyntax(project_directory)))


def skip_items(
    project_directory: ProjectDirectory,
    item_ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="The items to skip. [default: the rest of the open batch]")
    ] = None,
) -> None:
    """Skip items, so that they are not selected again."""
    print(format_skipped_items(acclimate.Project.open(project_directory).skip(item_ids or None)))


def manage_classes(
    project_directory: ProjectDirectory,
    add: Annotated[list[str] | None, Option(metavar="NAME", help="Add a class. Repeat it for more.")] = None,
    rename: Annotated[tuple[str, str] | None, Option(metavar="OLD NEW", help="Rename a class.")] = None,
    merge: Annotated[
        tuple[str, str] | None, Option(metavar="NAME INTO", help="Make one class part of another.")
    ] = None,
    unmerge: Annotated[str | None, Option(metavar="NAME", help="Undo the merge of a class.")] = None,
) -> None:
    """List, add, rename or merge classes.

    It makes at most one kind of change, and then prints the number of training labels of each class.
    """
    project = acclimate.Project.open(project_directory)
    changes = {"add": add, "rename": rename, "merge": merge, "unmerge": unmerge}
    option_names = [name for name, value in changes.items() if value is not None]
    if len(option_names) > 1:
        message = "Give one of --add, --rename, --merge and --unmerge at a time."
        raise InvalidArgumentError(message, parameter=option_names[1])
    if add is not None:
        project.add_class(*add)
    elif rename is not None:
        project.rename_class(*rename)
    elif merge is not None:
        project.merge_classes(*merge)
    elif unmerge is not None:
        project.unmerge_class(unmerge)
    print(format_class_table(project.counts().labelled_by_class))


def write_labels(
    project_directory: ProjectDirectory,
    output_file: OutputFile,
    history: Annotated[bool, Option("--history", help="Include the labels that were corrected or undone.")] = False,
) -> None:
    """Write all labels as a CSV table.

    If there is an audit, its sampling design is written next to the table, so that another project can import both.
    """
    print(format_labels_file(acclimate.Project.open(project_directory).write_labels(output_file, history=history)))
