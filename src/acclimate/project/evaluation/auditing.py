"""Sample a project's audit, and check whether it supports an estimate."""

import math

import numpy as np

from acclimate.core.decision_rules import ARGMAX
from acclimate.core.seeds import AUDIT_STREAM
from acclimate.errors import Remedy
from acclimate.errors.evaluation import AuditOutdatedError, AuditRequiredError, NoValidationItemsError
from acclimate.metrics.cross_validation import OutOfFoldScores
from acclimate.metrics.sampling import assign_strata, compute_inclusion_probabilities, draw_stratified_sample
from acclimate.numerics.arrays import Floats, Ints
from acclimate.project.evaluation.population import (
    compute_population_weights,
    get_annotated_indices,
    get_census_indices,
)
from acclimate.project.labels.state import LabelState
from acclimate.project.pool import disk
from acclimate.project.pool.backlog import complete_frame, embed_backlog, extend_frame
from acclimate.project.training.models import get_out_of_fold
from acclimate.project.training.selection import grow_embedded_pool
from acclimate.project.training.state import ProjectState, load_state
from acclimate.storage import annotations, audits, batches
from acclimate.storage.audits import NO_STRATUM
from acclimate.storage.backlog import count_lost_images, read_sampling
from acclimate.storage.database import Connection, Database
from acclimate.storage.goals import read_goal

MIN_AUDIT_ANNOTATIONS = 10
# Up to this fraction of items that the audit could not have sampled only widens the interval.
MAX_UNCOVERED_FRACTION = 0.02
# Items are split from a stratum if their inclusion probability is now this many times its mean, and they are together
# expected to be sampled this many times.
STRATUM_SPLIT_FACTOR = 3
# The z-statistic at which the sampling frame and the other images have lost significantly different fractions.
MAX_LOSS_DIFFERENCE_Z = 3

_DRAW_AUDIT = Remedy("draw an audit", "audit", {"n": 100})
_LIST_AUDIT = Remedy("get its unlabelled items", "audit", {"n": 100})
_EXTEND_AUDIT = Remedy("extend the audit", "audit", {"n": 100})


def get_or_draw_audit(database: Database, n: int) -> list[int]:
    """Return the pool indices of up to `n` unlabelled items of the audit, which is the project's random test set.

    If there are none, `n` more are sampled and stored first, which may embed images and cross-validate the model.
    """
    with database.read_transaction() as db:
        if open_indices := batches.list_open_audit_items(db):
            return open_indices[:n]
        is_representative = is_frame_representative(db)
    if not is_representative:
        embed_backlog(database, "because files have changed and the initial sample is no longer representative")
    grow_embedded_pool(database, n)
    complete_frame(database)
    with database.write_transaction() as db:
        if _needs_larger_frame(db, n):
            extend_frame(db)

    state = load_state(database)
    check_validation_items(state)
    out_of_fold = get_out_of_fold(state)
    weights = compute_population_weights(state)
    with database.write_transaction() as db:
        if not batches.list_open_audit_items(db):  # Another process may have extended the audit meanwhile.
            _extend_audit(db, out_of_fold, weights, n, state.seed)
    if state.labels.pool_size > disk.MAX_FULL_CHECK_SIZE:  # In a large pool, these files have not been checked yet.
        disk.spot_check_files(database)
    with database.read_transaction() as db:
        return batches.list_open_audit_items(db)[:n]


def is_frame_representative(db: Connection) -> bool:
    """Return whether the audit's sampling frame (the random subset of a large target) still represents the pool.

    It does if about the same fraction of images is missing or edited inside and outside it, by a two-proportion z-test.
    The fractions can differ because an embedded file is identified by its content and an unembedded file is not, so
    saving files again or renaming them by copying can remove one kind from the pool and keep the other.
    """
    sampling = read_sampling(db)
    outside_count = sampling.original_count - sampling.frame_size
    if not outside_count:
        return True
    lost_inside_count, lost_outside_count = count_lost_images(db)
    difference = abs(lost_inside_count / sampling.frame_size - lost_outside_count / outside_count)
    lost_fraction = (lost_inside_count + lost_outside_count) / sampling.original_count
    standard_error = math.sqrt(lost_fraction * (1 - lost_fraction) * (1 / sampling.frame_size + 1 / outside_count))
    return difference <= max(MAX_UNCOVERED_FRACTION, MAX_LOSS_DIFFERENCE_Z * standard_error)


