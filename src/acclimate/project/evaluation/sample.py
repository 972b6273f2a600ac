"""The labelled sample from which a project's accuracy is estimated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acclimate.core.decision_rules import ARGMAX, DecisionRule, Predictions, Scores, ThresholdRule
from acclimate.core.seeds import AUDIT_STREAM
from acclimate.datasets.annotations import NONE_OF_THESE
from acclimate.errors.evaluation import AuditLeakageError, NoModelError
from acclimate.metrics.intervals import Interval
from acclimate.metrics.survey import Survey
from acclimate.metrics.thresholds import fit_recall_threshold
from acclimate.numerics.arrays import Floats, Ints, Mask
from acclimate.prediction.evaluation import LabelledPredictions, Mistake
from acclimate.project.evaluation.auditing import check_audit, check_coverage, check_validation_items
from acclimate.project.evaluation.population import compute_population_weights, get_census_indices
from acclimate.project.labels.state import LabelState
from acclimate.project.training.models import get_or_train_model, get_out_of_fold
from acclimate.project.training.state import ProjectState
from acclimate.storage import audits, backlog, items
from acclimate.storage.audits import NO_STRATUM
from acclimate.storage.models import get_or_compute_threshold

# Values of `EvaluationSample.true_labels` for "none of these", and for an item that is skipped or in conflict.
NO_CLASS = -1
UNANNOTATED = -2
# Caps on the effective sample size, per audit label and per label of any kind. The variance formulas often give more,
# but they ignore ungrouped near duplicates and the difference between the folds' models and the final one.
MAX_EFFECTIVE_SIZE_PER_AUDIT_LABEL = 1.1
MAX_EFFECTIVE_SIZE_PER_LABEL = 0.25


@dataclass(frozen=True)
class EvaluationSample:
    """The audit's items and the items with a training label, as a survey sample of the pool.

    Attributes:
        state: The project.
        survey: The sampling design.
        population_indices: The pool indices of the P items that the estimate is about.
        indices: The sorted pool indices of the M sampled items.
        true_labels: M values, each a class index, `NO_CLASS` or `UNANNOTATED`.
        is_audited: M flags, which are false for the items with a training label.
        scores: The out-of-fold scores of the P items.
        decision_rule: The rule that reaches the goal's recall, or argmax if there is no positive class.
        expected_recall: The recall that the rule's threshold is expected to give on new items.
    """

    state: ProjectState
    survey: Survey
    population_indices: Ints
    indices: Ints
    true_labels: Ints
    is_audited: Mask
    scores: Scores
    decision_rule: DecisionRule = ARGMAX
    expected_recall: float = 0

    @classmethod
    def load_audited(cls, state: ProjectState) -> EvaluationSample:
        """Load the project's evaluation sample, and check that its audit supports an unbiased accuracy estimate.

        The model is trained and cross-validated first, unless the results are cached.

        Raises:
            NoEstimateError: It does not. The subclass gives the cause.
        """
        with state.database.read_transaction() as db:
            check_audit(db, state.labels)  # Fails before any training.
        model, _ = get_or_train_model(state)
        if model.is_blank:
            raise NoModelError
        check_validation_items(state)
        sample = cls.load(state)
        if not sample.is_annotated.any():
            raise AuditLeakageError("No accuracy estimate: fine-tuning trained on every group that has a label.")
        is_sampled = np.isin(sample.population_indices, np.append(sample.indices, state.labels.audit_indices))
        with state.database.read_transaction() as db:
            check_coverage(sample.survey.strata, sample.survey.strata[is_sampled], backlog.count_frame_gaps(db))
        return sample

    @classmethod
    def load(cls, state: ProjectState) -> EvaluationSample:
        """Load the audit items and the items with a training label as a survey sample, and fit the decision rule on it.

        The model is trained and cross-validated first, unless the results are cached. The audit is not validated,
        because the decision rule is needed even if the sample supports no accuracy estimate.
        """
        labels = state.labels
        out_of_fold = get_out_of_fold(state)
        weights = compute_population_weights(state)
        if not weights.any():
            weights = np.ones(len(weights))
        with state.database.read_transaction() as db:
            strata = audits.read_strata(db, labels.pool_size)
            census_indices = get_census_indices(db, labels, strata)
        strata[census_indices] = strata.max() + 1

        audit_indices = [index for index in labels.audit_indices if weights[index]]
        # The audit's order is random, so the items up to the last annotated one are a smaller unbiased sample.
        while audit_indices and audit_indices[-1] not in labels.propagated_outcomes:
            audit_indices.pop()
        indices = np.union1d(audit_indices, census_indices[weights[census_indices] > 0]).astype(np.int64)
        population_indices = np.flatnonzero(weights)
        scores = out_of_fold.scores[population_indices]
        survey = Survey(
            strata=strata[population_indices] - NO_STRATUM,
            uncertainties=1 - ARGMAX.decide_labels(scores).confidences,
            sample_indices=population_indices.searchsorted(indices),
            groups=out_of_fold.groups[population_indices],
            population_weights=weights[population_indices],
        )
        true_labels = _get_true_labels(labels, indices)
        is_audited = np.isin(indices, labels.audit_indices)
        return cls(state, survey, population_indices, indices, true_labels, is_audited, scores)._fit_decision_rule()

    def _fit_decision_rule(self) -> EvaluationSample:
        """Return a copy with a decision threshold fitted to the goal's recall, or `self` without a recall goal."""
        positive_class = self.scores.positive_class
        if positive_class is None or not self.state.goal:
            return self
        task = self.state.task
        if positive_class not in task.source_labels and positive_class not in task.labels:
            # Without a training example, the class's scores are noise.
            return replace(self, decision_rule=ThresholdRule(positive_class))
        recall = self.state.goal.required_value
        log_odds = self.scores.log_odds
        is_positive = self.mask_unannotated(self.true_labels == positive_class)
        threshold, expected_recall = get_or_compute_threshold(
            self.state.database.directory,
            "catch",
            (*self.survey.list_arrays(), log_odds, is_positive, np.array(recall)),
            lambda: fit_recall_threshold(recall, self.survey, log_odds, is_positive),
        )
        rule = ThresholdRule(positive_class, threshold)
        survey = replace(self.survey, uncertainties=1 - rule.decide_labels(self.scores).confidences)
        return replace(self, survey=survey, decision_rule=rule, expected_recall=expected_recall)

    @cached_property
    def predictions(self) -> Predictions:
        """The out-of-fold predicted class and confidence of each sampled item, under `decision_rule`."""
        return self.decision_rule.decide_labels(self.scores[self.survey.sample_indices])

    @property
    def is_annotated(self) -> Mask:
        """A mask over the sampled items, which is True where the true label is known."""
        return self.true_labels != UNANNOTATED

    def mask_unannotated(self, values: Mask) -> Floats:
        """Return `values`, one boolean per sampled item, as 1 or 0, with NaN where the true label is unknown."""
        return np.where(self.is_annotated, values, np.nan)

    def score_predictions(self, predicted_labels: Ints | None = None) -> Floats:
        """Return for each sampled item 1 if its prediction is correct, 0 if not, and NaN if its label is unknown.

        An item that is labelled "none of these" always counts as incorrect.

        Args:
            predicted_labels: A class index for each sampled item. The default is the model's own predictions.
        """
        if predicted_labels is None:
            predicted_labels = self.predictions.labels
        is_correct = self.state.task.task_type.score_items(predicted_labels, self.true_labels)
        return self.mask_unannotated(is_correct & (self.true_labels != NO_CLASS))

    def estimate_accuracy(self, correctness: Floats) -> Interval:
        """Return the estimated accuracy on new items, with its 95% confidence interval.

        `correctness` is 1, 0 or NaN (unlabelled) for each sampled item. The effective sample size is capped, because
        the variance formulas ignore near duplicates and the differences between the folds' models.
        """
        max_effective_size = max(
            MAX_EFFECTIVE_SIZE_PER_AUDIT_LABEL * np.sum(self.is_annotated & self.is_audited),
            MAX_EFFECTIVE_SIZE_PER_LABEL * self.is_annotated.sum(),
        )
        return self.survey.estimate_accuracy(correctness, max_effective_size)

    def list_mistakes(self) -> list[Mistake]:
        """Return the misclassified audit items, the most confident first."""
        is_scored = self.is_audited & self.is_annotated
        class_names = list(self.state.labels.classes.names.values())
        with self.state.database.read_transaction() as db:
            item_ids = [item_id for item_id, _ in items.read_ids_and_digests(db, self.indices[is_scored].tolist())]
        predictions = Predictions(self.predictions.labels[is_scored], self.predictions.confidences[is_scored])
        # NO_CLASS is -1, so it indexes the last name.
        label_names = [*class_names, NONE_OF_THESE]
        scored = LabelledPredictions(item_ids, label_names, len(class_names), self.true_labels[is_scored], predictions)
        return scored.list_mistakes()

    def select_for_reannotation(self, n: int) -> list[int]:
        """Return the pool indices of up to `n` labelled audit items, in random order, for a blind second annotation.

        Half are misclassified items, where nearly all label errors are. The correctly classified half prevents the
        second annotator from inferring that.
        """
        rng = np.random.default_rng([self.state.seed, AUDIT_STREAM, len(self.indices), n])
        correctness = self.score_predictions()
        incorrect_indices = rng.permutation(self.indices[self.is_audited & (correctness == 0)])
        correct_indices = rng.permutation(self.indices[self.is_audited & (correctness == 1)])
        incorrect_indices = incorrect_indices[: max(n - len(correct_indices), (n + 1) // 2)]
        correct_indices = correct_indices[: n - len(incorrect_indices)]
        return rng.permutation(np.concatenate([incorrect_indices, correct_indices])).tolist()


def _get_true_labels(labels: LabelState, indices: Ints) -> Ints:
    """Return the annotated class index of each pool item at `indices`.

    It is `NO_CLASS` for "none of these", and `UNANNOTATED` for an item that is unlabelled, skipped or in conflict.
    """
    outcomes = [labels.propagated_outcomes.get(index, ("skipped", None)) for index in indices.tolist()]
    true_labels = labels.get_class_indices(class_id or 0 for _, class_id in outcomes)  # No class has the id 0.
    is_unannotated = np.array([status in ("skipped", "conflict") for status, _ in outcomes], bool)
    true_labels[is_unannotated] = UNANNOTATED
    return true_labels
