import math

import pytest

from acclimate.core.registry import Registry
from acclimate.errors.methods import MethodImportError, MethodNameError, UnknownMethodError


@pytest.fixture
def registry():
    return Registry("strategy", "acclimate.strategies", {"random": "uniform:select_at_random"})


def test_resolve_accepts_a_registered_name_an_import_path_and_a_callable(registry):
    registry.register("mine")(math.sqrt)
    assert [registry.resolve(name) for name in ("mine", "math:sqrt", math.sqrt)] == [math.sqrt] * 3


@pytest.mark.parametrize("name", ["random", "", "a:b", "a+b"])
def test_register_rejects_built_in_and_malformed_names(registry, name):
    with pytest.raises(MethodNameError) as raised:
        registry.register(name)
    assert raised.value.value == name


def test_unknown_name_error_lists_the_known_names(registry):
    registry.register("mine")(math.sqrt)
    with pytest.raises(UnknownMethodError) as raised:
        registry.check_name("best")
    assert (raised.value.parameter, raised.value.known_names) == ("strategy", ["random", "mine"])


@pytest.mark.parametrize("name", ["no_such_module:best", "math:best"])
def test_resolve_rejects_an_import_path_that_does_not_exist(registry, name):
    with pytest.raises(MethodImportError) as raised:
        registry.resolve(name)
    assert raised.value.value == name
