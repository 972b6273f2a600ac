"""The commands that create a project, maintain its data, and show its goal and status."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

import acclimate
from acclimate.api import Resize
from acclimate.cli.options import (
    DATA_FORMS,
    RESIZE_HELP,
    AsJson,
    BitDepth,
    ClassDepth,
    ErrorRate,
    GroupColumn,
    LabelColumn,
    PathColumn,
    PoolingName,
    ProjectDirectory,
    RayAddress,
    WindowLimits,
)
from acclimate.errors import InvalidArgumentError
from acclimate.reporting.formatting import format_json
from acclimate.reporting.remedies import CommandSyntax

Targets = Annotated[
    list[str],
    Option("--target", metavar="DATA", help=f"Unlabelled data from the new domain: {DATA_FORMS}. Repeat it for more."),
]


def create_project(
    project_directory: ProjectDirectory,
    targets: Targets,
    sources: Annotated[
        list[str] | None,
        Option("--source", metavar="DATA", help="Labelled data from the old domain, in the same forms. Repeatable."),
    ] = None,
    model: Annotated[
        Path | None,
        Option(
            "--model",
            metavar="MODEL",
            help="The classifier to start from: an export, or a timm, torchvision or transformers model.",
        ),
    ] = None,
    classes: Annotated[
        Path | None,
        Option(metavar="FILE", help="Class names, one per line: those of --model, or all there is to start from."),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A timm or transformers model, or the architecture of --model. [default: DINOv2-S]"
        ),
    ] = None,
    size: Annotated[
        str | None,
        Option(
            metavar="PIXELS",
            help="The side of the backbone's input, or HEIGHTxWIDTH for --model. [default: 224, or the model's own]",
        ),
    ] = None,
    resize: Annotated[Resize | None, Option(help=f"{RESIZE_HELP} [default: whole, or the model's own]")] = None,
    pooling: PoolingName = None,
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    source_bit_depth: Annotated[
        int | None, Option(metavar="BITS", help="The source's bit depth, if it differs from --bit-depth.")
    ] = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    class_depth: ClassDepth = None,
    seed: Annotated[int, Option(help="The seed of the project's random choices.")] = 0,
    no_text: Annotated[
        bool, Option("--no-text", help="With --classes alone, make no zero-shot model from the class names.")
    ] = False,
    embed_all: Annotated[
        bool, Option("--embed-all", help="Embed every image now. [default: of over 5,000, a sample at first]")
    ] = False,
    ray_address: RayAddress = None,
) -> None:
    """Create a project, and embed its images.

    It needs --target, and something to start from: --source, --model, both, or --classes alone. Any labels in the
    target are ignored. Check the printed classes and counts: they show how the data was read.
    """
    from acclimate.api.loading import make_data_paths
    from acclimate.reporting.advice import format_next_step
    from acclimate.reporting.summary import format_summary

    data_paths = make_data_paths(
        [*targets, *(sources or ())],
        path_column=path_column,
        label_column=label_column,
        class_depth=class_depth,
        group_column=group_column,
        window=window,
    )
    with acclimate.on_cluster(ray_address):
        project = acclimate.Project.create(
            project_directory,
            source=data_paths[len(targets) :] or None,
            target=data_paths[: len(targets)],
            backbone=backbone,
            seed=seed,
            size=_parse_size(size),
            resize=resize,
            model=model,
            classes=classes,
            pooling=pooling,
            bit_depth=bit_depth,
            source_bit_depth=source_bit_depth,
            text=not no_text,
            embed_all=embed_all or bool(ray_address),
            verbose=False,
        )
    syntax = CommandSyntax(project_directory)
    summary = project.summary()
    status = project.status()
    print(format_summary(summary, syntax, format_next_step(status.advice, status.has_images, syntax)))


def add_images(
    project_directory: ProjectDirectory,
    targets: Targets,
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    path_column: PathColumn = None,
    group_column: GroupColumn = None,
    ray_address: RayAddress = None,
) -> None:
    """Add new or edited target images to the pool.

    Images that the pool already has are left as they are.
    """
    from acclimate.reporting.summary import format_added_items

    data_paths = [acclimate.DataPath(path, path_column, group_column=group_column, window=window) for path in targets]
    with acclimate.on_cluster(ray_address):
        added_ids = acclimate.Project.open(project_directory).add(data_paths, bit_depth)
    print(format_added_items(len(added_ids)))


def relocate_images(
    project_directory: ProjectDirectory,
    target: Annotated[str | None, Option(metavar="DIRECTORY", help="Where the target's images are now.")] = None,
    source: Annotated[str | None, Option(metavar="DIRECTORY", help="Where the source's images are now.")] = None,
) -> None:
    """Tell a project where its images have moved to."""
    project = acclimate.Project.open(project_directory)
    if not (target or source):
        raise InvalidArgumentError("Give the new directory with --target or --source.", parameter="folder")
    if target:
        project.relocate(target, "target")
    if source:
        project.relocate(source, "source")
    print("The project has found its images again.")


def set_goal(
    project_directory: ProjectDirectory,
    positive_class: Annotated[
        str | None, Option("--catch", metavar="CLASS", help="The positive class, which must not be missed.")
    ] = None,
    recall: Annotated[
        float | None, Option(metavar="FRACTION", help="The required recall of that class. [default: 0.9]")
    ] = None,
    accuracy: Annotated[
        float | None, Option(metavar="FRACTION", help="The required accuracy, in place of --catch.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Remove the goal.")] = False,
) -> None:
    """Set or show the recall or accuracy that the model must reach.

    Estimates, advice and reports then give a verdict on it. With --catch, selection favours that class, and predictions
    use the decision threshold that reaches its recall. With no option, the current goal is shown.
    """
    from acclimate.reporting.goals import format_goal

    project = acclimate.Project.open(project_directory)
    has_new_goal = (positive_class, recall, accuracy) != (None, None, None)
    if clear and has_new_goal:
        raise InvalidArgumentError("Give --clear or a goal, not both.", parameter="clear", value=True)
    if clear or has_new_goal:
        project.set_goal(positive_class, recall, accuracy)
    if goal := project.goal:
        print(format_goal(goal, project.counts().pool))
    else:
        print("There is no goal. Set one with --catch CLASS --recall 0.9, or with --accuracy 0.95.")


def show_status(project_directory: ProjectDirectory, error_rate: ErrorRate = 0.05, as_json: AsJson = False) -> None:
    """Show a project's counts, its accuracy and the next step.

    It also reports image files that are unreadable, deleted or edited. It never retrains the model.
    """
    from acclimate.reporting.status import format_status

    status = acclimate.Project.open(project_directory).status(error_rate)
    print(format_json(status) if as_json else format_status(status, CommandSyntax(project_directory)))


def _parse_size(text: str | None) -> int | tuple[int, int] | None:
    """Parse a --size of "224" or "HEIGHTxWIDTH" into one side if it is square, or else (height, width). Keep None."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)(?:[xX](\d+))?", text)
    if match is None:
        message = f"The size must be a number of pixels, or HEIGHTxWIDTH, not {text!r}."
        raise InvalidArgumentError(message, parameter="size", value=text)
    height = int(match[1])
    width = int(match[2] or height)
    return height if height == width else (height, width)