def _needs_larger_frame(db: Connection, n: int) -> bool:
    """Return whether an audit of `n` more items must sample from beyond the initial sample of a large pool.

    It must if over half of that sample would be annotated, the goal has a positive class, or file changes have made the
    sample unrepresentative.

    The initial sample is preferred, because every round's model predicted it and its items have equal weights.
    """
    goal = read_goal(db)
    has_positive_class = bool(goal and goal.catch)
    is_half_labelled = 2 * (len(annotations.read_outcomes(db)) + n) > read_sampling(db).frame_size
    return is_half_labelled or has_positive_class or not is_frame_representative(db)


def _extend_audit(db: Connection, out_of_fold: OutOfFoldScores, weights: Floats, n: int, seed: int) -> None:
    """Draw up to `n` more audit items by stratified sampling, and store them and any new strata.

    The inclusion probabilities depend on the `out_of_fold` scores and on `weights`, the number of pool items that each
    embedded item represents. Nothing is stored if every eligible item is already in the audit.
    """
    labels = LabelState(db)
    strata = audits.read_strata(db, labels.pool_size)
    annotated_indices = np.array(get_annotated_indices(labels), np.int64)
    census_indices = get_census_indices(db, labels, strata)
    excluded_indices = np.union1d(census_indices, annotated_indices)
    # The sampling frame excludes the items that are labelled outside the audit or counted in full (the census).
    frame_indices = np.setdiff1d(np.flatnonzero(weights), excluded_indices, assume_unique=True)
    is_audited = np.isin(frame_indices, labels.audit_indices)
    if is_audited.all():
        return
    scores = out_of_fold.scores[frame_indices]
    probabilities = compute_inclusion_probabilities(scores, weights[frame_indices], n + len(labels.audit_indices))

    # Items that the user has labelled since the last draw can no longer be sampled, so they form their own stratum.
    new_strata = [np.setdiff1d(annotated_indices, census_indices)]
    new_strata += [frame_indices[members] for members in _find_new_strata(strata[frame_indices], probabilities)]
    for members in new_strata:
        if len(members):
            strata[members] = audits.add_stratum(db, members)

    # Within a stratum, the sample is spread over predicted classes, then groups, then inclusion probabilities.
    groups = out_of_fold.groups
    multi_item_groups = np.where(np.bincount(groups)[groups] > 1, groups, -1)
    sort_keys = np.stack(
        [ARGMAX.decide_labels(scores).labels, multi_item_groups[frame_indices], probabilities.argsort().argsort()]
    )
    rng = np.random.default_rng([seed, AUDIT_STREAM, len(labels.audit_indices)])
    sampled = draw_stratified_sample(
        strata[frame_indices], probabilities, sort_keys, np.flatnonzero(is_audited), n, rng
    )
    sampled_indices = frame_indices[sampled].tolist()
    audits.add_audit_items(db, sampled_indices)
    _withdraw_skips(db, [index for index in sampled_indices if labels.outcomes.get(index) == ("skipped", None)])


def _withdraw_skips(db: Connection, skipped_indices: list[int]) -> None:
    """Deactivate the "skip" annotations of the items at `skipped_indices`, so that the audit asks for their labels."""
    skip_ids = [skip.id for index in skipped_indices for skip in annotations.read_active_item_annotations(db, index)]
    if skip_ids:
        annotations.replace_annotations(db, annotations.create_submission(db), skip_ids)


