"""Errors of the readers of data sets, tables and class lists. Each has the `path` of its input."""

from collections.abc import Mapping, Sequence

from acclimate.errors import InputError


class InputNotFoundError(InputError):
    """The path does not exist, or cannot be opened."""


class UnsupportedFormatError(InputError):
    """No reader supports the type of the file or object."""


class MalformedFileError(InputError):
    """The file cannot be parsed in its format.

    Attributes:
        line_number: The 1-based number of the offending line, if it is known.
    """

    line_number: int | None = None


class TextEncodingError(MalformedFileError):
    """The content of the file, or a file name, is not valid UTF-8."""


class InvalidValueError(InputError):
    """A cell or an array has an invalid value, type or shape.

    Attributes:
        column_name: The name of the column or array, if it is known.
        row: The row as the message numbers it: a 1-based line of a file, or a 0-based index into an array.
    """

    column_name: str | None = None
    row: int | None = None


class MissingColumnError(InputError):
    """A required column, array or header row is missing.

    Attributes:
        column_name: The name that was expected.
    """

    column_name: str


class AmbiguousColumnError(InputError):
    """Several columns match, where exactly one is required.

    Attributes:
        column_names: The matching columns.
    """

    column_names: Sequence[str]


class AmbiguousSheetError(InputError):
    """Several sheets of a workbook contain a matching table."""


class DuplicateIdError(InputError):
    """Two different items have the same id.

    Attributes:
        item_id: The repeated id.
    """

    item_id: str


class ConflictingLabelsError(InputError):
    """One item is listed with two different classes.

    Attributes:
        item_id: The id of the item.
    """

    item_id: str


class EmptyDatasetError(InputError):
    """The data set contains no usable item."""


class ImagesNotFoundError(EmptyDatasetError):
    """None of the images that a table or list names exists."""


class NoReadableImagesError(EmptyDatasetError):
    """The data set contains images, but none of them can be read.

    Attributes:
        reasons: The reason why each image is unreadable, by item id.
    """

    reasons: Mapping[str, str]


class NoClassesError(InputError):
    """The items can be read but their classes cannot, so the data set can still serve as a target."""


class AmbiguousClassesError(NoClassesError):
    """The directories or label files allow more than one assignment of classes."""


class MissingLabelColumnError(NoClassesError):
    """No column of a table can be identified as the label column.

    Attributes:
        column_names: All columns of the table.
    """

    column_names: Sequence[str]


class MultiLabelError(NoClassesError):
    """An item has more than one class."""


class UnsupportedTaskError(NoClassesError):
    """The annotations are for detection or segmentation, not for classification."""


class TooFewClassesError(InputError):
    """There are fewer than the two classes that a classifier requires.

    Attributes:
        class_count: The number of classes.
    """

    class_count: int


class ImagesRequiredError(InputError):
    """The operation requires images, but the data set contains only embeddings."""


class EmbeddingsRequiredError(InputError):
    """The data set contains images, but the model has no encoder with which to embed them."""


class EmbeddingMismatchError(InputError):
    """Two sets of embeddings differ in their encoder or their dimension.

    Attributes:
        expected: The encoder specification or the dimension of the reference embeddings.
        actual: The same property of the data set's embeddings. None means an unknown encoder.
    """

    expected: object
    actual: object


class ValueRangeError(InputError):
    """The values of 16-bit images do not fit the model's intensity window.

    Attributes:
        low: The lower end of the images' value range.
        high: The upper end of the images' value range.
    """

    low: int
    high: int


class ClassListError(InputError):
    """A class list has an invalid structure, or an empty or repeated name."""


class MissingClassListError(ClassListError):
    """A model does not name its classes, and no class list was passed."""


class ClassIndexError(ClassListError):
    """The indices of a class list are ambiguous, or have gaps or duplicates."""


class ClassCountMismatchError(ClassListError):
    """The length of a class list differs from the number of the model's outputs.

    Attributes:
        class_count: The number of names in the class list.
        output_count: The number of outputs of the model.
    """

    class_count: int
    output_count: int
