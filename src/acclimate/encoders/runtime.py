"""Run an encoder with PyTorch, on a GPU if there is one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from acclimate.encoders.device import Device, ieee_float32, retain_freed_memory
from acclimate.encoders.encoder import Encoder
from acclimate.images.preprocessing import Pixels, Preprocessing
from acclimate.numerics.arrays import Floats


class Normalise(torch.nn.Module):
    """Applies the mean and std of `preprocessing`.

    torchvision's `Normalize` validates its values on each call, which synchronises a GPU and fails in `torch.export`.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std).view(-1, 1, 1), persistent=False)

    def forward(self, batch: Tensor) -> Tensor:
        """Return `batch`, N x C x H x W on a scale of 0 to 1, normalised for each channel."""
        return (batch - self.mean) * self.std.reciprocal()


class TorchRuntime(torch.nn.Module):
    """Embeds images with PyTorch. It moves the network of `encoder` to the best device, and does not copy it.

    Attributes:
        device: The device that runs the network.
        preprocessing: The encoder's preprocessing.
        batch_size: The number of images to pass to one call of `embed_images`.
        normalise: The normalisation that precedes the network.
        network: The encoder's network.
    """

    def __init__(self, encoder: Encoder) -> None:
        """Move the network of `encoder` to the best device, and make the allocator keep freed memory for reuse."""
        super().__init__()
        retain_freed_memory()
        self.device = Device.detect()
        self.preprocessing = encoder.preprocessing
        self.batch_size = self.device.get_inference_batch_size(self.preprocessing.pixel_count)
        self.normalise = Normalise(self.preprocessing).to(self.device.name)
        # Channels last is faster, but a user's module may call `view`, which needs the contiguous layout.
        self._memory_format = torch.contiguous_format if encoder.is_user_module else torch.channels_last
        self.network = encoder.network.to(self.device.name, memory_format=self._memory_format)  # type: ignore[call-overload]

    @cached_property
    def embedding_dim(self) -> int:
        """The number of columns in an embedding. The first access embeds a black image to measure it."""
        return self.embed_images([np.zeros(self.preprocessing.shape, np.uint8)]).shape[1]

    def to_tensor(self, images: Sequence[Pixels]) -> Tensor:
        """Return N preprocessed `images` as N x C x H x W on the device, on a scale of 0 to 1."""
        return (torch.from_numpy(np.stack(images)).to(self.device.name) / 255).permute(0, 3, 1, 2)

    def forward(self, batch: Tensor) -> Tensor:
        """Return float32 embeddings, N x D, for training, computed in mixed precision where the device supports it.

        `batch` is N x C x H x W on a scale of 0 to 1, as `to_tensor` returns it.
        """
        with self.device.create_autocast():
            return self._run_network(batch).float()

    @torch.inference_mode()
    def embed_images(self, images: Sequence[Pixels]) -> Floats:
        """Return the embeddings, N x D, of N preprocessed `images`, computed in float32 as an export does."""
        self.eval()
        with ieee_float32, torch.autocast(self.device.name, enabled=False):
            return self._run_network(self.to_tensor(images)).float().cpu().numpy()

    def _run_network(self, batch: Tensor) -> Tensor:
        """Normalise `batch`, N x C x H x W, copy it to the network's memory layout, and return the network's output."""
        # `contiguous` would keep the strides of a one-channel batch, which are valid for both layouts.
        return self.network(self.normalise(batch).clone(memory_format=self._memory_format))
