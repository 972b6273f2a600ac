"""Run a command that is expected to fail."""

from unittest.mock import patch

import pytest

from acclimate import AcclimateError
from acclimate.cli import main


def get_cli_error(*arguments):
    """Run the command in the working directory, check that it exits with one line, and return the error behind it."""
    with patch("sys.argv", ["acclimate", *map(str, arguments)]), pytest.raises(SystemExit) as raised:
        main()
    error = raised.value.__cause__
    assert isinstance(error, AcclimateError), raised.value.code
    assert error.message in raised.value.code
    assert "\n" not in raised.value.code
    return error
