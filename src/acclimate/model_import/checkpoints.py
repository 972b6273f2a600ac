"""Read a state dict from safetensors or from the output of `torch.save`, without running any code in the file."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from acclimate.errors.inference import CheckpointError, LegacyCheckpointError, WeightsMismatchError
from acclimate.model_import.pickle_stubs import create_stubs
from acclimate.utils.text import format_list

type StateDict = dict[str, torch.Tensor]

# The keys under which checkpoints store the weights, by priority. As in timm, a moving average comes first.
STATE_DICT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model_state", "model", "net")
_SAVE_ADVICE = "Save only the weights: torch.save(model.state_dict(), FILE)"
_LEGACY_HEADER = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)


def read_state_dict(file: Path) -> StateDict:
    """Return the weights in a safetensors or `torch.save` `file`. Keys keep any wrapper's prefix, such as "module.".

    Raises:
        CheckpointError: If the file is damaged, holds no state dict, or cannot be read without running code.
    """
    state = _read_safetensors(file) if file.suffix.lower() == ".safetensors" else _read_checkpoint(file)
    # torch.compile inserts this segment into the keys of a compiled submodule.
    return {key.replace("_orig_mod.", ""): tensor for key, tensor in state.items()}


def align_state_dict(state: StateDict, network: torch.nn.Module, file: Path) -> StateDict:
    """Return the checkpoint's `state` with its keys renamed to those that `network` uses.

    The prefix of a wrapper, such as DataParallel or a Lightning module, is removed. The wrapper's other tensors, such
    as the weights of its loss, are dropped.

    Args:
        state: The weights in the checkpoint.
        network: A network of the checkpoint's architecture.
        file: The checkpoint, for the error message.

    Raises:
        WeightsMismatchError: If `state` holds several networks of this architecture.
    """
    network_keys = list(network.state_dict())
    # The key by which the prefix is found comes from the first half, because the head's name may differ.
    anchor_key = max(network_keys[: 1 + len(network_keys) // 2], key=len)
    prefixes = [key.removesuffix(anchor_key) for key in state if f".{key}".endswith(f".{anchor_key}")]
    if len(prefixes) > 1 and "" not in prefixes:
        raise WeightsMismatchError(
            f"{file} holds several networks, with the prefixes {format_list(prefixes)}. {_SAVE_ADVICE}", path=file
        )
    prefix = min(prefixes, default="")
    state = {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
    # A head is often replaced by a Sequential of dropout and a linear layer: "fc.weight" becomes "fc.1.weight".
    for head_key in set(network_keys[-2:]).difference(state):
        layer_name, _, parameter_name = head_key.rpartition(".")
        matches = [key for key in state if re.fullmatch(rf"{re.escape(layer_name)}\.\d+\.{parameter_name}", key)]
        if len(matches) == 1:
            state[head_key] = state.pop(matches[0])
    return state


def _read_safetensors(file: Path) -> StateDict:
    """Return the state dict in the safetensors `file`. Raise `CheckpointError` if the file is invalid."""
    try:
        return load_file(file)
    except SafetensorError as error:
        raise CheckpointError(f"{file} is not a valid safetensors file ({error}).", path=file) from error


def _read_checkpoint(file: Path) -> StateDict:
    """Return the state dict in a file of `torch.save`, from its top level or from one level below.

    The first of `STATE_DICT_KEYS` that holds tensors takes priority. Without any tensors, raise `CheckpointError`.
    """
    content = _load_without_code(file)
    entries = content if isinstance(content, Mapping) else {}
    nested_states = {key: _get_tensors(value) for key, value in entries.items()}
    for key in STATE_DICT_KEYS:
        if nested_states.get(key):
            return nested_states[key]
    # Under any other key, a state dict keeps that key as a prefix, which `align_state_dict` removes.
    state = _get_tensors(content)
    for key, nested_state in nested_states.items():
        state |= {f"{key}.{name}": tensor for name, tensor in nested_state.items()}
    if not state:
        raise CheckpointError(
            f"{file} holds no state dict, and loading a whole pickled model could run code. {_SAVE_ADVICE}", path=file
        )
    return state


def _load_without_code(file: Path) -> object:
    """Return the content of a `torch.save` `file`, with an inert stub for each possibly unsafe class or function.

    Raises:
        LegacyCheckpointError: If the file has the format of PyTorch before 1.6.
        CheckpointError: If it cannot be loaded without running code.
    """
    with file.open("rb") as stream:
        if stream.read(len(_LEGACY_HEADER)) == _LEGACY_HEADER:
            raise LegacyCheckpointError(
                f"{file} has the format of PyTorch before 1.6, which PyTorch cannot read without running code. "
                "If you trust it, convert it: torch.save(torch.load(FILE, weights_only=False), NEW_FILE)",
                path=file,
            )
    try:
        with torch.serialization.safe_globals(create_stubs(file)):
            return torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # A file that is not a checkpoint raises errors of many types.
        raise CheckpointError(
            f"{file} is not a checkpoint that can be read without running code. {_SAVE_ADVICE}", path=file
        ) from error


def _get_tensors(content: object) -> StateDict:
    """Return the entries of `content` whose values are tensors, or an empty dictionary if it is not a mapping."""
    if not isinstance(content, Mapping):
        return {}
    return {str(key): value for key, value in content.items() if isinstance(value, torch.Tensor)}
