"""Transfer of a trained model's knowledge: to a head on other embeddings, or into a synthetic source."""

import numpy as np

from acclimate.core.model import Linear, Model
from acclimate.numerics.arrays import Floats, Ints, compute_mean_norm, l2_normalise

# The candidate ridge penalties, as multiples of the embeddings' total variance.
RELATIVE_PENALTIES = np.geomspace(1e-3, 10, 9)
MAX_POOL_SAMPLE_SIZE = 10_000


def distil_head(embeddings: Floats, teacher_logits: Floats) -> Model:
    """Fit a head that reproduces a teacher's logits, by ridge regression with the best leave-one-out penalty.

    Args:
        embeddings: N x D, from the student's encoder.
        teacher_logits: N x K, for the same items.
    """
    from sklearn.linear_model import RidgeCV

    total_variance = max(float(embeddings.var(0).sum()), 1e-12)
    regression = RidgeCV(RELATIVE_PENALTIES * total_variance)
    regression.fit(embeddings.astype(np.float64), teacher_logits - teacher_logits.mean(1, keepdims=True))
    return Model(Linear(regression.coef_.astype(np.float32), regression.intercept_.astype(np.float32)))


def synthesise_source(model: Model, pool: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """Create source embeddings from which a learner can recover `model`, whose training data is unavailable.

    Each is a random pool item, displaced so that its label's logit has the pool's typical margin and all other logits
    are equal. Unlike a selection of pool items, this also gives examples of the classes that the pool lacks.

    Args:
        model: The trained model. A row of zeros in its head marks a class that it has not learnt.
        pool: N x D embeddings.
        labels: The class index of each of the S embeddings to create.
        rng: Source of the pool items.

    Returns:
        S x D float32 embeddings.
    """
    sample = pool[np.sort(rng.permutation(len(pool))[:MAX_POOL_SAMPLE_SIZE])].astype(np.float32)
    output_scale = compute_mean_norm(sample) if model.unit_length else 1
    if model.unit_length:
        sample = l2_normalise(sample)

    is_learnt = np.count_nonzero(model.head.weight, axis=1) > 0
    layer = _collapse_layers(model, sample)
    weight = layer.weight[is_learnt] - layer.weight[is_learnt].mean(0)
    bias = layer.bias[is_learnt] - layer.bias[is_learnt].mean(0)
    logits = sample @ weight.T + bias
    margin = logits.max(1).mean() * len(weight) / max(1, len(weight) - 1)
    target_logits = margin * model.task_type.encode_labels(labels, model.class_count)[:, is_learnt]
    indices = rng.integers(len(sample), size=len(labels))
    displaced = sample[indices] + (target_logits - logits[indices]) @ _compute_displacements(weight, sample)

    # A class that the model has not learnt gets a distant random point, so that no real item is assigned to it.
    offsets = l2_normalise(rng.standard_normal((model.class_count, sample.shape[1]))) * compute_mean_norm(sample)
    embeddings = np.where(is_learnt[labels, None], displaced, sample.mean(0) + offsets[labels])
    return (output_scale * embeddings).astype(np.float32)


def _compute_displacements(weight: Floats, sample: Floats) -> Floats:
    """Return the K x D matrix that maps a change of logits to a displacement of the embedding that causes it.

    Args:
        weight: The K x D weights of the layer from embeddings to logits.
        sample: N x D real embeddings, whose covariance decides among the possible displacements.
    """
    centred = sample - sample.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    # Prefer the directions in which real items vary.
    directions = weight @ (axes * np.sqrt(variances.clip(0) + max(variances.mean(), 1e-12))) @ axes.T
    return np.linalg.pinv(directions @ weight.T, rcond=1e-4) @ directions


def _collapse_layers(model: Model, sample: Floats) -> Linear:
    """Return one linear layer that combines the model's bottleneck and head, or the head if there is no bottleneck.

    L2-normalising the bottleneck's output is not linear. For a `unit_length` model, the output's norm is therefore
    approximated by its mean on the embeddings in `sample`, and the layer gives the logits times that norm.
    """
    if not model.bottleneck:
        return model.head
    output_norm = compute_mean_norm(model.bottleneck(sample)) if model.unit_length else 1
    weight = model.head.weight
    return Linear(weight @ model.bottleneck.weight, weight @ model.bottleneck.bias + output_norm * model.head.bias)
