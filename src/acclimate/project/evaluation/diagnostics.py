"""Diagnostics of a model and its data for the report: confused classes, label errors, novel clusters, domain shift."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.metrics.cross_validation import OutOfFoldScores
from acclimate.numerics.arrays import Floats, Ints, find_top_k, iter_blocks, l2_normalise
from acclimate.numerics.ridge import fit_ridge

MAX_SAMPLE_SIZE = 5000
# The domain classifier needs this many items of each domain for training, and as many for testing.
MIN_SPLIT_SIZE = 10
# A label is suspect if its out-of-fold probability is below the first, and its class's median is above the second.
MAX_SUSPECT_PROBABILITY = 0.02
MIN_CLASS_MEDIAN_PROBABILITY = 0.5
# An item is an outlier if its similarity to labelled data is this many standard deviations below the pool's median.
OUTLIER_DEVIATIONS = 2.0
MIN_CLUSTER_SIZE = 4
MIN_CLUSTER_COSINE = 0.45


@dataclass(frozen=True)
class SuspectLabel:
    """A training label that a model trained without it contradicts.

    Attributes:
        index: The item's index in the pool.
        label: The class index of its label.
        prediction: The class index that the model predicts.
    """

    index: int
    label: int
    prediction: int


def find_confused_pairs(model: Model, embeddings: Floats) -> list[tuple[int, int]]:
    """Return the pairs of class indices that `model` expects to confuse on at least one item, the worst first.

    The expected count of a pair is the sum of the second-highest probability over the items whose top two it is.

    Args:
        model: The classifier.
        embeddings: N x D.
    """

    def find_top_two(logits: Floats) -> Floats:
        """Return N x 3: the two likeliest classes in rising order, and the lower of their probabilities."""
        top_classes = np.argpartition(logits, -2)[:, -2:]
        top_probabilities = np.take_along_axis(model.task_type.compute_probabilities(logits), top_classes, 1)
        return np.column_stack([np.sort(top_classes), top_probabilities.min(1)])

    expected_counts: dict[tuple[int, int], float] = defaultdict(float)
    for first_class, second_class, probability in model.map_logits(find_top_two, embeddings).tolist():
        expected_counts[int(first_class), int(second_class)] += probability
    pairs = [pair for pair, count in expected_counts.items() if round(count)]
    return sorted(pairs, key=lambda pair: -expected_counts[pair])


def compute_domain_accuracy(source: Floats, pool: Floats, rng: np.random.Generator) -> float | None:
    """Return the held-out accuracy of a ridge classifier that separates source items from target items.

    Args:
        source: S x D embeddings.
        pool: N x D embeddings.
        rng: Samples the items and splits them.

    Returns:
        A fraction, where 0.5 means no detectable shift. None if either domain has too few items.
    """
    split_size = min(len(source), len(pool), MAX_SAMPLE_SIZE // 2) // 2
    if split_size < MIN_SPLIT_SIZE:
        return None
    # Sorted indices read a memory-mapped array in order, so each sample is shuffled again afterwards.
    samples = [domain[np.sort(rng.permutation(len(domain))[: 2 * split_size])] for domain in (source, pool)]
    shuffled = [rng.permutation(l2_normalise(sample)) for sample in samples]
    train_features = np.concatenate([sample[:split_size] for sample in shuffled], dtype=np.float32)
    test_features = np.concatenate([sample[split_size:] for sample in shuffled], dtype=np.float32)
    domain_signs = np.repeat([-1, 1], split_size)

    mean = train_features.mean(0)
    centred = train_features - mean
    penalty = float(np.square(centred).sum()) / centred.shape[1] + 1e-9
    coefficients = fit_ridge(centred, domain_signs, penalty)
    return float(np.mean(((test_features - mean) @ coefficients > 0) == (domain_signs > 0)))


def find_suspect_labels(task: Task, out_of_fold: OutOfFoldScores) -> list[SuspectLabel]:
    """Return the training labels that are likely to be wrong, the least probable first.

    A model doubts every label of a class that it has not learnt, as is usual for a rare one. So a label must also be
    much less probable than the others of its class, as in confident learning (Northcutt et al., 2021).
    """
    probabilities = out_of_fold.label_probabilities
    predictions = ARGMAX.decide_labels(out_of_fold.scores[task.labelled])
    doubted_indices = np.flatnonzero((probabilities < MAX_SUSPECT_PROBABILITY) & (predictions.confidences > 0.5))
    suspects = []
    for label_index in doubted_indices[np.argsort(probabilities[doubted_indices])]:
        label = int(task.labels[label_index])
        is_other_of_class = task.labels == label
        is_other_of_class[label_index] = False
        if is_other_of_class.any() and np.median(probabilities[is_other_of_class]) > MIN_CLASS_MEDIAN_PROBABILITY:
            suspects.append(SuspectLabel(int(task.labelled[label_index]), label, int(predictions.labels[label_index])))
    return suspects


def find_novel_clusters(
    task: Task, candidate_indices: Ints, rejected_indices: Ints, rng: np.random.Generator
) -> list[Ints]:
    """Return clusters of pool items that resemble each other and no labelled data, the largest first.

    Args:
        task: The embeddings and the labels.
        candidate_indices: The pool items to sample from.
        rejected_indices: Pool items that were annotated as belonging to no class. They always count as outliers.
        rng: Samples the candidates and the labelled data.

    Returns:
        The pool indices of each cluster, the most central first.
    """
    sample_indices = np.union1d(rng.permutation(candidate_indices)[:MAX_SAMPLE_SIZE], rejected_indices)
    source_indices = np.sort(rng.permutation(len(task.source))[:MAX_SAMPLE_SIZE])
    labelled_indices = rng.permutation(task.labelled)[:MAX_SAMPLE_SIZE]
    if len(sample_indices) < 2 * MIN_CLUSTER_SIZE:
        return []

    # Each domain is centred on its own mean, so that the domain shift does not make every item an outlier.
    sample = l2_normalise(task.pool[sample_indices])
    target_mean = sample.mean(0)
    sample = l2_normalise(sample - target_mean)
    source = l2_normalise(task.source[source_indices])
    if len(source):
        source = source - source.mean(0)
    references = l2_normalise(np.concatenate([source, l2_normalise(task.pool[labelled_indices]) - target_mean]))

    blocks = iter_blocks(len(sample), len(references))
    similarities = np.concatenate([(sample[block] @ references.T).max(1) for block in blocks])
    median = np.median(similarities)
    deviation = np.quantile(similarities, 0.84) - median  # From the upper side, which outliers do not affect.
    is_outlier = np.isin(sample_indices, rejected_indices) | (similarities < median - OUTLIER_DEVIATIONS * deviation)
    clusters = _cluster_outliers(sample[is_outlier], similarities[is_outlier])
    return [sample_indices[is_outlier][members] for members in clusters]


def _cluster_outliers(outliers: Floats, reference_similarities: Floats) -> list[Ints]:
    """Greedily cluster the N x D unit vectors `outliers`, and return each cluster's row indices, most central first.

    A member's cosine similarity to the cluster's centre must exceed both `MIN_CLUSTER_COSINE` and its value in
    `reference_similarities`, its highest similarity to labelled data. A cluster has at least `MIN_CLUSTER_SIZE`
    members.
    """
    cosines = outliers @ outliers.T
    is_neighbour = (cosines > MIN_CLUSTER_COSINE) & (cosines > reference_similarities)
    clusters: list[Ints] = []
    while len(outliers):
        neighbour_counts = is_neighbour.sum(1)
        centre = neighbour_counts.argmax()
        if neighbour_counts[centre] < MIN_CLUSTER_SIZE:
            break
        members = find_top_k(np.where(is_neighbour[centre], cosines[centre], -math.inf), neighbour_counts[centre])
        clusters.append(members)
        is_neighbour[:, members] = False
        is_neighbour[members] = False
    return clusters
