"""Measure how often drift is reported for 60 images: held-out target images, source images, and corrupted ones.

python benchmarks/drift.py DATA
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from results import print_header, print_row
from tasks import REAL_SHIFTS, Shift, create_parser, embed_domain, embed_target, load_split, sample_split_indices

from acclimate.metrics.drift import SIGNIFICANCE_LEVEL, DriftReference
from acclimate.numerics.arrays import Floats

BATCH_SIZE = 60
SPLIT_COUNT = 10
BATCHES_PER_SPLIT = 10


def blur_image(image: Image.Image) -> Image.Image:
    """Apply a Gaussian blur whose radius is 1% of the longer side."""
    return image.filter(ImageFilter.GaussianBlur(max(image.size) / 100))


def darken_image(image: Image.Image) -> Image.Image:
    """Halve the brightness."""
    return ImageEnhance.Brightness(image).enhance(0.5)


CORRUPTIONS = {"Blur of 1% of the side": blur_image, "Half brightness": darken_image}


def embed_corrupted_images(paths: Sequence[Path], corrupt: Callable[[Image.Image], Image.Image]) -> Floats:
    """Return the embeddings of the images at `paths` after applying `corrupt` to each."""
    with TemporaryDirectory() as directory:
        class_directory = Path(directory, "any")
        class_directory.mkdir()
        for index, path in enumerate(paths):
            corrupt(Image.open(path).convert("RGB")).save(class_directory / f"{index}.png")
        return embed_domain(Path(directory)).embeddings


def has_drifted(reference: DriftReference, embeddings: Floats) -> bool:
    """Return whether the drift test rejects `embeddings` as a sample of the reference distribution."""
    return reference.compute_p_value(reference.whiten(embeddings)) < SIGNIFICANCE_LEVEL


def print_shift_row(data_directory: Path, shift: Shift) -> None:
    """Print the rates of drift for held-out and source batches, and the result for each corruption."""
    rng = np.random.default_rng(0)
    holdout_results = []
    source_results = []
    for seed in reversed(range(SPLIT_COUNT)):  # This ends on split 0, whose reference the corruptions use.
        split = load_split(data_directory, shift, seed)
        reference = DriftReference.fit(split.task.pool, rng)
        for _ in range(BATCHES_PER_SPLIT):
            holdout_results.append(has_drifted(reference, rng.permutation(split.holdout_embeddings)[:BATCH_SIZE]))
            source_results.append(has_drifted(reference, rng.permutation(split.task.source)[:BATCH_SIZE]))
    cells = [f"{100 * np.mean(holdout_results):.0f}", f"{100 * np.mean(source_results):.0f}"]

    target = embed_target(data_directory, shift)
    holdout_indices = sample_split_indices(target, seed=0).holdout
    paths = [target.files[index].path for index in rng.permutation(holdout_indices)[:BATCH_SIZE]]
    for corrupt in CORRUPTIONS.values():
        embeddings = embed_corrupted_images(paths, corrupt)
        cells.append("drift" if has_drifted(reference, embeddings) else "no drift")
    print_row(shift.dataset, *cells)


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data_directory
    print_header("Task", "Held-out target (%)", "Source (%)", *CORRUPTIONS)
    for shift in REAL_SHIFTS:
        print_shift_row(data_directory, shift)


if __name__ == "__main__":
    main()
