"""The content of each section of the report, as plain values for the template and the labelling page."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.model import Model
from acclimate.core.task import Task
from acclimate.errors.evaluation import NoEstimateError
from acclimate.numerics.arrays import Ints, find_top_k
from acclimate.numerics.distances import compute_tsne
from acclimate.numerics.sampling import rank_within_class
from acclimate.prediction.evaluation import Mistake
from acclimate.project.evaluation import diagnostics
from acclimate.project.evaluation.advice import assess_project
from acclimate.project.evaluation.baseline import estimate_and_compare
from acclimate.project.evaluation.estimates import DEFAULT_ERROR_RATE, Estimate
from acclimate.project.evaluation.estimating import compute_estimate, estimate_accuracy_by_round
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.pool import disk
from acclimate.project.training.models import get_or_train_model, get_out_of_fold, get_pool_scores
from acclimate.project.training.state import ProjectState, load_grouped_task, load_state
from acclimate.reporting.status import Status, build_status
from acclimate.storage import batches, items, metadata
from acclimate.storage.database import Database
from acclimate.utils.sampling import sample_evenly

# The most that each section shows.
MAX_CLASSES = 40
MAX_CONFUSED_PAIRS = 6
MAX_IMAGES_PER_PAIR = 4
MAX_SUSPECT_LABELS = 12
MAX_CLUSTERS = 4
MAX_IMAGES_PER_CLUSTER = 8
MAX_MISTAKES = 24
MAX_MISTAKE_TYPES = 12
MAX_COLUMNS = 4
MAX_COLUMN_VALUES = 12
MAX_MAP_POINTS = 1000
MAX_MAP_SELECTIONS = 300
MAX_MAP_COLOURS = 10
# The number of unlabelled items that are searched for confused classes.
MAX_ANALYSED_ITEMS = 50_000

ReportEntry = dict[str, Any]


class TruncatedList(NamedTuple):
    """The start of a list that may be too long to show.

    Attributes:
        entries: The entries to show.
        total: The length of the whole list.
    """

    entries: list[ReportEntry]
    total: int


@dataclass(frozen=True)
class ReportSections:
    """The data of each section of the HTML report, with a method that computes each section on request.

    Attributes:
        state: The project.
        model: Its current model.
        sample: The sample behind its estimate, or None if there is no estimate.
        make_item_entry: Returns what the caller needs to display an item, such as its id and thumbnail.
    """

    state: ProjectState
    model: Model
    sample: EvaluationSample | None
    make_item_entry: Callable[[items.StoredItem], ReportEntry]

    def list_accuracy_by_round(self) -> list[ReportEntry]:
        """Return the learning curve, or an empty list if there is no accuracy estimate.

        Each entry is a labelling round: "labels" is its number of training labels, "value" its estimated accuracy, and
        "low" and "high" the confidence bounds.
        """
        accuracies = estimate_accuracy_by_round(self.sample) if self.sample else {}
        return [{"labels": label_count, **vars(accuracy)} for label_count, accuracy in accuracies.items()]

    def estimate_by_column(self) -> dict[str, Estimate]:
        """Return accuracy estimates broken down by metadata column (such as site or camera), by column name.

        Only the first `MAX_COLUMNS` columns with 2 to `MAX_COLUMN_VALUES` distinct values are used. The result is empty
        if the project has no accuracy estimate.
        """
        if self.sample is None:
            return {}
        with self.state.database.read_transaction() as db:
            value_counts = {name: metadata.count_distinct_values(db, name) for name in metadata.read_column_names(db)}
        column_names = [name for name, count in value_counts.items() if 1 < count <= MAX_COLUMN_VALUES]
        return {name: compute_estimate(self.sample, DEFAULT_ERROR_RATE, name) for name in column_names[:MAX_COLUMNS]}

    def list_class_fractions(self) -> TruncatedList:
        """Compare the class distributions of the source and the target, the largest difference first.

        Returns:
            Up to `MAX_CLASSES` entries, with the class's "name", its fraction of the "source" and of the "target", and
            its number of training "labels". An unlabelled target item counts towards its predicted class.
        """
        class_count = self._task.class_count
        with self.state.database.read_transaction() as db:
            counts_by_id = items.count_source_items_by_class(db, self.state.config.synthetic_source_count)
        source_counts = np.array([counts_by_id.get(class_id, 0) for class_id in self.state.labels.classes.names])
        target_classes = self._assigned_classes[self.state.labels.get_present_indices()]
        target_counts = np.bincount(target_classes, minlength=class_count)
        label_counts = np.bincount(self._task.labels, minlength=class_count)

        source_fractions = source_counts / source_counts.sum().clip(1)
        target_fractions = target_counts / target_counts.sum().clip(1)
        order = np.argsort(-np.abs(target_fractions - source_fractions), kind="stable")
        entries = [
            {
                "name": self._class_names[class_index],
                "source": source_fractions[class_index],
                "target": target_fractions[class_index],
                "labels": label_counts[class_index],
            }
            for class_index in order[:MAX_CLASSES]
        ]
        return TruncatedList(entries, class_count)

    def find_confused_pairs(self) -> TruncatedList:
        """Return the pairs of classes that the model is most likely to confuse on unlabelled items, the worst first.

        Each entry has the two class "names", and in "images" the display entries of the most ambiguous items.
        """
        indices = np.sort(self._make_rng().permutation(self._unlabelled_indices)[:MAX_ANALYSED_ITEMS])
        pairs = diagnostics.find_confused_pairs(self.model, self._task.pool[indices])
        entries = []
        for pair in pairs[:MAX_CONFUSED_PAIRS]:
            pair_indices = indices[np.isin(self._predicted_classes[indices], pair)]
            probabilities = self.model.compute_probabilities(self._task.pool[pair_indices])[:, list(pair)]
            ambiguous_indices = pair_indices[find_top_k(probabilities.min(1), MAX_IMAGES_PER_PAIR)]
            names = [self._class_names[class_index] for class_index in pair]
            entries.append({"names": names, "images": self._make_item_entries(ambiguous_indices)})
        return TruncatedList(entries, len(pairs))

    def count_mistake_types(self) -> TruncatedList:
        """Count the misclassified audit items for each (true label, prediction) pair, the most frequent pair first.

        Each entry has the keys "label", "prediction" and "count".
        """
        counts = Counter((mistake.label, mistake.prediction) for mistake in self._mistakes)
        entries = [
            {"label": label, "prediction": prediction, "count": count}
            for (label, prediction), count in counts.most_common(MAX_MISTAKE_TYPES)
        ]
        return TruncatedList(entries, len(counts))

    def sample_mistakes(self) -> TruncatedList:
        """Return up to `MAX_MISTAKES` misclassified audit items, sampled evenly from the (label, prediction) pairs.

        Even sampling keeps the errors on a common class from displacing those on a rare class. Each entry has the keys
        from `make_item_entry`, and "id", "label", "prediction" and "confidence".
        """
        ranks = rank_within_class([repr((mistake.label, mistake.prediction)) for mistake in self._mistakes])
        mistakes = [self._mistakes[index] for index in np.argsort(ranks, kind="stable")[:MAX_MISTAKES]]
        mistakes.sort(key=lambda mistake: (mistake.label, mistake.prediction))
        with self.state.database.read_transaction() as db:
            indices = [items.require_index(db, mistake.id) for mistake in mistakes]
        item_entries = self._make_item_entries(indices)
        entries = [entry | mistake._asdict() for entry, mistake in zip(item_entries, mistakes, strict=True)]
        return TruncatedList(entries, len(self._mistakes))

    def compute_domain_accuracy(self) -> float | None:
        """Return the accuracy of a linear source-versus-target classifier, or None if there are too few items.

        This measures the domain shift: 0.5 means no detectable shift. Synthetic source embeddings are excluded.
        """
        real_source = self._task.source[: self.state.real_source_count]
        return diagnostics.compute_domain_accuracy(real_source, self._task.pool, self._make_rng())

    def compute_embedding_map(self) -> ReportEntry:
        """Compute a t-SNE scatter plot of a sample of the unlabelled items and of the items selected for labelling.

        Returns:
            A dict with these keys:
            "points": For each item, "x" and "y" in [0, 1], its class "name", a "colour" (an index into "legend", or
                "other") and "is_selected".
            "legend": The names of the most frequent classes, which have a colour each.
            "has_other_classes": Whether any point's class is not in "legend".
            "marked_count": The number of selected items in the plot.
            "selected_count": The number of selected items in the project, audit items excluded.
        """
        reserved_indices = self.state.labels.reserved_indices
        with self.state.database.read_transaction() as db:
            selected_indices = [index for index in batches.read_selected_items(db) if index not in reserved_indices]
        marked_indices = self._make_rng().permutation(np.array(selected_indices, np.int64))[:MAX_MAP_SELECTIONS]
        indices = np.union1d(self._make_rng().permutation(self._unlabelled_indices)[:MAX_MAP_POINTS], marked_indices)
        coordinates = compute_tsne(self.model.features(self._task.pool[indices]))
        if len(indices):
            coordinates = (coordinates - coordinates.min(0)) / np.maximum(np.ptp(coordinates, axis=0), 1e-9)

        classes = self._assigned_classes[indices].tolist()
        largest_classes = [class_index for class_index, _ in Counter(classes).most_common(MAX_MAP_COLOURS)]
        colours = {class_index: colour for colour, class_index in enumerate(largest_classes)}
        is_marked = np.isin(indices, marked_indices)
        points = []
        for (x, y), class_index, is_selected in zip(coordinates.tolist(), classes, is_marked, strict=True):
            name = self._class_names[class_index]
            colour = colours.get(class_index, "other")
            points.append({"x": x, "y": y, "name": name, "colour": colour, "is_selected": is_selected})
        return {
            "points": points,
            "legend": [self._class_names[class_index] for class_index in largest_classes],
            "has_other_classes": len(set(classes)) > len(colours),
            "marked_count": len(marked_indices),
            "selected_count": len(selected_indices),
        }

    def find_suspect_labels(self) -> TruncatedList:
        """Return the labelled items that are most likely to be mislabelled, according to cross-validation.

        Each entry has the keys from `make_item_entry`, the item's "label", and its out-of-fold "prediction".
        """
        all_suspects = diagnostics.find_suspect_labels(self._task, get_out_of_fold(self.state))
        suspects = all_suspects[:MAX_SUSPECT_LABELS]
        item_entries = self._make_item_entries(suspect.index for suspect in suspects)
        entries = [
            entry | {"label": self._class_names[suspect.label], "prediction": self._class_names[suspect.prediction]}
            for entry, suspect in zip(item_entries, suspects, strict=True)
        ]
        return TruncatedList(entries, len(all_suspects))

    def find_novel_clusters(self) -> TruncatedList:
        """Return clusters of pool items that resemble no labelled data and may be new classes, the largest first.

        Each entry has the cluster's item "count", its most frequent "prediction", and a sample of its "images".
        """
        rejected_indices = np.array(self.state.labels.get_indices("none"), np.int64)
        clusters = diagnostics.find_novel_clusters(
            self._task, self._unlabelled_indices, rejected_indices, self._make_rng()
        )
        entries = [
            {
                "count": len(indices),
                "prediction": self._class_names[np.bincount(self._predicted_classes[indices]).argmax()],
                "images": self._make_item_entries(sample_evenly(indices, MAX_IMAGES_PER_CLUSTER)),
            }
            for indices in clusters[:MAX_CLUSTERS]
        ]
        return TruncatedList(entries, len(clusters))

    @cached_property
    def _task(self) -> Task:
        """The project's embeddings, training labels and item groups, as a `Task`."""
        return load_grouped_task(self.state)

    @cached_property
    def _class_names(self) -> list[str]:
        """The class names, in the order of the model's outputs."""
        return list(self.state.labels.classes.names.values())

    @cached_property
    def _predicted_classes(self) -> Ints:
        """The most probable class index of each pool item, ignoring any decision threshold of a recall goal."""
        return ARGMAX.decide_labels(get_pool_scores(self.state)).labels

    @cached_property
    def _assigned_classes(self) -> Ints:
        """The class index of each pool item: its training label if it has one, and otherwise its predicted class."""
        classes = self._predicted_classes.copy()
        classes[self._task.labelled] = self._task.labels
        return classes

    @cached_property
    def _unlabelled_indices(self) -> Ints:
        """The pool indices of the items that are present, have no annotation and are not in the audit (the test set).

        Audit items are excluded because showing their predictions would bias their annotator.
        """
        labels = self.state.labels
        excluded_indices = [*labels.absent_items, *labels.propagated_outcomes, *labels.reserved_indices]
        return np.delete(np.arange(labels.pool_size), excluded_indices)

    @cached_property
    def _mistakes(self) -> list[Mistake]:
        """The audit items that the model misclassifies, or an empty list if there is no accuracy estimate."""
        return self.sample.list_mistakes() if self.sample else []

    def _make_rng(self) -> np.random.Generator:
        """Return a new random generator with the project's seed, so that sections do not depend on call order."""
        return np.random.default_rng(self.state.seed)

    def _make_item_entries(self, indices: Iterable[int]) -> list[ReportEntry]:
        """Read the pool items at `indices` from the database, and return the result of `make_item_entry` for each."""
        with self.state.database.read_transaction() as db:
            stored_items = items.read_items(db, self.state.database.directory, indices)
        return [self.make_item_entry(item) for item in stored_items]


def build_report_sections(
    database: Database, make_item_entry: Callable[[items.StoredItem], ReportEntry]
) -> tuple[Status, Estimate | None, ReportSections]:
    """Train the model if it is out of date, and return the status, accuracy estimate and sections of the report.

    Args:
        database: The project.
        make_item_entry: Returns what the caller needs to display an item.

    Returns:
        The status, the estimate with its comparison (None if there is no estimate), and the sections.
    """
    disk.spot_check_files(database)
    state = load_state(database)
    sample = None
    with suppress(NoEstimateError):
        sample = EvaluationSample.load_audited(state)
    estimate = estimate_and_compare(sample, None, DEFAULT_ERROR_RATE) if sample else None
    model, _ = get_or_train_model(state)
    status = build_status(assess_project(database, DEFAULT_ERROR_RATE))
    return status, estimate, ReportSections(state, model, sample, make_item_entry)
