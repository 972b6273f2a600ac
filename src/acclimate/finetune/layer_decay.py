"""Layer-wise learning rate decay: the general features near the input change least."""

from itertools import groupby
from typing import Any

import numpy as np
from timm.models import group_parameters
from torch import nn

# Batch normalisation undoes much of each step. ResNet-18 and ResNet-50 both learnt far better with this factor.
BATCH_NORM_FACTOR = 4


def create_parameter_groups(
    network: nn.Module, relative_rate: float, decay: float, frozen_fraction: float
) -> list[dict]:
    """Freeze the lowest layers of `network`, and return an optimiser's parameter group for each other layer.

    Args:
        network: The network, with its library's own structure.
        relative_rate: The top layer's learning rate, as a fraction of the median standard deviation of the weights.
            That deviation differs by a factor of 16 between networks.
        decay: The learning rate at the input, as a fraction of the top layer's.
        frozen_fraction: The fraction of the layers, from the input up, to freeze.
    """
    deviations = [parameter.std().item() for parameter in network.parameters() if parameter.ndim > 1]
    top_rate = relative_rate * float(np.median(deviations))
    if any(isinstance(module, nn.BatchNorm2d) for module in network.modules()):
        top_rate *= BATCH_NORM_FACTOR
    layers = _list_layers(network)
    frozen_count = round(frozen_fraction * len(layers))
    groups = []
    for index, parameters in enumerate(layers):
        is_trained = index >= frozen_count
        for parameter in parameters:
            parameter.requires_grad_(is_trained)
        if is_trained:
            distance_from_top = 1 - (index + 1) / len(layers)
            groups.append({"params": parameters, "lr": top_rate * decay**distance_from_top})
    return groups


def _list_layers(network: Any) -> list[list[nn.Parameter]]:
    """Return the parameters of each layer, from the input up: by timm's blocks if it has them, or else by module."""
    if hasattr(network, "group_matcher"):
        names_by_layer = group_parameters(network, network.group_matcher(coarse=False)).values()
        return [list(map(network.get_parameter, names)) for names in names_by_layer]
    by_module = groupby(network.named_parameters(), lambda entry: entry[0].rpartition(".")[0])
    return [[parameter for _, parameter in entries] for _, entries in by_module]
