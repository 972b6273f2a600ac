"""Measure what `goal --catch` achieves for a class that is 8% of the pool, and the advice with no goal at 1%.

python benchmarks/rare_class.py DATA
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from projects import create_temporary_project, iterate_audit_seeds, label_items, predict_holdout
from real_shifts import create_script_learner
from results import average_records, print_header, print_row
from tasks import (
    BATCH_SIZES,
    BLOOD_CELLS,
    CONCRETE_CRACKS,
    SOLAR_CELLS,
    TIMM_BACKBONE,
    Shift,
    Split,
    create_parser,
    create_unlabelled_task,
    embed_source,
    embed_target,
)

from acclimate.core.decision_rules import ThresholdRule
from acclimate.encoders.spec import DEFAULT_BACKBONE
from acclimate.numerics.arrays import Floats

# The fraction of the target's negative items that is in the pool.
NEGATIVE_POOL_FRACTION = 0.7

# The run with a goal. A prevalence is the fraction of the pool that is in the positive class.
GOAL_PREVALENCE = 0.08
GOAL_RECALL = 0.9
GOAL_SPLIT_COUNT = 10
GOAL_AUDIT_SIZE = 150
AUDITS_PER_PROJECT = 4

# The run that has no goal, and follows the advice.
ADVICE_PREVALENCE = 0.01
ADVICE_SPLIT_COUNT = 2
ADVICE_AUDIT_SIZE = 100
ADVICE_BATCH_SIZE = 20
MAX_ADVICE_STEPS = 12


class RareClass(NamedTuple):
    """A shift, and the name of its class that is subsampled and treated as positive."""

    shift: Shift
    name: str

    def find_class_index(self, data_directory: Path) -> int:
        """Return the index of the class among the source's sorted classes."""
        class_names = sorted(path.name for path in self.shift.get_source_directory(data_directory).iterdir())
        return class_names.index(self.name)


RARE_CLASSES = [
    RareClass(SOLAR_CELLS, "defective"),
    RareClass(CONCRETE_CRACKS, "cracked"),
    RareClass(BLOOD_CELLS, "monocyte"),
]


class GoalScores(NamedTuple):
    """The held-out scores after one audit, or their mean over several. All are fractions.

    Attributes:
        unaudited_recall: The recall before the audit.
        recall: The recall after it.
        false_positive_rate: The false positive rate after it.
        script_false_positive_rate: That of the baseline script at the same recall.
        recall_coverage: 1 if the estimate's interval contains `recall`, and otherwise 0.
        false_positive_rate_coverage: The same for `false_positive_rate`.
    """

    unaudited_recall: float
    recall: float
    false_positive_rate: float
    script_false_positive_rate: float
    recall_coverage: float
    false_positive_rate_coverage: float


class AdviceStep(NamedTuple):
    """The action that `status` recommended, and the held-out recall at that time."""

    action: str
    recall: float


def load_imbalanced_split(
    data_directory: Path, rare_class: RareClass, prevalence: float, seed: int, backbone: str = DEFAULT_BACKBONE
) -> Split:
    """Return a split in which `rare_class` is `prevalence` of the pool. All other target items are held out."""
    source = embed_source(data_directory, rare_class.shift, backbone)
    target = embed_target(data_directory, rare_class.shift, backbone)
    is_positive = target.labels == rare_class.find_class_index(data_directory)
    rng = np.random.default_rng(seed)
    positive_indices = rng.permutation(np.flatnonzero(is_positive))
    negative_indices = rng.permutation(np.flatnonzero(~is_positive))
    negative_count = int(NEGATIVE_POOL_FRACTION * len(negative_indices))
    positive_count = round(negative_count * prevalence / (1 - prevalence))
    pool_indices = rng.permutation(np.append(negative_indices[:negative_count], positive_indices[:positive_count]))
    return Split(
        task=create_unlabelled_task(source.embeddings, source.labels, target.embeddings[pool_indices]),
        pool_labels=target.labels[pool_indices],
        holdout_embeddings=np.delete(target.embeddings, pool_indices, axis=0),
        holdout_labels=np.delete(target.labels, pool_indices),
    )


def compute_script_log_odds(data_directory: Path, rare_class: RareClass, seed: int) -> Floats:
    """Return the baseline script's log odds of `rare_class` for each held-out item, after its last round."""
    split = load_imbalanced_split(data_directory, rare_class, GOAL_PREVALENCE, seed, TIMM_BACKBONE)
    *_, last_round = create_script_learner(seed).run_rounds(split.task, split.get_pool_labels, BATCH_SIZES)
    decision_rule = ThresholdRule(rare_class.find_class_index(data_directory))
    return decision_rule.compute_scores(last_round.model, split.holdout_embeddings).log_odds


