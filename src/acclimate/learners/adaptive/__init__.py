"""The default learner: it aligns the domains, self-trains on the pool, and weights its heads by cross-validation."""

from dataclasses import replace

import numpy as np

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Linear, Model
from acclimate.core.splits import cross_validate
from acclimate.core.task import Task
from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.learners.adaptive.alignment import Alignment, align_domains, convert_coefficients_to_layer
from acclimate.learners.adaptive.blend import blend_models, estimate_tuned_weight, split_by_network
from acclimate.learners.adaptive.calibration import estimate_log_class_priors, fit_head_weights, fit_scale_to_confidence
from acclimate.learners.adaptive.self_training import SelfTrainer
from acclimate.learners.adaptive.settings import AdaptiveSettings
from acclimate.numerics.arrays import Floats, Ints
from acclimate.numerics.mcnemar import McNemarCounts

# Embeddings of a lower dimension lose too much information when they are L2-normalised.
MIN_EMBEDDING_DIM = 8
# With fewer validation labels, the model has no expected accuracy.
MIN_VALIDATION_LABELS = 10
# With this many labels, the settings for no labels and those for many labels have equal weight.
HALF_RELIANCE_LABEL_COUNT = 10
# With many labels, the prior scale of the heads gives a source item this logit margin.
PRIOR_LOGIT_MARGIN = 7.0
# With no labels, nothing validates the self-trained head, and its weight is multiplied by this factor.
UNVALIDATED_WEIGHT_FACTOR = 0.3
# The accuracy where all heads agree. It is below 1, because heads on the same embeddings share some errors.
ACCURACY_ON_AGREEMENT = 0.96
# The self-trained head's weight rises over this range of pool items per class. Below it, an item's neighbours are of
# other classes.
ITEMS_PER_CLASS_RANGE = (3, 10)
# It also rises over this range of the heads' disagreement rate. Below it the shift is small, and self-training only
# adds errors.
DISAGREEMENT_RANGE = (0.02, 0.06)
# The bias of a class with no example, relative to the lowest bias of the others.
UNSEEN_CLASS_BIAS = -50.0
# Self-training makes many passes over an items x classes array. Above 1,000 classes, this limits the number of items.
MAX_SCORE_COUNT = 10_000_000
# The out-of-fold prediction of a label that cross-validation did not reach.
NOT_VALIDATED = -1


@declare_task_types(MULTICLASS)
class AdaptiveLearner(AdaptiveSettings):
    """The default learner. Its settings are keyword arguments, as in `AdaptiveLearner(whitening_power=0)`."""

    def __call__(self, task: Task, rng: np.random.Generator) -> Model:
        """Train a model on `task`. A class with no source item and no label is never predicted."""
        seen_classes = np.union1d(task.source_labels, task.labels)
        seen_task = replace(
            task,
            source_labels=seen_classes.searchsorted(task.source_labels),
            labels=seen_classes.searchsorted(task.labels),
            class_count=len(seen_classes),
        )
        model = _train_on_seen_classes(seen_task, self, rng)

        def add_unseen_classes(head: Linear) -> Linear:
            """Expand `head` to all classes. A class with no training item gets zero weights and a very low bias."""
            weight = np.zeros((task.class_count, head.weight.shape[1]), np.float32)
            weight[seen_classes] = head.weight
            bias = np.full(task.class_count, head.bias.min() + UNSEEN_CLASS_BIAS, np.float32)
            bias[seen_classes] = head.bias
            return Linear(weight, bias)

        supervised_head = add_unseen_classes(model.supervised_head) if model.supervised_head else None
        return replace(model, head=add_unseen_classes(model.head), supervised_head=supervised_head)


DEFAULT_LEARNER = AdaptiveLearner()


