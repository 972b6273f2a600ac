"""Measure the accuracy of the default method after five rounds of 1% of the pool, or of 20 labels on a real shift.

python benchmarks/accuracy.py DATA [headline] [harm] [ablation] [large] [start] [sample] [--backbone NAME[@SIZE]]
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from results import average_records, print_header, print_row
from tasks import (
    BATCH_SIZES,
    CLASS_TOKEN_COLUMNS,
    DIGITS,
    HOLDOUT_FRACTION,
    OFFICE_SHIFTS,
    PACS_SHIFTS,
    REAL_SHIFTS,
    RESNET_BACKBONE,
    ClassMix,
    EmbeddedDomain,
    Shift,
    Split,
    create_parser,
    embed_target,
    load_split,
    sample_split_indices,
)

from acclimate import AdaptiveLearner, CoverageStrategy, learners, strategies
from acclimate.core.decision_rules import ARGMAX
from acclimate.core.task import Task
from acclimate.encoders.spec import DEFAULT_BACKBONE
from acclimate.learners.distillation import synthesise_source
from acclimate.loop import ActiveLearner
from acclimate.numerics.arrays import Floats, Ints, Mask
from acclimate.project.pool.from_model import SYNTHETIC_ITEMS_PER_CLASS
from acclimate.project.pool.initial_sample import SOURCE_PER_CLASS, SOURCE_SIZE
from acclimate.project.pool.zero_shot import predict_zero_shot_labels
from acclimate.simulation.oracle import Oracle
from acclimate.simulation.protocol import Protocol
from acclimate.utils.files import compute_file_digest

# What a run starts from: the source data, a model trained on it, the class names, the class names with zero-shot
# labels, or samples of the source and of the pool.
StartingPoint = Literal["source", "model", "names", "text", "sample"]

SMALL_POOL_SIZE = 1000
# Pairs of a learner and a strategy.
BASELINE_METHODS = [("default", "default"), ("default", "sdm-ag"), ("default", "random"), ("linear", "sdm-ag")]
ABLATED_LEARNERS = {
    "no self-training": AdaptiveLearner(self_trained_parts=(1e-4, 1e-4)),
    "no distribution alignment": AdaptiveLearner(share_noise=1e-6),
    "no whitening": AdaptiveLearner(whitening_power=0),
    "neither of those two": AdaptiveLearner(share_noise=1e-6, whitening_power=0),
}


@dataclass(frozen=True)
class Experiment:
    """The settings of a run, except its shift and its seed.

    Attributes:
        data_directory: DATA.
        backbone: See `tasks.embed_domain`.
        learner: A learner or its name.
        strategy: A strategy or its name.
        starting_point: What the first model is trained on.
        embedding_columns: The part of each embedding that is used.
        holdout_fraction: The fraction of the target that is held out.
        class_mix: The target's class distribution.
    """

    data_directory: Path
    backbone: str
    learner: str | learners.Learner = "default"
    strategy: str | strategies.Strategy = "default"
    starting_point: StartingPoint = "source"
    embedding_columns: slice = slice(None)
    holdout_fraction: float = HOLDOUT_FRACTION
    class_mix: ClassMix = "all"


class RunScores(NamedTuple):
    """The scores of a run, in percent except for the time. The held-out scores are NaN if nothing is held out."""

    second_round_pool_accuracy: float
    pool_accuracy: float
    holdout_accuracy: float
    calibration_error: float
    seconds_per_round: float


def add_zero_shot_source(task: Task, target: EmbeddedDomain, pool_indices: Ints) -> Task:
    """Return `task` with pseudo-labelled pool items as its source, or unchanged if class names are uninformative."""
    class_names = sorted({file.path.parent.name for file in target.files})
    pool_files = [target.files[index] for index in pool_indices]
    digests = [compute_file_digest(file.path) for file in pool_files]
    result = predict_zero_shot_labels(pool_files, digests, class_names)
    if result is None:
        return task
    indices, pseudo_labels = result
    return replace(task, source=task.pool[indices], source_labels=pseudo_labels, is_source_pseudo_labelled=True)


def replace_source_with_synthetic(task: Task, seed: int) -> Task:
    """Return `task` with a source that is synthesised from a model trained on the real source."""
    model = learners.train_model(replace(task, pool=task.source, groups=None), "default", seed)
    labels = np.repeat(np.arange(task.class_count), SYNTHETIC_ITEMS_PER_CLASS)
    source = synthesise_source(model, task.pool, labels, np.random.default_rng(seed))
    return replace(task, source=source, source_labels=labels)


def subsample_split(split: Split, seed: int) -> Split:
    """Sample the source as `init` does, and the pool to `SMALL_POOL_SIZE` items."""
    rng = np.random.default_rng(seed)
    max_per_class = max(SOURCE_PER_CLASS, SOURCE_SIZE // split.task.class_count)
    source_indices = split.task.sample_source_indices(max_per_class, rng)
    pool_indices = np.sort(rng.permutation(len(split.pool_labels))[:SMALL_POOL_SIZE])
    task = split.task.subset_source(source_indices).subset_pool(pool_indices)
    return split._replace(task=task, pool_labels=split.pool_labels[pool_indices])


def select_columns(split: Split, columns: slice) -> Split:
    """Return `split` with only `columns` of every embedding."""
    task = replace(split.task, source=split.task.source[:, columns], pool=split.task.pool[:, columns])
    return split._replace(task=task, holdout_embeddings=split.holdout_embeddings[:, columns])


def apply_starting_point(split: Split, experiment: Experiment, shift: Shift, seed: int) -> Split:
    """Return `split` with only the data that `experiment.starting_point` provides."""
    task = split.task
    if experiment.starting_point == "sample":
        return subsample_split(split, seed)
    if experiment.starting_point == "model":
        task = replace_source_with_synthetic(task, seed)
    if experiment.starting_point in ("names", "text"):
        task = task.subset_source(np.empty(0, np.int64))
    if experiment.starting_point == "text":
        target = embed_target(experiment.data_directory, shift, experiment.backbone)
        indices = sample_split_indices(target, seed, experiment.holdout_fraction, experiment.class_mix)
        task = add_zero_shot_source(task, target, indices.pool)
    return split._replace(task=task)


def compute_calibration_error(confidences: Floats, is_correct: Mask) -> float:
    """Return the expected calibration error over ten bins of equal width, as a fraction."""
    bins = (confidences * 9.999).astype(int)  # A factor of 10 would give a confidence of 1 a bin of its own.
    gaps = np.bincount(bins, confidences - is_correct)
    return np.abs(gaps).sum() / len(confidences)


def load_experiment_split(experiment: Experiment, shift: Shift, seed: int) -> Split:
    """Return the split of `shift` for the backbone, held-out fraction and class mix of `experiment`."""
    return load_split(
        experiment.data_directory, shift, seed, experiment.backbone, experiment.holdout_fraction, experiment.class_mix
    )


def run_experiment(experiment: Experiment, shift: Shift, seed: int) -> RunScores:
    """Run five rounds of active learning, and score them."""
    split = select_columns(load_experiment_split(experiment, shift, seed), experiment.embedding_columns)
    # The budget is that of the whole pool, even if the starting point then samples the pool.
    batch_sizes = BATCH_SIZES if shift in REAL_SHIFTS else Protocol().compute_batch_sizes(len(split.pool_labels))
    split = apply_starting_point(split, experiment, shift, seed)

    active_learner = ActiveLearner(experiment.learner, experiment.strategy, seed)
    start_time = time.perf_counter()
    rounds = list(active_learner.run_rounds(split.task, split.get_pool_labels, batch_sizes))
    seconds_per_round = (time.perf_counter() - start_time) / len(rounds)

    oracle = Oracle(split.pool_labels, split.holdout_labels)
    holdout_accuracy = np.nan
    calibration_error = np.nan
    if len(split.holdout_labels):
        predictions = ARGMAX.predict(rounds[-1].model, split.holdout_embeddings)
        is_correct = predictions.labels == split.holdout_labels
        holdout_accuracy = is_correct.mean()
        calibration_error = compute_calibration_error(predictions.confidences, is_correct)
    return RunScores(
        second_round_pool_accuracy=100 * oracle.score_round(rounds[2], split.holdout_embeddings).pool_accuracy,
        pool_accuracy=100 * oracle.score_round(rounds[-1], split.holdout_embeddings).pool_accuracy,
        holdout_accuracy=100 * holdout_accuracy,
        calibration_error=100 * calibration_error,
        seconds_per_round=seconds_per_round,
    )


def compute_mean_scores(experiment: Experiment, shifts: Sequence[Shift], seed_count: int) -> RunScores:
    """Return the mean scores over `shifts` and `seed_count` seeds."""
    return average_records(run_experiment(experiment, shift, seed) for shift in shifts for seed in range(seed_count))


def print_accuracy_row(
    title: str, experiment: Experiment, shift_groups: Sequence[Sequence[Shift]], seed_count: int = 2
) -> None:
    """Print a row with the mean held-out accuracy of each group of shifts."""
    scores = [compute_mean_scores(experiment, shifts, seed_count) for shifts in shift_groups]
    print_row(title, *(score.holdout_accuracy for score in scores))


def print_headline_table(baseline: Experiment) -> None:
    """Print the default method's scores on Office-31 and PACS."""

    def print_scores(title: str, experiment: Experiment, shifts: Sequence[Shift]) -> None:
        without_holdout = compute_mean_scores(replace(experiment, holdout_fraction=0), shifts, seed_count=3)
        with_holdout = compute_mean_scores(experiment, shifts, seed_count=3)
        print_row(
            title,
            without_holdout.second_round_pool_accuracy,
            without_holdout.pool_accuracy,
            with_holdout.holdout_accuracy,
            with_holdout.calibration_error,
            f"{without_holdout.seconds_per_round:.2f}",
        )

    print_header("Work", "Pool at 2%", "Pool", "Held out", "Calibration error", "Seconds a round")
    backbone_name = baseline.backbone
    if baseline.backbone == DEFAULT_BACKBONE:
        backbone_name = "DINOv2-S"
        print_scores("Office-31, ResNet-50", replace(baseline, backbone=RESNET_BACKBONE), OFFICE_SHIFTS)
    print_scores(f"Office-31, {backbone_name}", baseline, OFFICE_SHIFTS)
    print_scores(f"PACS, {backbone_name}", baseline, PACS_SHIFTS)


