"""Compare the default method with a plain script on seven real shifts: five rounds of 20 labels, with 30% held out.

python benchmarks/real_shifts.py DATA
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from results import average_records, print_header, print_row
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from tasks import BATCH_SIZES, REAL_SHIFTS, TIMM_BACKBONE, Shift, Split, create_parser, load_split

from acclimate import Linear, Model
from acclimate.core.decision_rules import ARGMAX
from acclimate.core.task import Task
from acclimate.loop import ActiveLearner
from acclimate.numerics.arrays import l2_normalise

SPLIT_COUNT = 3
MIN_CONFIDENT_PROBABILITY = 0.95
COLUMN_NAMES = [
    "Task",
    "Script",
    "On our embeddings",
    "Default",
    "Balanced",
    "Confidence gap",
    "Zero labels",
    "Zero labels: gap",
    "Zero labels: confident errors",
]


class HoldoutScores(NamedTuple):
    """Held-out scores in percent, after the last round and, as `initial_*`, with no target labels.

    A confidence gap is the mean confidence minus the accuracy. A confident error is a misclassified item whose
    confidence is at least `MIN_CONFIDENT_PROBABILITY`.
    """

    accuracy: float
    balanced_accuracy: float
    confidence_gap: float
    initial_accuracy: float
    initial_confidence_gap: float
    initial_confident_error_rate: float


def train_script_model(task: Task, rng: np.random.Generator) -> Model:
    """Train what a user's own script would: logistic regression on unit-length embeddings."""
    embeddings, labels = task.training_set()
    regression = LogisticRegression(alpha=1 / 20, max_iter=1000).fit(l2_normalise(embeddings), labels)
    embedding_dim = embeddings.shape[1]
    weight = np.zeros((task.class_count, embedding_dim))
    bias = np.zeros(task.class_count)
    row_count = len(regression.coef_)  # With two classes, there is one row, for the second class.
    weight[-row_count:] = regression.coef_
    bias[-row_count:] = regression.intercept_
    identity = Linear(np.eye(embedding_dim), np.zeros(embedding_dim))
    return Model(Linear(weight, bias), identity, unit_length=True)


def create_script_learner(seed: int) -> ActiveLearner:
    """Return the baseline: `train_script_model` with margin sampling."""
    return ActiveLearner(train_script_model, "ucn", seed)


def score_learner(active_learner: ActiveLearner, split: Split) -> HoldoutScores:
    """Run the rounds of `BATCH_SIZES` on `split`, and score the first and the last model."""
    rounds = list(active_learner.run_rounds(split.task, split.get_pool_labels, BATCH_SIZES))
    initial = ARGMAX.predict(rounds[0].model, split.holdout_embeddings)
    final = ARGMAX.predict(rounds[-1].model, split.holdout_embeddings)
    was_correct = initial.labels == split.holdout_labels
    is_correct = final.labels == split.holdout_labels
    was_confident = initial.confidences >= MIN_CONFIDENT_PROBABILITY
    return HoldoutScores(
        accuracy=100 * is_correct.mean(),
        balanced_accuracy=100 * balanced_accuracy_score(split.holdout_labels, final.labels),
        confidence_gap=100 * np.mean(final.confidences - is_correct),
        initial_accuracy=100 * was_correct.mean(),
        initial_confidence_gap=100 * np.mean(initial.confidences - was_correct),
        initial_confident_error_rate=100 * np.mean(was_confident & ~was_correct),
    )


def compute_script_accuracy(data_directory: Path, shift: Shift, seed: int) -> float:
    """Return the held-out accuracy, in percent, of the baseline on timm's embeddings."""
    split = load_split(data_directory, shift, seed, TIMM_BACKBONE)
    return score_learner(create_script_learner(seed), split).accuracy


def compute_row(data_directory: Path, shift: Shift) -> list[float]:
    """Return the value of each column after the first, averaged over the splits."""
    timm_accuracies = []
    script_accuracies = []
    default_scores = []
    for seed in range(SPLIT_COUNT):
        split = load_split(data_directory, shift, seed)
        timm_accuracies.append(compute_script_accuracy(data_directory, shift, seed))
        script_accuracies.append(score_learner(create_script_learner(seed), split).accuracy)
        default_scores.append(score_learner(ActiveLearner(seed=seed), split))
    return [np.mean(timm_accuracies), np.mean(script_accuracies), *average_records(default_scores)]


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data_directory
    print_header(*COLUMN_NAMES)
    rows = []
    for shift in REAL_SHIFTS:
        row = compute_row(data_directory, shift)
        print_row(shift.dataset, *row)
        rows.append(row)
    print_row("Mean", *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
