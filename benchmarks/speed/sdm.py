"""Compare the time of SDM-AG on a million items with that of computing their logits alone.

python benchmarks/speed/sdm.py
"""

import sys
import tracemalloc
from pathlib import Path

import torch
from timing import time_call

import acclimate

sys.path.append(str(Path(__file__).parents[1]))
from results import print_header, print_row

ITEM_COUNT = 1_000_000
FEATURE_DIM = 256
CLASS_COUNT = 345
BATCH_SIZE = 1000
# Computing the logits in blocks is faster than all at once.
LOGIT_BLOCK_SIZE = 4096
# The factor on the initial weights that makes the head confident.
CONFIDENT_WEIGHT_SCALE = 10


def print_head_row(title: str, features: torch.Tensor, head: torch.nn.Linear) -> None:
    """Print the time and the peak array memory of one selection with `head`."""
    logit_seconds = time_call(lambda: [head(block).shape for block in features.split(LOGIT_BLOCK_SIZE)]).seconds
    select_seconds = time_call(lambda: acclimate.select(features, head, BATCH_SIZE)).seconds
    tracemalloc.start()
    acclimate.select(features, head, BATCH_SIZE)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print_row(
        title,
        f"{select_seconds:.2f}",
        select_seconds / logit_seconds,
        f"{peak_bytes / 1e9:.2f} GB",
        f"{logit_seconds:.2f}",
    )


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    features = torch.randn(ITEM_COUNT, FEATURE_DIM)
    head = torch.nn.Linear(FEATURE_DIM, CLASS_COUNT)
    print_header("Head", "Seconds", "Times the logits", "Arrays beyond the input", "Logits alone (s)")
    print_head_row("Uncertain on every item, as before training", features, head)
    head.weight *= CONFIDENT_WEIGHT_SCALE
    print_head_row("Confident", features, head)


if __name__ == "__main__":
    main()
