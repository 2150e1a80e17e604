"""The explorer and the report on a phone, by touch and by keyboard, and behind a key or a proxy."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from nearkin.cli.report import write_report
from nearkin.client import Client
from tests.browser.pages import CANCER, address, check_against, settle, store_patients

pytestmark = pytest.mark.slow

PHONE = 390


def assert_fits(page, selector):
    """Check that each match lies within the screen's width, and needs no sideways scrolling."""
    script = """nodes => nodes.map(node => node.getBoundingClientRect().left + node.scrollWidth)"""
    rights = settle(page).locator(selector).evaluate_all(script)
    assert rights and max(rights) <= PHONE, selector


def test_a_finger_drags_the_threshold_with_the_recall_in_view(visit, api):
    state = {"predict": 1, "by": "mean_area", "suspects": 1, "versions": 1}
    page = visit(address("breast_cancer", **state), width=PHONE)
    for selector in "html", "#columns table", "#figures table", "#votes table", "#why table":
        assert_fits(page, selector)
    page.locator("#steps").get_by_text("Try a row").tap()
    expect(page.locator("#query-title")).to_be_in_viewport()
    page.locator("#pr-chart").scroll_into_view_if_needed()
    expect(page.locator("#slider")).to_be_in_viewport()
    box, touch = page.locator("#slider").bounding_box(), page.context.new_cdp_session(page)
    for kind, share in ("Start", 0.5), ("Move", 0.4), ("Move", 0.3), ("Move", 0.2):
        point = {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    # The page gets a touch some time after it is sent.
    expect(page.locator("#threshold")).to_have_value(re.compile(r"^0\.(1[1-9]|2[0-4]?)$"))
    threshold = float(page.input_value("#threshold"))
    reply = api("/evaluate", **CANCER, threshold=threshold)
    recall = page.locator("#readings dd").first
    expect(recall).to_have_text(f"{reply['metrics']['recall']:.3f}")
    expect(recall).to_be_in_viewport()
    check_against(page, reply)


def test_many_classes_and_a_message_stay_legible_on_a_phone(visit, http):
    words = np.random.default_rng(0).integers(10**6, size=(130, 5))
    rows = [
        {"x": i // 5 + (i == 0), "note": " ".join(map(str, own)), "kind": chr(65 + i // 5)}
        for i, own in enumerate(words)
    ]
    body = {"name": "letters", "target": "kind", "text": ["note"], "rows": rows}
    http.post("/datasets", json=body).raise_for_status()
    page = visit(address("letters", k=3, off='["note"]'), width=PHONE)
    assert_fits(page, "html")

    def style(kind, name):
        cell = page.locator(f".matrix .{kind}").first
        return cell.evaluate("(cell, name) => getComputedStyle(cell)[name]", name)

    assert style("wrong", "fontSize") == "12px"
    assert style("wrong", "backgroundColor") != style("zero", "backgroundColor")
    page.locator("#commonest").get_by_label("1 A predicted as B").tap()
    expect(page.locator("#cell-rows")).to_contain_text(rows[0]["note"])
    expect(page.locator("#cell-rows")).to_be_in_viewport()
    assert_fits(page, "#cell-rows table")
    page.get_by_label("Use note").tap()
    assert settle(page).locator("#cells textarea").bounding_box()["width"] > 300


def test_a_keyboard_is_enough(visit, http, api):
    fields = store_patients(http, "keys")
    page = visit()

    def press(selector, key):
        settle(page)
        for _ in range(150):
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return page.keyboard.press(key)
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {selector}")

    press("[href='#dataset=keys']", "Enter")
    expect(page.locator("#settings")).to_be_visible()
    press("#settings > summary", "Enter")
    press("#metric", "e")
    press("#slider", "ArrowLeft")
    check_against(page, api("/evaluate", **fields | {"k": 5}, threshold=0.49))
    for control, result in [
        (".matrix .wrong", "#cell-rows table"),
        ("#suspects summary", "#suspects table"),
        ("#predict", "#neighbors"),
        ("#save", "#curl"),
    ]:
        press(control, "Enter")
        expect(page.locator(result)).to_be_visible()


def test_the_report_fits_a_phone(browser, http, api, tmp_path):
    fields = CANCER | {"threshold": 0.3}
    write_report(Client(http=http), fields, api("/evaluate", **fields), tmp_path / "out.html")
    with browser.new_context(viewport={"width": PHONE, "height": 800}) as context:
        page = context.new_page()
        page.set_content((tmp_path / "out.html").read_text("utf-8"))
        assert_fits(page, "html, table")


def test_the_key_is_asked_for_until_it_is_right(visit, key):
    page = visit("/#dataset=iris&metric=euclidean", has_key=False, refused=[401, 401])
    page.get_by_label("Key", exact=True).fill("guess")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("That key is wrong.")
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")
    expect(page.locator("#data-summary")).to_contain_text("iris")
    assert key not in settle(page).content() + page.url


def test_the_page_works_without_a_key_and_under_a_path_prefix(visit, server):
    page, sent = visit("/", url=server, has_key=False), []

    def proxy(route):
        sent.append(route.request.url)
        route.fulfill(response=route.fetch(url=route.request.url.replace("/knn/", "/")))

    page.goto("about:blank")  # A browser fetches a page's icon whenever it likes.
    page.route(f"{server}/knn/**", proxy)
    page.on("request", lambda request: "/knn/" in request.url or sent.append("outside"))
    page.goto(f"{server}/knn{address('diabetes')}")
    expect(page.locator("#predicted-chart svg")).to_be_visible()
    assert f"{server}/knn/evaluate" in sent and "outside" not in sent
    page.goto("about:blank")
    page.unroute_all(behavior="wait")


def test_the_lists_and_a_stored_model_fit_a_phone(visit, http):
    name = "a_model_with_a_name_that_is_far_too_long_for_a_phone_to_show"
    fields = store_patients(http, f"{name}_set")
    for k in 3, 9:
        http.put(f"/models/{name}", json=fields | {"k": k}).raise_for_status()
    page = visit(width=PHONE)
    assert_fits(page, "html, table")
    page.get_by_role("link", name=name, exact=True).tap()
    page.select_option("#against", index=1)
    expect(page.locator("#differences")).to_be_visible()
    assert_fits(page, "html, table, pre, select")
