"""Select a project's next batch."""

import numpy as np

from acclimate.loop import ActiveLearner
from acclimate.project.labels.state import LabelState
from acclimate.project.pool import disk
from acclimate.project.pool.backlog import embed_next_entries, extend_frame_for_goal
from acclimate.project.training.models import get_or_train_model
from acclimate.project.training.state import ProjectState, load_state
from acclimate.storage import batches
from acclimate.storage.database import Database

# Batches and audits are drawn from at least this many eligible, embedded items for each annotation.
ITEMS_PER_ANNOTATION = 5
# The minimum number of backlog images that are embedded at a time.
MIN_GROWTH = 1000


def get_or_select_batch(database: Database, n: int, strategy: str) -> list[int]:
    """Return the unannotated items of the open batch, or else select and store a new batch.

    Args:
        database: The project.
        n: The maximum number of items to return.
        strategy: Name of the strategy for a new batch.

    Returns:
        Pool indices in selection order. The list is empty only if no item is left to select.
    """
    with database.read_transaction() as db:
        open_indices = batches.list_open_batch_items(db)
    while not open_indices:
        grow_embedded_pool(database, n)
        state = load_state(database)
        if not state.labels.has_selectable_items():
            return []
        selected_indices = _select_items(state, n, strategy)
        with database.write_transaction() as db:
            if not batches.list_open_batch_items(db):  # Another process may have stored a batch meanwhile.
                batches.add_batch(db, strategy, selected_indices, int(n))
                extend_frame_for_goal(db)
        if state.labels.pool_size > disk.MAX_FULL_CHECK_SIZE:  # Earlier spot checks did not cover the selected files.
            disk.spot_check_files(database)
        with database.read_transaction() as db:
            open_indices = batches.list_open_batch_items(db)
    return open_indices[:n]


def grow_embedded_pool(database: Database, n: int) -> None:
    """Embed more of the pool's images, until there are enough to select `n` more items from or none is left to embed.

    Enough is `ITEMS_PER_ANNOTATION` selectable items for each existing annotation and each of the `n` new ones.
    """
    while True:
        with database.read_transaction() as db:
            labels = LabelState(db)
        eligible_count = labels.pool_size - len(labels.get_ineligible_indices() | labels.reserved_indices)
        missing_count = ITEMS_PER_ANNOTATION * (len(labels.outcomes) + n) - eligible_count
        if missing_count <= 0 or not embed_next_entries(database, max(missing_count, MIN_GROWTH)):
            return


def _select_items(state: ProjectState, n: int, strategy: str) -> list[int]:
    """Return the pool indices of up to `n` items that `strategy` selects, and of the audit items ranked among them.

    The model is trained first if it is stale. The query is enlarged until it has `n` items outside the audit.

    Selection removes the hardest items from the pool. To stay unbiased, the estimate must know which of the audit's
    items would have been selected.
    """
    model, _ = get_or_train_model(state)
    reserved_indices = state.labels.reserved_indices
    with state.database.read_transaction() as db:
        selected_audit_indices = reserved_indices.intersection(batches.read_selected_items(db))
    excluded_indices = np.array(list(state.labels.get_ineligible_indices() | selected_audit_indices), np.int64)
    active_learner = ActiveLearner(state.learner, strategy, state.seed)
    query_size = n
    while True:
        ranking = active_learner.select_batch(state.task, model, query_size, state.round_count, excluded_indices)
        batch_ranks = [rank for rank, index in enumerate(ranking.tolist()) if index not in reserved_indices][:n]
        is_pool_exhausted = len(ranking) < query_size
        if len(batch_ranks) == n or is_pool_exhausted:
            return ranking[: batch_ranks[-1] + 1].tolist()
        query_size += 2 * (n - len(batch_ranks)) + 2
