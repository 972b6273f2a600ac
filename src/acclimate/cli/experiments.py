"""The commands that need no existing project: the demo, embedding and simulation."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import acclimate
from acclimate.api import Resize
from acclimate.cli.options import (
    DATA_FORMS,
    RESIZE_HELP,
    BackboneName,
    BitDepth,
    ClassDepth,
    InputSize,
    LabelColumn,
    LearnerName,
    OutputFile,
    PathColumn,
    PoolingName,
    RayAddress,
    TuningMinutes,
    WindowLimits,
)
from acclimate.reporting.demo import DEMO_INTRODUCTION, DEMO_TABLE_HEADER, format_demo_next_steps, format_demo_round
from acclimate.reporting.remedies import CommandSyntax, format_error

DEMO_DIRECTORY_NAME = "acclimate-demo"


def run_demo(
    directory: Annotated[
        Path | None,
        Argument(metavar="[DIRECTORY]", help="Where to put the images and the project. [default: acclimate-demo]"),
    ] = None,
) -> None:
    """Adapt a model from printed to handwritten digits, as a demo.

    A script supplies the labels. Each round's accuracy is compared with that of random selection.
    """
    print(DEMO_INTRODUCTION, flush=True)
    from acclimate.demo.run import create_demo, run_rounds

    directory = directory or _find_unused_demo_directory()
    project, true_labels = create_demo(directory)
    print(DEMO_TABLE_HEADER)
    for number, result in enumerate(run_rounds(project, true_labels)):
        print(format_demo_round(number, result.label_count, result.accuracy, result.random_accuracy), flush=True)
    print(format_demo_next_steps(directory / "project", directory / "answers.csv"))


def write_embeddings(
    data: Annotated[str, Argument(metavar="DATA", help=f"Images, with or without labels: {DATA_FORMS}.")],
    output_file: OutputFile,
    backbone: BackboneName = None,
    size: InputSize = None,
    resize: Annotated[Resize, Option(help=RESIZE_HELP)] = "whole",
    pooling: PoolingName = None,
    bit_depth: BitDepth = None,
    window: WindowLimits = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    class_depth: ClassDepth = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor fill the cache of embeddings.")] = False,
    ray_address: RayAddress = None,
) -> None:
    """Write the embeddings of images to an .npz file.

    The file has the arrays x and ids, and y if the images have labels. It can serve as --source or --target.
    """
    from acclimate.reporting.summary import format_embeddings_file

    with acclimate.on_cluster(ray_address):
        embeddings = acclimate.embed(
            acclimate.DataPath(data, path_column, label_column, class_depth, window=window),
            backbone,
            size,
            resize,
            pooling=pooling,
            bit_depth=bit_depth,
            use_cache=not no_cache,
            out=output_file,
        )
    missing_labels_reason = None
    if embeddings.y is None:
        error = embeddings.label_error
        missing_labels_reason = format_error(error, CommandSyntax()) if error else f"{data} has no classes."
    item_count, embedding_dim = embeddings.x.shape
    print(format_embeddings_file(output_file, item_count, embedding_dim, missing_labels_reason))


def run_simulation(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIRECTORY", help="Where to write the results. Give it again to resume.")
    ],
    source: Annotated[str | None, Option(metavar="DATA", help=f"Labelled source data: {DATA_FORMS}.")] = None,
    target: Annotated[
        str | None, Option(metavar="DATA", help="Labelled target data. A label is revealed when its item is selected.")
    ] = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    class_depth: ClassDepth = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="A benchmark to run: office-31, office-home or visda-2017.")
    ] = None,
    data: Annotated[Path | None, Option(metavar="DIRECTORY", help="Your copy of the preset's data set.")] = None,
    strategies: Annotated[
        list[str] | None,
        Option(
            "--strategy",
            metavar="NAME",
            help="A strategy, STRATEGY+LEARNER, or all. Repeat it for more. [default: default, sdm-ag, random]",
        ),
    ] = None,
    learner: LearnerName = None,
    minutes: TuningMinutes = None,
    backbone: BackboneName = None,
    size: InputSize = None,
    resize: Annotated[Resize | None, Option(help=RESIZE_HELP)] = None,
    pooling: PoolingName = None,
    budget: Annotated[str, Option(help="The total number of labels: a percentage of the pool, or a count.")] = "5%",
    rounds: Annotated[int, Option(help="The number of batches that the budget is spread over.")] = 5,
    seeds: Annotated[int, Option(help="The number of repetitions, with seeds from 0.")] = 3,
    holdout: Annotated[
        float,
        Option(help="The fraction of the target held out as a test set. 0 scores the pool, as the SDM paper does."),
    ] = 0.3,
    end_to_end: Annotated[
        bool, Option("--end-to-end", help="Train a whole ResNet-50, by the SDM paper's recipe.")
    ] = False,
    epochs: Annotated[int, Option(help="The number of epochs for --end-to-end.")] = 40,
    batch_size: Annotated[int, Option(help="The mini-batch size for --end-to-end.")] = 32,
    tsne: Annotated[
        Literal["first", "all", "none"], Option(help="Which tasks and strategies get a t-SNE plot.")
    ] = "first",
) -> None:
    """Compare strategies on a target whose labels are known.

    Give --source and --target, or --preset and --data. It writes results.csv, table.md and plots.
    """
    from acclimate.api.loading import make_data_paths

    datasets: list[Any] = [source, target]
    if source and target:
        datasets = make_data_paths(
            [source, target], path_column=path_column, label_column=label_column, class_depth=class_depth
        )
    strategy_argument: dict[str, Any] = {"strategies": strategies} if strategies else {}
    results = acclimate.simulate(
        *datasets,
        **strategy_argument,
        out=output_directory,
        preset=preset,
        data=data,
        learner=learner,
        minutes=minutes,
        backbone=backbone,
        size=size,
        resize=resize,
        pooling=pooling,
        budget=budget,
        rounds=rounds,
        seeds=seeds,
        holdout=holdout,
        end_to_end=end_to_end,
        epochs=epochs,
        batch_size=batch_size,
        tsne=tsne,
    )
    print(f"{results.table}\nWrote results.csv, table.md and the plots to {output_directory}.")


def _find_unused_demo_directory() -> Path:
    """Return the first of the paths acclimate-demo, acclimate-demo-2, acclimate-demo-3, ... that does not exist."""
    directory = Path(DEMO_DIRECTORY_NAME)
    number = 1
    while directory.exists():
        number += 1
        directory = Path(f"{DEMO_DIRECTORY_NAME}-{number}")
    return directory
