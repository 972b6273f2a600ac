"""Obtain the embeddings of a data set, by running an encoder on its images or from its precomputed embeddings."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.datasets.dataset import Dataset, log_unreadable_files, make_no_readable_images_error
from acclimate.encoders.cache import get_or_compute
from acclimate.encoders.digests import compute_file_digests
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.datasets import (
    ConflictingLabelsError,
    EmbeddingMismatchError,
    EmbeddingsRequiredError,
    InputNotFoundError,
)
from acclimate.numerics.arrays import Floats
from acclimate.utils.text import format_count, format_list

if TYPE_CHECKING:
    from acclimate.encoders.encoder import Encoder


@dataclass(frozen=True)
class EmbeddedDataset:
    """The N readable items of a data set, with their embeddings.

    Attributes:
        dataset: The readable items.
        embeddings: The embedding of each item, N x D.
        digests: The SHA-256 of each item's image file, or else of its embedding. Equal digests mean identical items.
        encoder_spec: The encoder that computed the embeddings, or None if it is unknown.
        unreadable: The reason why each excluded image could not be read, by id.
        file_stamps: The stamp of each item's image file, which detects changes. None if there are no files.
    """

    dataset: Dataset
    embeddings: Floats
    digests: list[str]
    encoder_spec: EncoderSpec | None
    unreadable: dict[str, str] = field(default_factory=dict)
    file_stamps: list[str] | None = None

    def select_items(self, indices: list[int]) -> EmbeddedDataset:
        """Return the items at `indices`, which must be distinct and ascending."""
        if len(indices) == len(self.digests):
            return self
        return replace(
            self,
            dataset=self.dataset.select_items(indices),
            embeddings=self.embeddings[indices],
            digests=[self.digests[index] for index in indices],
            file_stamps=[self.file_stamps[index] for index in indices] if self.file_stamps else None,
        )

    def check_compatible(self, embedding_dim: int, encoder_spec: EncoderSpec | None, reference_name: str) -> None:
        """Check that the embeddings are comparable with reference embeddings.

        The encoders are compared if both are known. Embeddings from an unknown encoder are also rejected if the
        reference encoder has custom weights.

        Args:
            embedding_dim: The dimension of the reference embeddings.
            encoder_spec: The encoder of the reference embeddings, or None if it is unknown.
            reference_name: The subject of the error message, such as "the project".

        Raises:
            EmbeddingMismatchError: The encoders or the dimensions differ.
        """
        location = self.dataset.location
        advice = "Use the same backbone and settings for both, or pass the images instead."
        can_compare_encoders = encoder_spec is not None and bool(self.encoder_spec or encoder_spec.weights)
        if can_compare_encoders and self.encoder_spec != encoder_spec:
            raise EmbeddingMismatchError(
                f"The embeddings of {location} are from {self.encoder_spec or 'an unknown backbone'}, "
                f"but those of {reference_name} are from {encoder_spec}. {advice}",
                path=location,
                expected=encoder_spec,
                actual=self.encoder_spec,
            )
        actual_dim = self.embeddings.shape[1]
        if actual_dim != embedding_dim:
            raise EmbeddingMismatchError(
                f"The embeddings of {location} have dimension {actual_dim}, "
                f"but those of {reference_name} have dimension {embedding_dim}. {advice}",
                path=location,
                expected=embedding_dim,
                actual=actual_dim,
            )


class DatasetEmbedder:
    """Embeds data sets with one encoder. PyTorch and the encoder are loaded only when they are first needed.

    Args:
        encoder_spec: The encoder to use. Its `size` and `pooling` may be None.
        use_cache: Whether to read and write the embedding cache.
        weights_file: The file with the encoder's custom weights, if it has any.
    """

    def __init__(self, encoder_spec: EncoderSpec, use_cache: bool = True, weights_file: Path | None = None) -> None:
        self._requested_spec = encoder_spec
        self._use_cache = use_cache
        self._weights_file = weights_file

    @cached_property
    def encoder(self) -> Encoder:
        """The encoder, which is loaded on first access."""
        from acclimate.encoders.loading import load_encoder

        return load_encoder(self._requested_spec, self._weights_file)

    @cached_property
    def spec_and_cache_key(self) -> tuple[EncoderSpec, str]:
        """The encoder's spec with all defaults resolved, and its cache key.

        For pretrained weights both are stored in the cache, since loading the encoder from timm takes seconds.
        """
        if self._use_cache and not self._requested_spec.weights:
            lookup_key = f"{self._requested_spec!r} {EncoderSpec.VERSION} {version('timm')}"
            serialised = get_or_compute(lookup_key, self._serialise_spec_and_cache_key)
        else:
            serialised = self._serialise_spec_and_cache_key()
        spec_fields, cache_key = json.loads(serialised)
        return EncoderSpec(**spec_fields), cache_key

    def embed(self, dataset: Dataset) -> EmbeddedDataset:
        """Return `dataset` with embeddings. Precomputed ones are kept, and unreadable images are logged and excluded.

        Raises:
            NoReadableImagesError: No image can be read.
        """
        if dataset.embeddings is not None:
            return wrap_precomputed_embeddings(dataset)
        from acclimate.encoders.pipeline import get_or_compute_embeddings

        encoder_spec, cache_key = self.spec_and_cache_key
        embedded_files = get_or_compute_embeddings(
            dataset.get_image_files(), cache_key if self._use_cache else None, lambda: self.encoder
        )
        readable_dataset, reasons = drop_unreadable_items(dataset, embedded_files.unreadable)
        return EmbeddedDataset(
            readable_dataset,
            embedded_files.embeddings,
            embedded_files.digests,
            encoder_spec,
            unreadable=reasons,
            file_stamps=embedded_files.stamps,
        )

    def _serialise_spec_and_cache_key(self) -> str:
        """Load the encoder if necessary, and return the JSON list `[spec fields, cache key]` that describes it."""
        spec = self.encoder.spec
        assert spec is not None  # Only an encoder that was never saved has no spec.
        return json.dumps([spec.to_dict(), self.encoder.cache_key])


def wrap_precomputed_embeddings(dataset: Dataset) -> EmbeddedDataset:
    """Wrap `dataset`, which must already have embeddings, in an `EmbeddedDataset` without running an encoder.

    Each item's digest is the SHA-256 of its image file or, if the data set has no files, of its embedding.

    Raises:
        InputNotFoundError: The data set lists image files, and one of them cannot be opened.
    """
    assert dataset.embeddings is not None
    if dataset.root is None:
        digests = list(map(compute_embedding_digest, dataset.embeddings))
        return EmbeddedDataset(dataset, dataset.embeddings, digests, dataset.encoder_spec)
    files = compute_file_digests(dataset.get_paths(), use_cache=True)
    if files.unreadable:
        path, reason = next(iter(files.unreadable.items()))
        raise InputNotFoundError(f"{dataset.location}: {path}: {reason}.", path=path)
    return EmbeddedDataset(dataset, dataset.embeddings, files.digests, dataset.encoder_spec, file_stamps=files.stamps)


def match_pooling(encoder_spec: EncoderSpec, datasets: Iterable[Dataset]) -> EncoderSpec:
    """Return `encoder_spec`, adjusted to pool like the first of `datasets` that has precomputed embeddings, if any.

    A pooling that the user chose is kept. Embeddings from another program are assumed to have the pooling "last". For
    embeddings with the pooling "layers", only `drops_patches` is copied, and an unset pooling is left to its default.
    """
    precomputed_dataset = next((dataset for dataset in datasets if dataset.embeddings is not None), None)
    if precomputed_dataset is None:
        return encoder_spec
    precomputed_spec = precomputed_dataset.encoder_spec
    if precomputed_spec and precomputed_spec.pooling == "layers" and encoder_spec.pooling != "last":
        return replace(encoder_spec, drops_patches=precomputed_spec.drops_patches)
    return replace(encoder_spec, pooling=encoder_spec.pooling or "last")


def compute_embedding_digest(embedding: Floats) -> str:
    """Return the hexadecimal SHA-256 of the bytes of `embedding`, a contiguous array of shape D."""
    return hashlib.sha256(embedding.data).hexdigest()


def embed_for_model(
    dataset: Dataset,
    encoder_spec: EncoderSpec | None,
    weights_file: Path | None,
    embedding_dim: int,
    reference_name: str,
) -> EmbeddedDataset:
    """Return `dataset` with embeddings that an existing model accepts.

    Args:
        dataset: Images or precomputed embeddings.
        encoder_spec: The model's encoder, or None if the model was trained on embeddings of unknown origin.
        weights_file: The file with the encoder's custom weights, if it has any.
        embedding_dim: The model's input dimension.
        reference_name: How error messages name the model, such as "the project".

    Raises:
        EmbeddingsRequiredError: `dataset` has only images, and `encoder_spec` is None.
        EmbeddingMismatchError: The embeddings of `dataset` have another encoder or dimension.
    """
    if encoder_spec is None and dataset.embeddings is None:
        raise EmbeddingsRequiredError(
            f"{dataset.location} contains images, but {reference_name} was created from embeddings and has no "
            "backbone. Pass embeddings instead.",
            path=dataset.location,
        )
    embedded = DatasetEmbedder(encoder_spec or EncoderSpec(), weights_file=weights_file).embed(dataset)
    embedded.check_compatible(embedding_dim, encoder_spec, reference_name)
    return embedded


def drop_conflicting_duplicates(sources: Sequence[EmbeddedDataset]) -> list[EmbeddedDataset]:
    """Return the labelled `sources` without any image that occurs under several labels, and with a note on those.

    Equal embeddings of unknown origin are kept, since measurements of different objects can be equal.

    Raises:
        ConflictingLabelsError: No item of a source remains.
    """
    labels_by_digest = defaultdict(set)
    for source in sources:
        if source.dataset.root or source.encoder_spec:
            for digest, label in zip(source.digests, source.dataset.labels, strict=True):
                labels_by_digest[digest].add(label)
    conflicting_digests = {digest for digest, labels in labels_by_digest.items() if len(labels) > 1}
    return [_drop_conflicting_items(source, conflicting_digests) for source in sources]


def _drop_conflicting_items(source: EmbeddedDataset, conflicting_digests: set[str]) -> EmbeddedDataset:
    """Return `source` without the items that have one of `conflicting_digests`, and with a note that names them.

    Args:
        source: A labelled data set.
        conflicting_digests: The SHA-256 of each image that occurs under more than one class.

    Raises:
        ConflictingLabelsError: No item would remain.
    """
    is_conflicting = [digest in conflicting_digests for digest in source.digests]
    conflicting_ids = list(compress(source.dataset.ids, is_conflicting))
    if not conflicting_ids:
        return source
    if all(is_conflicting):
        raise ConflictingLabelsError(
            f"{source.dataset.location}: every image has an identical copy with another class, "
            f"such as {conflicting_ids[0]!r}.",
            path=source.dataset.location,
            item_id=conflicting_ids[0],
        )
    note = (
        f"Left out {format_count(len(conflicting_ids), 'file')} whose image appears in two classes: "
        f"{format_list(conflicting_ids, 4)}."
    )
    remaining = source.select_items([index for index, is_dropped in enumerate(is_conflicting) if not is_dropped])
    return replace(remaining, dataset=remaining.dataset.with_notes(note))


def drop_unreadable_items(dataset: Dataset, reasons_by_path: Mapping[Path, str]) -> tuple[Dataset, dict[str, str]]:
    """Remove the items whose images cannot be read, and log them.

    Args:
        dataset: A data set of images.
        reasons_by_path: The reason why each unreadable file cannot be read.

    Returns:
        The remaining items, and the reason for each removed item by id.

    Raises:
        NoReadableImagesError: No item remains.
    """
    if not reasons_by_path:
        return dataset, {}
    readable_indices = []
    reasons_by_id = {}
    for index, path in enumerate(dataset.get_paths()):
        if path in reasons_by_path:
            reasons_by_id[dataset.ids[index]] = reasons_by_path[path]
        else:
            readable_indices.append(index)
    if not readable_indices:
        raise make_no_readable_images_error(dataset.location, reasons_by_id)
    log_unreadable_files(dataset.location, reasons_by_id)
    return dataset.select_items(readable_indices), reasons_by_id
