import logging

from acclimate.errors import AcclimateError, Remedy
from acclimate.reporting.logs import log_to_stderr
from acclimate.reporting.remedies import CommandSyntax

logger = logging.getLogger("acclimate.example")


def test_log_to_stderr_writes_info_and_above_in_command_syntax(capsys):
    remedy = Remedy("read them", None, {"bit_depth": 12})
    with log_to_stderr(CommandSyntax("p")):
        logger.debug("Hidden.")
        logger.info("100% done.")
        logger.warning("%d files are dark. %s", 3, remedy)
        logger.warning("%s", AcclimateError("Too dark.", remedy=remedy))
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.splitlines() == [
        "100% done.",
        "3 files are dark. To read them, use --bit-depth 12.",
        "Too dark. To read them, use --bit-depth 12.",
    ]


def test_log_to_stderr_restores_the_logger():
    root_logger = logging.getLogger("acclimate")
    expected = (root_logger.level, list(root_logger.handlers))
    with log_to_stderr(CommandSyntax()):
        assert logger.isEnabledFor(logging.INFO)
    assert (root_logger.level, root_logger.handlers) == expected
