"""The result of importing a classifier."""

from dataclasses import dataclass, field

from acclimate.inference.model import InferenceModel


@dataclass(frozen=True)
class ImportedModel:
    """A classifier that has been split into an encoder and a head.

    Attributes:
        model: The model. Its backbone file may be temporary.
        notes: Sentences that say where its preprocessing comes from, and how its outputs are interpreted.
        assumed_parts: The parts of the preprocessing that neither the user nor the model's files specify.
    """

    model: InferenceModel
    notes: list[str] = field(default_factory=list)
    assumed_parts: list[str] = field(default_factory=list)
