"""Time the labelling page from a key press to the next image's frame, with 12-megapixel JPEGs and 345 classes.

python benchmarks/page.py [--tuning]    (after `make test`, which installs the browser)
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright
from results import print_header, print_row

from acclimate import Project

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import ServerProcess
from support.chromium import launch_chromium

CLASS_COUNT = 345
SOURCE_ITEMS_PER_CLASS = 4
EMBEDDING_DIM = 384
PHOTO_SHAPE = (3000, 4000, 3)
SCENE_SHAPE = (30, 40, 3)
NOISE_OPACITY = 0.12
# Input sizes of the backbone, in pixels. The size affects the page only through the load of a fine-tuning.
TUNING_INPUT_SIZE = 224
FROZEN_INPUT_SIZE = 56
KEY_PRESS_COUNT = 20
KEY_INTERVALS_MS = (1000, 500)
LAST_FRAME_TIMEOUT_MS = 200
# Each latency ends in the first task after the frame that displays the new image.
RECORD_LATENCIES_SCRIPT = """() => {
    window.latencies = [];
    let keyTime;
    addEventListener("keydown", (event) => (keyTime = event.timeStamp), true);
    const recordLatency = () => latencies.push(performance.now() - keyTime);
    const observer = new MutationObserver(() => requestAnimationFrame(() => setTimeout(recordLatency)));
    observer.observe(document.getElementById("image-viewer"), { childList: true });
}"""


def write_photos(directory: Path, photo_count: int, rng: np.random.Generator) -> None:
    """Write JPEG files of smooth random scenes, with pixel noise that gives them the file size of a photo."""
    directory.mkdir()
    noise = Image.fromarray(rng.integers(256, size=PHOTO_SHAPE, dtype=np.uint8))
    for index in range(photo_count):
        scene = Image.fromarray(rng.integers(256, size=SCENE_SHAPE, dtype=np.uint8)).resize(noise.size)
        Image.blend(scene, noise, NOISE_OPACITY).save(directory / f"{index}.jpg", quality=90)


def create_project(work_directory: Path, input_size: int) -> Project:
    """Create a project of photos, with an open batch that outlasts all the key presses."""
    rng = np.random.default_rng(0)
    photo_count = KEY_PRESS_COUNT * len(KEY_INTERVALS_MS) + 1
    photo_directory = work_directory / "photos"
    write_photos(photo_directory, photo_count, rng)
    print(f"Each photo is about {(photo_directory / '0.jpg').stat().st_size / 1e6:.1f} MB.\n")
    source_file = work_directory / "source.npz"
    labels = [f"class {index % CLASS_COUNT}" for index in range(SOURCE_ITEMS_PER_CLASS * CLASS_COUNT)]
    np.savez(source_file, x=rng.normal(size=(len(labels), EMBEDDING_DIM)), y=labels)
    project = Project.create(work_directory / "project", source_file, photo_directory, size=input_size, verbose=False)
    project.select(photo_count)
    return project


def measure_latencies(page: Page, interval_ms: int) -> list[float]:
    """Label images at one key press every `interval_ms`, and return the latency of each in milliseconds."""
    for _ in range(KEY_PRESS_COUNT):
        page.wait_for_timeout(interval_ms)  # Polling the page until it is ready would slow it down.
        page.keyboard.press("1")
    page.wait_for_timeout(LAST_FRAME_TIMEOUT_MS)
    return page.evaluate("() => latencies.splice(0)")


def print_latency_table(page: Page, url: str, is_tuning: bool) -> None:
    """Open the labelling page at `url`, and print a row for each interval between key presses."""
    page.goto(url)
    page.locator("#image-viewer img").wait_for()
    page.evaluate(RECORD_LATENCIES_SCRIPT)
    print_header("Interval (ms)", "Key presses", "Median (ms)", "Maximum (ms)", "Fine-tuning")
    for interval_ms in KEY_INTERVALS_MS:
        if is_tuning:
            page.request.post(f"{url}api/tune", data={})
        latencies = measure_latencies(page, interval_ms)
        # The state at the end shows whether the fine-tuning ran throughout.
        tuning_state = page.request.post(f"{url}api/status", data={}).json()["tuning"]["state"]
        print_row(interval_ms, len(latencies), f"{np.median(latencies):.0f}", f"{max(latencies):.0f}", tuning_state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tuning", action="store_true", help="Measure during a fine-tuning.")
    is_tuning = parser.parse_args().tuning
    with TemporaryDirectory() as work_directory, sync_playwright() as playwright:
        project = create_project(Path(work_directory), TUNING_INPUT_SIZE if is_tuning else FROZEN_INPUT_SIZE)
        server = ServerProcess(project.folder, "--no-tune").start()
        try:
            page = launch_chromium(playwright).new_page(viewport={"width": 1440, "height": 900})
            print_latency_table(page, server.url, is_tuning)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
