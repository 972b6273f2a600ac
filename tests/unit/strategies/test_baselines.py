"""Each baseline strategy against a slow, literal implementation of its formula."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import cdist
from support.helpers import make_random_candidates

from acclimate.core.model import Linear
from acclimate.strategies import adma, badge, las, qbc, run_strategy, tqs
from acclimate.strategies.auxiliary_heads import compute_target_log_odds
from acclimate.strategies.clusters import find_cluster_representatives


def select_indices(strategy, candidates, batch_size):
    return run_strategy(strategy, candidates, batch_size, np.random.default_rng(0)).tolist()


def test_entropy_selects_the_highest_entropies():
    candidates = make_random_candidates()
    expected = np.argsort(-stats.entropy(candidates.probabilities, axis=1))[:8]
    assert select_indices("entropy", candidates, 8) == expected.tolist()


def test_coreset_matches_greedy_k_centre():
    centres = [3, 9]
    candidates = make_random_candidates(labelled=centres)
    pool = candidates.task.pool
    for _ in range(10):
        centres.append(cdist(pool, pool[centres]).min(1).argmax())
    assert select_indices("coreset", candidates, 10) == centres[2:]


def test_badge_distances_match_those_of_explicit_gradients():
    candidates = make_random_candidates()
    residuals = candidates.probabilities - np.eye(5)[candidates.logits.argmax(1)]
    gradients = np.einsum("nk,nd->nkd", residuals, candidates.features).reshape(60, -1)
    _, compute_distances = badge.measure_gradients(candidates)
    expected = cdist(gradients, gradients, "sqeuclidean")
    np.testing.assert_allclose([compute_distances(index) for index in range(60)], expected, atol=1e-4)
    assert select_indices("badge", candidates, 3)[0] == np.linalg.norm(gradients, axis=1).argmax()


def test_cluster_representatives_are_nearest_to_the_weighted_means():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(4), 30)
    points = 100.0 * np.eye(4)[clusters] + rng.normal(size=(120, 4))
    weights = rng.random(120) ** 4
    means = [np.average(points[clusters == cluster], 0, weights[clusters == cluster]) for cluster in range(4)]
    assert sorted(find_cluster_representatives(points, weights, 4, rng)) == cdist(means, points).argmin(1).tolist()


def test_clue_skips_a_cluster_of_confident_predictions():
    candidates = make_random_candidates(class_count=2, embedding_dim=2)
    centres = np.repeat([[0, 50], [0, -50], [500, 0]], 20, axis=0)
    task = replace(candidates.task, pool=(centres + 0.1 * candidates.task.pool).astype(np.float32))
    model = replace(candidates.model, head=Linear(np.array([[1.0, 0], [-1, 0]]), np.zeros(2)))
    selected = select_indices("clue", replace(candidates, task=task, model=model), 2)
    assert sorted(index // 20 for index in selected) == [0, 1]


def test_las_selects_from_the_highest_local_inconsistencies():
    candidates = make_random_candidates()
    probabilities = candidates.probabilities
    cosines = 1 - cdist(candidates.features, candidates.features, "cosine")
    neighbours = np.argsort(-cosines)[:, 1:6]
    weights = np.take_along_axis(cosines, neighbours, 1)
    weights /= weights.sum(1, keepdims=True)
    disagreements = -np.einsum("nm,nmk,nk->n", weights, probabilities[neighbours], probabilities)
    expected = disagreements + (weights * disagreements[neighbours]).sum(1)
    unit_features = candidates.features / np.linalg.norm(candidates.features, axis=1, keepdims=True)
    np.testing.assert_allclose(las.compute_local_inconsistencies(unit_features, probabilities), expected, atol=1e-5)
    assert set(select_indices("las", candidates, 2)) <= set(np.argsort(-expected)[:22])


def test_qbc_disagreements_are_vote_entropy_and_mean_kl_divergence():
    logits = np.random.default_rng(0).normal(size=(20, 5, 4))
    expected = []
    for members in special.softmax(logits, axis=2):
        vote_entropy = stats.entropy(np.bincount(members.argmax(1)))
        expected.append([vote_entropy, np.mean([stats.entropy(member, members.mean(0)) for member in members])])
    np.testing.assert_allclose(qbc.compute_disagreements(logits), expected)


def test_qbc_selects_items_between_the_classes():
    candidates = make_random_candidates(class_count=2, embedding_dim=2)
    task = candidates.task
    source = task.source + np.outer(2 * task.source_labels - 1, [1.5, 0]).astype(np.float32)
    pool = task.pool * np.float32([0.1, 1]) + np.repeat(np.float32([[6, 0], [0, 0], [-6, 0]]), 20, axis=0)
    selected = select_indices("qbc", replace(candidates, task=replace(task, source=source, pool=pool)), 5)
    assert {index // 20 for index in selected} == {1}


def test_tqs_committee_score_is_disagreement_plus_mean_margin_score():
    logits = np.random.default_rng(0).normal(size=(20, 5, 4))
    expected = []
    for members in special.softmax(logits, axis=2):
        disagreement = np.sqrt(np.mean([np.sum((member - members.mean(0)) ** 2) for member in members]))
        ascending = np.sort(members)
        expected.append(disagreement + np.mean(1 - (ascending[:, -1] - ascending[:, -2])))
    np.testing.assert_allclose(tqs.compute_committee_scores(logits), expected)


def test_tqs_domain_score_is_a_gaussian_of_the_target_probability():
    probabilities = np.array([0.1, 0.5, 0.75, 0.99])
    gaussian = stats.norm(0.75, 0.4)
    expected = gaussian.pdf(probabilities) / gaussian.pdf(0.75)
    np.testing.assert_allclose(tqs.compute_domain_scores(special.logit(probabilities)), expected)


def test_aada_ranks_by_entropy_times_target_odds():
    rng = np.random.default_rng(1)
    hidden = Linear(rng.normal(size=(4, 8)), np.zeros(4))
    output = Linear(rng.normal(size=(1, 4)), np.zeros(1))
    candidates = make_random_candidates()
    candidates = replace(candidates, model=replace(candidates.model, discriminator=(hidden, output)))
    target_odds = np.exp(np.maximum(candidates.features @ hidden.weight.T, 0) @ output.weight[0])
    scores = target_odds * stats.entropy(candidates.probabilities, axis=1)
    assert select_indices("aada", candidates, 8) == np.argsort(-scores)[:8].tolist()


def test_fitted_discriminator_ranks_shifted_items_highest():
    candidates = make_random_candidates()
    candidates.task.pool[:20] += 4
    log_odds = compute_target_log_odds(candidates, np.random.default_rng(0))
    assert set(np.argsort(-log_odds)[:20]) == set(range(20))


@pytest.mark.parametrize(("round_number", "uncertainty_weight"), [(1, 0.2), (5, 1), (9, 1)])
def test_adma_shifts_from_distinctiveness_to_uncertainty(round_number, uncertainty_weight):
    candidates = replace(make_random_candidates(), round=round_number)
    task = candidates.task
    head = candidates.model.head
    probabilities = candidates.probabilities
    class_members = [task.source[task.source_labels == label] for label in range(5)]
    landmarks = np.array([members[cdist(members, [members.mean(0)]).argmin()] for members in class_members])

    def compute_relative_distances(items, references):
        return cdist(items, references, "sqeuclidean") / cdist(references, references, "sqeuclidean").mean()

    def compute_patterns(items):
        return compute_relative_distances(items, landmarks) - compute_relative_distances(head(items), head(landmarks))

    expected_patterns = probabilities @ compute_patterns(landmarks)
    taus = stats.kendalltau(compute_patterns(task.pool), expected_patterns, axis=1).statistic
    distinctiveness = (1 - taus) / 2
    np.testing.assert_allclose(adma.compute_distinctiveness(candidates), distinctiveness, atol=1e-6)
    uncertainties = (probabilities * (1 - probabilities)).sum(1)
    scores = (1 - uncertainty_weight) * distinctiveness + uncertainty_weight * uncertainties
    assert select_indices("adma", candidates, 6) == np.argsort(-scores)[:6].tolist()
