from pathlib import Path

from acclimate.errors import AcclimateError, Remedy
from acclimate.labelling.messages import format_page_error

PROJECT_DIRECTORY = Path("site-b")


def test_format_page_error_names_a_command_only_if_the_page_has_no_control_for_it():
    audit_error = AcclimateError("No estimate.", remedy=Remedy("measure it", "audit", {"n": 100}))
    assert format_page_error(audit_error, PROJECT_DIRECTORY) == "No estimate."
    revert_error = AcclimateError("Bad backbone.", remedy=Remedy("go back", "revert"))
    assert "acclimate revert site-b" in format_page_error(revert_error, PROJECT_DIRECTORY)


def test_format_page_error_names_the_type_of_an_error_without_a_message():
    assert format_page_error(MemoryError(), PROJECT_DIRECTORY) == "MemoryError"
