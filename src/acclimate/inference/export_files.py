"""Write and read the files of an export directory."""

import json
import math
import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from acclimate.core.decision_rules import ARGMAX, DecisionRule, ThresholdRule
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors.inference import DamagedModelError, ExportFormatError, MissingDriftReferenceError
from acclimate.images.window import Window
from acclimate.inference.head_files import read_head, write_head
from acclimate.inference.model import InferenceModel
from acclimate.metrics.drift import MIN_REFERENCE_SIZE, DriftReference
from acclimate.utils.files import compute_file_digest, create_directory_atomically
from acclimate.utils.limits import MAX_TEXT_BYTES, check_size

if TYPE_CHECKING:
    from acclimate.encoders.encoder import Encoder

FORMAT_VERSION = 2
DESCRIPTION_FILE = "model.json"
HEAD_FILE = "head.safetensors"
BACKBONE_FILE = "backbone.safetensors"
REFERENCE_FILE = "reference.safetensors"
ONNX_FILE = "model.onnx"
CARD_FILE = "README.md"

# Returns the text of the model card, from the size of the ONNX graph in bytes and the latency of one item in seconds.
type CardRenderer = Callable[[int, float], str]


def is_export(directory: Path) -> bool:
    """Return whether `directory` holds an exported model, which is recognised by its model.json."""
    return (directory / DESCRIPTION_FILE).is_file()


def write_export(
    directory: Path, model: InferenceModel, reference: DriftReference | None, render_card: CardRenderer
) -> None:
    """Write `model` to `directory` atomically: its weights, ONNX graph, drift statistics, model card and model.json.

    Args:
        directory: The directory to create. It must be empty if it exists.
        model: The model to export. Its decision rule is folded into the ONNX graph.
        reference: The statistics for drift detection, if there are any.
        render_card: Returns the text of the model card.

    Raises:
        OnnxExportError: If the encoder cannot be converted to ONNX.
    """
    from acclimate.inference.onnx_export import measure_latency, write_onnx

    encoder = model.load_encoder()
    with create_directory_atomically(directory, last_file_name=DESCRIPTION_FILE) as temporary_directory:
        if encoder is not None:
            _write_backbone(temporary_directory / BACKBONE_FILE, model, encoder)
        if reference is not None:
            arrays = {name: array.astype("<f4", order="C") for name, array in vars(reference).items()}
            (temporary_directory / REFERENCE_FILE).write_bytes(save(arrays))
        write_head(temporary_directory / HEAD_FILE, model.head, {})
        write_onnx(temporary_directory / ONNX_FILE, model.decision_rule.fold_into_model(model.head), encoder)
        # The weights of a large graph are in a second file.
        onnx_bytes = sum(file.stat().st_size for file in temporary_directory.glob(f"{ONNX_FILE}*"))
        card = render_card(onnx_bytes, measure_latency(model.head, encoder))
        (temporary_directory / CARD_FILE).write_text(card, encoding="utf-8")
        description = json.dumps(_describe_model(model, encoder), indent=1)
        (temporary_directory / DESCRIPTION_FILE).write_text(description, encoding="utf-8")


def read_export(directory: Path) -> InferenceModel:
    """Return the model in the export `directory`. It needs no download.

    Raises:
        ExportFormatError: If this release cannot read the export's format.
        DamagedModelError: If a file is unreadable, or does not match the others.
    """
    file = directory / DESCRIPTION_FILE
    description = _read_description(file)
    head, _ = read_head(directory / HEAD_FILE)
    try:
        encoder_spec = EncoderSpec.from_dict(description["embedding"]) if "embedding" in description else None
        window = Window.parse(description.get("window"), description.get("bit_depth"))
        classes = description["classes"]
        class_count = len(head.head.bias)
        are_names = all(isinstance(name, str) for name in classes)
        if not are_names or not len(classes) == len(set(classes)) == class_count:
            raise ValueError(f"classes must be {class_count} distinct names")
        decision_rule = _parse_decision_rule(description.get("catch"), classes)
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedModelError(f"{file} does not describe the model in {HEAD_FILE} ({error}).", path=file) from error
    backbone_file = directory / BACKBONE_FILE
    if encoder_spec is not None:
        encoder_spec = _resolve_weights(encoder_spec, backbone_file)
    return InferenceModel(head, classes, encoder_spec, backbone_file, window, decision_rule)


