"""A project on a user's module or a transformers backbone can be tuned, exported and opened again."""

import pytest
import torch
import transformers
from PIL import Image
from support.exports import QUICK_TUNING, load_onnx_example, use_float32
from torch import nn

import acclimate
from acclimate import Project
from acclimate.errors.encoders import ArchitectureError, ModuleRequiredError

REGISTERED_MODULES = "acclimate.encoders.architectures.modules._registered_modules"


class TinyBackbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 4, 2, 2))

    def forward(self, images):
        return self.layers(images).flatten(1)


@pytest.fixture(autouse=True)
def configure_torch(monkeypatch, tmp_path):
    use_float32(monkeypatch, tmp_path)
    torch.manual_seed(0)


def assert_tunes_and_exports(digits, directory, backbone, size):
    source, target, true_labels = digits
    project = Project.create(directory / "project", source, target, backbone, size=size)
    project.add_labels(dict(list(true_labels.items())[:30]))
    project.train("finetune", tuning=QUICK_TUNING)
    assert project.status().tuned
    project.export(directory / "model")
    paths = sorted(target.iterdir())
    expected = [row.label for row in acclimate.load(directory / "model").predict(paths)]
    assert load_onnx_example()["classify"](directory / "model", paths) == expected
    assert str(directory).encode() not in (directory / "model/backbone.safetensors").read_bytes()


def test_module_is_tuned_and_exported_without_being_modified(digits, tmp_path):
    backbone = TinyBackbone()
    initial_weight = backbone.layers[0].weight.clone()
    assert_tunes_and_exports(digits, tmp_path, backbone, size=32)
    assert torch.equal(backbone.layers[0].weight, initial_weight)


def test_transformers_backbone_is_tuned_and_exported(digits, tmp_path):
    config = transformers.Dinov2Config(
        image_size=56, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.2
    )
    processor = transformers.BitImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 56, "width": 56})
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(tmp_path / "backbone")
    processor.save_pretrained(tmp_path / "backbone")
    assert_tunes_and_exports(digits, tmp_path, str(tmp_path / "backbone"), size=None)


def test_new_process_needs_the_module_only_to_embed_and_gets_the_stored_weights(digits, tmp_path, monkeypatch):
    project = Project.create(tmp_path / "project", digits[0], digits[1], TinyBackbone(), size=32)
    image = Image.open(next(digits[1].iterdir()))
    # This comes first, because it stores the model, which rounds its probabilities.
    with monkeypatch.context() as patch:
        patch.setattr(REGISTERED_MODULES, {})
        assert len(Project.open(project.folder).select(5)) == 5
    expected = acclimate.load(project.folder).predict_proba(image)
    monkeypatch.setattr(REGISTERED_MODULES, {})
    with pytest.raises(ModuleRequiredError) as raised:
        acclimate.load(project.folder).predict_proba(image)
    assert raised.value.class_name == "TinyBackbone"
    assert acclimate.load(project.folder, backbone=TinyBackbone()).predict_proba(image) == pytest.approx(expected)


def test_module_that_returns_feature_maps_is_rejected(digits, tmp_path):
    with pytest.raises(ArchitectureError, match=r"\(1, 4, 4, 4\)"):
        Project.create(tmp_path / "project", digits[0], digits[1], TinyBackbone().layers, size=32)
