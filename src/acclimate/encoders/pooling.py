"""Modules that wrap a timm vision transformer, extract its tokens and pool them into one embedding."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from timm.models import Eva, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import normalize, scaled_dot_product_attention

# The number of blocks that `LayerPooling` needs.
MIN_BLOCK_COUNT = 4
# The standard deviation of the Gaussian window, as a fraction of half the image's side.
WINDOW_STD = 0.35
# Patches are dropped only from a grid with at least this many rows and columns.
MIN_GRID_SIDE_FOR_DROPPING = 16

_WRAPPER_PREFIX = "transformer."


class TokenPooling[Tokens](nn.Module):
    """Maps normalised images, N x C x H x W, to embeddings in two steps: `extract_tokens` and `pool_tokens`.

    The state dict has the keys of the transformer itself, so a weights file does not depend on the pooling.

    Args:
        transformer: A network for which `is_vision_transformer` is true.
    """

    def __init__(self, transformer: nn.Module) -> None:
        """Wrap `transformer`, and register the hooks that hide the wrapper's prefix from state dict keys."""
        super().__init__()
        self.transformer: Any = transformer
        self.training = transformer.training
        self.register_state_dict_post_hook(_remove_wrapper_prefix)
        self.register_load_state_dict_pre_hook(_add_wrapper_prefix)

    def forward(self, images: Tensor) -> Tensor:
        """Return the embeddings of `images`."""
        return self.pool_tokens(self.extract_tokens(images))

    def extract_tokens(self, images: Tensor) -> Tokens:
        """Run the transformer on `images`, and return the tokens that `pool_tokens` needs."""
        raise NotImplementedError

    def pool_tokens(self, tokens: Tokens) -> Tensor:
        """Return one embedding for each image from the result of `extract_tokens`."""
        raise NotImplementedError


class LastLayerPooling(TokenPooling[Tensor]):
    """The pooling of a fine-tuned transformer: its own output, and the mean of its last patch tokens."""

    def extract_tokens(self, images: Tensor) -> Tensor:
        """Return the last layer's prefix tokens followed by its patch tokens, N x T x D."""
        return self.transformer.forward_features(images)

    def pool_tokens(self, tokens: Tensor) -> Tensor:
        """Return the transformer's own pooled output, concatenated with the mean of the patch `tokens`, N x 2D."""
        output = self.transformer.forward_head(tokens)
        patches = tokens[:, self.transformer.num_prefix_tokens :]
        return torch.cat([output, patches.mean(1)], 1)


class LayerTokens(NamedTuple):
    """Tokens from three depths of a transformer, each after its final layer normalisation.

    Attributes:
        last: The last layer's tokens, N x T x D, starting with the class token.
        middle_patches: The patch tokens at half the depth, N x P x D, in row-major order.
        upper_patches: The patch tokens at three quarters of the depth, N x P x D.
    """

    last: Tensor
    middle_patches: Tensor
    upper_patches: Tensor


