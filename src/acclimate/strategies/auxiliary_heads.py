"""Heads that strategies train for scoring only: a committee, and a domain discriminator. The model stays unchanged."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from acclimate.core.model import Model
from acclimate.core.task_types import MULTICLASS
from acclimate.learners.heads import fit_head
from acclimate.learners.sgd import InputScaler, convert_to_linear, enable_training, minimise_loss, seed_torch
from acclimate.numerics.arrays import Floats
from acclimate.strategies.candidates import Candidates

COMMITTEE_SIZE = 5


@enable_training()
def map_committee_logits(
    reduce: Callable[[Floats], Floats], candidates: Candidates, rng: np.random.Generator
) -> Floats:
    """Train a committee of M linear heads, and return the result of `reduce` on their logits for each candidate.

    Each member trains on its own bootstrap sample, because on the same data all would converge to the same solution.

    Args:
        reduce: Maps a block of B x M x K logits to an array with B rows.
        candidates: Provides the training set, and the features to score.
        rng: Source of the bootstrap samples, the initial weights and the batch order.
    """
    features, labels = candidates.training_set
    task = candidates.task
    item_count = len(labels)
    scaler = InputScaler.fit(features)
    inputs = scaler.transform(features)
    targets = torch.from_numpy(labels).long()
    bootstrap_counts = rng.multinomial(item_count, np.full(item_count, 1 / item_count), COMMITTEE_SIZE)
    sample_weights = torch.from_numpy(bootstrap_counts.T.copy())
    with seed_torch(rng):
        heads = torch.nn.Linear(inputs.shape[1], COMMITTEE_SIZE * task.class_count)

    def compute_batch_loss(indices: Tensor) -> Tensor:
        """Return the sum of the members' mean losses at `indices`, with each item weighted by its bootstrap count."""
        logits = heads(inputs.index_select(0, indices)).view(-1, task.class_count)
        member_targets = targets[indices].repeat_interleave(COMMITTEE_SIZE)
        losses = task.task_type.compute_loss(logits, member_targets, reduction="none")
        return (losses * sample_weights[indices].flatten()).sum() / len(indices)

    def reduce_block(logits: Floats) -> Floats:
        """Reshape the committee's concatenated `logits` to items x members x classes, and apply `reduce`."""
        return reduce(logits.reshape(-1, COMMITTEE_SIZE, task.class_count))

    minimise_loss([heads], compute_batch_loss, item_count, rng)
    committee = Model(scaler.fold_into_layer(convert_to_linear(heads)))
    return committee.map_logits(reduce_block, candidates.features)


def compute_target_log_odds(candidates: Candidates, rng: np.random.Generator) -> Floats:
    """Return each candidate's log-odds of being an unlabelled target item, against being a training item.

    The model's own discriminator is used if it has one, and otherwise a linear one is trained. With no discriminator
    and no source, all log-odds are zero.
    """
    if candidates.model.discriminator:
        hidden, output = candidates.model.discriminator
        return output(np.maximum(hidden(candidates.features), 0))[:, 0]
    if len(candidates.task.source) == 0:
        return np.zeros(len(candidates))
    training_features, _ = candidates.training_set
    domains = (training_features, candidates.features)
    sample_size = min(map(len, domains))  # With equal sample sizes, the odds are a density ratio.
    samples = [domain[rng.choice(len(domain), sample_size, replace=False)] for domain in domains]
    discriminator = fit_head(np.concatenate(samples), np.repeat([0, 1], sample_size), 2, MULTICLASS.compute_loss, rng)
    logits = discriminator(candidates.features)
    return logits[:, 1] - logits[:, 0]
