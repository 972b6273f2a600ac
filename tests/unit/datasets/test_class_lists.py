"""Class lists in the formats that training scripts write."""

import json

import pytest
from openpyxl import Workbook

from acclimate.datasets.class_lists import read_class_list, read_output_names
from acclimate.errors.datasets import (
    ClassCountMismatchError,
    ClassIndexError,
    ClassListError,
    MalformedFileError,
    MissingClassListError,
    TooFewClassesError,
)

# Not in alphabetical order, so that a reader that sorts the names fails.
NAMES = ["fox", "sea lion", "cat"]
# As torchvision's ImageFolder sorts the directories 0 to 11.
NUMBERED_NAMES = sorted(map(str, range(12)))


def write_class_list(directory, file_name, content):
    file = directory / file_name
    file.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return file


def assert_class_list_gives(directory, file_name, content, expected):
    file = write_class_list(directory, file_name, content)
    assert read_output_names(directory / "model.pt", len(expected), file, {}) == expected
    assert read_class_list(file, file) == expected


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("json", NAMES),
        ("json", {"cat": 2, "fox": 0, "sea lion": 1}),
        ("json", {"cat": "3", "fox": "1", "sea lion": "2"}),
        ("json", {"2": "cat", "0": "fox", "1": "sea lion"}),
        ("json", {"3": "cat", "1": "fox", "2": "sea lion"}),
        ("json", {"0": ["n007", "fox"], "1": ["n001", "sea lion"], "2": ["n003", "cat"]}),
        ("json", {"n001": "fox", "n002": "sea lion", "n003": "cat"}),
        ("json", {"epoch": 3, "class_to_idx": {"cat": 2, "fox": 0, "sea lion": 1}}),
        ("json", {"modelName": "tm-my-image-model", "labels": NAMES}),
        ("json", [[2, "cat"], [0, "fox"], [1, "sea lion"]]),
        (
            "json",
            {"categories": [{"supercategory": "x", "id": index + 1, "name": NAMES[index]} for index in (2, 0, 1)]},
        ),
        ("yaml", "path: data\nnc: 3\nnames:\n  2: cat\n  0: fox\n  1: sea lion  # comment\n"),
        ("yml", "names: ['fox', 'sea lion', 'cat']\n"),
        ("txt", "\ufefffox\r\n\r\nsea lion \r\ncat"),
        ("txt", "Class name:\nfox\nsea lion\ncat"),
        ("txt", "# Exported classes\nfox\nsea lion\ncat"),
        ("txt", "fox, sea lion, cat"),
        ("txt", "0 fox\n1 sea lion\n2 cat\n"),
        ("txt", "3 cat\n1 fox\n2 sea lion\n"),
        ("txt", "id name\n1 fox\n2 sea lion\n3 cat\n"),
        ("txt", "0: fox\n1:sea lion\n2 : cat"),
        ("txt", "1. fox\n2. sea lion\n3. cat"),
        ("txt", "0 - fox\n1 - sea lion\n2 - cat"),
        ("txt", "cat 2\nfox 0\nsea lion 1"),
        ("txt", "cat: 3\nfox: 1\nsea lion: 2"),
        ("txt", "2\tn003\tcat\n0\tn001\tfox\n1\tn002\tsea lion"),
        ("txt", "n01440764 fox\nn01443537 sea lion\nn01484850 cat"),
        ("txt", "{0: 'fox',\n 1: \"sea lion\",\n 2: 'cat'}"),
        ("txt", "name\tindex\ncat\t2\nfox\t0\nsea lion\t1"),
        ("csv", "fox,sea lion,cat"),
        ("csv", "Run 7\n\nclass\nfox\nsea lion\ncat"),
        ("csv", "label\nfox\nsea lion\ncat"),
        ("csv", '2,cat\n0,fox\n1,"sea lion"'),
        ("csv", "Classes of run 7;\n;\nClassId;SignName\n2;cat\n0;fox\n1;sea lion"),
        ("csv", ",class,index\n0,cat,2\n1,fox,0\n2,sea lion,1"),
        ("csv", ",0\n0,fox\n1,sea lion\n2,cat"),
        ("csv", "name,count\nfox,120\nsea lion,7\ncat,33"),
        ("csv", "index,mid,display_name\n0,/m/09x0r,fox\n1,/m/05zppz,sea lion\n2,/m/02zsn,cat"),
        ("tsv", "label\tcategory\n2.0\tcat\n0.0\tfox\n1.0\tsea lion"),
    ],
)
def test_each_format_gives_the_names_in_index_order(tmp_path, suffix, content):
    assert_class_list_gives(tmp_path, f"list.{suffix}", content, NAMES)


