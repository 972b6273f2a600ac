"""The `acclimate` command.

A command converts its options, calls the public Python interface, and prints what `acclimate.reporting` makes of the
result. Its docstring is its `--help` text. Heavy modules are imported when a command runs, so that `--help` is fast.
"""

import io
import os
import sys
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

import acclimate
from acclimate.cli import evaluation, experiments, export, labelling, project, training
from acclimate.errors import AcclimateError, InvalidArgumentError
from acclimate.reporting.logs import log_to_stderr
from acclimate.reporting.remedies import CommandSyntax, format_error

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": experiments.run_demo,
    "init": project.create_project,
    "goal": project.set_goal,
    "label": labelling.serve_labelling_page,
    "select": labelling.select_batch,
    "import": labelling.import_labels,
    "skip": labelling.skip_items,
    "train": training.train_model,
    "switch": training.switch_backbone,
    "revert": training.revert_backbone,
    "status": project.show_status,
    "audit": evaluation.draw_audit,
    "estimate": evaluation.estimate_accuracy,
    "evaluate": evaluation.evaluate_model,
    "mistakes": evaluation.write_mistakes,
    "report": evaluation.write_report,
    "predict": export.write_predictions,
    "export": export.export_model,
    "drift": export.detect_drift,
    "add": project.add_images,
    "relocate": project.relocate_images,
    "classes": labelling.manage_classes,
    "labels": labelling.write_labels,
    "embed": experiments.write_embeddings,
    "simulate": experiments.run_simulation,
}


class _Command(TyperCommand):
    """A subcommand that rejects repeated options, and shows errors and log records in command-line syntax."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse `args`, but exit with an error if a single-valued option is repeated, which Typer would allow."""
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(parameters).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                error = InvalidArgumentError(
                    f"{option.opts[0]} is given {count} times, and {self.name} takes it once.",
                    parameter=str(option.name),
                )
                raise SystemExit(f"Error: {error.message}") from error
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Run the command with logging to standard error. On an `AcclimateError`, print it and exit with status 1."""
        syntax = CommandSyntax(ctx.params.get("project_directory") or ctx.params.get("model_directory"))
        try:
            with log_to_stderr(syntax):
                return super().invoke(ctx)
        except AcclimateError as error:
            raise SystemExit(f"Error: {format_error(error, syntax)}") from error


app = typer.Typer(
    help="Adapt an image classifier to a new camera, site or style by labelling a few well-chosen images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command_name, command_function in COMMANDS.items():
    app.command(command_name, cls=_Command)(command_function)


def _print_version(is_requested: bool) -> None:
    """Print the version and exit if `is_requested`. Typer calls this with the value of the --version flag."""
    if is_requested:
        print(f"acclimate {acclimate.__version__}")
        raise typer.Exit


@app.callback()
def _read_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede a subcommand. The body is empty, because --version acts in its own callback."""
    pass


def main() -> None:
    """Run the `acclimate` command in `sys.argv` and exit, reporting an `OSError` as one line without a traceback."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK") != "0":
        sys.stdout = io.StringIO()  # Under torchrun, only rank 0 prints results.
    try:
        app(prog_name="acclimate")
    except OSError as error:
        description = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        raise SystemExit(f"Error: {description}") from error
