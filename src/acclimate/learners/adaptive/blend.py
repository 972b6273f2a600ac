"""The ensemble of the two models on a fine-tuned encoder: one on its frozen network, and one on its tuned network."""

import math
from dataclasses import replace

import numpy as np

from acclimate.core.model import Linear, Model
from acclimate.core.task import Task
from acclimate.numerics.arrays import Floats, compute_mean_norm, l2_normalise
from acclimate.numerics.mcnemar import McNemarCounts
from acclimate.utils.sampling import limit_by_stride

# The strength of the prior on the tuned model's weight, as a number of labels.
PRIOR_LABEL_COUNT = 3
MAX_NORM_SAMPLE_SIZE = 2000


def split_by_network(task: Task) -> tuple[Task, Task]:
    """Split the embedding columns of a fine-tuned task, and return (frozen network's task, tuned network's task).

    In the frozen task, all labels can serve for validation, because the frozen network was trained on none.
    """

    def select_columns(columns: slice) -> Task:
        """Return `task` with only these `columns` of its source and pool embeddings."""
        return replace(task, source=task.source[:, columns], pool=task.pool[:, columns], frozen_width=None)

    frozen_task = replace(select_columns(slice(task.frozen_width)), finetune_indices=task.finetune_indices[:0])
    return frozen_task, select_columns(slice(task.frozen_width, None))


def estimate_tuned_weight(counts: McNemarCounts, prior_weight: float) -> float:
    """Return the fine-tuned model's weight in its blend with the frozen model, from 0 to 1.

    The weight is the probability that the fine-tuned model is correct on an item where exactly one of the two is.

    Args:
        counts: The validation results, with the frozen model first and the tuned model second.
        prior_weight: The mean of the beta prior. The result is the posterior mean.
    """
    return (counts.wins + PRIOR_LABEL_COUNT * prior_weight) / (counts.wins + counts.losses + PRIOR_LABEL_COUNT)


def blend_models(models: list[Model], pools: list[Floats], weights: list[float]) -> Model:
    """Return one model, on the concatenated embeddings, whose logits are a weighted sum of those of `models`.

    The features of all parts are L2-normalised together, so the result is an ordinary `Model` that every file format
    and runtime supports. The sum is exact for an item whose features have their mean norm in each part.

    Args:
        models: Models with a bottleneck and `unit_length`, each for its own columns of the embedding.
        pools: For each model, those columns of the pool.
        weights: The weight of each model's logits.
    """
    from scipy.linalg import block_diag

    # After the joint normalisation, each part has a norm of 1 / norm_ratio.
    norm_ratio = math.sqrt(len(models))
    layers = []
    for model, pool in zip(models, pools, strict=True):
        assert model.bottleneck
        outputs = model.bottleneck(l2_normalise(limit_by_stride(pool, MAX_NORM_SAMPLE_SIZE)))
        output_norm = max(float(compute_mean_norm(outputs)), 1e-6)
        layers.append(Linear(norm_ratio * model.bottleneck.weight / output_norm, model.bottleneck.bias / output_norm))

    def join_heads(heads: list[Linear]) -> Linear:
        """Return one head on the concatenated features, whose logits are the weighted sum of the logits of `heads`."""
        weighted_heads = list(zip(weights, heads, strict=True))
        matrix = np.hstack([norm_ratio * weight * head.weight for weight, head in weighted_heads])
        return Linear(matrix, np.sum([weight * head.bias for weight, head in weighted_heads], 0))

    bottleneck_weight = block_diag(*(layer.weight for layer in layers))
    return Model(
        head=join_heads([model.head for model in models]),
        bottleneck=Linear(bottleneck_weight, np.concatenate([layer.bias for layer in layers])),
        unit_length=True,
        supervised_head=join_heads([model.supervised_head or model.head for model in models]),
    )
