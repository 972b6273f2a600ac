"""Describe the data that a project or an embedding run has read."""

from pathlib import Path
from typing import Self

from acclimate.datasets.dataset import describe_unreadable_files
from acclimate.errors import Remedy
from acclimate.metrics.cross_validation import MIN_GROUP_COUNT
from acclimate.project.pool.summary import Summary
from acclimate.reporting.formatting import format_titled_lines
from acclimate.reporting.remedies import PythonSyntax, Syntax, append_remedy
from acclimate.utils.text import format_count, format_list

MAX_LISTED_CLASSES = 50
MAX_LISTED_PAIRS = 10
MAX_LISTED_COLUMNS = 20


class PrintableSummary(Summary):
    """A `Summary` that prints as readable text."""

    @classmethod
    def from_summary(cls, summary: Summary) -> Self:
        """Return a copy of `summary` with the same fields."""
        return cls(**vars(summary))

    @property
    def notes(self) -> dict[str, list[str]]:
        """The printed warnings and remarks, under the keys "source", "classes", "target" and "model"."""
        syntax = PythonSyntax()
        # The first line of each of these parts is its count, not a note.
        return {
            "source": _describe_source(self, syntax)[1:],
            "classes": _describe_classes(self, syntax)[1:],
            "target": _describe_target(self, syntax)[1:],
            "model": list(self.config.model_notes),
        }

    def __repr__(self) -> str:
        return format_summary(self, PythonSyntax())


def format_summary(summary: Summary, syntax: Syntax, next_step: str | None = None) -> str:
    """Return `summary` as aligned text under the titles Source, Classes, Target and Backbone.

    Args:
        summary: The summary of the data that a project has read.
        syntax: The syntax (Python or command line) of any suggested steps.
        next_step: A command to show last, under the title Next, or None.
    """
    sentences_by_title = {
        "Source": _describe_source(summary, syntax),
        "Classes": _describe_classes(summary, syntax),
        "Target": _describe_target(summary, syntax),
        "Backbone": [_describe_encoder(summary), *summary.config.model_notes],
    }
    if next_step:
        sentences_by_title["Next"] = [next_step]
    return format_titled_lines({title: "\n".join(sentences) for title, sentences in sentences_by_title.items()})


def format_added_items(item_count: int) -> str:
    """Return the confirmation that `item_count` items joined the pool."""
    return f"Added {format_count(item_count, 'item')} to the pool."


def format_embeddings_file(file: Path, item_count: int, embedding_dim: int, missing_labels_reason: str | None) -> str:
    """Return the message that embeddings were written to `file`, with any `missing_labels_reason` as a warning."""
    text = f"Wrote {format_count(item_count, 'embedding')} of dimension {embedding_dim} to {file}."
    if missing_labels_reason:
        text += f"\nThey can serve as a target, but not as a source: {missing_labels_reason}"
    return text


def _describe_source(summary: Summary, syntax: Syntax) -> list[str]:
    """Return the summary's lines on the source data: its size, reading notes, unreadable files and any subsampling."""
    item_count = sum(summary.classes.values())
    sentences = [
        format_count(item_count, "item"),
        *summary.config.source_notes,
        *describe_unreadable_files(summary.unreadable_files["source"]),
    ]
    if summary.embedded_source_count < item_count:
        text = f"The model is trained on {summary.embedded_source_count:,} of them, sampled evenly from the classes."
        remedy = Remedy("train a new project on all of them", None, {"embed_all": True})
        sentences.append(append_remedy(text, remedy, syntax))
    return sentences


def _describe_classes(summary: Summary, syntax: Syntax) -> list[str]:
    """Return a line that lists the classes with their source item counts, and a warning for each pair of similar names.

    With more than `MAX_LISTED_CLASSES`, only the largest and the smallest are listed, because a wrongly parsed class
    usually has an extreme size.
    """
    counts = summary.classes
    names = list(counts)
    is_truncated = len(names) > MAX_LISTED_CLASSES
    if is_truncated:
        names.sort(key=lambda name: -counts[name])
    entries = [f"{name} ({counts[name]:,})" for name in names] if any(counts.values()) else names
    if is_truncated:
        entries[MAX_LISTED_CLASSES // 2 : -MAX_LISTED_CLASSES // 2] = ["..."]

    sentences = [f"{len(counts):,}: {', '.join(entries)}"]
    for name, similar_name in summary.similar_classes[:MAX_LISTED_PAIRS]:
        remedy = Remedy("make them one class", "merge_classes", {"name": similar_name, "into": name})
        sentences.append(append_remedy(f"{name!r} and {similar_name!r} look alike.", remedy, syntax))
    return sentences


def _describe_target(summary: Summary, syntax: Syntax) -> list[str]:
    """Return the summary's lines on the target data: size, reading notes, unreadable files, metadata and groups.

    If only a sample of the target is embedded so far, the last line says so.
    """
    sentences = [
        format_count(summary.pool, "item"),
        *summary.config.target_notes,
        *describe_unreadable_files(summary.unreadable_files["target"]),
    ]
    is_partly_embedded = summary.embedded_pool_count < summary.pool
    if summary.columns:
        text = f"Metadata columns: {format_list(summary.columns, MAX_LISTED_COLUMNS)}."
        sentences.append(append_remedy(text, Remedy("break accuracy down by one", "estimate", {"by": ...}), syntax))
    if summary.group_count:
        subject = "Its embedded sample" if is_partly_embedded else "It"
        has_enough_groups = summary.group_count >= MIN_GROUP_COUNT
        scope = "images of new groups" if has_enough_groups else "new images of these groups, because they are so few"
        sentences.append(f"{subject} has {format_count(summary.group_count, 'group')}. Estimates will be for {scope}.")
    elif summary.columns:
        remedy = Remedy("group related images in a new project", None, {"group_column": ...})
        sentences.append(append_remedy("One of them may identify a patient, part or burst.", remedy, syntax))
    if is_partly_embedded:
        sentences.append(
            f"A random sample of {summary.embedded_pool_count:,} is embedded. The rest is embedded when it is needed."
        )
    return sentences


def _describe_encoder(summary: Summary) -> str:
    """Return a phrase with the backbone's name, and either the origin of its weights or its input preprocessing."""
    spec = summary.encoder_spec
    if spec is None:
        return "none (precomputed embeddings)"
    # In the first two cases, the model's notes give the preprocessing.
    if summary.config.is_from_model:
        detail = "from the model"
    elif spec.weights:
        detail = "with custom weights"
    else:
        resizing = "the whole image resized" if spec.resize == "whole" else "the image's centre cropped"
        detail = f"on {resizing} to {spec.size} x {spec.size} pixels"
    if window := summary.config.window:
        detail += f"; 16-bit files are read {window}"
    return f"{spec.backbone}, {detail}"
