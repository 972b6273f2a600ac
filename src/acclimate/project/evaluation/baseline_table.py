"""Read another system's predictions for the items of an evaluation sample."""

from pathlib import Path

import numpy as np

from acclimate.annotation_formats.csv_files import ID_COLUMN_NAMES
from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.layouts.path_tables import LABEL_COLUMN_NAMES
from acclimate.datasets.tables.table import read_table
from acclimate.errors import AcclimateError
from acclimate.errors.evaluation import BaselineFileError
from acclimate.numerics.arrays import Ints
from acclimate.project.evaluation.sample import NO_CLASS, UNANNOTATED, EvaluationSample
from acclimate.project.labels.matching import ItemMatcher
from acclimate.project.labels.state import LabelState
from acclimate.storage import items
from acclimate.utils.text import format_count

_COLUMN_NAMES = {
    "id": ID_COLUMN_NAMES,
    "label": ("prediction", "predicted", "predictedlabel", "predictedclass", "pred", *LABEL_COLUMN_NAMES),
    "labelled_by": ("labelledby",),
}


def read_baseline_labels(sample: EvaluationSample, file: Path) -> Ints:
    """Return the class index that the table `file` predicts for each item of `sample`.

    An item with no row gets `UNANNOTATED`, and one with an empty prediction gets `NO_CLASS`.

    Args:
        sample: The evaluation sample.
        file: A table of ids and predicted classes. It must cover the labelled audit items. Other rows are ignored.

    Raises:
        BaselineFileError: An audit item has no prediction, two different ones, an unknown class or a person's label.
    """
    database = sample.state.database
    required_indices = set(sample.indices[sample.is_annotated & sample.is_audited].tolist())
    annotated_indices = set(sample.indices[sample.is_annotated].tolist())
    label_by_index: dict[int, int] = {}
    with database.read_transaction() as db:
        matcher = ItemMatcher(db, database.directory, allow_name_variants=False)
        for line, cells in read_table(file, _COLUMN_NAMES, ["id", "label"]):
            index = _find_index(matcher, cells["id"])
            if index is None or index not in annotated_indices:
                continue
            if cells.get("labelled_by") == "person":
                if index in required_indices:
                    raise _make_line_error(file, line, "the row is a person's label, not a prediction.")
                continue
            try:
                label = _parse_label(sample.state.labels, cells["label"])
            except AcclimateError as error:
                raise _make_line_error(file, line, error.message) from error
            if label_by_index.setdefault(index, label) != label:
                raise _make_line_error(file, line, f"{cells['id']!r} has a second, different prediction.")
        missing_indices = (required_indices or annotated_indices) - label_by_index.keys()
        if missing_indices:
            [(example_id, _)] = items.read_ids_and_digests(db, [min(missing_indices)])
            missing_count = format_count(len(missing_indices), "audit item")
            raise BaselineFileError(f"{file} has no prediction for {missing_count}, such as {example_id!r}.", path=file)
    return np.array([label_by_index.get(index, UNANNOTATED) for index in sample.indices.tolist()])


def _find_index(matcher: ItemMatcher, item_id: str) -> int | None:
    """Return the pool index of `item_id`, or None if it is not in the pool."""
    try:
        return matcher.find_index(ImportedAnnotation(item_id, ""))
    except AcclimateError:
        return None


def _parse_label(labels: LabelState, class_name: str) -> int:
    """Return the class index of `class_name`, or `NO_CLASS` if it is empty. Raise `UnknownClassError` if unknown."""
    if not class_name:
        return NO_CLASS
    return int(labels.get_class_indices([labels.classes.require_id(class_name)])[0])


def _make_line_error(file: Path, line: int, cause: str) -> BaselineFileError:
    """Return the error for an invalid `line` of the baseline predictions `file`, with `cause` as its explanation."""
    return BaselineFileError(f"{file}, line {line}: {cause}", path=file, line=line)
