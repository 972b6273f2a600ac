"""The encoder: a network with its preprocessing. Importing this module does not load PyTorch."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from acclimate.encoders.spec import MODULE_PREFIX, EncoderSpec, OutputBlocks, Pooling
from acclimate.images.types import Shape

if TYPE_CHECKING:
    from torch.nn import Module

    from acclimate.images.preprocessing import Preprocessing


@dataclass(frozen=True)
class NetworkConfig:
    """The arguments that rebuild an encoder's network. They are stored in the metadata of its weights file.

    Attributes:
        name: The architecture: a timm name, or a name with the prefix of another library.
        model_args: The arguments of the architecture.
        pooling: As in `EncoderSpec`. None is not stored, and means "last".
        drops_patches: As in `EncoderSpec`. None is not stored, and `EncoderSpec.from_dict` then infers the value.
        is_quantised: Whether the weights are rounded to int8 values with a scale, and stored in that form.
        tuned_shape: The input height and width of the fine-tuned network. None if there is no such network.
        output_blocks: The columns of the embedding that come from each network.
    """

    name: str
    model_args: dict[str, Any] = field(default_factory=dict)
    pooling: Pooling | None = None
    drops_patches: bool | None = None
    is_quantised: bool = False
    tuned_shape: Shape | None = None
    output_blocks: OutputBlocks = field(default_factory=OutputBlocks)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> NetworkConfig:
        """Return the configuration that `to_dict` stored in `values`. Other keys are ignored.

        Raises:
            KeyError: If `values` has no name.
        """
        model_args = values.get("model_args")
        return cls(
            name=values["name"],
            model_args={} if model_args is None else model_args,
            pooling=values.get("pooling"),
            drops_patches=values.get("drops_patches"),
            is_quantised=bool(values.get("int8")),
            tuned_shape=tuple(values.get("tuned_size", ())) or None,
            output_blocks=OutputBlocks(values.get("frozen_width")),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their keys in a weights file's metadata, without those that are unset.

        The order of the keys affects the digest of that file.
        """
        values = {
            "name": self.name,
            "model_args": self.model_args,
            "pooling": self.pooling,
            "drops_patches": self.drops_patches,
            "int8": self.is_quantised or None,
            "tuned_size": self.tuned_shape,
            "frozen_width": self.output_blocks.frozen_dim,
        }
        return {key: value for key, value in values.items() if value is not None}


@dataclass(eq=False)
class Encoder:
    """A network with its preprocessing. Embedding, fine-tuning and export use a network only through this type.

    `load_encoder` returns an encoder with a spec, whose weights must not be changed. `from_network` and `clone` return
    one without a spec, which can be trained, and which uses neither the embedding cache nor a cluster.

    Attributes:
        build_network: Returns the network. It is called once, when `network` is first needed.
        preprocessing: Converts an image to the input of the network.
        config: The arguments that rebuild the network.
        spec: Identifies the weights and the embedding. None for weights that have not been saved.
    """

    build_network: Callable[[], Module]
    preprocessing: Preprocessing
    config: NetworkConfig
    spec: EncoderSpec | None = None

    @staticmethod
    def from_network(network: Module, preprocessing: Preprocessing, config: NetworkConfig) -> Encoder:
        """Return an encoder that wraps `network` itself, and not a copy.

        Its `spec` is None, so it may be trained, and its embeddings are not cached.
        """
        return Encoder(lambda: network, preprocessing, config)

    @cached_property
    def network(self) -> Module:
        """The module that maps normalised images, N x C x H x W, to embeddings, N x D."""
        return self.build_network()

    @property
    def base_network(self) -> Module:
        """`network` without any `TokenPooling` wrapper, so that its parameters have their library's own names."""
        from acclimate.encoders.pooling import unwrap_pooling

        return unwrap_pooling(self.network)

    @property
    def name(self) -> str:
        """The name of the architecture."""
        return self.config.name

    @property
    def is_user_module(self) -> bool:
        """Whether the network is a module that the user passed in memory."""
        return self.name.startswith(MODULE_PREFIX)

    @property
    def output_blocks(self) -> OutputBlocks:
        """The columns of the embedding that come from the frozen network and from the fine-tuned one."""
        return self.config.output_blocks

    @property
    def cache_key(self) -> str | None:
        """The key of this encoder's embeddings in the cache. None if its weights are unsaved, and so have no `spec`."""
        return self.spec.compute_cache_key(self.preprocessing) if self.spec else None

    def clone(self) -> Encoder:
        """Return an encoder with a deep copy of the network. Its `spec` is None, so its weights may be changed."""
        return Encoder.from_network(deepcopy(self.network), self.preprocessing, self.config)


@dataclass
class ModuleBackbone:
    """A PyTorch module with its preprocessing, to pass as the `backbone` of a project.

    Attributes:
        network: Maps normalised images, N x C x H x W, to embeddings, N x D. The project uses a copy of it.
        preprocessing: Converts an image to the input of `network`.
    """

    network: "Module"
    preprocessing: "Preprocessing"
