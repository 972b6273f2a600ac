"""Check that a backbone is deterministic and can be exported, before anyone labels an image."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING

import numpy as np

from acclimate.encoders.cache import get_or_compute
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.spec import DEFAULT_BACKBONE, EncoderSpec
from acclimate.errors.inference import BackboneCheckError, BackboneDefect
from acclimate.inference.export_files import is_export

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

logger = logging.getLogger(__name__)

# The distance between two embeddings of one image, as a fraction of their norm, that float32 rounding may cause.
MAX_RELATIVE_ERROR = 1e-3

# The keys of the checks that have passed in this process, whichever cache directory it used.
_passed_keys: set[str] = set()


def check_backbone(spec: EncoderSpec, weights_file: Path | None) -> None:
    """Check that each embedding depends on its image alone, and that the network can be exported to ONNX.

    A trial export takes seconds, so a pass is cached for each architecture and input shape. For a timm name, a cached
    pass does not load PyTorch. The default backbone is not checked.

    Args:
        spec: The resolved spec of the encoder.
        weights_file: Its safetensors file. Ignored for timm's pretrained weights.

    Raises:
        BackboneCheckError: If the embeddings are invalid, random or dependent on the batch.
        OnnxExportError: If the network cannot be exported.
    """

    @cache
    def get_encoder() -> Encoder:
        """Load and return the encoder to check. It is loaded at most once, and only if a check needs it."""
        from acclimate.encoders.loading import load_encoder

        # A separate instance, since tracing can leave fake tensors in a network's own caches.
        return load_encoder(spec, weights_file)

    if not spec.weights and spec.backbone == DEFAULT_BACKBONE:
        return
    subject = _describe_graph(get_encoder()) if spec.weights else repr(spec)
    if spec.is_user_module:  # No cache key covers all the code that a module may call.
        _check_determinism(get_encoder())
    else:
        _run_once(f"determinism {subject}", lambda: _check_determinism(get_encoder()))
    if not (weights_file and is_export(weights_file.parent)):  # The backbone of an export has been exported before.
        _run_once(f"export {subject}", lambda: _check_export(get_encoder()))


def _run_once(subject: str, check: Callable[[], None]) -> None:
    """Run `check` unless the cache records a pass for `subject` with the installed torch, timm and onnxscript.

    `subject` identifies the check and the backbone. `check` fails by raising an error, which is never cached.
    """
    versions = [version(library) for library in ("torch", "timm", "onnxscript")]
    key = f"backbone check {hashlib.sha256(repr([subject, versions]).encode()).hexdigest()}"

    def run_check() -> str:
        """Run `check` unless it has already passed in this process, and return the text to cache."""
        if key not in _passed_keys:
            check()
        return "passed"

    get_or_compute(key, run_check)
    _passed_keys.add(key)


def _create_probe_images(encoder: Encoder) -> Tensor:
    """Return three noise images, N x C x H x W, that differ in brightness so that batch statistics differ too."""
    import torch

    height, width, channel_count = encoder.preprocessing.shape
    noise = torch.rand(3, channel_count, height, width, generator=torch.Generator().manual_seed(0))
    return noise + torch.tensor([-0.5, -1.0, 0.0]).view(-1, 1, 1, 1)


def _check_determinism(encoder: Encoder) -> None:
    """Raise `BackboneCheckError` if an image's embedding changes in a second run, alone, or in another batch."""
    images = _create_probe_images(encoder)
    expected = _embed_probe_images(encoder, images)

    def is_reproduced(indices: list[int]) -> bool:
        """Return whether the test images at `indices`, embedded as one batch, match their first embeddings."""
        actual = _embed_probe_images(encoder, images[indices])
        tolerance = MAX_RELATIVE_ERROR * np.linalg.norm(expected[indices])
        return actual.shape[1] == expected.shape[1] and bool(np.linalg.norm(actual - expected[indices]) <= tolerance)

    if not is_reproduced([0, 1, 2]):
        raise _create_error(
            encoder,
            "not_deterministic",
            "is not deterministic: it gives one image different embeddings in evaluation mode. "
            "Disable its dropout, masking or other randomness.",
        )
    if not is_reproduced([1]) or not is_reproduced([2, 0]):
        raise _create_error(
            encoder,
            "batch_dependent",
            "gives an image an embedding that depends on the other images of its batch, "
            "as batch normalisation without running statistics does.",
        )


def _embed_probe_images(encoder: Encoder, images: Tensor) -> np.ndarray:
    """Return the embeddings of N `images`. Raise `BackboneCheckError` unless the network gives finite N x D values."""
    import torch

    from acclimate.encoders.architectures.base import get_first_line

    network = encoder.network.eval()
    try:
        with torch.no_grad():
            # A copy, because the network may modify its input.
            embeddings = network(images.clone()).float().numpy()
    except Exception as error:  # The user's own code raises errors of any type.
        problem = f"fails at batch size {len(images)}: {get_first_line(error)}"
        raise _create_error(encoder, "exception", problem) from error
    if embeddings.ndim != 2 or len(embeddings) != len(images):
        problem = f"must return N x D embeddings for N images, but returns {embeddings.shape} for {len(images)}."
        raise _create_error(encoder, "output_shape", problem)
    if not np.isfinite(embeddings).all():
        raise _create_error(encoder, "not_finite", "returns NaN or infinite embeddings. Check its weights.")
    return embeddings


def _create_error(encoder: Encoder, defect: BackboneDefect, problem: str) -> BackboneCheckError:
    """Return a `BackboneCheckError` of the kind `defect`, with the message "The backbone <name> <problem>"."""
    return BackboneCheckError(f"The backbone {encoder.name} {problem}", backbone=encoder.name, defect=defect)


def _check_export(encoder: Encoder) -> None:
    """Convert the network of `encoder` to ONNX as a trial. Raise `OnnxExportError` if that fails."""
    from acclimate.inference.onnx_export import convert_to_onnx

    logger.info("Checking that %s can be exported. This is done once for each architecture.", encoder.name)
    convert_to_onnx(encoder.network.eval(), _create_probe_images(encoder)[:2], f"The backbone {encoder.name}")


def _describe_graph(encoder: Encoder) -> str:
    """Return a cache key for the computation graph of `encoder`, which does not depend on its weights.

    It covers the configuration and the input shape, and for a user's module the code of each layer.
    """
    parts: list[object] = [_remove_class_names(encoder.config.to_dict()), encoder.preprocessing.shape]
    if encoder.is_user_module:
        parts += map(_describe_code, encoder.network.modules())
    return repr(parts)


def _remove_class_names(config: object) -> object:
    """Return a nested `config` without transformers' "id2label" and "label2id", which do not affect the graph."""
    if not isinstance(config, dict):
        return config
    return {key: _remove_class_names(value) for key, value in config.items() if key not in ("id2label", "label2id")}


def _describe_code(module: Module) -> list[object]:
    """Return the bytecode of the methods of `module`, and its public scalar attributes, for use in a cache key.

    The architecture name of a user's module identifies only its layers, so it does not change when the code does.
    """
    parts: list[object] = []
    members = vars(type(module)) | vars(module) | {"forward": module.forward}
    for name, value in members.items():
        code = getattr(value, "__code__", None)
        if isinstance(code, CodeType):
            constants = [constant for constant in code.co_consts if isinstance(constant, int | float | str)]
            parts.append((name, code.co_code, code.co_names, constants))
        elif isinstance(value, int | float | str) and not name.startswith("_"):
            parts.append((name, value))
    return parts
