"""Run an encoder with OpenVINO, which is about 1.5 times as fast as PyTorch on a CPU, and choose between the two."""

import hashlib
import shutil
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acclimate.encoders.cache import get_cache_directory
from acclimate.encoders.device import Device
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.runtime import TorchRuntime
from acclimate.errors import AcclimateError
from acclimate.images.preprocessing import Pixels
from acclimate.numerics.arrays import Floats, l2_normalise
from acclimate.utils.files import make_temporary_path

# Conversion takes about two seconds, which is more than it saves on fewer input pixels than this.
MIN_PIXEL_COUNT = 200 * 224**2
# The largest accepted distance between the two runtimes' unit-norm embeddings. Float32 rounding gives about 1e-6.
MAX_PROBE_DISTANCE = 1e-3

_MODEL_FILE = "network.xml"
_TELEMETRY_PACKAGE = "openvino_telemetry"


class OpenVinoRuntime:
    """Embeds images with OpenVINO on the CPU.

    It runs one inference request for each core, which is faster than one request on all cores.

    Args:
        request_shape: The input shape of one request, N x H x W x C.
        model: An OpenVINO model from uint8 pixels to embeddings. It is reshaped in place.
        device: The CPU.

    Attributes:
        batch_size: The number of images that keeps all cores busy in one call of `embed_images`.
    """

    def __init__(self, request_shape: tuple[int, ...], model: Any, device: Device) -> None:
        """Compile `model` in float32 for inputs of `request_shape`, and create a queue of parallel requests."""
        openvino = _import_openvino()
        self._request_shape = request_shape
        model.reshape(list(request_shape))
        options = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "ENABLE_CPU_PINNING": "NO",  # With pinning, several processes would all use the first cores.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": str(torch.get_num_threads()),  # OpenVINO ignores OMP_NUM_THREADS.
        }
        self._requests = openvino.AsyncInferQueue(openvino.Core().compile_model(model, "CPU", options))
        self._requests.set_callback(lambda request, outputs: outputs.append(request.get_output_tensor().data.copy()))
        _, height, width, _ = request_shape
        self.batch_size = 2 * len(self._requests) * device.get_inference_batch_size(height * width)

    def embed_images(self, images: Sequence[Pixels]) -> Floats:
        """Return the float32 embeddings, N x D, of N preprocessed `images`.

        The images are split among parallel requests. These have a fixed size, so the last is padded with zeros.
        """
        request_size = self._request_shape[0]
        request_outputs: list[list[Floats]] = []
        for start in range(0, len(images), request_size):
            request_images = images[start : start + request_size]
            padded_batch = np.zeros(self._request_shape, np.uint8)
            padded_batch[: len(request_images)] = request_images
            request_outputs.append([])
            self._requests.start_async(padded_batch, request_outputs[-1])
        self._requests.wait_all()
        return np.concatenate([embeddings for (embeddings,) in request_outputs])[: len(images)]


def select_runtime(encoder: Encoder, image_count: int, use_cache: bool = False) -> TorchRuntime | OpenVinoRuntime:
    """Return the faster runtime for embedding `image_count` images with `encoder`: OpenVINO or PyTorch.

    OpenVINO is used only on a CPU, if it is installed, there are enough pixels to repay the conversion of the network,
    and that conversion succeeds.

    Args:
        encoder: The encoder to run.
        image_count: The number of images that the caller will embed.
        use_cache: Whether to cache the OpenVINO model of a pretrained encoder, so that it is converted only once.
    """
    device = Device.detect()
    pixel_count = image_count * encoder.preprocessing.pixel_count
    if device.name != "cpu" or pixel_count < MIN_PIXEL_COUNT or not find_spec("openvino"):
        return TorchRuntime(encoder)
    return _create_openvino_runtime(encoder, device, use_cache) or TorchRuntime(encoder)


