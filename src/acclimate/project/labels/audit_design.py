"""The side file of a labels table that lets another project use the table's audit as its own."""

import json
import logging
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from acclimate.datasets.text_files import read_json
from acclimate.errors.datasets import MalformedFileError
from acclimate.project.pool.backlog import extend_frame
from acclimate.storage import audits, backlog, items
from acclimate.storage.database import Connection
from acclimate.utils.text import format_count

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class AuditDesign:
    """How an audit (a stratified random test set) was sampled, from which an estimate derives each item's weight.

    Attributes:
        drawn_ids: The ids of the audit's items, in the order in which they were drawn.
        strata: For each stratum, the ids of all items that could have been drawn from it.
    """

    drawn_ids: list[str]
    strata: list[list[str]]

    def encode_json(self) -> bytes:
        """Return the design as JSON with the keys "format", "drawn" and "strata", to be saved beside a labels table."""
        return json.dumps({"format": FORMAT_VERSION, "drawn": self.drawn_ids, "strata": self.strata}).encode()


def get_design_path(labels_file: Path) -> Path:
    """Return the path of the audit's sampling design beside `labels_file`: labels-audit.json for labels.csv."""
    return labels_file.with_name(f"{labels_file.stem}-audit.json")


def read_design_file(labels_file: Path) -> AuditDesign | None:
    """Return the audit's sampling design from the JSON file beside `labels_file`, or None if there is no such file.

    Raises:
        MalformedFileError: The side file is not a valid design.
    """
    design_path = get_design_path(labels_file)
    if not design_path.is_file():
        return None
    match read_json(design_path):
        case {"format": 1, "drawn": list(drawn_ids), "strata": list(strata)} if _is_valid_design(drawn_ids, strata):
            return AuditDesign(drawn_ids, strata)
    raise MalformedFileError(
        f"{design_path} is not a valid audit design. Write the labels again, or delete that file.", path=design_path
    )


def _is_valid_design(drawn_ids: list, strata: list) -> bool:
    """Return whether all ids are strings, and each drawn id is unique and belongs to a stratum."""
    for item_ids in (drawn_ids, *strata):
        if not isinstance(item_ids, list) or not all(isinstance(item_id, str) for item_id in item_ids):
            return False
    return len(set(drawn_ids)) == len(drawn_ids) and set(chain(*strata)).issuperset(drawn_ids)


def import_audit(db: Connection, labels_file: Path, audit_indices: Collection[int], design: AuditDesign | None) -> None:
    """Add the items that an imported file marks as audit items to the project's audit.

    Args:
        db: The transaction of the import.
        labels_file: The imported file.
        audit_indices: The pool indices of the items that it marks.
        design: The design that came with it. It is used if the project has no audit yet and it covers the items.
            Otherwise they form a stratum of their own: they are excluded from training and represent no other item.
    """
    existing_indices = audits.read_audit_items(db)
    new_indices = sorted(set(audit_indices).difference(existing_indices))
    if not new_indices:
        return
    item_count = format_count(len(new_indices), "item")
    if design and not existing_indices:
        indices_by_id = {item_id: index for index, item_id in enumerate(items.read_target_ids(db))}
        drawn_indices = _find_indices(design.drawn_ids, indices_by_id)
        if set(drawn_indices).issuperset(new_indices):
            strata = [_find_indices(item_ids, indices_by_id) for item_ids in design.strata]
            _store_design(db, drawn_indices, list(filter(None, strata)), len(indices_by_id))
            logger.info("Imported the file's audit of %s. Audit items are not used for training.", item_count)
            return
    audits.add_stratum(db, np.array(new_indices))
    audits.add_audit_items(db, new_indices)
    logger.warning(
        "The file has %s of another project's audit, which are not used for training. They give no estimate on their "
        "own, because %s is missing or does not match, or because this project has its own audit.",
        item_count,
        get_design_path(labels_file).name,
    )


def _find_indices(item_ids: list[str], indices_by_id: dict[str, int]) -> list[int]:
    """Return the pool indices of those `item_ids` that the project has."""
    return [indices_by_id[item_id] for item_id in item_ids if item_id in indices_by_id]


def _store_design(db: Connection, drawn_indices: list[int], strata: list[list[int]], pool_size: int) -> None:
    """Store an imported audit's strata and drawn items, as pool indices.

    In a large target that is only partly embedded, also extend the sampling frame (the items that an audit can draw) to
    cover the strata.
    """
    for stratum_indices in strata:
        audits.add_stratum(db, np.array(stratum_indices))
    audits.add_audit_items(db, drawn_indices)
    positions = backlog.read_positions(db, pool_size)[np.concatenate(strata)]
    extend_frame(db, positions.max().item() + 1)
