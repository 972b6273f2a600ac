"""Two ridge heads: a supervised one on the source and the labels, and one that also trains on pseudo-labels."""

from typing import NamedTuple

import numpy as np

from acclimate.core.task import Task
from acclimate.learners.adaptive.alignment import Alignment
from acclimate.learners.adaptive.calibration import shrink_class_priors
from acclimate.learners.adaptive.ridge import RidgeStatistics, compute_balancing_factors
from acclimate.learners.adaptive.settings import AdaptiveSettings
from acclimate.numerics.arrays import Floats, Ints
from acclimate.numerics.ridge import compute_leave_one_out_scores, invert_regularised_gram

# In the self-trained head: the pool's total weight as a multiple of `Alignment.reference_weight`, and the factors on
# the source's and the labels' sample weights.
POOL_WEIGHT_FACTOR = 2.0
SOURCE_WEIGHT_FACTOR = 0.3
LABEL_WEIGHT_FACTOR = 0.7
# A pool with fewer items gets proportionally less weight.
FULL_WEIGHT_POOL_SIZE = 500


class RidgeHeads(NamedTuple):
    """The result of one self-training run.

    Attributes:
        self_trained: The (F + 1) x K coefficients of the head that trains on pseudo-labels.
        supervised: Those of the head that does not.
        pool_scores: The first head's leave-one-out scores for the items of the self-training pool.
    """

    self_trained: Floats
    supervised: Floats
    pool_scores: Floats


class SelfTrainer:
    """Self-training with soft pseudo-labels. Ridge regression has a closed form, so all iterations share one inverse.

    Args:
        task: Holds the labels.
        alignment: The task in the aligned feature space.
        settings: The ridge penalty and the number of iterations.
        rng: Chooses which labelled items are part of the self-training pool, if there are too many.
    """

    def __init__(self, task: Task, alignment: Alignment, settings: AdaptiveSettings, rng: np.random.Generator) -> None:
        """Build the self-training pool (the unlabelled items and a sample of the labelled ones) and its Gram matrix."""
        self._task = task
        self._alignment = alignment
        self._settings = settings
        self._labelled_features = alignment.pool_features[task.labelled]
        # The self-training pool has the items at these label indices first, and then the unlabelled items.
        self._pooled_label_indices = np.sort(rng.permutation(len(task.labelled))[: settings.max_labelled])
        unlabelled_features = np.delete(alignment.pool_features, task.labelled, axis=0)
        self._pool = np.concatenate([self._labelled_features[self._pooled_label_indices], unlabelled_features])
        pool_weight = POOL_WEIGHT_FACTOR * alignment.reference_weight
        self._item_weight = pool_weight / max(len(self._pool), FULL_WEIGHT_POOL_SIZE)
        self._pool_gram = self._item_weight * (self._pool.T @ self._pool)

    def fit_heads(self) -> RidgeHeads:
        """Fit the self-trained and the supervised ridge head with all of the task's labels, and return both."""
        return self._fit_with_labels(np.arange(len(self._task.labels)))

    def score_fold(self, validation_indices: Ints) -> Floats:
        """Train without the V labels at `validation_indices`, and return those items' 2 x V x K scores.

        The self-trained head's scores come first, and the supervised head's second.
        """
        heads = self._fit_with_labels(np.delete(np.arange(len(self._task.labels)), validation_indices))
        self_trained_scores = self._labelled_features @ heads.self_trained
        self_trained_scores[self._pooled_label_indices] = heads.pool_scores[: len(self._pooled_label_indices)]
        supervised_scores = self._labelled_features[validation_indices] @ heads.supervised
        return np.stack([self_trained_scores[validation_indices], supervised_scores])

    def _fit_with_labels(self, train_indices: Ints) -> RidgeHeads:
        """Fit a supervised ridge head, then self-train a second head from its predictions on the pool, and return both.

        Args:
            train_indices: The indices into `task.labels` of the labels to train on. The other labels are hidden.
        """
        task = self._task
        alignment = self._alignment
        pool = self._pool
        penalty = self._settings.ridge
        label_statistics = RidgeStatistics.from_samples(
            self._labelled_features[train_indices],
            task.labels[train_indices],
            task.class_count,
            alignment.label_weights[train_indices],
        )
        supervised = (alignment.source_statistics + label_statistics).fit_coefficients(penalty, alignment.balance_power)

        statistics = SOURCE_WEIGHT_FACTOR * alignment.source_statistics + LABEL_WEIGHT_FACTOR * label_statistics
        inverse = invert_regularised_gram(statistics.gram + self._pool_gram, penalty)
        leverages = self._item_weight * np.vecdot(pool @ inverse, pool)[:, None]
        known_rows = np.flatnonzero(np.isin(self._pooled_label_indices, train_indices))
        known_labels = task.labels[self._pooled_label_indices[known_rows]]
        known_targets = task.task_type.encode_labels(known_labels, task.class_count)
        logits: Floats = alignment.compute_logit_scale() * (pool @ supervised)
        for _ in range(self._settings.iterations):
            pseudo_labels = self._compute_pseudo_labels(logits, known_rows, known_targets)
            # Balancing has half its strength: the pool's imbalance is real, but must not reinforce itself.
            class_weights = statistics.class_weights + self._item_weight * pseudo_labels.sum(0)
            factors = compute_balancing_factors(class_weights, alignment.balance_power / 2)
            cross_products = statistics.cross_products + self._item_weight * (pool.T @ pseudo_labels)
            self_trained = inverse @ cross_products * factors
            # The scores are leave-one-out, so that no pseudo-label confirms itself.
            scores = compute_leave_one_out_scores(pool @ self_trained, pseudo_labels * factors, leverages)
            logits = 2 * alignment.compute_logit_scale() * scores
        return RidgeHeads(self_trained, supervised, scores)

    def _compute_pseudo_labels(self, logits: Floats, known_rows: Ints, known_targets: Floats) -> Floats:
        """Return N x K soft pseudo-labels for the pool's `logits`.

        The probabilities are rescaled to the estimated class priors (distribution alignment), squared and normalised.

        Args:
            logits: N x K, for the items of the self-training pool.
            known_rows: The rows of the items that have a true label.
            known_targets: The one-hot true labels, which replace the pseudo-labels of those rows.
        """
        probabilities = self._task.task_type.compute_probabilities(logits).astype(np.float32)
        probabilities[known_rows] = known_targets
        probabilities = np.maximum(probabilities, 1e-6)
        priors = shrink_class_priors(probabilities, self._alignment.source_priors, self._settings.share_noise)
        pseudo_labels = (probabilities * (priors / probabilities.mean(0)).astype(np.float32)) ** 2
        pseudo_labels /= pseudo_labels.sum(1, keepdims=True)
        pseudo_labels[known_rows] = known_targets
        return pseudo_labels