def print_harm_row(title: str, experiment: Experiment, shifts: Sequence[Shift]) -> None:
    """Print the held-out accuracies of the default and the linear method, and the default's smallest gain."""
    linear_experiment = replace(experiment, learner="linear", strategy="ucn")
    default_accuracies = []
    linear_accuracies = []
    for shift in shifts:
        whole_target = load_experiment_split(replace(experiment, holdout_fraction=0), shift, seed=0)
        # A small target, or a row with only one shift, is noisier.
        is_noisy = len(whole_target.pool_labels) <= SMALL_POOL_SIZE or len(shifts) == 1
        seed_count = 10 if is_noisy else 3
        default_accuracies.append(compute_mean_scores(experiment, [shift], seed_count).holdout_accuracy)
        linear_accuracies.append(compute_mean_scores(linear_experiment, [shift], seed_count).holdout_accuracy)
    gains = np.subtract(default_accuracies, linear_accuracies)
    print_row(
        title,
        experiment.class_mix,
        np.mean(default_accuracies),
        np.mean(linear_accuracies),
        shifts[gains.argmin()].format_domains(),
        f"{gains.min():+.1f}",
    )


def print_harm_table(baseline: Experiment) -> None:
    """Compare the default method with a linear one where self-training could do harm, as with skewed classes."""
    print_header("Tasks", "Classes", "Default", "linear with ucn", "Worst task", "Its difference")
    for title, shifts in {"Office-31": OFFICE_SHIFTS, "PACS": PACS_SHIFTS}.items():
        for class_mix in get_args(ClassMix):
            print_harm_row(title, replace(baseline, class_mix=class_mix), shifts)
    similar_domains = [Shift("office31", "dslr", "webcam"), Shift("office31", "webcam", "dslr")]
    print_harm_row("dslr <-> webcam, ResNet-50", replace(baseline, backbone=RESNET_BACKBONE), similar_domains)
    print_harm_row(DIGITS.format_domains(), baseline, [DIGITS])


