"""Query by committee (QBC), after Dagan and Engelson (1995)."""

import numpy as np

from acclimate.core.task_types import MULTICLASS, declare_task_types
from acclimate.numerics.arrays import Floats, Ints
from acclimate.strategies.auxiliary_heads import map_committee_logits
from acclimate.strategies.candidates import Candidates


def compute_disagreements(logits: Floats) -> Floats:
    """Return two measures of a committee's disagreement, from its N x members x K `logits`.

    Returns:
        N x 2, in nats: the vote entropy, and the members' mean KL divergence from their mean prediction.
    """
    votes = MULTICLASS.encode_labels(MULTICLASS.decode_labels(logits), logits.shape[2])
    vote_entropies = MULTICLASS.compute_entropies(votes.mean(1, dtype=np.float64))
    probabilities = MULTICLASS.compute_probabilities(logits)
    mean_member_entropies = MULTICLASS.compute_entropies(probabilities).mean(1)
    divergences = MULTICLASS.compute_entropies(probabilities.mean(1)) - mean_member_entropies
    return np.stack([vote_entropies, divergences], axis=1)


@declare_task_types(MULTICLASS)
def select_by_qbc(candidates: Candidates, batch_size: int, rng: np.random.Generator) -> Ints:
    """Train a committee of linear heads, and return the indices of the candidates with the highest vote entropy."""
    vote_entropies, divergences = map_committee_logits(compute_disagreements, candidates, rng).T
    # Five votes can split in only seven ways, so the divergence breaks the many ties.
    return np.lexsort((-divergences, -vote_entropies.round(9)))[:batch_size]
