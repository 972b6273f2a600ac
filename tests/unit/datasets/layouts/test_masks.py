"""Segmentation masks are excluded from a directory's items, and real images never are."""

import numpy as np
import pytest
from PIL import Image

from acclimate.annotation_formats.base import ReadOptions
from acclimate.annotation_formats.registry import read_annotations
from acclimate.datasets.layouts import masks
from acclimate.datasets.reading import read_dataset, read_labelled_dataset
from acclimate.errors.datasets import UnsupportedTaskError

CLASSES = ["cat", "dog"]


def make_photograph(seed):
    return np.random.default_rng(seed).integers(256, size=(64, 64, 3), dtype=np.uint8)


def make_mask(seed):
    pixels = np.zeros((64, 64), np.uint8)
    pixels[seed : seed + 9, 5:30] = 255
    return pixels


def make_superpixels(seed):
    return make_photograph(seed)[:4, :4].repeat(16, 0).repeat(16, 1)


def make_binarised(seed):
    return (make_photograph(seed)[:8, :8, 0] > 127).astype(np.uint8).repeat(8, 0).repeat(8, 1) * 255


def make_thermal(seed):
    return make_photograph(seed)[..., 0].astype(np.uint16) // 4 + 7680


def write_images(root, pattern, make_pixels, count=6):
    """Write `count` images. In `pattern`, `n` is the index of the image, and `m` its index within its class."""
    names = [pattern.format(label=CLASSES[index % 2], n=index, m=index // 2) for index in range(count)]
    for index, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_pixels(index % 50)).save(root / name)
    return sorted(names)


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern", "make_pixels"),
    [
        ("{label}/Imgs/{n}.jpg", "{label}/Imgs/{n}.png", make_mask),
        ("{label}/Part{n}.jpg", "{label}/Part{n}_label.bmp", make_mask),
        ("{label}/ISIC_{n}.jpg", "{label}/ISIC_{n}_superpixels.png", make_superpixels),
        ("{label}/{label} ({n}).png", "{label}/{label} ({n})_mask_1.png", make_mask),
        ("{label}/{n}.png", "{label}/{n}_GT.png", make_mask),
        ("{label}/{n}.png", "{label}/{n}-seg.jpg", make_mask),
        ("{label}/{n}.png", "{label}/{n}_L.png", make_mask),
        ("{label}/frame_{n}.png", "{label}/mask_{n}.png", make_mask),
        ("img/{label}/{n}.jpg", "ann/{label}/{n}.png", make_mask),
        ("{label}/img_{n}.png", "{label}/mask_{n}.png", make_mask),
        ("{label}/{n}/image.png", "{label}/{n}/mask.png", make_mask),
        ("test/{label}/{m}.png", "ground_truth/{label}/{m}_mask.png", make_mask),
        ("JPEGImages/{label}/{n}.jpg", "SegmentationClass/{n}.png", make_mask),
        ("images/{label}/{n}.jpg", "labels/{label}/{n}.png", make_mask),
        ("{label}/{m}.jpg", "{label}_mask/{m}.png", make_mask),
        ("{label}/{n}.jpg", "Task1_GroundTruth/{n}_segmentation.png", make_mask),
        ("{label}/{n}_leftImg8bit.png", "gtFine/{label}/{n}_gtFine_labelIds.png", make_mask),
        ("Kvasir-SEG/{label}/images/{n}.jpg", "Kvasir-SEG/{label}/masks/{n}.jpg", make_mask),
        ("{label}/images/{n}.png", "{label}/masks/nucleus{n}.png", make_mask),
    ],
)
def test_masks_are_excluded_from_a_source_and_a_target(tmp_path, image_pattern, mask_pattern, make_pixels):
    expected_ids = write_images(tmp_path, image_pattern, make_photograph)
    write_images(tmp_path, mask_pattern, make_pixels)
    source = read_labelled_dataset(tmp_path)
    for dataset in (source, read_dataset(tmp_path, with_labels=False)):
        assert dataset.ids == expected_ids
        assert "6 segmentation masks" in dataset.notes[0]
    assert sorted(source.classes) == CLASSES


