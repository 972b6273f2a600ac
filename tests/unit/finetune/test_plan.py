import pytest
from timm.models.vision_transformer import VisionTransformer

from acclimate.encoders.encoder import Encoder, NetworkConfig
from acclimate.errors.finetune import TimeBudgetError
from acclimate.finetune import plan
from acclimate.finetune.budget import StepBudget, TimeBudget
from acclimate.finetune.plan import DataSize, create_plan
from acclimate.finetune.settings import TuningSettings
from acclimate.images.preprocessing import Preprocessing

SETTINGS = TuningSettings()
LAPTOP_SECONDS_PER_PIXEL = 3.6e-7


@pytest.fixture(scope="module")
def encoder():
    network = VisionTransformer(img_size=224, patch_size=14, embed_dim=4, depth=1, num_heads=1, num_classes=0)
    preprocessing = Preprocessing(224, "whole", 1, "bicubic", (0.5,) * 3, (0.5,) * 3)
    return Encoder.from_network(network, preprocessing, NetworkConfig("vit"))


def set_relative_speed(monkeypatch, speed):
    seconds_per_pixel = LAPTOP_SECONDS_PER_PIXEL / speed
    monkeypatch.setattr(
        plan, "_measure_seconds_per_image", lambda encoder: encoder.preprocessing.pixel_count * seconds_per_pixel
    )


@pytest.mark.parametrize(
    ("speed", "image_side", "expected_size", "expected_frozen_fraction"),
    [
        (1, 500, 126, 0.2),
        (1, 120, 112, 0.2),
        (1, 32, 98, 0.2),
        (0.2, 500, 98, 0.5),
        (0.2, 32, 56, 0.2),
        (50, 500, 224, 0.2),
        (50, 32, 98, 0.2),
    ],
)
def test_size_and_frozen_layers_depend_on_speed_and_image_size(
    encoder, monkeypatch, tmp_path, speed, image_side, expected_size, expected_frozen_fraction
):
    set_relative_speed(monkeypatch, speed)
    result = create_plan(encoder, DataSize(2000, 1000, image_side), TimeBudget(180, SETTINGS), SETTINGS, tmp_path / "c")
    assert result.encoder.preprocessing.size == expected_size
    assert result.frozen_fraction == expected_frozen_fraction


def test_time_budget_below_one_embedding_pass_is_rejected(encoder, monkeypatch, tmp_path):
    set_relative_speed(monkeypatch, 0.01)
    with pytest.raises(TimeBudgetError) as raised:
        create_plan(encoder, DataSize(2000, 1000, 500), TimeBudget(180, SETTINGS), SETTINGS, tmp_path / "c")
    assert raised.value.required_minutes == 24


@pytest.mark.parametrize(("step_count", "expected_stage_count"), [(2, 1), (200, 2), (5000, 4)])
def test_step_budget_takes_the_smallest_size(encoder, tmp_path, step_count, expected_stage_count):
    result = create_plan(encoder, DataSize(2000, 1000, 500), StepBudget(step_count), SETTINGS, tmp_path / "c")
    assert result.encoder.preprocessing.size == 98
    assert result.frozen_fraction == 0.2
    assert result.stage_count == expected_stage_count
