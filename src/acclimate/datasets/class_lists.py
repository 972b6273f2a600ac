"""Read a class list: the class names without any data, in the order of a model's outputs.

One rule covers every format. A column of consecutive integers from 0 or from 1 is the index, and gives the order.
Without one, the order is that of the file. The names come from the best of the other columns.
"""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from acclimate.datasets.class_list_formats import (
    INDEX_HEADER,
    NAME_HEADER,
    Column,
    is_index_sequence,
    is_integer_column,
    parse_collection,
    parse_file,
    parse_integers,
)
from acclimate.datasets.dataset import StrPath
from acclimate.datasets.names import normalise_column_name
from acclimate.errors import Remedy
from acclimate.errors.datasets import (
    ClassCountMismatchError,
    ClassIndexError,
    ClassListError,
    MissingClassListError,
    TooFewClassesError,
)
from acclimate.utils.text import format_count

logger = logging.getLogger(__name__)

ClassList = StrPath | list | dict

# The files beside a model's weights that name its classes, in order of preference.
SIDECAR_NAMES = ("classes.txt", "classes.json", "labels.txt")
MAX_TITLE_LINES = 3
_NUMBER = re.compile(r"-?\d[\d.eE+]*")
# An empty cell, a number, a WordNet synset id or a Knowledge Graph id.
_IDENTIFIER = re.compile(rf"({_NUMBER.pattern})?|n\d+|/[mg]/\w+")


class _OrderedNames(NamedTuple):
    """Class names in order, and whether that order comes from explicit indices instead of the order of the rows."""

    names: list[str]
    has_indices: bool


def read_class_list(class_list: ClassList, origin: str | Path) -> list[str]:
    """Return the distinct class names of a project that starts from names alone, in index order.

    Args:
        class_list: A file, a list of names, or a mapping between indices and names. The indices may have gaps.
        origin: The file or a display name, for messages.

    Raises:
        TooFewClassesError: There are fewer than two names.
        ClassListError: The list is invalid, or repeats a name without distinct indices.
    """
    names, has_indices = _read_ordered_names(class_list, origin, output_count=None)
    if len(names) < 2:
        raise TooFewClassesError(
            f"{origin}: a classifier needs two or more classes, but the list has {format_count(len(names), 'name')}.",
            path=origin,
            class_count=len(names),
        )
    most_frequent_name, count = Counter(names).most_common(1)[0]
    if count > 1 and not has_indices:
        raise ClassListError(f"{origin}: more than one class is named {most_frequent_name!r}.", path=origin)
    return _disambiguate_names(names)


def read_output_names(
    model_file: Path, output_count: int, class_list: ClassList | None, config_classes: dict[str, Any]
) -> list[str]:
    """Return a distinct class name for each output of a model, or the negative and positive class of a single output.

    Args:
        model_file: The model's weights or configuration, beside which a class list may be.
        output_count: The number of outputs of the model.
        class_list: The user's file, list or mapping, which overrides the model's own.
        config_classes: The class list of the model's config.json under its key there, or an empty dict.

    Raises:
        ClassListError: The list is missing or invalid, or its length does not match `output_count`.
    """
    class_list, origin = resolve_class_list(model_file, class_list, config_classes)
    names = _read_ordered_names(class_list, origin, output_count).names
    if output_count == 1 and len(names) == 1:
        return [f"not {names[0]}", names[0]]
    if len(names) != max(2, output_count):
        raise ClassCountMismatchError(
            f"{origin}: the class list has {format_count(len(names), 'name')}, "
            f"but the model has {format_count(output_count, 'output')}.",
            path=origin,
            class_count=len(names),
            output_count=output_count,
        )
    return _disambiguate_names(names)


