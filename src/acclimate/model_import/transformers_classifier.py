"""Import an image classifier of the transformers library."""

from pathlib import Path

from acclimate.datasets.class_lists import read_output_names
from acclimate.datasets.dataset import StrPath
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.loading import save_encoder
from acclimate.encoders.transformers_loading import load_transformers_model
from acclimate.images.types import Resize
from acclimate.inference.model import InferenceModel
from acclimate.model_import.heads import check_problem_type, describe_single_logit, split_classifier
from acclimate.model_import.imported_model import ImportedModel


def import_transformers_classifier(
    path: Path, classes: StrPath | list[str] | None, size: int | None, resize: Resize | None, backbone_file: Path
) -> ImportedModel:
    """Split a transformers classifier into an encoder and a head.

    Args:
        path: Its directory, or its name on the hub.
        classes: The class names, or a file that lists them. None takes them from the model's files.
        size: The input side in pixels. None takes that of the image processor.
        resize: The resize mode. None takes that of the image processor.
        backbone_file: The path to which the encoder's weights are written.

    Raises:
        UnsupportedProblemTypeError: If it is a regression model or a multi-label classifier.
    """
    architecture, network, preprocessing = load_transformers_model(path.as_posix(), True, size, resize)
    config = architecture.model_args["config"]
    output_count = network.model.config.num_labels
    check_problem_type(config.get("problem_type"), output_count, path)
    config_classes = {"id2label": config["id2label"]} if config["id2label"] else {}
    class_names = read_output_names(path / "config.json", output_count, classes, config_classes)
    backbone, head = split_classifier(network, architecture, preprocessing)
    spec = save_encoder(Encoder.from_network(backbone, preprocessing, architecture.network_config), backbone_file)
    exception = ", except where the arguments override it" if size or resize else ""
    notes = [f"The preprocessing is that of its image processor{exception}."]
    notes += describe_single_logit(output_count, class_names)
    return ImportedModel(InferenceModel(head, class_names, spec, backbone_file), notes)
