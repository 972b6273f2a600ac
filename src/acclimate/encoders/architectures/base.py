"""The base class of architectures."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import nn

from acclimate.encoders.encoder import NetworkConfig
from acclimate.errors import AcclimateError
from acclimate.errors.encoders import ArchitectureError
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import Size


@dataclass(frozen=True)
class Architecture:
    """A named network architecture with its arguments, from which networks are built.

    A built network's `pretrained_cfg` describes its input under timm's keys, as far as that input is known.

    Attributes:
        prefix: The start of every name of this library. It is empty for timm.
        name: The name of the architecture, with `prefix`.
        model_args: Its arguments, as JSON values.
    """

    prefix: ClassVar[str] = ""
    name: str
    model_args: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """In a subclass, raise `ValueError` unless `name` and `model_args` are valid and safe to build."""

    def __str__(self) -> str:
        """Return a noun phrase for error messages, such as "a resnet18"."""
        return f"a {self.name}"

    @property
    def bare_name(self) -> str:
        """The name without `prefix`."""
        return self.name.removeprefix(self.prefix)

    @property
    def network_config(self) -> NetworkConfig:
        """The `NetworkConfig` that rebuilds this architecture, with no extra pooling, fine-tuning or quantisation."""
        return NetworkConfig(self.name, self.model_args)

    def build_network(self, size: Size | None, num_classes: int = 0, **options: Any) -> nn.Module:
        """Build and return a new network of this architecture.

        Args:
            size: The input size, for architectures that depend on it. None selects their default.
            num_classes: The number of outputs. With 0, the network returns the input of its last linear layer.
            **options: Further arguments of `timm.create_model`. Other libraries ignore them.

        Raises:
            ArchitectureError: If the library cannot build the network.
        """
        try:
            return self._build_network(size, num_classes, **options)
        except AcclimateError:
            raise
        except Exception as error:  # For an invalid argument, layers raise errors of any type.
            library = self.prefix.rstrip("/") or "timm"
            raise ArchitectureError(
                f"{library} cannot build {self}: {get_first_line(error)}", architecture=self.name
            ) from error

    def _build_network(self, size: Size | None, num_classes: int, **options: Any) -> nn.Module:
        """In a subclass, return the network for `build_network`, which converts errors to `ArchitectureError`."""
        raise NotImplementedError

    def get_head(self, network: Any) -> Any:
        """Return the final linear layer of the classifier `network`. This base implementation always raises.

        Only timm needs to override it. In the other libraries, a network without a head has a `HeadInput` layer that
        marks where the head was.

        Raises:
            ArchitectureError: If the network does not end in one linear layer.
        """
        raise ArchitectureError(
            f"{self} does not end in one linear layer, so it cannot be split.", architecture=self.name
        )

    @torch.no_grad()
    def run_probe(self, network: nn.Module, preprocessing: Preprocessing) -> torch.Tensor:
        """Put `network` in evaluation mode, and return its output for one fixed noise image.

        Args:
            network: A network of this architecture.
            preprocessing: Gives the shape of the image.

        Raises:
            ArchitectureError: If the network fails on an image of that shape.
        """
        height, width, channel_count = preprocessing.shape
        noise = torch.rand(1, channel_count, height, width, generator=torch.Generator().manual_seed(0))
        device = next(network.parameters(), noise).device
        try:
            return network.eval()(noise.to(device))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise ArchitectureError(
                f"The backbone, {self}, does not run at {preprocessing.size_description}: {get_first_line(error)}",
                architecture=self.name,
            ) from error


def get_first_line(error: Exception) -> str:
    """Return the first line of the message of `error`, or the name of its type if it has none."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
