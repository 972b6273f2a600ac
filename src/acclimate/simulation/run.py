"""A run: one method and one seed on one problem. It is logged after each round, so that it can resume."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from acclimate import __version__
from acclimate.datasets.embedding import DatasetEmbedder
from acclimate.encoders.spec import EncoderSpec
from acclimate.finetune.distributed import get_world
from acclimate.learners import FINETUNE, LEARNERS
from acclimate.loop import ActiveLearner
from acclimate.simulation.oracle import Oracle, RoundScores
from acclimate.simulation.pool_map import PoolMap, compute_pool_map
from acclimate.simulation.problem import Problem, TargetSplit
from acclimate.simulation.protocol import Method, Protocol
from acclimate.strategies import STRATEGIES
from acclimate.utils.files import write_atomically

if TYPE_CHECKING:
    from acclimate.simulation.encoder_training import EncoderTrainer


@dataclass(frozen=True)
class RoundResult:
    """The outcome of one round of a run.

    Attributes:
        label_count: The number of target labels that the round's model was trained on.
        scores: The metrics of that model.
        selected_ids: The items that were selected for the next round. The last round selects none.
        pool_map: The t-SNE map, if one was computed.
    """

    label_count: int
    scores: RoundScores
    selected_ids: list[str]
    pool_map: PoolMap | None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> RoundResult:
        """Build a `RoundResult` from its JSON form in a run's log, which `to_dict` returns."""
        pool_map = PoolMap.from_dict(stored["map"]) if stored["map"] else None
        return cls(stored["labels"], RoundScores(**stored["scores"]), stored["picked"], pool_map)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form for a run's log: "labels" (a count), "scores", "picked" (item ids) and "map" (t-SNE)."""
        return {
            "labels": self.label_count,
            "scores": asdict(self.scores),
            "picked": self.selected_ids,
            "map": self.pool_map.to_dict() if self.pool_map else None,
        }


