"""Compare Acclimate's speed and peak memory with those of its peers and baselines.

pip install ".[benchmark]"
python benchmarks/speed DATA [--only embed feed sdm selection first-batch] [--files N]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import ProcessCost, measure_command, measure_python

from acclimate import Project
from acclimate.project.pool.backlog import embed_next_entries

SCRIPT_DIRECTORY = Path(__file__).parent
TIMM_RUNTIMES = ["PyTorch"] if shutil.which("nvidia-smi") else ["PyTorch", "OpenVINO"]
CASE_NAMES = ["embed", "feed", "sdm", "selection", "first-batch"]
DEFAULT_EMBED_FILE_COUNT = 5000
DEFAULT_FEED_FILE_COUNT = 10_000
DEFAULT_FIRST_BATCH_FILE_COUNT = 100_000
SMALL_SAMPLE_SIZE = 400
BACKLOG_SAMPLE_SIZE = 1000
SUBDIRECTORY_COUNT = 100


def write_unique_copies(original_directory: Path, output_directory: Path, file_count: int) -> None:
    """Write `file_count` copies of the JPEG files in `original_directory`, with trailing bytes for distinct digests."""
    originals = sorted(original_directory.rglob("*.jpg"))
    for index in range(file_count):
        subdirectory = output_directory / str(index % SUBDIRECTORY_COUNT)
        subdirectory.mkdir(parents=True, exist_ok=True)
        original = originals[index % len(originals)]
        (subdirectory / f"{index}.jpg").write_bytes(original.read_bytes() + str(index).encode())


def copy_sample(data_directory: Path, output_directory: Path, file_count: int) -> None:
    """Copy `file_count` files, evenly spaced from the first to the last of all data sets except the digits."""
    paths = []
    for dataset_directory in sorted(data_directory.iterdir()):
        if dataset_directory.name != "digits":
            paths.extend(sorted(dataset_directory.glob("*/*/*")))
    class_directory = output_directory / "any"
    class_directory.mkdir(parents=True)
    for index in np.unique(np.linspace(0, len(paths) - 1, file_count).astype(int)):
        shutil.copy(paths[index], class_directory / f"{index}{paths[index].suffix}")


def load_sorted_embeddings(file: Path) -> np.ndarray:
    """Return the embeddings in an .npz file, sorted by id."""
    with np.load(file) as arrays:
        return arrays["x"][arrays["ids"].argsort()]


def compute_mean_cosine(first_file: Path, second_file: Path) -> float:
    """Return the mean cosine similarity between the embeddings of the same id in two .npz files."""
    first = load_sorted_embeddings(first_file)
    second = load_sorted_embeddings(second_file)
    return np.mean(np.vecdot(first, second) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1))


def print_comparison(title: str, acclimate_cost: ProcessCost, timm_cost: ProcessCost, runtime: str) -> None:
    """Print both costs, and Acclimate's speed as a multiple of timm's."""
    speedup = timm_cost.seconds / acclimate_cost.seconds
    print(f"{title}: {acclimate_cost}; timm in {runtime} {timm_cost}; {speedup:.2f}x", flush=True)


def compare_backbone(backbone: str, small_sample: Path, large_sample: Path, work_directory: Path) -> None:
    """Compare `acclimate embed` with a plain timm loop.

    Args:
        backbone: A timm model's name.
        small_sample: A directory of images. It selects timm's faster runtime, and times the options with which
            Acclimate reproduces timm's embeddings.
        large_sample: A directory of images, on which the default options are timed.
        work_directory: The directory for the output files.
    """
    acclimate_file = work_directory / "acclimate.npz"
    timm_file = work_directory / "timm.npz"

    def measure_timm(image_directory: Path, runtime: str) -> ProcessCost:
        return measure_python(SCRIPT_DIRECTORY / "plain_timm.py", image_directory, backbone, timm_file, runtime)

    def measure_acclimate(image_directory: Path, *options: str) -> ProcessCost:
        return measure_command("embed", image_directory, *options, "--backbone", backbone, "--out", acclimate_file)

    timm_costs = {runtime: measure_timm(small_sample, runtime) for runtime in TIMM_RUNTIMES}
    runtime = min(timm_costs, key=lambda name: timm_costs[name].seconds)
    acclimate_cost = measure_acclimate(small_sample, "--resize", "crop", "--pooling", "last")
    title = f"{backbone}, timm's embeddings (cosine {compute_mean_cosine(acclimate_file, timm_file):.4f})"
    print_comparison(title, acclimate_cost, timm_costs[runtime], runtime)

    acclimate_cost = measure_acclimate(large_sample)
    print_comparison(f"{backbone}, by default", acclimate_cost, measure_timm(large_sample, runtime), runtime)


def benchmark_embedding(data_directory: Path, work_directory: Path, file_count: int, backbones: list[str]) -> None:
    """Run `compare_backbone` for each of `backbones`, with a large sample of `file_count` files."""
    small_sample = work_directory / "small"
    large_sample = work_directory / "large"
    copy_sample(data_directory, small_sample, SMALL_SAMPLE_SIZE)
    copy_sample(data_directory, large_sample, file_count)
    for backbone in backbones:
        compare_backbone(backbone, small_sample, large_sample, work_directory)


def run_script(file_name: str, *arguments: Path) -> None:
    """Run a script of this directory in a new process."""
    subprocess.run([sys.executable, SCRIPT_DIRECTORY / file_name, *arguments], check=True)


def benchmark_feeding(data_directory: Path, work_directory: Path, file_count: int) -> None:
    """Run feed.py on `file_count` JPEG files."""
    image_directory = work_directory / "images"
    write_unique_copies(data_directory / "office31" / "amazon", image_directory, file_count)
    run_script("feed.py", image_directory)


def benchmark_first_batch(data_directory: Path, work_directory: Path, file_count: int) -> None:
    """Compare the time to the first batch of a pool of `file_count` files with the time to embed all of them.

    Embedding all would take hours, so that time is extrapolated from the first entries of the backlog.
    """
    source_directory = data_directory / "office31" / "webcam"
    target_directory = work_directory / "target"
    project_directory = work_directory / "project"
    write_unique_copies(data_directory / "office31" / "amazon", target_directory, file_count)
    init_cost = measure_command("init", project_directory, "--source", source_directory, "--target", target_directory)
    select_cost = measure_command("select", project_directory, "--out", work_directory / "batch.csv")

    database = Project.open(project_directory).database
    start_time = time.perf_counter()
    embed_next_entries(database, BACKLOG_SAMPLE_SIZE)
    images_per_second = BACKLOG_SAMPLE_SIZE / (time.perf_counter() - start_time)
    source_count = len(list(source_directory.rglob("*.jpg")))
    total_seconds = (file_count + source_count) / images_per_second
    speedup = total_seconds / (init_cost.seconds + select_cost.seconds)
    print(
        f"init: {init_cost}; select: {select_cost}; "
        f"all at {images_per_second:.1f} a second: {total_seconds:.0f} s; {speedup:.0f}x"
    )


def run_case(case_name: str, arguments: argparse.Namespace, work_directory: Path) -> None:
    """Run one of `CASE_NAMES` with the command-line `arguments`."""
    data_directory = arguments.data_directory
    match case_name:
        case "embed":
            file_count = arguments.files or DEFAULT_EMBED_FILE_COUNT
            benchmark_embedding(data_directory, work_directory, file_count, arguments.backbones)
        case "feed":
            benchmark_feeding(data_directory, work_directory, arguments.files or DEFAULT_FEED_FILE_COUNT)
        case "first-batch":
            benchmark_first_batch(data_directory, work_directory, arguments.files or DEFAULT_FIRST_BATCH_FILE_COUNT)
        case "sdm" | "selection":
            run_script(f"{case_name}.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=CASE_NAMES, default=CASE_NAMES)
    parser.add_argument("--files", type=int, help="The number of files for embed, feed and first-batch.")
    parser.add_argument("--backbones", nargs="+", default=["vit_small_patch14_dinov2.lvd142m"])
    arguments = parser.parse_args()
    for case_name in arguments.only:
        with TemporaryDirectory() as work_directory:
            os.environ["ACCLIMATE_CACHE"] = str(Path(work_directory, "cache"))  # Each case has a cold cache.
            run_case(case_name, arguments, Path(work_directory))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
