"""The specification of an encoder. Importing this module loads neither PyTorch nor an imaging library."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from acclimate.errors import InvalidArgumentError
from acclimate.images.types import Resize

if TYPE_CHECKING:
    from acclimate.images.preprocessing import Preprocessing

Pooling = Literal["layers", "last"]

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_SIZE = 224
SIZE_RANGE = range(16, 2049)
# The backbone name of a user's `torch.nn.Module` starts with this.
MODULE_PREFIX = "module/"
WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar")
# Release 0.2.0 dropped patches at this input size and above.
MIN_SIZE_WITH_DROPPED_PATCHES = 224


@dataclass(frozen=True)
class OutputBlocks:
    """The column ranges of an embedding: the frozen network's block, followed by the fine-tuned network's, if any.

    Attributes:
        frozen_dim: The number of columns in the frozen block. None if that block is the whole embedding.
    """

    frozen_dim: int | None = None

    @property
    def frozen(self) -> slice:
        """The columns of the frozen network."""
        return slice(self.frozen_dim)

    @property
    def tuned(self) -> slice | None:
        """The columns of the fine-tuned network, or None if there is none."""
        return slice(self.frozen_dim, None) if self.frozen_dim else None


@dataclass(frozen=True)
class EncoderSpec:
    """Identifies the function from an image to its embedding. Embeddings are comparable if their specs are equal.

    Projects, exports and .npz files store the fields under these names, and a model's fingerprint hashes them in this
    order. A user's request may leave `size` and `pooling` as None. The spec of a loaded encoder has both.

    Attributes:
        backbone: The name of the architecture, with timm's tag if the weights are pretrained.
        size: The longer side of the input, in pixels. None selects the architecture's default.
        resize: Whether the whole image is resized to the input size, or its centre is cropped.
        weights: The SHA-256 of the weights file, which also holds the preprocessing. None for timm's own weights.
        pooling: "last" for the network's own output, or "layers" to add features of its intermediate layers. None
            selects "layers" where the architecture supports it.
        frozen_width: The number of leading columns that come from the frozen network. None if nothing is fine-tuned.
        drops_patches: Whether the last quarter of the blocks receives every second patch, as in release 0.2.0.
        VERSION: The version of the embedding code. Increment it when a change to decoding, resizing or pooling alters
            the embeddings, or the value range measured for a file. That invalidates the cache.
        PRECISION: The floating-point type in which embeddings are computed, on every device.

    Raises:
        InvalidArgumentError: If `size`, `resize`, `weights` or `pooling` is invalid.
    """

    VERSION: ClassVar[int] = 5
    PRECISION: ClassVar[str] = "float32"

    backbone: str = DEFAULT_BACKBONE
    size: int | None = None
    resize: Resize = "whole"
    weights: str | None = None
    pooling: Pooling | None = None
    frozen_width: int | None = None
    drops_patches: bool = False

    def __post_init__(self) -> None:
        """Raise `InvalidArgumentError` if `resize`, `pooling`, `size` or `weights` is invalid."""
        if self.resize not in get_args(Resize):
            self._reject_field("resize", "'whole' or 'crop'")
        if self.pooling not in (None, *get_args(Pooling)):
            self._reject_field("pooling", "'layers' or 'last'")
        if self.size is not None and self.size not in SIZE_RANGE:
            self._reject_field("size", f"{SIZE_RANGE[0]} to {SIZE_RANGE[-1]} pixels")
        if self.weights is not None and not re.fullmatch("[0-9a-f]{64}", self.weights):
            self._reject_field("weights", "a SHA-256 digest")

    def _reject_field(self, name: str, expected: str) -> None:
        """Raise `InvalidArgumentError` for the field `name`. `expected` describes its valid values."""
        value = getattr(self, name)
        raise InvalidArgumentError(f"{name} must be {expected}, not {value!r}.", parameter=name, value=value)

    def __str__(self) -> str:
        """Return the backbone's name for messages, with the digest of custom weights or else with the settings."""
        if self.weights:
            return f"{self.backbone} with custom weights ({self.weights[:8]})"
        text = f"{self.backbone} with size={self.size}, resize={self.resize!r}, pooling={self.pooling!r}"
        return f"{text} and the dropped patches of release 0.2.0" if self.drops_patches else text

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> EncoderSpec:
        """Return the spec that `to_dict` stored in `values`, in this release or an earlier one.

        A missing field gets the value that earlier releases implied. `pooling` is then "last", and `drops_patches` is
        true for the default backbone with "layers" pooling at 224 pixels or more, as in release 0.2.0.

        Raises:
            TypeError: If `values` has an unknown key.
            InvalidArgumentError: If a value is invalid.
        """
        arguments: dict[str, Any] = {"pooling": "last", **values}
        spec = cls(**arguments)
        if "drops_patches" in values:
            return spec
        is_default = spec.backbone == DEFAULT_BACKBONE and spec.pooling == "layers"
        return replace(spec, drops_patches=is_default and (spec.size or 0) >= MIN_SIZE_WITH_DROPPED_PATCHES)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by name, as the JSON values that projects and exports store."""
        return asdict(self)

    @property
    def output_blocks(self) -> OutputBlocks:
        """The columns of the embedding that come from the frozen network and from the fine-tuned one."""
        return OutputBlocks(self.frozen_width)

    @property
    def has_tuned_block(self) -> bool:
        """Whether part of the embedding comes from a fine-tuned network."""
        return self.output_blocks.tuned is not None

    @property
    def is_user_module(self) -> bool:
        """Whether the backbone is a module that the user must pass in memory."""
        return self.backbone.startswith(MODULE_PREFIX)

    def compute_cache_key(self, preprocessing: Preprocessing) -> str:
        """Return the encoder's key in the embedding cache: all that determines an embedding, except the image.

        Args:
            preprocessing: The preprocessing that this spec resolves to. For pretrained weights it comes from timm's
                configuration, which can change between versions of timm.
        """
        return json.dumps([self.VERSION, self.PRECISION, self.to_dict(), repr(preprocessing)])


def is_transformers_name(name: object) -> bool:
    """Return whether `name` is a directory with a config.json, or a hub repository outside timm's namespace."""
    is_hub_name = isinstance(name, str) and bool(re.fullmatch(r"(?!timm/)\w[\w.-]*/\w[\w.-]*", name))
    return is_hub_name or (isinstance(name, str | Path) and Path(name, "config.json").is_file())
