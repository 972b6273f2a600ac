"""Aggregate the rows of a simulation, and format them as Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean, stdev
from typing import Any

# A row of results.csv, by column name.
ResultRow = dict[str, Any]

_METRIC_TITLES = {"pool_accuracy": "Pool, queried items included", "holdout_accuracy": "Held out"}


def group_rows(rows: Iterable[ResultRow], column_name: str) -> dict[Any, list[ResultRow]]:
    """Group `rows` by their value in `column_name`, in order of first appearance."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[column_name]].append(row)
    return groups


def get_metric_titles(rows: Sequence[ResultRow]) -> dict[str, str]:
    """Return a mapping from column name to display title, for each accuracy metric that has values in `rows`."""
    return {metric: title for metric, title in _METRIC_TITLES.items() if rows[0][metric] is not None}


def compute_mean_and_deviation(rows: Iterable[ResultRow], metric: str) -> tuple[float, float | None]:
    """Average the column `metric` of `rows` within each seed, and return the mean and deviation of those averages.

    Returns:
        The mean and the sample standard deviation over seeds, in percent. With one seed, the deviation is None.
    """
    seed_means = [100 * mean(row[metric] for row in group) for group in group_rows(rows, "seed").values()]
    deviation = stdev(seed_means) if len(seed_means) > 1 else None
    return mean(seed_means), deviation


def format_accuracy_tables(rows: Sequence[ResultRow]) -> str:
    """Return a Markdown table of last-round accuracy for each metric, with methods as rows and tasks as columns.

    If a method uses the "linear" learner, its round 0 is added as the first row, "source only".
    """
    rows_by_round = group_rows(rows, "round")
    rows_by_method = group_rows(rows_by_round[rows[-1]["round"]], "method")
    # Round 0 does not depend on the strategy, so any method that trains with plain cross-entropy gives the baseline.
    baseline_rows = [row for row in rows_by_round[0] if row["learner"] == "linear"]
    if baseline_rows:
        first_method_rows = group_rows(baseline_rows, "method")[baseline_rows[0]["method"]]
        rows_by_method = {"source only": first_method_rows} | rows_by_method

    task_names = list(group_rows(rows, "task"))
    has_mean_column = len(task_names) > 1
    header = ["Method", *task_names, "Mean"] if has_mean_column else ["Method", *task_names]
    tables = []
    for metric, title in get_metric_titles(rows).items():
        body = []
        for method_name, method_rows in rows_by_method.items():
            cells = [_format_accuracy(task_rows, metric) for task_rows in group_rows(method_rows, "task").values()]
            if has_mean_column:
                cells.append(_format_accuracy(method_rows, metric))
            body.append([method_name, *cells])
        tables.append(_format_table(f"{title} (%)", header, body))
    return "\n".join(tables)


def _format_accuracy(rows: list[ResultRow], metric: str) -> str:
    """Return the percentage `metric` of `rows` as "mean ± deviation" over seeds, or only the mean for a single seed."""
    accuracy, deviation = compute_mean_and_deviation(rows, metric)
    return f"{accuracy:.1f}" if deviation is None else f"{accuracy:.1f} ± {deviation:.1f}"


def format_margin_table(rows: Sequence[ResultRow]) -> str:
    """Return a Markdown table of the domain gap, with a row for each method and a column for each round.

    The gap is the source's minus the target's percentage of items whose top two logits differ by at least SDM's margin.
    """
    header = ["Method", *(f"Round {round_index}" for round_index in group_rows(rows, "round"))]
    body = [
        [method_name, *map(_format_domain_gap, group_rows(method_rows, "round").values())]
        for method_name, method_rows in group_rows(rows, "method").items()
    ]
    return _format_table("Items whose score gap reaches m (%): source - target = domain gap", header, body)


def _format_domain_gap(rows: list[ResultRow]) -> str:
    """Return "SOURCE - TARGET = GAP" for the mean percentages of items whose top-two logit gap reaches SDM's margin."""
    # Both are rounded first, so that the printed subtraction is exact.
    source_percentage = round(compute_mean_and_deviation(rows, "source_margin_share")[0], 1)
    target_percentage = round(compute_mean_and_deviation(rows, "target_margin_share")[0], 1)
    return f"{source_percentage:.1f} - {target_percentage:.1f} = {source_percentage - target_percentage:.1f}"


def _format_table(title: str, header: list[str], body: list[list[str]]) -> str:
    """Return a titled Markdown table with aligned columns."""
    table = [[cell.replace("|", r"\|") for cell in row] for row in (header, *body)]
    column_widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in column_widths])
    lines = [f"| {' | '.join(map(str.ljust, row, column_widths, strict=True))} |\n" for row in table]
    return f"### {title}\n\n{''.join(lines)}"
