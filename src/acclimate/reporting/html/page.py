"""Render the report's template, and write it."""

import base64
from contextlib import suppress
from datetime import date
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.errors import AcclimateError, Remedy
from acclimate.metrics.intervals import Interval
from acclimate.project.training.models import require_model
from acclimate.reporting.advice import format_next_step
from acclimate.reporting.estimate import REANNOTATION_STEP, describe_estimate
from acclimate.reporting.formatting import format_bounds, format_percent
from acclimate.reporting.goals import describe_goal
from acclimate.reporting.html.sections import ReportEntry, build_report_sections
from acclimate.reporting.remedies import CommandSyntax, append_remedy
from acclimate.storage.database import Database
from acclimate.storage.items import StoredItem
from acclimate.utils.outputs import OutputFile

THUMBNAIL_SIDE = 160

_STEPS = {
    "add_class": Remedy("add a class", "add_class", {"name": ...}),
    "merge_classes": Remedy("merge two classes", "merge_classes", {"name": ..., "into": ...}),
    "list_mistakes": Remedy("list all mistakes", "mistakes"),
    "reannotate": REANNOTATION_STEP,
}


def write_report(database: Database, file: Path) -> None:
    """Write the HTML report of the project in `database` to `file`, training the model first if it is out of date.

    Raises:
        OutputError: If `file` cannot be written, or exists and is not an unedited report.
        BlankModelError: If the project has no model yet.
    """
    output = OutputFile(file)
    output.check_writable()
    status, estimate, sections = build_report_sections(database, _make_thumbnail_entry)
    require_model(sections.state)

    syntax = CommandSyntax(database.directory.name)
    commands = {name: syntax.format_step(remedy) for name, remedy in _STEPS.items()}
    commands["label"] = syntax.format_command("label")
    commands["next"] = format_next_step(status.advice, status.has_images, syntax)

    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["percent"] = format_percent
    environment.filters["bounds"] = format_bounds
    page = environment.get_template("page.html").render(
        title=database.directory.name,
        today=date.today().isoformat(),
        status=status,
        sections=sections,
        commands=commands,
        estimate=estimate,
        accuracy=Interval(estimate.accuracy, estimate.low, estimate.high) if estimate else None,
        metrics=describe_estimate(estimate) if estimate else {},
        goal=describe_goal(status.goal) if status.goal else None,
        no_estimate=append_remedy(status.no_estimate or "", status.estimate_remedy, syntax),
    )
    output.write(page.encode())


def _make_thumbnail_entry(item: StoredItem) -> ReportEntry:
    """Return {"id": the item's id, "jpeg": its thumbnail in base64, or None if it has no readable image}."""
    jpeg = None
    if item.file:
        from acclimate.images.preview import encode_preview

        with suppress(AcclimateError):
            jpeg = base64.b64encode(encode_preview(item.file, item.digest, THUMBNAIL_SIDE)).decode()
    return {"id": item.id, "jpeg": jpeg}
