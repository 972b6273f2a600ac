"""A finished classifier, as an immutable value.

N is the number of items, D the embedding dimension and K the number of classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from acclimate.core.decision_rules import ARGMAX, DecisionRule, Predictions
from acclimate.core.model import Model
from acclimate.encoders.spec import EncoderSpec
from acclimate.images.types import ImageFile
from acclimate.images.window import Window
from acclimate.numerics.arrays import Floats
from acclimate.utils.prefetch import prefetch_batches

if TYPE_CHECKING:
    from PIL.Image import Image

    from acclimate.encoders.encoder import Encoder
    from acclimate.encoders.runtime import TorchRuntime
    from acclimate.images.preprocessing import Pixels


class Prediction(NamedTuple):
    """The class of one item.

    Attributes:
        id: The id of the item.
        label: The name of the class.
        confidence: The model's probability of that class, or 1 for a person's label.
        labelled_by: "model", or "person" for a pool item that has a label.
    """

    id: str
    label: str
    confidence: float
    labelled_by: str


@dataclass(frozen=True)
class InferenceModel:
    """Maps images to embeddings, and embeddings to predictions. It loads PyTorch only to embed images.

    Attributes:
        head: Maps embeddings to logits.
        classes: The K class names, in the order of the logits.
        encoder_spec: The encoder of the embeddings. None if the model takes embeddings of unknown origin.
        backbone_file: The encoder's weights. It is read only if `encoder_spec` has weights of its own.
        window: The intensity window for images with more than 8 bits.
        decision_rule: Maps logits to labels.
    """

    head: Model
    classes: list[str]
    encoder_spec: EncoderSpec | None
    backbone_file: Path
    window: Window | None = None
    decision_rule: DecisionRule = ARGMAX

    @property
    def embedding_dim(self) -> int:
        """D, the dimension of the embeddings that the head takes."""
        return self.head.embedding_dim

    def load_encoder(self) -> Encoder | None:
        """Return a new instance of the encoder, or None if the model has none."""
        if self.encoder_spec is None:
            return None
        from acclimate.encoders.loading import load_encoder

        return load_encoder(self.encoder_spec, self.backbone_file)

    @cached_property
    def _runtime(self) -> TorchRuntime:
        """The PyTorch runtime that embeds images. The first access loads the encoder, which the model must have."""
        from acclimate.encoders.runtime import TorchRuntime

        encoder = self.load_encoder()
        assert encoder is not None
        return TorchRuntime(encoder)

    def embed_images[Item](self, items: Sequence[Item], get_image: Callable[[Item], Image | ImageFile]) -> Floats:
        """Return the N x D embeddings of `items`, without the embedding cache. The model must have an encoder.

        Args:
            items: The N items, in any form.
            get_image: Returns an item as a decoded RGB image, or as a file. It is called on worker threads.

        Raises:
            UnreadableImageError: If a file cannot be decoded.
        """
        runtime = self._runtime

        def load_pixels(item: Item) -> Pixels:
            """Return the image of `item` resized and cropped for the encoder, after decoding it if it is a file."""
            image = get_image(item)
            if isinstance(image, ImageFile):
                return runtime.preprocessing.load_pixels(image)
            return runtime.preprocessing.transform_image(image)

        if len(items) == 1:  # A thread pool would only add latency.
            return runtime.embed_images([load_pixels(items[0])])
        batches = prefetch_batches(load_pixels, batched(items, runtime.batch_size, strict=False))
        no_embeddings = np.zeros((0, self.embedding_dim), np.float32)
        return np.concatenate([no_embeddings, *map(runtime.embed_images, batches)])

    def predict_embeddings(self, ids: list[str], embeddings: Floats) -> list[Prediction]:
        """Return the decision rule's prediction for each of N `ids`, from their N x D `embeddings`."""
        return self.name_predictions(ids, self.decision_rule.predict(self.head, embeddings))

    def compute_probabilities(self, embeddings: Floats) -> Floats:
        """Return N x K float64 probabilities for N x D `embeddings`. The decision rule does not affect them."""
        task_type = self.head.task_type
        return self.head.map_logits(
            lambda logits: task_type.compute_probabilities(logits.astype(np.float64)), embeddings
        )

    def name_predictions(self, ids: list[str], predictions: Predictions) -> list[Prediction]:
        """Return a `Prediction` for each of `ids`, with the class name and confidence from its row of `predictions`."""
        rows = zip(ids, predictions.labels.tolist(), predictions.confidences.tolist(), strict=True)
        return [Prediction(item_id, self.classes[label], confidence, "model") for item_id, label, confidence in rows]
