"""Distil a project's model into a faster, smaller one, and measure the accuracy that this costs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acclimate import learners
from acclimate.core.decision_rules import DecisionRule, ThresholdRule
from acclimate.core.model import Model
from acclimate.core.seeds import DISTILLATION_STREAM
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.loading import save_encoder
from acclimate.encoders.variants import compute_small_shape, create_small_encoder
from acclimate.errors.evaluation import NoEstimateError
from acclimate.errors.finetune import NoBackboneInputError, TooFewImagesError
from acclimate.errors.project import ConcurrentChangeError
from acclimate.finetune.settings import TuningSettings
from acclimate.finetune.tune import fine_tune
from acclimate.images.types import ImageFile
from acclimate.inference.model import InferenceModel
from acclimate.learners.distillation import distil_head
from acclimate.metrics.drift import DriftReference
from acclimate.metrics.intervals import Interval
from acclimate.numerics.arrays import Floats, Ints
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.project.evaluation.project_model import sample_reference_indices
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.pool import disk
from acclimate.project.training.image_task import ImageTask, load_image_task
from acclimate.project.training.state import ProjectState, load_grouped_task
from acclimate.storage import items
from acclimate.storage.feature_store import BACKBONE_FILE, FeatureStore

MIN_IMAGE_COUNT = 30
MAX_TRAIN_COUNT = 4000
# This fraction of the usable images, up to the maximum, is held out to represent new images.
VALIDATION_FRACTION = 0.15
MAX_VALIDATION_COUNT = 1000


@dataclass(frozen=True)
class SmallModelReport:
    """How a small model compares with the full one.

    Attributes:
        input_size: The size of its input images, such as "56 x 56".
        train_count: The number of pool images that it was distilled on.
        validation_count: The number of other pool images on which the two models were compared.
        disagreement: The fraction of those on which they predict different classes.
        audit_count: The number of annotated audit items. It is 0 without a valid audit.
        accuracy_difference: Its accuracy minus the full model's on the audit, or None without one.
        recall: Its recall of the positive class on the audit, or None if the audit has no such item.
        full_recall: The full model's recall on the same items.
    """

    input_size: str
    train_count: int
    validation_count: int
    disagreement: float
    audit_count: int = 0
    accuracy_difference: Interval | None = None
    recall: Interval | None = None
    full_recall: Interval | None = None


def build_small_model(
    state: ProjectState, full_classifier: DatasetClassifier, minutes: float, work_directory: Path
) -> tuple[DatasetClassifier, SmallModelReport]:
    """Distil the project's model into one with a smaller input and int8 weights, and return it and a comparison report.

    Args:
        state: The project, which is not changed.
        full_classifier: The project's model.
        minutes: The time budget for fine-tuning the network at the smaller input size, if that is needed.
        work_directory: An empty directory. It holds the small model's backbone file, so it must outlive the model.

    Raises:
        NoBackboneInputError: If the project has no backbone or no target images.
        TooFewImagesError: If the pool has too few images outside the audit.
        ConcurrentChangeError: If image files change during the call.
    """
    files = _read_pool_files(state)
    full_model = full_classifier.model
    sample = _load_audit(state)
    audit_indices = sample.indices[sample.is_audited & sample.is_annotated] if sample else np.zeros(0, np.int64)
    image_task = load_image_task(state)
    train_indices, validation_indices = _split_pool(image_task)

    encoder, teacher_logits = _tune_at_small_size(image_task, train_indices, full_model.head, minutes, work_directory)
    encoder = create_small_encoder(encoder)
    store = FeatureStore(work_directory, save_encoder(encoder, work_directory / BACKBONE_FILE))
    unseen_indices = np.append(validation_indices, audit_indices)
    embeddings = _embed_pool_items(state, store, files, np.append(train_indices, unseen_indices))

    def get_embeddings(indices: Ints) -> Floats:
        """Return the small encoder's N x D embeddings of the pool items at `indices`, which are already computed."""
        return np.array([embeddings[index] for index in indices.tolist()])

    head = distil_head(get_embeddings(train_indices), teacher_logits)
    rule = _transfer_decision_rule(full_model, state.task.pool[unseen_indices], head, get_embeddings(unseen_indices))
    small_labels = rule.predict(head, get_embeddings(validation_indices)).labels
    full_labels = full_model.decision_rule.predict(full_model.head, state.task.pool[validation_indices]).labels
    report = SmallModelReport(
        input_size=encoder.preprocessing.size_description,
        train_count=len(train_indices),
        validation_count=len(validation_indices),
        disagreement=float(np.mean(small_labels != full_labels)),
    )
    if sample and len(audit_indices):
        audit_labels = rule.predict(head, get_embeddings(audit_indices)).labels
        report = _add_audit_results(report, sample, audit_indices, audit_labels)

    def fit_reference() -> DriftReference:
        """Fit and return the small model's drift detection reference, on images that it was not trained on.

        If the full model's backbone was fine-tuned on the pool, only the audit's images qualify.
        """
        # A reference of training images would make all other images look like drift.
        was_tuned_on_pool = full_model.encoder_spec and full_model.encoder_spec.has_tuned_block
        candidate_indices = audit_indices if was_tuned_on_pool else np.unique(unseen_indices)
        indices, rng = sample_reference_indices(state, candidate_indices)
        return DriftReference.fit(get_embeddings(indices), rng)

    model = replace(
        full_model, head=head, encoder_spec=store.encoder_spec, backbone_file=store.backbone_file, decision_rule=rule
    )
    return DatasetClassifier.from_model(model, fit_reference), report


