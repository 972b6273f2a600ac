"""Directories in the layouts of competitions, hubs and labelling tools."""

import json
from collections import Counter

import pyarrow.parquet
import pytest
from support.layouts import (
    CLASSES,
    ITEMS,
    SPLITS,
    format_one_hot_table,
    format_table,
    get_labels_by_id,
    get_stems_and_labels,
    make_images,
    repeat_per_split,
    write_empty_files,
    write_files,
)

from acclimate import DataPath
from acclimate.datasets.reading import read_dataset, read_labelled_dataset
from acclimate.errors.datasets import (
    AmbiguousClassesError,
    EmptyDatasetError,
    MissingLabelColumnError,
    MultiLabelError,
    NoClassesError,
    UnsupportedTaskError,
)


def make_class_label_parquet():
    records = [{"file_name": f"{stem}.jpg", "label": CLASSES.index(label)} for stem, label in ITEMS]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": CLASSES}}}})}
    buffer = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, metadata=metadata), buffer)
    return buffer.getvalue().to_pybytes()


FLAT_SPLITS = make_images("{split}/{stem}.jpg")
CLASS_DIRECTORIES = make_images("{label}/{stem}.jpg")
SITES_AND_CLASSES = make_images("{split}/{label}/{stem}.jpg", ["day", "night"])
ID_TABLE = format_table("id,label", "{stem},{label}")
JSON_LINES = "\n".join(json.dumps({"file_name": f"{stem}.jpg", "label": label}) for stem, label in ITEMS)
FIFTYONE_JSON = json.dumps({"classes": CLASSES, "labels": {stem: CLASSES.index(label) for stem, label in ITEMS}})
COCO_JSON = json.dumps({"images": [], "annotations": [{"category_id": 0}], "categories": [{"name": "cat"}]})
ROBOFLOW_TABLE = format_one_hot_table("filename, cat, dog, fox", "{}.jpg, {}, {}, {}")
YOLO_BOX = "1 0.5 0.5 1 1"

# The expected number of labelled items, and the files.
LAYOUTS = {
    "Roboflow": (12, FLAT_SPLITS | repeat_per_split("{split}/_classes.csv", ROBOFLOW_TABLE)),
    "JSON Lines metadata": (12, FLAT_SPLITS | repeat_per_split("{split}/metadata.jsonl", JSON_LINES)),
    "Parquet metadata": (12, FLAT_SPLITS | repeat_per_split("{split}/metadata.parquet", make_class_label_parquet())),
    "metadata below a wrapper": (
        12,
        make_images("data/{split}/{stem}.jpg")
        | repeat_per_split("data/{split}/metadata.csv", format_table("file_name,species", "{stem}.jpg,{label}")),
    ),
    "test labels of -1": (
        6,
        FLAT_SPLITS
        | {"train/metadata.csv": format_table("file_name,label", "{stem}.jpg,{label}")}
        | {"test/metadata.csv": format_table("file_name,label", "{stem}.jpg,-1")},
    ),
    "FiftyOne": (12, make_images("{split}/data/{stem}.jpg") | repeat_per_split("{split}/labels.json", FIFTYONE_JSON)),
    "Kaggle": (
        6,
        make_images("{split}_images/{stem}.jpg")
        | {"train.csv": ID_TABLE, "test.csv": format_table("id", "{stem}")}
        | {"sample_submission.csv": format_table("id,label", "{stem},cat")},
    ),
    "a table for each split": (12, FLAT_SPLITS | repeat_per_split("{split}.csv", ID_TABLE)),
    "tables in a sibling directory": (
        12,
        make_images("images/{split}/{stem}.jpg") | repeat_per_split("annotations/{split}.csv", ID_TABLE),
    ),
    "prefixed splits": (
        12,
        make_images("seg_{split}/seg_{split}/{label}/{stem}.jpg") | {"seg_pred/seg_pred/1.jpg": ""},
    ),
    "splits with years": (12, make_images("{split}2017/{label}/{stem}.jpg")),
    "camel-case splits": (12, make_images("{split}/{label}/{stem}.jpg", ["TrainingSet", "ValidationData"])),
    "folds": (12, make_images("{split}/{label}/{stem}.jpg", ["fold_1", "fold_2"])),
    "unrelated images beside the splits": (
        12,
        make_images("{split}/{label}/{stem}.jpg") | {"unlabeled/1.jpg": "", "misc/2.jpg": "", "cover.png": ""},
    ),
    "a test split with a dummy class": (6, make_images("train/{label}/{stem}.jpg") | {"test/unknown/1.jpg": ""}),
    "Tiny ImageNet": (6, make_images("train/{label}/images/{stem}.jpg") | {"val/images/1.jpg": ""}),
    "a nested copy": (6, CLASS_DIRECTORIES | make_images("pets/{label}/{stem}.jpg")),
    "a wrapper beside a test split": (
        12,
        make_images("pets/pets/{split}/{label}/{stem}.jpg") | {"test/test/1.jpg": ""},
    ),
    "masks beside images": (6, make_images("{label}/{stem}.png") | make_images("{label}/{stem}_mask.png")),
    "numbers that are not boxes": (6, make_images("images/{label}/{stem}.jpg") | {"parts.txt": "1 1 0 3 27.7"}),
    "labels for the training split only": (6, FLAT_SPLITS | {"labels.csv": ID_TABLE}),
    "unlabelled directories": (6, CLASS_DIRECTORIES | {"no_label/1.jpg": "", "_unlabeled/2.jpg": "", "-1/3.jpg": ""}),
    "splits within classes": (12, make_images("{label}/{split}/{stem}.jpg")),
    "masks within classes": (6, make_images("{label}/images/{stem}.jpg") | make_images("{label}/masks/{stem}.png")),
    "boxes within classes": (6, CLASS_DIRECTORIES | {"cat/000.txt": "0 0.5 0.5 0.1 0.1"}),
    "a table that agrees with the directories": (6, CLASS_DIRECTORIES | {"list.csv": ID_TABLE}),
    "another letter case in one split": (7, make_images("train/{label}/{stem}.jpg") | {"test/CAT/000.jpg": ""}),
}