def _train_on_seen_classes(task: Task, settings: AdaptiveSettings, rng: np.random.Generator) -> Model:
    """Return a model for `task`, in which every class must have a source item or a label.

    The model is self-trained on a sample of the pool. A task with fine-tuned embeddings (`frozen_width` is set) gets
    a blend of two such models. Calibrated logistic regression is used instead if the embedding dimension or the pool is
    too small, or if a single self-trained model has a low expected accuracy.
    """
    task = task.subsample_pool(min(settings.max_unlabelled, MAX_SCORE_COUNT // task.class_count), rng)
    if task.embedding_dim >= MIN_EMBEDDING_DIM and len(task.pool) > 1:
        if task.frozen_width:
            return _train_on_both_networks(task, settings, rng)
        model, _ = _train_with_self_training(task, settings, rng)
        if not model.has_low_expected_accuracy:
            return model
    return _train_calibrated_linear(task, rng)


def _train_on_both_networks(task: Task, settings: AdaptiveSettings, rng: np.random.Generator) -> Model:
    """Train one model on the frozen embedding columns and one on the fine-tuned columns, and return their blend.

    The model with more correct out-of-fold predictions gains weight in the blend.

    A single head would give too much weight to the fine-tuned columns, which have been fitted to the labels.
    """
    frozen_task, tuned_task = split_by_network(task)
    frozen_model, frozen_predictions = _train_with_self_training(frozen_task, settings, rng)
    tuned_model, tuned_predictions = _train_with_self_training(tuned_task, settings, rng)
    is_validated = (frozen_predictions != NOT_VALIDATED) & (tuned_predictions != NOT_VALIDATED)
    counts = McNemarCounts.from_predictions(
        frozen_predictions[is_validated], tuned_predictions[is_validated], task.labels[is_validated]
    )
    weight = estimate_tuned_weight(counts, settings.tuned_share)
    model = blend_models([frozen_model, tuned_model], [frozen_task.pool, tuned_task.pool], [1 - weight, weight])
    return _add_expected_accuracy(model, task)


def _train_with_self_training(task: Task, settings: AdaptiveSettings, rng: np.random.Generator) -> tuple[Model, Ints]:
    """Align the domains, train a ridge head with pseudo-labels and one without, and combine them by cross-validation.

    Returns:
        The combined model, and the out-of-fold predicted class for each of `task.labels`. A label that
        cross-validation did not score has `NOT_VALIDATED`.
    """
    alignment = align_domains(task, settings, rng)
    if len(task.pool) <= ITEMS_PER_CLASS_RANGE[0] * task.class_count:  # The self-trained head gets almost no weight.
        settings = replace(settings, iterations=1)
    trainer = SelfTrainer(task, alignment, settings, rng)
    heads = trainer.fit_heads()
    self_trained_scores = alignment.pool_features @ heads.self_trained
    supervised_scores = alignment.pool_features @ heads.supervised
    prior_weights = _compute_prior_head_weights(task, alignment, self_trained_scores, supervised_scores, settings)

    fold_scores, label_indices = cross_validate(task, trainer.score_fold, rng)
    head_weights = fit_head_weights(fold_scores, task.labels[label_indices], prior_weights)
    out_of_fold_predictions = np.full(len(task.labels), NOT_VALIDATED)
    if len(label_indices):
        fold_logits = np.tensordot(head_weights, fold_scores, 1)
        out_of_fold_predictions[label_indices] = task.task_type.decode_labels(fold_logits)

    self_trained_weight, supervised_weight = head_weights
    head = convert_coefficients_to_layer(
        self_trained_weight * heads.self_trained + supervised_weight * heads.supervised
    )
    # Balancing removed the class priors from the scores. They return as a bias, which cannot suppress a class entirely.
    logits = self_trained_weight * self_trained_scores + supervised_weight * supervised_scores
    log_priors = estimate_log_class_priors(logits, task.labelled, task.labels)
    bias = head.bias + _compute_label_reliance(task) * alignment.balance_power * log_priors
    model = Model(
        head=Linear(head.weight, bias.astype(np.float32)),
        bottleneck=alignment.bottleneck,
        unit_length=True,
        supervised_head=convert_coefficients_to_layer(alignment.compute_logit_scale() * heads.supervised),
    )
    return _add_expected_accuracy(model, task), out_of_fold_predictions


def _compute_prior_head_weights(
    task: Task, alignment: Alignment, self_trained_scores: Floats, supervised_scores: Floats, settings: AdaptiveSettings
) -> tuple[float, float]:
    """Return the prior (self-trained, supervised) head weights, from the two heads' N x K scores on the pool.

    The self-trained head's fraction grows with the heads' disagreement, the label count and the pool items per class.
    The sum of the weights is the factor from ridge scores to logits. Cross-validation refines both weights later.
    """
    reliance = _compute_label_reliance(task)
    supervised_predictions = task.task_type.decode_labels(supervised_scores)
    is_agreed = task.task_type.decode_labels(self_trained_scores) == supervised_predictions
    self_trained_fraction = np.interp(1 - is_agreed.mean(), DISAGREEMENT_RANGE, settings.self_trained_parts)
    self_trained_fraction *= np.interp(reliance, (0, 1), (UNVALIDATED_WEIGHT_FACTOR, 1))
    self_trained_fraction *= np.interp(len(task.pool) / task.class_count, ITEMS_PER_CLASS_RANGE, (0.01, 1))

    # Without labels, the fraction of the items on which three different heads agree is the best estimate of accuracy.
    agreement_rate = np.mean(is_agreed & (supervised_predictions == alignment.centred_predictions))
    scores = self_trained_fraction * self_trained_scores + (1 - self_trained_fraction) * supervised_scores
    margin_scale = alignment.compute_logit_scale(PRIOR_LOGIT_MARGIN)
    agreement_scale = fit_scale_to_confidence(scores, agreement_rate * ACCURACY_ON_AGREEMENT, 2 * margin_scale)
    scale = reliance * margin_scale + (1 - reliance) * agreement_scale
    return scale * self_trained_fraction, scale * (1 - self_trained_fraction)


def _compute_label_reliance(task: Task) -> float:
    """Return a weight from 0 to 1 that grows with the task's label count, and is 0.5 at `HALF_RELIANCE_LABEL_COUNT`."""
    return len(task.labels) / (len(task.labels) + HALF_RELIANCE_LABEL_COUNT)


def _train_calibrated_linear(task: Task, rng: np.random.Generator) -> Model:
    """Train logistic regression on `task`, and return the model with its temperature fitted by cross-validation."""
    from acclimate.learners.heads import train_linear

    def score_fold(validation_indices: Ints) -> Floats:
        """Train without the V labels at `validation_indices`, and return those items' logits as 1 x V x K."""
        fold_model = train_linear(task.drop_labels(validation_indices), rng)
        return fold_model.logits(task.pool[task.labelled[validation_indices]])[None]

    head = train_linear(task, rng).head
    fold_scores, label_indices = cross_validate(task, score_fold, rng)
    (scale,) = fit_head_weights(fold_scores, task.labels[label_indices], [1.0])
    return _add_expected_accuracy(Model(Linear(scale * head.weight, scale * head.bias)), task)


def _add_expected_accuracy(model: Model, task: Task) -> Model:
    """Return `model` with `expected_accuracy` set to its mean confidence on the pool.

    With fewer than `MIN_VALIDATION_LABELS` validation labels, the confidence is unreliable and `model` is unchanged.
    """
    if len(task.get_validation_indices()) < MIN_VALIDATION_LABELS:
        return model
    return replace(model, expected_accuracy=float(ARGMAX.predict(model, task.pool).confidences.mean()))
