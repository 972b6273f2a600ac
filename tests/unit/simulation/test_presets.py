import pytest

from acclimate.errors import InvalidArgumentError
from acclimate.errors.simulation import DomainNotFoundError
from acclimate.simulation.presets import list_preset_pairs


def test_list_preset_pairs_rejects_an_unknown_preset(tmp_path):
    with pytest.raises(InvalidArgumentError) as raised:
        list_preset_pairs("office-32", tmp_path)
    assert raised.value.parameter == "preset"


def test_list_preset_pairs_names_the_missing_domain(tmp_path):
    (tmp_path / "train").mkdir()
    with pytest.raises(DomainNotFoundError) as raised:
        list_preset_pairs("VisDA 2017", tmp_path)
    assert raised.value.domain == "real"


def test_list_preset_pairs_prefers_a_list_file_to_a_directory(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "validation").mkdir()
    (tmp_path / "train_list.txt").touch()
    (pair,) = list_preset_pairs("visda-2017", tmp_path)
    assert pair.source == tmp_path / "train_list.txt"
    assert pair.target == tmp_path / "validation"
