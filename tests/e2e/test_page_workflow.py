"""The whole workflow in the labelling page: a goal, rounds, a background fine-tuning, an audit and the downloads."""

import os
import zipfile

import pytest
from playwright.sync_api import expect
from support.browser import TUNING_STATUS_POLL_MS, ServerThread
from support.clock import wait_until
from support.exports import QUICK_TUNING
from support.helpers import label_batch

import acclimate
from acclimate.project.evaluation.advice import LABELS_FOR_TUNING

BATCH_SIZE = 3
AUDIT_SIZE = 12


@pytest.fixture
def server(image_project, monkeypatch):
    # At the lowest priority, other tests would starve the worker.
    monkeypatch.setattr(os, "setpriority", lambda *_: None, raising=False)
    server = ServerThread(image_project, batch_size=BATCH_SIZE, auto_tune=True, tuning=QUICK_TUNING).start()
    yield server
    server.stop()


def type_true_labels(tab, true_labels, count):
    for _ in range(count):
        tab.type_text(true_labels[tab.get_displayed_id()])
        tab.press("Enter")


def download_file(tab, button_name):
    with tab.page.expect_download() as download:
        tab.click(tab.locate_button(button_name))
    return download.value.path()


def test_page_runs_the_workflow_from_the_goal_to_the_export(image_project, digits, server, open_tab, tmp_path):
    _, target_directory, true_labels = digits
    tab = open_tab("#overview")
    expect(tab.locate("#verdict")).to_contain_text("not known yet")
    tab.click(tab.locate_button("Set a goal"))
    tab.page.get_by_label("The goal").select_option("accuracy")
    tab.locate("#dialog-accept").click()
    expect(tab.locate("#goal")).to_contain_text("90%")
    assert image_project.counts().goal.accuracy == 0.9
    tab.click(tab.locate("#steps .primary"))
    expect(tab.locate("nav a[aria-current]")).to_have_text("Label")
    type_true_labels(tab, true_labels, BATCH_SIZE)
    expect(tab.message).to_contain_text("Round 2 is ready")

    # The second batch completes the labels that make a fine-tuning due.
    selected_ids = {item.id for item in [*image_project.labels(), *image_project.select(BATCH_SIZE)]}
    other_ids = sorted(true_labels.keys() - selected_ids)[: LABELS_FOR_TUNING - len(selected_ids)]
    image_project.add_labels({item_id: true_labels[item_id] for item_id in other_ids})
    type_true_labels(tab, true_labels, BATCH_SIZE)
    wait_until(lambda: server.session.tuner.state != "running")
    tab.advance_clock(TUNING_STATUS_POLL_MS)
    assert server.session.tuner.state == "ready", server.session.tuner.get_status()
    expect(tab.locate("#tuning-status")).to_have_text("Tuned model is next")

    # The new encoder waits while an image is displayed, and is adopted at the end of the round.
    server.clock.advance(1)
    server.wait_until_idle()
    assert not image_project.counts().tuned
    type_true_labels(tab, true_labels, BATCH_SIZE)
    tab.advance_clock(TUNING_STATUS_POLL_MS)
    expect(tab.message).to_contain_text("The fine-tuned model is now in use")
    assert image_project.counts().tuned

    tab.go_to("Overview")
    expect(tab.locate("#advice-reason")).to_have_text(image_project.status().advice.reason)
    tab.click(tab.locate_button("Audit"))
    tab.page.get_by_label("Images to draw").fill(str(AUDIT_SIZE))
    tab.page.keyboard.press("Enter")
    expect(tab.locate_button("Start the audit")).to_be_visible()
    tab.click(tab.locate_button("Start the audit"))
    type_true_labels(tab, true_labels, AUDIT_SIZE - 1)
    expect(tab.locate("#round")).to_have_text(f"Audit: {AUDIT_SIZE - 1} of {AUDIT_SIZE}")
    expect(tab.locate("#class-options .percentage")).to_have_count(0)
    type_true_labels(tab, true_labels, 1)
    expect(tab.message).to_contain_text("The audit is complete")
    expect(tab.locate("#verdict")).not_to_contain_text("not known yet")
    accuracy_text = f"{image_project.estimate().accuracy:.1%}"
    expect(tab.locate("#details")).to_contain_text(accuracy_text)
    assert sorted(tab.get_thumbnail_ids("#details")) == sorted(mistake.id for mistake in image_project.mistakes())

    assert accuracy_text in download_file(tab, "Report").read_text(encoding="utf-8")
    with zipfile.ZipFile(download_file(tab, "Export")) as archive:
        archive.extractall(tmp_path)
    exported_labels = [row.label for row in acclimate.load(tmp_path / "model").predict(target_directory)]
    assert exported_labels == [row.label for row in image_project.predict(target_directory)]


def test_page_pauses_with_the_advice_of_status_and_continues_on_request(image_project, digits, open_tab):
    for _ in range(5):
        label_batch(image_project, digits[2], BATCH_SIZE)
    tab = open_tab()
    expect(tab.locate("#pause .primary")).to_be_visible()
    status = image_project.status()
    assert status.advice.action != "label"
    assert status.open == 0
    expect(tab.locate("#pause-text")).to_have_text(status.advice.reason)
    tab.click(tab.locate_button("Label more"))
    expect(tab.locate("#round")).to_have_text(f"Round 6: 0 of {BATCH_SIZE}")
