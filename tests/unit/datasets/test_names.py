"""Comparison of class names."""

from acclimate.datasets.names import find_similar_names, match_names


def test_find_similar_names_reports_punctuation_plurals_and_rare_typos():
    item_counts = {"cat": 50, "cat.": 2, "Dogs": 9, "dog": 9, "horse": 40, "hrose": 1}
    assert sorted(find_similar_names(item_counts)) == [("Dogs", "dog"), ("cat.", "cat"), ("hrose", "horse")]


def test_find_similar_names_ignores_frequent_names_single_letters_and_numbers():
    item_counts = {"cat": 50, "bat": 30, "A": 9, "a": 9, "grade 1": 90, "grade 2": 3, "1.5": 4, "15": 4}
    assert find_similar_names(item_counts) == []


def test_match_names_keeps_a_name_with_no_match_or_several():
    matches = match_names(["big  CAT", "1.0", "fox", "ANT"], ["Big cat", "1", "Ant", "ant"])
    assert matches == {"big  CAT": "Big cat", "1.0": "1", "fox": "fox", "ANT": "ANT"}
