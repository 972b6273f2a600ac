"""A transformers model gives the outputs that its library gives, as a starting model and as a backbone."""

import sys

import numpy as np
import pytest
import torch
import transformers
from scipy.special import softmax
from support.exports import open_onnx, use_float32
from support.helpers import make_image
from support.imported_models import CLASSES, assert_imported_probabilities

from acclimate import Project
from acclimate.encoders.custom import create_custom_encoder
from acclimate.encoders.image_processors import measure_preprocessing
from acclimate.encoders.loading import load_encoder, save_encoder
from acclimate.errors import MissingDependencyError
from acclimate.errors.encoders import UnsupportedProcessorError
from acclimate.errors.inference import UnsupportedProblemTypeError, WeightsFileError
from acclimate.inference.onnx_export import write_onnx
from acclimate.model_import.loading import load_starting_model

IMAGES = [make_image(seed, (32, 32)) for seed in range(5)]
NON_SQUARE_IMAGES = [make_image(seed, size) for seed, size in enumerate([(190, 47), (51, 133), (64, 64), (403, 300)])]
TINY_VIT = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "image_size": 32,
    "patch_size": 8,
    "initializer_range": 0.3,
}
SQUARE = {"height": 32, "width": 32}


@pytest.fixture(autouse=True)
def configure_torch(monkeypatch, tmp_path):
    use_float32(monkeypatch, tmp_path)
    torch.manual_seed(0)


@torch.no_grad()
def save_and_run(directory, model, processor=None, images=IMAGES):
    """Save `model` with its processor, and return its outputs for `images`."""
    processor = processor or transformers.ViTImageProcessor(size=SQUARE)
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model.eval()(**processor(images, return_tensors="pt"))


def create_vit_classifier(**config):
    return transformers.ViTForImageClassification(transformers.ViTConfig(**TINY_VIT | config))


def get_normalised_images():
    return torch.tensor((np.stack(IMAGES) / 255 - 0.5) / 0.5).float().permute(0, 3, 1, 2)


def create_config_and_processor(family):
    small_transformer = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.2}
    if family == "greyscale ViT":
        config = transformers.ViTConfig(image_size=(32, 48), patch_size=8, num_channels=1, **small_transformer)
        return config, transformers.ViTImageProcessor(
            size={"height": 32, "width": 48}, image_mean=[0.4], image_std=[0.3]
        )
    if family == "DINOv2":
        config = transformers.Dinov2Config(image_size=56, **small_transformer)
        return config, transformers.BitImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 56, "width": 56})
    config = transformers.ConvNextConfig(depths=[1] * 4, hidden_sizes=[16] * 4, initializer_range=0.3)
    return config, transformers.ConvNextImageProcessor(size={"shortest_edge": 64}, crop_pct=0.875)


@pytest.mark.parametrize("family", ["greyscale ViT", "DINOv2", "ConvNeXt"])
def test_classifier_matches_transformers_on_non_square_images(tmp_path, family):
    config, processor = create_config_and_processor(family)
    config.id2label = dict(enumerate(CLASSES))
    model = transformers.AutoModelForImageClassification.from_config(config)
    inputs = [image.convert("L" if family == "greyscale ViT" else "RGB") for image in NON_SQUARE_IMAGES]
    expected = softmax(save_and_run(tmp_path, model, processor, inputs).logits.numpy(), 1)
    assert assert_imported_probabilities(tmp_path, NON_SQUARE_IMAGES, expected, tolerance=0.005) == CLASSES


def test_weights_file_that_transformers_would_ignore_is_rejected(tmp_path):
    model = create_vit_classifier()
    save_and_run(tmp_path / "model", model)
    torch.save(model.state_dict(), tmp_path / "model/best.pt")
    with pytest.raises(WeightsFileError) as raised:
        Project.create(tmp_path / "project", target=IMAGES, model=tmp_path / "model/best.pt")
    assert raised.value.path == tmp_path / "model/best.pt"


@pytest.mark.parametrize("problem_type", [None, "multi_label_classification"])
def test_single_logit_model_is_binary(tmp_path, problem_type):
    model = create_vit_classifier(id2label={0: "cracked"}, problem_type=problem_type)
    logits = save_and_run(tmp_path, model).logits.numpy()
    expected = softmax(np.hstack([np.zeros_like(logits), logits]), 1)
    assert assert_imported_probabilities(tmp_path, IMAGES, expected) == ["not cracked", "cracked"]


