"""The default learner and strategy together, over several rounds on synthetic domain shifts."""

from dataclasses import replace

import numpy as np
import pytest
from support.helpers import make_shifted_blobs

from acclimate import AdaptiveLearner, CoverageStrategy, Task
from acclimate.core.decision_rules import ARGMAX
from acclimate.learners import train_model
from acclimate.learners.distillation import synthesise_source
from acclimate.numerics.arrays import l2_normalise
from acclimate.strategies import select_batch
from acclimate.strategies.sdm import compute_margin_scores

NO_INDICES = np.zeros(0, np.int64)
BASELINE = {"learner": "linear", "strategy": "ucn"}


def make_unlabelled_task(source, source_labels, pool, class_count=None):
    return Task(source, source_labels, pool, NO_INDICES, NO_INDICES, class_count or source_labels.max() + 1)


def run_rounds(task, true_labels, learner="default", strategy="default", round_count=4, batch_size=5):
    """Return the task after `round_count` batches have been labelled, and the model that is trained on it."""
    for round_number in range(1, round_count + 1):
        batch = select_batch(task, train_model(task, learner, 0), batch_size, strategy, 0, round_number)
        labelled = np.append(task.labelled, batch)
        task = replace(task, labelled=labelled, labels=true_labels[labelled])
    return task, train_model(task, learner, 0)


def compute_accuracy(model, embeddings, true_labels):
    return np.mean(ARGMAX.predict(model, embeddings).labels == true_labels)


def make_hard_blobs(seed):
    return make_shifted_blobs(seed, class_count=12, embedding_dim=24, count_per_class=60, noise=0.9)


def make_gaussian_classes(source_labels, true_labels, centre_std, embedding_dim=384):
    """Return source and pool embeddings with unit noise around common class centres, and a small shift of the pool."""
    rng = np.random.default_rng(0)
    centres = centre_std * rng.standard_normal((source_labels.max() + 1, embedding_dim), np.float32)
    source = centres[source_labels] + rng.standard_normal((len(source_labels), embedding_dim), np.float32)
    pool = centres[true_labels] + rng.standard_normal((len(true_labels), embedding_dim), np.float32)
    return source, pool + 0.1 * rng.standard_normal(embedding_dim, np.float32)


def test_default_method_beats_the_linear_baseline_outside_the_pool():
    gains = []
    for seed in range(3):
        (source, source_labels), (target, true_labels) = make_hard_blobs(seed)
        task = make_unlabelled_task(source, source_labels, target[:500])
        _, model = run_rounds(task, true_labels)
        _, baseline = run_rounds(task, true_labels, **BASELINE)
        holdout = (target[500:], true_labels[500:])
        gains.append(compute_accuracy(model, *holdout) - compute_accuracy(baseline, *holdout))
    assert min(gains) > 0
    assert np.mean(gains) > 0.05


@pytest.mark.parametrize("target_classes", [[0], [0, 1, 2, 3]], ids=str)
def test_target_with_a_subset_of_the_classes_is_no_worse_than_the_baseline(target_classes):
    (source, source_labels), (target, true_labels) = make_hard_blobs(0)
    is_kept = np.isin(true_labels, target_classes)
    task = make_unlabelled_task(source, source_labels, target[is_kept])
    true_labels = true_labels[is_kept]
    _, model = run_rounds(task, true_labels, batch_size=3)
    _, baseline = run_rounds(task, true_labels, batch_size=3, **BASELINE)
    tolerance = 0.02  # One item of the smaller target.
    assert (
        compute_accuracy(model, task.pool, true_labels)
        >= compute_accuracy(baseline, task.pool, true_labels) - tolerance
    )


def test_clusters_unrelated_to_the_classes_disable_self_training_and_report_a_poor_fit():
    rng = np.random.default_rng(0)
    (source, source_labels), _ = make_shifted_blobs(class_count=10, embedding_dim=32)
    true_labels = rng.integers(10, size=600)
    backgrounds = 3 * rng.normal(size=(12, 32))
    pool = (backgrounds[rng.integers(12, size=600)] + rng.normal(size=(600, 32))).astype(np.float32)
    _, model = run_rounds(make_unlabelled_task(source, source_labels, pool), true_labels, round_count=3, batch_size=15)
    assert model.has_poor_fit
    assert model.supervised_head is None
    assert model.expected_accuracy < 0.45


def test_mean_confidence_is_near_the_accuracy():
    (source, source_labels), (target, true_labels) = make_shifted_blobs(
        1, class_count=12, embedding_dim=24, count_per_class=100, noise=1.2
    )
    model = train_model(Task(source, source_labels, target[:700], np.arange(150), true_labels[:150], 12), "default", 0)
    accuracy = compute_accuracy(model, target[700:], true_labels[700:])
    assert 0.7 < accuracy < 0.97
    assert ARGMAX.predict(model, target[700:]).confidences.mean() == pytest.approx(accuracy, abs=0.1)
    assert not model.has_poor_fit


