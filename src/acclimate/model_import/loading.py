"""Load the model that a project starts from: an export, or a classifier of timm, torchvision or transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from acclimate.datasets.dataset import StrPath
from acclimate.datasets.text_files import read_json
from acclimate.encoders.spec import WEIGHT_SUFFIXES, is_transformers_name
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import InputNotFoundError
from acclimate.errors.inference import WeightsFileError
from acclimate.images.types import Resize
from acclimate.inference.export_files import BACKBONE_FILE, is_export, read_export
from acclimate.model_import.imported_model import ImportedModel


@contextmanager
def load_starting_model(
    path: Path, classes: StrPath | list[str] | None, backbone: str | None, size: Any, resize: Resize | None
) -> Iterator[ImportedModel]:
    """Yield the trained classifier at `path`, split into an encoder and a head, for a project to start from.

    Its backbone file may be temporary, and then exists only within the `with` block.

    Args:
        path: An export, a weights file, a directory with one, or the name of a transformers model on the hub.
        classes: The class names, or a file that lists them. None takes them from the model's files.
        backbone: The name of the timm or torchvision architecture. None takes it from config.json.
        size: The input side, or the height and width, in pixels. None takes the model's own.
        resize: The resize mode. None takes the model's own.

    Raises:
        InputNotFoundError: If `path` does not exist.
        InvalidArgumentError: If `path` is an export, and another argument is set.
        ModelImportError: If the model's files are ambiguous, invalid or inconsistent.
    """
    is_hub_name = (
        not path.parent.exists() and is_transformers_name(path.as_posix()) and path.suffix not in WEIGHT_SUFFIXES
    )
    if not path.exists() and not is_hub_name:
        raise InputNotFoundError(f"{path} does not exist.", path=path)
    directory = path.parent if path.is_file() else path
    if is_export(directory):
        _reject_overrides(path, classes=classes, backbone=backbone, size=size, resize=resize)
        model = read_export(directory)
        yield ImportedModel(model, ["The preprocessing is that of the export."] if model.encoder_spec else [])
        return

    from acclimate.model_import.timm_classifier import import_timm_classifier
    from acclimate.model_import.transformers_classifier import import_transformers_classifier

    with TemporaryDirectory() as temporary_directory:
        backbone_file = Path(temporary_directory, BACKBONE_FILE)
        if is_hub_name or (not backbone and _has_transformers_config(directory)):
            if path.is_file() and path.name not in ("config.json", "model.safetensors"):
                raise WeightsFileError(
                    f"transformers would ignore {path} and read the weights beside it. Pass the directory.", path=path
                )
            yield import_transformers_classifier(directory, classes, size, resize, backbone_file)
        else:
            yield import_timm_classifier(path, classes, backbone, size, resize, backbone_file)


def _reject_overrides(export_path: Path, **arguments: object) -> None:
    """Raise `InvalidArgumentError` for the first of `arguments` that is set, since an export has its own settings."""
    for name, value in arguments.items():
        if value:
            raise InvalidArgumentError(
                f"{name} cannot be set for {export_path}: an export has its own classes, backbone and preprocessing.",
                parameter=name,
                value=value,
            )


def _has_transformers_config(directory: Path) -> bool:
    """Return whether `directory` has a transformers config.json: with "model_type", without timm's "architecture"."""
    file = directory / "config.json"
    config = read_json(file) if file.is_file() else None
    return isinstance(config, dict) and "model_type" in config and "architecture" not in config
