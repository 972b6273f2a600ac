"""The typed configuration and the settings that store it."""

from dataclasses import replace

import pytest

from acclimate.encoders.spec import EncoderSpec
from acclimate.images.window import Window
from acclimate.storage.config import (
    ProjectConfig,
    insert_config,
    read_config,
    read_setting,
    read_switch_offer,
    update_config,
    write_setting,
)

SPEC = EncoderSpec("resnet18", 32, pooling="last")


def list_setting_names(db):
    return {name for (name,) in db.execute("SELECT name FROM settings")}


def test_config_round_trips_through_stored_keys(db):
    config = ProjectConfig(
        seed=3,
        learner="linear",
        encoder_spec=SPEC,
        window=Window(0, 4096),
        group_column="patient",
        is_from_model=True,
        synthetic_source_count=20,
        omitted_source_counts={2: 7},
        zero_shot_indices=(4, 1),
        zero_shot_pool_size=5,
        source_notes=("About the source.",),
        target_notes=("About the target.",),
        model_notes=("About the model.",),
        label_count_at_finetune=0,
        label_count_at_switch=9,
        switched_weights_digest="a" * 64,
        format_4_row_offset=2,
    )
    insert_config(db, config)
    assert read_config(db) == config
    assert read_setting(db, "source_left_out") == [[2, 7]]
    assert read_setting(db, "labels_at_tuning") == 0


def test_unset_optional_fields_are_not_stored(db):
    insert_config(db, ProjectConfig(seed=0))
    assert list_setting_names(db) == {
        "seed",
        "learner",
        "embedding",
        "window",
        "group_column",
        "synthetic_rows",
        "notes",
    }
    assert read_config(db) == ProjectConfig(seed=0)


def test_update_leaves_settings_of_earlier_release_untouched(db):
    old_spec = {"backbone": "resnet18", "size": 32, "resize": "whole"}
    old_settings = {"seed": 0, "learner": "default", "embedding": old_spec, "synthetic_rows": 0}
    for name, value in old_settings.items():
        write_setting(db, name, value)
    update_config(db, learner="linear", label_count_at_finetune=0)
    assert read_config(db) == ProjectConfig(seed=0, learner="linear", encoder_spec=SPEC, label_count_at_finetune=0)
    assert read_setting(db, "embedding") == old_spec
    assert list_setting_names(db) == {*old_settings, "labels_at_tuning"}


@pytest.mark.parametrize(
    ("spec", "description"),
    [
        (SPEC, "--backbone resnet18 --size 32 --resize whole --pooling last"),
        (replace(SPEC, weights="a" * 64), "a resnet18 with its own weights (aaaaaaaa)"),
    ],
)
def test_stored_switch_offer_applies_only_to_compared_encoder(db, spec, description):
    assert read_switch_offer(db, spec) is None
    write_setting(db, "trial", [description, 40, "The offer."])
    assert read_switch_offer(db, spec) == "The offer."
    assert read_switch_offer(db, replace(spec, weights="b" * 64)) is None