def test_workbook_gives_the_names_in_index_order(tmp_path):
    workbook = Workbook()
    for row in [("Index", "Name"), (2, "cat"), (0, "fox"), (1, "sea lion")]:
        workbook.active.append(row)
    workbook.save(tmp_path / "list.xlsx")
    assert read_output_names(tmp_path / "model.pt", 3, tmp_path / "list.xlsx", {}) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["10 mm bolt", "7 up"],
        ["1 star", "2 stars", "3 stars or more", "4 stars"],
        ["0 mm", "1 mm", "2 mm"],
        ["other", "1 euro coin", "2 euro note"],
        ["1,5 mm", "2,5 mm"],
        ["1.5 mm", "2.0 mm"],
        ["4:3", "16:9"],
        ["grade 2", "grade 0", "grade 1"],
        ["Pixel 2", "Apollo 1"],
        ["001.Albatross", "002.Auklet"],
        ["0_normal", "1_crack"],
        ["2", "0", "1"],
        ["n01440764", "n01443537"],
        ["tench, Tinca tinca", "label, sticker", "goldfish, Carassius auratus"],
        ["[other]", "cat"],
        ["Cardigan", "cardigan"],
    ],
)
@pytest.mark.parametrize("line_format", ["{name}", "{index} {name}", "{index}: {name}"])
def test_number_that_is_part_of_a_name_is_kept(tmp_path, names, line_format):
    lines = [line_format.format(index=index, name=name) for index, name in enumerate(names)]
    assert_class_list_gives(tmp_path, "list.txt", "\n".join(lines), names)


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("json", {name: index for index, name in enumerate(NUMBERED_NAMES)}),
        ("json", dict(enumerate(NUMBERED_NAMES))),
        ("json", {"label2id": {name: str(index) for index, name in enumerate(NUMBERED_NAMES)}}),
        ("txt", str({name: index for index, name in enumerate(NUMBERED_NAMES)})),
        ("csv", "\n".join(f"{name},{index}" for index, name in enumerate(NUMBERED_NAMES))),
        ("csv", "\n".join(f"{index},{name}" for index, name in enumerate(NUMBERED_NAMES))),
    ],
)
def test_names_that_are_numbers_are_not_read_as_indices(tmp_path, suffix, content):
    assert_class_list_gives(tmp_path, f"list.{suffix}", content, NUMBERED_NAMES)


def test_yaml_keeps_names_that_look_like_other_types(tmp_path):
    assert_class_list_gives(tmp_path, "data.yaml", "names: [no, null, 007, 1.10]", ["no", "null", "007", "1.10"])


@pytest.mark.parametrize(
    ("suffix", "content", "error_type"),
    [
        ("json", {"0": 1, "1": 2, "2": 0}, ClassIndexError),
        ("json", {"fox": 0, "cat": 1, "ant": 3}, ClassIndexError),
        ("json", {"fox": "Fuchs", "cat": "Katze", "ant": "Ameise"}, ClassListError),
        ("json", ["fox", None, "cat"], ClassListError),
        ("json", {"0": "fox", "1": "", "2": "cat"}, ClassListError),
        ("txt", "0 fox\n1 cat\n3 ant", ClassIndexError),
        ("csv", "0,fox\n1,cat\n1,ant", ClassIndexError),
        ("txt", "fox\ncat", ClassCountMismatchError),
        ("csv", "name,count\nfox,2\nant,3\ncat,1", ClassIndexError),
        ("csv", "id,name\n2,fox\n?,cat\n0,ant", ClassIndexError),
        ("txt", "", ClassCountMismatchError),
        ("yaml", "names: [fox", MalformedFileError),
    ],
)
def test_invalid_or_ambiguous_list_is_rejected(tmp_path, suffix, content, error_type):
    file = write_class_list(tmp_path, f"list.{suffix}", content)
    with pytest.raises(error_type) as raised:
        read_output_names(tmp_path / "model.pt", 3, file, {})
    assert raised.type is error_type
    assert raised.value.path == file
    assert str(file) in str(raised.value)
    assert "\n" not in str(raised.value)


def test_empty_file_is_rejected_without_a_model(tmp_path):
    with pytest.raises(TooFewClassesError):
        read_class_list(write_class_list(tmp_path, "list.txt", ""), "The list")


def test_indices_may_have_gaps_without_a_model(tmp_path):
    file = write_class_list(tmp_path, "list.csv", "id,name\n13,cat\n1,fox\n5,sea lion")
    assert read_class_list(file, file) == NAMES


def test_first_line_is_a_class_if_the_model_has_an_output_for_it(tmp_path):
    file = write_class_list(tmp_path, "list.txt", "label\ncap\nbottle")
    assert read_output_names(tmp_path / "model.pt", 3, file, {}) == ["label", "cap", "bottle"]


def test_repeated_names_get_their_output_index(tmp_path):
    config_classes = {"id2label": {0: "crane", 1: "cat", 2: "crane"}}
    assert read_output_names(tmp_path / "config.json", 3, None, config_classes) == ["crane (0)", "cat", "crane (2)"]
    assert len(set(read_output_names(tmp_path / "model.pt", 3, ["a", "a", "a (0)"], {}))) == 3
    with pytest.raises(ClassListError, match="'crane'"):
        read_class_list(["crane", "cat", "crane"], "The list")


def test_sidecar_overrides_only_placeholder_names(tmp_path):
    write_class_list(tmp_path, "classes.txt", "1 cat\n0 fox")
    config_file = tmp_path / "config.json"
    assert read_output_names(config_file, 2, None, {}) == ["fox", "cat"]
    assert read_output_names(config_file, 2, None, {"id2label": {0: "LABEL_0", 1: "LABEL_1"}}) == ["fox", "cat"]
    assert read_output_names(config_file, 2, None, {"id2label": {0: "ant", 1: "bee"}}) == ["ant", "bee"]


def test_model_without_a_class_list_is_rejected(tmp_path):
    with pytest.raises(MissingClassListError) as raised:
        read_output_names(tmp_path / "model.pt", 2, None, {})
    assert raised.value.remedy.arguments == {"classes": ...}


def test_one_name_is_the_positive_class_of_one_output(tmp_path):
    assert read_output_names(tmp_path / "model.pt", 1, ["cracked"], {}) == ["not cracked", "cracked"]
