"""The `Project` class. This module has its methods for data, goal and status, and its base classes have the rest."""

import sys
from pathlib import Path
from typing import Any, Self

from acclimate.api import Pooling, Resize
from acclimate.api.project.labelling import LabellingMethods
from acclimate.api.project.model import ModelMethods
from acclimate.datasets.dataset import Data, StrPath
from acclimate.errors.project import MissingImagesError
from acclimate.project.evaluation.advice import assess_project
from acclimate.project.evaluation.estimates import DEFAULT_ERROR_RATE, check_error_rate
from acclimate.project.pool import backlog, disk, growth
from acclimate.project.pool.summary import read_summary
from acclimate.reporting.status import Status, build_status
from acclimate.reporting.summary import PrintableSummary
from acclimate.storage.goals import Goal, read_goal, write_goal
from acclimate.storage.roots import Domain
from acclimate.utils.urls import parse_storage_url


def register_backbone_module(backbone: Any) -> None:
    """Register a user's PyTorch module as a backbone, so that the projects created with it can embed images.

    If `backbone` is None, do nothing.
    """
    if backbone is not None:
        from acclimate.encoders.custom import register_module

        register_module(backbone)


class Project(LabellingMethods, ModelMethods):
    """A source, a target pool, its labels and the current model, all stored in one directory.

    Get one from `Project.create` or `Project.open`. Wherever a method takes data, that is a path, a DataFrame, a list,
    an array or a `DataPath`. Invalid input raises a subclass of `AcclimateError`, and changes nothing. A method that
    must write raises `ReadOnlyError` on a read-only project.

    Attributes:
        folder: The absolute path of the project's directory.
    """

    @classmethod
    def open(cls, folder: StrPath, backbone: Any = None) -> Self:
        """Open an existing project, and migrate it if it has an earlier format.

        Args:
            folder: The project's directory.
            backbone: Your `torch.nn.Module` or `ModuleBackbone`, if the project was created with one. It is needed to
                embed images.

        Raises:
            NotAProjectError: If `folder` holds no project.
            ProjectFormatError: If a newer release wrote the project.
        """
        register_backbone_module(backbone)
        return cls(folder)

    @classmethod
    def create(
        cls,
        folder: StrPath,
        source: Data = None,
        target: Data = None,
        backbone: Any = None,
        seed: int = 0,
        size: Any = None,
        resize: Resize | None = None,
        *,
        model: StrPath | None = None,
        classes: StrPath | list[str] | None = None,
        pooling: Pooling | None = None,
        bit_depth: int | None = None,
        source_bit_depth: int | None = None,
        text: bool = True,
        embed_all: bool = False,
        verbose: bool = True,
    ) -> Self:
        """Create a project and embed its images. It starts from a `source`, a `model`, both, or `classes` alone.

        Args:
            folder: A directory that is empty or does not exist.
            source: Labelled data from the source domain, or a list of data sets to join.
            target: Data from the target domain, or a list of data sets to join. It is required, and any labels in it
                are ignored.
            backbone: The name of a timm or transformers model, a model's directory, or your own `torch.nn.Module` or
                `ModuleBackbone`. With `model`, the name of its architecture. The default is DINOv2-S.
            seed: The seed of the project's random choices.
            size: The side of the backbone's input in pixels, or with `model` its height and width. The default is 224,
                or the model's own.
            resize: "whole" resizes the whole image to the input size, and "crop" crops its centre. The default is
                "whole", or the model's own.
            model: The classifier to start from: an export, or a timm, torchvision or transformers model.
            classes: Class names, or a file that lists them. With `model` they name its outputs. They cannot be
                combined with `source` alone.
            pooling: For a transformer, "layers" joins features of several layers, and "last" uses the last one alone.
            bit_depth: The number of bits that 16-bit files use, such as 12. By default it is measured from the images.
            source_bit_depth: The source's bit depth, if it differs from `bit_depth`.
            text: Whether `classes` alone give a zero-shot first model. That needs the `text` extra.
            embed_all: Whether to embed every image now. Otherwise, of a large data set only a sample is embedded at
                first.
            verbose: Whether to print the `summary` to standard error.

        Returns:
            The new project.

        Raises:
            InvalidArgumentError: If an argument is missing or invalid, or conflicts with another.
            InputError: If the data, the model or the class list cannot be read.
            OutputError: If `folder` is not empty.
            AcclimateError: If the backbone cannot be loaded, is not deterministic or cannot be exported.
        """
        from acclimate.project.pool.creation import create_project

        create_project(
            Path(folder),
            source=source,
            target=target,
            backbone=backbone,
            seed=seed,
            size=size,
            resize=resize,
            model=model,
            classes=classes,
            pooling=pooling,
            bit_depth=bit_depth,
            source_bit_depth=source_bit_depth,
            text=text,
            embed_all=embed_all,
        )
        project = cls(folder)
        if verbose:
            print(project.summary(), file=sys.stderr, flush=True)
        return project

    def summary(self) -> PrintableSummary:
        """Summarise the data that the project has read: its classes, its preprocessing, and the files left out.

        Returns:
            The summary, in which `classes` counts the source's items by class. It prints as readable text.
        """
        with self.database.read_transaction() as db:
            return PrintableSummary.from_summary(read_summary(db, self.folder))

    def status(self, error_rate: float = DEFAULT_ERROR_RATE) -> Status:
        """Check the image files for changes, and report the project's state. The model is not retrained.

        Args:
            error_rate: The acceptable fraction of wrong predictions, which the advice and the confidence threshold use.

        Returns:
            The counts, the estimate if there is one, and the advice. It prints as readable text.

        Raises:
            InvalidArgumentError: If `error_rate` is not between 0 and 1.
            DamagedEmbeddingsError: If an embedding file of the project is missing or truncated.
        """
        check_error_rate(error_rate)
        disk.sync_files(self.database)
        return build_status(assess_project(self.database, error_rate))

    def add(self, target: Data, bit_depth: int | None = None) -> list[str]:
        """Embed the items of `target` that are new or edited, and add them to the pool.

        This also restores the pool's embeddings if their file is damaged.

        Args:
            target: Data from the target domain, or a list of data sets.
            bit_depth: The number of bits that 16-bit files use. The default is the project's.

        Returns:
            The ids of the new items.

        Raises:
            InputError: If `target` cannot be read, or holds embeddings that do not match the project's. In the latter
                case, the earlier data sets of a list have been added.
        """
        from acclimate.datasets.joining import list_datasets
        from acclimate.datasets.reading import read_dataset

        # All are read first, so that an unreadable one leaves the pool unchanged.
        datasets = [
            read_dataset(data, with_labels=False, bit_depth=bit_depth).log_notes() for data in list_datasets(target)
        ]
        added_ids = []
        for dataset in datasets:
            added_ids += growth.add_target(self.database, dataset)
        return added_ids

    def relocate(self, folder: StrPath, domain: Domain = "target") -> None:
        """Record the new location of the project's source or target images, after their directory has moved.

        Args:
            folder: The directory or object storage URL that now holds the images.
            domain: "target" or "source".

        Raises:
            MissingImagesError: If `folder` does not hold images of that domain that the project has lost.
        """
        self.database.check_writable()
        directory = Path(folder)
        if url := parse_storage_url(folder):
            from acclimate.datasets.remote import mirror_url

            directory = mirror_url(url)
        if not disk.relocate_roots(self.database, domain, directory):
            raise MissingImagesError(
                f"{directory} does not hold {domain} images that the project has lost.",
                domain=domain,
                directory=directory,
            )

    def set_goal(self, catch: str | None = None, recall: float | None = None, accuracy: float | None = None) -> None:
        """Set the recall or accuracy that the model must reach, for estimates and advice. No arguments remove the goal.

        Args:
            catch: The positive class. Selection then favours it, and predictions use the decision threshold that
                reaches `recall`.
            recall: The required recall of that class, between 0 and 1. The default is 0.9.
            accuracy: The required accuracy, between 0 and 1. It cannot be combined with `catch`.

        Raises:
            InvalidArgumentError: If a value is out of range, or the arguments conflict.
            UnknownClassError: If `catch` is not a class of the project.
        """
        with self.database.write_transaction() as db:
            write_goal(db, catch, recall, accuracy)
            # A recall goal may widen the set of images that a future audit samples from.
            backlog.extend_frame_for_goal(db)

    @property
    def goal(self) -> Goal | None:
        """The project's goal, or None. It has a positive class (`catch`) and its `recall`, or else an `accuracy`."""
        with self.database.read_transaction() as db:
            return read_goal(db)
