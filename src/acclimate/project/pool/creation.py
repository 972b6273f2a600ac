"""Create a project from labelled source data, from a model, from both, or from class names alone."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from acclimate.core.seeds import check_seed
from acclimate.datasets.dataset import Data, StrPath
from acclimate.encoders.spec import Pooling
from acclimate.errors import InvalidArgumentError
from acclimate.images.types import Resize
from acclimate.project.pool.from_encoder import create_from_encoder, open_encoder
from acclimate.project.pool.from_model import create_from_model
from acclimate.project.pool.growth import add_target
from acclimate.storage.database import DATABASE_FILE_NAME, Database
from acclimate.utils.files import check_directory_empty, create_directory_atomically


def create_project(
    directory: Path,
    *,
    source: Data = None,
    target: Data = None,
    backbone: Any = None,
    seed: int = 0,
    size: Any = None,
    resize: Resize | None = None,
    model: StrPath | None = None,
    classes: StrPath | list[str] | None = None,
    pooling: Pooling | None = None,
    bit_depth: int | None = None,
    source_bit_depth: int | None = None,
    text: bool = True,
    embed_all: bool = False,
) -> None:
    """Read and embed the data, and write a new project. A failure leaves no partial project.

    Args:
        directory: Where to write the project. It must be missing or empty.
        source: One or more labelled data sets.
        target: One or more data sets that form the pool. Their labels are never read.
        backbone: A name, a directory or a module. With `model`, the name of its architecture.
        seed: The project's seed.
        size: The encoder's input size in pixels. With `model`, it may be a height and a width.
        resize: How images are fitted to that size.
        model: The user's trained classifier, or an export.
        classes: Class names, or a file that lists them.
        pooling: Which of the backbone's outputs form the embedding.
        bit_depth: The significant bits of 16-bit images.
        source_bit_depth: The same for the source, if it differs.
        text: Whether class names alone may give a first model, by zero-shot classification.
        embed_all: Whether to embed all of a large data set now, instead of a sample.

    Raises:
        InvalidArgumentError: A required argument is missing, or two arguments conflict.
        OutputExistsError: `directory` is not empty.
    """
    from acclimate.datasets.joining import list_datasets
    from acclimate.datasets.reading import read_dataset, read_labelled_dataset

    check_directory_empty(directory)
    check_seed(seed)
    _check_arguments(source, target, model, classes, backbone, pooling)
    sources = [read_labelled_dataset(data, bit_depth=source_bit_depth or bit_depth) for data in list_datasets(source)]
    targets = [read_dataset(data, with_labels=False, bit_depth=bit_depth) for data in list_datasets(target)]
    first_target, *other_targets = targets
    # With several targets, the project is staged until all of them have been added.
    staging = (
        create_directory_atomically(directory, last_file_name=DATABASE_FILE_NAME)
        if other_targets
        else nullcontext(directory)
    )
    with staging as output_directory:
        if model is not None:
            from acclimate.model_import.loading import load_starting_model

            with load_starting_model(Path(model), classes, backbone, size, resize) as imported:
                create_from_model(output_directory, imported, sources, first_target, seed=seed, embed_all=embed_all)
        else:
            with open_encoder(backbone, size, resize, pooling) as encoder_choice:
                create_from_encoder(
                    output_directory,
                    encoder_choice,
                    sources,
                    first_target,
                    classes=classes,
                    seed=seed,
                    embed_all=embed_all,
                    use_zero_shot=text,
                )
        for dataset in other_targets:
            add_target(Database(output_directory), dataset.log_notes(), may_fit_window=True)


def _check_arguments(
    source: Data,
    target: Data,
    model: StrPath | None,
    classes: StrPath | list[str] | None,
    backbone: Any,
    pooling: Pooling | None,
) -> None:
    """Reject missing and conflicting arguments of `create_project`."""
    if target is None or (source is None and model is None and classes is None):
        raise InvalidArgumentError(
            "A project needs a target, and a source, a model or class names to start from.",
            parameter="target" if target is None else "source",
        )
    if model is not None and pooling:
        raise InvalidArgumentError(
            f"pooling cannot be set with a model: {model} has its own pooling.", parameter="pooling", value=pooling
        )
    if model is not None and not isinstance(backbone, str | None):
        raise InvalidArgumentError(
            f"With a model, backbone must be the name of its architecture, not a {type(backbone).__name__}.",
            parameter="backbone",
            value=backbone,
        )
    if classes is not None and source is not None and model is None:
        raise InvalidArgumentError(
            "classes cannot be set with a source and no model: the source's labels define the classes.",
            parameter="classes",
            value=classes,
        )
