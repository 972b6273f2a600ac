"""A forecast of the accuracy that more labels will add. It uses the models' predictions only, and no audit."""

import math

import numpy as np

from acclimate.core.model import Model
from acclimate.numerics.arrays import Floats, Ints
from acclimate.utils.sampling import limit_by_stride

FORECAST_LABEL_COUNT = 100
MAX_SAMPLE_SIZE = 5000
# Accuracy is assumed to be linear in log(label count + this value), which is what the source is worth in labels.
SOURCE_EQUIVALENT_LABELS = 20
# A model overestimates the gain from its own changed predictions, and each doubling of the labels adds less.
DAMPING_FACTOR = 0.5


def forecast_accuracy_gain(
    model: Model, pool: Floats, label_count: int, earlier_predictions: Ints, earlier_label_count: int
) -> float:
    """Return the accuracy, from 0 to 1, that `FORECAST_LABEL_COUNT` more labels are expected to add.

    It extrapolates the gain since an earlier model, which is estimated from the current model's probabilities of the
    new and the earlier predictions. Changes between equally probable classes, which continue on a flat learning curve,
    therefore add nothing.

    Args:
        model: The current model.
        pool: N x D embeddings.
        label_count: The number of labels that `model` was trained on.
        earlier_predictions: The classes that an earlier model predicted for the first rows of `pool`.
        earlier_label_count: The number of labels of that model. It must be below `label_count`.
    """
    indices = limit_by_stride(np.arange(len(earlier_predictions)), MAX_SAMPLE_SIZE)
    probabilities = model.compute_probabilities(pool[indices])
    confidences = probabilities.max(1)
    past_gain = float(np.mean(confidences - probabilities[np.arange(len(indices)), earlier_predictions[indices]]))
    log_earlier = math.log(earlier_label_count + SOURCE_EQUIVALENT_LABELS)
    log_current = math.log(label_count + SOURCE_EQUIVALENT_LABELS)
    log_future = math.log(label_count + FORECAST_LABEL_COUNT + SOURCE_EQUIVALENT_LABELS)
    future_gain = DAMPING_FACTOR * past_gain * (log_future - log_current) / (log_current - log_earlier)
    return min(future_gain, 1 - float(confidences.mean()))
