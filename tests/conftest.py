"""Fixtures that all test directories share."""

import shutil

import numpy as np
import pytest
from hypothesis import settings
from support.helpers import BACKBONE, SIZE, make_shifted_blobs

from acclimate import Project
from acclimate.demo.digits import draw_printed_digits, write_handwritten_digits
from acclimate.encoders.hub import limit_hub_timeout
from acclimate.inference import backbone_check

pytest_plugins = ["support.exports", "support.noisy_project"]

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
limit_hub_timeout()  # For the tests that load a model through its own library.


@pytest.fixture(scope="session", autouse=True)
def skip_trial_export():
    """Disable the trial export of `init`, which takes seconds per architecture, and yield it for its own tests."""
    with pytest.MonkeyPatch.context() as patch:
        check_export = backbone_check._check_export
        patch.setattr(backbone_check, "_check_export", lambda backbone: None)
        yield check_export


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCLIMATE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def blobs(tmp_path):
    """Return the paths of a source and a labelled target .npz, and the target's true classes by id."""
    (source_x, source_y), (target_x, target_y) = make_shifted_blobs()
    names = np.array(["ant", "bee", "cat", "dog"])
    ids = [f"item-{index}" for index in range(len(target_x))]
    np.savez(tmp_path / "source.npz", x=source_x, y=names[source_y])
    np.savez(tmp_path / "target.npz", x=target_x, y=names[target_y], ids=ids)
    return tmp_path / "source.npz", tmp_path / "target.npz", dict(zip(ids, names[target_y].tolist(), strict=True))


@pytest.fixture
def project(blobs, tmp_path):
    return Project.create(tmp_path / "project", blobs[0], blobs[1])


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Return read-only directories of printed and of handwritten digits, and the latter's true classes by id."""
    directory = tmp_path_factory.mktemp("digits")
    rng = np.random.default_rng(0)
    draw_printed_digits(directory / "printed", 1, rng)
    true_labels = write_handwritten_digits(directory / "handwritten", 60, rng)
    return directory / "printed", directory / "handwritten", true_labels


@pytest.fixture(scope="session")
def pristine_image_project(digits, tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("project"), digits[0], digits[1], backbone=BACKBONE, size=SIZE)
    project.train()
    return project


@pytest.fixture
def image_project(pristine_image_project, tmp_path):
    return Project.open(shutil.copytree(pristine_image_project.folder, tmp_path / "digits"))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command in `tmp_path`, and returns stdout or, with `fails`, the error line."""
    from acclimate.cli import main

    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, fails=False):
        monkeypatch.setattr("sys.argv", ["acclimate", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        output = capsys.readouterr().out
        if not fails:
            assert raised.value.code in (0, None)
            return output
        assert isinstance(raised.value.code, str) and "\n" not in raised.value.code
        return raised.value.code

    return run_command
