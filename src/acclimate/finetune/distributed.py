"""The process group of torchrun. A single process is a group of one, for which PyTorch is not loaded."""

import atexit
import gc
import os
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple


class World(NamedTuple):
    """This process's view of the group. Every process must call each method, which waits for all of them.

    Attributes:
        rank: The index of this process. The main process has rank 0.
        size: The number of processes.
    """

    rank: int
    size: int

    def gather[Value](self, value: Value) -> list[Value]:
        """Return the `value` of every process, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            from torch.distributed import all_gather_object

            all_gather_object(values, value)
        return values

    def broadcast[Value](self, value: Value) -> Value:
        """Return the `value` of the main process."""
        return self.gather(value)[0]

    def call_on_main[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function(*arguments)` in the main process only, and return its result in every process."""
        (result,) = self.broadcast([function(*arguments)] if self.rank == 0 else [])
        return result


@cache
def get_world() -> World:
    """Return this process's rank and the number of processes, which are 0 and 1 outside torchrun.

    Under torchrun, the first call initialises the process group and selects this process's GPU, so it must precede
    loading a network.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ or int(os.environ["WORLD_SIZE"]) == 1:
        return World(rank=0, size=1)
    from torch import cuda, distributed

    from acclimate.encoders.device import is_cuda_usable

    if cuda.is_available():
        cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not distributed.is_initialized():
        # DistributedDataParallel would import this later. Its default arguments would then keep the group alive.
        import torch.distributed.nn  # noqa: F401

        backend = "cpu:gloo,cuda:nccl" if is_cuda_usable() else "gloo"
        # The other processes may wait for hours while the main process embeds a data set.
        distributed.init_process_group(backend, timeout=timedelta(days=1))
        # Threads of the group that outlive the interpreter abort the process.
        atexit.register(distributed.destroy_process_group)
        atexit.register(gc.collect)  # Runs first: finished trainers in reference cycles still hold the group.
    return World(distributed.get_rank(), distributed.get_world_size())
