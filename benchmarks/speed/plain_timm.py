"""Embed a directory with the usual timm loop, in float32 like Acclimate. This is the baseline of the embed case.

python benchmarks/speed/plain_timm.py IMAGES BACKBONE OUT.npz RUNTIME
"""

import argparse
import os
import sys
from collections.abc import Callable

import numpy as np
import timm
import torch
from torchvision.datasets import ImageFolder

IMAGE_SIZE = 224
INPUT_SHAPE = (3, IMAGE_SIZE, IMAGE_SIZE)
GPU_BATCH_SIZE = 128
CPU_BATCH_SIZE = 32
IMAGES_PER_OPENVINO_REQUEST = 4
MAX_WORKER_COUNT = 16


def compile_with_openvino(network: torch.nn.Module) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return a function that embeds a batch with `network`, in parallel OpenVINO requests."""
    sys.modules["openvino_telemetry"] = None  # This makes its import fail, which disables telemetry.
    import openvino

    request_shape = [IMAGES_PER_OPENVINO_REQUEST, *INPUT_SHAPE]
    model = openvino.convert_model(torch.export.export(network, (torch.zeros(request_shape),)))
    model.reshape(request_shape)
    options = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    queue = openvino.AsyncInferQueue(openvino.compile_model(model, "CPU", options))
    queue.set_callback(lambda request, output: np.copyto(output, request.get_output_tensor().data))

    def embed_batch(batch: torch.Tensor) -> torch.Tensor:
        padding_count = -len(batch) % IMAGES_PER_OPENVINO_REQUEST
        padded_batch = torch.cat([batch, batch[:1].expand(padding_count, -1, -1, -1)])
        embeddings = torch.empty(len(padded_batch), network.num_features).numpy()
        for start in range(0, len(padded_batch), IMAGES_PER_OPENVINO_REQUEST):
            rows = slice(start, start + IMAGES_PER_OPENVINO_REQUEST)
            queue.start_async(padded_batch[rows].numpy(), embeddings[rows])
        queue.wait_all()
        return torch.from_numpy(embeddings[: len(batch)])

    return embed_batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image_directory", metavar="IMAGES")
    parser.add_argument("backbone", metavar="BACKBONE")
    parser.add_argument("output_file", metavar="OUT.npz")
    parser.add_argument("runtime", choices=["PyTorch", "OpenVINO"])
    arguments = parser.parse_args()

    has_gpu = torch.cuda.is_available()
    device = "cuda" if has_gpu else "cpu"
    fixed_size = IMAGE_SIZE if "vit" in arguments.backbone else None
    network = timm.create_model(arguments.backbone, pretrained=True, num_classes=0, img_size=fixed_size).eval()
    data_config = timm.data.resolve_model_data_config(network) | {"input_size": INPUT_SHAPE}
    dataset = ImageFolder(arguments.image_directory, timm.data.create_transform(**data_config))
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_size=GPU_BATCH_SIZE if has_gpu else CPU_BATCH_SIZE,
        num_workers=min(MAX_WORKER_COUNT, os.cpu_count()),
        pin_memory=has_gpu,
    )
    embed_batch = compile_with_openvino(network) if arguments.runtime == "OpenVINO" else network.to(device)
    with torch.inference_mode():
        batches = [embed_batch(batch.to(device, non_blocking=True)) for batch, _ in loader]
        embeddings = torch.cat(batches).float().cpu()
    item_ids = [os.path.relpath(path, arguments.image_directory) for path, _ in dataset.samples]
    np.savez(arguments.output_file, x=embeddings, ids=item_ids)


if __name__ == "__main__":
    main()