def run_with_goal(data_directory: Path, rare_class: RareClass, seed: int) -> Iterator[GoalScores]:
    """Label a project that has a recall goal, and yield the scores after each of several independent audits."""
    split = load_imbalanced_split(data_directory, rare_class, GOAL_PREVALENCE, seed)
    positive_class = rare_class.find_class_index(data_directory)
    is_positive = split.holdout_labels == positive_class
    script_log_odds = compute_script_log_odds(data_directory, rare_class, seed)
    with create_temporary_project(split, seed) as project:
        project.set_goal(catch=str(positive_class), recall=GOAL_RECALL)
        for batch_size in BATCH_SIZES:
            label_items(project, project.select(batch_size), split.pool_labels)
        unaudited_recall = np.mean(predict_holdout(project)[is_positive] == positive_class)
        for _ in iterate_audit_seeds(project, AUDITS_PER_PROJECT):
            label_items(project, project.audit(GOAL_AUDIT_SIZE), split.pool_labels)
            estimate = project.status().estimate.catch
            is_predicted_positive = predict_holdout(project) == positive_class
            recall = is_predicted_positive[is_positive].mean()
            false_positive_rate = is_predicted_positive[~is_positive].mean()
            script_threshold = np.quantile(script_log_odds[is_positive], 1 - recall)
            yield GoalScores(
                unaudited_recall=unaudited_recall,
                recall=recall,
                false_positive_rate=false_positive_rate,
                script_false_positive_rate=np.mean(script_log_odds[~is_positive] >= script_threshold),
                recall_coverage=float(estimate.recall.low <= recall <= estimate.recall.high),
                false_positive_rate_coverage=float(
                    estimate.false_alarms.low <= false_positive_rate <= estimate.false_alarms.high
                ),
            )


def follow_advice(data_directory: Path, rare_class: RareClass, seed: int) -> Iterator[AdviceStep]:
    """Label and audit a project with no goal as `status` recommends, and yield each step that has an estimate."""
    split = load_imbalanced_split(data_directory, rare_class, ADVICE_PREVALENCE, seed)
    positive_class = rare_class.find_class_index(data_directory)
    is_positive = split.holdout_labels == positive_class
    with create_temporary_project(split, seed) as project:
        for _ in range(MAX_ADVICE_STEPS):
            recall = np.mean(predict_holdout(project)[is_positive] == positive_class)
            status = project.status()
            if status.estimate:
                yield AdviceStep(status.advice.action, recall)
            if status.advice.action == "audit":
                items = project.audit(ADVICE_AUDIT_SIZE)
            elif status.advice.action == "label":
                items = project.select(ADVICE_BATCH_SIZE)
            else:
                return
            label_items(project, items, split.pool_labels)


def print_goal_table(data_directory: Path) -> None:
    """Print the mean scores of `run_with_goal` for each class, in percent."""
    print_header("Class", "Recall with no audit", "Recall", "FPR", "Script's FPR", "Recall coverage", "FPR coverage")
    class_means = []
    for rare_class in RARE_CLASSES:
        scores = []
        for seed in range(GOAL_SPLIT_COUNT):
            scores.extend(run_with_goal(data_directory, rare_class, seed))
        class_mean = average_records(scores)
        print_row(rare_class.name, *(100 * value for value in class_mean))
        class_means.append(class_mean)
    print_row("Mean", *(100 * value for value in average_records(class_means)))


def print_advice_counts(data_directory: Path) -> None:
    """Print how often each action is recommended, at a low and at a high recall."""
    steps = []
    for rare_class in RARE_CLASSES:
        for seed in range(ADVICE_SPLIT_COUNT):
            steps.extend(follow_advice(data_directory, rare_class, seed))
    low_recall_counts = Counter(step.action for step in steps if step.recall < 0.5)
    high_recall_counts = Counter(step.action for step in steps if step.recall >= 0.5)
    print(f"Advice at {ADVICE_PREVALENCE:.0%}, with a recall under 50%: {dict(low_recall_counts)}")
    print(f"Advice at {ADVICE_PREVALENCE:.0%}, with a recall of at least 50%: {dict(high_recall_counts)}")


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data_directory
    print_goal_table(data_directory)
    print()
    print_advice_counts(data_directory)


if __name__ == "__main__":
    main()
