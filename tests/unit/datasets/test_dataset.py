"""How a data set reports the files and items that it excludes."""

import logging
from pathlib import Path

import pytest

from acclimate.datasets.dataset import MAX_REPORTED_REASONS, Dataset, describe_unreadable_files
from acclimate.errors.datasets import NoReadableImagesError


def test_log_notes_warns_of_each_note_and_each_unreadable_file(caplog):
    dataset = Dataset(Path("site"), ["a.jpg"], [None], notes=["100% merged."], unreadable={"b.jpg": "truncated"})
    dataset.log_notes()
    note_record, unreadable_record = caplog.records
    assert note_record.levelno == unreadable_record.levelno == logging.WARNING
    assert note_record.getMessage() == "site: 100% merged."
    assert "'b.jpg'" in unreadable_record.getMessage()
    assert "truncated" in unreadable_record.getMessage()


def test_describe_unreadable_files_combines_the_least_frequent_reasons():
    reasons = {f"{index}.jpg": f"reason {index}" for index in range(MAX_REPORTED_REASONS + 2)}
    sentences = describe_unreadable_files(reasons | {"copy.jpg": "reason 6"})
    assert len(sentences) == MAX_REPORTED_REASONS + 1
    assert "reason 6" in sentences[0]
    assert "'4.jpg', '5.jpg'" in sentences[-1]


def test_dataset_with_only_unreadable_images_is_rejected():
    with pytest.raises(NoReadableImagesError) as raised:
        Dataset(Path("site"), [], [], unreadable={"b.jpg": "truncated"})
    assert raised.value.reasons == {"b.jpg": "truncated"}
