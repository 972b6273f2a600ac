"""Transferable query selection (TQS), after Fu et al. (CVPR 2021), with its committee, margin and domain terms."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints, find_top_k
from acclimate.strategies.auxiliary_heads import compute_target_log_odds, map_committee_logits
from acclimate.strategies.candidates import Candidates
from acclimate.strategies.sdm import compute_margin_scores

# The domain term is a Gaussian function of the probability of being a target item.
DOMAIN_TERM_MEAN = 0.75
DOMAIN_TERM_STD = 0.4
# The authors' code derives the shortlist's size from the true test accuracy, which is unknown in real use.
SHORTLIST_FACTOR = 2


def compute_committee_scores(logits: Floats) -> Floats:
    """Return each item's committee disagreement plus the members' mean margin uncertainty.

    Args:
        logits: N x members x K. The disagreement is the standard deviation of the members' probability vectors.
    """
    disagreements = np.sqrt(MULTICLASS.compute_probabilities(logits).var(1).sum(1))
    margin_scores = compute_margin_scores(logits.reshape(-1, logits.shape[2])).reshape(logits.shape[:2])
    return disagreements + margin_scores.mean(1)


def compute_domain_scores(target_log_odds: Floats) -> Floats:
    """Return scores from 0 to 1, which are highest for items that resemble the target without being outliers.

    Args:
        target_log_odds: A domain discriminator's log-odds that each item is from the target domain.
    """
    target_probabilities = (1 + np.tanh(target_log_odds / 2)) / 2
    return np.exp(-0.5 * ((target_probabilities - DOMAIN_TERM_MEAN) / DOMAIN_TERM_STD) ** 2)


@declare_task_types(MULTICLASS)
def select_by_tqs(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Select by Transferable Query Selection: return random indices from a shortlist of the top-scoring candidates.

    A candidate's score is the sum of a newly trained committee's disagreement, the committee's margin uncertainty, and
    the candidate's resemblance to the target domain.
    """
    committee_scores = map_committee_logits(compute_committee_scores, candidates, rng)
    domain_scores = compute_domain_scores(compute_target_log_odds(candidates, rng))
    shortlist = find_top_k(committee_scores + domain_scores, SHORTLIST_FACTOR * batch_size)
    return rng.choice(shortlist, batch_size, replace=False)
