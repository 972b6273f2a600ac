"""Helpers to compare an imported classifier with the library that it comes from."""

import numpy as np

from acclimate.model_import.loading import load_starting_model

CLASSES = ["cat", "ant", "bee"]


def assert_imported_probabilities(
    path, images, expected, *, classes=None, backbone=None, size=None, resize=None, tolerance=1e-5
):
    """Import `path`, check that PIL `images` get the `expected` probabilities, and return its classes."""
    assert np.ptp(expected, axis=0).max() > 10 * tolerance, "The probabilities must depend on the image."
    with load_starting_model(path, classes, backbone, size, resize) as imported:
        embeddings = imported.model.embed_images(images, lambda image: image)
        np.testing.assert_allclose(imported.model.compute_probabilities(embeddings), expected, rtol=0, atol=tolerance)
        return imported.model.classes
