"""Build small data sets on disk from path patterns. The image files are empty, since no reader decodes them."""

from pathlib import PurePosixPath

CLASSES = ["cat", "dog", "fox"]
# The file stem and the class of each of six items.
ITEMS = [(f"{index:03}", CLASSES[index % 3]) for index in range(6)]
SPLITS = ("train", "test")


def write_files(root, contents_by_name):
    """Write each text or bytes value to its relative path below `root`, and return `root`."""
    for name, content in contents_by_name.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def write_empty_files(root, *names):
    """Create an empty file at each relative path below `root`, and return `root`."""
    return write_files(root, dict.fromkeys(names, ""))


def make_images(pattern, splits=SPLITS):
    """Return an empty file for each item and split. `pattern` may have the fields `split`, `stem` and `label`."""
    return {pattern.format(split=split, stem=stem, label=label): "" for split in splits for stem, label in ITEMS}


def repeat_per_split(pattern, content):
    """Return a file with `content` for each split. `pattern` has the field `split`."""
    return {pattern.format(split=split): content for split in SPLITS}


def format_table(header, row_pattern):
    """Return `header`, if any, and a row for each item. `row_pattern` may have the fields `stem` and `label`."""
    rows = [row_pattern.format(stem=stem, label=label) for stem, label in ITEMS]
    return "\n".join([header, *rows] if header else rows)


def format_one_hot_table(header, row_pattern):
    """Return `header` and a row for each item. `row_pattern` receives the stem, then 0 or 1 for each class."""
    rows = [row_pattern.format(stem, *(int(label == name) for name in CLASSES)) for stem, label in ITEMS]
    return "\n".join([header, *rows])


def get_labels_by_id(dataset):
    """Return the label of each item of `dataset`, by id."""
    return dict(zip(dataset.ids, dataset.labels, strict=True))


def get_stems_and_labels(dataset):
    """Return the distinct pairs of a file stem and a lower-case label in `dataset`, for comparison with `ITEMS`."""
    return {(PurePosixPath(item_id).stem, label.lower()) for item_id, label in get_labels_by_id(dataset).items()}
