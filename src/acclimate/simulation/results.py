"""The results of a simulation, and the files that it writes."""

import re
from dataclasses import asdict
from pathlib import Path

from acclimate.datasets.tables.table import write_table
from acclimate.errors.outputs import OutputError
from acclimate.simulation.run import RoundResult, Run
from acclimate.simulation.tables import ResultRow, format_accuracy_tables, format_margin_table
from acclimate.utils.outputs import OutputFile

ROWS_FILE_NAME = "results.csv"
TABLE_FILE_NAME = "table.md"
CURVES_FILE_NAME = "curves.png"


class Results:
    """The result of `simulate`.

    Args:
        finished_runs: Each run, with the results of its rounds.

    Attributes:
        rows: The rows of results.csv as dictionaries: one for each task, method, seed and round.
        table: The accuracies of the last round, as Markdown.
    """

    def __init__(self, finished_runs: list[tuple[Run, list[RoundResult]]]) -> None:
        self._finished_runs = finished_runs
        self.rows = [
            _build_row(run, round_index, result)
            for run, rounds in finished_runs
            for round_index, result in enumerate(rounds)
        ]
        self.table = format_accuracy_tables(self.rows)

    def write_files(self, output_directory: Path) -> None:
        """Write results.csv, table.md, the learning curves and any requested t-SNE plots to `output_directory`."""
        from acclimate.simulation.plots import draw_learning_curves, draw_pool_maps

        column_names = list(self.rows[0])
        values = (list(row.values()) for row in self.rows)
        write_table(OutputFile(output_directory / ROWS_FILE_NAME), column_names, values)
        markdown = f"{self.table}\n{format_margin_table(self.rows)}"
        OutputFile(output_directory / TABLE_FILE_NAME).write(markdown.encode())
        draw_learning_curves(self.rows, OutputFile(output_directory / CURVES_FILE_NAME))
        for run, rounds in self._finished_runs:
            if run.is_mapped:
                title = f"{run.problem.name}, {run.method.name}"
                slug = "-".join(re.findall(r"[0-9A-Za-z_]+", title))
                draw_pool_maps(title, rounds, OutputFile(output_directory / f"tsne-{slug}.png"))


def _build_row(run: Run, round_index: int, result: RoundResult) -> ResultRow:
    """Return the row of results.csv for one round of `run`, as a dict by column name."""
    return {
        "task": run.problem.name,
        "method": run.method.name,
        **asdict(run.method),
        "seed": run.seed,
        "round": round_index,
        "labels": result.label_count,
        **asdict(result.scores),
    }


def check_output_directory(output_directory: Path) -> None:
    """Check that `Results.write_files` can write to `output_directory`, so that a simulation fails before it runs.

    Raises:
        OutputError: If it is a file, or has a file that must not be overwritten.
    """
    if output_directory.is_file():
        raise OutputError(f"{output_directory} is a file, but the results need a directory.", path=output_directory)
    OutputFile(output_directory / ROWS_FILE_NAME).check_writable(
        output_directory / TABLE_FILE_NAME, output_directory / CURVES_FILE_NAME, *output_directory.glob("tsne-*.png")
    )
