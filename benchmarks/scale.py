"""Time every command and every action of the labelling page, in seconds, on synthetic embeddings with image files.

python benchmarks/scale.py WORK [--items 1000000] [--classes 100] [--width 384]

WORK keeps the image files, so that later runs reuse them.
"""

import argparse
import csv
import io
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import httpx
from PIL import Image
from results import print_header, print_row
from speed.timing import measure_command
from synthetic import generate_domains

from acclimate import Project
from acclimate.numerics.arrays import Ints

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import ServerProcess

BATCH_SIZE = 50
AUDIT_SIZE = 100
CENTRE_SCALE = 0.4
MIN_SOURCE_SIZE = 5000
MIN_SOURCE_ITEMS_PER_CLASS = 5
FILES_PER_DIRECTORY = 1000
GRID_SIZE = 18
REVIEW_PAGE_SIZE = 48
TAB_ID = "tab"
POLL_INTERVAL_SECONDS = 0.1
REQUEST_TIMEOUT_SECONDS = 600


@contextmanager
def print_duration(title: str) -> Iterator[None]:
    """Print a row with the duration of the `with` block."""
    start_time = time.perf_counter()
    yield
    print_row(title, f"{time.perf_counter() - start_time:.2f}")


def write_images(directory: Path, image_count: int) -> list[str]:
    """Return the paths of `image_count` JPEG files, and write them unless the last one exists.

    All are the same image, with trailing bytes for distinct digests. A file's stem is its index.
    """
    paths = [f"{directory}/{index // FILES_PER_DIRECTORY}/{index}.jpg" for index in range(image_count)]
    if Path(paths[-1]).exists():
        return paths
    jpeg = io.BytesIO()
    Image.new("RGB", (8, 8)).save(jpeg, "JPEG", optimize=True)
    for index, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg.getvalue() + str(index).encode())
    return paths


def create_project(project_directory: Path, item_count: int, class_count: int, embedding_dim: int) -> Ints:
    """Replace `project_directory` with a synthetic project, and return the true class index of each pool item."""
    source_size = max(MIN_SOURCE_SIZE, MIN_SOURCE_ITEMS_PER_CLASS * class_count)
    domains = generate_domains(class_count, embedding_dim, CENTRE_SCALE, source_size, item_count)
    target = {"path": write_images(project_directory.with_name("images"), item_count), "embedding": domains.target}
    shutil.rmtree(project_directory, ignore_errors=True)
    with print_duration("`Project.create`"):
        Project.create(project_directory, (domains.source, domains.source_labels), target, verbose=False)
    return domains.target_labels


def get_true_class(item_id: str, pool_labels: Ints) -> str:
    """Return the class name of the item, whose file's stem is its pool index."""
    return str(pool_labels[int(Path(item_id).stem)])


def time_commands(project_directory: Path, pool_labels: Ints) -> None:
    """Print the duration of each command. Its output files are written beside `project_directory`."""

    def time_command(command: str, *arguments: object, title: str | None = None) -> None:
        cost = measure_command(command, project_directory, *arguments)
        print_row(title or f"`{command}`", cost.seconds)

    def label_batch(command: str, batch_size: int, title: str | None = None) -> None:
        batch_file = project_directory.with_name("batch.csv")
        batch_file.unlink(missing_ok=True)
        time_command(command, "-n", batch_size, "--out", batch_file, title=title)
        item_ids = [row["id"] for row in csv.DictReader(batch_file.read_text().splitlines())]
        lines = [f"{item_id},{get_true_class(item_id, pool_labels)}\n" for item_id in item_ids]
        batch_file.write_text("id,label\n" + "".join(lines))
        time_command("import", batch_file)

    label_batch("select", BATCH_SIZE, title="`select`, training first")
    label_batch("audit", AUDIT_SIZE)
    for command in ("train", "estimate", "status"):
        time_command(command)
    for command, file_name in {"labels": "labels.csv", "predict": "predict.csv", "report": "report.html"}.items():
        output_file = project_directory.with_name(file_name)
        output_file.unlink(missing_ok=True)
        time_command(command, "--out", output_file)
    export_directory = project_directory.with_name("model")
    shutil.rmtree(export_directory, ignore_errors=True)
    time_command("export", export_directory)


