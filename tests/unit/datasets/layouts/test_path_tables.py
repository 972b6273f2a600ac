"""Tables that list images: finding the images, the path column and the label column."""

import pytest
from support.layouts import (
    ITEMS,
    format_one_hot_table,
    format_table,
    get_stems_and_labels,
    make_images,
    write_empty_files,
    write_files,
)

from acclimate import AcclimateError, DataPath
from acclimate.datasets.reading import apply_read_options, read_dataset, read_labelled_dataset
from acclimate.errors.datasets import (
    AmbiguousClassesError,
    AmbiguousColumnError,
    ConflictingLabelsError,
    ImagesNotFoundError,
    InvalidValueError,
    MissingColumnError,
    MissingLabelColumnError,
    MultiLabelError,
    NoClassesError,
)

ID_TABLE = format_table("id,label", "{stem},{label}")
IMAGE_TABLE = format_table("image,label", "{stem}.jpg,{label}")
LABEL_STUDIO_TABLE = format_table(
    "annotation_id,annotator,choice,id,image", "{stem},1,{label},{stem},/data/local-files/?d={stem}.jpg"
)


def read_rejected_table(directory, text, other_files=None):
    """Return the error from reading the table `text`, whose images are in a subdirectory."""
    write_files(directory, make_images("a/{stem}.jpg") | {"train.csv": text} | (other_files or {}))
    with pytest.raises(AcclimateError) as raised:
        read_labelled_dataset(directory / "train.csv")
    assert raised.value.path == directory / "train.csv"
    return raised.value


@pytest.mark.parametrize(
    ("image_directory", "text"),
    [
        ("", ID_TABLE),
        ("train/", format_table("filename,label", "{stem}.jpg,{label}")),
        ("data/train_images/", format_table("id;label", "{stem};{label}")),
        ("../images/", format_table("ImageId,Class", "{stem}.jpg,{label}")),
        ("", format_table("Spring set,\n\nphoto,species", "{stem}.jpg,{label}")),
        ("", format_table("species;id_code", "{label};{stem}")),
        ("", format_table("id,image_name,label", "1{stem},{stem}.jpg,{label}")),
        ("", format_table(",image,width,species", "1{stem},{stem}.jpg,48,{label}")),
        ("", format_table("", "{stem}.jpg,{label}")),
        ("", format_one_hot_table("filename,site,cat,dog,fox", "{}.jpg,north,{},{},{}")),
        ("", format_one_hot_table("filename,cat,dog,fox", "{}.jpg,{},{}.0,{}")),
        ("", LABEL_STUDIO_TABLE),
        ("train/", format_table("path,label", "/kaggle/input/pets/train/{stem}.png,{label}")),
    ],
)
def test_columns_and_image_directory_are_detected(tmp_path, image_directory, text):
    directory = tmp_path / "set"
    directory.mkdir()
    write_files(directory, make_images(image_directory + "{stem}.jpg") | {"train.csv": text})
    dataset = read_labelled_dataset(directory / "train.csv")
    assert get_stems_and_labels(dataset) == set(ITEMS)
    assert all(path.exists() for path in dataset.get_paths())


@pytest.mark.parametrize(
    ("text", "error_type", "named_value"),
    [
        (IMAGE_TABLE + ";rust", MultiLabelError, "'fox;rust'"),
        (IMAGE_TABLE + " cat", MultiLabelError, "'fox cat'"),
        (format_one_hot_table("image,cat,dog,fox", "{}.jpg,1,{},{}"), MultiLabelError, "line 2"),
        ("image,cat,dog\n000.jpg,n/a,0\n001.jpg,0,1\n002.jpg,1,0", NoClassesError, "'n/a'"),
        ("image,label\n000.jpg,-1\n001.jpg,0\n002.jpg,1", AmbiguousClassesError, "-1, 0 and 1"),
        ("image,label\n000.jpg,cat\n000.jpg,dog", ConflictingLabelsError, "'a/000.jpg'"),
        ("image,label\n000.jpg,cat\n,dog", InvalidValueError, "line 3"),
        ("image,label\nmissing.jpg,cat", ImagesNotFoundError, "missing.jpg"),
        ("x,y\n1,2", MissingColumnError, "'path'"),
    ],
)
def test_invalid_table_is_rejected(tmp_path, text, error_type, named_value):
    error = read_rejected_table(tmp_path, text)
    assert type(error) is error_type
    assert named_value in error.message


