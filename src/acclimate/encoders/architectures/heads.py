"""Turn a classifier into a backbone whose embedding is the input of its linear heads."""

from torch import Tensor, nn
from torch.nn.functional import pad

# In a network built with this many classes, the heads are the layers of this size. No hidden layer has this prime size.
MARKER_CLASS_COUNT = 1013


class HeadInput(nn.Module):
    """Stands in for a classifier's final linear layer, so that the network outputs that layer's input features.

    A distilled classifier averages two heads. Each replacement scales its input and pads it with zeros, so that the
    average equals the concatenation of both inputs.

    Args:
        padding: Total input size of the heads before this one, and of those after it.
        head_count: Number of heads that the network averages.
    """

    def __init__(self, padding: tuple[int, int], head_count: int) -> None:
        super().__init__()
        self.padding = padding
        self.head_count = head_count

    def forward(self, features: Tensor) -> Tensor:
        """Return `features`, N x D, scaled by the number of heads and zero-padded to the total input size.

        The network then averages the outputs of its heads, which gives the concatenation of their inputs.
        """
        if self.head_count == 1:
            return features
        return pad(features * self.head_count, self.padding)


def remove_heads(network: nn.Module) -> nn.Module:
    """Make `network` output the input features of its linear heads instead of logits, in place, and return it.

    Each head is identified by its output size, and replaced with a `HeadInput`.

    Args:
        network: A classifier built with `MARKER_CLASS_COUNT` classes.
    """
    input_sizes = {
        name: layer.in_features
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear) and layer.out_features == MARKER_CLASS_COUNT
    }
    offset = 0
    for name, input_size in input_sizes.items():
        padding = (offset, sum(input_sizes.values()) - offset - input_size)
        network.set_submodule(name, HeadInput(padding, len(input_sizes)))
        offset += input_size
    return network
