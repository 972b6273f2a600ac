"""The user's requirement for the model."""

from dataclasses import dataclass

from acclimate.errors import InvalidArgumentError, Remedy
from acclimate.storage.classes import ClassList
from acclimate.storage.config import read_setting, write_setting
from acclimate.storage.database import Connection

DEFAULT_RECALL = 0.9


@dataclass(frozen=True)
class Goal:
    """Either a minimum recall for one class, or a minimum accuracy.

    Attributes:
        catch: Name of the positive class, or None for an accuracy goal.
        recall: The required recall of that class, in (0, 1).
        accuracy: The required accuracy, in (0, 1).
    """

    catch: str | None = None
    recall: float | None = None
    accuracy: float | None = None

    @property
    def required_value(self) -> float:
        """The required recall or accuracy, whichever is set."""
        return self.recall or self.accuracy or 0


def read_goal(db: Connection) -> Goal | None:
    """Return the project's goal, or None. Its class is stored by id, so it follows a rename or a merge."""
    stored = read_setting(db, "goal")
    if not stored:
        return None
    positive_class = None
    if stored["catch"]:
        classes = ClassList(db)
        positive_class = classes.names[classes.current_ids[stored["catch"]]]
    return Goal(positive_class, stored.get("recall"), stored.get("accuracy"))


def write_goal(db: Connection, catch: str | None, recall: float | None, accuracy: float | None) -> None:
    """Store the project's goal, or clear it if all three values are None.

    Args:
        db: A write transaction.
        catch: Name of the positive class.
        recall: The required recall of that class. The default is `DEFAULT_RECALL`.
        accuracy: The required accuracy. It excludes `catch`.

    Raises:
        InvalidArgumentError: The values conflict, or one is outside (0, 1).
        UnknownClassError: `catch` is not a class of the project.
    """
    _check_goal(catch, recall, accuracy)
    stored: dict[str, object] | None = None
    if catch is not None:
        stored = {"catch": ClassList(db).require_id(str(catch)), "recall": float(recall or DEFAULT_RECALL)}
    elif accuracy is not None:
        stored = {"catch": None, "accuracy": float(accuracy)}
    write_setting(db, "goal", stored)


def _check_goal(catch: str | None, recall: float | None, accuracy: float | None) -> None:
    """Raise `InvalidArgumentError` if the goal's values conflict, or if `recall` or `accuracy` is outside (0, 1).

    `catch` is the name of the positive class. `recall` requires it, and `accuracy` excludes it.
    """
    if catch is not None and accuracy is not None:
        raise InvalidArgumentError(
            "A goal has either a class to catch or an accuracy, not both.", parameter="accuracy", value=accuracy
        )
    if recall is not None and catch is None:
        raise InvalidArgumentError(
            "A recall goal requires a positive class.",
            parameter="recall",
            value=recall,
            remedy=Remedy("name the class", None, {"catch": ...}),
        )
    for parameter, value in (("recall", recall), ("accuracy", accuracy)):
        if value is not None and not 0 < value < 1:
            message = f"The {parameter} must be above 0 and below 1, such as 0.9 for 90%, not {value:g}."
            if value == 1:
                message += " No finite sample can show that a model makes no errors."
            raise InvalidArgumentError(message, parameter=parameter, value=value)
