"""Zero-shot similarity between images and class names, with SigLIP (Zhai et al., ICCV 2023)."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import batched
from typing import Any

import numpy as np

from acclimate.encoders.cache import get_or_compute
from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.encoders.pipeline import get_or_compute_embeddings
from acclimate.encoders.prompts import create_prompts
from acclimate.errors import Remedy
from acclimate.errors.encoders import TransformersLoadError
from acclimate.errors.images import UnreadableImageError
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats, l2_normalise

MODEL_ID = "google/siglip-base-patch16-224"
PREPROCESSING = Preprocessing(224, "whole", 1, "bicubic", (0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
PROMPT_BATCH_SIZE = 16


def is_installed() -> bool:
    """Return whether transformers and sentencepiece, which zero-shot classification needs, are installed."""
    return bool(find_spec("transformers") and find_spec("sentencepiece"))


def compute_name_similarities(files: Sequence[ImageFile], class_names: Sequence[str]) -> Floats | None:
    """Return the cosine similarity of each of N `files` to each of K `class_names`. Both embeddings are cached.

    The embeddings come from SigLIP, an image-text model that is downloaded on first use.

    Returns:
        An N x K array, or None if the tokenizer gives two class names the same tokens.

    Raises:
        TransformersLoadError: If the model cannot be downloaded or loaded.
        UnreadableImageError: If a file cannot be decoded.
    """
    prompts = create_prompts(class_names)
    prompts_key = repr([MODEL_ID, "distinct prompts", prompts])
    prompt_embeddings = json.loads(get_or_compute(prompts_key, lambda: json.dumps(_embed_prompts(prompts))))
    if prompt_embeddings is None:
        return None
    images = get_or_compute_embeddings(files, f"{MODEL_ID} {PREPROCESSING}", _load_image_encoder)
    if images.unreadable:
        path, reason = next(iter(images.unreadable.items()))
        raise UnreadableImageError(f"{path} has become unreadable: {reason}.", path=path, reason=reason)
    return l2_normalise(images.embeddings) @ l2_normalise(np.array(prompt_embeddings)).T


def _load_component(class_name: str) -> Any:
    """Return the SigLIP tokenizer or model that the transformers class `class_name` loads, downloading it if needed.

    Raise `TransformersLoadError` if it cannot be downloaded or loaded.
    """
    from acclimate.encoders.architectures.base import get_first_line
    from acclimate.encoders.architectures.transformers_models import import_transformers

    with import_transformers() as transformers:
        try:
            return getattr(transformers, class_name).from_pretrained(MODEL_ID)
        except Exception as error:  # The hub and its HTTP library raise their own errors.
            raise TransformersLoadError(
                f"Could not load the zero-shot model {MODEL_ID} ({get_first_line(error)}).",
                path=MODEL_ID,
                remedy=Remedy("start without it", None, {"text": False}),
            ) from error


def _embed_prompts(prompts: list[str]) -> list[list[float]] | None:
    """Return SigLIP's text embedding of each prompt, or None if the tokenizer gives two prompts the same tokens."""
    import torch

    tokenizer = _load_component("SiglipTokenizer")
    # The model was trained with every text padded to the tokenizer's maximum length, and reads the last position.
    token_ids = tokenizer(prompts, padding="max_length", truncation=True)["input_ids"]
    if len(set(map(tuple, token_ids))) < len(prompts):
        return None
    model = _load_component("SiglipTextModel")
    with torch.inference_mode():
        batches = batched(token_ids, PROMPT_BATCH_SIZE, strict=False)
        return torch.cat([model(input_ids=torch.tensor(batch)).pooler_output for batch in batches]).tolist()


def _load_image_encoder() -> Encoder:
    """Load SigLIP's vision model, and return it as an `Encoder` that outputs its pooled image embeddings."""
    import torch

    class PoolerOutput(torch.nn.Sequential):
        """Wraps a transformers vision model, so that it takes a tensor of images and returns one tensor."""

        def forward(self, images: torch.Tensor) -> torch.Tensor:
            """Return the wrapped vision model's pooled embeddings of `images`, N x D."""
            return self[0](pixel_values=images).pooler_output

    network = PoolerOutput(_load_component("SiglipVisionModel"))
    return Encoder.from_network(network, PREPROCESSING, NetworkConfig(MODEL_ID))
