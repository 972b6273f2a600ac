"""The content of the HTML report."""

import numpy as np
import pytest
from support.helpers import make_shifted_blobs

from acclimate import Project
from acclimate.errors.outputs import OutputExistsError
from acclimate.reporting.html.sections import build_report_sections


def test_report_without_an_audit_asks_for_one_and_replaces_only_a_report(project, tmp_path):
    for _ in range(2):
        project.report(tmp_path / "report.html")
    assert "acclimate audit project -n 100" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(OutputExistsError):
        project.report(tmp_path / "source.npz")


def test_report_finds_a_wrong_label_and_an_unknown_class(tmp_path):
    (embeddings, labels), _ = make_shifted_blobs(class_count=9, embedding_dim=64)
    is_known = labels < 8
    np.savez(tmp_path / "source.npz", x=embeddings[is_known][::2], y=labels[is_known][::2])
    np.savez(tmp_path / "target.npz", x=np.concatenate([embeddings[is_known][1::2], embeddings[~is_known][:20]]))
    true_labels = labels[is_known][1::2]
    project = Project.create(tmp_path / "project", tmp_path / "source.npz", tmp_path / "target.npz")
    project.add_labels({str(index): str(true_labels[index]) for index in range(30)})
    project.add_labels({"7": str((true_labels[7] + 1) % 8)})

    _, _, sections = build_report_sections(project.database, lambda item: {"id": item.id})
    suspects = sections.find_suspect_labels().entries
    assert [(suspect["id"], suspect["prediction"]) for suspect in suspects] == [("7", str(true_labels[7]))]
    (cluster,) = sections.find_novel_clusters().entries
    assert cluster["count"] == 20
    assert all(int(image["id"]) >= len(true_labels) for image in cluster["images"])