@dataclass(frozen=True)
class Run:
    """One simulated active learning experiment: a method with a seed on a (source, target) pair.

    Attributes:
        problem: The source and the target.
        method: The strategy and the learner.
        seed: The seed of the split, the training and the selection.
        protocol: The budget and the schedule.
        encoder_spec: The encoder that the user requested.
        is_mapped: Whether its t-SNE maps are plotted.
    """

    problem: Problem
    method: Method
    seed: int
    protocol: Protocol
    encoder_spec: EncoderSpec
    is_mapped: bool

    def run_rounds(self, runs_directory: Path) -> list[RoundResult]:
        """Run or resume the experiment, and return the results of all its rounds, starting with round 0.

        Each round is logged when it ends. Logged rounds are not repeated, unless t-SNE maps are requested and the log
        lacks them. The run's checkpoints are deleted at the end.

        Args:
            runs_directory: The directory of the logs and checkpoints, which are named by a hash of the settings.
        """
        settings = self._collect_settings()
        run_hash = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
        log_file = runs_directory / f"{run_hash}.json"
        results = get_world().call_on_main(_read_log, log_file)
        if self.is_mapped and not all(result.pool_map for result in results):
            results = []
        if len(results) <= self.protocol.rounds:
            earlier_batches = [result.selected_ids for result in results]
            for result in self._run_remaining_rounds(earlier_batches, log_file.with_suffix(".safetensors")):
                results.append(result)
                get_world().call_on_main(_write_log, log_file, settings, results)
        if get_world().rank == 0:
            for checkpoint_file in runs_directory.glob(f"{run_hash}*.safetensors"):
                checkpoint_file.unlink()
        return results

    def _collect_settings(self) -> dict[str, object]:
        """Return all settings that this run's results depend on, as a dict whose hash names the run's log file.

        Changing a key, or the order of the keys, prevents existing runs from resuming.
        """
        registered_methods = (
            LEARNERS.registered.get(self.method.learner),
            STRATEGIES.registered.get(self.method.strategy),
        )
        return {
            "acclimate": __version__,
            "task": self.problem.name,
            "data": self.problem.fingerprint,
            "seed": self.seed,
            **asdict(self.method),
            "changed defaults": [repr(method) for method in registered_methods if is_dataclass(method)],
            **self.protocol.to_dict(),
            **self.encoder_spec.to_dict(),
        }

    def _run_remaining_rounds(self, earlier_batches: list[list[str]], checkpoint_file: Path) -> Iterator[RoundResult]:
        """Run the active learning rounds that are not finished yet, and yield the result of each.

        Args:
            earlier_batches: The item ids that each finished round selected. These items start as labelled.
            checkpoint_file: Where the encoder's training state is saved, if the encoder is trained.
        """
        problem = self.problem
        split = problem.split_target(self.protocol.holdout, self.seed)
        target_labels = problem.target.dataset.encode_labels(problem.classes)
        oracle = Oracle(target_labels[split.pool_indices], target_labels[split.holdout_indices])
        pool_ids = np.array(problem.target.dataset.ids)[split.pool_indices]
        pool_class_names = [problem.classes[label] for label in oracle.pool_labels]
        holdout_embeddings = problem.target.embeddings[split.holdout_indices]

        labelled_ids = [item_id for batch in earlier_batches for item_id in batch]
        labelled_indices = np.flatnonzero(np.isin(pool_ids, labelled_ids))
        task = problem.build_task(split, labelled_indices, oracle.get_labels(labelled_indices))
        trainer = self._create_encoder_trainer(split, checkpoint_file)
        batch_sizes = self.protocol.compute_batch_sizes(len(pool_ids))
        # An end-to-end run always stores its maps, because it is too expensive to repeat if they are requested later.
        needs_maps = self.is_mapped or self.protocol.end_to_end is not None

        active_learner = ActiveLearner(self.method.learner, self.method.strategy, self.seed)
        for round in active_learner.run_rounds(task, oracle.get_labels, batch_sizes, len(earlier_batches), trainer):
            if trainer is not None and trainer.holdout_embeddings is not None:
                holdout_embeddings = trainer.holdout_embeddings
            yield RoundResult(
                label_count=len(round.task.labelled),
                pool_map=compute_pool_map(round, pool_class_names) if needs_maps else None,
                scores=oracle.score_round(round, holdout_embeddings),
                selected_ids=pool_ids[round.selected_indices].tolist(),
            )

    def _create_encoder_trainer(self, split: TargetSplit, checkpoint_file: Path) -> EncoderTrainer | None:
        """Return the trainer for an end-to-end or a fine-tuning run, or None if the encoder stays frozen."""
        if not self.protocol.end_to_end and self.method.learner != FINETUNE:
            return None
        from acclimate.simulation.encoder_training import EndToEndTrainer, FineTuningTrainer

        target = self.problem.target.dataset.select_items([*split.pool_indices, *split.holdout_indices])
        files = self.problem.source.dataset.get_image_files() + target.get_image_files()
        encoder = DatasetEmbedder(self.encoder_spec).encoder
        trainer_class = EndToEndTrainer if self.protocol.end_to_end else FineTuningTrainer
        return trainer_class(encoder, files, self.protocol, self.method.learner, self.seed, checkpoint_file)


def _write_log(log_file: Path, settings: dict[str, object], results: list[RoundResult]) -> None:
    """Write a run's `settings` and the `results` of its finished rounds to `log_file` as JSON, atomically."""
    log = {"settings": settings, "rounds": [result.to_dict() for result in results]}
    with write_atomically(log_file) as temporary_path:
        temporary_path.write_text(json.dumps(log))


def _read_log(log_file: Path) -> list[RoundResult]:
    """Return the results of the finished rounds in a run's JSON log, or an empty list if `log_file` does not exist."""
    if not log_file.exists():
        return []
    return [RoundResult.from_dict(stored) for stored in json.loads(log_file.read_text())["rounds"]]
