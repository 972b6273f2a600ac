"""Plot the learning curves of a simulation, and the t-SNE maps of a run."""

import math
from collections.abc import Sequence
from statistics import mean

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from acclimate.simulation.pool_map import PoolMap
from acclimate.simulation.run import RoundResult
from acclimate.simulation.tables import ResultRow, compute_mean_and_deviation, get_metric_titles, group_rows
from acclimate.utils.outputs import OutputFile

MAX_DEVIATION_BANDS = 6  # More bands than this hide each other.
MAX_MAP_COLUMNS = 3
# Matplotlib's colours repeat after this many lines. The line style changes then.
COLOUR_COUNT = 10
LINE_STYLES = ("o-", "s--", "^:")

# Class and task names come from the user, so a dollar sign in them must not start a formula.
_without_math_text = matplotlib.rc_context({"text.parse_math": False})


@_without_math_text
def draw_learning_curves(rows: Sequence[ResultRow], output: OutputFile) -> None:
    """Write a PNG of accuracy against the number of labels, with a panel for each metric and a line for each method.

    Args:
        rows: The rows of results.csv.
        output: The file to write.
    """
    metric_titles = get_metric_titles(rows)
    has_several_tasks = len(group_rows(rows, "task")) > 1
    figure = Figure(figsize=(5 * len(metric_titles) + 2, 4.8), layout="constrained")
    panels = figure.subplots(1, len(metric_titles), sharey=True, squeeze=False)[0]
    for panel, (metric, title) in zip(panels, metric_titles.items(), strict=True):
        _draw_metric(panel, rows, metric)
        panel.set(title=title, xlabel="Target labels, mean over tasks" if has_several_tasks else "Target labels")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Accuracy (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    _save_figure(figure, output)


def _draw_metric(panel: Axes, rows: Sequence[ResultRow], metric: str) -> None:
    """Plot each method's mean `metric` against its number of labels, with a band of one standard deviation over seeds.

    The bands are omitted if there are more than `MAX_DEVIATION_BANDS` methods.
    """
    rows_by_method = group_rows(rows, "method")
    for method_index, (method_name, method_rows) in enumerate(rows_by_method.items()):
        round_groups = group_rows(method_rows, "round").values()
        label_counts = [mean(row["labels"] for row in group) for group in round_groups]
        means, deviations = np.array([compute_mean_and_deviation(group, metric) for group in round_groups], float).T
        style = LINE_STYLES[method_index // COLOUR_COUNT % len(LINE_STYLES)]
        (line,) = panel.plot(label_counts, means, style, markersize=4, label=method_name)
        if len(rows_by_method) <= MAX_DEVIATION_BANDS:
            colour = line.get_color()
            panel.fill_between(label_counts, means - deviations, means + deviations, color=colour, alpha=0.15, lw=0)


@_without_math_text
def draw_pool_maps(title: str, rounds: Sequence[RoundResult], output: OutputFile) -> None:
    """Write a PNG with a t-SNE scatter plot of the pool for each round, as in Figure 1 of the SDM paper.

    Args:
        title: The title of the figure.
        rounds: The results of one run. At least one must have a map.
        output: The file to write.
    """
    panel_data = [(result.label_count, result.pool_map) for result in rounds if result.pool_map]
    class_names = sorted({name for _, pool_map in panel_data for name in pool_map.class_names})
    colours = {name: f"C{index}" for index, name in enumerate(class_names)}
    column_count = min(MAX_MAP_COLUMNS, len(panel_data))
    row_count = math.ceil(len(panel_data) / column_count)
    figure = Figure(figsize=(4 * column_count + 1.8, 3.8 * row_count + 0.4), layout="constrained")
    for number, (label_count, pool_map) in enumerate(panel_data, start=1):
        stage = "The end" if number == len(panel_data) else f"Picks of round {number}"
        panel = figure.add_subplot(row_count, column_count, number, title=f"{stage}: {label_count} labels")
        _draw_pool_map(panel, pool_map, colours)
    class_markers = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours.values()]
    selection_marker = Line2D([], [], marker="s", linestyle="", color="black", markerfacecolor="none", markersize=9)
    figure.legend(
        [*class_markers, selection_marker], [*class_names, "picked"], loc="outside right center", frameon=False
    )
    figure.suptitle(title)
    _save_figure(figure, output)


def _draw_pool_map(panel: Axes, pool_map: PoolMap, colours: dict[str, str]) -> None:
    """Draw the t-SNE points of `pool_map` in `colours` (by class name), with a square around each selected item."""
    x, y = np.array(pool_map.points).T
    is_selected = pool_map.is_selected
    panel.scatter(x, y, s=9, c=[colours[name] for name in pool_map.class_names], linewidths=0)
    panel.scatter(x[is_selected], y[is_selected], s=70, marker="s", facecolors="none", edgecolors="black")
    panel.set(xticks=[], yticks=[])


def _save_figure(figure: Figure, output: OutputFile) -> None:
    """Write `figure` to the image file `output` atomically."""
    with output.write_atomically() as temporary_path:
        figure.savefig(temporary_path, dpi=110)
