"""AADA's adversarial training (Su et al., WACV 2020), which aligns the features of labelled and unlabelled items."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from acclimate.core.model import Linear, Model
from acclimate.core.task import Task
from acclimate.core.task_types import MULTICLASS, TaskType, declare_task_types
from acclimate.learners.sgd import InputScaler, convert_to_linear, enable_training, minimise_loss, seed_torch

ADVERSARIAL_WEIGHT = 0.1
ENTROPY_WEIGHT = 0.01
BOTTLENECK_DIM = 128
HIDDEN_DIM = 128


class Discriminator(torch.nn.Module):
    """A two-layer domain discriminator behind a gradient reversal.

    Args:
        feature_dim: The dimension of its input.
        task_type: Defines the entropy term of the loss.
    """

    def __init__(self, feature_dim: int, task_type: TaskType = MULTICLASS) -> None:
        super().__init__()
        self.hidden = torch.nn.Linear(feature_dim, HIDDEN_DIM)
        self.output = torch.nn.Linear(HIDDEN_DIM, 1)
        self._task_type = task_type

    def forward(self, features: Tensor) -> Tensor:
        """Return the N x 1 log-odds that the items with these `features` are unlabelled.

        The gradient that reaches `features` is multiplied by -`ADVERSARIAL_WEIGHT`.
        """
        detached = features.detach()
        reversed_features = detached - ADVERSARIAL_WEIGHT * (features - detached)
        return self.output(self.hidden(reversed_features).relu())

    def compute_loss(self, labelled_features: Tensor, unlabelled_features: Tensor, unlabelled_logits: Tensor) -> Tensor:
        """Return what adversarial training adds to the classification loss: the domain loss and an entropy term.

        Args:
            labelled_features: The features of a batch of source and labelled target items.
            unlabelled_features: The features of a batch of U unlabelled target items.
            unlabelled_logits: The classifier's U x K logits for those.
        """
        labelled_loss = softplus(self(labelled_features)).mean()
        unlabelled_loss = softplus(-self(unlabelled_features)).mean()
        domain_loss = (labelled_loss + unlabelled_loss) / 2
        return domain_loss + ENTROPY_WEIGHT * self._task_type.compute_entropy_loss(unlabelled_logits)

    def export_layers(self) -> tuple[Linear, Linear]:
        """Return NumPy copies of the (hidden, output) layers, in the form that `Model.discriminator` stores."""
        return convert_to_linear(self.hidden), convert_to_linear(self.output)


@declare_task_types(MULTICLASS)
@enable_training()
def train_adversarially(task: Task, rng: np.random.Generator) -> Model:
    """Train a bottleneck, a head and a domain discriminator together.

    The embeddings are fixed, so the trainable bottleneck between them and the head is what gets aligned.
    """
    embeddings, labels = task.training_set()
    scaler = InputScaler.fit(embeddings)
    inputs = scaler.transform(embeddings)
    targets = torch.from_numpy(labels).long()
    unlabelled = task.unlabelled()
    with seed_torch(rng):
        bottleneck = torch.nn.Linear(task.embedding_dim, BOTTLENECK_DIM)
        head = torch.nn.Linear(BOTTLENECK_DIM, task.class_count)
        discriminator = Discriminator(BOTTLENECK_DIM, task.task_type)

    def compute_batch_loss(indices: Tensor) -> Tensor:
        """Return the classification loss at `indices`, plus the adversarial loss if any pool item is unlabelled."""
        features = bottleneck(inputs.index_select(0, indices))
        loss = task.task_type.compute_loss(head(features), targets[indices])
        if len(unlabelled) == 0:
            return loss
        unlabelled_batch = task.pool[rng.choice(unlabelled, len(indices) // 2)]
        unlabelled_features = bottleneck(scaler.transform(unlabelled_batch))
        return loss + discriminator.compute_loss(features, unlabelled_features, head(unlabelled_features))

    minimise_loss([bottleneck, head, discriminator.hidden, discriminator.output], compute_batch_loss, len(inputs), rng)
    unscaled_bottleneck = scaler.fold_into_layer(convert_to_linear(bottleneck))
    return Model(convert_to_linear(head), unscaled_bottleneck, discriminator.export_layers())