def _create_openvino_runtime(encoder: Encoder, device: Device, use_cache: bool) -> OpenVinoRuntime | None:
    """Convert the network of `encoder` to OpenVINO, and return a runtime for it.

    With `use_cache`, a converted pretrained network is read from the cache directory, or written there.

    Returns:
        The runtime, or None if OpenVINO cannot convert the network, or its embeddings differ from PyTorch's.
    """
    model_directory = _get_model_directory(encoder) if use_cache else None
    request_size = device.get_inference_batch_size(encoder.preprocessing.pixel_count) // 2
    request_shape = (request_size, *encoder.preprocessing.shape)
    try:
        if model_directory and model_directory.exists():
            model = _import_openvino().Core().read_model(model_directory / _MODEL_FILE)
            return OpenVinoRuntime(request_shape, model, device)
        torch_runtime = TorchRuntime(encoder)
        model = _convert_network(torch_runtime, request_shape)
        runtime = OpenVinoRuntime(request_shape, model.clone(), device)
    except AcclimateError:
        raise
    except Exception:  # OpenVINO lacks some of timm's operations, and tracing raises errors of any type.
        return None
    if not _has_same_output(runtime, torch_runtime):
        return None
    if model_directory:
        _save_model(model, model_directory)
    return runtime


def _get_model_directory(encoder: Encoder) -> Path | None:
    """Return the cache directory for the OpenVINO model of `encoder`, or None unless it has timm's own weights."""
    if not encoder.spec or encoder.spec.weights:
        return None
    key = f"{encoder.cache_key} {version('openvino')} {version('timm')}"
    return get_cache_directory() / f"network-{hashlib.sha256(key.encode()).hexdigest()[:20]}"


def _has_same_output(runtime: OpenVinoRuntime, torch_runtime: TorchRuntime) -> bool:
    """Return whether OpenVINO and PyTorch give nearly the same embedding for a black-to-white test image."""
    height, width, channel_count = torch_runtime.preprocessing.shape
    gradient = np.linspace(0, 255, height, dtype=np.uint8)[:, None, None]
    images = [np.tile(gradient, (1, width, channel_count))]
    difference = l2_normalise(torch_runtime.embed_images(images)) - l2_normalise(runtime.embed_images(images))
    return bool(np.linalg.norm(difference) <= MAX_PROBE_DISTANCE)


class _PixelInput(torch.nn.Sequential):
    """Runs its layers on uint8 pixels, N x H x W x C, converted to N x C x H x W on a scale of 0 to 1."""

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Convert uint8 `pixels`, N x H x W x C, to N x C x H x W on a scale of 0 to 1, and run the layers on them."""
        return super().forward(pixels.permute(0, 3, 1, 2).float() * (1 / 255))


def _convert_network(runtime: TorchRuntime, input_shape: tuple[int, ...]) -> Any:
    """Return the normalisation and network of `runtime` as an OpenVINO model for uint8 pixels of `input_shape`.

    OpenVINO's PyTorch frontend is called directly, because `convert_model` sends telemetry.
    """
    openvino = _import_openvino()
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        module = _PixelInput(runtime.normalise, runtime.network).eval()
        program = torch.export.export(module, (torch.zeros(input_shape, dtype=torch.uint8),))
        decoder = TorchFXPythonDecoder.from_exported_program(program, dynamic_shapes=False)
    frontend = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
    return frontend.convert(frontend.load(decoder))


def _save_model(model: Any, directory: Path) -> None:
    """Write the OpenVINO `model` to the cache `directory`, atomically.

    Failures are ignored, such as a full disk, or another process having written the directory first.
    """
    temporary_directory = make_temporary_path(directory)
    with suppress(OSError, RuntimeError):
        _import_openvino().save_model(model, temporary_directory / _MODEL_FILE, compress_to_fp16=False)
        temporary_directory.rename(directory)
    shutil.rmtree(temporary_directory, ignore_errors=True)


def _import_openvino() -> Any:
    """Import and return `openvino`, with its telemetry package hidden. Otherwise the import itself sends telemetry."""
    should_hide_telemetry = _TELEMETRY_PACKAGE not in sys.modules
    if should_hide_telemetry:
        sys.modules[_TELEMETRY_PACKAGE] = None  # type: ignore[assignment]
    try:
        import openvino.frontend
    finally:
        if should_hide_telemetry:
            del sys.modules[_TELEMETRY_PACKAGE]
    return openvino
