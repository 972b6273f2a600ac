"""The settings of an experiment: the methods, the labelling budget and the training schedule.

A run's hash includes the names and the order of the fields of these classes. Changing them invalidates finished runs.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from typing import Any

from acclimate.errors import InvalidArgumentError
from acclimate.finetune.settings import TuningSettings
from acclimate.learners import LEARNERS
from acclimate.strategies import STRATEGIES

MIN_TRAINING_BATCH_SIZE = 4
# The learner that each strategy was published with. Every other strategy uses "linear".
_LEARNERS_BY_STRATEGY = {
    "default": "default",
    "sdm": "margin",
    "sdm-g": "margin",
    "sdm-a": "dynamic-margin",
    "sdm-ag": "dynamic-margin",
    "aada": "adversarial",
}


@dataclass(frozen=True)
class Method:
    """An active learning method to compare in a simulation: a query strategy and a learner (training method).

    Attributes:
        strategy: The name of its strategy.
        learner: The name of its learner.
    """

    strategy: str
    learner: str

    @property
    def name(self) -> str:
        """The strategy's name, followed by "+" and the learner's if that is not the strategy's default learner."""
        if self.learner == _get_default_learner(self.strategy):
            return self.strategy
        return f"{self.strategy}+{self.learner}"


def _get_default_learner(strategy: str) -> str:
    """Return the name of the learner (training method) that `strategy` was published with, or else "linear"."""
    return _LEARNERS_BY_STRATEGY.get(strategy, "linear")


def parse_methods(names: Sequence[str], shared_learner: str | None) -> list[Method]:
    """Parse `names` such as "sdm-ag" or "random+linear" into distinct (strategy, learner) methods, in order.

    Args:
        names: Each is a strategy or "all", optionally followed by "+" and a learner.
        shared_learner: The learner for the names that specify none. None selects each strategy's default learner.

    Raises:
        UnknownMethodError: If a strategy or a learner does not exist.
    """
    methods = []
    for name in names:
        strategy_name, _, explicit_learner = name.partition("+")
        strategies = STRATEGIES.list_names() if strategy_name == "all" else [strategy_name]
        for strategy in strategies:
            learner = explicit_learner or shared_learner or _get_default_learner(strategy)
            methods.append(Method(STRATEGIES.check_name(strategy), LEARNERS.check_name(learner)))
    return list(dict.fromkeys(methods))


@dataclass(frozen=True)
class EpochSchedule:
    """The schedule of end-to-end training. The defaults are those of the SDM paper.

    Attributes:
        epochs: The number of epochs in all rounds together.
        batch_size: The number of images in a gradient step, for each process.
    """

    epochs: int = 40
    batch_size: int = 32

    def compute_last_epochs(self, round_count: int) -> list[int]:
        """Return the epoch at which each of rounds 0 to `round_count` ends.

        The selections are spread over the second quarter of the epochs. The paper has 10, 12, 14, 16, 18 and 40.

        Raises:
            InvalidArgumentError: If there are too few epochs to give each round one.
        """
        last_epochs = []
        last_epoch = 0
        for round_index in range(round_count):
            last_epoch = max(last_epoch + 1, self.epochs * (round_count + round_index) // (4 * round_count))
            last_epochs.append(last_epoch)
        if last_epoch >= self.epochs:
            raise InvalidArgumentError(
                f"{self.epochs} epochs are too few for {round_count} rounds, since each round needs at least one.",
                parameter="epochs",
                value=self.epochs,
            )
        return [*last_epochs, self.epochs]


@dataclass(frozen=True)
class Protocol:
    """The settings that all runs of a simulation share.

    Attributes:
        budget: The number of labels in all rounds together: a count, or a percentage of the pool such as "5%".
        rounds: The number of batches.
        holdout: The fraction of the target that is only scored, in [0, 1).
        end_to_end: The schedule, if the whole network is trained.
        minutes: The time for fine-tuning in all rounds together, if a method fine-tunes.
        tuning: The settings of fine-tuning.

    Raises:
        InvalidArgumentError: If a value is invalid.
    """

    budget: str = "5%"
    rounds: int = 5
    holdout: float = 0.3
    end_to_end: EpochSchedule | None = None
    minutes: float | None = None
    tuning: TuningSettings = field(default_factory=TuningSettings)

    def __post_init__(self) -> None:
        """Raise `InvalidArgumentError` if `rounds`, `holdout`, `budget` or the `end_to_end` schedule is invalid."""
        if self.rounds < 1:
            message = f"The number of rounds must be at least 1, not {self.rounds}."
            raise InvalidArgumentError(message, parameter="rounds", value=self.rounds)
        if not 0 <= self.holdout < 1:
            message = f"The holdout fraction must be at least 0 and less than 1, not {self.holdout}."
            raise InvalidArgumentError(message, parameter="holdout", value=self.holdout)
        if not self._is_budget_valid():
            message = (
                "The budget must be a percentage such as 5%, or a count of at least one label for each round, "
                f"not {self.budget!r}."
            )
            raise InvalidArgumentError(message, parameter="budget", value=self.budget)
        if self.end_to_end:
            self.end_to_end.compute_last_epochs(self.rounds)  # Raises if there are too few epochs.
            batch_size = self.end_to_end.batch_size
            if batch_size < MIN_TRAINING_BATCH_SIZE:
                message = f"The training batch size must be at least {MIN_TRAINING_BATCH_SIZE}, not {batch_size}."
                raise InvalidArgumentError(message, parameter="batch_size", value=batch_size)

    def _is_budget_valid(self) -> bool:
        """Return whether `budget` is a percentage in (0%, 100%], or a count of at least one label for each round."""
        if re.fullmatch(r"\d*\.?\d+%", self.budget):
            return 0 < Fraction(self.budget.removesuffix("%")) <= 100
        return self.budget.isdecimal() and int(self.budget) >= self.rounds

    def compute_batch_sizes(self, pool_size: int) -> list[int]:
        """Return the size of each round's batch, for a pool of `pool_size` items.

        A percentage is rounded up in each round, as in the SDM paper. A count is met exactly.
        """
        if self.budget.endswith("%"):
            label_count = Fraction(self.budget.removesuffix("%")) / 100 * pool_size
            return [math.ceil(label_count / self.rounds)] * self.rounds
        base_size, remainder = divmod(int(self.budget), self.rounds)
        return [base_size + 1] * remainder + [base_size] * (self.rounds - remainder)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as a nested dict by field name, for the hash that identifies a run when it resumes."""
        settings = asdict(self)
        # An unset step budget is omitted, so that runs from before that setting existed keep their hashes.
        if self.tuning.steps is None:
            del settings["tuning"]["steps"]
        return settings
