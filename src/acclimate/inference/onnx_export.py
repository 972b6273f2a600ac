"""Convert an encoder and a head to one ONNX graph."""

import io
import logging
import timeit
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import torch
from onnxscript import ir
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear, normalize

from acclimate.core.model import Linear, Model
from acclimate.encoders.architectures.base import get_first_line
from acclimate.encoders.encoder import Encoder
from acclimate.errors.inference import OnnxExportError
from acclimate.numerics.int8 import quantise_losslessly

OPSET = 18
MAX_CAUSE_LENGTH = 200
# A graph must support batches of this size. Some of PyTorch's own kernels have a bound, but a higher one.
REQUIRED_BATCH_SIZE = 1024


class _LogitsModule(torch.nn.Module):
    """A PyTorch module that computes the logits of `model` from images, or from embeddings if `encoder` is None."""

    def __init__(self, model: Model, encoder: Encoder | None) -> None:
        """Copy the layers of `model` to tensors, and move the network of `encoder`, if any, to the CPU."""
        super().__init__()
        self.network = encoder.network.cpu() if encoder else torch.nn.Identity()
        self.unit_length = model.unit_length
        self.bottleneck = _convert_to_tensors(model.bottleneck) if model.bottleneck else []
        self.head = _convert_to_tensors(model.head)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the N x K logits for `inputs`, by applying any encoder, any bottleneck layer, and the linear head.

        With `unit_length`, the input and the output of the bottleneck are L2-normalised.
        """
        features = self.network(inputs)
        if self.bottleneck and self.unit_length:
            features = normalize(linear(normalize(features), *self.bottleneck))
        elif self.bottleneck:
            features = linear(features, *self.bottleneck)
        return linear(features, *self.head)


def write_onnx(file: Path, model: Model, encoder: Encoder | None) -> None:
    """Write a graph from normalised images to logits, for any batch size.

    Args:
        file: The path to write.
        model: The head.
        encoder: The encoder, which is moved to the CPU. With None, the graph takes embeddings.

    Raises:
        OnnxExportError: If PyTorch cannot export the encoder's network.
    """
    module = _LogitsModule(model, encoder).eval()
    program = convert_to_onnx(module, _create_example_input(2, model, encoder), "The model")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # These are stack traces, which contain the paths of the user's machine.
    if encoder and encoder.config.is_quantised:
        _store_weights_as_int8(program.model.graph)
    program.save(file)


@torch.inference_mode()
def measure_latency(model: Model, encoder: Encoder | None) -> float:
    """Return the seconds that `encoder` and `model` take for one item in PyTorch, in float32 on one CPU thread."""
    module = _LogitsModule(model, encoder).eval()
    example = _create_example_input(1, model, encoder)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return min(timeit.repeat(lambda: module(example), number=1, repeat=4))
    finally:
        torch.set_num_threads(thread_count)


def convert_to_onnx(network: torch.nn.Module, example: Tensor, description: str) -> torch.onnx.ONNXProgram:
    """Return the ONNX graph of `network`, for any batch size.

    Args:
        network: A module in evaluation mode, on the CPU.
        example: An input with a batch size of 2 or more.
        description: The subject of the error message, such as "The backbone resnet18".

    Raises:
        OnnxExportError: If PyTorch cannot export the network, or only for some batch sizes.
    """
    batch_size_error = OnnxExportError(
        f"{description} cannot be exported to ONNX: its code depends on the batch size, as a loop over images does.",
        depends_on_batch_size=True,
    )
    try:
        # The fused attention kernels return other strides than their decompositions, which breaks a later `view`.
        with _silence_exporter(), sdpa_kernel(SDPBackend.MATH):
            program = torch.onnx.export(
                network,
                (example,),
                input_names=["input"],
                output_names=["scores"],
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # Tracing raises errors of any type.
        cause = _get_root_cause(error)
        if "inferred a static shape" in str(cause):
            raise batch_size_error from error
        raise OnnxExportError(
            f"{description} cannot be exported to ONNX: {get_first_line(cause)[:MAX_CAUSE_LENGTH]}"
        ) from error
    assert program is not None and program.exported_program is not None
    # Above a bound that tracing inferred, the graph would run and give wrong results.
    if _get_max_batch_size(program.exported_program) < REQUIRED_BATCH_SIZE:
        raise batch_size_error
    return program


def _convert_to_tensors(layer: Linear) -> list[Tensor]:
    """Return the weight and the bias of `layer` as float32 tensors."""
    return [torch.tensor(array, dtype=torch.float32) for array in (layer.weight, layer.bias)]


def _create_example_input(batch_size: int, model: Model, encoder: Encoder | None) -> Tensor:
    """Return a batch of zeros with the model's input shape: images for `encoder`, or embeddings if it is None."""
    if encoder is None:
        return torch.zeros(batch_size, model.embedding_dim)
    height, width, channel_count = encoder.preprocessing.shape
    return torch.zeros(batch_size, channel_count, height, width)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's warnings and log, and the partial graph that it prints when it fails."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_level)


def _get_max_batch_size(program: torch.export.ExportedProgram) -> float:
    """Return the upper bound that tracing inferred for the first dimension of the input, or infinity."""
    (input_node,) = program.graph.find_nodes(op="placeholder", target=program.graph_signature.user_inputs[0])
    batch_symbol = input_node.meta["val"].shape[0].node.expr
    return float(program.range_constraints[batch_symbol].upper)


def _get_root_cause(error: Exception) -> Exception:
    """Return the innermost exception in the `__cause__` chain of `error`, or `error` if it has no cause."""
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    return error


def _store_weights_as_int8(graph: ir.Graph) -> None:
    """Replace each quantised float weight of the ONNX `graph` by int8 values, scales, a Cast and a Mul, in place.

    A runtime folds those nodes into a constant once. It would run a DequantizeLinear node for every batch.
    """
    for name, weight in list(graph.initializers.items()):
        if weight.const_value is None:
            continue
        values_and_scales = quantise_losslessly(weight.const_value.numpy())
        if values_and_scales is None:
            continue
        values = ir.val(f"{name}.0", const_value=ir.tensor(values_and_scales[0]))
        scales = ir.val(f"{name}.1", const_value=ir.tensor(values_and_scales[1]))
        graph.register_initializer(values)
        graph.register_initializer(scales)
        cast = ir.node("Cast", [values], {"to": ir.DataType.FLOAT})
        product = ir.node("Mul", [cast.outputs[0], scales])
        graph.insert_before(graph[0], [cast, product])
        weight.replace_all_uses_with(product.outputs[0])
        del graph.initializers[name]