# The files, the expected error, and the file or value that its message must name.
REJECTED_LAYOUTS = {
    "only splits": (FLAT_SPLITS, NoClassesError, "'test', 'train'"),
    "only qualified splits": (
        make_images("{split}/{stem}.jpg", ["train", "public_test", "private_test"]),
        NoClassesError,
        "'public_test'",
    ),
    "COCO in each split": (
        FLAT_SPLITS | repeat_per_split("{split}/_annotations.coco.json", COCO_JSON),
        UnsupportedTaskError,
        "test/_annotations.coco.json",
    ),
    "COCO beside batches": (
        make_images("{split}/{stem}.jpg", ["batch_1", "batch_2"]) | {"annotations.json": COCO_JSON},
        UnsupportedTaskError,
        "annotations.json",
    ),
    "YOLO in splits": (
        make_images("{split}/images/{stem}.jpg") | {"train/labels/000.txt": YOLO_BOX},
        UnsupportedTaskError,
        "train/labels/000.txt",
    ),
    "YOLO in sites": (
        make_images("{split}/images/{stem}.jpg", ["a", "b"]) | {"a/labels/000.txt": YOLO_BOX},
        UnsupportedTaskError,
        "a/labels/000.txt",
    ),
    "Pascal VOC": (
        make_images("JPEGImages/{stem}.jpg") | {"Annotations/000.xml": "<bndbox>"},
        UnsupportedTaskError,
        "Annotations/000.xml",
    ),
    "a table of boxes": (
        FLAT_SPLITS | {"train/_annotations.csv": "filename,class,xmin\n000.jpg,cat,1"},
        UnsupportedTaskError,
        "train/_annotations.csv",
    ),
    "malformed metadata": (FLAT_SPLITS | {"train/metadata.jsonl": "{"}, NoClassesError, "metadata.jsonl, line 1"),
    "captions": (
        FLAT_SPLITS | {"train/metadata.csv": format_table("file_name,text", "{stem}.jpg,a {stem}")},
        MissingLabelColumnError,
        "metadata.csv",
    ),
    "a malformed table": (FLAT_SPLITS | {"train.csv": "id,label\n000,cat,dog"}, NoClassesError, "train.csv, line 2"),
    "an empty list": (FLAT_SPLITS | {"train.txt": ""}, NoClassesError, "train.txt"),
    "splits or classes": (FLAT_SPLITS | {"extra/1.jpg": ""}, AmbiguousClassesError, "'extra', 'test', 'train'"),
    "sites or classes": (SITES_AND_CLASSES, AmbiguousClassesError, "'cat', 'dog', 'fox' (depth 2)"),
    "sites with splits or classes": (
        make_images("{split}/train/{label}/{stem}.jpg", ["a", "b"]) | make_images("a/val/{label}/{stem}.jpg"),
        AmbiguousClassesError,
        "'cat', 'dog', 'fox' (depth 3)",
    ),
    "a table that corrects one label": (
        CLASS_DIRECTORIES | {"fixed.csv": ID_TABLE.removesuffix("fox") + "cat"},
        AmbiguousClassesError,
        "fixed.csv",
    ),
    "a table beside one directory per item": (
        make_images("s{stem}/{stem}.jpg") | {"list.csv": ID_TABLE},
        AmbiguousClassesError,
        "list.csv",
    ),
    "predictions": (
        make_images("{stem}.jpg") | {"output.csv": format_table("id,label,labelled_by", "{stem},{label},model")},
        NoClassesError,
        "output.csv contains",
    ),
    "several classes in a directory name": (CLASS_DIRECTORIES | {"cat;dog/1.jpg": ""}, MultiLabelError, "'cat;dog'"),
    "most images outside the directories": (
        make_images("{stem}.jpg") | {"a/1.jpg": "", "b/1.jpg": ""},
        AmbiguousClassesError,
        "'a', 'b'",
    ),
}


