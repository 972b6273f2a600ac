"""Run every method with every seed on every task."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from acclimate.datasets.dataset import Data, DataPath, StrPath
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec, Pooling
from acclimate.errors import InvalidArgumentError
from acclimate.finetune.distributed import get_world
from acclimate.finetune.settings import TuningSettings, resolve_tuning_settings
from acclimate.images.types import Resize
from acclimate.learners import FINETUNE, check_minutes
from acclimate.simulation.loading import load_problems
from acclimate.simulation.presets import DomainPair, list_preset_pairs
from acclimate.simulation.protocol import EpochSchedule, Method, Protocol, parse_methods
from acclimate.simulation.results import Results, check_output_directory
from acclimate.simulation.run import Run
from acclimate.utils.progress import track_progress

END_TO_END_BACKBONE = "resnet50.tv_in1k"  # As in the SDM paper.
DEFAULT_STRATEGIES = ("default", "sdm-ag", "random")
TSNE_CHOICES = ("first", "all", "none")
RUNS_DIRECTORY_NAME = "runs"


def simulate(
    source: Data = None,
    target: Data = None,
    *,
    out: StrPath,
    preset: str | None = None,
    data: StrPath | None = None,
    strategies: Sequence[str] = DEFAULT_STRATEGIES,
    learner: str | None = None,
    minutes: float | None = None,
    tuning: TuningSettings | None = None,
    backbone: str | None = None,
    size: int | None = None,
    resize: Resize | None = None,
    pooling: Pooling | None = None,
    budget: str | int = "5%",
    rounds: int = 5,
    seeds: int = 3,
    holdout: float = 0.3,
    end_to_end: bool = False,
    epochs: int = EpochSchedule.epochs,
    batch_size: int = EpochSchedule.batch_size,
    tsne: str = "first",
) -> Results:
    """Compare active learning methods on a target whose labels are known, and write the results to `out`.

    An oracle reveals the label of each selected item. Repeating a call resumes it from its finished rounds.

    Args:
        source: The labelled source data.
        target: The labelled target data.
        out: The directory for results.csv, table.md, the plots and the logs of the runs.
        preset: "office-31", "office-home" or "visda-2017", in place of `source` and `target`.
        data: The directory of your copy of the preset's data set.
        strategies: Each is a strategy's name or "all", optionally followed by "+" and a learner's name.
        learner: The learner for the strategies that name none. The default is the one that each was published with.
        minutes: For the "finetune" learner: the time for each run, divided equally among its rounds. The default is 3.
        tuning: For the "finetune" learner: the settings of fine-tuning.
        backbone: The backbone that embeds images. With `end_to_end`, the default is an ImageNet ResNet-50.
        size: The longer side of the backbone's input, in pixels.
        resize: "whole" or "crop". The default is "crop" with `end_to_end`, and otherwise "whole".
        pooling: "last" or "layers". With `end_to_end`, the default is "last".
        budget: The number of labels in all rounds together: a count, or a percentage of the pool such as "5%".
        rounds: The number of batches.
        seeds: The number of seeds, starting from 0. A seed determines the split, the training and the selection.
        holdout: The fraction of the target that is only scored, in [0, 1). The SDM paper uses 0.
        end_to_end: Whether to train the whole network, with the recipe of the SDM paper.
        epochs: For `end_to_end`: the number of epochs in all rounds together.
        batch_size: For `end_to_end`: the number of images in a gradient step, for each process.
        tsne: Whether to plot t-SNE maps for the "first" task and method, for "all" of them, or for "none".

    Returns:
        The rows of results.csv as `.rows`, and the accuracies of the last round as Markdown in `.table`.

    Raises:
        InvalidArgumentError: If an argument is invalid, or conflicts with another.
        InputError: If the data cannot be read, or the source and the target are incompatible.
        OutputError: If `out` is a file, or has a file that must not be overwritten.
    """
    pairs = _list_domain_pairs(source, target, preset, data)
    methods = parse_methods(strategies, learner)
    if end_to_end:
        _check_end_to_end_learners(methods)
    is_tuning = any(method.learner == FINETUNE for method in methods)
    minutes = check_minutes(minutes, FINETUNE if is_tuning else None)
    protocol = Protocol(
        budget=str(budget),
        rounds=rounds,
        holdout=float(holdout),
        end_to_end=EpochSchedule(epochs, batch_size) if end_to_end else None,
        minutes=minutes if is_tuning else None,
        tuning=resolve_tuning_settings(tuning, is_tuning),
    )
    if end_to_end:
        encoder_spec = EncoderSpec(backbone or END_TO_END_BACKBONE, size, resize or "crop", pooling=pooling or "last")
    else:
        encoder_spec = EncoderSpec(backbone or DEFAULT_BACKBONE, size, resize or "whole", pooling=pooling)
    _check_run_options(methods, seeds, tsne)
    output_directory = Path(out)
    check_output_directory(output_directory)

    problems = get_world().call_on_main(load_problems, pairs, encoder_spec, end_to_end)
    combinations = list(product(problems, methods, range(seeds)))
    finished_runs = []
    with track_progress("Simulating", len(combinations)) as advance_progress:
        for run_index, (problem, method, seed) in enumerate(combinations):
            is_mapped = (tsne == "all" and seed == 0) or (tsne == "first" and run_index == 0)
            run = Run(problem, method, seed, protocol, encoder_spec, is_mapped)
            finished_runs.append((run, run.run_rounds(output_directory / RUNS_DIRECTORY_NAME)))
            advance_progress(1)
    results = Results(finished_runs)
    get_world().call_on_main(results.write_files, output_directory)
    return results


def _list_domain_pairs(source: Data, target: Data, preset: str | None, data: StrPath | None) -> list[DomainPair]:
    """Return the domain pairs of the benchmark `preset` in the directory `data`, or the pair (`source`, `target`).

    Raises:
        InvalidArgumentError: Unless exactly one of those two pairs of arguments is given.
    """
    if preset and data and source is None and target is None:
        return list_preset_pairs(preset, Path(data))
    if source is not None and target is not None and not (preset or data):
        source_path = DataPath.from_data(source)
        target_path = DataPath.from_data(target)
        name = f"{_get_domain_name(source_path, 'source')} -> {_get_domain_name(target_path, 'target')}"
        return [DomainPair(name, source_path, target_path)]
    raise InvalidArgumentError(
        "A simulation needs either a source and a target, or a preset and its data directory.",
        parameter="preset" if preset or data else "source",
        value=preset,
    )


def _get_domain_name(data_path: DataPath, in_memory_name: str) -> str:
    """Return a domain's name for the results: the stem of its path, or `in_memory_name` if the data is in memory."""
    return in_memory_name if data_path.is_in_memory else Path(data_path).absolute().stem


