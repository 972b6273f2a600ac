"""Describe a model's results on data: predictions, mistakes, evaluation and drift."""

from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.errors import Remedy
from acclimate.reporting.formatting import format_interval
from acclimate.reporting.remedies import Syntax
from acclimate.utils.text import format_count

if TYPE_CHECKING:
    from acclimate.prediction.drift import Drift
    from acclimate.prediction.evaluation import Evaluation
    from acclimate.project.output.csv_tables import PredictionsFile

# With more classes, the largest entries of the confusion matrix are listed instead.
MAX_MATRIX_CLASSES = 40
MAX_LISTED_CONFUSIONS = 20


def format_predictions_file(predictions: PredictionsFile) -> str:
    """Return the message that a table of predictions was written, with the count of positives under a recall goal."""
    text = f"Wrote {format_count(predictions.row_count, 'prediction')} to {predictions.path}."
    if predictions.positive_class is not None:
        text += (
            f"\n{predictions.positive_count:,} are predicted as {predictions.positive_class!r} at the goal's "
            "threshold. That includes false positives, so it does not estimate the prevalence of the class."
        )
    return text


def format_mistakes_file(file: Path, mistake_count: int, is_from_audit: bool) -> str:
    """Return the confirmation that `mistake_count` misclassified items were written to `file`."""
    noun = "misclassified audit item" if is_from_audit else "misclassified item"
    return f"Wrote {format_count(mistake_count, noun)} to {file}."


def format_evaluation(evaluation: Evaluation) -> str:
    """Return `evaluation` as terminal text: accuracy, train/test overlap, balanced accuracy and confusion matrix."""
    lines = [
        f"Accuracy: {evaluation.accuracy:.1%} (95% confidence interval {evaluation.low:.1%} to {evaluation.high:.1%}) "
        f"on {format_count(evaluation.count, 'item')}."
    ]
    if leakage := _describe_leakage(evaluation):
        lines.append(leakage)
    lines.append(f"Balanced accuracy (the mean recall of the classes): {format_interval(evaluation.balanced, 1)}.")
    if evaluation.unknown:
        lines.append(f"The model lacks these classes, so their items count as errors: {', '.join(evaluation.unknown)}")
    lines.append("")
    if len(evaluation.classes) <= MAX_MATRIX_CLASSES:
        lines += _format_confusion_matrix(evaluation)
    else:
        lines += _format_largest_confusions(evaluation)
    return "\n".join(lines)


def format_drift(drift: Drift, syntax: Syntax) -> str:
    """Return terminal text that says whether the data has drifted, and lists the ids of the furthest outliers."""
    items = format_count(drift.count, "item")
    if drift.drifted:
        remedy = Remedy("check it on a labelled sample", "evaluate", {"data": ...})
        lines = [
            f"Drift: these {items} differ from the model's reference data, in appearance or in class distribution.",
            f"The measured accuracy may not hold for them. {syntax.format_remedy(remedy)}",
        ]
    else:
        lines = [f"No drift found: these {items} do not differ significantly from the model's reference data."]
    lines.append(f"{drift.unfamiliar:.0%} of them are outliers, where about 5% is expected. The furthest:")
    lines += [f"  {item_id}" for item_id in drift.least_familiar]
    return "\n".join(lines)


def _describe_leakage(evaluation: Evaluation) -> str | None:
    """Return a warning if the evaluated items overlap, or may overlap, with the training set. Otherwise return None."""
    if evaluation.trained_on is None:
        return "An export cannot tell whether it was trained on any of them. If it was, this accuracy is optimistic."
    if not evaluation.trained_on:
        return None
    if evaluation.unseen is None:
        return "The model was trained on all of them, so this says nothing about new images."
    return (
        f"The model was trained on {evaluation.trained_on:,} of them, so this accuracy is optimistic. On the other "
        f"{evaluation.count - evaluation.trained_on:,}: {format_interval(evaluation.unseen, 1)}."
    )


def _format_confusion_matrix(evaluation: Evaluation) -> list[str]:
    """Return the text lines of the confusion matrix. Each row ends in the class's recall and name, and 0 is a dot."""
    max_count = max(map(max, evaluation.confusion))
    column_width = 1 + max(2, len(str(max_count)))
    header = "".join(f"{number:>{column_width}}" for number in range(1, len(evaluation.classes) + 1))
    lines = [
        "Confusion matrix: a row for each true class, and a column for each predicted one.",
        f"   {header}  Recall",
    ]
    for number, (name, counts) in enumerate(zip(evaluation.classes, evaluation.confusion, strict=True), start=1):
        cells = "".join(f"{count or '.':>{column_width}}" for count in counts)
        recall = f"{evaluation.recall[name]:.0%}" if name in evaluation.recall else "-"
        lines.append(f"{number:>2} {cells}  {recall:>6}  {name}")
    return lines


def _format_largest_confusions(evaluation: Evaluation) -> list[str]:
    """Return a heading, and a text line for each of the largest off-diagonal entries of the confusion matrix."""
    confusions = []
    for true_class, counts in zip(evaluation.classes, evaluation.confusion, strict=True):
        for predicted_class, count in zip(evaluation.classes, counts, strict=True):
            if count and predicted_class != true_class:
                confusions.append((count, f"{true_class}, predicted as {predicted_class}"))
    confusions.sort(key=lambda confusion: -confusion[0])
    rows = [f"{count:>6}  {description}" for count, description in confusions[:MAX_LISTED_CONFUSIONS]]
    return ["The largest errors in the confusion matrix; --json has all of it.", *rows]
