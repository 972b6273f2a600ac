"""The worker process that fine-tunes: `python -m acclimate.labelling.tuning_worker PROJECT MINUTES SETTINGS_JSON`.

It reports each change of state on standard output, as a line of JSON: `[state, message]`. After "ready", one byte on
standard input lets it switch the project to the new encoder. Its input closes when the server exits, for any reason.
"""

import json
import os
import sys
import threading
from concurrent.futures import Future
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from acclimate.labelling.workers import watch_parent


def run_worker(project_directory: str, minutes: str, settings_json: str) -> None:
    """Fine-tune a project's encoder in this worker process, and report each state to the parent on standard output.

    An encoder that passes validation is reported as "ready", and becomes the project's encoder once the parent replies
    or exits. The final state is "adopted", "rejected" (it failed validation) or "failed" (an error occurred).

    Args:
        project_directory: The project.
        minutes: The time budget.
        settings_json: The fields of `TuningSettings`, as a JSON object.
    """
    report_stream = sys.stdout
    ready_event = threading.Event()
    parent_message = Future[bytes]()

    def report_state(state: str, message: str = "") -> None:
        """Send `[state, message]` to the parent process, as one line of JSON on the original standard output."""
        print(json.dumps([state, message]), file=report_stream, flush=True)

    def handle_parent_message(message: bytes) -> None:
        """Store the parent's message. If it arrives before `ready_event` is set, treat it as a cancellation and exit.

        `message` is one byte, or b"" if the parent has closed the pipe or exited.
        """
        parent_message.set_result(message)
        if not ready_event.is_set():
            os._exit(0)  # The next fine-tuning resumes from the checkpoint.

    def wait_for_parent() -> None:
        """Report that the fine-tuned encoder is "ready", and block until the parent replies or closes the pipe."""
        ready_event.set()
        report_state("ready")
        parent_message.result()

    watch_parent(handle_parent_message)
    from acclimate.api.project import Project
    from acclimate.finetune.settings import TuningSettings
    from acclimate.labelling.messages import format_page_error
    from acclimate.project.training.models import get_or_train_model
    from acclimate.project.training.tuning import fine_tune_project
    from acclimate.reporting.training import describe_tuning

    # JSON turns tuples into lists, which would change the repr from which the checkpoint's name is derived.
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(settings_json).items()
    }
    try:
        with redirect_stdout(sys.stderr):
            project = Project(project_directory)
            report = fine_tune_project(project.database, float(minutes), TuningSettings(**fields), wait_for_parent)
            if ready_event.is_set() and parent_message.result() == b"":
                get_or_train_model(project.snapshot())  # The server, which would have done this, has exited.
        report_state("adopted" if ready_event.is_set() else "rejected", describe_tuning(report))
    except Exception as error:  # This is the process's entry point, so no caller would report it.
        report_state("failed", format_page_error(error, Path(project_directory)))


if __name__ == "__main__":
    run_worker(*sys.argv[1:])
