"""A timm or torchvision state dict without a config.json gives the probabilities that its library gives."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from scipy.special import softmax
from support.exports import use_float32
from support.helpers import BACKBONE, SIZE, make_image
from support.imported_models import CLASSES, assert_imported_probabilities
from torch import nn
from torchvision import transforms

from acclimate import Project
from acclimate.encoders.device import Device
from acclimate.errors.datasets import MissingClassListError
from acclimate.errors.inference import ModelConfigError, WeightsMismatchError

IMAGES = [make_image(seed, size) for seed, size in enumerate([(190, 47), (51, 133), (64, 64), (403, 300)])]

assert_probabilities = partial(assert_imported_probabilities, images=IMAGES, classes=CLASSES, tolerance=1e-3)


@pytest.fixture(autouse=True)
def configure_torch(monkeypatch, tmp_path):
    use_float32(monkeypatch, tmp_path)
    torch.manual_seed(0)


@torch.no_grad()
def save_calibrated_network(network, file):
    """Set the batch statistics of `network` from IMAGES, so that its outputs vary between them, and save it."""
    channel_count = next(module for module in network.modules() if isinstance(module, nn.Conv2d)).in_channels
    for module in network.modules():
        module.momentum = 1
    transform = transforms.Compose(
        [transforms.Resize((128, 128)), transforms.ToTensor(), transforms.Normalize(0.45, 0.23)]
    )
    network.train()(torch.stack(list(map(transform, IMAGES)))[:, :channel_count])
    torch.save(network.eval().state_dict(), file)
    return file


@torch.no_grad()
def compute_logits(network, transform, images=IMAGES):
    return network(torch.stack(list(map(transform, images)))).numpy()


def create_timm_transform(network, **overrides):
    return timm.data.create_transform(**timm.data.resolve_model_data_config(network) | overrides)


def test_timm_state_dict_matches_timm(tmp_path):
    network = timm.create_model("test_resnet", num_classes=3)
    file = save_calibrated_network(network, tmp_path / "model.ckpt")
    expected = softmax(compute_logits(network, create_timm_transform(network)), 1)
    assert_probabilities(file, expected=expected, backbone="test_resnet", resize="crop")


@pytest.mark.parametrize("name", ["efficientnet_b0", "shufflenet_v2_x0_5"])
def test_torchvision_state_dict_is_recognised_and_matches_torchvision(tmp_path, name):
    network = torchvision.models.get_model(name, num_classes=3)
    file = save_calibrated_network(network, tmp_path / "model.pt")
    transform = torchvision.models.get_model_weights(name)["IMAGENET1K_V1"].transforms()
    assert_probabilities(file, expected=softmax(compute_logits(network, transform), 1), backbone=name, resize="crop")


def test_imported_model_keeps_float32_precision_on_hardware_with_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setattr(Device, "detect", lambda: Device("cpu", has_bfloat16=True))
    network = torchvision.models.resnet18(num_classes=3)
    file = save_calibrated_network(network, tmp_path / "model.pt")
    expected = softmax(compute_logits(network, torchvision.models.ResNet18_Weights.DEFAULT.transforms()), 1)
    assert_probabilities(file, expected=expected, backbone="torchvision/resnet18", resize="crop", tolerance=1e-4)


def test_greyscale_non_square_torchvision_model_with_a_replaced_head(cli, digits, tmp_path):
    network = torchvision.models.resnet18()
    network.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    network.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 3))
    file = save_calibrated_network(network, tmp_path / "model.pth")
    transform = transforms.Compose(
        [transforms.Grayscale(), transforms.Resize((32, 96)), transforms.ToTensor(), transforms.Normalize(0.449, 0.226)]
    )
    expected = softmax(compute_logits(network, transform), 1)
    assert_probabilities(file, expected=expected, backbone="torchvision/resnet18", size=(32, 96))

    Path("classes.txt").write_text("\n".join(CLASSES))
    cli(
        "init",
        "project",
        "--target",
        digits[1],
        "--model",
        file,
        "--backbone",
        "torchvision/resnet18",
        "--size",
        "32x96",
    )
    project = Project.open("project")
    assert project.classes == CLASSES
    assert project.snapshot().feature_store.load_encoder().preprocessing.shape == (32, 96, 1)


def test_single_logit_model_starts_a_project_with_two_classes(tmp_path):
    network = timm.create_model("test_resnet", num_classes=1)
    file = save_calibrated_network(network, tmp_path / "model.pt")
    logits = compute_logits(network, create_timm_transform(network))
    expected = softmax(np.hstack([np.zeros_like(logits), logits]), 1)
    options = {"classes": ["good", "bad"], "backbone": "test_resnet", "resize": "crop"}
    assert_probabilities(file, expected=expected, tolerance=1e-5, **options)
    project = Project.create(tmp_path / "project", target=IMAGES, model=file, **options)
    assert project.classes == ["good", "bad"]
    assert set(project.snapshot().task.source_labels) == {0, 1}


def test_imported_model_is_the_baseline_of_the_estimate(digits, tmp_path):
    _, target, true_labels = digits
    classes = sorted(set(true_labels.values()), reverse=True)
    network = timm.create_model(BACKBONE, pretrained=True, num_classes=10).eval()
    torch.save(network.state_dict(), tmp_path / "model.pt")
    create_project = partial(
        Project.create, tmp_path / "project", target=target, model=tmp_path / "model.pt", size=SIZE
    )
    with pytest.raises(MissingClassListError):
        create_project()
    with pytest.raises(ModelConfigError) as raised:
        create_project(classes=classes)
    assert raised.value.setting == "architecture"
    with pytest.raises(WeightsMismatchError):
        create_project(classes=classes, backbone="test_resnet")
    project = create_project(classes=classes, backbone="resnet18")

    transform = create_timm_transform(network, input_size=(3, SIZE, SIZE), crop_pct=1, crop_mode="squash")
    logits = compute_logits(
        network, transform, [Image.open(target / item_id).convert("RGB") for item_id in true_labels]
    )
    predictions = {item_id: classes[label] for item_id, label in zip(true_labels, logits.argmax(1), strict=True)}
    project.add_labels({item.id: predictions[item.id] for item in project.audit(60)})
    assert project.classes == classes
    assert project.estimate().comparison.accuracy_before == 1
