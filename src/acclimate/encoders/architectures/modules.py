"""A user's own `torch.nn.Module`. Only its weights are stored, so each process that needs it must register it."""

import hashlib
from copy import deepcopy
from typing import Any

from torch import nn

from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.spec import MODULE_PREFIX
from acclimate.errors.encoders import ModuleRequiredError
from acclimate.images.types import Size

_registered_modules: dict[str, nn.Module] = {}


class ModuleArchitecture(Architecture):
    """The architecture of a user's own `torch.nn.Module`, which builds networks by copying the registered module.

    Its name has the module's class name and a digest of its layers, such as "module/Net-1a2b3c4d".
    """

    prefix = MODULE_PREFIX

    @classmethod
    def register_module(cls, module: nn.Module) -> ModuleArchitecture:
        """Store a copy of `module` in this process's registry, and return the architecture that builds copies of it.

        The original module is never moved or trained.
        """
        layers = [(name, type(layer).__name__, layer.extra_repr()) for name, layer in module.named_modules()]
        shapes = [(name, tuple(tensor.shape)) for name, tensor in module.state_dict().items()]
        digest = hashlib.sha256(repr([layers, shapes]).encode()).hexdigest()
        name = f"{cls.prefix}{type(module).__name__}-{digest[:8]}"
        _registered_modules[name] = deepcopy(module).cpu().float().eval().requires_grad_(True)
        return cls(name)

    def _build_network(self, size: Size | None, num_classes: int, **options: Any) -> nn.Module:
        """Return a deep copy of the user's module that is registered under `name`. The arguments are ignored.

        Raises:
            ModuleRequiredError: If the module has not been registered in this process.
        """
        if self.name not in _registered_modules:
            class_name, _, _ = self.bare_name.rpartition("-")
            # The message has the next step, because no interface except Python can pass a module.
            raise ModuleRequiredError(
                f"This step needs the backbone, which is a custom {class_name} module. Run it from Python, and pass a "
                "module with the same layers as backbone= to Project.open or acclimate.load.",
                class_name=class_name,
            )
        return deepcopy(_registered_modules[self.name])
