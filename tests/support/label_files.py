"""Helpers for tests that write and import files of labels."""

from pathlib import Path

from acclimate.project.output.batch_files import write_batch_file


def count_outcomes(report):
    """Return the length of each non-empty list of an `ImportReport`, by field name."""
    return {outcome: len(item_ids) for outcome, item_ids in vars(report).items() if item_ids}


def import_text(project, path, text, **options):
    """Write `text` to `path`, import it, and return the counts of the report."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return count_outcomes(project.import_labels(path, **options))


def write_next_batch(project, path, item_count, format_name="csv"):
    """Select a batch of `item_count` items, write it to `path`, and return the `BatchFile`."""
    return write_batch_file(
        project.database, Path(path), format_name, lambda: [item.id for item in project.select(item_count)]
    )


def make_label_studio_task(item_id, *annotations):
    """Return an exported task with a prediction. Each annotation is an annotator and a class, or None for a skip."""
    return {
        "data": {"item_id": item_id},
        "predictions": [{"result": [{"type": "choices", "value": {"choices": ["dog"]}}]}],
        "annotations": [
            {
                "completed_by": annotator,
                "was_cancelled": label is None,
                "result": [{"type": "choices", "value": {"choices": [label or "dog"]}}],
            }
            for annotator, label in annotations
        ],
    }
