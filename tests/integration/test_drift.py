"""Drift detection from a project and from its export."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from support.helpers import BACKBONE, FIXTURES, SIZE

import acclimate
from acclimate import AcclimateError, Project
from acclimate.cli import main
from acclimate.demo.digits import write_handwritten_digits
from acclimate.errors.methods import TooFewItemsError

TRANSFORMS = {
    "unchanged": lambda image: image,
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(image.width / 12)),
    "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.4),
}


def test_drift_detects_blur_darkness_and_another_domain_but_not_new_images(digits, tmp_path):
    source_directory = digits[0]
    pool_directory = tmp_path / "pool"
    file_names = list(write_handwritten_digits(pool_directory, 360, np.random.default_rng(1)))
    for file_name in np.random.default_rng(0).permutation(file_names)[:60]:
        with Image.open(pool_directory / file_name) as image:
            for name, transform in TRANSFORMS.items():
                (tmp_path / name).mkdir(exist_ok=True)
                transform(image).save(tmp_path / name / file_name)
        (pool_directory / file_name).unlink()
    Image.effect_noise((32, 32), 90).save(tmp_path / "unchanged/outlier.png")
    project = Project.create(tmp_path / "project", source_directory, pool_directory, BACKBONE, size=SIZE)

    results = {name: project.drift(tmp_path / name) for name in TRANSFORMS}
    assert [name for name, result in results.items() if result.drifted] == ["blurred", "dark"]
    assert "outlier.png" in results["unchanged"].least_familiar
    assert project.drift(source_directory).drifted


def test_export_gives_the_projects_result_and_exits_with_status_3_on_drift(cli, project, blobs, monkeypatch):
    source_file, target_file, _ = blobs
    expected = project.drift(target_file)
    project.export("model")
    shutil.rmtree("project")

    result = json.loads(cli("drift", "model", target_file, "--json"))
    assert result["p_value"] == pytest.approx(expected.p_value, rel=0.01)
    assert result["least_familiar"] == expected.least_familiar

    monkeypatch.setattr("sys.argv", ["acclimate", "drift", "model", str(source_file)])
    with pytest.raises(SystemExit) as raised:
        main()
    assert raised.value.code == 3


def test_drift_counts_duplicates_once_and_rejects_too_few_items(project, blobs, tmp_path):
    np.savez(tmp_path / "duplicates.npz", x=np.load(blobs[1])["x"][[0, 1] * 30])
    with pytest.raises(TooFewItemsError) as raised:
        project.drift(tmp_path / "duplicates.npz")
    assert raised.value.item_count == 2


def test_drift_rejects_an_export_without_reference_statistics(blobs):
    with pytest.raises(AcclimateError, match=r"reference\.safetensors"):
        acclimate.load(FIXTURES / "format-1/export").drift(blobs[1])
