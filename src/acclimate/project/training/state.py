"""The immutable state of a project, and the learning tasks that are built from it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from acclimate.core.task import Task
from acclimate.numerics.arrays import Ints
from acclimate.project.labels.state import LabelState
from acclimate.project.training.inputs import TrainingInputs, read_training_inputs
from acclimate.storage import batches, items
from acclimate.storage.config import ProjectConfig, read_config
from acclimate.storage.database import Connection, Database
from acclimate.storage.feature_store import FeatureStore, read_last_tuning
from acclimate.storage.goals import Goal, read_goal


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectState:
    """A project as one read transaction saw it. Annotations that arrive later belong to the next state.

    Attributes:
        database: The project that the state was loaded from.
        config: The configuration.
        feature_store: The current encoder's embeddings.
        labels: The labels and classes.
        goal: The user's goal, if any.
        inputs: All that a training depends on.
        training_task: The task that is built from `inputs`, without groups and source weights.
        task: The same task over every embedded item, for selection and prediction.
        round_count: Number of batches selected so far.
        real_source_count: Number of leading source embeddings that are the user's data. The others are synthetic,
            and must not be used for evaluation.
    """

    database: Database
    config: ProjectConfig
    feature_store: FeatureStore
    labels: LabelState
    goal: Goal | None
    inputs: TrainingInputs
    training_task: Task
    task: Task
    round_count: int
    real_source_count: int

    @property
    def learner(self) -> str:
        """The name of the learner."""
        return self.config.learner

    @property
    def seed(self) -> int:
        """The project's seed."""
        return self.config.seed

    @property
    def fingerprint(self) -> str:
        """The digest that identifies a model trained on this state."""
        return self.inputs.fingerprint

    def make_predictions_key(self, model_fingerprint: str) -> str:
        """Return the cache key of a model's predictions for the pool, which can grow while the model stays current.

        Args:
            model_fingerprint: The fingerprint stored with the model. For a format 4 model it is not `fingerprint`.
        """
        return f"{model_fingerprint} {len(self.task.pool)}"

    def make_out_of_fold_key(self, model_fingerprint: str) -> str:
        """Return the out-of-fold scores' cache key: the model's fingerprint, the pool size and the positive class."""
        return f"{self.make_predictions_key(model_fingerprint)} {self.task.catch}"


def load_state(database: Database, learner: str | None = None) -> ProjectState:
    """Load the project's current state in one read transaction. The embeddings are memory-mapped.

    Args:
        database: The project.
        learner: A learner to use instead of the configured one.

    Raises:
        DamagedEmbeddingsError: An embedding file does not match the database.
    """
    with database.read_transaction() as db:
        config = read_config(db)
        if learner:
            config = replace(config, learner=learner)
        labels = LabelState(db)
        feature_store = FeatureStore.open_current(db, database.directory)
        inputs = read_training_inputs(db, config, labels, feature_store.encoder_spec)
        training_task = _build_training_task(db, inputs, feature_store)
        finetune = read_last_tuning(db)
        goal = read_goal(db)
        round_count = batches.count_rounds(db)
        task = replace(
            training_task,
            pool=feature_store.load_embeddings("target")[: labels.pool_size],
            finetune_indices=np.array(finetune.finetune_indices if finetune else [], np.int64),
            ignored_indices=np.array(labels.get_ignored_indices(), np.int64),
            skipped_indices=np.array(labels.get_unreserved_indices("none", "skipped"), np.int64),
            catch=list(labels.classes.names.values()).index(goal.catch) if goal and goal.catch else None,
        )
    is_source_synthetic = finetune is not None and finetune.has_synthetic_source
    return ProjectState(
        database=database,
        config=config,
        feature_store=feature_store,
        labels=labels,
        goal=goal,
        inputs=inputs,
        training_task=training_task,
        task=task,
        round_count=round_count,
        real_source_count=0 if is_source_synthetic else len(task.source) - config.synthetic_source_count,
    )


def load_grouped_task(state: ProjectState) -> Task:
    """Return `state.task` with its groups and source weights, which are too slow to read for every state."""
    return _add_groups_and_weights(state, state.task)


def load_training_task(state: ProjectState) -> Task:
    """Return `state.training_task` with its groups and source weights: the task that the learner receives."""
    return _add_groups_and_weights(state, state.training_task)


def convert_to_class_indices(labels: LabelState, class_ids: Ints) -> Ints:
    """Convert an array of class ids to indices in the current class list, through a look-up table."""
    return labels.get_class_indices(range(class_ids.max(initial=0) + 1))[class_ids]


def _build_training_task(db: Connection, inputs: TrainingInputs, feature_store: FeatureStore) -> Task:
    """Return the `Task` (embeddings and class indices) that `inputs` describe, without groups and source weights."""
    class_indices = {class_id: index for index, class_id in enumerate(inputs.class_ids)}
    class_indices |= {merged_id: class_indices[kept_id] for merged_id, kept_id in inputs.source_merges.items()}
    return Task(
        feature_store.load_embeddings("source"),
        np.array([class_indices[class_id] for class_id in items.read_source_class_ids(db)], np.int64),
        feature_store.load_embeddings("target")[: inputs.pool_size],
        np.array(list(inputs.labels), np.int64),
        np.array([class_indices[class_id] for class_id in inputs.labels.values()], np.int64),
        len(inputs.class_ids),
        finetune_indices=np.array(inputs.finetune_indices, np.int64),
        ignored_indices=np.array(inputs.ignored_indices, np.int64),
        frozen_width=inputs.encoder_spec.output_blocks.frozen_dim if inputs.encoder_spec else None,
        catch=class_indices[inputs.positive_class_id] if inputs.positive_class_id else None,
        is_source_pseudo_labelled=inputs.is_source_pseudo_labelled,
    )


def _add_groups_and_weights(state: ProjectState, task: Task) -> Task:
    """Return `task` with the group of each item, and with source weights if only a sample of the source is embedded.

    A source item's weight is the size of its class divided by the number of that class's embedded items.
    """
    with state.database.read_transaction() as db:
        groups = items.read_group_indices(db, "target", len(task.pool))
        source_groups = items.read_group_indices(db, "source", len(task.source))
        class_ids = items.read_source_class_ids(db)
    source_weights = None
    if omitted_counts := state.config.omitted_source_counts:
        counts = Counter(class_ids)
        source_weights = np.array([1 + omitted_counts.get(class_id, 0) / counts[class_id] for class_id in class_ids])
    return replace(task, groups=groups, source_groups=source_groups, source_weights=source_weights)
