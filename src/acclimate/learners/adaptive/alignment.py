"""A common feature space for source and target: partly whitened, centred for each domain, and L2-normalised.

F is the dimension of that space. A constant feature is appended for the ridge heads' intercept, so their coefficients
are (F + 1) x K.
"""

import math
from dataclasses import dataclass

import numpy as np

from acclimate.core.model import Linear
from acclimate.core.task import Task
from acclimate.learners.adaptive.calibration import shrink_class_priors
from acclimate.learners.adaptive.ridge import RidgeStatistics, sum_by_class
from acclimate.learners.adaptive.settings import AdaptiveSettings
from acclimate.numerics.arrays import Floats, Ints, iter_blocks, l2_normalise
from acclimate.numerics.ridge import compute_leave_one_out_scores, invert_regularised_gram
from acclimate.utils.sampling import limit_by_stride

MAX_FEATURE_DIM = 512
MAX_WHITENING_SAMPLE_SIZE = 10_000
MAX_SOURCE_PER_CLASS = 2000
# The value of the constant feature. The larger it is, the less the intercept is regularised.
INTERCEPT_FEATURE = 0.3
# The target labels of a class with little or no source are weighted up until the class has this total weight.
MIN_CLASS_WEIGHT = 10
# Ridge scores are scaled so that a source item's logit margin is the first value, plus the second times log(K - 1).
LOGIT_MARGIN = 5.0
LOGIT_MARGIN_PER_LOG_CLASS = 1.5
# Class balancing rises from none to full over this range of the labels' perplexity, as a fraction of its maximum.
BALANCING_EVENNESS_RANGE = (0.4, 0.7)
MIN_SCORE_MARGIN = 0.02


@dataclass(frozen=True)
class Alignment:
    """A task's pool features, source statistics and sample weights, in a feature space that both domains share.

    Attributes:
        bottleneck: Maps L2-normalised target embeddings to the F features, before those are normalised.
        pool_features: N x (F + 1).
        source_statistics: The ridge statistics of the source.
        reference_weight: The total sample weight of the source, or without one, of the labels. The pool's weight in
            self-training is relative to it.
        source_priors: The source's K class frequencies, or without one, the labels' smoothed frequencies.
        label_weights: The sample weight of each target label.
        score_margin: The mean leave-one-out margin of a source item's own class, in ridge scores.
        balance_power: The strength of class balancing, from 0 to 1.
        centred_predictions: The source head's N pool predictions if the whole difference of the domain means is
            removed.
    """

    bottleneck: Linear
    pool_features: Floats
    source_statistics: RidgeStatistics
    reference_weight: float
    source_priors: Floats
    label_weights: Floats
    score_margin: float
    balance_power: float
    centred_predictions: Ints

    def compute_logit_scale(self, logit_margin: float = LOGIT_MARGIN) -> float:
        """Return the factor that converts ridge scores to logits.

        With two classes, an average source item's true logit then exceeds the other by `logit_margin`. With more
        classes, the margin grows with the logarithm of their number.
        """
        return _compute_logit_scale(logit_margin, len(self.source_priors), self.score_margin)


def convert_coefficients_to_layer(coefficients: Floats) -> Linear:
    """Convert (F + 1) x K ridge `coefficients`, whose last row is for the constant feature, to a layer with a bias."""
    return Linear(coefficients[:-1].T.astype(np.float32), INTERCEPT_FEATURE * coefficients[-1].astype(np.float32))


def align_domains(task: Task, settings: AdaptiveSettings, rng: np.random.Generator) -> Alignment:
    """Map the source and the pool of `task` to a common feature space, and weight the source and the labels.

    Args:
        task: Each of its classes must have a source item or a label.
        settings: The whitening power, the weights and the ridge penalty.
        rng: Samples a large source, and seeds the reduction of a large embedding dimension.
    """
    if not len(task.source):
        return _align_without_source(task, settings, rng)
    class_count = task.class_count
    source_indices = _undersample_common_classes(task.source_labels, rng)
    source_labels = task.source_labels[source_indices]
    source = l2_normalise(task.source[source_indices].astype(np.float32, copy=False))
    pool = l2_normalise(task.pool.astype(np.float32, copy=False))
    projection = _fit_whitening([source, pool], settings.whitening_power, rng)
    source = source @ projection
    pool = pool @ projection
    source_mean = source.mean(0)
    pool_mean = pool.mean(0)
    class_sizes = np.bincount(task.source_labels, task.source_weights, class_count)
    source_priors = class_sizes / class_sizes.sum()

    source_statistics, score_margin = _fit_source(source - source_mean, source_labels, class_count, settings)
    logit_scale = _compute_logit_scale(LOGIT_MARGIN, class_count, score_margin)
    centred_scores = _build_features(pool - pool_mean) @ source_statistics.fit_coefficients(settings.ridge)
    centred_probabilities = task.task_type.compute_probabilities(logit_scale * centred_scores)
    error_rate = _estimate_error_rate(task, centred_probabilities)
    label_weights = _compute_label_weights(task, source_statistics.class_weights, error_rate, settings)
    balance_power = _compute_balance_power(task)

    # The domain means differ by the covariate shift, which must be removed, and by the class priors, which must stay.
    # A preliminary head, with half of the difference removed, estimates the pool's priors.
    features = _build_features(pool - (source_mean + pool_mean) / 2)
    label_statistics = RidgeStatistics.from_samples(features[task.labelled], task.labels, class_count, label_weights)
    coefficients = (source_statistics + label_statistics).fit_coefficients(settings.ridge, balance_power)
    probabilities = task.task_type.compute_probabilities(2 * logit_scale * (features @ coefficients))
    pool_priors = shrink_class_priors(probabilities, source_priors, settings.share_noise)
    centre = pool_mean - pool_priors @ _compute_class_means(source - source_mean, source_labels, class_count)
    return Alignment(
        bottleneck=Linear(projection.T, -centre.astype(np.float32)),
        pool_features=_build_features(pool - centre),
        source_statistics=source_statistics,
        reference_weight=float(source_statistics.class_weights.sum()),
        source_priors=source_priors,
        label_weights=label_weights,
        score_margin=score_margin,
        balance_power=balance_power,
        centred_predictions=task.task_type.decode_labels(centred_probabilities),
    )


