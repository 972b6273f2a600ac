"""Embed images on a Ray cluster, with the same decoding and the same network as on one machine.

A worker first tries each file at the driver's path. The driver then sends the content of every file that the worker
could not read there, such as those in the driver's cache or temporary directory.
"""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from acclimate.encoders.batches import BatchResult, EmbeddingJob, embed_batches
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors import MissingDependencyError
from acclimate.errors.encoders import ClusterError
from acclimate.images.preprocessing import Pixels

IMAGES_PER_TASK = 256
MAX_CONTENT_BYTES_PER_TASK = 2**25
MAX_ATTEMPTS = 4

active_address: ContextVar[str | None] = ContextVar("active_address", default=None)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Embed images on a Ray cluster within the block.

    Args:
        address: The address of the cluster, as `ray.init` takes it. None embeds on this machine.

    Raises:
        MissingDependencyError: If Ray is not installed.
    """
    if address and not find_spec("ray"):
        raise MissingDependencyError('A cluster requires an extra: pip install ".[ray]"', extra="ray")
    token = active_address.set(address)
    try:
        yield
    finally:
        active_address.reset(token)


def embed_on_cluster(jobs: list[EmbeddingJob], encoder: Encoder) -> Iterator[BatchResult[EmbeddingJob]]:
    """Embed `jobs` on the Ray cluster that `on_cluster` has selected. A lost worker is replaced, and its task retried.

    Args:
        jobs: The files to embed. They need to be readable only on the driver.
        encoder: An encoder whose `spec` is set, so that workers can load it.

    Yields:
        Pairs of mappings: from job to embedding, and from unreadable job to the reason. Each job occurs exactly once,
        in any order.

    Raises:
        ClusterError: If the cluster cannot be reached, or a task fails on it.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    address = active_address.get()
    owns_connection = not ray.is_initialized()
    if owns_connection:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise ClusterError(f"No Ray cluster responds at {address}.", address=address) from error
    try:
        yield from _Scheduler(jobs, encoder).run_tasks()
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        raise ClusterError(f"The cluster failed: {' '.join(str(cause).split())}", address=address) from error
    finally:
        if owns_connection:
            ray.shutdown()


class _Task(NamedTuple):
    """One call to a Ray worker.

    Attributes:
        jobs: The files to embed. It is empty for a worker's first call, which loads the encoder.
        sends_content: Whether the driver sends the bytes of the files, because a worker could not read their paths.
        attempt: The number of this attempt, from 1.
    """

    jobs: Sequence[EmbeddingJob]
    sends_content: bool = False
    attempt: int = 1


