"""Load the next batches on other threads while the caller processes the current one."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

PREFETCH_BATCH_COUNT = 2
MAX_THREAD_COUNT = 16


def prefetch_batches[Item, Result](
    load: Callable[[Item], Result], batches: Iterable[Iterable[Item]]
) -> Iterator[list[Result]]:
    """Yield the results of `load` for each batch, in order.

    Args:
        load: Loads one item. It is called on several threads at once.
        batches: The items, in batches. It may be infinite. It is iterated on the caller's thread, and stays
            `PREFETCH_BATCH_COUNT` batches ahead of the batch that is yielded.
    """
    thread_count = min(MAX_THREAD_COUNT, os.process_cpu_count() or 1)
    with ThreadPoolExecutor(thread_count) as item_pool, ThreadPoolExecutor(PREFETCH_BATCH_COUNT) as batch_pool:
        yield from batch_pool.map(
            lambda batch: list(item_pool.map(load, batch)), batches, buffersize=PREFETCH_BATCH_COUNT
        )
