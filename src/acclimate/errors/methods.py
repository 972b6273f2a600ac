"""Errors of learners, strategies and metrics."""

from typing import Literal

from acclimate.errors import AcclimateError, InvalidArgumentError

type MethodKind = Literal["learner", "strategy"]


class MethodNameError(InvalidArgumentError):
    """A learner or strategy cannot be registered under a name, because it is built in or malformed."""


class UnknownMethodError(InvalidArgumentError):
    """No learner or strategy has the requested name.

    Attributes:
        known_names: The built-in and registered names.
    """

    known_names: list[str]


class MethodImportError(InvalidArgumentError):
    """A learner or strategy that was specified as `module:function` cannot be imported."""


class UnsupportedTaskTypeError(AcclimateError):
    """A learner or strategy does not support the task's type.

    Attributes:
        kind: Whether the method is a learner or a strategy.
        name: The name of the method.
        task_type: The name of the task type.
    """

    kind: MethodKind
    name: str
    task_type: str


class MethodContractError(AcclimateError):
    """A learner or strategy returned an invalid result.

    Attributes:
        kind: Whether the method is a learner or a strategy.
        name: The name of the method.
    """

    kind: MethodKind
    name: str


class TooFewItemsError(AcclimateError):
    """A sample is too small for drift detection.

    Attributes:
        item_count: The size of the sample.
        required_count: The minimum size.
    """

    item_count: int
    required_count: int
