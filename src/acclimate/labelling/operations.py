"""The operations behind the page's buttons that need more than a single call of `Project`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from acclimate.errors.project import UnknownClassError
from acclimate.labelling.overview import Overview, read_overview
from acclimate.labelling.session import AnnotationSession
from acclimate.project.output.files import zip_directory


def rename_class(session: AnnotationSession, class_name: str, new_name: str) -> None:
    """Rename the class `class_name` to `new_name`, or raise `UnknownClassError` if `class_name` is not current.

    `Project.rename_class` would also accept a former name, which an outdated browser tab may send.
    """
    _check_current_class(session, class_name)
    session.project.rename_class(class_name, new_name)


def merge_classes(session: AnnotationSession, class_name: str, target_name: str) -> None:
    """Merge the class `class_name` into `target_name`, or raise `UnknownClassError` if `class_name` is not current.

    `Project.merge_classes` would also accept a former name, which an outdated browser tab may send.
    """
    _check_current_class(session, class_name)
    session.project.merge_classes(class_name, target_name)


def _check_current_class(session: AnnotationSession, class_name: str) -> None:
    """Raise `UnknownClassError` unless `class_name` is the current name of one of the project's classes.

    An outdated browser tab may send the name of a merged class, which would resolve to the class that absorbed it.
    """
    if class_name not in session.project.classes:
        raise UnknownClassError(f"{class_name!r} is no longer a class.", class_name=class_name)


def load_overview(session: AnnotationSession) -> Overview:
    """Return the content of the page's Overview (estimated accuracy and advice), retraining first if necessary.

    This waits for any other thread that is training or evaluating the model.
    """
    with session.rounds.model_lock:
        return read_overview(session.project.database)


def switch_backbone(session: AnnotationSession) -> None:
    """Switch the project to the default backbone, once any other work on the model has finished."""
    with session.rounds.model_lock:
        session.project.switch()


def draw_audit(session: AnnotationSession, size: int) -> int:
    """Draw `size` items for the audit (the random test set), and return the number of audit items to label.

    If the audit still has unannotated items, up to `size` of those are counted and nothing is drawn.
    """
    with session.rounds.model_lock:
        return len(session.project.audit(size))


def render_report(session: AnnotationSession) -> bytes:
    """Generate the project's HTML report in a temporary directory, and return the file's bytes."""
    with session.rounds.model_lock, TemporaryDirectory() as temporary_directory:
        report_file = Path(temporary_directory, "report.html")
        session.project.report(report_file)
        return report_file.read_bytes()


def export_model(session: AnnotationSession) -> bytes:
    """Export the project's model, and return the bytes of a ZIP archive that has it in a directory named "model"."""
    with session.rounds.model_lock, TemporaryDirectory() as temporary_directory:
        export_directory = Path(temporary_directory, "model")
        session.project.export(export_directory)
        return zip_directory(export_directory).read_bytes()
