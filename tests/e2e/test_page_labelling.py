"""The Label, Grid, Review and Classes views in a browser."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect
from support.browser import MIN_DISPLAY_MS, SEARCH_DEBOUNCE_MS
from support.helpers import get_active_labels, label_audit

NONE_OF_THESE = "(none of these)"
PHONE_PORTRAIT = {"width": 390, "height": 500}
PHONE_LANDSCAPE = {"width": 844, "height": 390}


def get_scroll_position(tab, selector):
    return tab.locate(selector).evaluate("section => section.scrollTop")


def test_keyboard_labels_two_rounds_with_undo_search_and_a_new_class(image_project, open_tab):
    tab = open_tab()
    expected_labels = {}

    def label_displayed_item(key, label):
        expected_labels[tab.get_displayed_id()] = label
        tab.press(key)
        assert get_active_labels(image_project) == sorted(expected_labels.items())

    first_id = tab.get_displayed_id()
    predictions = {row.id: row.label for row in image_project.predict()}
    assert tab.get_class_options()[0] == predictions[first_id]
    assert image_project.labels() == []
    label_displayed_item("1", tab.get_class_options()[0])
    assert tab.get_displayed_id() != first_id
    tab.press("ArrowLeft")
    assert tab.get_displayed_id() == first_id
    assert image_project.labels() == []
    tab.press("x", "Backspace")  # The number keys must work again once the search is empty.
    label_displayed_item("3", tab.get_class_options()[2])

    tab.type_text("EVE")
    label_displayed_item("Enter", "seven")

    tab.type_text("smudge 2")
    tab.press("Enter")  # A typing error must not become a class, so this is not enough.
    assert "smudge 2" not in image_project.classes
    tab.press("ArrowDown")
    label_displayed_item("Enter", "smudge 2")
    label_displayed_item("ArrowRight", "(skip)")

    expect(tab.message).to_contain_text("Round 2 is ready")
    expect(tab.message).to_contain_text(f"{image_project.counts().predictions_changed:.0%} of the pool")
    undone_id = tab.get_displayed_id()
    label_displayed_item("0", NONE_OF_THESE)

    tab.page.reload()
    expect(tab.locate("#round")).to_have_text("Round 2: 1 of 4")
    tab.press("Control+z")
    assert tab.get_displayed_id() == undone_id
    for _ in range(4):
        label_displayed_item("2", tab.get_class_options()[1])
    expect(tab.locate("#round")).to_have_text("Round 3: 0 of 4")
    assert image_project.counts().labelled == 7


def test_double_click_double_tap_double_enter_and_auto_repeat_each_label_one_image(image_project, open_tab):
    tab = open_tab()
    box = tab.locate("#class-option-0 .name").bounding_box()
    point = (box["x"] + 5, box["y"] + 5)
    gestures = [
        partial(tab.page.mouse.click, *point),
        partial(tab.page.touchscreen.tap, *point),
        partial(tab.page.keyboard.press, "Enter"),
    ]
    for expected_count, send_gesture in enumerate(gestures, start=1):
        send_gesture()
        tab.wait_for_requests()
        tab.page.clock.run_for(MIN_DISPLAY_MS - 1)
        send_gesture()
        tab.wait_until_ready()
        assert len(image_project.labels()) == expected_count

    tab.press("Control+z")
    for _ in range(3):
        tab.page.keyboard.down("1")
        tab.wait_until_ready()
    assert len(image_project.labels()) == 3


def test_number_key_keeps_its_class_with_up_to_nine_classes(image_project, open_tab):
    image_project.merge_classes("two", "one")
    tab = open_tab()
    suggested_labels = set()
    for _ in range(3):
        assert tab.get_class_options() == image_project.classes
        suggested_labels.add(tab.locate("#class-options [aria-selected=true] .name").inner_text())
        tab.press("4")
    assert len(suggested_labels) > 1
    assert {label for _, label in get_active_labels(image_project)} == {image_project.classes[3]}


def test_keys_display_class_examples_and_zoom(open_tab):
    tab = open_tab()
    tab.press("?", "ArrowDown")
    highlighted_class = tab.get_class_options()[1]
    expect(tab.locate("#examples p")).to_contain_text(highlighted_class)
    assert tab.get_thumbnail_ids("#examples")[0].startswith(f"{highlighted_class}/")
    expect(tab.locate("#examples img").first).to_have_js_property("naturalWidth", 64)
    tab.press("Space")
    expect(tab.locate("#image-viewer img[src*='size=full']")).to_have_css("scale", "3")


def test_touch_reaches_every_class_on_a_phone_in_landscape(image_project, open_tab):
    image_project.add_class(*(f"class {number}" for number in range(110)))
    tab = open_tab()
    tab.page.set_viewport_size(PHONE_LANDSCAPE)
    item_id = tab.get_displayed_id()
    assert tab.locate("#image-viewer").bounding_box()["height"] > 250
    tab.page.get_by_text("Show all 120 classes").tap()
    tab.page.get_by_text("class 109").tap()
    tab.wait_until_ready()
    assert get_active_labels(image_project) == [(item_id, "class 109")]


def test_tabs_have_their_own_images_and_keep_their_authors_after_a_reload(image_project, open_tab):
    tabs_by_author = {"First labeller": open_tab(), "Second": open_tab()}
    assert len({tab.get_displayed_id() for tab in tabs_by_author.values()}) == 2
    for author, tab in tabs_by_author.items():
        author_input = tab.page.get_by_label("Your name")
        author_input.click()
        tab.type_text(author)
        tab.press("Tab")
        expect(author_input).not_to_be_focused()
    expected_authors = {}
    for author, tab in tabs_by_author.items():
        tab.page.reload()
        expected_authors[tab.get_displayed_id()] = author
        tab.press("1")
    assert {record.id: record.author for record in image_project.labels()} == expected_authors


def test_conflict_is_reported_and_resolved_in_review(image_project, open_tab):
    tab = open_tab()
    item_id = tab.get_displayed_id()
    other_label = tab.get_class_options()[1]
    image_project.add_labels({item_id: other_label})
    tab.press("1")
    expect(tab.error_message).to_contain_text(item_id)
    expect(tab.locate("#conflict-count")).to_have_text("1")

    tab.go_to("Review")
    tab.click(tab.locate("#review .conflict .image-button"))
    expect(tab.locate("#annotations li")).to_have_count(2)
    tab.press("2")
    expect(tab.locate("#conflict-count")).to_be_hidden()
    assert get_active_labels(image_project) == [(item_id, other_label)]


def test_grid_saves_only_ticked_tiles(image_project, open_tab):
    tab = open_tab("#grid")
    tiles = tab.wait_for_tiles()
    expect(tiles).to_have_count(4)
    tab.press("Enter")
    assert image_project.labels() == []

    item_ids = tab.get_thumbnail_ids("#grid-tiles")
    suggested_label = tiles.first.locator("b").inner_text()
    tab.press("ArrowRight", "Space")
    tab.click(tiles.last.get_by_title("Change the class"))
    assert tab.get_displayed_id() == item_ids[-1]
    tab.type_text("zero")
    tab.press("Enter", "Enter")
    expect(tiles).to_have_count(2)
    assert get_active_labels(image_project) == sorted([(item_ids[0], suggested_label), (item_ids[-1], "zero")])
    tab.press("ArrowLeft")  # Here it moves the focus, and must not undo a whole grid.
    assert len(image_project.labels()) == 2
    tab.press("Control+z")
    expect(tiles).to_have_count(4)
    assert image_project.labels() == []


def test_grid_correction_keeps_the_scroll_position_and_is_undone_separately(image_project, open_tab):
    tab = open_tab("#grid")
    tab.page.set_viewport_size(PHONE_PORTRAIT)
    tiles = tab.wait_for_tiles()
    suggested_labels = tiles.locator("b").all_inner_texts()
    tab.click(tiles.first.get_by_title("Change the class"))
    tab.press("0")
    last_label_button = tiles.last.get_by_title("Change the class")
    last_label_button.scroll_into_view_if_needed()
    scroll_position = get_scroll_position(tab, "#grid")
    tab.click(last_label_button)
    tab.press("0")
    assert get_scroll_position(tab, "#grid") == scroll_position > 0

    tab.press("Control+z", "Enter")
    assert len(image_project.labels()) == 1
    tab.press("Control+z")
    assert image_project.labels() == []
    assert sorted(tiles.locator("b").all_inner_texts()) == sorted([NONE_OF_THESE, *suggested_labels[1:]])


def test_classes_view_edits_classes_and_escapes_their_names(image_project, open_tab):
    tab = open_tab("#classes")
    markup_name = "<img src=x><b>bold</b>"
    rows = tab.locate("#class-rows tr")
    tab.page.get_by_label("Rename: one").click()
    tab.type_text(f"{markup_name}\n")
    expect(rows.filter(has_text=markup_name)).to_have_count(1)
    tab.page.get_by_label("Merge: two").click()
    tab.page.get_by_label("The class to keep").select_option(label=markup_name)
    tab.locate("#dialog-accept").click()
    expect(rows).to_have_count(9)
    tab.page.get_by_label("A new class").click()
    tab.type_text("ten\n")
    expect(rows).to_have_count(10)
    tab.type_text("(skip)\n")
    expect(tab.error_message).to_contain_text("(skip)")
    assert {markup_name, "ten"} <= set(image_project.classes)
    assert not {"one", "two", "(skip)"} & set(image_project.classes)

    tab.go_to("Label")
    assert markup_name in tab.get_class_options()
    expect(tab.locate("img[src=x]")).to_have_count(0)


def test_classes_view_undoes_a_merge_and_a_rename_but_no_label(image_project, open_tab):
    image_project.add_labels({"0001.png": "two", "0002.png": "one"})
    image_project.merge_classes("two", "one")
    tab = open_tab("#classes")
    tab.click(tab.page.get_by_label("Undo merge: two"))
    expect(tab.locate("#class-rows tr")).to_have_count(10)
    assert get_active_labels(image_project) == [("0001.png", "two"), ("0002.png", "one")]

    tab.go_to("Label")
    tab.press("1")
    tab.go_to("Classes")
    tab.page.get_by_label("Rename: one").click()
    tab.type_text("1\n")
    expect(tab.message).to_contain_text("Renamed")
    tab.press("Control+z", "Control+z")
    assert "one" in image_project.classes
    assert len(image_project.labels()) == 3


def test_review_separates_the_audit_and_searches_ids_after_a_debounce(image_project, digits, open_tab):
    _, _, true_labels = digits
    audit_labels = label_audit(image_project, true_labels, 10)
    labelled_id, unlabelled_id, *_ = sorted(true_labels.keys() - audit_labels.keys())
    image_project.add_labels({labelled_id: "one"})
    tab = open_tab("#review")
    assert tab.get_thumbnail_ids("#review-tiles") == [labelled_id]
    tab.locate("#review-category").select_option("audit")
    assert sorted(tab.get_thumbnail_ids("#review-tiles")) == sorted(audit_labels)
    tab.page.get_by_label("Find an id").click()
    tab.type_text(unlabelled_id.upper())
    assert len(tab.get_thumbnail_ids("#review-tiles")) == len(audit_labels)
    tab.advance_clock(SEARCH_DEBOUNCE_MS)
    assert tab.get_thumbnail_ids("#review-tiles") == [unlabelled_id]


def test_review_keeps_its_scroll_position_after_a_correction_and_resets_it_on_paging(image_project, digits, open_tab):
    image_project.add_labels(digits[2])
    tab = open_tab("#review")
    tab.page.set_viewport_size(PHONE_PORTRAIT)
    tile = tab.locate("#review-tiles li").nth(40)
    tile.scroll_into_view_if_needed()
    scroll_position = get_scroll_position(tab, "#review")
    item_id = tile.locator("img").get_attribute("alt")
    tab.click(tile.locator(".image-button"))
    tab.press("0")
    expect(tile).to_contain_text(f"{NONE_OF_THESE} by Browser{item_id}")
    assert scroll_position > 2000
    assert get_scroll_position(tab, "#review") == pytest.approx(scroll_position, abs=60)
    tab.click(tab.locate_button("Older"))
    expect(tab.locate("#review-tiles li")).to_have_count(12)
    assert get_scroll_position(tab, "#review") == 0


def test_similar_images_exclude_the_audit_and_take_the_label_of_the_query(image_project, digits, open_tab):
    audit_ids = {item.id for item in image_project.audit(10)}
    query_id = min(digits[2].keys() - audit_ids)
    image_project.add_labels({query_id: "seven"})
    tab = open_tab("#review")
    tab.click(tab.locate("#review-tiles .image-button"))
    tab.click(tab.page.get_by_role("link", name="Find similar"))
    expect(tab.locate("#query-image img")).to_have_attribute("alt", query_id)
    tab.wait_for_tiles()
    similar_ids = tab.get_thumbnail_ids("#grid-tiles")
    assert len(similar_ids) == 48
    assert not {query_id, *audit_ids} & set(similar_ids)
    for selector in ("#grid-tile-0", "#grid-tile-2", "#confirm"):
        tab.click(tab.locate(selector))
    expect(tab.locate("#grid-tiles .saved")).to_have_count(2)
    labelled_ids = [query_id, similar_ids[0], similar_ids[2]]
    assert get_active_labels(image_project) == sorted((item_id, "seven") for item_id in labelled_ids)


def test_browser_storage_keeps_the_keys_of_earlier_releases(image_project, open_tab):
    tab = open_tab("#grid")
    tab.wait_for_tiles()
    tab.page.get_by_label("Your name").fill("Ada")
    tab.click(tab.locate("#grid-tile-0"))
    stored = tab.page.evaluate("JSON.parse(sessionStorage.tab)")
    assert stored.keys() == {"author", "folder", "undoStack", "unsettled", "ticked", "corrections", "acceptedAudit"}
    assert stored["folder"] == str(image_project.folder)
    assert [key.split()[0] for key in stored["ticked"]] == ["batch"]
    assert tab.page.evaluate("localStorage.author") == "Ada"


def test_page_of_another_origin_can_neither_load_an_image_nor_save_a_label(image_project, browser, server, tmp_path):
    (tmp_path / "index.html").write_text("<p>Another site")
    _, digest = server.session.get_image_file("target", "0001.png")
    annotation = {"id": "0001.png", "digest": digest, "label": "one"}
    body = {"tab_id": "tab", "count": 0, "token": "token", "author": "", "annotations": [annotation]}
    other_server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=other_server.serve_forever, args=(0.01,), daemon=True).start()
    with other_server, browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{other_server.server_port}/")
        has_loaded_image = page.evaluate(
            """async ([url, body]) => {
                for (const options of [{ mode: "no-cors" }, { headers: { "Content-Type": "application/json" } }]) {
                    const request = { method: "POST", body: JSON.stringify(body), ...options };
                    await fetch(`${url}api/submit`, request).catch(() => {});
                }
                const image = Object.assign(new Image(), { src: `${url}api/image?item_id=0001.png` });
                return image.decode().then(() => true, () => false);
            }""",
            [server.url, body],
        )
        other_server.shutdown()
        assert not has_loaded_image
        assert image_project.labels() == []
        # The same requests succeed without the other origin.
        assert page.request.get(f"{server.url}api/image?item_id=0001.png").ok
        assert page.request.post(f"{server.url}api/submit", data=body).ok
