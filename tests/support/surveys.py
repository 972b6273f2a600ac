"""Synthetic populations and audits, for the tests of `acclimate.metrics`."""

import numpy as np

from acclimate.core.decision_rules import Predictions, Scores
from acclimate.metrics import sampling
from acclimate.metrics.survey import Survey


def make_population(mean_uncertainty, calibration, rng, size=3000):
    """Return each item's uncertainty, and 1 if its prediction is correct or else 0.

    With a `calibration` of 1 the uncertainty is the error probability, and with 0 it is independent of the errors.
    """
    uncertainties = rng.beta(0.15, 0.15 * (0.9 / mean_uncertainty - 1), size) * 0.9
    error_probabilities = calibration * uncertainties + (1 - calibration) * mean_uncertainty
    return uncertainties, (rng.random(size) > error_probabilities).astype(float)


def make_uniform_survey(population_size, sample_size=100, population_weights=None):
    """Return a survey of the first items of a population with one stratum and independent items."""
    return Survey(
        strata=np.zeros(population_size, int),
        uncertainties=np.full(population_size, 0.1),
        sample_indices=np.arange(sample_size),
        groups=np.arange(population_size),
        population_weights=np.ones(population_size) if population_weights is None else population_weights,
    )


def compute_inclusion_probabilities(uncertainties, sample_size, predicted_labels=None):
    """Return the audit's inclusion probabilities for items of equal weight. By default all have the same class."""
    if predicted_labels is None:
        predicted_labels = np.zeros(len(uncertainties), int)
    scores = Scores.from_predictions(Predictions(predicted_labels, 1 - uncertainties))
    return sampling.compute_inclusion_probabilities(scores, np.ones(len(uncertainties)), sample_size)


def draw_surveys(uncertainties, rng, survey_count, sample_size=100, predicted_labels=None, groups=None):
    """Return `survey_count` independent audits of one population."""
    size = len(uncertainties)
    probabilities = compute_inclusion_probabilities(uncertainties, sample_size, predicted_labels)
    strata = sampling.assign_strata(probabilities)
    sort_keys = (strata if predicted_labels is None else predicted_labels)[None]
    groups = np.arange(size) if groups is None else groups
    surveys = []
    for _ in range(survey_count):
        indices = sampling.draw_stratified_sample(strata, probabilities, sort_keys, strata[:0], sample_size, rng)
        surveys.append(Survey(strata, uncertainties, indices, groups, np.ones(size)))
    return surveys
