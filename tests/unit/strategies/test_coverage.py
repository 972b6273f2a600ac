from dataclasses import replace

import numpy as np
from support.helpers import make_random_candidates

from acclimate.numerics.arrays import l2_normalise
from acclimate.strategies import run_strategy
from acclimate.strategies.coverage import CoverageStrategy


def test_lazy_greedy_search_matches_plain_greedy_search():
    rng = np.random.default_rng(0)
    features = l2_normalise(rng.normal(size=(120, 12))).astype(np.float32)
    uncertainties = rng.uniform(0.1, 1, 120)
    strategy = CoverageStrategy()
    kernel = np.exp(-np.square(features[:, None] - features).sum(2) / strategy.bandwidth)
    known = [0]
    for _ in range(8):
        gains = np.maximum(kernel - kernel[known].max(0), 0) @ uncertainties**strategy.uncertainty_power
        known.append(gains.argmax())
    assert strategy._maximise_coverage(features, features[:1], uncertainties, 8) == known[1:]


def test_half_of_a_batch_is_the_likeliest_items_of_the_positive_class():
    candidates = make_random_candidates()
    candidates = replace(candidates, task=replace(candidates.task, catch=0))
    log_odds = candidates.logits[:, 0] - candidates.logits[:, 1:].max(1)
    selected = run_strategy("default", candidates, 10, np.random.default_rng(0))
    assert selected[:5].tolist() == np.argsort(-log_odds)[:5].tolist()
