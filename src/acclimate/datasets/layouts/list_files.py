"""Read the text files of `path label` lines that domain adaptation benchmarks publish."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.duplicates import ListedDataset
from acclimate.datasets.labels import MISSING_LABEL
from acclimate.datasets.layouts.directory_names import find_containers
from acclimate.datasets.listing import is_image_name
from acclimate.datasets.paths import check_any_exists, is_file, resolve_item_ids
from acclimate.datasets.remote import is_table_url
from acclimate.datasets.text_files import read_text
from acclimate.utils.sampling import sample_at_least

MIN_SAMPLE_SIZE = 20


def read_list_file(list_path: Path, with_labels: bool) -> Dataset:
    """Read a list that has an image path on each line, optionally followed by whitespace and a label.

    Args:
        list_path: The text file.
        with_labels: Whether to read the labels.

    Raises:
        ImagesNotFoundError: None of the listed images exists.
        ConflictingLabelsError: An image is listed with two classes.
    """
    entries = [_parse_line(line.strip()) for line in read_text(list_path).splitlines() if line.strip()]
    names = [name for name, _ in entries]
    paths = [PurePosixPath(name.replace("\\", "/")) for name in names]
    labels = _replace_numbers_by_directory_names(paths, [label for _, label in entries])

    root = list_path.parent.resolve()
    if not any(map(is_table_url, names)):
        root, prefix_length = _find_root(root, paths)
        if prefix_length:
            names = _strip_leading_parts(paths, prefix_length)
    ids = resolve_item_ids(root, names)
    check_any_exists(list_path, root, ids)
    dataset = ListedDataset.from_rows(list_path, ids, root)
    return replace(dataset, labels=dataset.merge_labels(labels)) if with_labels else dataset


def _parse_line(line: str) -> tuple[str, str | None]:
    """Split a line such as `cat/my photo.jpg 3` into the image path and the label, which is None if there is none."""
    if is_image_name(line) or len(line.split()) == 1:
        return line, None
    path, label = line.rsplit(maxsplit=1)
    return path, label


def _replace_numbers_by_directory_names(paths: list[PurePosixPath], labels: list[str | None]) -> list[str | None]:
    """Return each image's directory name as its label, if numeric labels and directory names correspond one to one.

    Published lists number the same classes in different orders, so names are preferred, and the label -1 becomes None.
    `labels` is returned unchanged without such a correspondence, or if there is only one directory name, or only names
    such as `train` and `test`.
    """
    pairs = {(path.parent.name, label) for path, label in zip(paths, labels, strict=True) if label != MISSING_LABEL}
    names_by_number = {label: name for name, label in pairs if label and label.isdecimal()}
    directory_names = set(names_by_number.values())
    is_one_to_one = len(pairs) == len(names_by_number) == len(directory_names)
    if not is_one_to_one or len(directory_names) < 2 or find_containers(directory_names) == directory_names:
        return labels
    return [names_by_number.get(label or "") for label in labels]


def _find_root(list_directory: Path, paths: list[PurePosixPath]) -> tuple[Path, int]:
    """Return the directory in which the `paths` of a list file resolve, and how many leading components to strip.

    Lists often include directories that exist only on their author's machine. `list_directory` and its parent are
    tried with ever shorter paths until a sampled image exists. If none does, the result is `(list_directory, 0)`.
    """
    sample = sample_at_least(paths, MIN_SAMPLE_SIZE)
    for prefix_length in range(min((len(path.parts) for path in sample), default=0)):
        for root in (list_directory, list_directory.parent):
            ids = resolve_item_ids(root, _strip_leading_parts(sample, prefix_length))
            if any(is_file(root, item_id) for item_id in ids):
                return root, prefix_length
    return list_directory, 0


def _strip_leading_parts(paths: Sequence[PurePosixPath], part_count: int) -> list[str]:
    """Return each of `paths` as a string, without its first `part_count` components."""
    return [str(PurePosixPath(*path.parts[part_count:])) for path in paths]
