"""One server's session on a project: it leases items to tabs, and runs the background work."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from acclimate import learners, strategies
from acclimate.api.project import Project
from acclimate.encoders.spec import MODULE_PREFIX
from acclimate.errors import Remedy
from acclimate.errors.labelling import NoImagesError, NoItemImageError
from acclimate.finetune.settings import TuningSettings
from acclimate.images.preview import encode_preview
from acclimate.images.types import ImageFile
from acclimate.labelling.clock import Clock, SystemClock
from acclimate.labelling.items import DisplayItem, ImageReference, read_display_items, read_image_references
from acclimate.labelling.messages import NextStep
from acclimate.labelling.rounds import RoundPhase, RoundScheduler
from acclimate.labelling.tuner import BackgroundTuner
from acclimate.labelling.workers import BackgroundEmbedder
from acclimate.project.evaluation.advice import is_tuning_due
from acclimate.project.evaluation.status import ProjectCounts
from acclimate.project.labels.state import LabelState
from acclimate.project.pool import disk
from acclimate.storage import annotations, audits, batches, items
from acclimate.storage.backlog import count_entries
from acclimate.storage.config import read_config
from acclimate.storage.roots import Domain, read_roots

Phase = Literal["labelling", "waiting", "paused", "finished"] | RoundPhase
PreviewSize = Literal["thumbnail", "view", "full"]

UPCOMING_IMAGE_COUNT = 4
IDLE_WORK_INTERVAL_SECONDS = 1
MAX_PREVIEW_SIDES: dict[PreviewSize, int] = {"thumbnail": 400, "view": 1400, "full": 8192}
MAX_CACHED_PREVIEWS = 256


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """The items that a tab has leased, and the progress of the round.

    Attributes:
        items: The leased items. They are all from the audit, or all from a batch.
        upcoming_images: The images that the tab will probably lease next, for prefetching.
        lease_seconds: The time until the leases expire, unless they are renewed.
        phase: "labelling" if there are `items`, and otherwise why there are none.
        round: The number of batches so far.
        batch_size: The number of items in the last batch, or `open_count` if that is larger.
        open_count: The number of selected items that have no annotation.
        audit_size: The number of items in the audit.
        audit_open_count: The number of those that have no annotation.
        advice: The advice at the end of the last round.
        error: The error message, if `phase` is "failed".
    """

    items: list[DisplayItem]
    upcoming_images: list[ImageReference]
    lease_seconds: float
    phase: Phase
    round: int
    batch_size: int
    open_count: int
    audit_size: int
    audit_open_count: int
    advice: NextStep | None
    error: str | None


class AnnotationSession:
    """The state that one server keeps about a project. Call `close` to stop its background work.

    Args:
        project: The project.
        batch_size: The size of each new batch. None selects the last batch's size, or 50.
        strategy: The name of the strategy that selects batches.
        auto_tune: Whether to start a fine-tuning whenever there are enough new labels.
        minutes: The time budget of each fine-tuning. None selects the default.
        tuning: The settings of each fine-tuning. None selects the defaults.
        clock: The source of time. None selects the system's.

    Attributes:
        project: The project.
        tuner: The fine-tuning in the background.
        rounds: The work between batches.

    Raises:
        NoImagesError: If the target was given as embeddings.
        InvalidArgumentError: If `batch_size`, `strategy` or `minutes` is invalid.
    """

    def __init__(
        self,
        project: Project,
        batch_size: int | None = None,
        strategy: str = "default",
        auto_tune: bool = False,
        minutes: float | None = None,
        *,
        tuning: TuningSettings | None = None,
        clock: Clock | None = None,
    ) -> None:
        with project.database.read_transaction() as db:
            if not read_roots(db, project.folder):
                raise NoImagesError(
                    f"{project.folder} has embeddings and no images, so the labelling page has nothing to display.",
                    path=project.folder,
                    remedy=Remedy("label a batch elsewhere", "select", {"n": 50}),
                )
            self._has_unembedded_images = count_entries(db)["waiting"] > 0
        disk.check_roots_exist(project.database, "target")
        disk.prepare_to_write(project.database)
        if batch_size is not None:
            strategies.check_batch_size(batch_size)
        minutes = learners.check_minutes(minutes, learners.FINETUNE)
        strategy = strategies.STRATEGIES.check_name(strategy)

        self.project = project
        self._clock = clock or SystemClock()
        self.tuner = BackgroundTuner(project.folder, minutes, tuning or TuningSettings(), auto_tune, self._clock)
        self.rounds = RoundScheduler(project, batch_size, strategy, self.tuner, self._clock)
        self._embedder = BackgroundEmbedder(project.folder)
        self._encode_cached_preview = lru_cache(MAX_CACHED_PREVIEWS)(encode_preview)
        self._stop_idle_work = self._clock.call_periodically(IDLE_WORK_INTERVAL_SECONDS, self._schedule_idle_work)

    def _schedule_idle_work(self) -> None:
        """Start or stop the background work. This is called periodically.

        The worker that embeds the remaining pool images runs only while no fine-tuning is active. If a fine-tuned
        encoder is ready and no browser tab is labelling, the project switches to that encoder.
        """
        if self.tuner.is_active:
            self._embedder.stop()  # It would take half of the CPU time in the fine-tuning's budget.
        elif self._has_unembedded_images:
            self._embedder.start()
        if self.tuner.state == "ready":
            self.rounds.adopt_encoder_if_idle()

    def close(self) -> None:
        """Stop the periodic scheduling of background work, and the embedding and fine-tuning worker processes."""
        self._stop_idle_work()
        self._embedder.stop()
        self.tuner.close()

    def poll_counts(self) -> ProjectCounts:
        """Return the project's item and label counts, and start an automatic fine-tuning if enough labels are new.

        This also turns automatic fine-tuning off if the project has a non-default learner or a user's own backbone.
        """
        # The state is read before the counts, because a fine-tuning that ends in between would make them outdated.
        can_start = self.tuner.state in ("idle", "adopted", "rejected")
        counts = self.project.counts()
        with self.project.database.read_transaction() as db:
            is_due = is_tuning_due(counts, read_config(db).label_count_at_finetune)
        # Fine-tuning would replace a learner that the user chose, and a worker process cannot build a user's module.
        is_user_module = counts.backbone is not None and counts.backbone.startswith(MODULE_PREFIX)
        if counts.learner != "default" or is_user_module:
            self.tuner.is_automatic = False
        if self.tuner.is_automatic and can_start and is_due and counts.labelled:
            self.tuner.start()
        return counts

    def lease_items(
        self, tab_id: str, count: int, preferred_ids: Sequence[str] = (), take_over: bool = False
    ) -> Assignment:
        """Reserve (lease) up to `count` items for a browser tab to label, and return them with the round's progress.

        The new leases replace the tab's earlier ones. If the tab requests items and all selected items are annotated,
        this starts the background job that retrains the model and selects the next batch.

        Args:
            tab_id: The holder of the leases.
            count: The maximum number of items. 0 only releases the tab's leases.
            preferred_ids: The items to lease first, if they are available. Unknown ids are ignored.
            take_over: Whether to release the leases of all other tabs first.
        """
        with self.project.database.write_transaction() as db:
            now = self._clock.get_time()
            if take_over:
                batches.release_leases(db)
            matched_indices = (items.find_index(db, item_id) for item_id in preferred_ids)
            preferred_indices = [index for index in matched_indices if index is not None]
            leased_indices = batches.acquire_leases(db, tab_id, count, preferred_indices, now=now)
            leased_items = read_display_items(db, self.project.folder, leased_indices)
            upcoming_images = read_image_references(db, batches.list_unleased_items(db, now=now)[:UPCOMING_IMAGE_COUNT])
            round_count = batches.count_rounds(db)
            last_batch_size = batches.count_last_batch_items(db)
            open_count = len(batches.list_open_batch_items(db))
            audit_size = len(audits.read_audit_items(db))
            audit_open_count = len(batches.list_open_audit_items(db))
            has_open_items = open_count > 0 or audit_open_count > 0
            is_finished = not has_open_items and not LabelState(db).has_selectable_items()

        phase: Phase
        if leased_items:
            phase = "labelling"
        elif is_finished:
            phase = "finished"
        elif has_open_items or count == 0:
            phase = "waiting"
        else:
            phase = self.rounds.advance_round()
        return Assignment(
            items=leased_items,
            upcoming_images=upcoming_images,
            lease_seconds=batches.LEASE_SECONDS,
            phase=phase,
            round=round_count,
            batch_size=max(last_batch_size, open_count),
            open_count=open_count,
            audit_size=audit_size,
            audit_open_count=audit_open_count,
            advice=self.rounds.advice,
            error=self.rounds.error_message,
        )

    def undo_submission(self, tab_id: str, token: str) -> list[str]:
        """Undo the annotations that were submitted under `token`, and reserve the reopened items for the tab `tab_id`.

        Returns:
            The ids of the submission's items.

        Raises:
            UnknownSubmissionError: If there is no such submission.
        """
        with self.project.database.write_transaction() as db:
            indices = annotations.undo_submission(db, token)
            batches.acquire_leases(db, tab_id, len(indices), indices, now=self._clock.get_time())
            return [image.id for image in read_image_references(db, indices)]

    def get_image_file(self, domain: Domain, item_id: str) -> tuple[ImageFile, str]:
        """Return the image file of the item `item_id` in `domain`, and the file's SHA-256 digest.

        The path comes from the database, so a request cannot name an arbitrary file.

        Raises:
            UnknownIdError: If `domain` has no such item.
            NoItemImageError: If the item has only an embedding.
        """
        with self.project.database.read_transaction() as db:
            (item,) = items.read_items(db, self.project.folder, [items.require_index(db, item_id, domain)], domain)
        if item.file is None:
            raise NoItemImageError(f"{item_id!r} has no image.", item_id=item_id)
        return item.file, item.digest

    def render_preview(self, domain: Domain, item_id: str, size: PreviewSize) -> bytes:
        """Return an item's image as a JPEG. Recent previews are cached, except those of full size.

        Raises:
            UnreadableImageError: If the file cannot be decoded, or has changed since it was embedded.
        """
        file, digest = self.get_image_file(domain, item_id)
        encode = encode_preview if size == "full" else self._encode_cached_preview
        return encode(file, digest, MAX_PREVIEW_SIDES[size])
