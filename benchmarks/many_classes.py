"""Measure whether correct labels lower the accuracy with many classes or a very large pool, on Gaussian classes.

python benchmarks/many_classes.py
"""

from typing import NamedTuple

import numpy as np
from results import print_header, print_row
from synthetic import generate_domains
from tasks import Split, create_unlabelled_task

from acclimate.core.decision_rules import ARGMAX
from acclimate.loop import ActiveLearner

EMBEDDING_DIM = 384
HOLDOUT_SIZE = 5000


class Case(NamedTuple):
    """The sizes of a synthetic task. `centre_scale` is that of `synthetic.generate_domains`."""

    class_count: int
    centre_scale: float
    source_size: int
    pool_size: int
    label_count: int


CASES = [
    Case(class_count=200, centre_scale=0.42, source_size=1200, pool_size=4000, label_count=100),
    Case(class_count=345, centre_scale=0.42, source_size=2070, pool_size=4000, label_count=100),
    Case(class_count=1000, centre_scale=0.45, source_size=6000, pool_size=4000, label_count=100),
    Case(class_count=100, centre_scale=0.25, source_size=20_000, pool_size=1_000_000, label_count=1000),
]


def generate_split(case: Case) -> Split:
    """Return a synthetic task of the sizes in `case`, with `HOLDOUT_SIZE` held-out items."""
    target_size = case.pool_size + HOLDOUT_SIZE
    domains = generate_domains(case.class_count, EMBEDDING_DIM, case.centre_scale, case.source_size, target_size)
    pool, holdout_embeddings = np.split(domains.target, [case.pool_size])
    pool_labels, holdout_labels = np.split(domains.target_labels, [case.pool_size])
    task = create_unlabelled_task(domains.source, domains.source_labels, pool)
    return Split(task, pool_labels, holdout_embeddings, holdout_labels)


def print_case_row(case: Case) -> None:
    """Print the held-out accuracy before and after one batch of labels."""
    split = generate_split(case)
    first_round, last_round = ActiveLearner().run_rounds(split.task, split.get_pool_labels, [case.label_count])
    before = ARGMAX.predict(first_round.model, split.holdout_embeddings)
    after = ARGMAX.predict(last_round.model, split.holdout_embeddings)
    print_row(
        case.class_count,
        case.pool_size,
        case.label_count,
        100 * np.mean(before.labels == split.holdout_labels),
        100 * np.mean(after.labels == split.holdout_labels),
        100 * after.confidences.mean(),
    )


def main() -> None:
    print_header("Classes", "Pool", "Labels", "Accuracy before", "After", "Mean confidence after")
    for case in CASES:
        print_case_row(case)


if __name__ == "__main__":
    main()
