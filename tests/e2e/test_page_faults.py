"""The labelling page with a server that is slow, fails or restarts, and with a project that changes meanwhile."""

import shutil

import pytest
from playwright.sync_api import expect
from support.browser import IDLE_TIMEOUT_MS, LEASE_RENEWAL_MS, RECONNECT_MS, ServerProcess
from support.helpers import BACKBONE, SIZE, get_active_labels, make_image

from acclimate import Project


def submit_slowly(tab, key):
    """Press `key`, and return the intercepted route of the submission, which stays pending until it is continued."""
    routes = []
    tab.page.route("**/api/submit", lambda route: routes.append(route), times=1)
    tab.page.keyboard.press(key)
    while not routes:
        tab.page.evaluate("0")  # Playwright runs handlers only during its calls.
    return routes[0]


def fail_requests(tab, path, times=None):
    tab.page.route(f"**/api/{path}*", lambda route: route.fulfill(status=500), times=times)


def lose_response(route):
    route.fetch()
    route.abort()


def test_typing_and_undo_during_a_slow_save_are_applied_after_it(image_project, open_tab):
    tab = open_tab()
    first_id = tab.get_displayed_id()
    route = submit_slowly(tab, "1")
    busy_indicator = tab.locate("#busy-indicator")
    busy_indicator.evaluate("element => element.getAnimations().forEach((transition) => transition.finish())")
    expect(busy_indicator).to_be_visible()
    expect(busy_indicator).to_have_text("Saving…")
    tab.page.keyboard.type("sev\n")  # The Enter would label an image that nobody has seen.
    expect(tab.message).to_contain_text("ignored")
    route.continue_()
    second_id = tab.get_displayed_id()
    assert second_id != first_id
    assert tab.get_class_options()[0] == "seven"
    assert len(image_project.labels()) == 1

    route = submit_slowly(tab, "Enter")
    tab.page.keyboard.press("Control+z")
    route.continue_()
    assert tab.get_displayed_id() == second_id
    history = [(record.id, record.stands) for record in image_project.labels(history=True)]
    assert history == [(first_id, True), (second_id, False)]
    expect(busy_indicator).to_be_hidden()


def test_undo_applies_to_the_last_submission_if_its_response_or_its_request_is_lost(image_project, open_tab):
    tab = open_tab()
    first_id = tab.get_displayed_id()
    tab.press("1")
    second_id = tab.get_displayed_id()
    tab.page.route("**/api/submit", lose_response, times=1)
    tab.press("1")
    expect(tab.message).to_contain_text(f"Saved after all: {second_id}")
    assert tab.get_displayed_id() not in (first_id, second_id)
    tab.press("Control+z")
    assert tab.get_displayed_id() == second_id
    assert [record.id for record in image_project.labels()] == [first_id]

    route = submit_slowly(tab, "1")
    tab.page.keyboard.press("Control+z")
    route.abort()
    tab.wait_until_ready()
    expect(tab.error_message).to_contain_text("Not saved")
    assert [record.id for record in image_project.labels()] == [first_id]


def test_grid_correction_survives_a_click_a_reload_and_a_failed_confirmation(image_project, open_tab):
    tab = open_tab("#grid")
    tiles = tab.wait_for_tiles()
    corrected_id = tab.get_thumbnail_ids("#grid-tiles")[0]
    tab.click(tiles.first.get_by_title("Change the class"))
    tab.press("0")
    tab.click(tiles.first.locator(".image-button"))
    tab.page.reload()
    tab.wait_for_tiles()
    tab.click(tab.locate("#check-all"))
    fail_requests(tab, "submit", times=1)
    tab.click(tab.locate("#confirm"))
    tab.advance_clock(RECONNECT_MS)
    expect(tab.error_message).to_contain_text("Not saved: 3 labels and 1 of no class")
    assert image_project.labels() == []
    tab.click(tab.locate("#confirm"))
    assert (corrected_id, "(none of these)") in get_active_labels(image_project)


def test_grid_ticks_are_dropped_when_their_items_join_the_audit(image_project, open_tab):
    tab = open_tab("#grid")
    tab.wait_for_tiles()
    tab.press("a")
    expect(tab.locate("#confirm")).to_contain_text("Confirm 4")
    image_project.audit(60)
    tab.page.reload()
    tab.click(tab.locate_button("Start the audit"))
    expect(tab.locate("#confirm")).to_contain_text("Confirm 0")


def test_grid_does_not_tick_images_that_failed_to_load(open_tab):
    tab = open_tab("#classes")
    fail_requests(tab, "image")
    tab.go_to("Grid")
    tab.press("a")
    expect(tab.message).to_contain_text("were not ticked")
    expect(tab.locate("#confirm")).to_be_disabled()


def test_failed_navigation_and_failed_overview_can_be_retried(open_tab):
    tab = open_tab()
    fail_requests(tab, "status", times=1)
    fail_requests(tab, "overview", times=1)
    tab.click(tab.page.get_by_role("link", name="Overview"))
    expect(tab.error_message).to_contain_text("500")
    tab.go_to("Overview")
    tab.click(tab.locate_button("Try again"))
    expect(tab.locate("#verdict")).to_be_visible()


