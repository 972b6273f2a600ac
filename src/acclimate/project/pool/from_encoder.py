"""Create a project on a pretrained encoder, from labelled source data or from class names alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from acclimate.datasets.class_lists import read_class_list
from acclimate.datasets.dataset import Dataset, StrPath, list_source_classes
from acclimate.datasets.embedding import DatasetEmbedder, EmbeddedDataset, drop_conflicting_duplicates, match_pooling
from acclimate.datasets.joining import join_sources
from acclimate.datasets.labels import parse_labels
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec, Pooling, is_transformers_name
from acclimate.errors import InvalidArgumentError
from acclimate.errors.project import InvalidClassNameError
from acclimate.images.types import Resize
from acclimate.inference.backbone_check import check_backbone
from acclimate.project.pool.initial_data import build_config, make_synthetic_source
from acclimate.project.pool.initial_sample import sample_datasets
from acclimate.project.pool.zero_shot import pseudo_label_target
from acclimate.storage.creation import NewProject, write_project
from acclimate.storage.feature_store import BACKBONE_FILE


class EncoderChoice(NamedTuple):
    """The encoder of a new project.

    Attributes:
        spec: The encoder's spec.
        weights_file: Its weights, if they are not timm's pretrained ones.
        is_explicit: Whether the user chose the backbone, instead of accepting the default.
    """

    spec: EncoderSpec
    weights_file: Path | None
    is_explicit: bool


@contextmanager
def open_encoder(
    backbone: Any, size: int | None, resize: Resize | None, pooling: Pooling | None
) -> Iterator[EncoderChoice]:
    """Yield the encoder spec and weights file that `backbone`, `size`, `resize` and `pooling` describe.

    A timm backbone needs no weights file. Any other backbone is saved to a temporary file, which is deleted when the
    context exits.

    Raises:
        InvalidArgumentError: `pooling` is "layers", and `backbone` is not one of timm's.
    """
    if backbone is None or (isinstance(backbone, str) and not is_transformers_name(backbone)):
        spec = EncoderSpec(backbone or DEFAULT_BACKBONE, size, resize or "whole", pooling=pooling)
        yield EncoderChoice(spec, weights_file=None, is_explicit=backbone is not None)
        return
    from acclimate.encoders.custom import create_custom_encoder
    from acclimate.encoders.loading import save_encoder

    validated_options = EncoderSpec(size=size, resize=resize or "whole", pooling=pooling)
    if validated_options.pooling == "layers":
        raise InvalidArgumentError(
            "pooling 'layers' requires one of timm's vision transformers.", parameter="pooling", value=pooling
        )
    with TemporaryDirectory() as temporary_directory:
        weights_file = Path(temporary_directory, BACKBONE_FILE)
        spec = save_encoder(create_custom_encoder(backbone, size, resize), weights_file)
        yield EncoderChoice(spec, weights_file, is_explicit=True)


def create_from_encoder(
    directory: Path,
    choice: EncoderChoice,
    sources: list[Dataset],
    target: Dataset,
    *,
    classes: StrPath | list[str] | None,
    seed: int,
    embed_all: bool,
    use_zero_shot: bool,
) -> None:
    """Embed the data with the chosen encoder, and write the project.

    Args:
        directory: Where to write the project.
        choice: The encoder.
        sources: The labelled data sets. If there are none, `classes` is required.
        target: The pool.
        classes: Class names, or a file that lists them.
        seed: The project's seed.
        embed_all: Whether to embed all of a large data set, instead of a sample.
        use_zero_shot: Whether a project without sources may pseudo-label some target images from the class names.
    """
    sources = join_sources(sources)
    # Invalid classes are rejected before the slow embedding.
    class_names = list_source_classes(sources) if sources else _read_class_names(classes or [])
    # A later process may not have the user's module, and then it could not embed a backlog.
    embed_all = embed_all or choice.spec.is_user_module
    sampled_sources, sampled_target = sample_datasets(sources, target, len(class_names), seed, embed_all)
    samples = [sampled.sample for sampled in (*sampled_sources, sampled_target)]

    embedder = DatasetEmbedder(match_pooling(choice.spec, samples), weights_file=choice.weights_file)
    # An .npz file from another program does not record its encoder, so only the user can name it.
    fallback_spec = embedder.spec_and_cache_key[0] if choice.is_explicit else None
    if any(sample.embeddings is None for sample in samples):
        check_backbone(embedder.spec_and_cache_key[0], choice.weights_file)
    *embedded_sources, embedded_target = map(embedder.embed, samples)
    embedded_sources = drop_conflicting_duplicates(embedded_sources)
    encoder_spec = _find_common_spec(embedded_sources, embedded_target) or fallback_spec

    config = build_config(seed, encoder_spec, embedded_sources, embedded_target)
    if choice.weights_file:
        config = replace(
            config, model_notes=(f"Preprocessing: {embedder.encoder.preprocessing.describe_transform()}.",)
        )
    if sources:
        # A class is dropped if none of its images could be read.
        class_names = list_source_classes([source.dataset for source in embedded_sources])
    else:
        pseudo_labels = pseudo_label_target(embedded_target, class_names, use_zero_shot)
        config = replace(config, source_notes=(pseudo_labels.note,))
        if pseudo_labels.indices:
            embeddings = embedded_target.embeddings[list(pseudo_labels.indices)]
            embedded_sources = [make_synthetic_source(directory, embeddings, pseudo_labels.labels)]
            config = replace(
                config,
                synthetic_source_count=len(embeddings),
                zero_shot_indices=pseudo_labels.indices,
                zero_shot_pool_size=len(embedded_target.embeddings),
            )
    project = NewProject(
        config=config,
        class_names=class_names,
        sampled_sources=sampled_sources,
        sampled_target=sampled_target,
        embedded_sources=embedded_sources,
        embedded_target=embedded_target,
        weights_file=choice.weights_file,
    )
    write_project(directory, project)


def _find_common_spec(sources: Sequence[EmbeddedDataset], target: EmbeddedDataset) -> EncoderSpec | None:
    """Check that all data sets have compatible embeddings, and return their encoder spec, or None if none has one."""
    encoder_spec = target.encoder_spec
    for index, source in enumerate(sources):
        for other in (target, *sources[:index]):
            other.check_compatible(source.embeddings.shape[1], source.encoder_spec, str(source.dataset.location))
        encoder_spec = source.encoder_spec or encoder_spec
    return encoder_spec


def _read_class_names(classes: StrPath | list[str]) -> list[str]:
    """Return the distinct class names in `classes`, which is a list or the path of a file.

    A name that is reserved for items with no class raises `InvalidClassNameError`.
    """
    location = classes if isinstance(classes, str | Path) else "The list of classes"
    names = read_class_list(classes, location)
    labels = parse_labels(names, location)
    if None in labels:
        name = names[labels.index(None)]
        raise InvalidClassNameError(f"{location}: {name!r} marks an item with no class. Rename it.", class_name=name)
    return list(dict.fromkeys(filter(None, labels)))
