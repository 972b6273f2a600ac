"""Exports and tuned projects that tests share, and helpers to run an export in ONNX Runtime."""

import shutil
import sys

import pytest

from acclimate import Project, TuningSettings
from acclimate.encoders.device import Device
from acclimate.encoders.spec import DEFAULT_BACKBONE
from acclimate.finetune.budget import StepBudget
from support.manual import read_example

# Two steps could make the model better or worse, so the result is always accepted.
QUICK_TUNING = TuningSettings(steps=2, always_accept=True)


def require_build(library):
    """Skip the test on Python 3.15 if `library` is missing. On 3.14 it has a build, so its absence is a failure."""
    if sys.version_info >= (3, 15):
        pytest.importorskip(library, reason=f"{library} has no build for this Python.")


def open_onnx(file):
    """Return an ONNX Runtime session for `file`."""
    require_build("onnxruntime")
    import onnxruntime

    return onnxruntime.InferenceSession(file)


def load_onnx_example():
    """Return the functions `prepare` and `classify` of the manual's ONNX Runtime example, by name."""
    require_build("onnxruntime")
    namespace = {}
    exec(read_example("onnxruntime.InferenceSession"), namespace)
    return namespace


def use_float32(monkeypatch, directory):
    """Select a CPU without bfloat16, and an empty embedding cache in `directory`."""
    monkeypatch.setattr(Device, "detect", lambda: Device("cpu", has_bfloat16=False))
    monkeypatch.setenv("ACCLIMATE_CACHE", str(directory / "cache"))


@pytest.fixture
def shallow_default_backbone(monkeypatch, tmp_path):
    """Keep only the first 4 of the default backbone's 12 pretrained blocks, with a private embedding cache."""
    import timm

    create_model = timm.create_model

    def create_shallow_model(name, **arguments):
        if name == DEFAULT_BACKBONE:
            arguments |= {"depth": 4, "pretrained_strict": False}
        return create_model(name, **arguments)

    monkeypatch.setattr(timm, "create_model", create_shallow_model)
    use_float32(monkeypatch, tmp_path)


@pytest.fixture
def step_budget(monkeypatch):
    """Give every fine-tuning in this process a budget of steps, also those of commands and of small exports."""
    monkeypatch.setattr(
        "acclimate.finetune.tune.create_budget", lambda seconds, settings: StepBudget(QUICK_TUNING.steps)
    )


@pytest.fixture(scope="session")
def pristine_tuned_project(pristine_image_project, digits, tmp_path_factory):
    """Return the image project after labelling its first 20 images and one fine-tuning. Tests must not change it."""
    directory = shutil.copytree(pristine_image_project.folder, tmp_path_factory.mktemp("tuned") / "project")
    project = Project.open(directory)
    project.add_labels(dict(list(digits[2].items())[:20]))
    project.train("finetune", tuning=QUICK_TUNING)
    return project


@pytest.fixture
def tuned_project(pristine_tuned_project, tmp_path):
    """Return a private copy of `pristine_tuned_project`."""
    return Project.open(shutil.copytree(pristine_tuned_project.folder, tmp_path / "tuned"))


@pytest.fixture(scope="session")
def image_export(pristine_image_project, tmp_path_factory):
    """Return the directory of an export of `pristine_image_project`. Tests must not change it."""
    directory = tmp_path_factory.mktemp("export") / "model"
    pristine_image_project.export(directory)
    return directory
