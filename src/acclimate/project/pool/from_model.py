"""Create a project from the user's trained model, with or without labelled source data."""

from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

import numpy as np

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.seeds import SYNTHESIS_STREAM
from acclimate.datasets.dataset import Dataset
from acclimate.datasets.embedding import DatasetEmbedder, EmbeddedDataset, drop_conflicting_duplicates
from acclimate.datasets.joining import join_sources
from acclimate.inference.backbone_check import check_backbone
from acclimate.inference.model import InferenceModel
from acclimate.learners.distillation import synthesise_source
from acclimate.model_import.imported_model import ImportedModel
from acclimate.numerics.arrays import Ints
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.project.pool.initial_data import build_config, make_synthetic_source
from acclimate.project.pool.initial_sample import sample_datasets
from acclimate.storage.creation import NewProject, write_project

SYNTHETIC_ITEMS_PER_CLASS = 20
# The chance-adjusted mean recall (0 at chance, 1 with no errors) that a model should reach on its own source.
MIN_ADJUSTED_SOURCE_RECALL = 0.6


def create_from_model(
    directory: Path, imported: ImportedModel, sources: list[Dataset], target: Dataset, *, seed: int, embed_all: bool
) -> None:
    """Embed the data with the model's encoder, and write the project.

    For each of the model's classes that has no source data, source embeddings are synthesised from the model.

    Args:
        directory: Where to write the project.
        imported: The user's model.
        sources: Labelled data sets, possibly none. They may add classes to the model's.
        target: The pool.
        seed: The project's seed.
        embed_all: Whether to embed all of a large data set, instead of a sample.
    """
    model = imported.model
    classifier = DatasetClassifier.from_model(model)
    if model.encoder_spec:
        check_backbone(model.encoder_spec, model.backbone_file)
    sources = join_sources(sources, model.classes)
    if sources:
        classifier.check_common_class(sources[0].location, _collect_labels(sources))
    sampled_sources, sampled_target = sample_datasets(
        sources, target, len(model.classes), seed, embed_all, model.window
    )
    embedded_sources = drop_conflicting_duplicates(
        [classifier.embed_dataset(source.sample) for source in sampled_sources]
    )
    has_source_images = any(source.embeddings is None for source in sources)
    model_notes = _describe_model(imported, embedded_sources, has_source_images)
    embedded_target = classifier.embed_dataset(sampled_target.sample)

    source_classes = _collect_labels([source.dataset for source in embedded_sources])
    synthetic_labels = np.repeat(_find_classes_to_synthesise(model, source_classes), SYNTHETIC_ITEMS_PER_CLASS)
    if len(synthetic_labels):
        rng = np.random.default_rng([seed, SYNTHESIS_STREAM])
        embeddings = synthesise_source(model.head, embedded_target.embeddings, synthetic_labels, rng)
        names = [model.classes[label] for label in synthetic_labels]
        embedded_sources.append(make_synthetic_source(directory, embeddings, names))

    encoder_spec = model.encoder_spec or embedded_target.encoder_spec
    config = build_config(seed, encoder_spec, embedded_sources, embedded_target)
    project = NewProject(
        config=replace(
            config,
            is_from_model=True,
            model_notes=tuple(model_notes),
            synthetic_source_count=len(synthetic_labels),
            window=config.window or model.window,
        ),
        class_names=[*model.classes, *sorted(source_classes.difference(model.classes))],
        sampled_sources=sampled_sources,
        sampled_target=sampled_target,
        embedded_sources=embedded_sources,
        embedded_target=embedded_target,
        weights_file=model.backbone_file if encoder_spec and encoder_spec.weights else None,
        starting_head=model.head,
    )
    write_project(directory, project)


def _collect_labels(datasets: Sequence[Dataset]) -> set[str]:
    """Return the distinct class names that occur as labels in `datasets`."""
    return {label for dataset in datasets for label in dataset.get_labels()}


def _find_classes_to_synthesise(model: InferenceModel, source_classes: Set[str]) -> Ints:
    """Return the indices of the model's classes that need synthetic source embeddings: those not in `source_classes`.

    A class whose head weights are all zero is skipped.
    """
    class_weights = model.head.head.weight
    indices = [
        index for index, name in enumerate(model.classes) if name not in source_classes and class_weights[index].any()
    ]
    return np.array(indices, np.int64)


def _describe_model(imported: ImportedModel, sources: Sequence[EmbeddedDataset], has_source_images: bool) -> list[str]:
    """Return sentences about the imported model for the project summary: its preprocessing and its source accuracy.

    A warning is added if part of the preprocessing was assumed, and there are no source images to verify it on.
    """
    model = imported.model
    notes = []
    if model.encoder_spec:
        encoder = DatasetEmbedder(model.encoder_spec, weights_file=model.backbone_file).encoder
        notes.append(f"Preprocessing: {encoder.preprocessing.describe_transform()}.")
    notes += imported.notes
    if sources:
        notes += _describe_source_accuracy(model, sources)
    if imported.assumed_parts and not has_source_images:
        notes.append(
            "Nothing has checked the assumption, and a wrong one makes the model look worse than it is. "
            "Labelled source images would check it. The size and resize options, or timm's config.json, would state it."
        )
    return notes


def _describe_source_accuracy(model: InferenceModel, sources: Sequence[EmbeddedDataset]) -> list[str]:
    """Return a sentence that states the model's accuracy on `sources`, and a warning if its mean recall is low.

    Only items of the model's own classes count. If there are none, the list is empty.
    """
    true_labels = np.concatenate([source.dataset.encode_labels(model.classes) for source in sources])
    predicted_labels = np.concatenate([ARGMAX.predict(model.head, source.embeddings).labels for source in sources])
    is_known_class = true_labels >= 0
    if not is_known_class.any():
        return []
    true_labels = true_labels[is_known_class]
    is_correct = model.head.task_type.score_items(predicted_labels[is_known_class], true_labels)
    notes = [
        f"Accuracy on the source: {is_correct.mean():.1%} ({int(is_correct.sum()):,} of {len(is_correct):,} items)."
    ]
    mean_recall = np.mean([is_correct[true_labels == label].mean() for label in np.unique(true_labels)])
    chance_level = 1 / len(model.classes)
    if mean_recall < chance_level + MIN_ADJUSTED_SOURCE_RECALL * (1 - chance_level):
        notes.append(
            f"The model does badly on its own source (mean recall {mean_recall:.0%}, chance level {chance_level:.0%}), "
            "so gains over it may be overstated. "
            "Check the order of its classes, and that it was trained with this preprocessing."
        )
    return notes