@pytest.mark.parametrize(
    ("problem_type", "output_count"), [("regression", 1), ("regression", 2), ("multi_label_classification", 3)]
)
def test_other_problem_types_are_rejected(tmp_path, problem_type, output_count):
    save_and_run(tmp_path / "model", create_vit_classifier(num_labels=output_count, problem_type=problem_type))
    with pytest.raises(UnsupportedProblemTypeError) as raised:
        Project.create(tmp_path / "project", target=IMAGES, model=tmp_path / "model")
    assert raised.value.problem_type == problem_type


def test_distilled_model_averages_both_heads(tmp_path):
    model = transformers.DeiTForImageClassificationWithTeacher(transformers.DeiTConfig(**TINY_VIT))
    assert_imported_probabilities(tmp_path, IMAGES, softmax(save_and_run(tmp_path, model).logits.numpy(), 1))


def test_bgr_model_takes_rgb_images(tmp_path):
    processor = transformers.MobileViTImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    logits = save_and_run(tmp_path, create_vit_classifier(), processor).logits.numpy()
    assert_imported_probabilities(tmp_path, IMAGES, softmax(logits, 1))


def test_vit_mae_embeds_every_patch(tmp_path):
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY_VIT))
    save_and_run(tmp_path / "model", model)
    images = get_normalised_images()
    model.config.mask_ratio = 0.0
    tokens = model(images).last_hidden_state
    expected = torch.cat([tokens[:, 0], tokens.mean(1)], 1)
    encoder = create_custom_encoder(tmp_path / "model", None, None)
    torch.testing.assert_close(encoder.network(images), expected)
    encoder.config.model_args["config"]["mask_ratio"] = 0.75  # As earlier releases stored it.
    save_encoder(encoder, tmp_path / "backbone.safetensors")
    network = load_encoder(file=tmp_path / "backbone.safetensors").network
    torch.testing.assert_close(network(images), expected)
    assert torch.equal(network(images), network(images))


def test_swin_is_exported_for_any_batch_size(tmp_path):
    config = transformers.SwinConfig(
        image_size=32, embed_dim=8, depths=[2], num_heads=[2], window_size=4, initializer_range=0.3
    )
    expected = save_and_run(tmp_path, transformers.SwinForImageClassification(config)).logits.numpy()
    with load_starting_model(tmp_path, None, None, None, None) as imported:
        write_onnx(tmp_path / "model.onnx", imported.model.head, imported.model.load_encoder())
    session = open_onnx(tmp_path / "model.onnx")
    for batch_size in (1, 2, 5):
        (logits,) = session.run(None, {"input": get_normalised_images()[:batch_size].numpy()})
        np.testing.assert_allclose(logits, expected[:batch_size], atol=1e-4)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("Levit", {}),
        ("MobileViT", {}),
        ("DeiT", {}),
        ("EfficientNet", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "do_center_crop": True}),
        ("PoolFormer", {"size": {"shortest_edge": 384}, "crop_size": {"height": 384, "width": 384}}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
    ],
)
def test_measured_preprocessing_reproduces_the_processor(family, options):
    processor = getattr(transformers, f"{family}ImageProcessor")(**options)
    image = make_image(7, (640, 411))
    expected = processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    if family == "MobileViT":
        expected = expected[..., ::-1]
    preprocessing = measure_preprocessing(processor, 3, None)
    expected_pixels = 255 * (expected * preprocessing.std + preprocessing.mean)
    assert np.abs(preprocessing.transform_image(image) - expected_pixels).mean() < 0.5


@pytest.mark.parametrize(
    ("family", "options"), [("Siglip2", {}), ("ViT", {"do_resize": False}), ("Bit", {"do_resize": False})]
)
def test_irreproducible_processor_is_rejected(tmp_path, family, options):
    create_vit_classifier().save_pretrained(tmp_path / "model")
    getattr(transformers, f"{family}ImageProcessor")(**options).save_pretrained(tmp_path / "model")
    with pytest.raises(UnsupportedProcessorError, match=f"{family}ImageProcessor"):
        Project.create(tmp_path / "project", target=IMAGES, model=tmp_path / "model")


def test_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(MissingDependencyError) as raised:
        Project.create(tmp_path / "project", (IMAGES[:4], ["a", "b"] * 2), IMAGES, backbone="facebook/dinov2-small")
    assert raised.value.extra == "transformers"
