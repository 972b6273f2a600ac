"""The device that runs networks, and its floating-point precision."""

import ctypes
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from acclimate.utils.shared_override import SharedOverride

logger = logging.getLogger(__name__)

# For images of 224 x 224 pixels. On a CPU, a larger batch only evicts activations from the cache.
_INFERENCE_BATCH_SIZES = {"cuda": 128, "mps": 32, "cpu": 8}
_MAX_BATCH_SIZE_FACTOR = 16
# The parameter numbers of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class Device:
    """A PyTorch device. Embeddings are computed in float32 on every device, and only training uses mixed precision.

    Attributes:
        name: "cuda", "mps" or "cpu".
        has_bfloat16: Whether the device supports bfloat16 natively. Emulated bfloat16 is slower than float32.
    """

    name: str
    has_bfloat16: bool

    @classmethod
    def detect(cls) -> Device:
        """Return a usable GPU if there is one, or else the CPU."""
        if is_cuda_usable():
            return cls("cuda", torch.cuda.is_bf16_supported(including_emulation=False))
        if torch.backends.mps.is_available():
            return cls("mps", has_bfloat16=False)
        return cls("cpu", torch.cpu._is_avx512_bf16_supported())

    def get_inference_batch_size(self, pixel_count: int) -> int:
        """Return the batch size for images of `pixel_count` pixels each.

        Smaller images get larger batches, or loading the weights from memory would dominate the time.
        """
        factor = min(max(224**2 // pixel_count, 1), _MAX_BATCH_SIZE_FACTOR)
        return _INFERENCE_BATCH_SIZES[self.name] * factor

    def create_autocast(self) -> torch.autocast:
        """Return the mixed-precision context for training: bfloat16 if supported, else float16 on CUDA, else none."""
        if self._uses_float16:
            return torch.autocast(self.name, torch.float16)
        return torch.autocast(self.name if self.has_bfloat16 else "cpu", torch.bfloat16, enabled=self.has_bfloat16)

    def create_gradient_scaler(self) -> torch.GradScaler:
        """Return a scaler that prevents gradient underflow in float16. It is disabled in any other precision."""
        return torch.GradScaler("cuda", enabled=self._uses_float16)

    @property
    def _uses_float16(self) -> bool:
        """Whether training uses float16, which is the case on a CUDA GPU without native bfloat16."""
        return self.name == "cuda" and not self.has_bfloat16


def is_cuda_usable() -> bool:
    """Return whether a test operation runs on a CUDA GPU. If there is a GPU and the operation fails, log a warning.

    `torch.cuda.is_available` is not enough: it is also true if the PyTorch build has no kernels for that GPU.
    """
    if not torch.cuda.is_available():
        return False
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        _warn_cpu_fallback(str(error).strip().partition("\n")[0])
        return False
    return True


@cache
def _warn_cpu_fallback(cause: str) -> None:
    """Log that the CPU is used because PyTorch cannot run on the GPU, once for each distinct `cause`."""
    logger.warning("Using the CPU, because the installed PyTorch cannot run on the GPU: %s", cause)


@SharedOverride
@contextmanager
def ieee_float32() -> Iterator[None]:
    """Disable reduced-precision float32 modes, such as TF32, within the block, and then restore the settings.

    cuDNN uses TF32 by default, and the program that imports Acclimate may enable such modes too.
    """
    backends = torch.backends
    operators = [backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.conv]  # type: ignore[attr-defined]
    previous_precisions = [operator.fp32_precision for operator in operators]
    try:
        for operator in operators:
            operator.fp32_precision = "ieee"
        with backends.cudnn.flags(enabled=backends.cudnn.enabled, allow_tf32=False, fp32_precision="ieee"):
            yield
    finally:
        for operator, precision in zip(operators, previous_precisions, strict=True):
            operator.fp32_precision = precision


def retain_freed_memory() -> None:
    """Make glibc's allocator keep large freed blocks for reuse, in the whole process. Do nothing without glibc.

    By default it returns each layer's output to the system, and the page faults can take half of the run time.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # Older releases reject the larger threshold.
    if libc.mallopt(_M_MMAP_THRESHOLD, 2**28) or libc.mallopt(_M_MMAP_THRESHOLD, 2**25):
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
