"""Projects whose embedding files do not match their database, as after a copy made during a write."""

import os
import shlex
import shutil

import numpy as np
import pytest
from support.helpers import BACKBONE, SIZE, get_active_labels, make_image, read_directory_contents, read_rows

from acclimate import Project
from acclimate.encoders.loading import save_encoder
from acclimate.errors.project import DamagedEmbeddingsError, IncompleteRepairError
from acclimate.storage.feature_store import FeatureStore, TuningRecord, add_tuning

EMBEDDING_DIM = 16
BYTES_PER_ROW = 4 * EMBEDDING_DIM


def add_random_embeddings(project, name, seed):
    """Add five items whose ids start with `name`, and return the .npz file that holds them."""
    file = project.folder.parent / f"{name}.npz"
    embeddings = np.random.default_rng(seed).normal(size=(5, EMBEDDING_DIM))
    np.savez(file, x=embeddings, ids=[f"{name}{index}" for index in range(5)])
    project.add(file)
    return file


def copy_pool_embeddings(project):
    return project.snapshot().task.pool.copy()


def add_tuned_store(project, weights_file):
    """Make a copy of the initial feature store the current one, as if it were the result of fine-tuning."""
    encoder_spec = save_encoder(project.snapshot().feature_store.load_encoder(), weights_file)
    feature_store = FeatureStore.open_tuned(project.folder, encoder_spec)
    shutil.copytree(project.folder, feature_store.directory, ignore=shutil.ignore_patterns("*.sqlite", "tuned-*"))
    weights_file.rename(feature_store.backbone_file)
    with project.database.write_transaction() as db:
        add_tuning(db, TuningRecord(encoder_spec, [], has_synthetic_source=False))


@pytest.mark.parametrize("damage", ["outdated", "shifted", "wrong rows", "truncated"])
def test_repair_matches_precomputed_embeddings_to_their_items(cli, project, damage):
    first_file = add_random_embeddings(project, "a", 1)
    second_file = add_random_embeddings(project, "b", 2)
    project.add_labels({"item-0": "ant", "a1": "bee", "b1": "cat"})
    project.train()
    expected_embeddings = copy_pool_embeddings(project)
    file = project.folder / "target.npy"
    if damage == "truncated":
        os.truncate(file, file.stat().st_size - 7 * BYTES_PER_ROW - 3)
    else:
        kept_rows = {"outdated": np.r_[:200], "shifted": np.r_[:200, 205:210], "wrong rows": np.r_[:200, :10]}
        np.save(file, expected_embeddings[kept_rows[damage]])

    damaged_contents = read_directory_contents(project.folder)
    for operation in (project.status, project.train, project.select, project.predict):
        with pytest.raises(DamagedEmbeddingsError) as raised:
            operation()
        assert (raised.value.path, raised.value.remedy.operation) == (file, "add")
    cli("labels", "project", "--out", "labels.csv")
    assert len(read_rows("labels.csv")) == 3
    assert read_directory_contents(project.folder) == damaged_contents

    with pytest.raises(IncompleteRepairError) as raised:
        project.add(second_file)
    assert all(item_id.startswith("a") for item_id in raised.value.missing_ids)
    assert project.add(first_file) == []
    np.testing.assert_array_equal(copy_pool_embeddings(project), expected_embeddings)
    assert project.status().model == "untrained"
    assert project.train().labels == 3


@pytest.mark.parametrize("is_tuned", [False, True])
def test_suggested_command_embeds_images_again_and_keeps_labels(cli, digits, tmp_path, is_tuned):
    image_directory = tmp_path / "my images"
    image_directory.mkdir()
    for seed in range(6):
        make_image(seed).save(image_directory / f"{seed}.png")
    project = Project.create(tmp_path / "project", digits[0], image_directory, BACKBONE, size=SIZE)
    if is_tuned:
        add_tuned_store(project, tmp_path / "weights")
    project.add_labels({"1.png": "one", "4.png": "two"})
    expected_embeddings = copy_pool_embeddings(project)
    expected_labels = get_active_labels(project)
    np.save(project.snapshot().feature_store.get_embedding_file("target"), expected_embeddings[[0, 1, 4, 5]])
    (image_directory / "1.png").rename(tmp_path / "1.png")

    _, _, suggested_arguments = cli("status", "project", fails=True).rpartition(" acclimate ")
    cli(*shlex.split(suggested_arguments))
    present_indices = [0, 2, 3, 4, 5]
    embeddings = copy_pool_embeddings(project)
    np.testing.assert_allclose(embeddings[present_indices], expected_embeddings[present_indices], atol=0.1)
    assert get_active_labels(project) == expected_labels
    assert project.train().labels == 1

    (tmp_path / "1.png").rename(image_directory / "1.png")
    assert project.add(image_directory) == ["1.png"]
    assert project.train().labels == 2


def test_truncated_source_file_is_reported_and_labels_stay_readable(project, blobs):
    project.add_labels({"item-0": "ant"})
    file = project.folder / "source.npy"
    os.truncate(file, 999)
    for operation in (project.status, lambda: project.add(blobs[1])):
        with pytest.raises(DamagedEmbeddingsError) as raised:
            operation()
        assert (raised.value.path, raised.value.remedy.operation) == (file, "write_labels")
    assert get_active_labels(project) == [("item-0", "ant")]


def test_add_appends_in_place_and_overwrites_rows_of_interrupted_add(project):
    file = project.folder / "target.npy"
    mapped_embeddings = project.snapshot().task.pool
    interrupted_file = project.folder / "interrupted.npy"
    np.save(interrupted_file, np.concatenate([mapped_embeddings, np.ones((9, EMBEDDING_DIM), np.float32)]))
    interrupted_file.replace(file)
    inode = file.stat().st_ino
    added_embeddings = np.load(add_random_embeddings(project, "a", 1))["x"].astype(np.float32)
    assert file.stat().st_ino == inode  # Windows cannot replace a mapped file.
    np.testing.assert_array_equal(np.load(file), np.concatenate([mapped_embeddings, added_embeddings]))
