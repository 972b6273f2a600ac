"""The HTML report, as a browser shows it."""

import numpy as np
from support.helpers import label_audit, label_batch, make_shifted_blobs

from acclimate import Project
from acclimate.reporting.estimate import describe_verdict

MARKUP = "<img src=x onerror=alert(1)>"


def test_report_is_self_contained_and_escapes_class_names(browser, image_project, digits, tmp_path):
    true_labels = digits[2]
    for _ in range(2):
        label_batch(image_project, true_labels)
    audit_ids = label_audit(image_project, true_labels, 10)  # The rest of the pool supplies the other images.
    image_project.rename_class("one", MARKUP)
    image_project.report(tmp_path / "report.html")

    requested_urls = []
    with browser.new_page() as page:
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        text = page.inner_text("body")
        assert page.locator(".whisker").count() == 3
        assert page.locator(".selected").count() == 20
        assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth)")
        assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]

    assert MARKUP in text
    assert f"{image_project.estimate().accuracy:.1%}" in text
    mistake_ids = {mistake.id for mistake in image_project.mistakes()}
    assert mistake_ids
    assert {item_id for item_id in audit_ids if item_id in text} == mistake_ids


def test_report_with_many_long_class_names_fits_a_phone_in_dark_mode(browser, tmp_path):
    (source, source_labels), (target, target_labels) = make_shifted_blobs(
        class_count=50, embedding_dim=32, count_per_class=6, noise=0.9
    )
    names = np.array([f"{index:03}_{'x' * 86}" for index in range(50)])
    np.savez(tmp_path / "source.npz", x=source, y=names[source_labels])
    np.savez(tmp_path / "target.npz", x=target, site=names[target_labels % 3])
    true_labels = {str(index): name for index, name in enumerate(names[target_labels].tolist())}
    true_labels |= dict.fromkeys(list(true_labels)[::9], "(none of these)")
    project = Project.create(tmp_path / "project", tmp_path / "source.npz", tmp_path / "target.npz")
    project.set_goal(accuracy=0.95)
    label_audit(project, true_labels, 250)
    project.report(tmp_path / "report.html")
    estimate = project.estimate()
    assert estimate.verdict == "missed"

    with browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark") as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate(
            "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).every(value => value < 60)"
        )
        assert page.inner_text("h1") == f"{describe_verdict(estimate)}."
        text = page.inner_text("body")
    assert "(none of these)" in text
    assert "40 of 50 classes" in text
    assert "By site" in text
