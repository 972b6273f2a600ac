"""The training network, the gradient step and the checkpoint. A recipe provides the head, batches and optimiser."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from acclimate.encoders.loading import write_weights
from acclimate.encoders.runtime import TorchRuntime
from acclimate.finetune.distributed import get_world
from acclimate.learners.adversarial import Discriminator
from acclimate.learners.objectives import Objective
from acclimate.numerics.arrays import Ints


class TrainingNetwork(nn.Module):
    """An encoder, a neck and a head, whose forward pass returns the loss.

    Args:
        encoder: Maps images to embeddings.
        neck: Maps embeddings to features.
        head: Maps features to logits.
        objective: Maps logits and labels to the classification loss.
        is_adversarial: Whether to add the loss of a domain discriminator.

    Attributes:
        progress: How far training has come, in the recipe's unit. It is a buffer, so that checkpoints include it.
    """

    progress: Tensor

    def __init__(
        self,
        encoder: TorchRuntime,
        neck: nn.Module,
        head: nn.Linear,
        objective: Objective,
        is_adversarial: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.neck = neck
        self.head = head
        self.objective = objective
        self.discriminator = Discriminator(head.in_features) if is_adversarial else None
        self.register_buffer("progress", torch.tensor(0.0))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of one batch.

        Args:
            images: N x C x H x W, from 0 to 1. Those after the labelled ones are unlabelled target images.
            labels: The class indices of the first images.
        """
        labelled_count = len(labels)
        features = self.neck(self.encoder(images))
        logits = self.head(features)
        loss = self.objective(logits[:labelled_count], labels)
        if self.discriminator and len(images) > labelled_count:
            loss = loss + self.discriminator.compute_loss(
                features[:labelled_count], features[labelled_count:], logits[labelled_count:]
            )
        return loss


class Trainer:
    """Trains a network in place. Under torchrun, every process must make each call.

    Args:
        network: The network, which is moved to its encoder's device.
        checkpoint: The file that `save` writes. If it exists, the weights and the progress are loaded from it.
    """

    def __init__(self, network: TrainingNetwork, checkpoint: Path) -> None:
        """Move `network` to its device, load `checkpoint` if it exists, and set up any distributed training."""
        device_name = network.encoder.device.name
        self.network = network.to(device_name)
        self._checkpoint = checkpoint
        if checkpoint.exists():
            network.load_state_dict(load_file(checkpoint))
        if device_name == "cpu":
            _disable_fused_attention(network)
        is_distributed = get_world().size > 1
        self._loss_module = DistributedDataParallel(network, find_unused_parameters=True) if is_distributed else network

    @property
    def progress(self) -> float:
        """How far training has come: epochs for `PaperRecipe`, or a fraction from 0 to 1 for `SelfTrainingRecipe`."""
        return float(self.network.progress)

    @progress.setter
    def progress(self, value: float) -> None:
        """Set how far training has come, in the network's buffer, so that the next checkpoint includes it."""
        self.network.progress.fill_(value)

    def set_optimiser(self, optimiser: Optimizer, max_gradient_norm: float | None = None) -> None:
        """Use `optimiser` for the following steps, with gradients clipped to `max_gradient_norm` if that is set."""
        self._optimiser = optimiser
        self._max_gradient_norm = max_gradient_norm
        self._scaler = self.network.encoder.device.create_gradient_scaler()

    def step(self, images: Tensor, labels: Ints) -> None:
        """Take one gradient step on a batch of `images`. Images beyond the number of `labels` count as unlabelled."""
        self._optimiser.zero_grad()
        self._loss_module.train()
        loss = self._loss_module(images, torch.from_numpy(labels).long().to(images.device))
        self._scaler.scale(loss).backward()
        if self._max_gradient_norm:
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), self._max_gradient_norm)
        self._scaler.step(self._optimiser)
        self._scaler.update()

    def save(self) -> None:
        """Write the weights and the progress to the checkpoint, from the main process."""
        if get_world().size > 1:
            # After the last batch, each process has its own batch normalisation statistics.
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)
        get_world().call_on_main(write_weights, self.network, self._checkpoint)


def _disable_fused_attention(network: nn.Module) -> None:
    """Select timm's explicit attention. On a CPU, the fused kernel's backward pass takes a quarter of the step."""
    for module in network.modules():
        if hasattr(module, "fused_attn"):
            module.fused_attn = False  # type: ignore[assignment]