def test_undoing_a_rename_is_refused_after_the_class_was_merged(image_project, open_tab):
    tab = open_tab("#classes")
    tab.page.get_by_label("Rename: one").click()
    tab.type_text("uno\n")
    expect(tab.message).to_contain_text("Renamed")
    image_project.merge_classes("uno", "seven")
    tab.press("Control+z")
    expect(tab.error_message).to_contain_text("'uno'")
    assert "seven" in image_project.classes


def test_audit_drawn_during_a_batch_needs_confirmation_and_keeps_the_batch_size(image_project, digits, open_tab):
    tab = open_tab()
    tab.press("1")
    batch_ids = {item.id for item in image_project.select(4)}
    audit_ids = {item.id for item in image_project.audit(45)}
    assert batch_ids & audit_ids
    displayed_id = tab.get_displayed_id()
    tab.press("1")  # Its suggestions are displayed, so this must be refused if the item is now in the audit.
    labels = get_active_labels(image_project)
    assert (displayed_id in dict(labels)) == (displayed_id not in audit_ids)
    expect(tab.locate("#pause-title")).to_contain_text("An audit of")
    tab.press("1", "0", "ArrowRight", "Enter", "Enter", "1")
    expect(tab.locate("#audit-badge")).to_be_visible()
    assert get_active_labels(image_project) == labels

    image_project.add_labels({item_id: digits[2][item_id] for item_id in batch_ids | audit_ids})
    tab.go_to("Overview")
    tab.click(tab.locate_button("Label more"))
    expect(tab.locate("nav a[aria-current]")).to_have_text("Label")
    tab.wait_until_ready()
    expect(tab.locate("#round")).to_have_text("Round 2: 0 of 4")


def test_tab_reconnects_and_regains_its_leases_after_server_restarts(server, open_tab):
    tab = open_tab()
    leased_id = tab.get_displayed_id()
    server.stop()
    tab.page.goto("about:blank")  # Its request to release the leases reaches no server.
    server.start()
    tab.page.goto(server.url)
    assert tab.get_displayed_id() == leased_id
    tab.press("1", "1", "1", "1")
    expect(tab.locate("#round")).to_have_text("Round 2: 0 of 4")

    server.stop()
    tab.click(tab.page.get_by_role("link", name="Review"))
    expect(tab.error_message).to_contain_text("not responding")
    server.start()
    tab.advance_clock(RECONNECT_MS)
    expect(tab.error_message).to_have_count(0)


def test_tab_renews_its_lease_until_the_idle_timeout_and_then_pauses(image_project, open_tab):
    tab = open_tab()
    leased_id = tab.get_displayed_id()
    for _ in range(IDLE_TIMEOUT_MS // LEASE_RENEWAL_MS - 1):
        tab.advance_clock(LEASE_RENEWAL_MS)
    assert tab.get_displayed_id() == leased_id
    with tab.page.expect_response("**/api/lease"):
        tab.advance_clock(LEASE_RENEWAL_MS)
    expect(tab.locate("#pause-title")).to_have_text("Paused")

    other_tab = open_tab()
    assert other_tab.get_displayed_id() == leased_id
    other_tab.press("2")
    tab.press("1")
    assert len(image_project.labels()) == 1
    tab.press("Enter")
    assert tab.get_displayed_id() != leased_id


def test_waiting_tab_can_take_over_the_leases_of_another(image_project, server, open_tab):
    leased_ids = [item.id for item in server.session.lease_items("lost tab", 4).items]
    tab = open_tab()
    tab.click(tab.locate_button("Take them over"))
    assert tab.get_displayed_id() in leased_ids


class TestChangedFile:
    @pytest.fixture
    def image_project(self, digits, tmp_path):
        target_directory = shutil.copytree(digits[1], tmp_path / "target")
        return Project.create(tmp_path / "project", digits[0], target_directory, backbone=BACKBONE, size=SIZE)

    def test_item_can_only_be_skipped(self, image_project, open_tab):
        tab = open_tab("#grid")
        tab.wait_for_tiles()
        changed_item = image_project.select(4)[0]
        make_image(0).save(changed_item.path)
        tab.press("a", "Enter")
        expect(tab.error_message).to_contain_text(changed_item.id)
        assert image_project.labels() == []
        tab.press("Enter")
        assert (changed_item.id, "(skip)") in get_active_labels(image_project)
        assert image_project.counts().labelled == 3


class TestLabelCommand:
    @pytest.fixture
    def server(self, image_project):
        image_project.select(4)
        server = ServerProcess(image_project.folder, "--no-tune").start()
        yield server
        server.kill()

    def test_killed_server_keeps_saved_labels_and_the_page_reports_the_unsaved_one(
        self, image_project, server, open_tab
    ):
        tab = open_tab()
        saved_id = tab.get_displayed_id()
        tab.press("1")
        server.kill()
        unsaved_id = tab.get_displayed_id()
        tab.press("1")
        expect(tab.error_message).to_contain_text("Not saved")
        assert tab.get_displayed_id() == unsaved_id

        server.start()
        tab.advance_clock(RECONNECT_MS)
        expect(tab.error_message).to_contain_text(f"Not saved: {unsaved_id}")
        assert [record.id for record in image_project.labels()] == [saved_id]
        tab.press("1")
        assert {record.id for record in image_project.labels()} == {saved_id, unsaved_id}
