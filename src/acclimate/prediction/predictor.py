"""The model that `acclimate.load` returns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from acclimate.datasets.archives import rename_path_in_errors
from acclimate.datasets.dataset import Data, Dataset
from acclimate.datasets.duplicates import ListedDataset
from acclimate.datasets.listing import is_image_file
from acclimate.datasets.memory.images import get_path, needs_decoder, split_images, to_pillow, write_image
from acclimate.datasets.paths import normalise_path
from acclimate.datasets.remote import resolve_local_paths
from acclimate.datasets.windows import apply_window
from acclimate.errors.inference import UnreadableItemError
from acclimate.images.decoding import convert_to_rgb
from acclimate.images.types import ImageFile
from acclimate.inference.model import Prediction
from acclimate.numerics.arrays import Floats
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.prediction.drift import Drift
from acclimate.prediction.evaluation import Evaluation, Mistake
from acclimate.utils.text import format_list


class Predictor:
    """A fixed model to call from a program. Later changes to its project do not affect its predictions.

    Individual images bypass the embedding cache, so a call takes little longer than the network itself.

    Attributes:
        classes: The class names, in the order of the columns of `predict_proba`.
    """

    def __init__(self, classifier: DatasetClassifier) -> None:
        """Take a fixed snapshot of the model of `classifier`, which may have to train that model first."""
        self.classes = list(classifier.classes)
        self._classifier = classifier
        self._model = classifier.model

    def __repr__(self) -> str:
        return f"<Acclimate model for {format_list(self.classes)}>"

    def predict(self, images: Data) -> list[Prediction]:
        """Predict the class of each image. A model with a recall goal applies its threshold for the positive class.

        Args:
            images: One image or a sequence of them, as paths, PIL images, RGB arrays or tensors, bytes or open binary
                files. Any data set is accepted too, and a model without a backbone takes embeddings.

        Returns:
            One prediction for each input, in order. The id of a path is that path as it was passed, and the id of an
            image in memory is its index.

        Raises:
            AcclimateError: If an image cannot be read.
        """
        ids, embeddings = self._embed(images)
        return self._model.predict_embeddings(ids, embeddings)

    def predict_proba(self, images: Data) -> Floats:
        """Return the class probabilities of each image. The threshold of a recall goal does not affect them.

        Args:
            images: As for `predict`.

        Returns:
            An N x K array, with its columns in the order of `classes`. For one image it is 1 x K.

        Raises:
            AcclimateError: If an image cannot be read.
        """
        _, embeddings = self._embed(images)
        return self._model.compute_probabilities(embeddings)

    def evaluate(self, data: Data, bit_depth: int | None = None) -> Evaluation:
        """Return the accuracy, the recall of each class and the confusion matrix on a labelled data set.

        Args:
            data: The labelled data set.
            bit_depth: The number of significant bits in 16-bit images.
        """
        return self._classifier.evaluate(data, bit_depth)

    def mistakes(self, data: Data, bit_depth: int | None = None) -> list[Mistake]:
        """Return the misclassified items of a labelled data set, in descending order of confidence.

        Args:
            data: The labelled data set.
            bit_depth: The number of significant bits in 16-bit images.
        """
        return self._classifier.mistakes(data, bit_depth)

    def drift(self, data: Data, bit_depth: int | None = None) -> Drift:
        """Test whether a data set differs from the pool, the target data on which the model was validated.

        Args:
            data: The data set. Its labels are not read.
            bit_depth: The number of significant bits in 16-bit images.

        Raises:
            MissingDriftReferenceError: If the model is an export without reference statistics.
            TooFewItemsError: If `data` has too few independent items.
        """
        return self._classifier.drift(data, bit_depth)

    def _embed(self, data: Any) -> tuple[list[str], Floats]:
        """Return the N ids and the N x D embeddings of `data`, which is one image, several, or a data set."""
        is_image_path = isinstance(data, str | Path) and is_image_file(Path(data))
        images = [data] if is_image_path else split_images(data)
        if images is None or self._model.encoder_spec is None:
            return self._embed_dataset(data)
        ids = [get_path(image) or str(index) for index, image in enumerate(images)]
        return ids, self._embed_images(images)

    def _embed_dataset(self, data: Data) -> tuple[list[str], Floats]:
        """Read the data set `data`, and return an id and an embedding for every row, including repeated rows.

        An unreadable item raises `UnreadableItemError`, and is not skipped, so that the results align with the input.
        """
        from acclimate.datasets.reading import read_dataset

        dataset = read_dataset(data, with_labels=False)
        embedded = self._classifier.embed_dataset(dataset)
        if unreadable := {**dataset.unreadable, **embedded.unreadable}:
            item_id, reason = next(iter(unreadable.items()))
            raise UnreadableItemError(
                f"{dataset.location}: {item_id} cannot be read ({reason}).", path=dataset.location, item_id=item_id
            )
        # Reading merges the rows that name the same item, so repeat that item's embedding for each of them.
        if isinstance(dataset, ListedDataset) and len(dataset.row_ids) > len(dataset.ids):
            index_by_id = {item_id: index for index, item_id in enumerate(embedded.dataset.ids)}
            return list(dataset.row_ids), embedded.embeddings[[index_by_id[item_id] for item_id in dataset.row_ids]]
        dataset.log_notes()
        return embedded.dataset.ids, embedded.embeddings

    def _embed_images(self, images: Sequence[Any]) -> Floats:
        """Return the embeddings of `images`, which are paths, URLs or images in memory."""
        paths = _resolve_image_paths(images)
        # Encoded and 16-bit images are written to files, so that the same decoder reads them as in a project.
        encoded_indices = [index for index, image in enumerate(images) if index not in paths and needs_decoder(image)]
        if not encoded_indices:
            return self._decode_and_embed(images, paths)
        with TemporaryDirectory(prefix="acclimate-") as name, rename_path_in_errors("images", Path(name)):
            for index in encoded_indices:
                paths[index] = str(Path(name, write_image(images[index], Path(name), index, f"Image {index}")))
            return self._decode_and_embed(images, paths)

    def _decode_and_embed(self, images: Sequence[Any], paths: Mapping[int, str]) -> Floats:
        """Return the N x D embeddings of `images`, with 16-bit files scaled to 8 bits by the model's window.

        `paths` maps an index of `images` to the file to decode for it. Every other image is an 8-bit image in memory.
        """
        window = None
        if distinct_paths := sorted(set(paths.values())):
            files = Dataset(Path(distinct_paths[0]), distinct_paths, [None] * len(distinct_paths), Path())
            window = apply_window(files, self._model.window, use_cache=False).window

        def get_image(index: int) -> Image.Image | ImageFile:
            """Return the image at `index` as a file to decode if it has a path, or else as an RGB Pillow image."""
            if index in paths:
                return ImageFile(Path(paths[index]), window)
            return convert_to_rgb(to_pillow(images[index], f"Image {index}"))

        return self._model.embed_images(range(len(images)), get_image)


def _resolve_image_paths(images: Sequence[Any]) -> dict[int, str]:
    """Return a mapping from the index of each path or URL in `images` to its local file. URLs are downloaded."""
    references = {}
    for index, image in enumerate(images):
        if reference := get_path(image):
            references[index] = reference
    local_paths = resolve_local_paths(list(references.values()))
    return {index: normalise_path(Path(), path) for index, path in zip(references, local_paths, strict=True)}
