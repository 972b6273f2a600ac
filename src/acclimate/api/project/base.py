"""What all methods of `Project` share."""

from pathlib import Path

from acclimate.datasets.dataset import StrPath
from acclimate.project.evaluation.status import ProjectCounts, read_project_counts
from acclimate.project.labels.state import LabelState
from acclimate.project.training.state import ProjectState, load_state
from acclimate.storage.database import Database


class ProjectBase:
    """An open project directory.

    Attributes:
        folder: The absolute path of the project's directory.
        database: The project's database. It is not part of the stable interface.
    """

    def __init__(self, folder: StrPath) -> None:
        self.database = Database(Path(folder))
        self.folder = self.database.directory

    def counts(self) -> ProjectCounts:
        """Return the project's item and label counts, classes, backbone and model state, from its database.

        This is the fast part of `status`: it checks no image file, and has no accuracy estimate and no advice.
        """
        with self.database.read_transaction() as db:
            return read_project_counts(db, self.folder, LabelState(db))

    def snapshot(self) -> ProjectState:
        """Return an immutable snapshot of the project's labels and embeddings. This is not in the stable interface."""
        return load_state(self.database)