def resolve_class_list(
    model_file: Path, class_list: ClassList | None, config_classes: dict[str, Any]
) -> tuple[ClassList, str | Path]:
    """Return the class list that applies to a model, and its file or display name for messages.

    The arguments are those of `read_output_names`. The user's list takes precedence, followed by the model's
    configuration unless that has only placeholder names, and then by the first of `SIDECAR_NAMES` that exists.

    Raises:
        MissingClassListError: There is no class list.
    """
    if class_list:
        return class_list, Path(class_list) if isinstance(class_list, str | PathLike) else model_file
    sidecar = next(filter(Path.is_file, map(model_file.with_name, SIDECAR_NAMES)), None)
    if sidecar and (not config_classes or _has_placeholder_names(config_classes)):
        return sidecar, sidecar
    if not config_classes:
        raise MissingClassListError(
            f"{model_file} does not name its classes.",
            remedy=Remedy("read them from a file with one name on each line", None, {"classes": ...}),
            path=model_file,
        )
    return config_classes, f"{model_file.with_name('config.json')} ({', '.join(config_classes)})"


def _has_placeholder_names(config_classes: dict[str, Any]) -> bool:
    """Return whether the names are the defaults of the transformers library, such as `LABEL_0`."""
    id2label = config_classes.get("id2label")
    return isinstance(id2label, Mapping) and all(name == f"LABEL_{index}" for index, name in id2label.items())


def _read_ordered_names(class_list: ClassList, origin: str | Path, output_count: int | None) -> _OrderedNames:
    """Parse `class_list`, and return its names with whether it has indices, by which the names are then sorted.

    Args:
        class_list: A file, a list of names, or a mapping between indices and names.
        origin: The file or a display name, for messages.
        output_count: The number of outputs of the model. None if there is no model, which allows gaps in the indices.
    """
    if isinstance(class_list, str | PathLike):
        columns = parse_file(Path(class_list))
    else:
        columns = parse_collection(class_list, origin)
    if not columns:
        return _OrderedNames([], has_indices=False)
    index_column = _choose_index_column(columns, origin, allow_gaps=output_count is None)
    name_column = max((column for column in columns if column is not index_column), key=_rank_name_column)
    if index_column is None:
        names = [name for name in name_column.cells if name]
        if name_column.may_include_header:
            names = _remove_header(names, origin, output_count)
        return _OrderedNames(names, has_indices=False)
    entries = sorted(zip(parse_integers(index_column.cells), name_column.cells, strict=True))
    for index, name in entries:
        if not name:
            raise ClassListError(f"{origin}: the class with index {index} has no name.", path=origin)
    return _OrderedNames([name for _, name in entries], has_indices=True)


def _remove_header(lines: list[str], origin: str | Path, output_count: int | None) -> list[str]:
    """Return the `lines` of a class list without a header such as `class`, and without the title lines above it.

    A removal is logged as a warning about `origin`. If the model's `output_count` is known, a line is a header only if
    enough lines remain below it to name every output.
    """
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        header = normalise_column_name(line).removesuffix(":")
        if output_count is None:  # Below the first line, `label` or `name` is likely to be a class.
            can_be_header = index == 0 or header.startswith("class")
        else:
            can_be_header = len(lines) - index - 1 >= max(2, output_count)
        if can_be_header and NAME_HEADER.fullmatch(header):
            logger.warning("%s: the line %r is read as a header, so the classes start below it.", origin, line)
            return lines[index + 1 :]
    return lines


