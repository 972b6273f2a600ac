"""Measure the rate at which images reach a network that takes no time, which approximates feeding a GPU.

python benchmarks/speed/feed.py IMAGES
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision.datasets import ImageFolder

from acclimate.encoders.batches import EmbeddingJob, embed_from_processes
from acclimate.encoders.digests import compute_file_digests
from acclimate.encoders.loading import load_encoder
from acclimate.images.preprocessing import Preprocessing
from acclimate.images.types import ImageFile

BATCH_SIZE = 128
MAX_WORKER_COUNT = 16


def feed_with_acclimate(paths: Sequence[Path], preprocessing: Preprocessing) -> int:
    """Hash and decode the files at `paths`, and return the number of images."""
    digests = compute_file_digests(paths, use_cache=True).digests
    jobs = [EmbeddingJob(digest, ImageFile(path), digest) for path, digest in zip(paths, digests, strict=True)]
    # The first pixel of each image is the substitute for its embedding.
    batches = embed_from_processes(jobs, preprocessing, lambda images: np.stack(images)[:, 0, 0], BATCH_SIZE)
    return sum(len(embeddings) for embeddings, _ in batches)


def feed_with_timm(image_directory: Path) -> int:
    """Decode the files in `image_directory` with a DataLoader, and return the number of images."""
    dataset = ImageFolder(image_directory, timm.data.create_transform(224, crop_pct=1, interpolation="bicubic"))
    worker_count = min(MAX_WORKER_COUNT, os.cpu_count())
    loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, num_workers=worker_count, multiprocessing_context="fork")
    return sum(len(batch) for batch, _ in loader)


def print_throughput(title: str, feed_images: Callable[[], int]) -> None:
    """Time `feed_images`, which returns a number of images, and print the rate."""
    start_time = time.perf_counter()
    image_count = feed_images()
    print(f"{title}: {image_count / (time.perf_counter() - start_time):.0f} images a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image_directory", type=Path, metavar="IMAGES")
    image_directory = parser.parse_args().image_directory
    paths = sorted(image_directory.rglob("*.jpg"))
    preprocessing = load_encoder().preprocessing
    print_throughput("timm", lambda: feed_with_timm(image_directory))
    print_throughput("Acclimate", lambda: feed_with_acclimate(paths, preprocessing))


if __name__ == "__main__":
    main()