def _read_pool_files(state: ProjectState) -> list[ImageFile | None]:
    """Return the image file of each pool item, or None for an item that has none.

    Raises:
        NoBackboneInputError: The project has no backbone or no target images.
    """
    directory = state.database.directory
    disk.check_roots_exist(state.database, "target")
    with state.database.read_transaction() as db:
        files = items.read_image_files(db, directory, "target")
    if not state.feature_store.encoder_spec or not any(files):
        raise NoBackboneInputError(
            f"{directory} was created from embeddings, and a small model is trained on images.", path=directory
        )
    return files


def _load_audit(state: ProjectState) -> EvaluationSample | None:
    """Return the project's evaluation sample with its audit, or None if the audit is missing or gives no estimate."""
    try:
        return EvaluationSample.load_audited(state)
    except NoEstimateError:
        return None


def _split_pool(image_task: ImageTask) -> tuple[Ints, Ints]:
    """Split the pool outside the audit at random, and return sorted pool indices for distillation and for validation.

    Raises:
        TooFewImagesError: Fewer than `MIN_IMAGE_COUNT` images are usable.
    """
    state = image_task.state
    task = image_task.task
    unlabelled_indices = image_task.pool_indices[task.unlabelled()]
    groups = load_grouped_task(state).get_pool_groups()
    audit_groups = groups[list(state.labels.reserved_indices)]
    independent_indices = unlabelled_indices[np.isin(groups[unlabelled_indices], audit_groups, invert=True)]
    # Unlabelled items in the audit's groups are excluded too, if that leaves at least a third.
    if 3 * len(independent_indices) >= len(unlabelled_indices):
        unlabelled_indices = independent_indices
    rng = np.random.default_rng([state.seed, DISTILLATION_STREAM])
    # The labelled items come last, so they are used for validation only if there are no others.
    indices = np.append(rng.permutation(unlabelled_indices), image_task.pool_indices[task.labelled])
    if len(indices) < MIN_IMAGE_COUNT:
        raise TooFewImagesError(
            f"A small model requires {MIN_IMAGE_COUNT} images outside the audit, and the pool has {len(indices)}.",
            path=state.database.directory,
            image_count=len(indices),
            required_count=MIN_IMAGE_COUNT,
        )
    validation_count = min(int(VALIDATION_FRACTION * len(indices)), MAX_VALIDATION_COUNT)
    max_train_count = max(MAX_TRAIN_COUNT, len(task.labelled))
    return np.sort(indices[validation_count:][-max_train_count:]), np.sort(indices[:validation_count])