def _align_without_source(task: Task, settings: AdaptiveSettings, rng: np.random.Generator) -> Alignment:
    """Return the `Alignment` of a task that has no source data.

    The pool is whitened and centred. The class priors, the reference weight and the score margin, which normally come
    from the source, are estimated from the target labels.
    """
    class_count = task.class_count
    pool = l2_normalise(task.pool.astype(np.float32, copy=False))
    projection = _fit_whitening([pool], settings.whitening_power, rng)
    pool = pool @ projection
    features = _build_features(pool - pool.mean(0))

    # The source is one zero vector for each class, so that a class keeps a weight when its only label is held out.
    zero_vectors = np.zeros((class_count, features.shape[1]), np.float32)
    unit_weights = np.ones(class_count, np.float32)
    source_statistics = RidgeStatistics.from_samples(zero_vectors, np.arange(class_count), class_count, unit_weights)

    label_counts = np.bincount(task.labels)
    label_weights = np.maximum(settings.label_weight, MIN_CLASS_WEIGHT / label_counts)[task.labels].astype(np.float32)
    label_statistics = RidgeStatistics.from_samples(features[task.labelled], task.labels, class_count, label_weights)
    balance_power = _compute_balance_power(task)
    scores = features @ label_statistics.fit_coefficients(settings.ridge, balance_power)
    score_margin = float(np.mean(scores.max(1) - scores.mean(1))) * class_count / (class_count - 1)
    return Alignment(
        bottleneck=Linear(projection.T, -pool.mean(0)),
        pool_features=features,
        source_statistics=source_statistics,
        reference_weight=float(label_statistics.class_weights.sum()),
        # Selected items are a biased sample of the pool, so their class frequencies are averaged with uniform ones.
        source_priors=(label_counts + label_counts.mean()) / (2 * label_counts.sum()),
        label_weights=label_weights,
        score_margin=max(MIN_SCORE_MARGIN, score_margin),
        balance_power=balance_power,
        centred_predictions=task.task_type.decode_labels(scores),
    )


def _fit_source(
    centred_source: Floats, labels: Ints, class_count: int, settings: AdaptiveSettings
) -> tuple[RidgeStatistics, float]:
    """Return the source's class-balanced ridge statistics, and its mean score margin.

    An item's margin is the leave-one-out ridge score of its true class, minus the mean score of the other classes. The
    margin shrinks as the number of classes grows, so the factor from scores to logits is derived from it.
    """
    features = _build_features(centred_source)
    # Every class has the same total weight, so that a rare one is still predicted.
    class_weight = max(settings.source_weight / class_count, settings.min_source_class_weight)
    sample_weights = (class_weight / np.bincount(labels)[labels]).astype(np.float32)
    statistics = RidgeStatistics.from_samples(features, labels, class_count, sample_weights)

    inverse = invert_regularised_gram(statistics.gram, settings.ridge)
    leverages = sample_weights * np.vecdot(features @ inverse, features)
    fitted_scores = np.vecdot(features, (inverse @ statistics.cross_products).T[labels])
    own_scores = compute_leave_one_out_scores(fitted_scores, np.ones(1), leverages)
    margin = float(class_count * np.average(own_scores, weights=sample_weights) - 1) / max(1, class_count - 1)
    return statistics, max(MIN_SCORE_MARGIN, margin)


def _compute_class_means(vectors: Floats, labels: Ints, class_count: int) -> Floats:
    """Return the mean of each class's `vectors`, or zeros for a class that has none."""
    counts = np.bincount(labels, minlength=class_count)
    return sum_by_class(vectors, labels, class_count) / np.maximum(counts, 1)[:, None]


