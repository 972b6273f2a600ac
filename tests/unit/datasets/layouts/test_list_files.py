"""Text files of `path label` lines."""

from support.layouts import get_labels_by_id, write_empty_files

from acclimate.datasets.reading import read_dataset, read_labelled_dataset


def test_foreign_root_is_stripped_and_directory_names_replace_numeric_labels(tmp_path):
    write_empty_files(tmp_path, "Real World/Drill/a.jpg", "Real World/Bottle/b.jpg")
    lines = b"/their/disk/Real World/Drill/a.jpg 0\r\n/their/disk//Real World/Bottle/b.jpg 1\r\n"
    (tmp_path / "list.txt").write_bytes(lines)
    dataset = read_dataset(tmp_path / "list.txt")
    assert get_labels_by_id(dataset) == {"Real World/Drill/a.jpg": "Drill", "Real World/Bottle/b.jpg": "Bottle"}
    assert all(path.exists() for path in dataset.get_paths())


def test_numeric_labels_are_kept_if_the_directories_do_not_match_them(tmp_path):
    write_empty_files(tmp_path, "x/a.jpg", "x/b.jpg")
    (tmp_path / "list.txt").write_text("x/a.jpg 7\nx/b.jpg 3\n")
    assert read_dataset(tmp_path / "list.txt").labels == ["7", "3"]


def test_minus_one_marks_an_unlabelled_image(tmp_path):
    write_empty_files(tmp_path, "a/1.jpg", "b/1.jpg", "c/1.jpg")
    (tmp_path / "list.txt").write_text("a/1.jpg 0\nb/1.jpg 1\nc/1.jpg -1")
    assert read_labelled_dataset(tmp_path / "list.txt").labels == ["a", "b"]
