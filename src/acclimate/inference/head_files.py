"""Read and write the layers of a head as a safetensors file."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from acclimate.core.model import Linear, Model
from acclimate.errors.inference import DamagedModelError
from acclimate.utils.files import write_atomically

# The name under which export format 1 stored the supervised head.
SUPERVISED_HEAD_KEY = "cautious"


def write_head(file: Path, model: Model, metadata: dict[str, Any]) -> None:
    """Write the layers of `model` to `file` as little-endian float32, atomically.

    Args:
        file: The path to write.
        model: The head to store.
        metadata: JSON values that `read_head` returns.
    """
    domain_hidden, domain_output = model.discriminator or (None, None)
    layers = {
        "head": model.head,
        "bottleneck": model.bottleneck,
        SUPERVISED_HEAD_KEY: model.supervised_head,
        "domain_hidden": domain_hidden,
        "domain_output": domain_output,
    }
    tensors = {}
    for name, layer in layers.items():
        if layer is not None:
            tensors[f"{name}.weight"] = layer.weight.astype("<f4", order="C")
            tensors[f"{name}.bias"] = layer.bias.astype("<f4", order="C")
    attributes = {"unit_length": model.unit_length, "expected_accuracy": model.expected_accuracy}
    header = {"model": json.dumps(attributes), "note": json.dumps(metadata)}
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(save(tensors, header))


def read_head(file: Path) -> tuple[Model, dict[str, Any]]:
    """Return the model and the metadata that `write_head` stored in `file`.

    Raises:
        DamagedModelError: If the file is missing or unreadable, or lacks a layer.
    """
    try:
        with safe_open(file, "numpy") as tensors:
            layer_names = {key.partition(".")[0] for key in tensors.keys()}  # noqa: SIM118 (not a dict)
            layers = {
                name: Linear(tensors.get_tensor(f"{name}.weight"), tensors.get_tensor(f"{name}.bias"))
                for name in layer_names
            }
            attributes = json.loads(tensors.metadata()["model"])
            metadata = json.loads(tensors.metadata()["note"])
        model = Model(
            head=layers["head"],
            bottleneck=layers.get("bottleneck"),
            discriminator=(layers["domain_hidden"], layers["domain_output"]) if "domain_hidden" in layers else None,
            supervised_head=layers.get(SUPERVISED_HEAD_KEY),
            **attributes,
        )
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedModelError(f"{file} is not a readable model file ({error}).", path=file) from error
    return model, metadata
