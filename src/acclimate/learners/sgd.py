"""The optimiser and input scaling of all gradient-based learners on embeddings, shared so that they compare fairly."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from acclimate.core.model import Linear
from acclimate.numerics.arrays import Floats, Ints, iter_blocks

BATCH_SIZE = 256
MIN_STEPS = 120
MIN_EPOCHS = 8
WEIGHT_DECAY = 1e-4
# The L2 norm of one update to a weight row, for any input dimension: Adam moves each weight by about the learning rate.
STEP_NORM = 4.0
# Both of Adam's decay rates. They are low, or the margin losses' large first gradients would shrink every later step.
ADAM_BETA = 0.8


@dataclass(frozen=True)
class InputScaler:
    """Centres embeddings and scales them to a mean squared norm of 1, so that one schedule suits every encoder.

    Attributes:
        mean: The D means of the training embeddings.
        scale: Their root-mean-square distance from `mean`.
    """

    mean: Floats
    scale: float

    @classmethod
    def fit(cls, embeddings: Floats) -> InputScaler:
        """Return a scaler with the mean of N x D `embeddings` and their root-mean-square distance from that mean."""
        mean = embeddings.mean(0, dtype=np.float64).astype(np.float32)
        blocks = iter_blocks(*embeddings.shape)
        sum_of_squares = sum(np.square(embeddings[block] - mean).sum(dtype=np.float64) for block in blocks)
        return cls(mean, math.sqrt(sum_of_squares / len(embeddings)) or 1.0)

    def transform(self, embeddings: Floats) -> Tensor:
        """Return N x D `embeddings` centred and scaled, as a float32 tensor."""
        return torch.from_numpy(np.subtract(embeddings, self.mean, dtype=np.float32)).div_(self.scale)

    def fold_into_layer(self, layer: Linear) -> Linear:
        """Merge the centring and scaling into `layer`, and return a layer that takes raw embeddings as its input."""
        weight = layer.weight / self.scale
        return Linear(weight, layer.bias - weight @ self.mean)


def convert_to_linear(layer: torch.nn.Linear) -> Linear:
    """Return a float32 NumPy copy of `layer`. A missing bias becomes zeros."""
    weight = layer.weight.detach().float().cpu().numpy().copy()
    if layer.bias is None:
        return Linear(weight, np.zeros(len(weight), np.float32))
    return Linear(weight, layer.bias.detach().float().cpu().numpy().copy())


@contextmanager
def seed_torch(rng: np.random.Generator) -> Iterator[None]:
    """Seed PyTorch's CPU generator from `rng` inside the block, and restore its state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


@contextmanager
def enable_training() -> Iterator[None]:
    """Enable gradients and disable CPU autocast inside the block, even if the caller is in inference mode."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        yield


def make_shuffled_batches(item_count: int, batch_size: int, rng: np.random.Generator) -> list[Ints]:
    """Return the indices below `item_count` in random order, split into batches of at most `batch_size`.

    The batches are of nearly equal size, because a last batch of one item would break batch normalisation.
    """
    return np.array_split(rng.permutation(item_count), math.ceil(item_count / batch_size))


def minimise_loss(
    layers: list[torch.nn.Linear],
    compute_batch_loss: Callable[[Tensor], Tensor],
    item_count: int,
    rng: np.random.Generator,
) -> None:
    """Train `layers` in place with Adam, at a learning rate that decays linearly to zero.

    Args:
        layers: The layers to train. Each must have a bias.
        compute_batch_loss: Maps the item indices of a batch to its scalar loss.
        item_count: The size of the training set.
        rng: Source of the batch order.
    """
    update_functions = []
    for layer in layers:
        learning_rate = STEP_NORM / math.sqrt(layer.in_features) / len(layers) ** 2
        update_functions.append(_make_adam_update(layer.weight, learning_rate, WEIGHT_DECAY))
        update_functions.append(_make_adam_update(layer.bias, learning_rate, 0))
    steps_per_epoch = math.ceil(item_count / BATCH_SIZE)
    epoch_count = max(MIN_EPOCHS, math.ceil(MIN_STEPS / steps_per_epoch))
    for epoch in range(epoch_count):
        batches = make_shuffled_batches(item_count, BATCH_SIZE, rng)
        for step, indices in enumerate(batches, start=epoch * steps_per_epoch):
            compute_batch_loss(torch.from_numpy(indices)).backward()
            for update_parameter in update_functions:
                update_parameter(1 - step / (epoch_count * steps_per_epoch))


def _make_adam_update(parameter: Tensor, learning_rate: float, weight_decay: float) -> Callable[[float], None]:
    """Return a function that applies one Adam step to `parameter`, at a given multiple of `learning_rate`.

    It uses the functional form, because `torch.optim.Adam` imports PyTorch's compiler, which is slower than training.
    """
    first_moments = [torch.zeros_like(parameter)]
    second_moments = [torch.zeros_like(parameter)]
    step_counts = [torch.zeros(())]

    @torch.no_grad()
    def update_parameter(rate_factor: float) -> None:
        """If `parameter` has a gradient, take one Adam step at `rate_factor * learning_rate` and clear the gradient."""
        if parameter.grad is None:
            return
        adam(
            params=[parameter],
            grads=[parameter.grad],
            exp_avgs=first_moments,
            exp_avg_sqs=second_moments,
            max_exp_avg_sqs=[],
            state_steps=step_counts,
            fused=True,
            amsgrad=False,
            maximize=False,
            eps=1e-8,
            beta1=ADAM_BETA,
            beta2=ADAM_BETA,
            lr=learning_rate * rate_factor,
            weight_decay=weight_decay,
        )
        parameter.grad = None

    return update_parameter
