"""Show the library's log records to the user of a shell."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from acclimate.errors import AcclimateError, Remedy
from acclimate.reporting.remedies import Syntax, format_error


def format_log_record(record: logging.LogRecord, syntax: Syntax) -> str:
    """Return the message of `record`, with the suggested next steps in its arguments formatted by `syntax`."""

    def format_argument(argument: object) -> object:
        """Return a `Remedy` or an `AcclimateError` as text formatted by `syntax`, and any other argument unchanged."""
        if isinstance(argument, Remedy):
            return syntax.format_remedy(argument)
        if isinstance(argument, AcclimateError):
            return format_error(argument, syntax)
        return argument

    if not (record.args and isinstance(record.args, tuple)):
        return record.getMessage()
    return (str(record.msg) % tuple(map(format_argument, record.args))).rstrip()


class _StderrHandler(logging.Handler):
    """A log handler that prints to the current `sys.stderr`, which a progress bar redirects while it is shown."""

    def __init__(self, syntax: Syntax) -> None:
        super().__init__()
        self._syntax = syntax

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` to standard error, with any suggested next steps in this handler's syntax."""
        try:
            print(format_log_record(record, self._syntax), file=sys.stderr, flush=True)
        except Exception:  # As in the standard handlers, a failure to log does not stop the program.
            self.handleError(record)


@contextmanager
def log_to_stderr(syntax: Syntax) -> Iterator[None]:
    """Write the library's log records of level INFO and above to standard error, for the duration of the block.

    `syntax` formats any suggested next steps in the records.
    """
    logger = logging.getLogger("acclimate")
    handler = _StderrHandler(syntax)
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        logger.removeHandler(handler)