@pytest.mark.parametrize(
    "expected_labels",
    [
        {"a.jpg": None, "b.PNG": None},
        {"cat/a.jpg": "cat", "dog/night/b.jpg": "dog"},
        {"images/cat/a.jpg": "cat", "images/dog/b.jpg": "dog"},
        {"train/cat/a.jpg": "cat", "val/dog/b.jpg": "dog"},
        {"train/cat/a.jpg": "cat", "test/b.jpg": None},
        {"train/a.jpg": "train", "car/b.jpg": "car"},
    ],
)
def test_directory_names_are_labels_and_hidden_files_and_link_cycles_are_skipped(tmp_path, expected_labels):
    write_empty_files(tmp_path, *expected_labels, ".DS_Store", "cat/._a.jpg", ".thumbnails/c.jpg", "notes.txt")
    (tmp_path / "cycle").symlink_to(tmp_path)
    assert get_labels_by_id(read_dataset(tmp_path)) == expected_labels


@pytest.mark.parametrize(("labelled_count", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_supported_layout_gives_the_expected_labels(tmp_path, labelled_count, files):
    dataset = read_dataset(write_files(tmp_path, files))
    labelled = dataset.select_labelled()
    assert get_stems_and_labels(labelled) == set(ITEMS)
    assert len(labelled.ids) == labelled_count
    assert len(set(labelled.labels)) == len(CLASSES)
    has_added_note = len(labelled.notes) > len(dataset.notes)
    assert has_added_note == (len(dataset.ids) > labelled_count)


@pytest.mark.parametrize(
    "class_names",
    [
        ["train", "car"],
        ["bullet_train", "test_tube"],
        ["mask", "no_mask"],
        ["crack", "fold", "split"],
        ["baseball", "bat", "baseball bat", *"cdefghij"],
        ["image", "text"],
        ["-1", "1"],
        ["A", "a"],
    ],
)
def test_class_names_that_resemble_splits_masks_or_markers_are_kept(tmp_path, class_names):
    write_empty_files(tmp_path, *(f"{split}/{name}/1.jpg" for name in class_names for split in SPLITS))
    assert Counter(read_labelled_dataset(tmp_path).labels) == dict.fromkeys(class_names, 2)
    assert Counter(read_labelled_dataset(tmp_path / "test").labels) == dict.fromkeys(class_names, 1)


@pytest.mark.parametrize(("files", "error_type", "named_value"), REJECTED_LAYOUTS.values(), ids=REJECTED_LAYOUTS)
def test_rejected_layout_is_still_readable_without_labels(tmp_path, files, error_type, named_value):
    with pytest.raises(NoClassesError) as raised:
        read_labelled_dataset(write_files(tmp_path, files))
    assert raised.type is error_type
    assert named_value in raised.value.message
    assert read_dataset(tmp_path, with_labels=False).ids == sorted(name for name in files if name.endswith(".jpg"))


def test_class_depth_resolves_an_ambiguous_layout(tmp_path):
    write_files(tmp_path, SITES_AND_CLASSES)
    assert read_dataset(tmp_path).label_error.remedy.arguments == {"class_depth": ...}
    assert get_stems_and_labels(read_labelled_dataset(DataPath(tmp_path, class_depth=2))) == set(ITEMS)
    assert set(read_labelled_dataset(DataPath(tmp_path, class_depth=1)).labels) == {"day", "night"}


def test_note_on_an_unused_table_names_the_table_but_no_option(tmp_path):
    write_files(tmp_path, CLASS_DIRECTORIES | {"sizes.csv": format_table("id,width", "{stem},48")})
    (note,) = read_labelled_dataset(tmp_path).notes
    assert "sizes.csv" in note
    assert "label_column" not in note.replace("-", "_")


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(EmptyDatasetError, match=r"notes\.txt"):
        read_dataset(write_empty_files(tmp_path, "notes.txt"))
