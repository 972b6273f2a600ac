import pickle
from dataclasses import fields
from pathlib import Path

from acclimate import DataPath
from acclimate.errors import AcclimateError, LimitExceededError, Remedy


def test_error_keeps_type_and_fields_between_processes():
    error = LimitExceededError(
        "Too large.", path=Path("a.zip"), limit=3, remedy=Remedy("retry", "add", {"target": ...})
    )
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is LimitExceededError
    assert vars(restored) == vars(error)
    assert isinstance(restored, ValueError)


def test_remedy_wraps_each_reading_option_in_data_path():
    for option in fields(DataPath)[1:]:
        remedy = Remedy("continue", arguments={option.name: 1})
        assert remedy.format_arguments() == f"DataPath(<data>, {option.name}=1)"


def test_str_appends_remedy_in_python_syntax():
    call = Remedy("draw an audit", "audit", {"n": 100})
    argument = Remedy("choose one", arguments={"learner": ...})
    assert str(AcclimateError("No audit.", remedy=call)) == "No audit. To draw an audit, call audit(n=100)."
    assert str(AcclimateError("Two columns.", remedy=argument)) == "Two columns. To choose one, pass learner=<value>."
