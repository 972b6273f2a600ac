"""The base error types. The modules of this package define the specific types of each area.

An error has a one-line `message`, fields that hold the offending values, and optionally a `Remedy`. A message never
names a command or a flag: each interface formats the remedy in its own syntax.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, dataclass_transform

# In Python, these options are fields of `DataPath`, and not parameters of the functions that read data.
DATA_PATH_OPTIONS = frozenset({"class_depth", "group_column", "label_column", "path_column", "window"})


@dataclass(frozen=True)
class Remedy:
    """The next step that an error suggests. `str()` formats it as Python, and `acclimate.reporting` as a command.

    Attributes:
        purpose: A verb phrase that completes "To ...", such as "fine-tune the encoder".
        operation: The name of the `Project` method or `acclimate` function to call. None means the current call.
        arguments: Values by Python parameter name. `...` marks a value that the user must choose.
    """

    purpose: str
    operation: str | None = None
    arguments: Mapping[str, object] = field(default_factory=dict)

    def format_arguments(self) -> str:
        """Return the arguments in Python syntax. Options for reading data are wrapped in a `DataPath`."""
        text = ", ".join(
            f"{name}={'<value>' if value is ... else repr(value)}" for name, value in self.arguments.items()
        )
        is_data_option = not self.operation and self.arguments.keys() <= DATA_PATH_OPTIONS
        return f"DataPath(<data>, {text})" if is_data_option else text

    def __str__(self) -> str:
        """Return the step as one sentence in Python syntax."""
        arguments = self.format_arguments()
        action = f"call {self.operation}({arguments})" if self.operation else f"pass {arguments}"
        return f"To {self.purpose}, {action}."


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
class _DataclassError(ValueError):
    """A base exception that makes each subclass a keyword-only dataclass, which can be pickled between processes."""

    def __init_subclass__(cls) -> None:
        """Make the subclass a keyword-only dataclass that keeps the equality and `repr` of an exception."""
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        """Tell pickle to restore the error from its `args` and attributes, without calling `__init__`."""
        # The default passes only `args` to the constructor, which would lack the keyword-only fields.
        return partial(type(self).__new__, type(self)), self.args, vars(self)


class AcclimateError(_DataclassError):
    """The base class of Acclimate's errors, which report invalid input or a refused operation.

    Attributes:
        message: One line that names the cause.
        remedy: The next step, if one is known.
    """

    message: str = field(kw_only=False)
    remedy: Remedy | None = None

    def __str__(self) -> str:
        """Return the message, followed by the remedy in Python syntax."""
        return f"{self.message} {self.remedy}" if self.remedy else self.message


class InvalidArgumentError(AcclimateError):
    """An argument has an invalid value, or conflicts with another argument.

    Attributes:
        parameter: The Python name of the parameter.
        value: The value that was passed.
    """

    parameter: str
    value: object = None


class InputError(AcclimateError):
    """A file, a directory or in-memory data cannot be used.

    Attributes:
        path: The file or directory, or the display name of in-memory data.
    """

    path: str | Path


class LimitExceededError(InputError):
    """An input is larger than a documented limit.

    Attributes:
        limit: The limit, in the unit that the message names.
    """

    limit: int


class MissingDependencyError(AcclimateError):
    """An optional dependency is not installed.

    Attributes:
        extra: The extra that installs it, as in `pip install "acclimate[extra]"`.
    """

    extra: str
