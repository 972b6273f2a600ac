"""The default strategy: uncertainty-weighted coverage as in UHerding, with SDM's margin as the uncertainty.

Similarity is measured on *unit features*: the model's features, centred on the pool's mean and L2-normalised. *Known*
items are those that are labelled, skipped or already selected.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from acclimate.core.decision_rules import ThresholdRule
from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints, find_top_k, iter_blocks, l2_normalise
from acclimate.numerics.distances import compute_rbf_kernel
from acclimate.strategies.candidates import Candidates
from acclimate.utils.sampling import limit_by_stride

# Items whose unit features have at least this cosine are near-duplicates, such as consecutive video frames.
DUPLICATE_COSINE = 0.97
DUPLICATE_BLOCK_SIZE = 300
# The greedy search chooses among this many of the most uncertain items for each item to select, or the minimum.
CONTENDERS_PER_SELECTION = 20
MIN_CONTENDERS = 300
SHORTLIST_PER_SELECTION = 10
# The search for a shortlist without duplicates scans at most this multiple of the shortlist's size.
MAX_SCAN_FACTOR = 20
# The maximum number of known items of one kind that a partition is compared with.
MAX_KNOWN_ITEMS = 2000
# A random sample of the larger of these two sizes holds as many uncertain items as a batch can use.
MAX_SCORED_ITEMS = 100_000
SCORED_ITEMS_PER_SELECTION = 200

# Maps pool indices to their unit features.
type FeatureFunction = Callable[[Ints], Floats]


@declare_task_types(MULTICLASS)
@dataclass(frozen=True)
class CoverageStrategy:
    """The default strategy. Its settings are keyword arguments, as in `CoverageStrategy(uncertainty_power=1)`.

    Attributes:
        uncertainty_power: An item's weight in the coverage is its uncertainty to this power.
        bandwidth: The bandwidth of the RBF kernel, as a squared distance between unit features.
        part_size: Bounds the size of a kernel matrix. A larger pool is reduced to its most uncertain items, and those
            are split by predicted class into partitions of at most this size.
        seeking_share: If the task has a positive class, the fraction of each batch that consists of the items most
            likely to be of that class.
    """

    uncertainty_power: float = 4
    bandwidth: float = 0.7
    part_size: int = 5000
    seeking_share: float = 0.5

    def __call__(self, candidates: Candidates, n: int, rng: np.random.Generator) -> Ints:
        """Return the indices of `n` uncertain and diverse `candidates`.

        If the task has a positive class (`task.catch`) and the model is trained, up to `seeking_share` of the batch
        comes first and consists of the candidates that are most likely to be of that class.
        """
        task = candidates.task
        model = candidates.model
        centre = model.features(limit_by_stride(task.pool, self.part_size)).mean(0)

        def compute_unit_features(pool_indices: Ints) -> Floats:
            """Return the model's features at `pool_indices`, centred on the pool's mean and L2-normalised."""
            return l2_normalise(model.features(task.pool[pool_indices]) - centre).astype(np.float32)

        if task.catch is None or model.is_blank:
            return self._select_uncertain(candidates, n, compute_unit_features, rng)
        positives = _select_likely_positives(candidates, task.catch, int(self.seeking_share * n), compute_unit_features)
        if len(positives) == n:
            return positives
        # Marking the positives as skipped makes them known items for the rest of the batch.
        skipped_indices = np.append(task.skipped_indices, candidates.pool_indices[positives])
        remaining = np.delete(np.arange(len(candidates)), positives)
        remaining_candidates = replace(
            candidates,
            task=replace(task, skipped_indices=skipped_indices),
            pool_indices=candidates.pool_indices[remaining],
        )
        uncertain = self._select_uncertain(remaining_candidates, n - len(positives), compute_unit_features, rng)
        return np.append(positives, remaining[uncertain])

    def _select_uncertain(
        self, candidates: Candidates, count: int, compute_unit_features: FeatureFunction, rng: np.random.Generator
    ) -> Ints:
        """Return the indices of `count` candidates that are uncertain, and unlike each other and the labelled items.

        The most uncertain candidates are sorted by predicted class and split into partitions, and each partition fills
        an equal quota by greedy coverage. If the model's expected accuracy is low, similarity says little about the
        class, so the quota takes the most uncertain items that are not near-duplicates.

        Args:
            candidates: The items to select from. A very large set is sampled first.
            count: The number of items to select.
            compute_unit_features: Maps pool indices to centred, L2-normalised features.
            rng: Samples the candidates and the labelled items, and breaks the ties of an untrained model.
        """
        max_scored = max(MAX_SCORED_ITEMS, SCORED_ITEMS_PER_SELECTION * count)
        if len(candidates) > max_scored:
            sample = np.sort(rng.choice(len(candidates), max_scored, replace=False))
            sampled_candidates = replace(candidates, pool_indices=candidates.pool_indices[sample])
            return sample[self._select_uncertain(sampled_candidates, count, compute_unit_features, rng)]

        task = candidates.task
        predicted_labels, uncertainties = _predict_with_uncertainties(candidates)
        if candidates.model.is_blank:  # Ties would go to the first items, which are often all alike.
            uncertainties -= 1e-3 * rng.random(len(uncertainties))
        shortlist = self._build_shortlist(candidates, uncertainties, count, compute_unit_features)
        shortlist = shortlist[np.argsort(predicted_labels[shortlist], kind="stable")]
        partitions = np.array_split(shortlist, math.ceil(len(shortlist) / self.part_size))
        quotas = map(len, np.array_split(range(count), len(partitions)))
        choose_rows = _find_distinct if candidates.model.has_low_expected_accuracy else self._maximise_coverage

        selected = []
        seen_features = compute_unit_features(task.skipped_indices[-MAX_KNOWN_ITEMS:])
        for partition, quota in zip(partitions, quotas, strict=True):
            # If there are too many labels, prefer those of the partition's predicted classes.
            priorities = np.isin(task.labels, predicted_labels[partition]) + rng.random(len(task.labels))
            labelled = task.labelled[find_top_k(priorities, MAX_KNOWN_ITEMS)]
            all_features = compute_unit_features(np.concatenate([labelled, candidates.pool_indices[partition]]))
            labelled_features, features = np.split(all_features, [len(labelled)])
            known_features = np.concatenate([labelled_features, seen_features])
            rows = choose_rows(features, known_features, uncertainties[partition], quota)
            # If only duplicates are left, the most uncertain of those fill the quota.
            rows += [row for row in find_top_k(uncertainties[partition], 2 * quota).tolist() if row not in rows]
            seen_features = np.concatenate([seen_features[-MAX_KNOWN_ITEMS:], features[rows[:quota]]])
            selected.append(partition[rows[:quota]])
        return np.concatenate(selected)

    def _build_shortlist(
        self, candidates: Candidates, uncertainties: Floats, count: int, compute_unit_features: FeatureFunction
    ) -> Ints:
        """Return the indices of the most uncertain candidates: a shortlist from which `count` will be selected.

        A few long runs of near-duplicates could fill the shortlist, so duplicates rank below all distinct items.
        """
        size = max(self.part_size, SHORTLIST_PER_SELECTION * count)
        if len(candidates) <= size:
            return np.arange(len(candidates))
        ranking = find_top_k(uncertainties, MAX_SCAN_FACTOR * size)
        distinct: list[int] = []
        for start in range(0, len(ranking), self.part_size):
            if len(distinct) >= size:
                break
            block = ranking[start : start + self.part_size]
            features = compute_unit_features(candidates.pool_indices[block])
            distinct += block[_find_distinct(features, features[:0], uncertainties[block], len(block))].tolist()
        return np.concatenate([distinct, ranking[np.isin(ranking, distinct, invert=True)]])[:size]

    def _maximise_coverage(
        self, features: Floats, known_features: Floats, uncertainties: Floats, count: int
    ) -> list[int]:
        """Return the indices of up to `count` rows of `features` that best represent the uncertain rows.

        This is greedy facility location. It maximises the sum, over all rows, of the row's uncertainty weight times its
        highest RBF similarity to a selected row or to a row of `known_features`.

        Args:
            features: The L2-normalised features of the items to select from.
            known_features: The features of the items that are already labelled, skipped or selected.
            uncertainties: One value for each row of `features`.
            count: The maximum number of rows to select. Near-duplicates are never selected.
        """
        contender_count = max(MIN_CONTENDERS, CONTENDERS_PER_SELECTION * count)
        contenders = _find_distinct(features, known_features, uncertainties, contender_count)
        relative_uncertainties = (uncertainties / uncertainties.max(initial=1e-30)).clip(1e-6).astype(np.float32)
        weights = relative_uncertainties**self.uncertainty_power
        kernel = compute_rbf_kernel(features[contenders], features, self.bandwidth)
        coverage = compute_rbf_kernel(known_features, features, self.bandwidth).max(0, initial=0)

        # Lazy greedy search: a gain can only fall, so a stale one is an upper bound, and only the best is recomputed.
        negative_gains = -np.maximum(kernel - coverage, 0) @ weights
        queue = sorted(zip(negative_gains.tolist(), range(len(contenders)), strict=True))
        selected: list[int] = []
        while queue and len(selected) < count:
            _, index = heapq.heappop(queue)
            gain = float(np.maximum(kernel[index] - coverage, 0) @ weights)
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, index))
            else:
                selected.append(contenders[index])
                np.maximum(coverage, kernel[index], out=coverage)
        return selected


DEFAULT_STRATEGY = CoverageStrategy()


def _select_likely_positives(
    candidates: Candidates, positive_class: int, count: int, compute_unit_features: FeatureFunction
) -> Ints:
    """Return the indices of up to `count` candidates with the highest log-odds of `positive_class`.

    Near-duplicates of each other, or of labelled or skipped items, are left out.
    """
    task = candidates.task
    scores = ThresholdRule(positive_class).compute_scores(candidates.model, task.pool)
    log_odds = scores.log_odds[candidates.pool_indices]
    shortlist = find_top_k(log_odds, max(MIN_CONTENDERS, SHORTLIST_PER_SELECTION * count))
    features = compute_unit_features(candidates.pool_indices[shortlist])
    known_indices = np.append(task.skipped_indices[-MAX_KNOWN_ITEMS:], task.labelled[-MAX_KNOWN_ITEMS:])
    return shortlist[_find_distinct(features, compute_unit_features(known_indices), log_odds[shortlist], count)]


def _predict_with_uncertainties(candidates: Candidates) -> tuple[Ints, Floats]:
    """Return each candidate's predicted label, and the uncertainty of that label.

    Self-training makes a model confident in its errors, so the uncertainty comes from the supervised head, if any.
    """
    task = candidates.task
    model = candidates.model
    uncertainty_head = model.supervised_head or model.head
    predicted_labels = np.empty(len(candidates), np.int64)
    uncertainties = np.empty(len(candidates))
    for block in iter_blocks(len(candidates), max(task.embedding_dim, task.class_count)):
        features = model.features(task.pool[candidates.pool_indices[block]])
        predicted_labels[block] = task.task_type.decode_labels(model.head(features))
        uncertainties[block] = task.task_type.compute_uncertainties(uncertainty_head(features), predicted_labels[block])
    return predicted_labels, uncertainties


def _find_distinct(features: Floats, known_features: Floats, scores: Floats, count: int) -> list[int]:
    """Return the indices of up to `count` rows of L2-normalised `features`, highest `scores` first, without duplicates.

    A row is dropped if its cosine similarity to a row of `known_features`, or to a returned row with a higher score,
    is at least `DUPLICATE_COSINE`.
    """
    ranking = np.argsort(-scores, kind="stable")
    distinct: list[int] = []
    for start in range(0, len(ranking), DUPLICATE_BLOCK_SIZE):
        if len(distinct) >= count:
            break
        rows = ranking[start : start + DUPLICATE_BLOCK_SIZE]
        earlier_features = np.concatenate([known_features, features[distinct]])
        is_duplicate = (features[rows] @ earlier_features.T).max(1, initial=0) >= DUPLICATE_COSINE
        for index, is_similar in enumerate(features[rows] @ features[rows].T >= DUPLICATE_COSINE):
            if not is_duplicate[index]:
                distinct.append(int(rows[index]))
                is_duplicate |= is_similar
    return distinct[:count]
