import numpy as np
from scipy.special import softmax

from acclimate.learners.distillation import distil_head


def test_distil_head_recovers_a_linear_teacher():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(300, 10))
    teacher_logits = embeddings @ rng.normal(size=(10, 3)) + [0, 1, -50]
    student = distil_head(embeddings[:200], teacher_logits[:200])
    np.testing.assert_allclose(student.compute_probabilities(embeddings), softmax(teacher_logits, 1), atol=1e-3)
