"""The text of the demo."""

import shlex
from pathlib import Path

from acclimate.errors import Remedy
from acclimate.reporting.remedies import CommandSyntax

DEMO_INTRODUCTION = (
    "A model trained on printed digits meets handwritten ones. A script labels the few images that it selects."
)
DEMO_TABLE_HEADER = (
    "\nAccuracy on the handwritten digits that have no label:\n\nRound  Labels  Default strategy  Random selection"
)


def format_demo_round(number: int, label_count: int, accuracy: float, random_accuracy: float) -> str:
    """Return a row of the demo's table: round number, label count, and accuracy with default and random selection."""
    return f"{number:>5}  {label_count:>6}  {accuracy:>16.1%}  {random_accuracy:>16.1%}"


def format_demo_next_steps(project_directory: Path, labels_file: Path) -> str:
    """Return the demo's closing text: the paths of its project and its true labels, and commands to try next."""
    syntax = CommandSyntax(project_directory)
    new_project = Remedy("create a project", "create", {"folder": "my-project", "source": ..., "target": ...})
    return "\n".join(
        [
            "",
            f"The project is in {shlex.quote(str(project_directory))}, and every true class in "
            f"{shlex.quote(str(labels_file))}. Try next:",
            f"  {syntax.format_command('label')}",
            f"  {syntax.format_command('status')}",
            f"  {syntax.format_step(Remedy('write a report', 'report'))}",
            f"  {syntax.format_step(Remedy('predict the pool', 'predict'))}",
            "Or start on your own images:",
            f"  {syntax.format_step(new_project)}",
        ]
    )