def _compute_logit_scale(logit_margin: float, class_count: int, score_margin: float) -> float:
    """Return the factor that scales a ridge `score_margin` to `logit_margin`, plus a term in log(`class_count` - 1)."""
    return (logit_margin + LOGIT_MARGIN_PER_LOG_CLASS * math.log(max(1, class_count - 1))) / score_margin


def _compute_balance_power(task: Task) -> float:
    """Return the strength of class balancing: 1 if the labels are evenly spread or absent, down to 0 if very skewed.

    Selection favours the confused classes, which balancing corrects. But if nearly all labels are of a few classes,
    the pool is probably imbalanced too, and balancing would be wrong.
    """
    if not len(task.labels):
        return 1.0
    frequencies = np.unique(task.labels, return_counts=True)[1] / len(task.labels)
    entropy = -frequencies @ np.log(frequencies)
    max_perplexity = min(task.class_count, len(task.labels))
    evenness = np.expm1(entropy) / max(1, max_perplexity - 1)
    return float(np.interp(evenness, BALANCING_EVENNESS_RANGE, (0, 1)))


def _estimate_error_rate(task: Task, probabilities: Floats) -> float:
    """Estimate a model's error rate on the pool from its N x K `probabilities`.

    The estimate is one minus the mean confidence, plus any excess of confidence over accuracy on the labelled items.
    """
    labelled_probabilities = probabilities[task.labelled]
    is_correct = task.task_type.score_items(task.task_type.decode_labels(labelled_probabilities), task.labels)
    overconfidence = np.sum(labelled_probabilities.max(1) - is_correct) / max(1, len(task.labels))
    return float(1 - probabilities.max(1).mean() + np.maximum(overconfidence, 0))


def _compute_label_weights(
    task: Task, source_class_weights: Floats, error_rate: float, settings: AdaptiveSettings
) -> Floats:
    """Return each target label's sample weight in ridge regression.

    The base weight is `settings.label_weight`, lowered if the total would exceed a budget proportional to `error_rate`:
    selected items represent only the hard part of the pool, and more weight would bias the head. Labels of a class
    with little or no source are weighted up until the class has a total of `MIN_CLASS_WEIGHT`.

    Args:
        task: Holds the labels and the source.
        source_class_weights: The source's total sample weight for each class.
        error_rate: The source-trained head's estimated error rate on the pool.
        settings: Provides `label_weight` and `label_budget`.
    """
    source_weight = float(source_class_weights.sum())
    budget_per_label = settings.label_budget * error_rate * source_weight / max(1, len(task.labels))
    weight = min(settings.label_weight, max(budget_per_label, source_weight / len(task.source)))
    missing_class_weights = MIN_CLASS_WEIGHT - source_class_weights[task.labels]
    return np.maximum(weight, missing_class_weights / np.bincount(task.labels)[task.labels]).astype(np.float32)


def _undersample_common_classes(labels: Ints, rng: np.random.Generator) -> Ints:
    """Return all indices of each small class, and about `MAX_SOURCE_PER_CLASS` random ones of each larger class."""
    return np.flatnonzero(rng.random(len(labels)) * np.bincount(labels)[labels] < MAX_SOURCE_PER_CLASS)


def _fit_whitening(domains: list[Floats], power: float, rng: np.random.Generator) -> Floats:
    """Return a D x F matrix that projects embeddings to their principal axes and partly whitens them.

    Args:
        domains: Each domain's embeddings, with D columns. Each domain is centred on its own mean.
        power: Each axis is divided by its smoothed variance to this power. 0.5 whitens fully.
        rng: Seeds the reduction to F = `MAX_FEATURE_DIM` axes, if D is larger.
    """
    samples = [limit_by_stride(domain, MAX_WHITENING_SAMPLE_SIZE) - domain.mean(0) for domain in domains]
    centred = np.concatenate(samples)
    basis = np.eye(centred.shape[1], dtype=np.float32)
    if centred.shape[1] > MAX_FEATURE_DIM:
        from sklearn.utils.extmath import randomized_range_finder

        # The first stage of a randomised SVD (Halko et al., 2011). A full decomposition would dominate a round's time.
        basis = randomized_range_finder(
            centred.T,
            size=MAX_FEATURE_DIM,
            n_iter=1,
            power_iteration_normalizer="none",
            random_state=int(rng.integers(2**32)),
        )
        centred = centred @ basis
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    smoothed_variances = np.maximum(variances, 0) + max(variances.mean(), 1e-12)
    return basis @ axes * smoothed_variances**-power


def _build_features(centred: Floats) -> Floats:
    """Return the N x F `centred` vectors L2-normalised, with a constant column appended for the ridge intercept."""
    features = np.full((len(centred), centred.shape[1] + 1), INTERCEPT_FEATURE, np.float32)
    for block in iter_blocks(*centred.shape):
        features[block, :-1] = l2_normalise(centred[block])
    return features
