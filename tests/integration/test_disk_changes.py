"""A project follows renamed, edited, deleted and moved image files."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from support.helpers import BACKBONE, SIZE, get_active_labels, make_image, read_rows, write_rows

from acclimate import AcclimateError, Project
from acclimate.core.model import Linear
from acclimate.encoders.runtime import TorchRuntime
from acclimate.errors.project import MissingImagesError
from acclimate.labelling.session import AnnotationSession
from acclimate.project.pool import disk
from acclimate.storage.models import load_model, save_model


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    """Return a read-only source of two images in each of three classes."""
    directory = tmp_path_factory.mktemp("source")
    for seed, class_name in enumerate(["one", "two", "six"] * 2, start=100):
        (directory / class_name).mkdir(exist_ok=True)
        make_image(seed).save(directory / class_name / f"{seed}.png")
    return directory


@pytest.fixture
def image_directory(tmp_path):
    directory = tmp_path / "images"
    directory.mkdir()
    for seed, stem in enumerate("abcde"):
        make_image(seed).save(directory / f"{stem}.png")
    return directory


@pytest.fixture
def project(source_directory, image_directory, tmp_path):
    project = Project.create(tmp_path / "project", source_directory, image_directory, BACKBONE, size=SIZE)
    project.add_labels({"a.png": "one", "b.png": "two"})
    return project


def swap_files(first_path, second_path):
    temporary_path = first_path.rename(first_path.with_name("temporary"))
    second_path.rename(first_path)
    temporary_path.rename(second_path)


def get_labels_in_predictions(project):
    return {row.id: row.label for row in project.predict() if row.labelled_by == "person"}


def test_label_follows_renamed_image(project, image_directory):
    (image_directory / "sub").mkdir()
    (image_directory / "a.png").rename(image_directory / "sub/z.png")
    swap_files(image_directory / "b.png", image_directory / "c.png")
    assert get_labels_in_predictions(project) == {"sub/z.png": "one", "c.png": "two"}
    assert project.add(image_directory) == []
    assert project.status().missing == 0


def test_edited_image_does_not_inherit_label(project, image_directory):
    make_image(99).save(image_directory / "a.png")
    assert project.status().changed == 1
    assert get_labels_in_predictions(project) == {"b.png": "two"}
    assert project.add(image_directory) == ["a.png"]
    assert get_labels_in_predictions(project) == {"b.png": "two"}
    assert "a.png" in {item.id for item in project.select(9)}
    assert "one" in dict(get_active_labels(project)).values()


def test_deleted_image_is_not_selected_and_regains_its_label_when_restored(project, image_directory, tmp_path):
    project.select(9)
    (image_directory / "c.png").unlink()
    (image_directory / "a.png").rename(tmp_path / "a.png")
    assert {item.id for item in project.select(9)} == {"d.png", "e.png"}
    assert project.status().missing == 2
    (tmp_path / "a.png").rename(image_directory / "a.png")
    assert get_labels_in_predictions(project) == {"a.png": "one", "b.png": "two"}


def test_train_detects_deleted_file_and_always_retrains(project, image_directory):
    old_fingerprint = project.train().fingerprint
    (image_directory / "c.png").unlink()
    assert project.train().fingerprint != old_fingerprint
    model, training = load_model(project.folder)
    zeroed_model = replace(model, head=Linear(model.head.weight * 0, model.head.bias))
    save_model(project.folder, zeroed_model, training)
    project.train()
    retrained_model, _ = load_model(project.folder)
    assert retrained_model.head.weight.any()


def test_batch_file_is_matched_to_images_after_they_swap_names(cli, project, image_directory):
    cli("select", "project", "--out", "batch.csv")
    swap_files(image_directory / "c.png", image_directory / "d.png")
    write_rows("ids_only.csv", [{"id": "c.png", "label": "six"}])
    with pytest.raises(AcclimateError, match=r"c\.png"):  # The id alone could mean either image.
        project.import_labels("ids_only.csv")
    rows = [row | {"label": "six" if row["id"] == "c.png" else ""} for row in read_rows("batch.csv")]
    write_rows("batch.csv", rows)
    project.import_labels("batch.csv")
    assert get_labels_in_predictions(project) == {"a.png": "one", "b.png": "two", "d.png": "six"}


def test_relocate_follows_moved_directory(cli, project, image_directory, source_directory, tmp_path):
    moved_directory = image_directory.rename(tmp_path / "moved")
    assert project.status().lost_folders == [{"domain": "target", "path": str(image_directory)}]
    assert "acclimate relocate project --target" in cli("status", "project")
    with pytest.raises(MissingImagesError):
        project.relocate(source_directory)
    cli("relocate", "project", "--target", moved_directory)
    assert {item.path.parent for item in project.select(9)} == {moved_directory}
    assert len(get_labels_in_predictions(project)) == 2


def test_duplicate_files_are_labelled_once(project, image_directory):
    for stem in "ac":
        shutil.copy(image_directory / f"{stem}.png", image_directory / f"{stem}2.png")
    assert project.add(image_directory) == ["a2.png", "c2.png"]
    project.add_labels({item.id: "six" for item in project.select(9)})
    assert project.status().labelled == 5
    assert project.select(9) == []
    labels = get_labels_in_predictions(project)
    assert (labels["a2.png"], labels["c2.png"]) == ("one", "six")


def test_add_embeds_only_new_images_and_prefixes_colliding_ids(project, image_directory, tmp_path, monkeypatch):
    batch_sizes = []
    embed_images = TorchRuntime.embed_images

    def record_batch_size(runtime, images):
        batch_sizes.append(len(images))
        return embed_images(runtime, images)

    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "empty-cache"))
    monkeypatch.setattr(TorchRuntime, "embed_images", record_batch_size)
    second_directory = tmp_path / "monday"
    second_directory.mkdir()
    make_image(50).save(image_directory / "f.png")
    make_image(51).save(second_directory / "a.png")
    assert project.add(image_directory) == ["f.png"]
    assert project.add(second_directory) == ["monday/a.png"]
    assert sum(batch_sizes) == 2
    assert second_directory / "a.png" in {item.path for item in project.select(9)}
    assert get_labels_in_predictions(project) == {"a.png": "one", "b.png": "two"}

    shutil.rmtree(second_directory)
    with closing(AnnotationSession(project)) as session:
        leased_ids = {item.id for item in session.lease_items("tab", 9).items}
    assert leased_ids == {"c.png", "d.png", "e.png", "f.png"}


def test_spot_check_of_large_pool_covers_labelled_and_selected_items(project, image_directory, monkeypatch):
    monkeypatch.setattr(disk, "MAX_FULL_CHECK_SIZE", 1)
    monkeypatch.setattr(disk, "SPOT_CHECK_COUNT", 1)
    (image_directory / "c.png").rename(image_directory / "renamed.png")
    assert project.add_labels({"renamed.png": "one"}).added == ["renamed.png"]
    (image_directory / "d.png").unlink()
    project.train()
    assert project.counts().missing == 0
    assert [item.id for item in project.select(5)] == ["e.png"]
