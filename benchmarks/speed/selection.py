"""Compare the time of selection with scikit-activeml's, on the same features and the same fitted head.

python benchmarks/speed/selection.py [--items N] [--classes N] [--features N] [--batch N] [--only STRATEGY ...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Badge, Clue, CoreSet, UncertaintySampling
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin_min
from timing import time_call

import acclimate
from acclimate.numerics.arrays import Floats, Ints

sys.path.append(str(Path(__file__).parents[1]))
from results import print_header, print_row

LABELLED_COUNT = 120
CENTRE_SCALE = 0.2


def generate_features(labels: Ints, class_count: int, feature_dim: int) -> Floats:
    """Return a row of Gaussian features for each of `labels`, with unit variance around its class centre."""
    rng = np.random.default_rng(0)
    centres = CENTRE_SCALE * rng.normal(size=(class_count, feature_dim))
    return (centres[labels] + rng.normal(size=(len(labels), feature_dim))).astype(np.float32)


def convert_to_head(regression: LogisticRegression) -> torch.nn.Linear:
    """Return a linear layer with the coefficients of a fitted `regression`."""
    class_count, feature_dim = regression.coef_.shape
    head = torch.nn.Linear(feature_dim, class_count)
    head.load_state_dict({"weight": torch.tensor(regression.coef_), "bias": torch.tensor(regression.intercept_)})
    return head


def create_peer_queries(classifier: SklearnClassifier) -> dict[str, Callable[..., Ints]]:
    """Return scikit-activeml's query function for each of Acclimate's strategy names. None refits `classifier`."""
    return {
        "ucn": partial(UncertaintySampling("margin_sampling").query, clf=classifier, fit_clf=False),
        "coreset": CoreSet(random_state=0).query,
        "clue": partial(Clue(random_state=0).query, estimator=classifier, fit_estimator=False),
        "badge": partial(Badge(random_state=0).query, clf=classifier, fit_clf=False),
    }


def compute_clue_objective(features: Floats, entropies: Floats, selected_indices: Ints) -> float:
    """Return the entropy-weighted mean squared distance to the batch, which shows whether speed costs quality."""
    _, distances = pairwise_distances_argmin_min(features, features[selected_indices])
    return np.average(distances**2, weights=entropies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--items", type=int, default=55_388)
    parser.add_argument("--classes", type=int, default=12)
    parser.add_argument("--features", type=int, default=256)
    parser.add_argument("--batch", type=int, default=554)
    parser.add_argument("--only", nargs="+", default=["ucn", "coreset", "clue", "badge"])
    arguments = parser.parse_args()

    labels = np.arange(arguments.items) % arguments.classes
    features = generate_features(labels, arguments.classes, arguments.features)
    # scikit-activeml marks an unlabelled item with NaN.
    partial_labels = np.where(np.arange(arguments.items) < LABELLED_COUNT, labels, np.nan)
    labelled = (np.arange(LABELLED_COUNT), labels[:LABELLED_COUNT])
    classifier = SklearnClassifier(LogisticRegression(), classes=range(arguments.classes)).fit(features, partial_labels)
    head = convert_to_head(classifier.estimator_)
    peer_queries = create_peer_queries(classifier)
    probabilities = classifier.estimator_.predict_proba(features)
    entropies = torch.special.entr(torch.tensor(probabilities)).sum(1).numpy()

    print_header(
        "Strategy", "scikit-activeml (s)", "Acclimate (s)", "Ratio", "Items in both batches", "CLUE objective ratio"
    )
    for strategy in arguments.only:
        own_call = time_call(partial(acclimate.select, features, head, arguments.batch, strategy, labelled=labelled))
        peer_call = time_call(partial(peer_queries[strategy], features, partial_labels, batch_size=arguments.batch))
        own_objective = compute_clue_objective(features, entropies, own_call.result)
        peer_objective = compute_clue_objective(features, entropies, peer_call.result)
        print_row(
            f"`{strategy}`",
            f"{peer_call.seconds:.3f}",
            f"{own_call.seconds:.3f}",
            peer_call.seconds / own_call.seconds,
            len(set(own_call.result) & set(peer_call.result)),
            f"{own_objective / peer_objective:.3f}",
        )


if __name__ == "__main__":
    main()
