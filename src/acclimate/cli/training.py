"""The commands that train the model and change its backbone."""

import acclimate
from acclimate.cli.options import LearnerName, ProjectDirectory, TuningMinutes
from acclimate.reporting.remedies import CommandSyntax
from acclimate.reporting.training import format_backbone_change, format_training


def train_model(
    project_directory: ProjectDirectory, learner: LearnerName = None, minutes: TuningMinutes = None
) -> None:
    """Train the model on the source, the labels and the pool.

    A --learner becomes the project's choice. The exception is finetune, which fine-tunes the backbone once and then
    sets the learner to default.
    """
    from acclimate.reporting.advice import format_advice

    project = acclimate.Project.open(project_directory)
    print(format_training(project.train(learner, minutes)))
    if project.counts().audited:
        return  # With an audit, advice would have to wait for a cross-validation.
    advice = project.status().advice
    if advice.action == "fine-tune":
        print(format_advice(advice, CommandSyntax(project_directory)))


def switch_backbone(project_directory: ProjectDirectory) -> None:
    """Replace the project's backbone with the default one.

    The images are embedded again and the model is retrained. Labels are kept, and revert undoes it.
    """
    project = acclimate.Project.open(project_directory)
    training = project.switch()
    print(format_backbone_change(project.counts()))
    print(format_training(training))


def revert_backbone(project_directory: ProjectDirectory) -> None:
    """Go back to the backbone before the last fine-tuning or switch.

    The model is retrained, and labels are kept.
    """
    project = acclimate.Project.open(project_directory)
    training = project.revert()
    print(format_backbone_change(project.counts()))
    print(format_training(training))