class PageClient:
    """Sends the requests of one tab of the labelling page, through an `http_client` for the base URL of its API."""

    def __init__(self, http_client: httpx.Client) -> None:
        self._http_client = http_client

    def get_json(self, route: str, **parameters: str) -> Any:
        """Send a GET request with the query `parameters`, and return the decoded response."""
        return self._http_client.get(route, params=parameters).raise_for_status().json()

    def post_json(self, route: str, **body: object) -> Any:
        """Send a POST request with the JSON `body`, and return the decoded response."""
        return self._http_client.post(route, json=body).raise_for_status().json()

    def wait_for_item(self) -> dict[str, Any]:
        """Lease an item. If the batch is finished, wait for the next one, and start it if the server pauses."""
        while True:
            assignment = self.post_json("lease", tab_id=TAB_ID, count=1)
            if assignment["items"]:
                return assignment["items"][0]
            if assignment["phase"] == "failed":
                raise RuntimeError(f"The round failed: {assignment['error']}")
            if assignment["phase"] == "paused":
                self.post_json("next-batch")
            else:
                time.sleep(POLL_INTERVAL_SECONDS)


def time_annotations(client: PageClient, pool_labels: Ints) -> str:
    """Label a batch one item at a time, print the durations, and return the last item's id.

    The token of each submission is its index in the batch.
    """
    item = client.wait_for_item()
    durations = []
    for index in range(BATCH_SIZE):
        annotation = item | {"label": get_true_class(item["id"], pool_labels)}
        start_time = time.perf_counter()
        response = client.post_json(
            "submit", tab_id=TAB_ID, count=1, token=str(index), author="Benchmark", annotations=[annotation]
        )
        durations.append(time.perf_counter() - start_time)
        next_items = response["assignment"]["items"]
        if next_items:
            item = next_items[0]
    print_row("Page: an answer", f"{median(durations):.3f}, at most {max(durations):.3f}")
    return item["id"]


def time_page_actions(client: PageClient, pool_labels: Ints) -> None:
    """Print the duration of each action of the labelling page."""
    item_id = time_annotations(client, pool_labels)
    with print_duration("Page: a round"):
        client.wait_for_item()
    with print_duration("Page: counts"):
        client.post_json("status")
    with print_duration("Page: undo"):
        client.post_json("undo", tab_id=TAB_ID, token=str(BATCH_SIZE - 1))
    with print_duration("Page: the grid"):
        client.post_json("lease", tab_id=TAB_ID, count=GRID_SIZE)
    with print_duration("Page: review"):
        client.post_json("items", indices=client.get_json("review")[:REVIEW_PAGE_SIZE])
    with print_duration("Page: search by id"):
        client.get_json("review", id_query="/777")
    with print_duration("Page: find similar"):
        client.get_json("similar", item_id=item_id)
    with print_duration("Page: examples"):
        client.get_json("examples", label=get_true_class(item_id, pool_labels))
    with print_duration("Page: the Overview"):
        client.get_json("overview")
    with print_duration("Page: rename a class"):
        client.post_json("classes/rename", name="0", to="zero")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    parser.add_argument("--items", type=int, default=1_000_000, help="The size of the pool.")
    parser.add_argument("--classes", type=int, default=100, help="The number of classes.")
    parser.add_argument("--width", type=int, default=384, help="The embedding dimension.")
    arguments = parser.parse_args()
    project_directory = arguments.work_directory.resolve() / "project"

    print_header("", f"{arguments.items:,} items, {arguments.classes:,} classes")
    pool_labels = create_project(project_directory, arguments.items, arguments.classes, arguments.width)
    time_commands(project_directory, pool_labels)
    with print_duration("Starting the server"):
        server = ServerProcess(project_directory, "--no-tune").start()
    try:
        with httpx.Client(base_url=f"{server.url}api/", timeout=REQUEST_TIMEOUT_SECONDS) as http_client:
            time_page_actions(PageClient(http_client), pool_labels)
    finally:
        server.kill()


if __name__ == "__main__":
    main()
