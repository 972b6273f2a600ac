"""Finds the pool item that an annotation refers to. An ambiguous reference is an error, never a guess."""

import math
import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from acclimate.annotation_formats.base import parse_tag
from acclimate.datasets.annotations import ImportedAnnotation
from acclimate.datasets.file_index import FileIndex, FileMatch, normalise_reference
from acclimate.errors.annotations import (
    AmbiguousReferenceError,
    ImageNotInTargetError,
    InconsistentPrefixError,
    ReassignedIdError,
    TagMismatchError,
)
from acclimate.storage import items
from acclimate.storage.annotations import read_active_item_annotations
from acclimate.storage.audits import read_audit_items
from acclimate.storage.batches import read_selected_items
from acclimate.storage.database import Connection
from acclimate.storage.roots import read_roots
from acclimate.utils.files import compute_file_digest
from acclimate.utils.text import format_list


class ItemMatcher:
    """Finds the pool item that each annotation of one file refers to.

    Use a new matcher for each file, because it checks that all file names have the same leading directories.

    Args:
        db: An open transaction.
        project_directory: The directory of the project.
        allow_name_variants: Whether a file name may differ from an id in the ways that tools and tables change it, such
            as a missing suffix or an upload prefix. It has no effect in a project without images.
    """

    def __init__(self, db: Connection, project_directory: Path, allow_name_variants: bool) -> None:
        self._db = db
        self._roots = read_roots(db, project_directory).values()
        self._allows_name_variants = allow_name_variants and bool(self._roots)
        self._first_name_by_prefix: dict[str, str] = {}

    def find_index(self, annotation: ImportedAnnotation) -> int:
        """Return the pool index of the item that `annotation` refers to.

        In order of priority, it uses the batch tag (a token such as "acc12x0123456789" that was exported with the
        item), the image's content, the id, a tag within the reference, and the file name.

        Raises:
            UnknownIdError: No item matches.
            ItemMatchError: Several items match, or the annotation contradicts the match.
        """
        tag_index = self._find_by_tag(annotation.tag)
        id_index = None if annotation.is_file_name else self._find_by_id(annotation, has_tag=tag_index is not None)
        if tag_index is not None:
            self._check_id_agrees_with_tag(annotation, tag_index, id_index)
            return tag_index
        if annotation.digest:
            return self._find_by_content(annotation)
        if id_index is not None:
            self._check_consistent_prefix("", annotation.reference)
            return id_index
        reference_tag_index = self._find_by_tag(annotation.reference)
        if reference_tag_index is not None:
            return reference_tag_index
        return self._find_by_file_name(annotation)

    def _find_by_tag(self, text: str) -> int | None:
        """Return the pool index in a batch tag such as "acc12x0123456789" (index 12, then a digest prefix) in `text`.

        Return None if `text` has no tag, or if the item at that index has another digest.
        """
        tag = parse_tag(text)
        if tag and items.has_digest_prefix(self._db, tag.item_index, tag.digest_prefix):
            return tag.item_index
        return None

    def _check_id_agrees_with_tag(self, annotation: ImportedAnnotation, tag_index: int, id_index: int | None) -> None:
        """Raise `TagMismatchError` if a row's id and its batch tag (an exported item token) identify different items.

        A mismatch is accepted if a file rename or a spreadsheet's number formatting explains it.

        Args:
            annotation: The row.
            tag_index: The pool index of the item that the tag identifies.
            id_index: The pool index of the item that the id identifies, if any.
        """
        if id_index in (None, tag_index) or items.find_index_by_former_id(self._db, annotation.reference) is not None:
            return
        ((tagged_id, _),) = items.read_ids_and_digests(self._db, [tag_index])
        with suppress(ValueError):
            # A spreadsheet may turn one item's id into another's, such as 007 into 7.
            if math.isclose(float(tagged_id), float(annotation.reference), rel_tol=1e-5):
                return
        raise TagMismatchError(
            f"The id is {annotation.reference!r}, but the tag belongs to {tagged_id!r}. "
            "One column may have been sorted without the others.",
            reference=annotation.reference,
            tagged_id=tagged_id,
        )

    def _find_by_id(self, annotation: ImportedAnnotation, has_tag: bool) -> int | None:
        """Return the pool index of the item that has the annotation's id, or else had it before a rename, or else None.

        Args:
            annotation: Its `reference` is the id.
            has_tag: Whether a batch tag already identifies the item, so that a reused id is not ambiguous.

        Raises:
            ReassignedIdError: A file labels an id whose former item still awaits a label, so either item may be meant.
        """
        current_index = items.find_index(self._db, annotation.reference)
        former_index = items.find_index_by_former_id(self._db, annotation.reference)
        if current_index is None:
            return former_index
        if former_index in (None, current_index) or has_tag:
            return current_index
        # Two items have had this id. A call from Python means the current one, but a file may predate the change.
        is_from_file = bool(annotation.location)
        if is_from_file and annotation.label and self._is_awaiting_annotation(former_index):
            raise ReassignedIdError(
                f"{annotation.reference!r} has been the id of two images since its batch was written. "
                "Import the batch file with its tag column, or write the batch again.",
                reference=annotation.reference,
            )
        return current_index

    def _is_awaiting_annotation(self, item_index: int | None) -> bool:
        """Return whether the item is in a batch or the audit, and has no active annotation."""
        if item_index is None or item_index not in self._selected_indices:
            return False
        return not read_active_item_annotations(self._db, item_index)

    def _find_by_content(self, annotation: ImportedAnnotation) -> int:
        """Return the pool index of an item with the annotated image's digest. Among copies, the closest id is used.

        Raises:
            ImageNotInTargetError: No item has that digest.
        """
        duplicate_ids = self._ids_by_digest.get(str(annotation.digest))
        if not duplicate_ids:
            raise ImageNotInTargetError("This image is not in the project's target.", reference=annotation.reference)

        def rank_by_name(item_id: str) -> tuple[int, bool]:
            """Return a sort key that is highest for the id that best matches the annotated image's path.

            Its parts are the id's length if the path ends in the id (otherwise 0), and whether the id ends in the
            image's file name, which `annotation.tag` holds.
            """
            is_path_suffix = f"/{annotation.reference}".endswith(f"/{item_id}")
            return (len(item_id) if is_path_suffix else 0, item_id.endswith(annotation.tag))

        return self._indices_by_id[max(duplicate_ids, key=rank_by_name)]

    def _find_by_file_name(self, annotation: ImportedAnnotation) -> int:
        """Return the pool index of the one item whose id matches the annotation's file path.

        A path inside one of the project's image directories is first converted to an id. Variants such as a missing
        suffix are tried if they are allowed and nothing matches exactly.

        Raises:
            UnknownIdError: No item matches.
            ItemMatchError: Several items match, or the path may belong to a different image with the same name.
        """
        name = normalise_reference(annotation.reference)
        for root in self._roots:
            root_path = f"{normalise_reference(root.path.as_posix())}/"
            if name.startswith(root_path):
                name = root.prefix + name.removeprefix(root_path)

        matches = [FileMatch(item_id, "", "") for item_id in self._ids_by_path.get(name, ())]
        if not matches and self._allows_name_variants:
            matches = self._file_index.find_matches(name)
        if not matches:
            return items.require_index(self._db, annotation.reference.strip())
        if len(matches) > 1:
            item_ids = [match.item_id for match in matches]
            raise AmbiguousReferenceError(
                f"{annotation.reference!r} matches several items: {format_list(item_ids)}.",
                reference=annotation.reference,
                item_ids=item_ids,
            )
        self._check_same_image(annotation, name, matches[0])
        return self._indices_by_id[matches[0].item_id]

    def _check_same_image(self, annotation: ImportedAnnotation, name: str, match: FileMatch) -> None:
        """Raise `ItemMatchError` if the path `name` may be a different image than the item that it was matched to.

        A match can ignore leading directories, as when "other/a.jpg" matches the id "a.jpg". If that file exists, its
        digest must be the item's. Otherwise, all annotations of the import must have the same ignored directories.
        """
        file = self._locate_file(annotation.reference, name) if match.name_prefix else None
        if file is None:
            self._check_consistent_prefix(match.name_prefix, name)
        elif not items.has_digest_prefix(self._db, self._indices_by_id[match.item_id], compute_file_digest(file)):
            raise ImageNotInTargetError(
                f"{file} is not in the project's target, where {match.item_id!r} is a different image.",
                reference=annotation.reference,
            )

    def _locate_file(self, reference: str, name: str) -> Path | None:
        """Return the existing file at `reference`, or else at `name` in or beside an image directory, or None."""
        candidates = [Path(reference)]
        for root in self._roots:
            candidates += [root.path / name, root.path / ".." / name]
        return next(filter(os.path.isfile, candidates), None)

    def _check_consistent_prefix(self, prefix: str, name: str) -> None:
        """Record `prefix`, the leading directories of the path `name` that were ignored to match it to an id.

        Raises:
            InconsistentPrefixError: An earlier path had another prefix, as "train/a.jpg" and "test/b.jpg" do.
        """
        self._first_name_by_prefix.setdefault(prefix, name)
        if len(self._first_name_by_prefix) > 1:
            raise InconsistentPrefixError(
                f"{format_list(self._first_name_by_prefix.values())} start with different directories that the target "
                "does not have, so they may not both be its images.",
                reference=name,
            )

    @cached_property
    def _selected_indices(self) -> set[int]:
        """The pool indices of the items that were selected for a batch or drawn for the audit."""
        return {*read_selected_items(self._db), *read_audit_items(self._db)}

    @cached_property
    def _indices_by_id(self) -> dict[str, int]:
        """A mapping from each target item's id to its pool index."""
        return {item_id: index for index, item_id in enumerate(items.read_target_ids(self._db))}

    @cached_property
    def _ids_by_path(self) -> dict[str, list[str]]:
        """A mapping from each normalised path to the ids of the target items that normalise to it."""
        ids_by_path = defaultdict(list)
        for item_id in self._indices_by_id:
            ids_by_path[normalise_reference(item_id)].append(item_id)
        return ids_by_path

    @cached_property
    def _ids_by_digest(self) -> dict[str, list[str]]:
        """A mapping from each SHA-256 digest to the ids of the target items with that content."""
        ids_by_digest = defaultdict(list)
        for item_id, digest in items.read_ids_and_digests(self._db, self._indices_by_id.values()):
            ids_by_digest[digest].append(item_id)
        return ids_by_digest

    @cached_property
    def _file_index(self) -> FileIndex:
        """A search index that finds target ids by variants of their file names, such as one without a suffix."""
        return FileIndex(self._indices_by_id)
