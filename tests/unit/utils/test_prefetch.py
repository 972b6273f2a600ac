from contextlib import closing
from itertools import count

from acclimate.utils.prefetch import PREFETCH_BATCH_COUNT, prefetch_batches


def test_prefetch_batches_keeps_order_and_bounds_read_ahead():
    batch_numbers = count()
    batches = ([number, number + 10] for number in batch_numbers)
    with closing(prefetch_batches(str, batches)) as results:
        assert next(results) == ["0", "10"]
        assert next(results) == ["1", "11"]
    assert next(batch_numbers) == 2 + PREFETCH_BATCH_COUNT
