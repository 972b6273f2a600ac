"""Apply the model of a project or of an export to data sets."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from acclimate.core.decision_rules import ARGMAX, DecisionRule
from acclimate.core.model import Model
from acclimate.datasets.dataset import Data, Dataset
from acclimate.datasets.embedding import EmbeddedDataset, drop_conflicting_duplicates, embed_for_model
from acclimate.datasets.names import match_names
from acclimate.datasets.windows import apply_window
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.inference import MissingDriftReferenceError, NoCommonClassError
from acclimate.images.window import Window
from acclimate.inference.model import InferenceModel, Prediction
from acclimate.metrics.drift import DriftReference
from acclimate.prediction.drift import Drift, detect_drift
from acclimate.prediction.evaluation import Evaluation, LabelledPredictions, Mistake


def _raise_missing_reference() -> DriftReference:
    """Raise `MissingDriftReferenceError`. This is the `get_reference` callback of a model without drift statistics."""
    raise MissingDriftReferenceError("The model has no reference statistics for a drift test.")


@dataclass(frozen=True)
class DatasetClassifier:
    """Reads and embeds data sets, and passes their embeddings to an `InferenceModel`.

    A project may have to train to provide its head or its decision rule. So those are callbacks, which are called only
    after the data has been read and validated. The methods that take `data` have the names of those of `Project`.

    Attributes:
        get_head: Returns the head. It is called at most once.
        embedding_dim: The dimension of the embeddings that the head takes.
        classes: The class names, in the order of the logits.
        encoder_spec: The encoder, or None if the model takes embeddings of unknown origin.
        backbone_file: The encoder's weights, if `encoder_spec` has weights of its own.
        window: The intensity window for images with more than 8 bits.
        get_decision_rule: Returns the decision rule. It is called at most once.
        get_reference: Returns the statistics for drift detection.
        get_training_digests: Returns the digests of the labelled training items. None if they are unknown.
        aliases: Maps the former name of a renamed or merged class to its current name.
    """

    get_head: Callable[[], Model]
    embedding_dim: int
    classes: list[str]
    encoder_spec: EncoderSpec | None
    backbone_file: Path
    window: Window | None
    get_decision_rule: Callable[[], DecisionRule] = lambda: ARGMAX
    get_reference: Callable[[], DriftReference] = _raise_missing_reference
    get_training_digests: Callable[[], set[str]] | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_model(
        cls, model: InferenceModel, get_reference: Callable[[], DriftReference] = _raise_missing_reference
    ) -> DatasetClassifier:
        """Return a classifier for the already trained `model`. `get_reference` returns its drift statistics."""
        return cls(
            get_head=lambda: model.head,
            embedding_dim=model.embedding_dim,
            classes=model.classes,
            encoder_spec=model.encoder_spec,
            backbone_file=model.backbone_file,
            window=model.window,
            get_decision_rule=lambda: model.decision_rule,
            get_reference=get_reference,
        )

    @cached_property
    def model(self) -> InferenceModel:
        """The immutable model. The first access calls `get_head` and `get_decision_rule`, which may train it."""
        return InferenceModel(
            head=self.get_head(),
            classes=self.classes,
            encoder_spec=self.encoder_spec,
            backbone_file=self.backbone_file,
            window=self.window,
            decision_rule=self.get_decision_rule(),
        )

    def predict(self, data: Data, bit_depth: int | None = None) -> list[Prediction]:
        """Return a prediction for each readable item of `data`, whose images have `bit_depth` significant bits."""
        embedded = self.read_and_embed(data, bit_depth)
        return self.model.predict_embeddings(embedded.dataset.ids, embedded.embeddings)

    def evaluate(self, data: Data, bit_depth: int | None = None) -> Evaluation:
        """Return the accuracy, the recall of each class and the confusion matrix on labelled `data`.

        `bit_depth` is the number of significant bits in 16-bit images.
        """
        return self._predict_labelled(data, bit_depth).evaluate()

    def mistakes(self, data: Data, bit_depth: int | None = None) -> list[Mistake]:
        """Return the misclassified items of labelled `data`, in descending order of confidence."""
        return self._predict_labelled(data, bit_depth).list_mistakes()

    def drift(self, data: Data, bit_depth: int | None = None) -> Drift:
        """Embed `data`, and test whether it differs from the target data on which the model was validated."""
        reference = self.get_reference()
        return detect_drift(self.read_and_embed(data, bit_depth), reference)

    def read_and_embed(self, data: Data, bit_depth: int | None) -> EmbeddedDataset:
        """Read `data` without its labels, and embed it. Unreadable items are logged and left out."""
        from acclimate.datasets.reading import read_dataset

        return self.embed_dataset(read_dataset(data, with_labels=False, bit_depth=bit_depth).log_notes())

    def embed_dataset(self, dataset: Dataset) -> EmbeddedDataset:
        """Return `dataset` with embeddings for the model: computed from its images, or its own after validation.

        16-bit images are scaled to 8 bits with the model's `window`, unless `dataset` has its own.
        """
        dataset = apply_window(dataset, self.window)
        return embed_for_model(dataset, self.encoder_spec, self.backbone_file, self.embedding_dim, "the model")

    def check_common_class(self, location: Path, class_names: Collection[str]) -> None:
        """Check that the model has at least one of `class_names`, the classes of the data set at `location`.

        Raises:
            NoCommonClassError: If it has none of them.
        """
        if set(class_names).isdisjoint(self.classes):
            raise NoCommonClassError(
                f"{location} and the model have no class in common: "
                f"the data has {min(class_names)!r}, and the model has {self.classes[0]!r}.",
                path=location,
            )

    def _predict_labelled(self, data: Data, bit_depth: int | None) -> LabelledPredictions:
        """Read and embed labelled `data`, and return the model's predictions with the true labels.

        Labels are matched to the model's class names, and unknown classes are appended to those. Unreadable items, and
        identical images with different labels, are logged and left out.
        """
        from acclimate.datasets.reading import read_labelled_dataset

        dataset = read_labelled_dataset(data, bit_depth).log_notes()
        labels = self._resolve_labels(dataset.get_labels())
        self.check_common_class(dataset.location, labels)
        classes = self.classes + sorted(set(labels).difference(self.classes))
        # Clear the notes that have been logged, so that `log_notes` below does not repeat them.
        dataset = replace(dataset, labels=list(labels), notes=(), unreadable={})
        (embedded,) = drop_conflicting_duplicates([self.embed_dataset(dataset)])
        embedded.dataset.log_notes()
        is_trained_on = None
        if self.get_training_digests is not None:
            training_digests = self.get_training_digests()
            is_trained_on = np.array([digest in training_digests for digest in embedded.digests])
        return LabelledPredictions(
            ids=embedded.dataset.ids,
            classes=classes,
            model_class_count=len(self.classes),
            true_labels=embedded.dataset.encode_labels(classes),
            predictions=self.model.decision_rule.predict(self.model.head, embedded.embeddings),
            is_trained_on=is_trained_on,
            task_type=self.model.head.task_type,
        )

    def _resolve_labels(self, labels: list[str]) -> list[str]:
        """Return `labels` with each spelling variant or former name of a class replaced by the class's current name.

        A label that matches no class is kept.
        """
        matches = match_names(set(labels), [*self.classes, *self.aliases])
        current_names = {
            label: match if match in self.classes else self.aliases.get(match, match)
            for label, match in matches.items()
        }
        return [current_names[label] for label in labels]