@pytest.mark.parametrize("mask_pattern", ["masks/{n}.png", "{label}/{n}_mask.png"])
def test_binarised_images_are_kept_and_their_masks_excluded(tmp_path, mask_pattern):
    expected_ids = write_images(tmp_path, "{label}/{n}.jpg", make_binarised)
    write_images(tmp_path, mask_pattern, make_mask)
    assert read_dataset(tmp_path, with_labels=False).ids == expected_ids


@pytest.mark.parametrize(
    "layout",
    [
        {"mask/{n}.png": make_photograph, "no_mask/{n}.png": make_photograph},
        {"masks/{n}.jpg": make_photograph, "hats/{n}.jpg": make_photograph},
        {"with_mask/{n}.png": make_binarised, "without_mask/{n}.png": make_binarised},
        {"faces/{n}.jpg": make_photograph, "faces/{n}_Mask.jpg": make_photograph},
        {"{n}.jpg": make_photograph, "{n}.png": make_photograph},
        {"{n}.jpg": make_binarised, "{n}.png": make_binarised},
        {"{n}.jpg": make_photograph, "{n}.png": make_thermal},
        {"{n}.jpg": make_photograph, "{n}.png": lambda seed: make_mask(seed)[:40]},
        {"{n}.png": make_photograph, "{n}_1.png": make_mask},
        {"label/{n}.png": make_binarised, "bottle/{n}.jpg": make_photograph, "cap/{n}.jpg": make_photograph},
        {"shipping_label/{n}.png": make_binarised, "parcel/{n}.jpg": make_photograph},
        {"label_0/{n}.png": make_binarised, "label_1/{n}.png": make_binarised},
        {"seg_train/{label}/{n}.png": make_binarised, "seg_test/{label}/{n}.png": make_binarised},
        {"{n}_mask.png": make_mask},
    ],
    ids=" ".join,
)
def test_real_images_are_never_excluded(tmp_path, layout):
    expected_ids = [
        name for pattern, make_pixels in layout.items() for name in write_images(tmp_path, pattern, make_pixels)
    ]
    dataset = read_dataset(tmp_path, with_labels=False)
    assert dataset.ids == sorted(expected_ids)
    assert not dataset.notes


def test_only_a_sample_is_opened_unless_a_photograph_is_named_like_the_masks(tmp_path, monkeypatch):
    expected_ids = write_images(tmp_path, "{n}/a.jpg", make_photograph, 100)
    write_images(tmp_path, "{n}/a.png", make_mask, 100)
    opened_paths = []
    inspect_image = masks.inspect_image

    def record_inspection(path):
        opened_paths.append(path)
        return inspect_image(path)

    monkeypatch.setattr(masks, "inspect_image", record_inspection)
    assert read_dataset(tmp_path, with_labels=False).ids == expected_ids
    assert len(opened_paths) < 25

    Image.fromarray(make_photograph(0)).save(tmp_path / "1/a.png")
    assert read_dataset(tmp_path, with_labels=False).ids == sorted([*expected_ids, "1/a.png"])


def test_segmentation_data_set_is_readable_only_without_labels(tmp_path):
    expected_ids = write_images(tmp_path, "images/{n}.jpg", make_photograph)
    write_images(tmp_path, "masks/{n}.png", make_mask)
    assert read_dataset(tmp_path, with_labels=False).ids == expected_ids
    with pytest.raises(UnsupportedTaskError, match=r"masks/0\.png"):
        read_labelled_dataset(tmp_path)


def test_tables_and_imported_directories_refer_to_the_images(tmp_path):
    expected_ids = write_images(tmp_path, "{label}/{n}.jpg", make_photograph)
    write_images(tmp_path, "{label}/{n}.png", make_mask)
    annotations = read_annotations(tmp_path, ReadOptions(CLASSES.__contains__, has_images=True))
    assert [annotation.reference for annotation in annotations] == expected_ids
    (tmp_path / "list.csv").write_text("id,label\n0,cat\n1,dog\n")
    assert read_labelled_dataset(tmp_path / "list.csv").ids == ["cat/0.jpg", "dog/1.jpg"]
