"""The explorer: stored models."""

import csv

import pytest
from playwright.sync_api import expect

from tests.browser.pages import (
    address,
    answer,
    check_against,
    enter,
    pick_file,
    rows_of,
    store_patients,
)

pytestmark = pytest.mark.slow


def test_saving_asks_before_it_replaces_a_model_and_the_calls_go_with_a_change(visit, http):
    page = visit(address("iris", name="taken"))
    http.put("/models/taken", json={"dataset": "diabetes", "k": 3}).raise_for_status()
    page.click("#save")
    expect(page.locator("dialog")).to_contain_text("on diabetes, with k = 3")
    assert http.get("/models/taken").json()["k"] == 3
    answer(page, "Replace")
    expect(page.locator("#curl")).to_contain_text("models/taken/predict")
    assert http.get("/models/taken").json()["k"] == 15
    enter(page, "#k", "9")
    expect(page.locator("#curl")).to_have_count(0)


def test_a_reopened_model_keeps_the_fields_that_have_no_control(visit, http, api):
    fields = store_patients(http, "clinic") | {"features": ["age", "marker"], "threshold": 0.4}
    fields |= {"metric": {"type": "minkowski", "p": 3, "weights": {"marker": 4}}}
    fields |= {"class_weights": "balanced", "where": {"year": {"gte": 2002}}, "strict": True}
    before = http.put("/models/special", json=fields).raise_for_status().json()
    page = visit()
    page.get_by_role("link", name="special").click()
    expect(page.locator("#python")).to_contain_text('model="special"')
    page.click("#reopen")
    check_against(page, api("/evaluate", model="special"))
    page.click("#save")
    answer(page, "Replace")
    expect(page.locator("#saved")).to_be_visible()
    after = http.get("/models/special").json()
    assert after["version"] > before["version"]
    before["spec"]["model_version"] = after["version"]
    before["revision"] += 1
    assert {name: after[name] for name in before} == before | {"version": after["version"]}


def test_a_model_scores_a_file_and_is_compared_restored_and_deleted(visit, http, api):
    fields = store_patients(http, "triage")
    first = http.put("/models/triage", json=fields | {"k": 1}).json()["version"]
    http.put("/models/triage", json=fields).raise_for_status()
    page = visit("/#model=triage")

    content = "name,marker,age,ward,year\nAda,3.10,60,1,2003\nBo,-1,40,2,2004\n"
    pick_file(page, "new.csv", content, "#to-score")
    page.click("#score")
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.suggested_filename == "new-scored.csv"
    scored = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [(row["name"], row["marker"], row["prediction"]) for row in scored] == [
        ("Ada", "3.10", "sick"),
        ("Bo", "-1", "well"),
    ]

    page.select_option("#against", label="revision 1")
    reply = api("/compare", a={"model": "triage"}, b={"model": "triage", "model_version": first})
    auc = reply["differences"]["roc_auc"]
    shown = {name: rest[:3] for name, *rest in rows_of(page, "#differences")}
    assert shown["ROC AUC"] == [f"{auc[name]:.3f}" for name in ("a", "b", "difference")]

    page.get_by_label("Restore revision 1").click()
    answer(page, "Restore")
    expect(page.locator("#fields")).to_contain_text("k = 1,")
    expect(page.locator("#download")).to_have_count(0)
    page.get_by_role("button", name="Delete this model").click()
    answer(page, "Delete")
    expect(page.locator("#datasets")).to_contain_text("triage")
    assert http.get("/models/triage").status_code == 404


def test_only_models_of_the_same_task_and_positive_class_are_compared(visit, http):
    fields = store_patients(http, "rivals")
    models = {
        "finds_sick": fields,
        "finds_well": fields | {"positive_label": "well"},
        "finds_numbers": {"dataset": "diabetes"},
    }
    for name, own in models.items():
        http.put(f"/models/{name}", json=own).raise_for_status()
    page = visit("/#model=finds_sick")
    page.select_option("#against", "finds_well")
    expect(page.locator("#compare .error")).to_contain_text(
        "positive classes differ: sick and well"
    )
    expect(page.locator("#against")).not_to_contain_text("finds_numbers")
