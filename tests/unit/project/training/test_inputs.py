"""The model fingerprint is part of the project format."""

from dataclasses import fields, replace

from acclimate.encoders.spec import EncoderSpec
from acclimate.project.training.inputs import TrainingInputs

INPUTS = TrainingInputs(
    learner="default",
    seed=3,
    encoder_spec=EncoderSpec("resnet18", 32, pooling="last"),
    class_ids=[1, 2],
    source_merges={3: 1},
    source_size=10,
    pool_size=20,
    labels={4: 2},
    ignored_indices=[5],
    finetune_indices=[4],
    is_source_pseudo_labelled=True,
    positive_class_id=2,
    format_4_fingerprint="format 4",
)


def test_fingerprint_matches_stored_models_of_format_5():
    assert INPUTS.fingerprint == "2b5a51e15be4f8440b378df6f37895c70ef8c39efe8f94bdd9acf8f70e2c6877"


def test_fingerprint_depends_on_every_compared_field():
    for field in fields(TrainingInputs):
        changed_inputs = replace(INPUTS, **{field.name: None})
        assert (changed_inputs.fingerprint != INPUTS.fingerprint) == field.compare, field.name


def test_format_4_fingerprint_is_accepted_too():
    assert INPUTS.has_fingerprint(INPUTS.fingerprint)
    assert INPUTS.has_fingerprint("format 4")
    assert not INPUTS.has_fingerprint("other")