@pytest.mark.parametrize(
    ("header", "row_pattern"),
    [("image,site,species", "{stem}.jpg,north,{label}"), ("image,kfold", "{stem}.jpg,{label}")],
)
def test_undetectable_label_column_is_requested(tmp_path, header, row_pattern):
    error = read_rejected_table(tmp_path, format_table(header, row_pattern))
    assert isinstance(error, MissingLabelColumnError)
    assert error.column_names == header.split(",")
    assert error.remedy.arguments == {"label_column": ...}


@pytest.mark.parametrize(
    ("text", "expected_columns"),
    [
        (format_table("left,right,label", "{stem}.jpg,{stem}.jpg,{label}"), ["left", "right"]),
        ("id,photo,label\n000,001,cat\n001,000,dog", ["id", "photo"]),
    ],
)
def test_ambiguous_path_column_is_requested(tmp_path, text, expected_columns):
    error = read_rejected_table(tmp_path, text)
    assert isinstance(error, AmbiguousColumnError)
    assert error.column_names == expected_columns
    assert error.remedy.arguments == {"path_column": ...}


def test_name_that_matches_two_files_is_rejected(tmp_path):
    error = read_rejected_table(tmp_path, ID_TABLE, make_images("b/{stem}.jpg"))
    assert isinstance(error, AmbiguousClassesError)
    assert "'a/000.jpg', 'b/000.jpg'" in error.message


def test_training_table_does_not_match_test_images(tmp_path):
    assert isinstance(read_rejected_table(tmp_path, "id,label\n9,cat", {"test/9.jpg": ""}), ImagesNotFoundError)


def test_missing_image_is_not_taken_from_another_split(tmp_path):
    write_files(tmp_path, make_images("{split}/{stem}.jpg") | {"labels.csv": ID_TABLE})
    (tmp_path / "train/000.jpg").unlink()
    assert not any("test" in item_id for item_id in read_labelled_dataset(tmp_path / "labels.csv").ids)


def test_one_hot_classes_may_have_the_names_of_standard_columns(tmp_path):
    text = format_one_hot_table("filename,label,fold,text", "{}.jpg,{},{},{}")
    write_files(tmp_path, make_images("{stem}.jpg") | {"table.csv": text})
    assert read_labelled_dataset(tmp_path / "table.csv").labels == ["label", "fold", "text"] * 2


def test_group_column_gives_the_groups_of_non_empty_cells(tmp_path):
    write_empty_files(tmp_path, "a.jpg", "b.jpg", "c.jpg", "d.jpg")
    (tmp_path / "table.csv").write_text("path,Group\na.jpg,x\nb.jpg,y\nc.jpg,x\nd.jpg,\n")
    assert read_dataset(tmp_path / "table.csv").groups == {"a.jpg": "x", "b.jpg": "y", "c.jpg": "x"}


def test_column_option_applies_only_to_the_tables_that_have_the_column(tmp_path):
    write_files(tmp_path, {"source.csv": "photo,dx\na.jpg,cat", "target.csv": "path\na.jpg", "a.jpg": ""})
    paths = [tmp_path / "source.csv", tmp_path / "target.csv"]
    source, target = apply_read_options(DataPath(None, path_column="photo", label_column="dx"), paths)
    assert (source.path_column, source.label_column) == ("photo", "dx")
    assert (target.path_column, target.label_column) == (None, None)

    source, _ = apply_read_options(DataPath(None, path_column="absent"), paths)
    with pytest.raises(MissingColumnError) as raised:
        read_dataset(source)
    assert raised.value.column_name == "absent"


def test_path_column_named_y_is_read_without_labels(tmp_path):
    write_files(tmp_path, {"table.csv": "y,site\na.jpg,north", "a.jpg": ""})
    assert read_dataset(tmp_path / "table.csv", with_labels=False).columns == {"site": {"a.jpg": "north"}}
