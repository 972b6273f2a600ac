"""A project on another backbone can switch to the default one, and revert."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from support.helpers import get_active_labels, label_audit

from acclimate import Project
from acclimate.demo.digits import write_handwritten_digits
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.errors.finetune import AlreadyDefaultBackboneError, NoBackboneInputError


@pytest.fixture(autouse=True)
def shrink_default_encoder(monkeypatch, shallow_default_backbone):
    """Make the default backbone take 56 pixels in place of 224, for speed."""
    monkeypatch.setattr("acclimate.project.training.backbone_changes.EncoderSpec", lambda: EncoderSpec(size=56))


def save_uninformative_model(file):
    """Save a classifier whose first layer discards nearly all of the image."""
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=10)
    first_convolution = next(module for module in network.modules() if isinstance(module, torch.nn.Conv2d))
    first_convolution.weight.data[1:] = 0
    first_convolution.weight.data[0, :, 1:] = 0
    save_file(network.state_dict(), file)
    return file


def test_switch_keeps_labels_and_baseline_and_can_be_reverted(cli, tmp_path):
    true_labels = write_handwritten_digits(tmp_path / "images", 110, np.random.default_rng(0))
    project = Project.create(
        tmp_path / "project",
        target=tmp_path / "images",
        model=save_uninformative_model(tmp_path / "model.safetensors"),
        classes=sorted(set(true_labels.values())),
        backbone="test_resnet",
        size=16,
    )
    project.add_labels(dict(list(true_labels.items())[:70]))
    project.train()
    assert project.status().offer is None
    label_audit(project, true_labels, 40)
    before = project.estimate()
    labels = get_active_labels(project)

    cli("switch", "project")
    after = project.estimate()
    status = project.status()
    assert status.backbone == DEFAULT_BACKBONE
    assert not status.tuned
    assert get_active_labels(project) == labels
    assert after.accuracy > before.accuracy + 0.15
    assert after.comparison.accuracy_before == pytest.approx(before.comparison.accuracy_before)
    with pytest.raises(AlreadyDefaultBackboneError):
        project.switch()

    cli("revert", "project")
    assert project.estimate().accuracy == before.accuracy
    assert not list(project.folder.glob("tuned-*"))


@pytest.mark.parametrize("has_source", [True, False])
def test_switch_needs_neither_labels_nor_a_starting_model(digits, tmp_path, has_source):
    paths = sorted(digits[1].iterdir())[:8]
    start = {"source": (paths[:4], ["a", "b"] * 2)} if has_source else {"classes": ["a", "b"], "text": False}
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 8, 8), torch.nn.Flatten())
    project = Project.create(tmp_path / "project", target=paths[4:], backbone=backbone, size=16, **start)
    project.switch()
    assert project.status().backbone == DEFAULT_BACKBONE
    assert len(project.select(2)) == 2


def test_switch_rejects_a_project_of_embeddings(project):
    with pytest.raises(NoBackboneInputError):
        project.switch()
