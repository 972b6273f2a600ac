"""Pseudo-label some of the pool's images from the class names alone, with a vision-language model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acclimate.core.task_types import MULTICLASS
from acclimate.datasets.embedding import EmbeddedDataset
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Ints

MAX_CLASS_COUNT = 500
IMAGES_PER_CLASS = 10
IMAGE_COUNT_RANGE = (100, 1000)
# The mean margin, in cosine similarity, between an image's best and second-best class name. Below it, the names are
# uninformative to the model.
MIN_MEAN_MARGIN = 0.012

_BLANK_MODEL_NOTE = "The model starts untrained, and predicts only the classes that have a label."


class PseudoLabels(NamedTuple):
    """The result of zero-shot classification.

    Attributes:
        note: A sentence for the summary, which says how the first model was made.
        indices: Pool indices of the pseudo-labelled images. It is empty if there are none.
        labels: Their class names.
    """

    note: str
    indices: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()


def pseudo_label_target(target: EmbeddedDataset, class_names: Sequence[str], is_enabled: bool) -> PseudoLabels:
    """Return zero-shot labels for a subset of the `target` images, with a note for the project summary.

    The result has only the note if `is_enabled` is False, `target` has no images, there are over `MAX_CLASS_COUNT`
    classes, the vision-language model is not installed, or that model cannot distinguish `class_names`.
    """
    from acclimate.encoders.zero_shot import is_installed

    if not is_enabled or not target.dataset.root or len(class_names) > MAX_CLASS_COUNT:
        return PseudoLabels(_BLANK_MODEL_NOTE)
    if not is_installed():
        return PseudoLabels(f'{_BLANK_MODEL_NOTE} For a first model from the class names: pip install ".[text]"')
    result = predict_zero_shot_labels(target.dataset.get_image_files(), target.digests, class_names)
    if result is None:
        return PseudoLabels(f"A vision-language model cannot tell the classes apart by name. {_BLANK_MODEL_NOTE}")
    indices, labels = result
    note = (
        f"The first model is trained on a vision-language model's pseudo-labels for {len(indices):,} images, which may "
        "be wrong whatever its confidence. Your labels replace them as they arrive."
    )
    return PseudoLabels(note, tuple(indices.tolist()), tuple(class_names[label] for label in labels))


def predict_zero_shot_labels(
    files: Sequence[ImageFile], digests: Sequence[str], class_names: Sequence[str]
) -> tuple[Ints, Ints] | None:
    """Classify a random subset of images by the similarity of each to the class names.

    At most half of the images are classified, so that the others remain available to audits.

    Args:
        files: The pool's images.
        digests: Their digests. Duplicate files are classified once.
        class_names: The classes.

    Returns:
        The indices in `files` of the subset, and the class index of each. None if the names are uninformative.
    """
    from acclimate.encoders.zero_shot import compute_name_similarities

    image_count = int(np.clip(IMAGES_PER_CLASS * len(class_names), *IMAGE_COUNT_RANGE))
    image_count = min(image_count, max(1, len(files) // 2))
    indices = np.unique(digests, return_index=True)[1][:image_count]  # Sorted by digest, which is a random order.
    similarities = compute_name_similarities([files[index] for index in indices], class_names)
    if similarities is None:
        return None
    name_biases = similarities.mean(0)  # Some names are closer to every image, which says nothing about any one image.
    top_two = np.sort(similarities - name_biases)[:, -2:]
    if np.diff(top_two).mean() < MIN_MEAN_MARGIN:
        return None
    # Only half of the bias is removed, because the rest may come from a class that really is frequent.
    labels = MULTICLASS.decode_labels(similarities - name_biases / 2)
    return (indices, labels) if len(np.unique(labels)) > 1 else None
