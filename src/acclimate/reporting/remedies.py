"""Format a `Remedy` in the syntax of each interface: Python, the command line and the labelling page."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from acclimate.errors import AcclimateError, Remedy


@dataclass(frozen=True)
class Command:
    """How a Python operation is written on the command line.

    Attributes:
        name: The subcommand.
        positional_parameters: The Python parameters that are written without an option name, in order.
        flag: An option that precedes the positional values. It may refer to a parameter, as in "--{domain}".
        defaults: Values for what the command requires and a remedy may omit.
        optional_parameter: A last positional parameter, which is written only if the remedy has it.
        takes_project: Whether the first argument is the project directory.
    """

    name: str
    positional_parameters: tuple[str, ...] = ()
    flag: str | None = None
    defaults: Mapping[str, object] = field(default_factory=dict)
    optional_parameter: str | None = None
    takes_project: bool = True


COMMANDS_BY_OPERATION = {
    "add": Command("add", defaults={"target": ...}),
    "add_class": Command("classes", ("name",), "--add"),
    "audit": Command("audit", defaults={"out": "audit.csv"}),
    "create": Command("init", ("folder",), defaults={"target": ...}, takes_project=False),
    "drift": Command("drift", ("data",)),
    "embed": Command("embed", ("data",), defaults={"out": "embeddings.npz"}, takes_project=False),
    "estimate": Command("estimate"),
    "evaluate": Command("evaluate", ("data",)),
    "export": Command("export", ("folder",), defaults={"folder": "model"}),
    "import_labels": Command("import", ("file",)),
    "labels": Command("labels", defaults={"out": "labels.csv"}),
    "merge_classes": Command("classes", ("name", "into"), "--merge"),
    "mistakes": Command("mistakes", defaults={"out": "mistakes.csv"}, optional_parameter="data"),
    "predict": Command("predict", defaults={"out": "predictions.csv"}, optional_parameter="data"),
    "relocate": Command("relocate", ("folder",), "--{domain}", {"domain": "target"}),
    "rename_class": Command("classes", ("name", "new_name"), "--rename"),
    "report": Command("report", defaults={"file": "report.html"}),
    "revert": Command("revert"),
    "select": Command("select", defaults={"out": "batch.csv"}),
    "set_goal": Command("goal"),
    "simulate": Command("simulate", defaults={"out": "results"}, takes_project=False),
    "skip": Command("skip", optional_parameter="ids"),
    "status": Command("status"),
    "switch": Command("switch"),
    "train": Command("train"),
    "unmerge_class": Command("classes", ("name",), "--unmerge"),
    "write_audit": Command("audit", defaults={"file": "audit.csv"}),
    "write_batch": Command("select", defaults={"file": "batch.csv"}),
    "write_labels": Command("labels", defaults={"file": "labels.csv"}),
}
# The operations that the labelling page has a control for.
PAGE_OPERATIONS = frozenset(
    {"add_class", "audit", "estimate", "export", "merge_classes", "rename_class", "report", "select", "skip", "train"}
)
# Any other parameter becomes an option by replacing underscores with hyphens.
_OPTION_NAMES = {"file": "--out", "n": "-n", "strategies": "--strategy", "use_cache": "--cache"}
# Any other placeholder is the parameter's name in upper case.
_PLACEHOLDERS = {
    "backbone": "NAME",
    "baseline": "FILE",
    "bit_depth": "BITS",
    "by": "COLUMN",
    "catch": "CLASS",
    "class_depth": "N",
    "classes": "FILE",
    "folder": "DIRECTORY",
    "group_column": "NAME",
    "ids": "ID",
    "label_column": "NAME",
    "path_column": "NAME",
    "size": "PIXELS",
    "source": "DATA",
    "target": "DATA",
    "window": "LOW HIGH",
}


class Syntax(Protocol):
    """A formatter of suggested next steps (`Remedy`) for one interface: Python, command line or labelling page."""

    def format_step(self, remedy: Remedy) -> str:
        """Return the command, call or options that carry out the suggested step `remedy`, with no surrounding prose."""
        ...

    def format_remedy(self, remedy: Remedy) -> str:
        """Return the suggested step `remedy` as a sentence, or an empty string if this interface omits that step."""
        ...


class PythonSyntax:
    """Formats a suggested next step (`Remedy`) as a Python call."""

    def format_step(self, remedy: Remedy) -> str:
        """Return `remedy` as a call such as "project.audit(n=100)", or as its arguments if it names no operation."""
        arguments = remedy.format_arguments()
        return f"project.{remedy.operation}({arguments})" if remedy.operation else arguments

    def format_remedy(self, remedy: Remedy) -> str:
        """Return the suggested step `remedy` as a sentence, such as "To measure accuracy, call audit(n=100)."."""
        return str(remedy)


@dataclass(frozen=True)
class CommandSyntax:
    """Formats a suggested next step (`Remedy`) as a shell command that can be copied.

    Attributes:
        project_directory: The project as the user named it. None gives the placeholder PROJECT.
    """

    project_directory: str | Path | None = None

    def format_command(self, name: str) -> str:
        """Return the subcommand `name` applied to the project, such as "acclimate label site-b"."""
        return f"acclimate {name} {shlex.quote(str(self.project_directory or 'PROJECT'))}"

    def format_step(self, remedy: Remedy) -> str:
        """Return the suggested step `remedy` as a shell command, such as "acclimate train site-b --learner finetune".

        If `remedy` names no operation, it applies to the command that the user just ran, so return only its options.
        """
        if remedy.operation is None:
            return " ".join(_format_option(name, value) for name, value in remedy.arguments.items())
        command = COMMANDS_BY_OPERATION[remedy.operation]
        arguments = dict(remedy.arguments)
        if remedy.operation == "create":
            arguments.setdefault("folder", self.project_directory or "PROJECT")
        for name, value in command.defaults.items():
            arguments.setdefault(name, value)

        words = [self.format_command(command.name) if command.takes_project else f"acclimate {command.name}"]
        if command.flag:
            words.append(command.flag.format_map(arguments))
            arguments.pop("domain", None)
        for name in command.positional_parameters:
            words.append(_format_value(name, arguments.pop(name, ...)))
        if command.optional_parameter and command.optional_parameter in arguments:
            words.append(_format_value(command.optional_parameter, arguments.pop(command.optional_parameter)))
        words += [_format_option(name, value) for name, value in arguments.items()]
        return " ".join(words)

    def format_remedy(self, remedy: Remedy) -> str:
        """Return the suggested step `remedy` as "To PURPOSE, run: COMMAND", or as "To PURPOSE, use OPTIONS.".

        The first form has no full stop, so that the command can be copied.
        """
        if remedy.operation is None:
            return f"To {remedy.purpose}, use {self.format_step(remedy)}."
        return f"To {remedy.purpose}, run: {self.format_step(remedy)}"


class PageSyntax(CommandSyntax):
    """Formats a suggested next step (`Remedy`) as a command, only if the labelling page has no control for it."""

    def format_remedy(self, remedy: Remedy) -> str:
        """Return the suggested step `remedy` as "To PURPOSE, run in a terminal: COMMAND".

        Return an empty string if the page has a control for the step, or if the step only changes the options of the
        current call, which a user of the page cannot do.
        """
        if remedy.operation is None or remedy.operation in PAGE_OPERATIONS:
            return ""
        return f"To {remedy.purpose}, run in a terminal: {self.format_step(remedy)}"


def append_remedy(message: str, remedy: Remedy | None, syntax: Syntax) -> str:
    """Return `message`, followed by the suggested next step `remedy` (if any) as a sentence formatted by `syntax`."""
    sentence = syntax.format_remedy(remedy) if remedy else ""
    return f"{message} {sentence}" if sentence else message


def format_error(error: AcclimateError, syntax: Syntax) -> str:
    """Return the message of `error`, followed by its suggested next step (if any), formatted by `syntax`."""
    return append_remedy(error.message, error.remedy, syntax)


def _format_option(parameter: str, value: object) -> str:
    """Return a Python keyword argument as a command-line option: `bit_depth=12` becomes "--bit-depth 12".

    True gives "--name", False gives "--no-name", and a list repeats the option for each value.
    """
    option = _OPTION_NAMES.get(parameter, f"--{parameter.replace('_', '-')}")
    if value is True:
        return option
    if value is False:
        return f"--no-{option.removeprefix('--')}"
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{option} {_format_value(parameter, single_value)}" for single_value in values)


def _format_value(parameter: str, value: object) -> str:
    """Return `value` quoted for a shell. For `...`, return the placeholder of `parameter`, such as "FILE"."""
    if value is ...:
        return _PLACEHOLDERS.get(parameter, parameter.upper())
    if isinstance(value, tuple | list):
        return shlex.join(map(str, value))
    return shlex.quote(str(value))
