"""The survey population of an audit: each pool item's weight, and the items that are observed without sampling."""

from collections import Counter

import numpy as np

from acclimate.numerics.arrays import Floats, Ints
from acclimate.project.labels.audit_design import AuditDesign
from acclimate.project.labels.state import LabelState
from acclimate.project.training.models import get_out_of_fold
from acclimate.project.training.state import ProjectState
from acclimate.storage import annotations, audits, backlog, batches, items
from acclimate.storage.database import Connection


def compute_population_weights(state: ProjectState) -> Floats:
    """Return, for each of the N embedded pool items, the number of pool items that it represents.

    A group whose labels were used in fine-tuning cannot evaluate the model, so its weight is 0. Fine-tuning held out a
    random subset of the labelled groups for validation, and those are weighted up to represent the excluded ones.
    """
    task = state.task
    weights = _compute_frame_weights(state)
    if not len(task.finetune_indices):
        return weights
    with state.database.read_transaction() as db:
        first_annotation_ids = annotations.read_first_annotation_ids(db)
    # Annotation ids increase with time, so this identifies the labels that existed during the fine-tuning.
    last_finetune_id = max(first_annotation_ids.get(index, 0) for index in task.finetune_indices.tolist())
    earlier_indices = [
        index for index in task.labelled.tolist() if first_annotation_ids.get(index, 0) <= last_finetune_id
    ]
    groups = get_out_of_fold(state).groups
    is_trained_on = np.isin(groups, groups[task.finetune_indices])
    is_validation = np.isin(groups, groups[earlier_indices]) & ~is_trained_on
    weights[is_validation] *= 1 + weights[is_trained_on].sum() / (weights[is_validation].sum() or 1)
    weights[is_trained_on] = 0
    return weights


def _compute_frame_weights(state: ProjectState) -> Floats:
    """Return the number of pool items that each embedded item represents, ignoring any fine-tuning.

    That is normally 1 for a present item and 0 for an absent one. But if the audit can sample only a random subset of
    the original items (its sampling frame), that subset is weighted up to represent them all. The other original items
    get 0: they were embedded out of the random order or after the frame was fixed, or the model was trained on their
    zero-shot labels.
    """
    labels = state.labels
    sampling = labels.sampling
    indices = np.arange(labels.pool_size)
    is_present = np.isin(indices, list(labels.absent_items), invert=True)
    is_original = indices < state.config.zero_shot_pool_size
    is_in_frame = is_original
    with state.database.read_transaction() as db:
        if sampling.original_count:
            positions = backlog.read_positions(db, labels.pool_size)
            is_original = positions >= 0
            is_in_frame = is_original & (positions < sampling.frame_size) & (indices < sampling.frame_row_count)
        unreadable_in_frame_count = backlog.count_entries_in_frame(db, "unreadable")
    is_in_frame = is_in_frame & is_present & np.isin(indices, state.config.zero_shot_indices, invert=True)
    # Unreadable files count on both sides of the ratio, so that discovering one outside the frame changes no weight.
    original_count = np.sum(is_original & is_present) + labels.backlog_counts["waiting"]
    original_count += labels.backlog_counts["unreadable"]
    frame_weight = original_count / max(1, int(is_in_frame.sum()) + unreadable_in_frame_count)
    return np.where(is_original, is_in_frame * frame_weight, is_present)


def get_annotated_indices(labels: LabelState) -> list[int]:
    """Return the pool indices outside the audit that are labelled with a class or with "none of these"."""
    return [
        index
        for index, (status, _) in labels.propagated_outcomes.items()
        if status in ("labelled", "none") and index not in labels.reserved_indices
    ]


def get_census_indices(db: Connection, labels: LabelState, strata: Ints) -> Ints:
    """Return the pool indices of the census: the items that the accuracy estimate counts in full instead of sampling.

    The census is every item that was labelled before the audit, or that a strategy has selected since. It includes the
    audit items that a strategy would have selected, once at least half of their batch is labelled. An item that the
    user chose to label after the audit is not included: it stays in its stratum as an unsampled item.

    Args:
        db: An open transaction.
        labels: The project's labels.
        strata: The stratum of each of the N pool items.
    """
    round_by_index = batches.read_selected_items(db)
    offered_counts = Counter(number for index, number in round_by_index.items() if index not in labels.reserved_indices)
    labelled_counts = Counter(number for index, number in round_by_index.items() if index in labels.training_labels)
    completed_rounds = {
        number for number in set(round_by_index.values()) if 2 * labelled_counts[number] >= offered_counts[number]
    }
    audit_indices = [index for index in labels.audit_indices if round_by_index.get(index) in completed_rounds]
    sampled_strata = set(strata[labels.audit_indices].tolist())
    training_indices = [
        index
        for index in get_annotated_indices(labels)
        if index in round_by_index or strata[index] not in sampled_strata
    ]
    return np.array(audit_indices + training_indices, np.int64)


def read_audit_design(db: Connection) -> AuditDesign | None:
    """Return the ids of the audit's items and of each stratum's members, for another project to reuse the audit.

    The result is None if the project has no audit.
    """
    labels = LabelState(db)
    if not labels.audit_indices:
        return None
    strata = audits.read_strata(db, labels.pool_size)
    # Another project lacks the batches that define the census. There, the census is the labelled items that are in no
    # stratum, and the audit items whose stratum is sampled in full.
    census_indices = get_census_indices(db, labels, strata)
    is_audited = np.isin(census_indices, labels.audit_indices)
    strata[census_indices] = np.where(is_audited, strata.max() + 1, audits.NO_STRATUM)
    item_ids = items.read_target_ids(db)
    ids_by_stratum = [
        [item_ids[index] for index in np.flatnonzero(strata == stratum)]
        for stratum in np.setdiff1d(strata, [audits.NO_STRATUM])
    ]
    return AuditDesign([item_ids[index] for index in labels.audit_indices], ids_by_stratum)
