"""Random augmentations that preserve an image's class. There is no flip, which would turn a b into a d.

torchvision's transforms draw one transform for a whole batch. Called for each image, they take three times as long as
these at 48 pixels, though a little less at 224, and they fill the corners with one colour.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

MAX_ROTATION = math.radians(12)
MAX_ZOOM = 0.2
MAX_SHIFT = 0.2  # As a fraction of half the side.
MAX_CONTRAST_CHANGE = 0.3
MAX_BRIGHTNESS_CHANGE = 0.1


def augment_batch(batch: Tensor) -> Tensor:
    """Apply a random affine transform, contrast and brightness to each image of `batch`, N x C x H x W from 0 to 1."""
    batch = _apply_random_affine(batch)
    contrast_change = MAX_CONTRAST_CHANGE * _sample_uniform(batch, 1)
    brightness_change = MAX_BRIGHTNESS_CHANGE * _sample_uniform(batch, 1)
    return (batch + contrast_change * (batch - 0.5) + brightness_change).clamp(0, 1)


def _apply_random_affine(batch: Tensor) -> Tensor:
    """Return the N x C x H x W `batch` with each image randomly rotated, zoomed and shifted, with border padding."""
    rotation, zoom, second_zoom, shift_x, shift_y = _sample_uniform(batch, 5).flatten(1).T
    scale_x = 1 + MAX_ZOOM * zoom
    scale_y = 1 + MAX_ZOOM * (zoom + second_zoom) / 2
    cosine = (MAX_ROTATION * rotation).cos()
    sine = (MAX_ROTATION * rotation).sin()
    height, width = batch.shape[2:]
    # The grid spans -1 to 1 on both axes, so without this factor a rotation would shear a non-square image.
    aspect_ratio = width / height
    first_row = [scale_x * cosine, -scale_x * sine / aspect_ratio, MAX_SHIFT * shift_x]
    second_row = [scale_y * sine * aspect_ratio, scale_y * cosine, MAX_SHIFT * shift_y]
    matrices = torch.stack(first_row + second_row, 1).view(-1, 2, 3)
    grid = affine_grid(matrices, list(batch.shape), align_corners=False)
    # The grid is clamped, because the MPS backend has no border padding.
    bound = grid.new_tensor([1 - 1 / width, 1 - 1 / height])
    return grid_sample(batch, grid.clamp(-bound, bound), align_corners=False)


def _sample_uniform(batch: Tensor, count: int) -> Tensor:
    """Return `count` uniform random values in [-1, 1) per image of `batch`, as N x `count` x 1 x 1 on its device."""
    return 2 * torch.rand(len(batch), count, 1, 1).to(batch.device) - 1
