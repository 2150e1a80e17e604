"""The explorer: every figure belongs to the settings that are on show."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import (
    CANCER,
    PLAIN,
    address,
    check_against,
    check_charts,
    enter,
    matrix_of,
    rows_of,
    settle,
    store_patients,
    while_loading,
)

pytestmark = pytest.mark.slow


def test_reload_back_and_a_link_return_to_the_same_view(visit, api):
    page = visit(address("breast_cancer"))
    enter(page, "#k", "7")
    for threshold in "0.4", "0.3", "0.2":
        page.locator("#slider").fill(threshold)
    page.locator(".matrix .wrong").first.click()
    page.click("#fill")
    expect(page.locator("#prediction")).to_be_visible()
    seen = settle(page).locator("main").inner_text()
    page.reload()
    assert settle(page).locator("main").inner_text() == seen
    expect(page.locator("#query-title")).to_be_in_viewport()
    for _ in range(3):  # The row, the cell, and all moves of the slider.
        page.go_back()
    expect(page.locator("#threshold")).to_have_value("")
    check_against(page, api("/evaluate", **CANCER | {"k": 7}, threshold=0.5))
    expect(page.locator("#prediction, #cell-rows")).to_have_count(0)


def test_the_charts_follow_the_threshold_and_old_figures_go_at_once(visit, api):
    page, held = visit(address("breast_cancer")), []
    page.route("**/evaluate", lambda route: held.append(route))
    with while_loading(page):
        for threshold in (0.9, 0.2):
            page.locator("#slider").fill(str(threshold))
            expect(page.locator("#roc-chart")).to_contain_text(f"score ≥ {threshold}")
            check_charts(page, api("/evaluate", **CANCER, threshold=threshold))
            expect(page.locator("#figure-recall")).to_have_text("…")
        page.unroute("**/evaluate")
        enter(page, "#threshold", "0.25")
    check_against(page, api("/evaluate", **CANCER, threshold=0.25))


@pytest.mark.parametrize("path", ["/#dataset=iris&metric=euclidean", "/#model=listed"])
def test_the_page_is_busy_while_a_part_with_no_progress_of_its_own_loads(visit, http, path):
    http.put("/models/listed", json=PLAIN | {"dataset": "iris"}).raise_for_status()
    page, held = visit(path), []
    page.route("**/models", lambda route: held.append(route))
    with while_loading(page):
        with page.expect_request("**/models"):
            page.reload()
        expect(page.locator("main [aria-busy=true]")).to_have_count(0)
        expect(page.locator("#loading")).to_be_visible()
        page.unroute("**/models")
    expect(page.locator("#loading")).to_be_hidden()


def test_a_goals_threshold_reproduces_its_result_and_yields_to_a_typed_one(visit, api):
    page = visit(address("breast_cancer", goal="f1"))
    best = api("/thresholds", **CANCER, goal="f1")
    assert best["threshold"] == pytest.approx(7 / 15)
    check_against(page, best)
    expect(page.locator("#threshold")).to_have_value("0.4666")
    expect(page.locator("#roc-chart")).to_contain_text("score ≥ 0.4666")
    assert api("/evaluate", **CANCER, threshold=0.4666)["confusion"] == best["confusion"]

    page.select_option("#goal", "min_recall")
    enter(page, "#rate", "0.93")
    page.select_option("#sure", "0.95")
    goal = {"type": "min_recall", "value": 0.93, "confidence": 0.95}
    sure = api("/thresholds", **CANCER, goal=goal)
    expect(page.locator("#reached")).to_contain_text(f"at least {sure['bound']:.3f} on new rows")
    check_against(page, sure)

    held = []
    page.route("**/thresholds", lambda route: held.append(route))
    with while_loading(page):
        with page.expect_request("**/thresholds"):
            page.select_option("#goal", "youden")
        enter(page, "#threshold", "0.8")
    page.unroute("**/thresholds")
    check_against(page, api("/evaluate", **CANCER, threshold=0.8))
    expect(page.locator("#goal")).to_have_value("")


def test_tuning_uses_the_threshold_and_goes_when_its_settings_change(visit, http, api):
    fields = store_patients(http, "tuned")
    page = visit(address("tuned", threshold=0.3, objective="f1"))
    page.click("#tune")
    asked = {"objective": "f1", "grid": {"metric": ["euclidean", "manhattan"]}}
    tuned = api("/tune", dataset="tuned", positive_label="sick", threshold=0.3, **asked)
    expect(page.locator("#tuned")).to_contain_text(f"threshold 0.3 is {tuned['score']:.3f}")
    check_against(page, api("/evaluate", **fields, threshold=0.3))
    page.click("#adopt")
    expect(page.locator("#figure-f1")).to_have_text(f"{tuned['score']:.3f}")
    for control, value in ("#positive", "well"), ("#test", "kfold"):
        expect(page.locator("#tuning-chart")).to_contain_text("Score against k")
        page.select_option(control, value)
        expect(page.locator("#tuned, #tuning-chart")).to_have_count(0)
        page.go_back()


def test_tuning_shows_its_progress_and_can_be_cancelled(visit):
    page = visit(address("diabetes"))

    def keep_running(route):
        route.fulfill(json=route.fetch().json() | {"state": "running", "progress": 0.25})

    page.route("**/jobs/*", keep_running)
    with while_loading(page):
        page.click("#tune")
        expect(page.locator("#tuning progress")).to_have_attribute("value", "0.25")
        with page.expect_response(lambda response: response.request.method == "DELETE"):
            page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#tuning progress, #tuned")).to_have_count(0)


def test_a_setting_that_is_not_valid_shows_no_figures_and_cannot_be_saved(visit, api):
    page = visit(address("iris", predict=1), refused=[422, 422, 503])
    page.locator("#cells").get_by_label("sepal_width").fill("2")
    expect(page.locator("#what-if")).to_contain_text("sepal_width from 3.057 to 2")
    # The server refuses a large k for the test, and for the row before and after its change.
    whole, large = ["whole number"], ["k <= 148", "k <= 150"]
    for k, messages in ("0", whole), ("many", whole), ("500", large):
        enter(page, "#k", k)
        expect(page.locator(".error")).to_contain_text(messages)
        expect(page.locator("#results")).to_have_count(0)
        expect(page.locator("#save")).to_be_disabled()

    busy = {"code": "overloaded", "detail": "The server is busy."}
    page.route("**/evaluate", lambda route: route.fulfill(status=503, json=busy), times=1)
    enter(page, "#k", "")
    expect(page.locator("#k")).to_have_value("5")
    expect(page.locator(".error")).to_contain_text("The server is busy.")
    page.get_by_role("button", name="Try again").click()
    reply = api("/evaluate", **PLAIN | {"dataset": "iris", "k": 5})
    expect(page.locator("#figure-accuracy")).to_have_text(f"{reply['metrics']['accuracy']:.3f}")
    assert matrix_of(page) == reply["confusion"]["matrix"]


def test_time_groups_abstaining_segments_and_cells_show_the_servers_figures(visit, http, api):
    fields = store_patients(http, "wards") | {"threshold": 0.5}
    page = visit(address("wards"))
    page.select_option("#group", "ward")
    expect(page.get_by_label("Use ward")).not_to_be_checked()
    by_ward = {"type": "leave_one_out", "group": "ward"}
    check_against(page, api("/evaluate", **fields, validation=by_ward))

    page.select_option("#test", "time")
    page.select_option("#time", "year")
    page.click("#abstain summary")
    enter(page, "#min_probability", "0.6")
    page.select_option("#by", "ward")
    fields |= {"validation": {"type": "time", "column": "year"}}
    fields |= {"abstain": {"min_probability": 0.6}}
    reply = api("/evaluate", **fields, by="ward", cell={"actual": "sick", "predicted": "well"})
    check_against(page, reply)
    expect(page.locator("#figures")).to_contain_text(f"the {reply['answered']:.1%} of")
    expect(page.locator("#abstention-chart")).to_contain_text("Least vote share")
    assert [(int(row[1]), float(row[3])) for row in rows_of(page, "#segments")[1:]] == [
        (own["n"], pytest.approx(own["metrics"]["accuracy"], abs=5.1e-4))
        for own in sorted(reply["segments"], key=lambda own: own["metrics"]["accuracy"])
    ]

    page.get_by_label("sick predicted as well").click()
    stored = http.get("/datasets/wards/rows?limit=200").json()["rows"]
    assert reply["rows"]
    assert {int(row[0]): float(row[3]) for row in rows_of(page, "#cell-rows")} == {
        own["row"]: stored[own["row"]]["values"]["marker"] for own in reply["rows"]
    }


def test_one_of_many_classes_can_be_positive_and_numbers_get_their_own_chart(visit, api):
    page = visit(address("iris"))
    expect(page.locator("#slider")).to_have_count(0)
    page.select_option("#positive", "virginica")
    enter(page, "#threshold", "0.15")
    reply = api("/evaluate", **PLAIN, dataset="iris", positive_label="virginica", threshold=0.15)
    check_against(page, reply)
    assert [cells[3][:5] for cells in rows_of(page, "#per-class")] == [
        f"{own['recall']:.3f}" for own in reply["per_class"]
    ]

    page.evaluate("hash => location.hash = hash", address("diabetes")[1:])
    reply = api("/evaluate", **PLAIN, dataset="diabetes")
    expect(page.locator("#figure-rmse")).to_have_text(f"{reply['metrics']['rmse']:.4g}")
    expect(page.locator("#predicted-chart .mark-symbol.role-mark path")).to_have_count(442)


def test_a_dataset_with_a_time_is_tested_on_its_later_rows(visit, http):
    store_patients(http, "dated")
    http.patch("/datasets/dated", json={"time": "year"}).raise_for_status()
    expect(visit(address("dated")).locator("#figures .caption")).to_contain_text("40 test rows")
