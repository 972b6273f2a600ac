"""Compare the accuracy gain that `status` forecasts for another 100 labels with the actual gain on held-out images.

python benchmarks/forecast.py DATA
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from projects import create_temporary_project, label_items, predict_holdout
from results import average_records, print_header, print_row
from tasks import REAL_SHIFTS, Shift, create_parser, load_split

# The cumulative sums include each of LABEL_COUNTS, both with and without FORECAST_HORIZON added.
BATCH_SIZES = [20, 20, 60, 40, 60, 100, 100]
LABEL_COUNTS = [40, 100, 200, 300]
FORECAST_HORIZON = 100


class Gain(NamedTuple):
    """The accuracy gain from `FORECAST_HORIZON` more labels, in percentage points."""

    forecast: float
    actual: float
    absolute_error: float


def measure_gains(data_directory: Path, shift: Shift) -> dict[int, Gain]:
    """Label a project on `shift`, and return the gain that follows each of `LABEL_COUNTS`."""
    split = load_split(data_directory, shift, seed=0)
    accuracies = {}
    forecasts = {}
    with create_temporary_project(split, seed=0) as project:
        for batch_size in BATCH_SIZES:
            label_items(project, project.select(batch_size), split.pool_labels)
            training = project.train()
            accuracies[training.labels] = np.mean(predict_holdout(project) == split.holdout_labels)
            forecasts[training.labels] = training.expected_gain
    gains = {}
    for label_count in LABEL_COUNTS:
        forecast = 100 * forecasts[label_count]
        actual = 100 * (accuracies[label_count + FORECAST_HORIZON] - accuracies[label_count])
        gains[label_count] = Gain(forecast, actual, abs(forecast - actual))
    return gains


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data_directory
    gains_by_shift = [measure_gains(data_directory, shift) for shift in REAL_SHIFTS]
    print_header("Labels so far", "Forecast", "Gained", "Mean absolute error")
    for label_count in LABEL_COUNTS:
        print_row(label_count, *average_records(gains[label_count] for gains in gains_by_shift))


if __name__ == "__main__":
    main()