def _check_end_to_end_learners(methods: Sequence[Method]) -> None:
    """Raise `InvalidArgumentError` unless each method's learner has a loss function that can train a whole network."""
    from acclimate.learners.objectives import OBJECTIVES

    if any(method.learner == FINETUNE for method in methods):
        message = f"The {FINETUNE!r} learner cannot be combined with end-to-end training: both train the backbone."
        raise InvalidArgumentError(message, parameter="learner", value=FINETUNE)
    for method in methods:
        if method.learner not in OBJECTIVES:
            message = f"The learner {method.learner!r} cannot train end to end. Choose from {', '.join(OBJECTIVES)}."
            raise InvalidArgumentError(message, parameter="learner", value=method.learner)


def _check_run_options(methods: Sequence[Method], seed_count: int, tsne: str) -> None:
    """Raise `InvalidArgumentError` if `seed_count` is below 1, `methods` is empty, or `tsne` is not a valid choice."""
    if seed_count < 1:
        message = f"The number of seeds must be at least 1, not {seed_count}."
        raise InvalidArgumentError(message, parameter="seeds", value=seed_count)
    if not methods:
        raise InvalidArgumentError("A simulation needs at least one strategy.", parameter="strategies", value=[])
    if tsne not in TSNE_CHOICES:
        message = f"Unknown t-SNE choice {tsne!r}. Choose from {', '.join(TSNE_CHOICES)}."
        raise InvalidArgumentError(message, parameter="tsne", value=tsne)
