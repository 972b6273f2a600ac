import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.surveys import compute_inclusion_probabilities, draw_surveys, make_population

from acclimate.metrics.sampling import draw_stratified_sample


@given(st.integers(1, 300), st.integers(1, 150), st.integers(1, 150), st.sampled_from([0, 0.3, 1]))
def test_second_draw_adds_new_items_until_none_is_left(population_size, first_size, second_size, max_uncertainty):
    rng = np.random.default_rng(population_size)
    uncertainties = max_uncertainty * rng.random(population_size)
    (survey,) = draw_surveys(uncertainties, rng, 1, sample_size=first_size)
    first = survey.sample_indices
    probabilities = compute_inclusion_probabilities(uncertainties, second_size)
    second = draw_stratified_sample(survey.strata, probabilities, survey.strata[None], first, second_size, rng)
    assert len({*first, *second}) == len(first) + len(second) == min(population_size, first_size + second_size)


def test_rarely_predicted_classes_are_drawn_despite_high_confidence():
    rng = np.random.default_rng(0)
    uncertainties, _ = make_population(0.1, 1, rng)
    predicted_labels = np.repeat([0, 1, 2], [2930, 50, 20])
    uncertainties[predicted_labels > 0] = 1e-4
    for survey in draw_surveys(uncertainties, rng, 20, predicted_labels=predicted_labels):
        assert np.bincount(predicted_labels[survey.sample_indices]).min() >= 8