@pytest.mark.parametrize("seed", range(3))
def test_confident_errors_are_rare_without_labels(seed):
    (source, source_labels), (target, true_labels) = make_hard_blobs(seed)
    model = train_model(make_unlabelled_task(source, source_labels, target), "default", 0)
    predictions = ARGMAX.predict(model, target)
    is_error = predictions.labels != true_labels
    assert is_error.mean() > 0.3
    assert np.mean(is_error & (predictions.confidences >= 0.95)) < 0.05


def test_labels_preserve_accuracy_and_confidence_with_many_classes():
    source_labels = np.arange(345 * 6) % 345
    true_labels = np.random.default_rng(1).integers(345, size=3000)
    source, target = make_gaussian_classes(source_labels, true_labels, 0.42)
    task = make_unlabelled_task(source, source_labels, target[:2000])
    initial_model = train_model(task, "default", 0)
    batch = select_batch(task, initial_model, 100, "default", 0, 1)
    model = train_model(replace(task, labelled=batch, labels=true_labels[batch]), "default", 0)
    holdout = (target[2000:], true_labels[2000:])
    assert compute_accuracy(model, *holdout) >= compute_accuracy(initial_model, *holdout) - 0.01 > 0.93
    assert ARGMAX.predict(model, target[2000:]).confidences.mean() > 0.9


def test_label_budget_limits_the_bias_from_the_hardest_items():
    source_labels = np.arange(6000) % 30
    true_labels = np.random.default_rng(1).integers(30, size=60_000)
    source, target = make_gaussian_classes(source_labels, true_labels, 0.22)
    initial_model = train_model(make_unlabelled_task(source, source_labels, target[:2000]), "default", 0)
    hardest = 2000 + np.argsort(-compute_margin_scores(initial_model.logits(target[2000:])))[:600]
    pool = np.concatenate([target[hardest], target[:2000]])
    task = Task(source, source_labels, pool, np.arange(600), true_labels[hardest], 30)
    model = train_model(task, "default", 0)
    unlimited_model = train_model(task, AdaptiveLearner(label_budget=1e6), 0)
    sample = (target[:10_000], true_labels[:10_000])
    assert compute_accuracy(model, *sample) > compute_accuracy(initial_model, *sample) - 0.02
    assert compute_accuracy(model, *sample) > compute_accuracy(unlimited_model, *sample) + 0.05


@pytest.mark.parametrize("source_fraction", [0.02, 0.5])
def test_rare_class_is_predicted_without_labels(source_fraction):
    source_labels = (np.arange(1000) < 1000 * source_fraction).astype(int)
    true_labels = (np.arange(3000) < 30).astype(int)
    source, pool = make_gaussian_classes(source_labels, true_labels, 0.18)
    model = train_model(make_unlabelled_task(source, source_labels, pool), "default", 0)
    predicted_labels = ARGMAX.predict(model, pool).labels
    assert predicted_labels[true_labels == 1].mean() > 0.5
    assert predicted_labels[true_labels == 0].mean() < 0.2


def test_rare_class_missing_from_the_source_is_selected_and_learnt():
    (embeddings, labels), _ = make_shifted_blobs(class_count=6, embedding_dim=32, count_per_class=200)
    source_indices = np.flatnonzero(labels[:600] < 5)
    target = embeddings[600:] + 1
    true_labels = labels[600:]
    rare_holdout = np.flatnonzero(true_labels == 5)[10:]
    pool_indices = np.delete(np.arange(600), rare_holdout)
    task = make_unlabelled_task(embeddings[source_indices], labels[source_indices], target[pool_indices], class_count=6)
    task, model = run_rounds(task, true_labels[pool_indices], round_count=2)
    assert 5 in task.labels
    assert compute_accuracy(model, target[rare_holdout], 5) > 0.8
    assert compute_accuracy(model, target, true_labels) > 0.95


def test_source_may_lack_most_of_the_labelled_classes():
    (source, source_labels), (pool, true_labels) = make_shifted_blobs(class_count=8)
    is_kept = source_labels < 2
    task = Task(source[is_kept], source_labels[is_kept], pool, np.arange(80), true_labels[:80], 8)
    assert compute_accuracy(train_model(task, "default", 0), pool, true_labels) > 0.9


