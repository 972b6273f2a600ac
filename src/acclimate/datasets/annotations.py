"""The annotation record that the readers of label files produce, and the labels that are not classes."""

from dataclasses import dataclass
from typing import Literal

AnnotationKind = Literal["label", "none", "skip"]

# The text of the two annotations that are not classes. It is accepted wherever a class name is.
NONE_OF_THESE = "(none of these)"
SKIPPED = "(skip)"
SPECIAL_LABELS: dict[str, AnnotationKind] = {NONE_OF_THESE: "none", SKIPPED: "skip"}


@dataclass(frozen=True)
class ImportedAnnotation:
    """An annotation as it appears in a file, before it is matched to an item and a class.

    Attributes:
        reference: The id of the item or, with `is_file_name`, the name that another tool gave its image.
        label: A class name or one of `SPECIAL_LABELS`. Empty if the file lists the item without an annotation.
        location: The file and the position of the annotation in it, for error messages.
        author: The author that the file names, if any.
        is_file_name: Whether `reference` is a file name instead of an item id.
        digest: The SHA-256 of the image, if the input contains the image.
        directories: The names of the image's ancestor directories, one of which is its class.
        tag: The tag with which the item was exported in a batch.
        timestamp: The time that the file records beside the author, as a project's own labels file does.
        unsupported_content: A description of what the file has instead of a label, such as a box or a draft.
        is_correction: Whether the author has seen the annotation that was active, and so may replace it.
        in_audit: Whether the item was drawn for an audit, which excludes it from training.
    """

    reference: str
    label: str
    location: str = ""
    author: str = ""
    is_file_name: bool = False
    digest: str | None = None
    directories: tuple[str, ...] = ()
    tag: str = ""
    timestamp: str = ""
    unsupported_content: str = ""
    is_correction: bool = False
    in_audit: bool = False
