import numpy as np
import pytest

from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.simulation import HoldoutSplitError, NoSharedClassesError
from acclimate.simulation.loading import load_problems
from acclimate.simulation.presets import DomainPair


@pytest.fixture
def load_problem(blobs, tmp_path):
    """A function that returns the problem from the source of `blobs` to the given target arrays."""

    def load_problem(embeddings, labels):
        np.savez(tmp_path / "custom.npz", x=embeddings, y=labels)
        (problem,) = load_problems([DomainPair("", blobs[0], tmp_path / "custom.npz")], EncoderSpec(), False)
        return problem

    return load_problem


def test_split_keeps_identical_items_on_one_side(blobs, load_problem):
    with np.load(blobs[1]) as target:
        problem = load_problem(np.tile(target["x"], (2, 1)), np.tile(target["y"], 2))
    split = problem.split_target(0.3, seed=1)
    assert len(split.pool_indices) == 280
    assert len(split.holdout_indices) == 120
    assert not set(split.pool_indices % 200) & set(split.holdout_indices % 200)


def test_split_rejects_a_target_of_identical_items(load_problem):
    problem = load_problem(np.ones((4, 16)), ["ant", "bee"] * 2)
    with pytest.raises(HoldoutSplitError):
        problem.split_target(0.3, seed=0)


def test_classes_of_the_target_follow_those_of_the_source_and_must_overlap(load_problem):
    assert load_problem(np.eye(2, 16), ["aardvark", "bee"]).classes == ["ant", "bee", "cat", "dog", "aardvark"]
    with pytest.raises(NoSharedClassesError):
        load_problem(np.eye(2, 16), ["elk", "fox"])
