import ast
from pathlib import Path

import typer

import acclimate.cli

ALLOWED_PACKAGES = {"api", "cli", "errors", "reporting", "demo", "labelling", "labelling_app"}


def test_every_command_and_parameter_has_help():
    for name, command in typer.main.get_command(acclimate.cli.app).commands.items():
        assert command.help, name
        assert [parameter.name for parameter in command.params if not parameter.help] == [], name


def test_commands_import_only_the_public_interface_and_other_shells():
    imported_modules = set()
    for file in Path(acclimate.cli.__file__).parent.glob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        imported_modules.update(node.module for node in nodes if isinstance(node, ast.ImportFrom))
    packages = {module.split(".")[1] for module in imported_modules if module.startswith("acclimate.")}
    assert "reporting" in packages
    assert packages <= ALLOWED_PACKAGES