class LayerPooling(TokenPooling[LayerTokens]):
    """The "layers" pooling: five parts of equal norm, which together have unit norm.

    The parts are the transformer's own output; the mean patch at half the depth; and, at three quarters of the depth,
    the sum of the patches under a central Gaussian window, with its horizontal and vertical first moments. The last
    layer is trained to be invariant to texture and position, which distinguish cells, fields, characters and gestures.
    """

    @property
    def block_indices(self) -> list[int]:
        """The indices of the blocks at half and at three quarters of the depth, whose patch tokens are pooled."""
        block_count = len(self.transformer.blocks)
        return [block_count // 2 - 1, 3 * block_count // 4 - 1]

    def extract_tokens(self, images: Tensor) -> LayerTokens:
        """Return the tokens of the last layer, and the patch tokens of the two intermediate layers."""
        last, patches = self.transformer.forward_intermediates(
            images, indices=self.block_indices, norm=True, output_fmt="NLC"
        )
        return LayerTokens(last, *patches)

    def pool_tokens(self, tokens: LayerTokens) -> Tensor:
        """Return unit-norm embeddings, N x 5D, that concatenate five L2-normalised parts.

        The parts are the transformer's own output, the mean of the middle layer's patches, and three spatially weighted
        sums of the upper layer's patches: a central Gaussian, and its horizontal and vertical first moments.
        """
        moment_weights = torch.tensor(_compute_moment_weights(*self.transformer.patch_embed.grid_size))
        moments = moment_weights.to(tokens.upper_patches) @ tokens.upper_patches
        parts = [self.transformer.forward_head(tokens.last), tokens.middle_patches.mean(1), *moments.unbind(1)]
        return torch.cat([normalize(part.float()) for part in parts], 1) / len(parts) ** 0.5


class DroppedPatchPooling(LayerPooling):
    """`LayerPooling` with the last quarter of the blocks run on every second patch.

    Projects and exports of release 0.2.0 were trained on this embedding of the default backbone. Only the class token
    is read from the last blocks, and half of the patches determine most of it.
    """

    def extract_tokens(self, images: Tensor) -> LayerTokens:
        """Return the tokens of three depths, running the last quarter of the blocks on a chequerboard of the patches.

        The `last` field then has only the class token. A grid with a side below `MIN_GRID_SIDE_FOR_DROPPING` keeps all
        its patches, as in `LayerPooling`.
        """
        transformer = self.transformer
        row_count, column_count = transformer.patch_embed.grid_size
        if min(row_count, column_count) < MIN_GRID_SIDE_FOR_DROPPING:
            return super().extract_tokens(images)
        (middle_patches, _), (upper_patches, class_token) = transformer.forward_intermediates(
            images,
            self.block_indices,
            return_prefix_tokens=True,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        chequerboard = [index for index in range(row_count * column_count) if sum(divmod(index, column_count)) % 2 == 0]
        kept_patches = upper_patches.index_select(1, torch.tensor(chequerboard, device=upper_patches.device))
        tokens = torch.cat([class_token, kept_patches], 1)
        # Each kept patch represents two, so the attention weight of the class token is halved.
        attention_bias = torch.tensor([[[[-math.log(2)] + [0.0] * len(chequerboard)]]]).to(tokens)
        for block in transformer.blocks[self.block_indices[-1] + 1 : -1]:
            tokens = block(tokens, attn_mask=attention_bias)
        last = _compute_class_token(transformer.blocks[-1], tokens, attention_bias)
        return LayerTokens(transformer.norm(last), transformer.norm(middle_patches), transformer.norm(upper_patches))


def is_vision_transformer(network: nn.Module) -> bool:
    """Return whether `network` is a plain timm vision transformer whose input size can be changed."""
    return type(network) in (VisionTransformer, Eva) and hasattr(network.patch_embed, "set_input_size")


def apply_pooling(network: nn.Module, pooling: str | None, drops_patches: bool | None) -> nn.Module:
    """Return `network` wrapped to pool its intermediate layers if `pooling` is "layers", or else unchanged.

    With `drops_patches`, the wrapper runs the last quarter of the blocks on every second patch.
    """
    if pooling != "layers":
        return network
    return DroppedPatchPooling(network) if drops_patches else LayerPooling(network)


def unwrap_pooling(network: nn.Module) -> nn.Module:
    """Return the transformer inside a `TokenPooling`, or any other `network` unchanged."""
    return network.transformer if isinstance(network, TokenPooling) else network


def _remove_wrapper_prefix(_module: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Remove "transformer." from the keys of `state` after `prefix`, in place. This is a `state_dict` hook."""
    _replace_key_prefix(state, prefix + _WRAPPER_PREFIX, prefix)


def _add_wrapper_prefix(_module: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Insert "transformer." in the keys of `state` after `prefix`, in place. This is a `load_state_dict` hook."""
    _replace_key_prefix(state, prefix, prefix + _WRAPPER_PREFIX)


def _replace_key_prefix(state: dict[str, Tensor], old_prefix: str, new_prefix: str) -> None:
    """Rename each key of `state` that starts with `old_prefix` to start with `new_prefix`, in place."""
    for key in [key for key in state if key.startswith(old_prefix)]:
        state[new_prefix + key.removeprefix(old_prefix)] = state.pop(key)


def _compute_moment_weights(row_count: int, column_count: int) -> list[list[float]]:
    """Return 3 x P weights for a grid of P patches: a central Gaussian, and that Gaussian times x and times y.

    x and y range from -1 to 1. The weights are Python floats, which every runtime traces as constants.
    """
    x, y = (axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, column_count), np.linspace(-1, 1, row_count)))
    window = np.exp(-(y**2 + x**2) / (2 * WINDOW_STD**2))
    return np.stack([window, x * window, y * window]).tolist()


def _compute_class_token(block: Any, tokens: Tensor, attention_bias: Tensor) -> Tensor:
    """Run the transformer `block` on `tokens`, and return only the class token's output, N x 1 x D.

    That costs a quarter as much as the output of all tokens. `attention_bias` is added to the attention logits.
    """
    heads = block.attn.qkv(block.norm1(tokens)).unflatten(2, (3, block.attn.num_heads, -1))
    queries, keys, values = heads.permute(2, 0, 3, 1, 4).unbind()
    attended = scaled_dot_product_attention(queries[:, :, :1], keys, values, attention_bias).flatten(1)[:, None]
    token = tokens[:, :1] + block.ls1(block.attn.proj(attended))
    return token + block.ls2(block.mlp(block.norm2(token)))
