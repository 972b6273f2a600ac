"""Describe the batches that go out for labelling, and the labels that come back."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.errors import Remedy
from acclimate.reporting.remedies import CommandSyntax, Syntax
from acclimate.utils.text import format_count

if TYPE_CHECKING:
    from acclimate.project.labels.recording import ImportReport
    from acclimate.project.output.batch_files import BatchFile
    from acclimate.project.output.csv_tables import LabelsFile

MAX_LISTED_IDS = 10


def format_batch_file(batch: BatchFile, was_open: bool, syntax: Syntax) -> str:
    """Return the message for a batch that was written to a file: its item count and the labelling instructions.

    Args:
        batch: The file that was written.
        was_open: Whether the items are the unlabelled rest of the previous batch. That adds a note on how to skip them.
        syntax: The syntax (Python or command line) of the suggested next steps.
    """
    note = ""
    if was_open:
        remedy = Remedy("give it up", "skip")
        note = f"They are from the last batch, which is still open. {syntax.format_remedy(remedy)}"
    return _format_instructions(batch, note, syntax)


def format_audit_file(batch: BatchFile, was_open: bool, is_reannotation: bool, syntax: Syntax) -> str:
    """Return the message for audit (test set) items that were written to a file, with the labelling instructions.

    Args:
        batch: The file that was written.
        was_open: Whether these are the remaining items of an earlier audit.
        is_reannotation: Whether the items already have a label, and go out for a second one.
        syntax: The syntax (Python or command line) of the suggested next steps.
    """
    note = ""
    if is_reannotation:
        note = "Give them to an annotator who has not seen the first labels. Labels that differ become conflicts."
    elif was_open:
        note = "They are the rest of the last audit, which is still open."
    text = _format_instructions(batch, note, syntax)
    if batch.ids:
        text += f"\nThen: {syntax.format_step(Remedy('estimate accuracy', 'estimate'))}"
    return text


def format_import_report(report: ImportReport, file: Path, syntax: CommandSyntax) -> str:
    """Return the message for a label import from `file`: counts by outcome, affected ids, and fixes for conflicts."""
    counts = [
        f"{len(report.added)} added",
        f"{len(report.changed)} changed",
        f"{len(report.skipped)} skipped",
        f"{len(report.conflicts)} in conflict",
        f"{len(report.unchanged)} unchanged",
        f"{len(report.unanswered)} unanswered",
    ]
    if report.outdated:
        counts.append(f"{len(report.outdated)} outdated")
    lines = [f"{', '.join(counts)}."]

    ids_by_title = {
        "Changed": report.changed,
        "Outdated, because a newer annotation has already replaced this one": report.outdated,
        "In conflict, and not trained on": report.conflicts,
    }
    lines += [f"{title}: {_format_ids(item_ids)}" for title, item_ids in ids_by_title.items() if item_ids]
    if report.conflicts:
        lines.append(
            f"Resolve conflicts under Review in `{syntax.format_command('label')}`, or import one label for each."
        )
    if report.conflicts or report.outdated:
        remedy = Remedy("let this file override the other labels", "import_labels", {"file": file, "replace": True})
        lines.append(syntax.format_remedy(remedy))
    return "\n".join(lines)


def format_skipped_items(report: ImportReport) -> str:
    """Return a message with the number of items that were marked as skipped, such as "Skipped 3 items."."""
    return f"Skipped {format_count(len(report.skipped), 'item')}."


def format_labels_file(labels_file: LabelsFile) -> str:
    """Return the message that a table of labels was written, with a note on the audit's design file if there is one."""
    text = f"Wrote {format_count(labels_file.row_count, 'annotation')} to {labels_file.path}."
    if labels_file.audit_path:
        text += (
            f"\n{labels_file.audit_path} describes how the audit was drawn. "
            "Keep the two files together to import them into another project."
        )
    return text


def format_class_table(label_counts: Mapping[str, int]) -> str:
    """Return a text table of `label_counts`, which maps each class name to its number of training labels."""
    return "\n".join(["Labels  Class", *(f"{count:>6}  {name}" for name, count in label_counts.items())])


def _format_instructions(batch: BatchFile, note: str, syntax: Syntax) -> str:
    """Return "Wrote N items to PATH." and `note`, followed by numbered steps to label `batch` and import the labels.

    If `batch` is empty, return only a sentence that says so.
    """
    if not batch.ids:
        return f"No item is left to label, so {batch.path} lists none."
    # A CSV file is filled in and comes back. The other tools export a new file.
    labelled_file = batch.path if batch.format == "csv" else "EXPORTED_FILE"
    import_step = syntax.format_step(Remedy("import the labels", "import_labels", {"file": labelled_file}))
    lines = [f"Wrote {format_count(len(batch.ids), 'item')} to {batch.path}. {note}".rstrip()]
    for number, step in enumerate([*batch.instructions, f"Run: {import_step}"], start=1):
        lines.append(f"{number}. {step}")
    return "\n".join(lines)


def _format_ids(item_ids: list[str]) -> str:
    """Join the first `MAX_LISTED_IDS` ids with commas, and append "and N more" if any are omitted."""
    text = ", ".join(item_ids[:MAX_LISTED_IDS])
    omitted_count = len(item_ids) - MAX_LISTED_IDS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
