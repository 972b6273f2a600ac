"""Embed images without a project."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.api import Pooling, Resize
from acclimate.datasets.dataset import Data, DataPath, StrPath
from acclimate.datasets.embedding import DatasetEmbedder, EmbeddedDataset
from acclimate.datasets.npz import write_npz
from acclimate.datasets.reading import read_dataset
from acclimate.datasets.windows import fit_windows
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.errors.datasets import NoClassesError
from acclimate.errors.outputs import OutputError
from acclimate.numerics.arrays import Floats
from acclimate.utils.outputs import OutputFile


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The result of `embed`: a row for each readable image.

    Attributes:
        x: N x D float32 embeddings.
        ids: N item ids, as an array of strings.
        y: N class names, with an empty string for an unlabelled image. None if no image has a label.
        label_error: Why the classes could not be read, if the data seems to have some.
    """

    x: Floats
    ids: NDArray[np.str_]
    y: NDArray[np.str_] | None
    label_error: NoClassesError | None
    _embedded: EmbeddedDataset = field(repr=False)

    def save(self, file: StrPath) -> None:
        """Write an .npz file that can serve as a source or a target. It also records the backbone and any groups.

        Args:
            file: The path to write. It must end in ".npz".

        Raises:
            OutputError: If `file` has another suffix, or exists and is not an unedited output of Acclimate.
        """
        write_npz(_check_output_file(Path(file)), self._embedded.dataset, self.x, self._embedded.encoder_spec)


def embed(
    data: Data,
    backbone: str | None = None,
    size: int | None = None,
    resize: Resize = "whole",
    *,
    pooling: Pooling | None = None,
    bit_depth: int | None = None,
    use_cache: bool = True,
    out: StrPath | None = None,
) -> Embeddings:
    """Compute the embeddings of images with a pretrained backbone. Unreadable images are left out, with a warning.

    Args:
        data: One data set of images, with or without labels, in any supported format.
        backbone: The name of a timm model. The default is DINOv2-S.
        size: The side of the backbone's input, in pixels. The default is 224, or the model's own.
        resize: "whole" resizes the whole image to a square, and "crop" crops its centre.
        pooling: For a transformer, "layers" joins features of several layers, and "last" uses the last one alone.
        bit_depth: The number of bits that 16-bit files use, such as 12. By default it is measured from the images.
        use_cache: Whether to read and fill the cache of embeddings.
        out: An .npz file to save the result to. It is checked before the images are embedded.

    Returns:
        The embeddings, with their ids and any labels.

    Raises:
        InputError: If `data` cannot be read, or has no classes although a `DataPath` says where they are.
        InvalidArgumentError: If `size`, `resize`, `pooling` or `bit_depth` is invalid.
        UnknownBackboneError: If there is no model named `backbone`.
        OutputError: If `out` cannot be written.
    """
    spec = EncoderSpec(backbone or DEFAULT_BACKBONE, size, resize, pooling=pooling)
    if out is not None:
        _check_output_file(Path(out))
    dataset = read_dataset(data, bit_depth=bit_depth).log_notes()
    if isinstance(data, DataPath) and (data.label_column or data.class_depth):
        dataset.select_labelled()  # Raises if the classes that were asked for are not there.
    (dataset,) = fit_windows([dataset], use_cache=use_cache)
    embedded = DatasetEmbedder(spec, use_cache=use_cache).embed(dataset)

    labels = embedded.dataset.labels
    class_names = np.array([label or "" for label in labels]) if any(labels) else None
    embeddings = Embeddings(
        embedded.embeddings, np.array(embedded.dataset.ids), class_names, dataset.label_error, embedded
    )
    if out is not None:
        embeddings.save(out)
    return embeddings


def _check_output_file(file: Path) -> OutputFile:
    """Return `file` as an `OutputFile`, or raise `OutputError` unless it is a writable path that ends in ".npz"."""
    if file.suffix.lower() != ".npz" or file.is_dir():
        raise OutputError(f"{file}: embeddings need a file name that ends in .npz.", path=file)
    output = OutputFile(file)
    output.check_writable()
    return output