class _Scheduler:
    """Distributes embedding jobs to Ray workers. Each runs one task at a time, which bounds the memory in use."""

    def __init__(self, jobs: list[EmbeddingJob], encoder: Encoder) -> None:
        """Split `jobs` into tasks, and plan one worker for each GPU of the cluster, or else for each CPU.

        There are no more workers than tasks, and none starts yet. An `encoder` with custom weights is copied to Ray's
        object store.
        """
        import ray

        self._pending = deque(map(_Task, batched(jobs, IMAGES_PER_TASK, strict=False)))
        self._running: dict[Any, tuple[Any, _Task]] = {}
        self._idle_workers: list[Any] = []
        resources = ray.cluster_resources()
        gpu_count = int(resources.get("GPU", 0))
        self._worker_count = max(1, min(len(self._pending), gpu_count or int(resources.get("CPU", 0))))
        # With a GPU each, workers share the node's cores for decoding.
        self._worker_class: Any = ray.remote(num_gpus=min(gpu_count, 1), num_cpus=0 if gpu_count else 1)(_Worker)
        custom_encoder = None
        if encoder.spec and encoder.spec.weights:  # Workers download pretrained weights themselves.
            custom_encoder = encoder.clone()
            custom_encoder.network.cpu()
        self._load_arguments = (encoder.spec, ray.put(custom_encoder), len(jobs) // self._worker_count)

    def run_tasks(self) -> Iterator[BatchResult[EmbeddingJob]]:
        """Start the workers, yield the non-empty results until every job is done, and stop the workers.

        A result is a pair of mappings: from job to embedding, and from unreadable job to the reason.
        """
        import ray

        try:
            for _ in range(self._worker_count):
                self._start_worker()
            # A worker that is still waiting for resources does not delay the end.
            while self._pending or any(task.jobs for _, task in self._running.values()):
                results = self._collect_results()
                while self._pending and self._idle_workers:
                    results.append(self._submit_task(self._pending.popleft()))
                yield from filter(any, results)
        finally:
            busy_workers = [worker for worker, _ in self._running.values()]
            for worker in self._idle_workers + busy_workers:
                ray.kill(worker)

    def _start_worker(self, attempt: int = 1) -> None:
        """Create a Ray actor, and start the task that loads its encoder. `attempt` counts the tries to start it."""
        worker = self._worker_class.remote()
        future = worker.start_runtime.remote(*self._load_arguments)
        self._running[future] = (worker, _Task([], attempt=attempt))

    def _submit_task(self, task: _Task) -> BatchResult[EmbeddingJob]:
        """Send `task` to an idle worker, without waiting for its embeddings.

        If the task sends file contents, the driver reads them first, and queues the jobs beyond the size limit as a new
        task.

        Returns:
            An empty mapping of embeddings, and the reason for each job whose file the driver cannot read.
        """
        unreadable: dict[EmbeddingJob, str] = {}
        contents: dict[EmbeddingJob, bytes] = {}
        if task.sends_content:
            contents, unreadable = _read_contents(task.jobs)
            if remaining_jobs := task.jobs[len(contents) + len(unreadable) :]:
                self._pending.appendleft(task._replace(jobs=remaining_jobs))
            task = task._replace(jobs=list(contents))
        if task.jobs:
            worker = self._idle_workers.pop()
            future = worker.embed_contents.remote(contents) if contents else worker.embed_files.remote(task.jobs)
            self._running[future] = (worker, task)
        return {}, unreadable

    def _collect_results(self) -> list[BatchResult[EmbeddingJob]]:
        """Wait for one task to end, and return its (embeddings by job, failure reasons by job) for each batch.

        If the worker has died, it is replaced, its task is queued again, and the result is empty. Files that the worker
        could not read by path are not failures yet: they are queued again, for the driver to send their contents.

        Raises:
            RayError: If the worker's code raised an exception, or the task has failed `MAX_ATTEMPTS` times.
        """
        import ray

        (future,), _ = ray.wait(list(self._running))
        worker, task = self._running.pop(future)
        try:
            results: list[BatchResult[EmbeddingJob]] = ray.get(future) or []
        except ray.exceptions.RayError as error:
            ray.kill(worker)
            # RayTaskError wraps an exception of the worker's own code, which a retry would raise again.
            if isinstance(error, ray.exceptions.RayTaskError) or task.attempt == MAX_ATTEMPTS:
                raise
            if task.jobs:
                self._pending.appendleft(task._replace(attempt=task.attempt + 1))
            self._start_worker(1 if task.jobs else task.attempt + 1)
            return []
        self._idle_workers.append(worker)
        if task.sends_content:
            return results
        if unread_jobs := [job for _, unreadable in results for job in unreadable]:
            self._pending.appendleft(_Task(unread_jobs, sends_content=True))
        return [(embeddings, {}) for embeddings, _ in results]


def _read_contents(jobs: Sequence[EmbeddingJob]) -> tuple[dict[EmbeddingJob, bytes], dict[EmbeddingJob, str]]:
    """Read the files of `jobs` in order, and stop once `MAX_CONTENT_BYTES_PER_TASK` bytes have been read.

    Returns:
        A mapping from each job that was read to its bytes, and one from each job that failed to the error message.
    """
    contents = {}
    unreadable = {}
    byte_count = 0
    for job in jobs:
        try:
            contents[job] = job.file.path.read_bytes()
            byte_count += len(contents[job])
        except OSError as error:
            unreadable[job] = error.strerror or str(error)
        if byte_count >= MAX_CONTENT_BYTES_PER_TASK:
            break
    return contents, unreadable


class _Worker:
    """A Ray actor that holds one encoder."""

    def start_runtime(self, spec: EncoderSpec, custom_encoder: Encoder | None, image_count: int) -> None:
        """Load the encoder, and select the faster runtime for embedding about `image_count` images on this worker.

        The encoder is `custom_encoder`, or else the pretrained one that `spec` names.
        """
        from acclimate.encoders.loading import load_encoder
        from acclimate.encoders.openvino_runtime import select_runtime

        self._encoder = custom_encoder or load_encoder(spec)
        self._runtime = select_runtime(self._encoder, image_count, use_cache=True)

    def embed_files(self, jobs: Sequence[EmbeddingJob]) -> list[BatchResult[EmbeddingJob]]:
        """Read the files of `jobs` at the driver's paths, and return each batch's embeddings and failure reasons.

        A file that is missing on this machine, or has another digest here, is reported as unreadable.
        """
        return self._embed_jobs(jobs, partial(EmbeddingJob.load_pixels, preprocessing=self._encoder.preprocessing))

    def embed_contents(self, contents: dict[EmbeddingJob, bytes]) -> list[BatchResult[EmbeddingJob]]:
        """Embed the file bytes that the driver has sent, and return each batch's embeddings and failure reasons.

        The decoder takes paths, so `contents` is written to temporary files first.
        """
        with TemporaryDirectory(prefix="acclimate-") as directory:
            local_jobs = {}
            for index, (job, content) in enumerate(contents.items()):
                path = Path(directory, f"{index}{job.file.path.suffix}")  # Decoding depends on the suffix.
                path.write_bytes(content)
                local_jobs[job] = job._replace(file=job.file._replace(path=path))
            return self._embed_jobs(
                list(contents), lambda job: local_jobs[job].load_pixels(self._encoder.preprocessing)
            )

    def _embed_jobs(
        self, jobs: Sequence[EmbeddingJob], decode: Callable[[EmbeddingJob], Pixels]
    ) -> list[BatchResult[EmbeddingJob]]:
        """Read `jobs` with `decode` and embed them. Return (embeddings by job, failure reasons by job) per batch."""
        return list(embed_batches(jobs, decode, self._runtime.embed_images, self._runtime.batch_size))
