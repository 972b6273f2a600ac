import numpy as np

from acclimate.numerics.distances import make_distance_function, sample_kmeans_plus_plus


def test_kmeans_plus_plus_draws_in_proportion_to_squared_distance():
    compute_distances = make_distance_function(np.array([[0.0], [1], [2], [3]]))
    rng = np.random.default_rng(0)
    second_seeds = [sample_kmeans_plus_plus(compute_distances, 4, 0, 2, rng)[1] for _ in range(3000)]
    np.testing.assert_allclose(np.bincount(second_seeds) / 3000, np.array([0, 1, 4, 9]) / 14, atol=0.03)
