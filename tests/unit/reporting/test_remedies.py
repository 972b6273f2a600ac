import ast
import inspect
import shlex
from pathlib import Path

import pytest
import typer

import acclimate
from acclimate.cli import app
from acclimate.errors import AcclimateError, Remedy
from acclimate.labelling_app.server import serve
from acclimate.reporting.remedies import (
    COMMANDS_BY_OPERATION,
    PAGE_OPERATIONS,
    CommandSyntax,
    PageSyntax,
    PythonSyntax,
    format_error,
)

SOURCE_DIRECTORY = Path(acclimate.__file__).parent
SUBCOMMANDS = typer.main.get_command(app).commands


def get_operation(name):
    return getattr(acclimate.Project, name, None) or getattr(acclimate, name)


def get_parameter_names(function):
    return set(inspect.signature(function).parameters)


def get_option_names(subcommand):
    return {name for parameter in subcommand.params for name in parameter.opts}


def list_flags(command_line):
    return [word for word in shlex.split(command_line) if word.startswith("-")]


def parse_remedy(call):
    """Return the `Remedy` that the syntax tree `call` builds. A value that is not a literal becomes `...`."""
    fields = dict(zip(("purpose", "operation", "arguments"), call.args, strict=False))
    fields |= {keyword.arg: keyword.value for keyword in call.keywords}
    operation = ast.literal_eval(fields["operation"]) if "operation" in fields else None
    arguments = {}
    if "arguments" in fields:
        for key, value in zip(fields["arguments"].keys, fields["arguments"].values, strict=True):
            arguments[ast.literal_eval(key)] = value.value if isinstance(value, ast.Constant) else ...
    if arguments.get("domain") is ...:
        arguments["domain"] = "source"
    return Remedy("continue", operation, arguments)


def find_remedy_calls():
    for file in sorted(SOURCE_DIRECTORY.rglob("*.py")):
        source = file.read_text(encoding="utf-8")
        if "Remedy(" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "Remedy":
                yield f"{file.relative_to(SOURCE_DIRECTORY)}:{node.lineno}", node


def check_remedy(remedy):
    """Check that `remedy` names Python parameters and command-line options that exist."""
    step = CommandSyntax("project").format_step(remedy)
    if remedy.operation is None:
        functions = [*map(get_operation, COMMANDS_BY_OPERATION), acclimate.DataPath, serve]
        assert remedy.arguments
        assert set(remedy.arguments) <= set().union(*map(get_parameter_names, functions))
        assert any(set(list_flags(step)) <= get_option_names(subcommand) for subcommand in SUBCOMMANDS.values())
        return
    assert set(remedy.arguments) <= get_parameter_names(get_operation(remedy.operation))
    _, name, *words = shlex.split(step)
    subcommand = SUBCOMMANDS[name]
    # The parser raises on an unknown option, and returns any surplus arguments.
    values, surplus_words, _ = subcommand.make_parser(typer.Context(subcommand)).parse_args(words)
    assert surplus_words == []
    assert all(values.get(parameter.name) for parameter in subcommand.params if parameter.required)


def test_every_remedy_in_the_source_names_a_real_command_and_parameter(subtests):
    calls = dict(find_remedy_calls())
    assert len(calls) > 20
    for location, call in calls.items():
        with subtests.test(location):
            check_remedy(parse_remedy(call))


@pytest.mark.parametrize("operation", COMMANDS_BY_OPERATION)
def test_every_operation_gives_a_complete_command(operation):
    check_remedy(Remedy("continue", operation))


def test_page_operations_are_known_operations():
    assert set(COMMANDS_BY_OPERATION) >= PAGE_OPERATIONS


@pytest.mark.parametrize(
    ("operation", "arguments", "expected"),
    [
        ("audit", {"n": 100}, "acclimate audit 'site b' -n 100 --out audit.csv"),
        ("add_class", {"name": "dry rot"}, "acclimate classes 'site b' --add 'dry rot'"),
        ("merge_classes", {"into": "cat", "name": "kitten"}, "acclimate classes 'site b' --merge kitten cat"),
        ("relocate", {"folder": ..., "domain": "source"}, "acclimate relocate 'site b' --source DIRECTORY"),
        ("import_labels", {"file": Path("a.csv"), "replace": True}, "acclimate import 'site b' a.csv --replace"),
        ("add", {"target": ["a", "b"]}, "acclimate add 'site b' --target a --target b"),
        ("skip", {"ids": ["a.png", "b.png"]}, "acclimate skip 'site b' a.png b.png"),
        ("create", {}, "acclimate init 'site b' --target DATA"),
        (None, {"label_column": ...}, "--label-column NAME"),
        (None, {"window": (0, 4095), "text": False}, "--window 0 4095 --no-text"),
    ],
)
def test_command_syntax_formats_step(operation, arguments, expected):
    assert CommandSyntax("site b").format_step(Remedy("continue", operation, arguments)) == expected


def test_format_error_leaves_the_message_unchanged():
    error = AcclimateError("Unknown class 'PROJECT'.", remedy=Remedy("add it", "add_class", {"name": "PROJECT"}))
    assert format_error(error, PythonSyntax()) == str(error)
    assert format_error(error, CommandSyntax("p")) == (
        "Unknown class 'PROJECT'. To add it, run: acclimate classes p --add PROJECT"
    )


def test_page_syntax_names_only_commands_that_the_page_has_no_control_for():
    syntax = PageSyntax("p")
    assert format_error(AcclimateError("No audit.", remedy=Remedy("draw one", "audit")), syntax) == "No audit."
    assert syntax.format_remedy(Remedy("continue", None, {"bit_depth": 12})) == ""
    assert syntax.format_remedy(Remedy("continue", "relocate")).endswith("acclimate relocate p --target DIRECTORY")
