"""The HTTP routes of the labelling page. They are private to the page, and can change in any release."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from acclimate.errors import AcclimateError
from acclimate.labelling import operations, search, submissions
from acclimate.labelling.items import DisplayItem
from acclimate.labelling.messages import format_page_error
from acclimate.labelling.overview import Overview
from acclimate.labelling.session import AnnotationSession, Assignment, PreviewSize
from acclimate.labelling.submissions import SubmittedAnnotation
from acclimate.labelling_app.guard import RequestGuard
from acclimate.storage.roots import Domain

MAX_ITEMS_PER_REQUEST = 100
MAX_TEXT_LENGTH = 500
IMAGE_CACHE_CONTROL = "private, max-age=86400"

# The types of fields in a JSON body.
TextField = Annotated[str, Body(embed=True, max_length=MAX_TEXT_LENGTH)]
ItemCountField = Annotated[int, Body(ge=0, le=MAX_ITEMS_PER_REQUEST)]
FractionField = Annotated[float | None, Body()]


def create_app(session: AnnotationSession, guard: RequestGuard) -> FastAPI:
    """Return the ASGI application of the page.

    An `AcclimateError` or an `OSError` becomes a response with status 400 and the body `{"error": message}`.

    Args:
        session: The session that the routes operate on.
        guard: The middleware that every request passes through.
    """
    app = FastAPI(openapi_url=None)
    app.middleware("http")(guard)

    @app.exception_handler(AcclimateError)
    @app.exception_handler(OSError)
    def handle_error(request: Request, error: Exception) -> Response:
        """Return `error` as a response with status 400 and the JSON body `{"error": message}`."""
        return JSONResponse({"error": format_page_error(error, session.project.folder)}, 400)

    for create_router in (_create_labelling_router, _create_search_router, _create_class_router, _create_model_router):
        app.include_router(create_router(session), prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _create_labelling_router(session: AnnotationSession) -> APIRouter:
    """Return the routes that poll the status, reserve items, submit and undo labels, start a batch and serve images."""
    router = APIRouter()
    project = session.project

    @router.post("/status")
    def poll_status() -> dict:
        """Return the fields of `ProjectCounts`, the project's "name" and "folder", and the fine-tuning status "tuning".

        This also starts an automatic fine-tuning if one is due.
        """
        counts = asdict(session.poll_counts())
        tuning_status = session.tuner.get_status()
        # A tab that stays open across an upgrade reads "folder", and discards its unsaved state if that changes.
        return counts | {"name": project.folder.name, "folder": str(project.folder), "tuning": tuning_status}

    @router.post("/lease")
    def lease_items(
        tab_id: TextField,
        count: ItemCountField,
        preferred_ids: Annotated[list[str] | None, Body()] = None,
        take_over: Annotated[bool, Body()] = False,
    ) -> Assignment:
        """Reserve up to `count` items for the browser tab `tab_id` to label, and return them with the round's progress.

        `preferred_ids` are reserved first. `take_over` releases the reservations of all other tabs.
        """
        return session.lease_items(tab_id, count, preferred_ids or [], take_over)

    @router.post("/submit")
    def submit_annotations(
        tab_id: TextField,
        count: ItemCountField,
        token: TextField,
        author: TextField,
        annotations: Annotated[list[SubmittedAnnotation], Body(min_length=1)],
    ) -> dict:
        """Save `annotations` under the idempotency key `token`, and reserve the next `count` items for the browser tab.

        Returns:
            "conflict_ids", the submitted items whose annotations now disagree, and "assignment", the reserved items.
        """
        conflict_ids = submissions.save_submission(project, token, author, annotations)
        return {"conflict_ids": conflict_ids, "assignment": session.lease_items(tab_id, count)}

    @router.post("/resolve")
    def resolve_submission(token: TextField) -> bool:
        """Return whether the submission `token` is saved. If it has not arrived, prevent it from being saved later."""
        return submissions.resolve_submission(project, token)

    @router.post("/undo")
    def undo_submission(tab_id: TextField, token: TextField) -> list[str]:
        """Undo the submission `token`, reserve its reopened items for the tab `tab_id`, and return its items' ids."""
        return session.undo_submission(tab_id, token)

    @router.post("/next-batch")
    def start_next_batch() -> None:
        """Start to select the next batch in the background, even if the advice is not to label more."""
        session.rounds.start_next_batch()

    @router.get("/image")
    def get_image(item_id: str, domain: Domain = "target", size: PreviewSize = "view") -> Response:
        """Return the image of the item `item_id` as a JPEG preview that the browser may cache."""
        jpeg = session.render_preview(domain, item_id, size)
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": IMAGE_CACHE_CONTROL})

    return router


