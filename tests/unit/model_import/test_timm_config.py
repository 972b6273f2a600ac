import json

import pytest

from acclimate.errors.inference import ModelConfigError
from acclimate.model_import.timm_config import read_timm_config


def read_content(directory, content):
    file = directory / "config.json"
    file.write_text(json.dumps(content))
    return read_timm_config(file)


@pytest.mark.parametrize(
    ("section", "setting", "value"),
    [
        ("pretrained_cfg", "crop_mode", "corner"),
        ("pretrained_cfg", "crop_mode", ["center"]),
        ("pretrained_cfg", "crop_pct", -1),
        ("pretrained_cfg", "interpolation", "random"),
        ("pretrained_cfg", "std", [0]),
        ("pretrained_cfg", "mean", [1, 2]),
        ("pretrained_cfg", "input_size", [4, 48, 48]),
        ("pretrained_cfg", "label_names", "other.txt"),
        ("model_args", "in_chans", "other.pt"),
        ("model_args", "img_size", 1),
    ],
)
def test_invalid_setting_is_rejected_by_name(tmp_path, section, setting, value):
    with pytest.raises(ModelConfigError, match=setting) as raised:
        read_content(tmp_path, {section: {setting: value}})
    assert raised.value.setting == setting
    assert raised.value.path == tmp_path / "config.json"


@pytest.mark.parametrize(("is_fixed", "expected_size"), [(True, 96), (False, (32, 48))])
def test_img_size_overrides_input_size_only_for_a_fixed_input(tmp_path, is_fixed, expected_size):
    pretrained = {"input_size": [1, 32, 48], "fixed_input_size": is_fixed}
    config = read_content(tmp_path, {"model_args": {"img_size": 96}, "pretrained_cfg": pretrained})
    assert config.size == expected_size
    assert config.channel_count == 1
