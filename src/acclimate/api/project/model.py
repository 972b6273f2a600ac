"""The methods of `Project` that train, apply, measure and export the model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.api.project.base import ProjectBase
from acclimate.datasets.dataset import Data, StrPath
from acclimate.errors import InvalidArgumentError, Remedy
from acclimate.finetune.settings import TuningSettings, resolve_tuning_settings
from acclimate.inference.model import Prediction
from acclimate.learners import FINETUNE, LEARNERS, check_minutes
from acclimate.prediction.drift import Drift
from acclimate.prediction.evaluation import Evaluation, Mistake
from acclimate.project.evaluation.estimates import DEFAULT_ERROR_RATE, Estimate, check_error_rate
from acclimate.project.evaluation.pool_predictions import predict_pool
from acclimate.project.evaluation.project_model import build_classifier
from acclimate.project.evaluation.sample import EvaluationSample
from acclimate.project.pool import disk
from acclimate.project.training.models import train_and_store_model
from acclimate.project.training.state import load_state
from acclimate.reporting.estimate import PrintableEstimate
from acclimate.reporting.training import describe_tuning
from acclimate.storage.config import update_config
from acclimate.storage.models import TrainingRecord
from acclimate.utils.files import check_directory_empty

if TYPE_CHECKING:
    from acclimate.project.output.csv_tables import PredictionsFile

DEFAULT_SMALL_EXPORT_MINUTES = 2


class ModelMethods(ProjectBase):
    """The methods of `Project` that train, apply, measure and export the model.

    A method that uses the model retrains it first if it is out of date.
    """

    def train(
        self, learner: str | None = None, minutes: float | None = None, *, tuning: TuningSettings | None = None
    ) -> TrainingRecord:
        """Train a new model on the source, the current labels and the unlabelled pool.

        Args:
            learner: The name of a learner, which becomes the project's choice. "finetune" fine-tunes the backbone
                once, and then sets the learner to "default". None keeps the current learner.
            minutes: The approximate time budget of "finetune". The default is 3.
            tuning: The settings of "finetune".

        Returns:
            The `learner`, the number of `labels`, the fraction of the pool's predictions that `changed`, whether the
            backbone `fits_badly`, the `expected_gain` of another 100 labels, and in `tuning` a fine-tuning's result
            in words.

        Raises:
            UnknownMethodError: If no learner has that name.
            InvalidArgumentError: If `minutes` or `tuning` is invalid, or is given without "finetune".
            ProjectError: If "finetune" has no images to train on, or another fine-tuning is running.
        """
        if learner is not None:
            LEARNERS.check_name(learner)
        minutes = check_minutes(minutes, learner)
        settings = resolve_tuning_settings(tuning, learner == FINETUNE)
        disk.prepare_to_write(self.database)
        tuning_description = None
        if learner == FINETUNE:
            from acclimate.project.training.tuning import fine_tune_project

            tuning_description = describe_tuning(fine_tune_project(self.database, minutes, settings))
            learner = "default"
        _, training = train_and_store_model(load_state(self.database, learner))
        if learner is not None:
            with self.database.write_transaction() as db:
                update_config(db, learner=learner)
        return replace(training, tuning=tuning_description)

    def switch(self) -> TrainingRecord:
        """Replace the project's backbone with the default one, and retrain. Labels are kept, and `revert` undoes it.

        Returns:
            The record of the retraining, as `train` returns it.

        Raises:
            ProjectError: If the project already has the default backbone, or has no images to embed with it.
        """
        from acclimate.project.training.backbone_changes import switch_to_default_backbone

        disk.prepare_to_write(self.database)
        switch_to_default_backbone(self.database)
        _, training = train_and_store_model(self.snapshot())
        return training

    def revert(self) -> TrainingRecord:
        """Go back to the backbone before the last fine-tuning or switch, and retrain. Labels are kept.

        Returns:
            The record of the retraining, as `train` returns it.

        Raises:
            NothingToRevertError: If the project has no earlier backbone.
        """
        from acclimate.project.training.backbone_changes import revert_backbone

        disk.prepare_to_write(self.database)
        revert_backbone(self.database)
        _, training = train_and_store_model(self.snapshot())
        return training

    def predict(self, data: Data = None, bit_depth: int | None = None) -> list[Prediction]:
        """Predict a class for each item, at the goal's threshold if there is one.

        Args:
            data: Images or embeddings. Unreadable images are left out, with a warning. The default is the pool, where
                an item that has a label keeps it.
            bit_depth: The number of bits that 16-bit files use, such as 12. The default is the project's.

        Returns:
            Rows with `id`, `label`, `confidence` and `labelled_by`, which is "person" or "model".

        Raises:
            InputError: If `data` cannot be read, or holds embeddings that do not match the project's.
            BlankModelError: If the project has no model yet.
        """
        if data is not None:
            return build_classifier(self.snapshot()).predict(data, bit_depth)
        return predict_pool(self.database).predictions

    def write_predictions(
        self, file: StrPath, data: Data = None, bit_depth: int | None = None, *, probabilities: bool = False
    ) -> "PredictionsFile":
        """Predict a class for each item as `predict` does, and write the predictions as a CSV table.

        Args:
            file: The table to write.
            data: Images or embeddings. The default is the pool.
            bit_depth: The number of bits that 16-bit files use.
            probabilities: Whether to add a column `p_CLASS` with each class's probability.

        Returns:
            The `path` and `row_count`, and with a goal's threshold the `positive_class` and its `positive_count`.

        Raises:
            OutputError: If `file` cannot be written, or holds corrections that have not been imported.
            InputError: If `data` cannot be read.
        """
        from acclimate.project.output.csv_tables import write_predictions_file

        return write_predictions_file(self.database, Path(file), data, bit_depth, probabilities)

    def evaluate(self, data: Data, bit_depth: int | None = None) -> Evaluation:
        """Score the model on a labelled test set.

        Args:
            data: Labelled images or embeddings.
            bit_depth: The number of bits that 16-bit files use.

        Returns:
            The accuracy with its confidence interval, the balanced accuracy, each class's recall, the confusion
            matrix, and the number of items that the model was trained on.

        Raises:
            InputError: If `data` cannot be read, has no labels, or has no class in common with the model.
            BlankModelError: If the project has no model yet.
        """
        return build_classifier(self.snapshot()).evaluate(data, bit_depth)

    def mistakes(self, data: Data = None, bit_depth: int | None = None) -> list[Mistake]:
        """List the misclassified items, the most confident first.

        Args:
            data: Labelled images or embeddings. The default is the audit.
            bit_depth: The number of bits that 16-bit files use.

        Returns:
            Rows with `id`, `label`, `prediction` and `confidence`.

        Raises:
            InputError: If `data` cannot be read, or has no labels.
            NoEstimateError: If there is neither `data` nor a valid audit.
        """
        from acclimate.project.output.csv_tables import list_mistakes

        return list_mistakes(self.database, data, bit_depth)

    def write_mistakes(self, file: StrPath, data: Data = None, bit_depth: int | None = None) -> list[Mistake]:
        """Write the misclassified items that `mistakes` lists as a CSV table, and return them.

        Args:
            file: The table to write.
            data: Labelled images or embeddings. The default is the audit.
            bit_depth: The number of bits that 16-bit files use.

        Raises:
            OutputError: If `file` cannot be written.
            NoEstimateError: If there is neither `data` nor a valid audit.
        """
        from acclimate.project.output.csv_tables import write_mistakes_file

        return write_mistakes_file(self.database, Path(file), data, bit_depth)

    def drift(self, data: Data, bit_depth: int | None = None) -> Drift:
        """Test whether new data has a different distribution from the pool. It needs no labels.

        Args:
            data: Images or embeddings, with at least five independent items.
            bit_depth: The number of bits that 16-bit files use.

        Returns:
            Whether it has `drifted`, the `p_value`, the `count` of items, the fraction that are `unfamiliar`, and the
            ids of the `least_familiar`.

        Raises:
            TooFewItemsError: If `data` or the pool is too small for the test.
            InputError: If `data` cannot be read.
        """
        return build_classifier(self.snapshot()).drift(data, bit_depth)

    def estimate(
        self, baseline: StrPath | None = None, error_rate: float = DEFAULT_ERROR_RATE, *, by: str | None = None
    ) -> Estimate:
        """Estimate the model's accuracy on new images from the audit (the test set), with 95% confidence intervals.

        Args:
            baseline: A table of another model's predictions to compare with, with the columns `id` and `label` or
                `prediction`. The default is to compare with the starting model.
            error_rate: The acceptable fraction of wrong predictions, for which a confidence threshold is chosen.
            by: A metadata column of the target, such as "site", to estimate the accuracy for each of its values.

        Returns:
            The estimate. It prints as a readable report.

        Raises:
            NoEstimateError: If there is no valid audit. The subclass gives the cause.
            BaselineFileError: If `baseline` does not cover the audit, or contradicts itself.
            UnknownMetadataColumnError: If the target has no column `by`.
            InvalidArgumentError: If `error_rate` is not between 0 and 1.
        """
        from acclimate.project.evaluation.baseline import estimate_and_compare

        check_error_rate(error_rate)
        disk.spot_check_files(self.database)
        sample = EvaluationSample.load_audited(self.snapshot())
        estimate = estimate_and_compare(sample, Path(baseline) if baseline else None, error_rate, by)
        return PrintableEstimate.from_estimate(estimate)

    def report(self, file: StrPath) -> None:
        """Write a self-contained HTML report on the model and the data. It includes thumbnails of pool images.

        Args:
            file: The file to write.

        Raises:
            OutputError: If `file` cannot be written, or exists and is not an unedited report.
            BlankModelError: If the project has no model yet.
        """
        from acclimate.reporting.html.page import write_report

        write_report(self.database, Path(file))

    def export(self, folder: StrPath, *, small: bool = False, minutes: float | None = None) -> str:
        """Write the model as ONNX and safetensors, with a model card. The export runs without Acclimate.

        Args:
            folder: A directory that is empty or does not exist.
            small: Whether to distil a smaller, faster model from the project's, and export that one.
            minutes: The approximate time budget for tuning the small model. The default is 2.

        Returns:
            The size and latency in words, and for a small model its cost in accuracy.

        Raises:
            OutputError: If `folder` is not empty.
            InvalidArgumentError: If `minutes` is invalid, or is given without `small`.
            BlankModelError: If the project has no model yet.
        """
        from acclimate.api.exports import export_project
        from acclimate.reporting.model_card import format_export_report

        if minutes is not None and not small:
            raise InvalidArgumentError(
                "A time budget in minutes applies only to a small export.",
                remedy=Remedy("export a small model", None, {"small": True}),
                parameter="minutes",
                value=minutes,
            )
        minutes = check_minutes(DEFAULT_SMALL_EXPORT_MINUTES if minutes is None else minutes, FINETUNE)
        check_directory_empty(Path(folder))
        if small:
            disk.sync_files(self.database)
        else:
            disk.spot_check_files(self.database)
        return format_export_report(export_project(self.snapshot(), Path(folder), small, minutes))
