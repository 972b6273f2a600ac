from dataclasses import replace

import pytest

from acclimate import Preprocessing
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"size": 224, "pooling": "layers"}, True),
        ({"size": 224, "pooling": "layers", "drops_patches": False}, False),
        ({"size": 210, "pooling": "layers"}, False),
        ({"size": 224}, False),
        ({"size": 224, "pooling": "layers", "backbone": "vit_base_patch14_dinov2.lvd142m"}, False),
    ],
)
def test_from_dict_infers_drops_patches_of_earlier_release(values, expected):
    assert EncoderSpec.from_dict({"backbone": DEFAULT_BACKBONE} | values).drops_patches == expected


def test_to_dict_keeps_stored_keys_in_fingerprint_order():
    spec = EncoderSpec("resnet18", 64, "crop", "a" * 64, "last", 512)
    values = spec.to_dict()
    assert list(values) == ["backbone", "size", "resize", "weights", "pooling", "frozen_width", "drops_patches"]
    assert EncoderSpec.from_dict(values) == spec


@pytest.mark.parametrize(
    ("parameter", "value"), [("size", 15), ("size", 2049), ("resize", "pad"), ("pooling", "max"), ("weights", "../x")]
)
def test_spec_rejects_invalid_field(parameter, value):
    with pytest.raises(InvalidArgumentError) as raised:
        EncoderSpec(**{parameter: value})
    assert (raised.value.parameter, raised.value.value) == (parameter, value)


def test_output_blocks_partition_the_embedding():
    columns = list(range(5))
    frozen_spec = EncoderSpec()
    assert not frozen_spec.has_tuned_block
    assert columns[frozen_spec.output_blocks.frozen] == columns
    tuned_spec = EncoderSpec(frozen_width=3)
    assert tuned_spec.has_tuned_block
    assert columns[tuned_spec.output_blocks.frozen] == [0, 1, 2]
    assert columns[tuned_spec.output_blocks.tuned] == [3, 4]


def test_cache_key_depends_on_spec_and_on_all_preprocessing():
    spec = EncoderSpec(size=224, pooling="layers")
    preprocessing = Preprocessing(224, "whole", 1, "bicubic", (0.5,), (0.5,))
    keys = [spec.compute_cache_key(preprocessing)]
    for change in [{"backbone": "resnet18"}, {"weights": "a" * 64}, {"pooling": "last"}, {"drops_patches": True}]:
        keys.append(replace(spec, **change).compute_cache_key(preprocessing))
    for change in [{"resize": "crop"}, {"mean": (0.4,)}, {"jpeg_draft": False}, {"crop_floor": True}]:
        keys.append(spec.compute_cache_key(replace(preprocessing, **change)))
    assert len(set(keys)) == len(keys)
