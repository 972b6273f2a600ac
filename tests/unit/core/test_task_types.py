import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy import special, stats
from support.helpers import make_random_candidates

from acclimate import learners, strategies
from acclimate.core.task_types import MULTICLASS, Multiclass, declare_task_types
from acclimate.errors.methods import UnsupportedTaskTypeError
from acclimate.strategies.sdm import compute_margin_scores

LOGITS = np.random.default_rng(0).normal(size=(50, 6))
PROBABILITIES = special.softmax(LOGITS, axis=1)
LABELS = np.arange(50) % 6


@dataclass(frozen=True)
class OtherTaskType(Multiclass):
    name = "other"


def test_decode_labels_inverts_encode_labels():
    targets = MULTICLASS.encode_labels(LABELS, 7)
    np.testing.assert_array_equal(targets, np.eye(7)[LABELS])
    assert MULTICLASS.score_items(MULTICLASS.decode_labels(targets), LABELS).all()


def test_probabilities_and_entropies_match_scipy():
    np.testing.assert_allclose(MULTICLASS.compute_probabilities(LOGITS), PROBABILITIES)
    entropies = stats.entropy(PROBABILITIES, axis=1)
    np.testing.assert_allclose(MULTICLASS.compute_entropies(PROBABILITIES), entropies)
    assert MULTICLASS.compute_entropy_loss(torch.tensor(LOGITS)).item() == pytest.approx(entropies.mean())


def test_loss_is_the_negative_log_likelihood():
    losses = MULTICLASS.compute_loss(torch.tensor(LOGITS), torch.tensor(LABELS), reduction="none")
    np.testing.assert_allclose(losses, -np.log(MULTICLASS.compute_likelihoods(LOGITS, LABELS)))


def test_uncertainty_is_the_sdm_margin_score_and_is_one_for_an_improbable_label():
    uncertainties = MULTICLASS.compute_uncertainties(LOGITS, LOGITS.argmax(1))
    np.testing.assert_allclose(uncertainties, compute_margin_scores(LOGITS))
    assert (MULTICLASS.compute_uncertainties(LOGITS, LOGITS.argmin(1)) == 1).all()


def test_task_type_is_equal_after_pickling():
    assert pickle.loads(pickle.dumps(MULTICLASS)) == MULTICLASS


def test_built_in_methods_declare_their_task_types():
    for registry in (learners.LEARNERS, strategies.STRATEGIES):
        for name in filter(registry.is_built_in, registry.list_names()):
            assert MULTICLASS in registry.resolve(name).task_types


def test_methods_reject_a_task_type_that_they_do_not_declare():
    candidates = make_random_candidates()
    task = replace(candidates.task, task_type=OtherTaskType())
    with pytest.raises(UnsupportedTaskTypeError) as raised:
        learners.train_model(task, "default", 0)
    assert (raised.value.kind, raised.value.name, raised.value.task_type) == ("learner", "default", "other")
    with pytest.raises(UnsupportedTaskTypeError) as raised:
        strategies.select_batch(task, candidates.model, 1, lambda candidates, n, rng: [0], 0, 1)
    assert raised.value.kind == "strategy"


def test_trained_model_has_the_type_of_its_task():
    candidates = make_random_candidates()

    @declare_task_types(OtherTaskType())
    def get_fixed_model(task, rng):
        return candidates.model

    task = replace(candidates.task, task_type=OtherTaskType())
    assert learners.train_model(task, get_fixed_model, 0).task_type == OtherTaskType()
