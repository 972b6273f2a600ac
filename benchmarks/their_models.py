"""Compare an imported classifier with the same one in its own library: predictions on 200 images, and latency.

python benchmarks/their_models.py DATA/office31/webcam
"""

import argparse
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
import torchvision
import transformers
from PIL import Image
from results import print_header, print_row

from acclimate.images.types import Resize
from acclimate.model_import.loading import load_starting_model
from acclimate.prediction.dataset_classifier import DatasetClassifier
from acclimate.prediction.predictor import Predictor
from acclimate.utils.sampling import sample_evenly

IMAGE_COUNT = 200
BATCH_SIZE = 8
TIMING_REPEAT_COUNT = 30
IMAGENET_CLASS_NAMES = [str(index) for index in range(1000)]
TRANSFORMERS_MODEL_ID = "microsoft/resnet-50"


@dataclass(frozen=True)
class LibraryClassifier:
    """An ImageNet classifier in its own library, and the arguments with which a user would import it.

    Attributes:
        title: The library and the architecture.
        compute_logits: Maps N x 3 x H x W inputs to N x 1000 logits.
        transform: The library's preprocessing, from an image to a 3 x H x W input.
        path: The saved model.
        backbone: The architecture, if the saved model does not name it.
        resize: The resize mode, if the saved model does not name it.
    """

    title: str
    compute_logits: Callable[[torch.Tensor], torch.Tensor]
    transform: Callable[[Image.Image], torch.Tensor]
    path: Path
    backbone: str | None = None
    resize: Resize | None = None


def save_classifiers(directory: Path) -> Iterator[LibraryClassifier]:
    """Save a classifier of each library in `directory`, and yield it."""
    timm_network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    timm.models._hub.save_for_hf(timm_network, directory / "timm", safe_serialization=True)
    timm_transform = timm.data.create_transform(**timm.data.resolve_model_data_config(timm_network))
    yield LibraryClassifier("timm, ResNet-18", timm_network, timm_transform, directory / "timm")

    torchvision_network = torchvision.models.resnet18().eval()
    torchvision_network.load_state_dict(timm_network.state_dict())
    torch.save(torchvision_network.state_dict(), directory / "torchvision.pt")
    yield LibraryClassifier(
        "torchvision, ResNet-18",
        torchvision_network,
        torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms(),
        directory / "torchvision.pt",
        backbone="torchvision/resnet18",
        resize="crop",
    )

    model = transformers.AutoModelForImageClassification.from_pretrained(TRANSFORMERS_MODEL_ID).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(TRANSFORMERS_MODEL_ID)
    model.save_pretrained(directory / "transformers")
    processor.save_pretrained(directory / "transformers")
    yield LibraryClassifier(
        "transformers, ResNet-50",
        lambda inputs: model(inputs).logits,
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
        directory / "transformers",
    )


@torch.inference_mode()
def print_comparison(classifier: LibraryClassifier, paths: Sequence[Path]) -> None:
    """Print the agreement on the images at `paths`, and the latency of `predict_proba` and of the network alone."""
    inputs = torch.stack([classifier.transform(Image.open(path).convert("RGB")) for path in paths])
    logits = torch.cat([classifier.compute_logits(batch) for batch in inputs.split(BATCH_SIZE)])
    expected_labels = logits.argmax(1).numpy()
    with load_starting_model(
        classifier.path, IMAGENET_CLASS_NAMES, classifier.backbone, size=None, resize=classifier.resize
    ) as imported:
        predictor = Predictor(DatasetClassifier.from_model(imported.model))
        agreement = np.mean(predictor.predict_proba(paths).argmax(1) == expected_labels)
        image = Image.open(paths[0]).convert("RGB")
        predictor_durations = []
        network_durations = []
        for _ in range(TIMING_REPEAT_COUNT):  # The calls alternate, so that a change in load affects both.
            predictor_durations.append(timeit.timeit(lambda: predictor.predict_proba(image), number=1))
            network_durations.append(timeit.timeit(lambda: classifier.compute_logits(inputs[:1]), number=1))
    predictor_seconds = median(predictor_durations)
    network_seconds = median(network_durations)
    print_row(
        classifier.title,
        100 * agreement,
        f"{predictor_seconds / network_seconds:.2f}",
        f"{1000 * predictor_seconds:.0f}",
        f"{1000 * network_seconds:.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image_directory", type=Path, metavar="IMAGES")
    image_directory = parser.parse_args().image_directory
    paths = sample_evenly(sorted(image_directory.rglob("*.jpg")), IMAGE_COUNT)
    print_header("Library", "Same class", "Time", "`predict_proba` (ms)", "Network alone (ms)")
    with TemporaryDirectory() as model_directory:
        for classifier in save_classifiers(Path(model_directory)):
            print_comparison(classifier, paths)


if __name__ == "__main__":
    main()
