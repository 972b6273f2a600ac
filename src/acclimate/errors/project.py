"""Errors of a project's directory, database, classes and items."""

from pathlib import Path

from acclimate.errors import AcclimateError


class ProjectError(AcclimateError):
    """A project cannot be opened, read or changed.

    Attributes:
        path: The project directory, or the file in it that caused the error.
    """

    path: Path


class NotAProjectError(ProjectError):
    """The directory has no project database."""


class ProjectFormatError(ProjectError):
    """The project has a format version that this release cannot read.

    Attributes:
        version: The project's format version.
    """

    version: int


class ProjectDatabaseError(ProjectError):
    """SQLite reported an error, such as a corrupt file, a full disk or a lock timeout."""


class ReadOnlyError(ProjectError):
    """The operation must write to a project that is read-only."""


class ConcurrentChangeError(ProjectError):
    """Another process changed the project's encoder or embeddings during the operation, which can be retried."""


class DamagedEmbeddingsError(ProjectError):
    """An embedding file is missing, is truncated or does not match the database."""


class IncompleteRepairError(DamagedEmbeddingsError):
    """A repair could not recover the embeddings of some items.

    Attributes:
        missing_ids: The ids of those items.
    """

    missing_ids: list[str]


class BlankModelError(ProjectError):
    """The project has no source data and no labels of two classes, so its model cannot predict."""


class MissingImagesError(AcclimateError):
    """The images of a domain are not in the expected directory.

    Attributes:
        domain: "source" or "target".
        directory: The directory that was searched.
    """

    domain: str
    directory: Path


class UnknownIdError(AcclimateError):
    """No item of the project has the id.

    Attributes:
        item_id: The id that was looked up.
    """

    item_id: str


class UnknownMetadataColumnError(AcclimateError):
    """The project's item metadata has no such column.

    Attributes:
        column_name: The name that was looked up.
    """

    column_name: str


class UnknownSubmissionError(AcclimateError):
    """An undo was requested with a token that belongs to no submission (a set of annotations stored together).

    Attributes:
        undo_token: The token that was looked up.
    """

    undo_token: str


class ClassError(AcclimateError):
    """A look-up in the project's class list, or a change to it, was refused.

    Attributes:
        class_name: The offending name.
    """

    class_name: str


class UnknownClassError(ClassError):
    """The project has no class with the name."""


class InvalidClassNameError(ClassError):
    """The name is reserved, empty or too long, or has unprintable characters."""


class DuplicateClassError(ClassError):
    """Another class already has the name."""


class ClassMergeError(ClassError):
    """The classes cannot be merged, or the class has no merge to undo."""
