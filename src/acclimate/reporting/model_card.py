"""The README of an export, and the figures that an export reports."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from acclimate import __version__
from acclimate.core.decision_rules import ThresholdRule
from acclimate.inference.model import InferenceModel
from acclimate.project.evaluation.estimates import Estimate
from acclimate.project.training.state import ProjectState
from acclimate.reporting.estimate import THRESHOLD_TITLE, describe_estimate
from acclimate.reporting.formatting import format_difference, format_interval, format_percent, format_titled_lines
from acclimate.reporting.goals import describe_goal

if TYPE_CHECKING:
    from acclimate.project.output.small_model import SmallModelReport

NOT_MEASURED = "Not measured: the project had no valid audit."
# The characters that act as Markdown or HTML. An underscore within a word does not.
_MARKUP_PATTERN = re.compile(r"[\\`*\[\]<>&~$|]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class ExportReport:
    """The size and latency of an exported model.

    Attributes:
        onnx_size: The size of the ONNX graph with its weights, in bytes.
        latency: The time for one item on one CPU thread, in seconds.
        small_model: The comparison with the full model, if this is a small export.
    """

    onnx_size: int
    latency: float
    small_model: SmallModelReport | None = None


def format_export_report(report: ExportReport) -> str:
    """Return an export's size and latency, and any small model's loss of accuracy, as aligned "Title: text" lines."""
    return format_titled_lines(_describe_export(report))


def format_model_card(
    state: ProjectState, model: InferenceModel, estimate: Estimate | None, report: ExportReport
) -> str:
    """Return the model card (the README.md of an exported model), in Markdown.

    Args:
        state: The project that `model` comes from.
        model: The exported model.
        estimate: The estimate for the project's full model, or None if there is no valid audit.
        report: The export's size and latency.
    """
    metrics = describe_estimate(estimate) if estimate else {"Verdict": NOT_MEASURED}
    if state.goal:
        metrics.setdefault("Goal", describe_goal(state.goal))
    accuracy_title = "Accuracy"
    if report.small_model:
        accuracy_title = "Accuracy of the full model"
        metrics.pop(THRESHOLD_TITLE, None)  # It applies to the full model's confidences only.

    inputs = f"N x {model.embedding_dim} float32 embeddings"
    if model.encoder_spec:
        inputs = "N x C x H x W float32 images, preprocessed as `model.json` specifies"
    # Indented as code, so that no class name can act as Markdown.
    class_names = "\n".join(f"    {json.dumps(name, ensure_ascii=False)}" for name in model.classes)
    return f"""# An adapted classifier

Made by Acclimate {__version__}, with the `{state.learner}` learner, from a pool of \
{state.labels.count_present_items():,} target items of which {len(state.task.labels):,} had a label.

- Backbone: {_describe_backbone(model)}.
- `model.onnx` takes {inputs}. It gives a score (logit) for each class; {_describe_scores(model)}
- It always predicts one of its classes, also for an item that belongs to none.
{_format_bullets(_describe_export(report))}

## {accuracy_title}

{_format_bullets(metrics)}

These figures hold for data from the distribution of that pool, and say nothing about other cameras, sites or styles.

## Classes, in the order of the scores

{class_names}
"""


def _describe_export(report: ExportReport) -> dict[str, str]:
    """Return sentences by title: "Size" and "Latency", preceded by "Small" and "Cost" for a distilled small model."""
    lines = _describe_small_model(report.small_model) if report.small_model else {}
    lines["Size"] = f"model.onnx is {report.onnx_size / 1e6:.1f} MB."
    lines["Latency"] = (
        f"One item took {1000 * report.latency:.3g} ms on one CPU thread when it was exported, in PyTorch and float32."
    )
    return lines


def _describe_small_model(report: SmallModelReport) -> dict[str, str]:
    """Return sentences that compare a distilled small model with the full model, by title.

    "Small" gives its input size, training data and disagreement rate. "Cost" gives its difference in accuracy, and any
    recall, on the audit (the test set), or says that these were not measured.
    """
    description = (
        f"Its input is {report.input_size}, and it was distilled on {report.train_count:,} images of the pool. "
        f"On {report.validation_count:,} held-out images, it disagrees with the full model on "
        f"{format_percent(report.disagreement)}."
    )
    if report.accuracy_difference is None:
        return {"Small": description, "Cost": NOT_MEASURED}
    cost = (
        "On images like those with no training label, its accuracy differs from the full model's by "
        f"{format_difference(report.accuracy_difference)}, from {report.audit_count:,} audit items."
    )
    if report.recall and report.full_recall:
        cost += (
            f" With as many positive predictions, its recall on the audit is {format_interval(report.recall)}, against "
            f"{format_percent(report.full_recall.value)} for the full model."
        )
    return {"Small": description, "Cost": cost}


def _describe_backbone(model: InferenceModel) -> str:
    """Return a phrase for the model card with the backbone's name, weights and licence, or "none" if there is none."""
    spec = model.encoder_spec
    if spec is None:
        return "none"
    if spec.has_tuned_block:
        weights = "beside a fine-tuned copy of it"
    elif spec.weights:
        weights = "with custom weights"
    else:
        weights = "with timm's pretrained weights"
    return f"`{spec.backbone}`, {weights}. The licence of the weights that it started from applies"


def _describe_scores(model: InferenceModel) -> str:
    """Return a clause for the model card on how to convert the output logits to confidences.

    If a recall goal's threshold was subtracted from the positive class's logit, the clause says to add it back.
    """
    rule = model.decision_rule
    if not isinstance(rule, ThresholdRule):
        return "their softmax is the confidence."
    return (
        f"the highest is the prediction. The goal's threshold is built into score {rule.positive_class} (from 0). "
        f"Add {rule.threshold:.4f} to that one, and their softmax is the confidence."
    )


def _format_bullets(lines: Mapping[str, str]) -> str:
    """Return a Markdown bullet "- title: text" for each entry of `lines`, with any markup in the text escaped."""
    escaped_lines = {title: _MARKUP_PATTERN.sub(r"\\\g<0>", text) for title, text in lines.items()}
    return "\n".join(f"- {title}: {text}" for title, text in escaped_lines.items())