def print_ablation_table(baseline: Experiment) -> None:
    """Print the held-out accuracy of other methods, and of the default without each of its components."""
    shift_groups = [OFFICE_SHIFTS, PACS_SHIFTS, REAL_SHIFTS]
    print_header("Method", "Office-31", "PACS", "Real shifts")
    for learner, strategy in BASELINE_METHODS:
        experiment = replace(baseline, learner=learner, strategy=strategy)
        print_accuracy_row(f"`{learner}` with `{strategy}`", experiment, shift_groups)
    for title, learner in ABLATED_LEARNERS.items():
        print_accuracy_row(title, replace(baseline, learner=learner), shift_groups)
    print_accuracy_row("the last layer alone", replace(baseline, embedding_columns=CLASS_TOKEN_COLUMNS), shift_groups)


def print_large_pool_table(baseline: Experiment) -> None:
    """Print the held-out accuracy of the code path for large pools, forced on these small ones."""
    seed_count = 10  # Three seeds cannot detect a loss of 0.3 points.
    shift_groups = [OFFICE_SHIFTS, PACS_SHIFTS]
    print_header("Path", "Office-31", "PACS")
    print_accuracy_row("exact", baseline, shift_groups, seed_count)
    approximate = replace(
        baseline, learner=AdaptiveLearner(max_unlabelled=1000), strategy=CoverageStrategy(part_size=500)
    )
    print_accuracy_row("a sample of 1,000, and parts of 500", approximate, shift_groups, seed_count)


def print_starting_point_table(baseline: Experiment) -> None:
    """Print the held-out accuracy with the source data, and with each substitute for it."""
    print_header("From", "Office-31", "PACS", "Real shifts")
    for starting_point in ("source", "model", "names", "text"):
        experiment = replace(baseline, starting_point=starting_point)
        print_accuracy_row(starting_point, experiment, [OFFICE_SHIFTS, PACS_SHIFTS, REAL_SHIFTS])


def print_sample_table(baseline: Experiment) -> None:
    """Print the held-out accuracy with all items, and with the samples of `subsample_split` at the same budget."""
    print_header("Embedded", "Office-31", "PACS")
    for starting_point in ("source", "sample"):
        experiment = replace(baseline, starting_point=starting_point)
        print_accuracy_row(starting_point, experiment, [OFFICE_SHIFTS, PACS_SHIFTS])


TABLES = {
    "headline": print_headline_table,
    "harm": print_harm_table,
    "ablation": print_ablation_table,
    "large": print_large_pool_table,
    "start": print_starting_point_table,
    "sample": print_sample_table,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    arguments = parser.parse_args()
    baseline = Experiment(arguments.data_directory, arguments.backbone)
    for table_name in arguments.tables:
        TABLES[table_name](baseline)
        print()


if __name__ == "__main__":
    main()
