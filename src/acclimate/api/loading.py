"""Open models and data by their paths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acclimate.api.exports import Export
from acclimate.api.project import Project, register_backbone_module
from acclimate.datasets.dataset import DataPath, StrPath
from acclimate.errors.project import NotAProjectError
from acclimate.inference.export_files import is_export
from acclimate.prediction.exports import load_export
from acclimate.prediction.predictor import Predictor
from acclimate.project.evaluation.project_model import build_classifier
from acclimate.storage.database import DATABASE_FILE_NAME


def load(folder: StrPath, backbone: Any = None) -> Predictor:
    """Load the model of an export or a project, to call it from a program.

    A project's model is trained first if it is out of date. Later changes to the project do not affect the result.

    Args:
        folder: The directory of an export or of a project.
        backbone: Your `torch.nn.Module` or `ModuleBackbone`, if the project was created with one.

    Returns:
        A model with `classes`, `predict`, `predict_proba`, `evaluate`, `mistakes` and `drift`.

    Raises:
        NotAProjectError: If `folder` is neither an export nor a project.
        BlankModelError: If the project has no model yet.
        InputError: If the export is damaged, or has a newer format.
    """
    register_backbone_module(backbone)
    directory = Path(folder)
    if is_export(directory):
        return Predictor(load_export(directory))
    if not (directory / DATABASE_FILE_NAME).is_file():
        raise NotAProjectError(f"{directory} is neither an export nor a project.", path=directory)
    return Predictor(build_classifier(Project.open(directory).snapshot()))


def open_project_or_export(directory: StrPath) -> Project | Export:
    """Return an `Export` if `directory` holds an exported model, and otherwise open it as a `Project`.

    Both types evaluate, detect drift, and write predictions and mistakes.

    Raises:
        NotAProjectError: If it is neither.
    """
    return Export(directory) if is_export(Path(directory)) else Project.open(directory)


def make_data_paths(
    paths: Sequence[StrPath],
    *,
    path_column: str | None = None,
    label_column: str | None = None,
    class_depth: int | None = None,
    group_column: str | None = None,
    window: tuple[int, int] | None = None,
) -> list[DataPath]:
    """Return a `DataPath` for each of `paths`, with one set of reading options. See `DataPath` for the options.

    A `path_column` or `label_column` that only some of the tables have is not required of the others.
    """
    from acclimate.datasets.reading import apply_read_options

    options = DataPath(paths[0], path_column, label_column, class_depth, group_column, window)
    return apply_read_options(options, paths)
