"""Split a classifier into a backbone and a linear head with one logit for each class."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from acclimate.core.model import Linear, Model
from acclimate.encoders.architectures.base import Architecture
from acclimate.encoders.architectures.heads import HeadInput
from acclimate.errors.encoders import ArchitectureError
from acclimate.errors.inference import UnsupportedProblemTypeError
from acclimate.images.preprocessing import Preprocessing
from acclimate.learners.sgd import convert_to_linear

# The relative and absolute error by which the logits of the split model may differ from the classifier's.
LOGIT_TOLERANCE = 1e-3


def check_problem_type(problem_type: str | None, output_count: int | None, path: Path) -> None:
    """Check that a model's outputs are the logits of mutually exclusive classes.

    Args:
        problem_type: The value of `problem_type` in a transformers config.json, or None.
        output_count: The number of outputs. One sigmoid output is a binary classifier.
        path: The model's path, or its name on the hub.

    Raises:
        UnsupportedProblemTypeError: If it is a regression model or a multi-label classifier.
    """
    if problem_type == "regression":
        kind = "a regression model"
    elif problem_type == "multi_label_classification" and output_count != 1:
        kind = "a multi-label classifier"
    else:
        return
    raise UnsupportedProblemTypeError(
        f"{path} is {kind} (problem_type is {problem_type!r}), and only classifiers with one class for each image are "
        "supported. It can still serve as a backbone.",
        path=path,
        problem_type=problem_type,
    )


def describe_single_logit(output_count: int, class_names: list[str]) -> list[str]:
    """Return a list with one note that names the positive class if the model has one output, or else an empty list."""
    if output_count != 1:
        return []
    return [f"Its one output is read as the logit of {class_names[1]!r} against {class_names[0]!r}."]


def split_classifier(
    classifier: Any, architecture: Architecture, preprocessing: Preprocessing
) -> tuple[torch.nn.Module, Model]:
    """Split `classifier` into a backbone network, and a `Model` that has its heads as one linear layer.

    A single sigmoid output is converted to two logits.

    Args:
        classifier: A network of `architecture`, with its trained weights.
        architecture: Builds the same network without heads.
        preprocessing: Gives the input shape on which both parts are compared with `classifier`.

    Returns:
        The backbone, which outputs the input of the heads, and the `Model`.

    Raises:
        ArchitectureError: If the two parts do not reproduce the logits of `classifier`.
    """
    backbone = architecture.build_network(preprocessing.size)
    head_names = [name for name, module in backbone.named_modules() if isinstance(module, HeadInput)]
    head_layers = [classifier.get_submodule(name) for name in head_names] or [architecture.get_head(classifier)]
    head = _average_heads([convert_to_linear(layer) for layer in head_layers])
    backbone.load_state_dict(classifier.state_dict(), strict=False)
    expected_logits = architecture.run_probe(classifier, preprocessing).numpy()
    embedding = architecture.run_probe(backbone, preprocessing).numpy()
    has_expected_shape = embedding.shape == (1, head.weight.shape[1])
    if not has_expected_shape or not np.allclose(head(embedding), expected_logits, LOGIT_TOLERANCE, LOGIT_TOLERANCE):
        raise ArchitectureError(
            f"{architecture} cannot be split into a backbone and a linear head.", architecture=architecture.name
        )
    if len(head.bias) == 1:
        # The logits -z/2 and z/2 have the softmax of 0 and z. A row of zeros would mark a class as never learned.
        head = Linear(np.concatenate([-head.weight, head.weight]) / 2, np.concatenate([-head.bias, head.bias]) / 2)
    return backbone, Model(head)


def _average_heads(heads: list[Linear]) -> Linear:
    """Return one layer on the concatenated inputs of `heads` that outputs the mean of their logits."""
    weight = np.hstack([head.weight.reshape(len(head.bias), -1) for head in heads]) / len(heads)
    return Linear(weight, np.mean([head.bias for head in heads], 0))
