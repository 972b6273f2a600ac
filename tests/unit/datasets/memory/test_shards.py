"""Parquet files with Hugging Face metadata, alone and as the shards of a repository."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest
from support.helpers import make_image

from acclimate.datasets.reading import read_dataset
from acclimate.errors.memory import MultipleDatasetsError

PATHS = [f"photos/{index}.png" for index in range(3)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for seed, path in enumerate(PATHS):
        make_image(seed).save(path)


def write_shard(path, class_indices, class_names=("Cardigan", "cardigan"), images=None):
    images = images or [{"bytes": Path(name).read_bytes(), "path": None} for name in PATHS[: len(class_indices)]]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": class_names}}}})}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"image": images, "label": class_indices}, metadata=metadata), path)


def test_declared_class_names_keep_their_case():
    write_shard("images.parquet", [1, 0, -1])
    write_shard("paths.parquet", [1, 0, -1], images=PATHS)
    for data in ("images.parquet", "paths.parquet", pyarrow.parquet.read_table("images.parquet")):
        assert read_dataset(data).labels == ["cardigan", "Cardigan", None]


def test_repository_of_shards_is_one_dataset():
    write_shard("repository/data/train-00000-of-00002.parquet", [0, 1], ["cat", "dog"])
    write_shard("repository/data/train-00001-of-00002.parquet", [0], ["dog", "cat"])
    write_shard("repository/data/test-00000-of-00001.parquet", [-1])
    shutil.copy(PATHS[0], "repository/teaser.png")
    for data in ("repository", shutil.make_archive("repository", "zip", "repository")):
        dataset = read_dataset(data)
        assert dataset.ids == ["test/0", "train/0", "train/1", "train/2"]
        assert dataset.labels == [None, "cat", "dog", "dog"]
        assert dataset.get_paths()[2].read_bytes() == Path(PATHS[1]).read_bytes()
    assert read_dataset("repository/data/train-*.parquet").labels == ["cat", "dog", "dog"]


def test_incomplete_split_has_note():
    write_shard("train-00000-of-00002.parquet", [0, 1])
    assert "'train'" in read_dataset("train-00000-of-00002.parquet").notes[-1]


def test_repository_with_several_subsets_is_rejected():
    write_shard("repository/full/train-00000-of-00001.parquet", [0])
    write_shard("repository/cropped/train-00000-of-00001.parquet", [0])
    with pytest.raises(MultipleDatasetsError) as raised:
        read_dataset("repository")
    assert raised.value.names == ["cropped", "full"]
