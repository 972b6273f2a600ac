"""Active domain adaptation: label a few images from a new domain, and adapt a classifier to it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acclimate.errors import AcclimateError as AcclimateError

if TYPE_CHECKING:
    from acclimate.api.embedding import Embeddings as Embeddings
    from acclimate.api.embedding import embed as embed
    from acclimate.api.exports import Export as Export
    from acclimate.api.loading import load as load
    from acclimate.api.project import Project as Project
    from acclimate.api.selection import select as select
    from acclimate.core.model import Linear as Linear
    from acclimate.core.model import Model as Model
    from acclimate.core.task import Task as Task
    from acclimate.datasets.dataset import DataPath as DataPath
    from acclimate.encoders.cluster import on_cluster as on_cluster
    from acclimate.encoders.encoder import ModuleBackbone as ModuleBackbone
    from acclimate.finetune.settings import TuningSettings as TuningSettings
    from acclimate.images.preprocessing import Preprocessing as Preprocessing
    from acclimate.learners import register_learner as register_learner
    from acclimate.learners.adaptive import AdaptiveLearner as AdaptiveLearner
    from acclimate.simulation.sweep import simulate as simulate
    from acclimate.strategies import register_strategy as register_strategy
    from acclimate.strategies.coverage import CoverageStrategy as CoverageStrategy

__version__ = "0.3.0"

# Each public name is imported on first use, so that the command line starts without loading PyTorch.
_MODULES_BY_NAME = {
    "AdaptiveLearner": "learners.adaptive",
    "CoverageStrategy": "strategies.coverage",
    "DataPath": "datasets.dataset",
    "Embeddings": "api.embedding",
    "Export": "api.exports",
    "Linear": "core.model",
    "Model": "core.model",
    "ModuleBackbone": "encoders.encoder",
    "Preprocessing": "images.preprocessing",
    "Project": "api.project",
    "Task": "core.task",
    "TuningSettings": "finetune.settings",
    "embed": "api.embedding",
    "load": "api.loading",
    "on_cluster": "encoders.cluster",
    "register_learner": "learners",
    "register_strategy": "strategies",
    "select": "api.selection",
    "simulate": "simulation.sweep",
}
__all__ = ["AcclimateError", *_MODULES_BY_NAME]


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
