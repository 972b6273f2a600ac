"""A backbone must be deterministic and exportable, which creating a project checks."""

import pytest
import torch
from support.helpers import BACKBONE, SIZE, make_image
from torch import nn

from acclimate import Project
from acclimate.encoders.custom import create_custom_encoder
from acclimate.encoders.loading import save_encoder
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.inference import BackboneCheckError, OnnxExportError
from acclimate.inference import backbone_check
from acclimate.inference.backbone_check import check_backbone


class Postprocessed(nn.Module):
    def __init__(self, postprocess):
        super().__init__()
        self.convolution = nn.Conv2d(3, 4, 8, 8)
        self.postprocess = postprocess

    def forward(self, images):
        return self.postprocess(self.convolution(images).flatten(1))


@pytest.fixture(autouse=True)
def restore_trial_export(monkeypatch, skip_trial_export):
    monkeypatch.setattr(backbone_check, "_check_export", skip_trial_export)


@pytest.fixture
def exported_networks(monkeypatch, tmp_path):
    """Replace the exporter with one that records its networks, and start from an empty cache."""
    networks = []
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(backbone_check, "_passed_keys", set())
    monkeypatch.setattr("acclimate.inference.onnx_export.convert_to_onnx", lambda network, *_: networks.append(network))
    return networks


def check_module(directory, postprocess):
    file = directory / "backbone.safetensors"
    check_backbone(save_encoder(create_custom_encoder(Postprocessed(postprocess), 16, None), file), file)


@pytest.mark.parametrize(
    ("postprocess", "expected_defect"),
    [
        (lambda features: nn.functional.dropout(features), "not_deterministic"),
        (lambda features: features - features.mean(0), "batch_dependent"),
        (lambda features: features.reshape(1, -1), "output_shape"),
        (lambda features: features.reshape(1, 16), "exception"),
        (lambda features: features / 0, "not_finite"),
    ],
)
def test_invalid_embeddings_are_rejected(tmp_path, postprocess, expected_defect):
    with pytest.raises(BackboneCheckError, match="Postprocessed") as raised:
        check_module(tmp_path, postprocess)
    assert raised.value.defect == expected_defect
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("postprocess", "depends_on_batch_size"),
    [
        (lambda features: features if features.abs().sum() > 0 else -features, False),
        (lambda features: torch.stack([row.tanh() for row in features]), True),
        (lambda features: torch.cat([chunk.tanh() for chunk in features.split(8)]), True),
    ],
)
def test_unexportable_module_is_rejected_without_exporter_output(tmp_path, capfd, postprocess, depends_on_batch_size):
    with pytest.raises(OnnxExportError, match="Postprocessed") as raised:
        check_module(tmp_path, postprocess)
    assert raised.value.depends_on_batch_size == depends_on_batch_size
    assert "\n" not in str(raised.value)
    output = capfd.readouterr()
    assert len((output.out + output.err).splitlines()) <= 1


def test_export_is_checked_once_per_architecture(tmp_path, exported_networks):
    for _ in range(2):  # Each pass has other weights, and starts like a new process.
        check_module(tmp_path, lambda features: features.tanh())
        backbone_check._passed_keys.clear()
    assert len(exported_networks) == 1
    check_module(tmp_path, lambda features: features.relu())
    assert len(exported_networks) == 2


def test_default_backbone_and_cached_name_are_not_loaded(monkeypatch, exported_networks):
    check_backbone(EncoderSpec(BACKBONE, SIZE), None)
    monkeypatch.setattr("acclimate.encoders.loading.load_encoder", None)
    check_backbone(EncoderSpec(BACKBONE, SIZE), None)
    check_backbone(EncoderSpec(), None)
    assert len(exported_networks) == 1


def test_create_rejects_a_random_backbone_and_writes_nothing(tmp_path):
    backbone = Postprocessed(nn.functional.dropout)
    target = [make_image(0), make_image(1)]
    with pytest.raises(BackboneCheckError):
        Project.create(tmp_path / "project", target=target, backbone=backbone, size=16, classes=["a", "b"])
    assert not (tmp_path / "project").exists()
