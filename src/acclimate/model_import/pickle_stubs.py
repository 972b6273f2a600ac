"""Inert stubs for the classes and functions that a checkpoint names beside its tensors."""

import pickle
import zipfile
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch


class _Stub:
    """Stands in for an untrusted class or function during unpickling. It discards all arguments and state."""

    def __init__(self, *arguments: Any) -> None:
        """Discard the `arguments` that the pickle passes to the replaced class or function."""
        pass

    def __setstate__(self, state: Any) -> None:
        """Discard the pickled `state` of the replaced object."""
        pass


class _DictStub:
    """Stands in for an untrusted mapping class during unpickling. Calling it returns an empty `OrderedDict`."""

    def __new__(cls, *arguments: Any) -> Any:
        """Return an empty `OrderedDict`, to which PyTorch's restricted unpickler is allowed to add items."""
        return OrderedDict()


class _ListStub:
    """Stands in for an untrusted sequence class during unpickling. Calling it returns an empty list."""

    def __new__(cls, *arguments: Any) -> Any:
        """Return an empty list, to which PyTorch's restricted unpickler is allowed to append items."""
        return []


class _ContainerScanner(pickle.Unpickler):
    """An unpickler that records which classes a pickle fills like a dict or a list, without importing any of them.

    After `load`, `container_stubs` maps the qualified name of each such class to `_DictStub` or `_ListStub`.
    """

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self.container_stubs: dict[str, type] = {}

    def persistent_load(self, persistent_id: Any) -> None:
        # The unpickler calls this for each tensor's storage, which the scan does not need to load.
        return None

    def find_class(self, module: str, name: str) -> type:
        """Return a stub for the class `module.name`, without importing it, that records any use as a dict or a list."""
        # Protocol 2, which torch.save writes, has Python 2's names.
        global_name = ".".join(NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name)))
        container_stubs = self.container_stubs

        class Recorder(_Stub):
            """Stands in for one pickled class, and records in `container_stubs` whether items are added to it."""

            def __setitem__(self, key: Any, value: Any) -> None:
                """Record that the pickle fills this class like a dict, and discard the item."""
                container_stubs[global_name] = _DictStub

            def append(self, item: Any) -> None:
                """Record that the pickle fills this class like a list, and discard the item."""
                container_stubs[global_name] = _ListStub

        return Recorder


def create_stubs(checkpoint_file: Path) -> list[Any]:
    """Return a (stub, global name) pair for each global that `torch.load(weights_only=True)` would refuse.

    That loader adds items only to built-in containers, so a `defaultdict`, a `deque` or a configuration class that
    extends `dict` needs a stub that returns one.

    Args:
        checkpoint_file: A zip archive written by `torch.save`.
    """
    global_names = torch.serialization.get_unsafe_globals_in_checkpoint(checkpoint_file)
    with zipfile.ZipFile(checkpoint_file) as archive:
        pickle_name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(pickle_name) as stream:
            scanner = _ContainerScanner(stream)
            scanner.load()
    return [(scanner.container_stubs.get(name, _Stub), name) for name in global_names]
