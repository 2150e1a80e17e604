"""The explorer loses no work, and writes and shows only what the user means."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import (
    address,
    answer,
    enter,
    patients,
    pick_file,
    rows_of,
    settle,
    store_patients,
)

pytestmark = pytest.mark.slow


def label_of(http, dataset, row):
    return http.get(f"/datasets/{dataset}/rows?row={row}").json()["rows"][0]["values"]["state"]


def correct_first(page):
    """Give the first suspect the label of its neighbors. Return its row and that label."""
    row, _, suggested, *_ = rows_of(page, "#suspects")[0]
    page.locator("#suspects select").first.select_option(suggested)
    return row, suggested


def test_the_second_click_of_a_double_click_answers_no_question(visit, http):
    http.put("/models/twice", json=store_patients(http, "twice")).raise_for_status()
    page = visit(address("twice", versions=1), refused=[409])
    page.get_by_role("button", name="Delete this dataset").click()
    answer(page, "Delete")
    page.get_by_role("button", name="Do it anyway", disabled=False).hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    answer(page, "Cancel")
    assert settle(page) and http.get("/datasets/twice").status_code == 200


@pytest.mark.parametrize("n_first", [30, 27])  # Even, and one row short of clearly rarer.
def test_a_correction_does_not_change_the_positive_class(visit, http, n_first):
    name = f"even{n_first}"
    rows = [{"x": x + 0.5 + 50 * (x == 0), "state": "ab"[x >= n_first]} for x in range(60)]
    http.post("/datasets", json={"name": name, "rows": rows, "target": "state"}).raise_for_status()
    page = visit(address(name, suspects=1))
    before = page.input_value("#positive")
    assert correct_first(page) == ("0", "b")
    page.get_by_role("button", name="Save 1 correction").click()
    answer(page, "Correct")
    expect(page.locator("#data-summary")).to_contain_text(f"a ({n_first - 1})")
    assert settle(page).input_value("#positive") == before
    enter(page, "#threshold", "0.3")
    page.reload()
    assert settle(page).input_value("#positive") == before


def test_unsaved_corrections_stay_on_show_until_they_are_saved(visit, http):
    store_patients(http, "drafted")
    page = visit(address("drafted", suspects=1))
    row, label = correct_first(page)
    page.click("#suspects summary")
    enter(page, "#k", "3")
    settle(page)
    http.patch("/datasets/drafted", json={"category": ["ward"]}).raise_for_status()
    page.get_by_role("link", name="Datasets and models").click()
    expect(page.get_by_role("button", name="Save 1 correction")).to_be_in_viewport()
    expect(page.locator("#corrections")).to_contain_text(f"Row {row} of drafted")
    with page.expect_event("dialog") as leaving:
        page.evaluate("setTimeout(() => location.reload())")
    leaving.value.dismiss()
    page.get_by_role("button", name="Save 1 correction").click()
    answer(page, "Correct")
    expect(page.locator("#corrections")).to_contain_text("saved")
    assert label_of(http, "drafted", row) == label


def test_a_correction_is_not_written_to_another_row_of_the_same_number(visit, http):
    store_patients(http, "renumbered")
    page = visit(address("renumbered", suspects=1))
    row, _ = correct_first(page)
    header, *lines = patients().splitlines()
    content = "\n".join([header, *lines[::-1]])
    newest = http.put("/datasets/renumbered?target=state", content=content).json()
    page.get_by_role("button", name="Save 1 correction").click()
    expect(page.locator("#corrections .error")).to_contain_text(f"Row {row} has changed")
    assert http.get("/datasets/renumbered").json()["version"] == newest["version"]


def test_saved_is_said_only_of_the_model_on_show_and_a_broken_one_is_marked(visit, http):
    store_patients(http, "fragile")
    page = visit(address("fragile"), refused=[409])
    page.click("#save")
    expect(page.locator("#saved")).to_be_visible()
    page.get_by_label("Type of ward").select_option("ignore")
    answer(page, "Change")
    answer(page, "Do it anyway")
    expect(page.locator("#unsaved")).to_contain_text("broken")
    expect(page.locator("#saved")).to_have_count(0)


def test_the_list_marks_a_broken_model(visit, http):
    http.put("/models/orphan", json=store_patients(http, "parent")).raise_for_status()
    http.delete("/datasets/parent?force=true").raise_for_status()
    expect(visit().locator("#models tr", has_text="orphan")).to_contain_text("Broken")


def test_unpinning_shows_the_rows_that_the_saved_model_will_have(visit, http):
    fields = store_patients(http, "pinned")
    fields["dataset_version"] = http.get("/datasets/pinned").json()["version"]
    http.put("/models/pinned", json=fields).raise_for_status()
    store_patients(http, "pinned", 80)
    page = visit("/#model=pinned")
    page.click("#reopen")
    expect(page.locator("#data-summary")).to_contain_text("120 rows")
    page.get_by_label("Stay on this version").uncheck()
    expect(page.locator("#data-summary")).to_contain_text("80 rows")


def voyage():
    """Like the Titanic's list: an id, the outcome, and last a port that two rows lack."""
    lines = [f"{i},{i % 3 // 2},{20 + i % 37},{'SCQ'[i % 5 % 3] * (i > 2)}" for i in range(1, 91)]
    return "\n".join(["PassengerId,Lived,Age,Port", *lines])


def test_the_outcome_after_an_id_is_proposed_before_a_last_column_with_gaps(visit):
    page = visit()
    pick_file(page, "voyage.csv", voyage())
    expect(page.locator("#target")).to_have_value("Lived")


def test_rows_that_lack_the_first_target_count_for_the_next(visit, http):
    http.put("/datasets/ports?target=Port", content=voyage()).raise_for_status()
    page = visit(address("ports"))
    page.select_option("#target", "Lived")
    answer(page, "Change")
    expect(page.locator("#figures .caption")).to_contain_text("90 test rows")


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_purged_row_does_not_come_back_from_the_pages_memory(visit, http, is_pinned):
    name = store_patients(http, f"purged{is_pinned}")["dataset"]
    pin = {"version": http.get(f"/datasets/{name}").json()["version"]} if is_pinned else {}
    page = visit(address(name, suspects=1, **pin))
    row, _, _, _, marker, *_ = rows_of(page, "#suspects")[0]
    page.click("#suspects summary")
    http.delete(f"/datasets/{name}/rows?row={row}&purge=true").raise_for_status()
    page.click("#suspects summary")
    expect(page.locator("#data-summary")).to_contain_text("119 rows")
    expect(page.locator("#suspects table")).to_be_visible()
    assert marker not in [cells[4] for cells in rows_of(page, "#suspects")]


def test_a_job_outlives_failed_polls(visit):
    page = visit(address("iris"), refused=[502, 503])
    busy = {"code": "overloaded", "detail": "The server is busy."}
    page.route("**/jobs/*", lambda route: route.fulfill(status=503, json=busy), times=1)
    page.route("**/jobs/*", lambda route: route.fulfill(status=502, body="Bad gateway"), times=1)
    page.click("#tune")
    expect(page.locator("#tuned")).to_be_visible()
