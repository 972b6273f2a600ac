"""Locate the benchmarks of the SDM paper in the user's copy, in any of their published layouts."""

import re
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from acclimate.datasets.dataset import StrPath
from acclimate.errors import InvalidArgumentError
from acclimate.errors.datasets import InputNotFoundError
from acclimate.errors.simulation import DomainNotFoundError


@dataclass(frozen=True)
class DomainPair:
    """The locations of a source and a target.

    Attributes:
        name: The value of the "task" column in the results.
        source: The labelled source data.
        target: The target data, whose labels the oracle holds.
    """

    name: str
    source: StrPath
    target: StrPath


@dataclass(frozen=True)
class Preset:
    """The domains and tasks of a benchmark.

    Attributes:
        aliases_by_domain: For each domain, the other names that its directory or list file may have.
        tasks: The (source, target) pairs of domains. If it is empty, every ordered pair is a task.
    """

    aliases_by_domain: dict[str, tuple[str, ...]]
    tasks: tuple[tuple[str, str], ...] = ()


# All names are in the form that `_normalise_name` returns.
PRESETS = {
    "office31": Preset({"amazon": (), "dslr": (), "webcam": ()}),
    "officehome": Preset({"art": ("ar",), "clipart": ("cl",), "product": ("pr",), "realworld": ("real", "rw")}),
    "visda2017": Preset({"synthetic": ("train",), "real": ("validation", "val")}, (("synthetic", "real"),)),
}


def list_preset_pairs(preset_name: str, data_directory: Path) -> list[DomainPair]:
    """Return the (source, target) domain pairs of a benchmark such as Office-31, with their paths in `data_directory`.

    Args:
        preset_name: The benchmark. Case and punctuation are ignored.
        data_directory: The user's copy of its data.

    Raises:
        InvalidArgumentError: If there is no such preset.
        InputNotFoundError: If `data_directory` is not a directory.
        DomainNotFoundError: If it lacks a domain.
    """
    preset = PRESETS.get(_normalise_name(preset_name))
    if preset is None:
        raise InvalidArgumentError(
            f"Unknown preset {preset_name!r}. Choose from office-31, office-home and visda-2017.",
            parameter="preset",
            value=preset_name,
        )
    if not data_directory.is_dir():
        raise InputNotFoundError(f"{data_directory} is not a directory.", path=data_directory)
    paths = {
        domain: _find_domain(data_directory, domain, aliases) for domain, aliases in preset.aliases_by_domain.items()
    }
    tasks = preset.tasks or permutations(paths, 2)
    return [DomainPair(f"{source} -> {target}", paths[source], paths[target]) for source, target in tasks]


def _normalise_name(name: str) -> str:
    """Return the letters and digits of `name`, in lower case."""
    return re.sub(r"[\W_]", "", name).lower()


def _find_domain(data_directory: Path, domain: str, aliases: tuple[str, ...]) -> Path:
    """Return the path of a benchmark's domain in `data_directory`, under the name `domain` or one of its `aliases`.

    A text file that lists the domain's images is preferred to its directory, because the list defines the benchmark.

    Raises:
        DomainNotFoundError: If there is neither.
    """
    names = (domain, *aliases)
    for list_file in sorted([*data_directory.glob("*.txt"), *data_directory.glob("image_list/*.txt")]):
        if _normalise_name(list_file.stem).removesuffix("list") in names:
            return list_file
    for directory in sorted(data_directory.iterdir()):
        if directory.is_dir() and _normalise_name(directory.name) in names:
            list_file = directory / "image_list.txt"
            return list_file if list_file.exists() else directory
    raise DomainNotFoundError(
        f"{data_directory} has no subdirectory or list file named {' or '.join(names)}.",
        path=data_directory,
        domain=domain,
    )
