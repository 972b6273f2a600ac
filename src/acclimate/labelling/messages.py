"""Advice and errors, in the form in which the page displays them."""

from dataclasses import dataclass
from pathlib import Path

from acclimate.errors import AcclimateError
from acclimate.reporting.advice import Advice
from acclimate.reporting.remedies import PageSyntax, format_error


@dataclass(frozen=True)
class NextStep:
    """An `Advice` with its headline as a field, so that it is serialised.

    Attributes:
        action: The recommended action, which selects the highlighted button.
        headline: The action as a title.
        reason: Why it is recommended.
    """

    action: str
    headline: str
    reason: str

    @classmethod
    def from_advice(cls, advice: Advice) -> NextStep:
        """Return a serialisable copy of `advice`, with its `headline` property stored as a field."""
        return cls(advice.action, advice.headline, advice.reason)


def format_page_error(error: Exception, project_directory: Path) -> str:
    """Return the message of `error` for the labelling page, or the name of its type if the message is empty.

    If an `AcclimateError` suggests a step that the page has no control for, its terminal command is appended.
    """
    if isinstance(error, AcclimateError):
        return format_error(error, PageSyntax(project_directory))
    return str(error) or type(error).__name__