def read_drift_reference(directory: Path) -> DriftReference:
    """Return the statistics for drift detection in the export `directory`.

    Raises:
        MissingDriftReferenceError: If the export has none.
        DamagedModelError: If their file is unreadable.
    """
    file = directory / REFERENCE_FILE
    if not file.exists():
        raise MissingDriftReferenceError(
            f"{directory} has no {REFERENCE_FILE}, which drift detection requires. It is written if the pool has at "
            f"least {MIN_REFERENCE_SIZE} items, or for a small model that many which it was not trained on. "
            "Export the model again from its project, with a larger pool or as the full model."
        )
    try:
        return DriftReference(**load_file(file))
    except (OSError, SafetensorError, TypeError) as error:
        raise DamagedModelError(f"{file} is not readable ({error}). Copy the export again.", path=file) from error


def _write_backbone(file: Path, model: InferenceModel, encoder: Encoder) -> None:
    """Write the weights of `encoder` to `file`. Custom weights are copied byte for byte, to keep their digest."""
    from acclimate.encoders.loading import save_encoder

    if model.encoder_spec and model.encoder_spec.weights:
        shutil.copyfile(model.backbone_file, file)
    else:
        save_encoder(encoder, file)


def _describe_model(model: InferenceModel, encoder: Encoder | None) -> dict[str, Any]:
    """Return the content of an export's model.json.

    It has the format version, the classes, the embedding dimension ("width") and the kind of input. An `encoder` adds
    its preprocessing, the window for 16-bit images and its spec ("embedding"). A threshold rule adds the positive class
    and its threshold ("catch").
    """
    description: dict[str, Any] = {"format": FORMAT_VERSION, "classes": model.classes, "width": model.embedding_dim}
    if encoder and model.encoder_spec:
        description |= asdict(encoder.preprocessing)
        description["size"] = encoder.preprocessing.shape[:2]
        description["window"] = model.window
        description["bit_depth"] = model.window.bit_depth if model.window else None
        description["embedding"] = model.encoder_spec.to_dict()
    description["input"] = "images" if encoder else "embeddings"
    rule = model.decision_rule
    if isinstance(rule, ThresholdRule):
        description["catch"] = {"class": model.classes[rule.positive_class], "threshold": rule.threshold}
    return description


def _read_description(file: Path) -> dict[str, Any]:
    """Return the parsed model.json `file` of an export, after checking its format version.

    Raise `DamagedModelError` if it is unreadable, and `ExportFormatError` if this release cannot read its format.
    """
    try:
        check_size(file, file.stat().st_size, MAX_TEXT_BYTES)
        description = json.loads(file.read_bytes())
    except (OSError, UnicodeDecodeError, json.JSONDecodeError, RecursionError) as error:
        raise DamagedModelError(f"{file} is not a readable JSON file ({error}).", path=file) from error
    version = description.get("format") if isinstance(description, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ExportFormatError(
            f"{file} has export format {version}, and this release reads formats 1 to {FORMAT_VERSION}.",
            path=file,
            version=version,
        )
    return description


def _parse_decision_rule(entry: dict[str, Any] | None, classes: list[str]) -> DecisionRule:
    """Return the threshold rule in the "catch" `entry` of model.json, or the argmax rule if there is no entry.

    The entry has the name of the positive class ("class"), which must be in `classes`, and a finite "threshold".
    """
    if not entry:
        return ARGMAX
    threshold = float(entry["threshold"])
    if not math.isfinite(threshold):
        raise ValueError(f"threshold must be finite, not {threshold}")
    return ThresholdRule(classes.index(entry["class"]), threshold)


def _resolve_weights(spec: EncoderSpec, backbone_file: Path) -> EncoderSpec:
    """Return the spec with which to load an export's encoder without a download.

    That is `spec` itself for custom weights, and for pretrained weights that are in the Hugging Face cache. For other
    pretrained weights, it is `spec` with the digest of `backbone_file`, so that the export's own copy is loaded.

    Raises:
        DamagedModelError: If `spec` has custom weights, and `backbone_file` has another digest.
    """
    from acclimate.encoders.hub import is_downloaded

    if not spec.weights:
        if is_downloaded(f"timm/{spec.backbone}"):
            return spec
        return replace(spec, weights=compute_file_digest(backbone_file))
    # The digest is a key of the embedding cache, so other weights must never be loaded under it.
    if compute_file_digest(backbone_file) != spec.weights:
        raise DamagedModelError(
            f"The digest of {backbone_file} differs from that in {DESCRIPTION_FILE}. Copy the export again.",
            path=backbone_file,
        )
    return spec
