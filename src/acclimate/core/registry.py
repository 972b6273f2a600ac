"""Lookup of learners and strategies by name."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name

from acclimate.core.task_types import TaskType, get_supported_task_types
from acclimate.errors.methods import (
    MethodImportError,
    MethodKind,
    MethodNameError,
    UnknownMethodError,
    UnsupportedTaskTypeError,
)


class Registry[Method]:
    """The built-in and the user-registered methods of one kind.

    Args:
        kind: Whether the methods are learners or strategies.
        package: The package that holds the built-in methods.
        built_in: For each built-in name, a `module:attribute` path below `package`. A module is imported on first
            use, because some take seconds to load.

    Attributes:
        registered: The user-registered methods, by name.
    """

    def __init__(self, kind: MethodKind, package: str, built_in: Mapping[str, str]) -> None:
        self._kind: MethodKind = kind
        self._package = package
        self._built_in = built_in
        self.registered: dict[str, Method] = {}

    def register(self, name: str) -> Callable[[Method], Method]:
        """Return a decorator that registers a method, so that `name` works wherever a built-in name does.

        Raises:
            MethodNameError: If `name` is built in, is empty, or contains ":" or "+".
        """
        if name in self._built_in:
            message = f"{name!r} is the name of a built-in {self._kind}. Choose another name."
            raise MethodNameError(message, parameter="name", value=name)
        if not name or set(name) & set(":+"):
            message = f"The name of a {self._kind} must not be empty or contain ':' or '+', but is {name!r}."
            raise MethodNameError(message, parameter="name", value=name)

        def add_method(method: Method) -> Method:
            """Register `method` under `name`, and return `method` unchanged."""
            self.registered[name] = method
            return method

        return add_method

    def list_names(self) -> list[str]:
        """Return the built-in names, followed by the registered ones."""
        return [*self._built_in, *self.registered]

    def is_built_in(self, name: str) -> bool:
        """Return whether `name` is a built-in method."""
        return name in self._built_in

    def check_name(self, name: str) -> str:
        """Return `name` if it refers to a method, and otherwise raise the error from `resolve`.

        A built-in name is accepted without importing its module, which can take seconds.
        """
        if name not in self._built_in:
            self.resolve(name)
        return name

    def resolve(self, name: str | Method) -> Method:
        """Return the learner or strategy that `name` refers to, importing its module if necessary.

        Args:
            name: A built-in or registered name, an importable `module:function`, or the method itself.

        Raises:
            UnknownMethodError: If no method has this name.
            MethodImportError: If `module:function` cannot be imported.
        """
        if not isinstance(name, str):
            return name
        if name in self._built_in:
            return resolve_name(f"{self._package}.{self._built_in[name]}")
        if name in self.registered:
            return self.registered[name]
        if ":" not in name:
            known_names = self.list_names()
            message = f"Unknown {self._kind} {name!r}. Choose from {', '.join(known_names)}."
            raise UnknownMethodError(message, parameter=self._kind, value=name, known_names=known_names)
        try:
            return resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            message = f"Could not import the {self._kind} {name!r}: {error}"
            raise MethodImportError(message, parameter=self._kind, value=name) from error

    def resolve_for_task_type(self, name: str | Method, task_type: TaskType) -> Method:
        """Return the method as `resolve` does, after checking that it supports `task_type`.

        Raises:
            UnsupportedTaskTypeError: If the method does not declare `task_type`.
        """
        method = self.resolve(name)
        if task_type not in get_supported_task_types(method):
            message = f"The {self._kind} {name!r} does not support {task_type.name} tasks."
            raise UnsupportedTaskTypeError(message, kind=self._kind, name=str(name), task_type=task_type.name)
        return method
