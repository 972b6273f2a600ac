"""Errors of simulations."""

from acclimate.errors import InputError


class DomainNotFoundError(InputError):
    """The data directory of a preset has neither a list file nor a subdirectory for one of its domains.

    Attributes:
        domain: The name of the missing domain.
    """

    domain: str


class NoSharedClassesError(InputError):
    """The target at `path` has no class in common with the source."""


class HoldoutSplitError(InputError):
    """The target has too few distinct items or groups to be split into a pool and a held-out set.

    Attributes:
        holdout: The requested held-out fraction.
    """

    holdout: float