@pytest.mark.parametrize("informative_network", ["frozen", "tuned"])
def test_blend_follows_the_network_that_generalises(informative_network):
    """The other network fits the source and is noise elsewhere. If it is the tuned one, it also fits its labels."""
    source_labels = np.arange(200) % 5
    true_labels = np.random.default_rng(1).integers(5, size=900)
    source, informative = map(l2_normalise, make_gaussian_classes(source_labels, true_labels, 0.5, embedding_dim=64))
    noise = l2_normalise(np.random.default_rng(2).standard_normal(informative.shape, np.float32))
    if informative_network == "frozen":
        noise[:60] = informative[:60]
        target = np.hstack([informative, noise])
    else:
        target = np.hstack([noise, informative])
    single_task = Task(
        source, source_labels, informative[:600], np.arange(90), true_labels[:90], 5, finetune_indices=np.arange(60)
    )
    joint_task = replace(single_task, source=np.tile(source, 2), pool=target[:600], frozen_width=64)
    single_accuracy = compute_accuracy(train_model(single_task, "default", 0), informative[600:], true_labels[600:])
    joint_accuracy = compute_accuracy(train_model(joint_task, "default", 0), target[600:], true_labels[600:])
    assert joint_accuracy > single_accuracy - 0.02 > 0.9


def test_near_duplicates_are_selected_at_most_once():
    (source, source_labels), (target, true_labels) = make_hard_blobs(0)
    frames = np.repeat(target[:150], 8, 0) + np.random.default_rng(0).normal(0, 0.03, (1200, 24)).astype(np.float32)
    task = make_unlabelled_task(source, source_labels, frames)
    task, _ = run_rounds(task, np.repeat(true_labels[:150], 8), batch_size=15)
    assert len(set(task.labelled // 8)) == 60


def test_duplicates_do_not_fill_the_shortlist_of_a_large_pool():
    (source, source_labels), (target, _) = make_hard_blobs(0)
    task = make_unlabelled_task(source, source_labels, np.repeat(target[:60], 50, 0))
    batch = select_batch(task, train_model(task, "default", 0), 15, CoverageStrategy(part_size=200), 0, 1)
    assert len(set(batch // 50)) == 15


def test_duplicates_of_skipped_items_are_not_selected():
    (source, source_labels), (target, _) = make_hard_blobs(0)
    task = make_unlabelled_task(source, source_labels, np.repeat(target[:150], 4, 0))
    model = train_model(task, "default", 0)
    skipped = select_batch(task, model, 10, "default", 0, 1)
    batch = select_batch(replace(task, skipped_indices=skipped), model, 10, "default", 0, 2, excluded_indices=skipped)
    assert set(skipped // 4).isdisjoint(batch // 4)


@pytest.mark.parametrize("learner", ["default", "linear"])
def test_synthetic_source_preserves_the_decision_boundary_on_an_imbalanced_pool(learner):
    (embeddings, labels), _ = make_shifted_blobs(class_count=2, embedding_dim=32, count_per_class=600, noise=1)
    model = train_model(make_unlabelled_task(embeddings[:400], labels[:400], embeddings[:400]), learner, 0)
    pool_indices = 400 + np.flatnonzero((labels[400:] == 0) | (np.arange(800) < 40))
    pool = embeddings[pool_indices]
    source_labels = np.repeat([0, 1], 20)
    source = synthesise_source(model, pool, source_labels, np.random.default_rng(0))
    assert compute_accuracy(model, source, source_labels) == 1
    retrained = train_model(make_unlabelled_task(source, source_labels, pool), "default", 0)
    assert compute_accuracy(retrained, pool, labels[pool_indices]) > 0.97


def test_subsampling_a_large_pool_preserves_accuracy():
    (source, source_labels), (pool, true_labels) = make_shifted_blobs(
        0, class_count=12, embedding_dim=24, count_per_class=150, noise=0.9
    )
    task = make_unlabelled_task(source, source_labels, pool)
    _, full_model = run_rounds(task, true_labels, batch_size=15)
    learner = AdaptiveLearner(max_unlabelled=600, max_labelled=40)
    task, model = run_rounds(task, true_labels, learner, CoverageStrategy(part_size=100), batch_size=15)
    assert len(set(task.labelled)) == 60
    assert compute_accuracy(model, pool, true_labels) > compute_accuracy(full_model, pool, true_labels) - 0.02


@pytest.mark.parametrize(("pool_size", "value"), [(1, 1), (30, 1), (30, 0)])
def test_pool_of_identical_embeddings_is_learnt(pool_size, value):
    (source, source_labels), _ = make_shifted_blobs()
    pool = np.full((pool_size, 16), value, np.float32)
    _, model = run_rounds(make_unlabelled_task(source, source_labels, pool), np.zeros(pool_size, int), batch_size=4)
    assert compute_accuracy(model, pool, 0) == 1