def _create_search_router(session: AnnotationSession) -> APIRouter:
    """Return the routes that find items to review, similar items and class examples, and read search results."""
    router = APIRouter()
    project = session.project

    @router.get("/review")
    def find_review_items(
        category: search.ReviewCategory = "training", label: str = "", id_query: str = ""
    ) -> list[int]:
        """Return the pool indices of items in `category` with the class `label`, or whose id contains `id_query`."""
        return search.find_review_items(project, session.rounds.model_lock, category, label, id_query)

    @router.get("/similar")
    def find_similar_items(item_id: str) -> list[int]:
        """Return the pool index of `item_id`, followed by those of its nearest unannotated neighbours."""
        return search.find_similar_items(project, item_id)

    @router.post("/items")
    def read_items(
        indices: Annotated[list[int], Body(embed=True, max_length=MAX_ITEMS_PER_REQUEST)],
    ) -> list[DisplayItem]:
        """Return the display data (id, suggestions, annotations) of the pool items at `indices`."""
        return search.read_search_results(project, indices)

    @router.get("/examples")
    def find_class_examples(label: str) -> search.ClassExamples:
        """Return example images of the class `label`, from the source or else from the labelled target items."""
        return search.find_class_examples(project, label)

    return router


def _create_class_router(session: AnnotationSession) -> APIRouter:
    """Return the routes under /classes that add, rename, merge and unmerge classes."""
    # A tab stores these paths and bodies in its undo stack, so they must stay compatible with earlier releases.
    router = APIRouter(prefix="/classes")

    @router.post("/add")
    def add_class(name: TextField) -> None:
        """Add a class called `name` to the project."""
        session.project.add_class(name)

    @router.post("/rename")
    def rename_class(name: TextField, to: TextField) -> None:
        """Change the name of the class `name` to the value of `to`."""
        operations.rename_class(session, name, to)

    @router.post("/merge")
    def merge_classes(name: TextField, to: TextField) -> None:
        """Merge the class `name` into the class `to`."""
        operations.merge_classes(session, name, to)

    @router.post("/unmerge")
    def unmerge_class(name: TextField) -> None:
        """Undo the merge of the class `name` into another class."""
        session.project.unmerge_class(name)

    return router


def _create_model_router(session: AnnotationSession) -> APIRouter:
    """Return the routes for the model: overview, goal, fine-tuning, backbone switch, audit, report and export."""
    router = APIRouter()

    @router.get("/overview")
    def get_overview() -> Overview:
        """Return the model's estimated accuracy and the advised next step, retraining first if it is out of date."""
        return operations.load_overview(session)

    @router.post("/goal")
    def set_goal(
        positive_class: Annotated[str | None, Body()] = None,
        recall: FractionField = None,
        accuracy: FractionField = None,
    ) -> None:
        """Set the goal to a `recall` of `positive_class`, or to an `accuracy`. If all are None, remove the goal."""
        session.project.set_goal(positive_class, recall, accuracy)

    @router.post("/tune")
    def start_tuning() -> None:
        """Start to fine-tune the backbone in a background process, unless a fine-tuning is active."""
        session.tuner.start()

    @router.post("/switch")
    def switch_backbone() -> None:
        """Replace the project's backbone with the default one, and retrain the model."""
        operations.switch_backbone(session)

    @router.post("/audit")
    def draw_audit(size: Annotated[int, Body(embed=True)]) -> int:
        """Draw `size` items for the audit (the test set) unless one is unfinished, and return the number to label."""
        return operations.draw_audit(session, size)

    @router.post("/report")
    def download_report() -> Response:
        """Generate the project's HTML report, and return it as a file download."""
        return Response(operations.render_report(session), media_type="application/octet-stream")

    @router.post("/export")
    def download_export() -> Response:
        """Export the project's model, and return it as a ZIP archive."""
        return Response(operations.export_model(session), media_type="application/zip")

    return router
