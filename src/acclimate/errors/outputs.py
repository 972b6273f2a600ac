"""Errors of writing the files and directories that a user asks for."""

from pathlib import Path

from acclimate.errors import AcclimateError


class OutputError(AcclimateError):
    """An output path cannot be written to.

    Attributes:
        path: The offending path or URL.
    """

    path: str | Path


class OutputExistsError(OutputError):
    """Writing would overwrite content that Acclimate did not write, or labels that have not been imported."""
