"""Errors of importing annotations: content that is not a label, and references that identify no single item."""

from collections.abc import Sequence

from acclimate.errors import AcclimateError, InputError


class UnsupportedAnnotationsError(InputError):
    """The file assigns no class to any item, and has only content that is not imported, such as boxes or drafts.

    Attributes:
        content: A description of the most frequent such content.
    """

    content: str


class UnreviewedPredictionError(InputError):
    """A row of a predictions table is still marked as the model's output.

    Attributes:
        line_number: The 1-based number of the first such line.
    """

    line_number: int


class MultipleClassDirectoriesError(AcclimateError):
    """The parent directories of an image name more than one class.

    Attributes:
        class_names: The classes, outermost first.
    """

    class_names: Sequence[str]


class ItemMatchError(AcclimateError):
    """An annotation cannot be assigned to exactly one item.

    Attributes:
        reference: The id or file name in the annotation.
    """

    reference: str


class AmbiguousReferenceError(ItemMatchError):
    """The file name matches several items.

    Attributes:
        item_ids: The ids of those items.
    """

    item_ids: Sequence[str]


class TagMismatchError(ItemMatchError):
    """A row's id and its batch tag (an item token such as "acc12x0123456789") identify different items.

    Attributes:
        tagged_id: The id of the item that the tag identifies.
    """

    tagged_id: str


class ReassignedIdError(ItemMatchError):
    """An imported id is ambiguous, because renames gave it to another image after its batch was written."""


class ImageNotInTargetError(ItemMatchError):
    """The content of the annotated image differs from the target's image of that name, or from all its images."""


class InconsistentPrefixError(ItemMatchError):
    """The file names of one import have different leading directories, none of which the target has."""
