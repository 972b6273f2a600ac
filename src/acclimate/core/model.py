"""The model that a learner returns. It holds arrays only, and no files, item ids or class names.

N is the number of items, D the embedding dimension and K the number of classes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acclimate.core.task_types import MULTICLASS, TaskType
from acclimate.numerics.arrays import Floats, iter_blocks, l2_normalise

# SDM's m: the margin over every other class's logit at which the hinge loss is zero.
SDM_MARGIN = 1.0
# Skill scores: 0 is the accuracy of a uniform guess, and 1 is an accuracy of 100%.
POOR_FIT_SKILL = 0.55
LOW_ACCURACY_SKILL = 0.4


@dataclass(frozen=True)
class Linear:
    """An affine layer: x -> weight x + bias.

    Attributes:
        weight: Outputs x inputs.
        bias: One value for each output.
    """

    weight: Floats
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        """Return the layer's outputs, with one row for each row of `inputs`."""
        outputs = inputs @ self.weight.T
        outputs += self.bias
        return outputs


@dataclass(frozen=True)
class Model:
    """A classifier on embeddings: embeddings -> `bottleneck`, if any -> features -> `head` -> logits.

    Attributes:
        head: The layer from features to K logits.
        bottleneck: The layer from embeddings to features. Without it, the features are the embeddings.
        discriminator: The domain discriminator of adversarial training: two layers with a ReLU between them, from
            features to the log-odds that an item is an unlabelled target item.
        unit_length: Whether the bottleneck's input and output are each L2-normalised.
        expected_accuracy: The mean confidence on the pool, or None if too few target labels have calibrated it.
        supervised_head: A second head on the same features, trained without pseudo-labels.
        task_type: Defines the activation and the label encoding.
    """

    head: Linear
    bottleneck: Linear | None = None
    discriminator: tuple[Linear, Linear] | None = None
    unit_length: bool = False
    expected_accuracy: float | None = None
    supervised_head: Linear | None = None
    task_type: TaskType = MULTICLASS

    @classmethod
    def create_blank(cls, embedding_dim: int, class_count: int, task_type: TaskType = MULTICLASS) -> Model:
        """Return a model whose logits are all zero, for a task with no source and labels of fewer than two classes."""
        head = Linear(np.zeros((class_count, embedding_dim), np.float32), np.zeros(class_count, np.float32))
        return cls(head, task_type=task_type)

    @property
    def is_blank(self) -> bool:
        """Whether all logits are zero, as for a model from `create_blank`."""
        return not (self.head.weight.any() or self.head.bias.any())

    @property
    def embedding_dim(self) -> int:
        """D, the dimension of the model's input."""
        return (self.bottleneck or self.head).weight.shape[1]

    @property
    def class_count(self) -> int:
        """K, the number of logits."""
        return len(self.head.bias)

    @property
    def has_poor_fit(self) -> bool:
        """Whether the expected accuracy is known, and low enough that the encoder should be fine-tuned."""
        return self._is_skill_below(POOR_FIT_SKILL)

    @property
    def has_low_expected_accuracy(self) -> bool:
        """Whether the expected accuracy is so low that neighbouring items mostly differ in class.

        Methods that rely on the pool's cluster structure, such as self-training, do harm on such embeddings.
        """
        return self._is_skill_below(LOW_ACCURACY_SKILL)

    def _is_skill_below(self, skill: float) -> bool:
        """Return whether the expected accuracy is known and its skill score is below `skill`.

        The skill score rescales accuracy so that a uniform guess scores 0 and an accuracy of 100% scores 1.
        """
        uniform_accuracy = 1 / self.class_count
        required_accuracy = uniform_accuracy + skill * (1 - uniform_accuracy)
        return self.expected_accuracy is not None and self.expected_accuracy < required_accuracy

    def features(self, embeddings: Floats) -> Floats:
        """Return the head's input for N x D `embeddings`: the bottleneck's output, or else the embeddings."""
        if self.bottleneck is None:
            return embeddings
        if self.unit_length:
            return l2_normalise(self.bottleneck(l2_normalise(embeddings)))
        return self.bottleneck(embeddings)

    def logits(self, embeddings: Floats) -> Floats:
        """Return the N x K logits of N x D `embeddings`."""
        return self.head(self.features(embeddings))

    def compute_probabilities(self, embeddings: Floats) -> Floats:
        """Return the N x K class probabilities of N x D `embeddings`."""
        return self.task_type.compute_probabilities(self.logits(embeddings))

    def map_logits(self, reduce: Callable[[Floats], NDArray], embeddings: Floats) -> NDArray:
        """Apply `reduce` to the logits of `embeddings` in blocks, so that the N x K logits never exist at once.

        Args:
            reduce: Maps a block of logits to an array with one row for each item. It may modify the block.
            embeddings: N x D.

        Returns:
            The concatenated results, with N rows.
        """
        column_count = max(self.class_count, self.embedding_dim if self.bottleneck else 64)
        blocks = iter_blocks(max(1, len(embeddings)), column_count)
        return np.concatenate([reduce(self.logits(embeddings[block])) for block in blocks])
