"""The worker process that embeds the backlog: `python -m acclimate.labelling.embedding_worker PROJECT`."""

import os
import sys

from acclimate.labelling.workers import watch_parent

# The embedded images join the pool after each chunk of this many.
CHUNK_SIZE = 2000


def run_worker(project_directory: str) -> None:
    """Embed the project's target images that are not embedded yet, until none is left or standard input closes."""
    watch_parent(lambda _: os._exit(0))  # Finished batches are already in the cache.
    from acclimate.api.project import Project
    from acclimate.project.pool.backlog import embed_next_entries

    while embed_next_entries(Project(project_directory).database, CHUNK_SIZE):
        pass


if __name__ == "__main__":
    run_worker(*sys.argv[1:])