def _find_new_strata(strata: Ints, probabilities: Floats) -> list[Ints]:
    """Return the members of each audit stratum to create, as indices into `strata` and `probabilities`.

    The arguments hold each item's current stratum id and its inclusion probability.

    Items without a stratum are stratified by inclusion probability. Existing strata are kept, so that their labels keep
    their weights, but one is split if some of its probabilities have risen sharply, as after a new goal.
    """
    new_strata = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        if stratum == NO_STRATUM:
            assignments = assign_strata(probabilities[members])
            new_strata += [members[assignments == assignment] for assignment in np.unique(assignments)]
            continue
        risen_members = members[probabilities[members] > STRATUM_SPLIT_FACTOR * probabilities[members].mean()]
        if probabilities[risen_members].sum() > STRATUM_SPLIT_FACTOR:
            new_strata.append(risen_members)
    return new_strata


def check_audit(db: Connection, labels: LabelState) -> None:
    """Check that the audit has enough labels and is still representative. A fully labelled pool needs no audit.

    Raises:
        AuditRequiredError: There is no audit, or too few of its items are labelled.
        AuditOutdatedError: File changes have made its sampling frame unrepresentative.
    """
    remaining_count = labels.pool_size - len({*labels.absent_items, *get_annotated_indices(labels)})
    annotation_count = count_audit_annotations(labels)
    if not labels.audit_indices and (remaining_count or not labels.training_labels):
        raise AuditRequiredError(
            "No accuracy estimate: it requires an audit, which is a labelled random sample of the pool.",
            annotation_count=0,
            required_count=MIN_AUDIT_ANNOTATIONS,
            remedy=_DRAW_AUDIT,
        )
    has_any_label = annotation_count or labels.training_labels
    if annotation_count < min(MIN_AUDIT_ANNOTATIONS, remaining_count) or not has_any_label:
        raise AuditRequiredError(
            f"No accuracy estimate yet: the audit has {annotation_count} of the {MIN_AUDIT_ANNOTATIONS} labels that "
            "it needs at least.",
            annotation_count=annotation_count,
            required_count=MIN_AUDIT_ANNOTATIONS,
            remedy=_LIST_AUDIT,
        )
    if not is_frame_representative(db):
        raise AuditOutdatedError(
            "No accuracy estimate: image files have changed, so the audit is no longer representative of the pool.",
            remedy=_EXTEND_AUDIT,
        )


def check_validation_items(state: ProjectState) -> None:
    """Check that the pool has a held-out group of items, which fine-tuning did not train on, to evaluate the model on.

    Raises:
        NoValidationItemsError: It has none.
    """
    if len(state.task.finetune_indices) and not compute_population_weights(state).any():
        raise NoValidationItemsError(
            "No accuracy estimate: fine-tuning trained on every group of the pool, so no item is held out. "
            "Add images of other groups, or revert the fine-tuning."
        )


def check_coverage(strata: Ints, sampled_strata: Ints, frame_gap_count: int) -> None:
    """Check that nearly all of the population is in a stratum that has been sampled.

    Args:
        strata: The stratum of each item of the population.
        sampled_strata: The strata that contain an audit item or a training label.
        frame_gap_count: The number of images that belong to the population but are missing from `strata`.

    Raises:
        AuditOutdatedError: Over `MAX_UNCOVERED_FRACTION` of the population is not covered.
    """
    uncovered_count = int(np.isin(strata, sampled_strata, invert=True).sum()) + frame_gap_count
    if uncovered_count > MAX_UNCOVERED_FRACTION * len(strata):
        raise AuditOutdatedError(
            f"No accuracy estimate: the audit does not cover {uncovered_count:,} items, as happens after images are "
            "added or a fine-tuning is reverted.",
            uncovered_count=uncovered_count,
            remedy=_EXTEND_AUDIT,
        )


def count_audit_annotations(labels: LabelState) -> int:
    """Return the number of present audit items that are labelled with a class or with "none of these"."""
    statuses = (
        labels.propagated_outcomes[index][0]
        for index in labels.audit_indices
        if index in labels.propagated_outcomes and index not in labels.absent_items
    )
    return sum(status in ("labelled", "none") for status in statuses)
