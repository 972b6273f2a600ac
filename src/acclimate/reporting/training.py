"""Describe the result of a training, a fine-tuning and a change of backbone."""

from typing import TYPE_CHECKING

from acclimate.utils.text import format_count, format_list

if TYPE_CHECKING:
    from acclimate.finetune.validation import TuningReport
    from acclimate.numerics.mcnemar import McNemarCounts
    from acclimate.project.evaluation.status import ProjectCounts
    from acclimate.storage.models import TrainingRecord

MAX_LISTED_CLASSES = 20


def format_training(training: TrainingRecord) -> str:
    """Return the message for a training run: any fine-tuning result, the label count, and changes in predictions."""
    lines = [training.tuning] if training.tuning else []
    if training.is_blank:
        lines.append("There is no model yet. A first model requires labels of two classes.")
    else:
        lines.append(f"Trained the model with {format_count(training.labels, 'label')} ({training.learner} learner).")
    if training.changed is not None:
        lines.append(f"Its predictions differ from the previous model's on {training.changed:.1%} of the pool.")
    return "\n".join(lines)


def describe_tuning(report: TuningReport) -> str:
    """Return the validation results of a fine-tuning and whether it was accepted, as one paragraph."""
    sentences = [f"Fine-tuned {report.backbone_name} at {report.input_size}."]
    if report.target_counts.item_count:
        sentences.append(f"Held-out target labels: {_describe_validation(report.target_counts)}.")
        sentences.append("Selected items are the hardest of the pool, so that is not an estimate of accuracy.")
    else:
        sentences.append("No target label was available for validation.")
    if report.source_counts.item_count:
        sentences.append(f"Held-out source images: {_describe_validation(report.source_counts)}.")
    if report.is_accepted:
        sentences.append("It is now the backbone, and can be reverted.")
    else:
        sentences.append("The previous backbone stays. A longer fine-tuning may help.")
    if report.classes_without_images:
        names = format_list(report.classes_without_images, MAX_LISTED_CLASSES)
        sentences.append(f"It has seen no image of {names}. Each of those classes needs a label.")
    return " ".join(sentences)


def format_backbone_change(counts: ProjectCounts) -> str:
    """Return the message that names the project's current backbone, after a switch or a revert has changed it."""
    state = ", as of the previous fine-tuning" if counts.tuned else ""
    return f"The backbone is now {counts.backbone}{state}. Every label is kept."


def _describe_validation(counts: McNemarCounts) -> str:
    """Return a phrase that compares the fine-tuned and the previous model: "18 of 20 correct, against 15 before"."""
    tuned_correct_count = counts.both_correct + counts.wins
    previous_correct_count = counts.both_correct + counts.losses
    return f"{tuned_correct_count} of {counts.item_count} correct, against {previous_correct_count} before"