def _tune_at_small_size(
    image_task: ImageTask, train_indices: Ints, full_head: Model, minutes: float, work_directory: Path
) -> tuple[Encoder, Floats]:
    """Fine-tune the project's encoder for `minutes` at the small model's input size, on the source and `train_indices`.

    Returns:
        The tuned encoder, and the N x C teacher logits for `train_indices`, from a head trained on its embeddings. If
        the project's encoder already works at that size, nothing is trained, and the result is that encoder and the
        logits of `full_head`.
    """
    state = image_task.state
    encoder = state.feature_store.load_encoder()
    task_indices = image_task.pool_indices.searchsorted(train_indices)
    task = image_task.task.subset_pool(task_indices)
    small_shape = compute_small_shape(encoder)
    if small_shape == (encoder.config.tuned_shape or encoder.preprocessing.shape[:2]):
        return encoder, full_head.logits(task.pool)
    source_count = len(task.source)
    files = image_task.files[:source_count] + [image_task.files[source_count + index] for index in task_indices]
    settings = TuningSettings(size=max(small_shape), always_accept=True)
    result = fine_tune(encoder, task, files, 60 * minutes, settings, state.seed, work_directory / "tuning.safetensors")
    teacher = learners.train_model(result.task, "default", state.seed)
    return result.encoder, teacher.logits(result.task.pool)


def _embed_pool_items(
    state: ProjectState, store: FeatureStore, files: list[ImageFile | None], indices: Ints
) -> dict[int, Floats]:
    """Embed the pool items at `indices` with the encoder of `store`, and return a mapping from pool index to embedding.

    Raises:
        ConcurrentChangeError: An item could not be embedded, because its image is missing or has changed.
    """
    selected_files = {index: files[index] for index in indices.tolist()}
    embeddings = store.embed_items({index: file for index, file in selected_files.items() if file})
    if missing_count := len(selected_files) - len(embeddings):
        raise ConcurrentChangeError(
            f"{missing_count:,} images of the pool changed during the export. Try again.", path=state.database.directory
        )
    return embeddings


def _transfer_decision_rule(
    full_model: InferenceModel, full_embeddings: Floats, small_head: Model, small_embeddings: Floats
) -> DecisionRule:
    """Return a rule with which `small_head` predicts the positive class as often as `full_model`, on the same items.

    `full_embeddings` and `small_embeddings` are the two encoders' embeddings of those items. A rule without a threshold
    (argmax) is returned unchanged.
    """
    rule = full_model.decision_rule
    if not isinstance(rule, ThresholdRule):
        return rule
    positive_fraction = np.mean(rule.predict(full_model.head, full_embeddings).labels == rule.positive_class)
    log_odds = rule.compute_scores(small_head, small_embeddings).log_odds
    return replace(rule, threshold=float(np.quantile(log_odds, 1 - positive_fraction)))


def _add_audit_results(
    report: SmallModelReport, sample: EvaluationSample, audit_indices: Ints, small_labels: Ints
) -> SmallModelReport:
    """Return `report` with both models' accuracy difference on the audit, and their recall of any positive class.

    The other items of `sample` are ignored, because the small model has trained on them.

    Args:
        report: The report without audit results.
        sample: The evaluation items, with their true labels and the full model's predictions.
        audit_indices: The pool indices of the annotated audit items.
        small_labels: The small model's predicted class index for each of `audit_indices`.
    """
    labels = np.full(len(sample.indices), -1)
    labels[sample.indices.searchsorted(audit_indices)] = small_labels
    is_compared = labels >= 0
    small_scores = np.where(is_compared, sample.score_predictions(labels), np.nan)
    full_scores = np.where(is_compared, sample.score_predictions(), np.nan)
    accuracy_difference = sample.survey.estimate_accuracy_gain(small_scores, full_scores)
    report = replace(report, audit_count=len(audit_indices), accuracy_difference=accuracy_difference)
    if not isinstance(sample.decision_rule, ThresholdRule):
        return report
    is_positive = is_compared & (sample.true_labels == sample.decision_rule.positive_class)
    return replace(
        report,
        recall=sample.survey.estimate_proportion(small_scores, is_positive),
        full_recall=sample.survey.estimate_proportion(full_scores, is_positive),
    )
