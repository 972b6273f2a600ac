import argparse
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from acclimate.errors.inference import CheckpointError, LegacyCheckpointError, WeightsMismatchError
from acclimate.model_import.checkpoints import align_state_dict, read_state_dict


class DictSubclass(dict):
    """Like Lightning's AttributeDict."""


class ListSubclass(list):
    pass


def add_prefix(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


OTHER_OBJECTS = {
    "best_accuracy": torch.tensor(0.9),
    "counts": defaultdict(int, ant=1),
    "losses": deque([1.0, 0.5], maxlen=5),
    "settings": DictSubclass(history=ListSubclass([np.float32(1)]), arguments=argparse.Namespace(scale=np.ones(2))),
}
CHECKPOINT_LAYOUTS = {
    "bare": lambda state: state,
    "compiled and parallel": lambda state: add_prefix("_orig_mod.module.net.0.", state),
    "known key": lambda state: {"state_dict": state, **OTHER_OBJECTS},
    "unknown key": lambda state: {"best_weights": state, **OTHER_OBJECTS},
    "timm": lambda state: {
        "args": argparse.Namespace(lr=np.float64(1), data=Path("data")),
        "state_dict": {key: 0 * tensor for key, tensor in state.items()},
        "state_dict_ema": state,
    },
    "Lightning": lambda state: {
        "hyper_parameters": DictSubclass(lr=1),
        "state_dict": add_prefix("model.", state) | {"loss.weight": torch.ones(3)},
    },
}


@pytest.fixture
def network():
    return nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 3))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.pt"


@pytest.mark.parametrize("layout", CHECKPOINT_LAYOUTS)
def test_weights_are_extracted_from_each_checkpoint_layout(network, file, layout):
    torch.save(CHECKPOINT_LAYOUTS[layout](network.state_dict()), file)
    torch.testing.assert_close(align_state_dict(read_state_dict(file), network, file), dict(network.state_dict()))


def test_checkpoint_with_two_networks_is_rejected(network, file):
    state = add_prefix("student.", network.state_dict()) | add_prefix("teacher.", network.state_dict())
    with pytest.raises(WeightsMismatchError, match="teacher"):
        align_state_dict(state, network, file)


def test_functions_in_a_checkpoint_are_not_called(network, file, tmp_path):
    class FileWriter:
        def __reduce__(self):
            return np.savetxt, (str(tmp_path / "written"), [1])

    torch.save({"state_dict": network.state_dict(), "extra": FileWriter()}, file)
    assert read_state_dict(file).keys() == network.state_dict().keys()
    assert not (tmp_path / "written").exists()


def test_whole_pickled_model_is_rejected(network, file):
    torch.save(network, file)
    with pytest.raises(CheckpointError) as raised:
        read_state_dict(file)
    assert raised.value.path == file


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
def test_text_file_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("Not a model")
    with pytest.raises(CheckpointError, match=name):
        read_state_dict(tmp_path / name)


def test_legacy_format_is_rejected(network, file):
    torch.save(network.state_dict(), file, _use_new_zipfile_serialization=False)
    with pytest.raises(LegacyCheckpointError):
        read_state_dict(file)