def _choose_index_column(columns: list[Column], origin: str | Path, allow_gaps: bool) -> Column | None:
    """Return the column of a class list that has the class indices, or None if the order of the rows applies.

    Args:
        columns: All columns of the class list.
        origin: The file or a display name, for error messages.
        allow_gaps: Whether to accept indices that are not consecutive, because they need not match a model's outputs.

    Raises:
        ClassIndexError: The indices have a gap or a duplicate despite `allow_gaps` being False, or it is unclear which
            column has them.
    """
    if len(columns) == 1:
        return None
    integer_columns = [column for column in columns if is_integer_column(column.cells) and "name" not in column.header]
    declared_columns = [column for column in integer_columns if INDEX_HEADER.fullmatch(column.header)]
    sequence_columns = [column for column in integer_columns if is_index_sequence(column.cells)]
    candidates = (
        [column for column in declared_columns if column in sequence_columns]
        or [column for column in sequence_columns if column.header]  # pandas' row numbers have no header.
        or sequence_columns
    )
    if not candidates:
        if not allow_gaps and any(map(_is_index_like, columns)):
            message = f"{origin}: the class indices must count from 0 or from 1, with no gap and no duplicate."
            raise ClassIndexError(message, path=origin)
        return next(iter(declared_columns), None)

    index_column = max(candidates, key=lambda column: len(_collect_index_evidence(column)))
    if not (_has_index_header(index_column) or allow_gaps or _collect_index_evidence(index_column)):
        message = f"{origin}: if the column {index_column.header!r} contains the class indices, name it 'index'."
        raise ClassIndexError(message, path=origin)
    if any(_is_ambiguous_with(index_column, candidate, len(columns)) for candidate in candidates):
        raise ClassIndexError(
            f"{origin} has two sets of numbers that could each be the class indices. "
            "List only the names, in the order of the model's outputs.",
            path=origin,
        )
    return index_column


def _is_ambiguous_with(index_column: Column, candidate: Column, column_count: int) -> bool:
    """Return whether `candidate` could be a class list's index instead of `index_column`, with a different result.

    `column_count` is the number of columns in the class list.
    """
    if column_count > 2:
        return _argsort(candidate) != _argsort(index_column)
    # With two columns, the one that is not the index contains the names.
    has_less_evidence = _collect_index_evidence(candidate) < _collect_index_evidence(index_column)
    return candidate.cells != index_column.cells and not has_less_evidence


def _is_index_like(column: Column) -> bool:
    """Return whether most cells are numbers, and the header does not suggest other numbers, such as counts."""
    number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in column.cells)
    return _has_index_header(column) and number_count > len(column.cells) / 2


def _has_index_header(column: Column) -> bool:
    """Return whether `column` has no header, or one that an index column may have, such as `id` or `label`."""
    if "name" in column.header:
        return False
    return not column.header or bool(INDEX_HEADER.fullmatch(column.header) or NAME_HEADER.fullmatch(column.header))


def _argsort(column: Column) -> list[int]:
    """Return the row indices that sort the integer cells of `column` in ascending order."""
    indices = parse_integers(column.cells)
    return sorted(range(len(indices)), key=indices.__getitem__)


def _collect_index_evidence(column: Column) -> set[str]:
    """Return the signs that the integer `column` has class indices, as opposed to class names that are numbers.

    The result is a subset of "ascending", "zero-based" and "type", which stands for `Column.has_index_type`.
    """
    indices = parse_integers(column.cells)
    properties = {"ascending": indices == sorted(indices), "zero-based": 0 in indices, "type": column.has_index_type}
    return {name for name, is_present in properties.items() if is_present}


def _rank_name_column(column: Column) -> tuple[bool, bool, bool, int]:
    """Return a sort key that is greatest for the column that most likely has the class names.

    Its parts, by priority, are: the header is like `name` or `class_name`; the cells are not all numbers or ids; the
    header is any `NAME_HEADER`, such as `label`; and the number of distinct non-empty cells.
    """
    has_name_header = bool(NAME_HEADER.fullmatch(column.header))
    is_text = not all(map(_IDENTIFIER.fullmatch, column.cells))
    distinct_count = len(set(column.cells) - {""})
    return has_name_header and "name" in column.header, is_text, has_name_header, distinct_count


def _disambiguate_names(names: list[str]) -> list[str]:
    """Append the 0-based index to each repeated name. ImageNet's two cranes become `crane (134)` and `crane (517)`."""
    while len(set(names)) < len(names):
        counts = Counter(names)
        names = [name if counts[name] == 1 else f"{name} ({index})" for index, name in enumerate(names)]
    return names
