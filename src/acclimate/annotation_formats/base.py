"""The types that all batch writers and annotation readers share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from acclimate.errors import InvalidArgumentError, Remedy
from acclimate.images.types import ImageFile
from acclimate.utils.outputs import OutputFile

MAX_IMAGE_SIDE = 4096  # Pixels.
MAX_FILE_NAME_LENGTH = 64  # CVAT's limit.
CSV_FORMAT_REMEDY = Remedy("write the batch without images", arguments={"format": "csv"})

_DIGEST_PREFIX_LENGTH = 10
_TAG_PATTERN = re.compile(rf"acc(\d{{1,12}})x([0-9a-f]{{{_DIGEST_PREFIX_LENGTH}}})")


@dataclass(frozen=True)
class BatchItem:
    """One item that was selected for labelling, with the data that is needed to write it for a labelling tool.

    Attributes:
        item_id: The id that the user knows.
        file: The image, or None in a project of embeddings.
        item_index: The item's index in the pool.
        digest: The SHA-256 of the image file or of the embedding, in hexadecimal.
        suggested_class: The model's most probable class, or None if none may be shown.
        confidence: The probability of `suggested_class`.
    """

    item_id: str
    file: ImageFile | None
    item_index: int
    digest: str
    suggested_class: str | None = None
    confidence: float = 0.0

    @property
    def tag(self) -> str:
        """A token of pool index and digest, such as "acc12x0123456789", that identifies the item after a rename."""
        return f"acc{self.item_index}x{self.digest[:_DIGEST_PREFIX_LENGTH]}"

    @property
    def file_name(self) -> str:
        """The image's name in a labelling tool, "TAG-STEM.jpg". The `tag` identifies it if the tool renames uploads."""
        max_stem_length = MAX_FILE_NAME_LENGTH - len(self.tag) - len("-.jpg")
        stem = re.sub(r"[^0-9A-Za-z_]+", "-", PurePosixPath(self.item_id).stem)
        return f"{self.tag}-{stem[:max_stem_length]}.jpg"

    def encode_jpeg(self) -> bytes:
        """Return the image as JPEG bytes, as the model sees it (upright, 8-bit, opaque), for a labelling tool.

        Raises:
            InvalidArgumentError: The item has no image.
        """
        from acclimate.images.preview import encode_preview

        if self.file is None:
            raise InvalidArgumentError(
                f"This batch format requires images, but {self.item_id!r} has only an embedding.",
                parameter="format",
                remedy=CSV_FORMAT_REMEDY,
            )
        return encode_preview(self.file, self.digest, MAX_IMAGE_SIDE)


class ItemTag(NamedTuple):
    """The parts of a token such as "acc12x0123456789", which identifies an item in a batch that was written to a file.

    Attributes:
        item_index: The item's index in the pool of the project that wrote the batch.
        digest_prefix: The start of the item's digest.
    """

    item_index: int
    digest_prefix: str


def parse_tag(text: str) -> ItemTag | None:
    """Parse the first item token such as "acc12x0123456789" in `text` (a cell or a file name), or return None."""
    match = _TAG_PATTERN.search(text)
    return ItemTag(int(match[1]), match[2]) if match else None


@dataclass(frozen=True)
class BatchFormat:
    """How to write a batch for one labelling tool.

    Attributes:
        write_batch: Receives the items, the class names and the output file. Returns the instructions that the user
            follows in the tool.
        required_suffix: The suffix that the output file must have, if any.
        list_side_files: Returns the paths that are written next to an output file, as far as they are known before
            the items are selected.
        requires_images: Whether the batch contains copies of the images.
    """

    write_batch: Callable[[Sequence[BatchItem], Sequence[str], OutputFile], list[str]]
    required_suffix: str | None = None
    list_side_files: Callable[[Path], list[Path]] = lambda output_path: []
    requires_images: bool = False


@dataclass(frozen=True)
class ReadOptions:
    """What a reader of annotations needs to know apart from its file.

    Attributes:
        is_class: Returns whether a name is one of the project's classes or a special label.
        has_images: Whether the project has image files.
        path_column: The column that identifies the items, if the user named one.
        label_column: The column or Label Studio control that has the classes, if the user named one.
    """

    is_class: Callable[[str], bool]
    has_images: bool
    path_column: str | None = None
    label_column: str | None = None
