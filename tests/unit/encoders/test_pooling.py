import numpy as np
import torch
from support.encoders import TRANSFORMER_DIM, make_input_batch, make_transformer
from torch import nn
from torch.nn.functional import normalize

from acclimate.encoders.pooling import DroppedPatchPooling, LastLayerPooling, LayerPooling


@torch.no_grad()
def test_layer_pooling_matches_loop_over_patches():
    transformer = make_transformer(8)
    images = make_input_batch(8)
    actual = LayerPooling(transformer)(images)[0]

    patches = []
    for block in (transformer.blocks[5], transformer.blocks[8]):
        block.register_forward_hook(lambda _, __, tokens: patches.append(transformer.norm(tokens)[0, 1:]))
    output = transformer(images)[0]
    middle_patches, upper_patches = patches
    moments = torch.zeros(3, TRANSFORMER_DIM)
    for index, patch in enumerate(upper_patches):
        y, x = (2 * coordinate / 3 - 1 for coordinate in divmod(index, 4))
        for moment, factor in zip(moments, (1, x, y), strict=True):
            moment += factor * np.exp(-(x * x + y * y) / 0.245) * patch
    parts = [output, middle_patches.sum(0), *moments]
    np.testing.assert_allclose(actual, torch.cat([part / part.norm() for part in parts]) / 5**0.5, atol=1e-4)


@torch.no_grad()
def test_dropped_patch_pooling_equals_repeating_each_kept_patch():
    transformer = make_transformer(32)
    images = make_input_batch(32)
    actual = DroppedPatchPooling(transformer)(images)
    undropped = LayerPooling(transformer)(images)
    np.testing.assert_allclose(actual[:, TRANSFORMER_DIM:], undropped[:, TRANSFORMER_DIM:], atol=1e-6)
    assert not np.allclose(actual, undropped, atol=1e-5)

    kept_indices = [1 + 16 * row + column for row in range(16) for column in range(row % 2, 16, 2)]
    transformer.blocks[8].register_forward_hook(lambda _, __, tokens: tokens[:, [0, *kept_indices, *kept_indices]])
    np.testing.assert_allclose(actual[:, :TRANSFORMER_DIM] * 5**0.5, normalize(transformer(images)), atol=1e-5)


def test_pooling_keeps_state_dict_keys_of_transformer():
    plain = nn.Sequential(make_transformer(8), make_transformer(8))
    wrapped = nn.Sequential(LayerPooling(make_transformer(8)), LastLayerPooling(make_transformer(8)))
    assert list(wrapped.state_dict()) == list(plain.state_dict())
    wrapped.load_state_dict({key: torch.ones_like(tensor) for key, tensor in plain.state_dict().items()})
    assert all((parameter == 1).all() for parameter in wrapped.parameters())
