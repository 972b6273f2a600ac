"""The next step that `status` recommends as a project progresses."""

import numpy as np
from support.helpers import label_audit, label_batch


def test_next_step_goes_from_label_to_audit_to_stop(project, blobs):
    assert project.status().advice.action == "label"
    for _ in range(3):
        label_batch(project, blobs[2])
        project.train()
    assert project.status().advice.action == "audit"
    label_audit(project, blobs[2], 80)
    assert project.status().advice.action == "stop"


def test_poor_fit_recommends_fine_tuning(cli, image_project, digits):
    rng = np.random.default_rng(0)
    image_project.add_labels({item_id: rng.choice(image_project.classes) for item_id in list(digits[2])[:45]})
    for command in ("train", "status"):
        assert "--learner finetune" in cli(command, image_project.folder)


def test_open_batch_does_not_change_next_step(project, blobs):
    for _ in range(5):
        label_batch(project, blobs[2])
    first_item = project.select(10)[0]
    project.add_labels({first_item.id: blobs[2][first_item.id]})
    status = project.status()
    assert (status.open, status.advice.action) == (9, "audit")

    label_audit(project, blobs[2], 80)
    project.skip()
    project.select(10)
    status = project.status()
    assert (status.open, status.advice.action) == (10, "stop")


def test_flat_learning_curve_recommends_stopping(noisy_task):
    project = noisy_task.project
    project.merge_classes("2", "3")  # Class 2 has a recall of about 50%, which would prevent stopping.
    forecasts = []
    accuracies = []
    for _ in range(11):
        label_batch(project, noisy_task.true_labels, 20)
        forecasts.append(project.train().expected_gain)
        accuracies.append(noisy_task.measure_accuracy())
    assert forecasts[0] > 0.03
    assert accuracies[5] - accuracies[0] > 0.03
    assert forecasts[-1] < 0.01
    assert accuracies[-1] - accuracies[-4] < 0.02
    assert project.status().advice.action == "audit"
    label_audit(project, noisy_task.true_labels, 150)
    assert project.status().advice.action == "stop"
