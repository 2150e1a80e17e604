"""The explorer: files, stored datasets, and other people's writes."""

import io
import json

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.browser.pages import (
    address,
    answer,
    check_against,
    enter,
    needs_curl,
    patients,
    pick_file,
    rows_of,
    run_calls,
    settle,
    store_patients,
)

pytestmark = pytest.mark.slow


@needs_curl
def test_a_dropped_file_leads_through_the_learned_metric_to_a_working_call(visit, api, key):
    page = visit()
    transfer = page.evaluate_handle(
        "text => { const t = new DataTransfer(); "
        "t.items.add(new File([text], 'my patients.csv')); return t }",
        patients(),
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": transfer})
    expect(page.locator("#target")).to_have_value("state")
    page.click("#types summary")
    page.get_by_label("Type of ward").select_option("category")
    page.click("#send")
    expect(page.locator("#columns")).to_contain_text("6 levels")
    fields = {"dataset": "my_patients", "positive_label": "sick"}
    evaluation = api("/evaluate", **fields)
    check_against(page, evaluation)
    assert rows_of(page, "#importance")[0] == [
        "marker",
        f"{evaluation['importance']['marker']:.1%}",
    ]
    expect(page.locator("#metric")).to_have_count(0)
    page.click("#settings summary")
    expect(page.locator("#test option:checked")).to_have_text("how it will be used")
    expect(page.locator("#test")).not_to_contain_text("leave-one-out")
    expect(page.locator("#k")).to_have_attribute("placeholder", f"auto: {evaluation['spec']['k']}")

    row = {"marker": 1.25, "age": 61, "ward": "2", "year": 2004}
    for name, cell in row.items():
        page.locator("#cells").get_by_label(name).fill(str(cell))
    page.click("#predict")
    reply = api("/predict", **fields, rows=[row], include=["probabilities", "explanation"])
    expect(page.locator("#prediction strong")).to_have_text(reply["predictions"][0])
    page.click("#nearest summary")
    second = reply["neighbors"][0][1]
    page.get_by_label(f"Explain row {second['row']}", exact=True).click()
    parts = second["contributions"] | {"The learned score": second["score_contribution"]}
    assert {cells[0]: cells[3] for cells in rows_of(page, "#why")} == {
        name: f"{part / second['distance']:.1%}" for name, part in parts.items()
    }

    page.click("#save")
    by_curl, by_python = run_calls(page, key)
    assert by_curl["probabilities"] == reply["probabilities"]
    assert by_python == str(reply["predictions"])


def test_an_upload_asks_before_it_replaces_what_another_page_stored(visit, http):
    page = visit(refused=[412, 412])
    pick_file(page, "shared.csv", patients(60))
    expect(page.locator("#send")).to_be_enabled()
    store_patients(http, "shared")
    page.click("#send")
    expect(page.locator("dialog")).to_contain_text("120 rows that predict state")
    answer(page, "Cancel")
    settle(page)
    assert http.get("/datasets/shared").json()["n_rows"] == 120
    page.click("#send")
    answer(page, "Replace")
    expect(page.locator("#data-summary")).to_contain_text("shared has 60 rows")


def test_a_workbook_lists_its_sheets_and_an_error_opens_its_file_option(visit):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.create_sheet("Sales").append(["units", "price"])
    book["Sales"].append([3, 2.5])
    book.save(content)
    page = visit(refused=[422])
    pick_file(page, "book.xlsx", content.getvalue())
    expect(page.locator("#sheet option")).to_have_text(["Sheet", "Sales"])
    page.select_option("#sheet", "Sales")
    expect(page.locator("#target")).to_have_value("price")

    pick_file(page, "old.csv", "größe,kind\n1,a\n2,b\n".encode("cp1252"))
    expect(page.locator("[name=encoding]")).to_be_focused()
    expect(page.locator(".error")).to_contain_text("“Encoding”")
    enter(page, "[name=encoding]", "cp1252")
    expect(page.locator("#target option").first).to_have_text("größe")
    expect(page.locator(".error")).to_have_count(0)

    pick_file(page, "bare.csv", "1.5,2.5,a\n3.5,4.5,b\n5.5,6.5,a\n")
    expect(page.locator(".warnings")).to_contain_text("Set “Header row” to no")
    page.select_option("[name=header]", "false")
    expect(page.locator(".warnings")).to_have_count(0)


def test_retyping_asks_first_and_keeps_the_other_settings(visit, http, api):
    fields = store_patients(http, "retyped") | {"k": 9, "features": ["age", "ward", "year"]}
    page = visit(address("retyped", k=9), refused=[422])
    age = page.locator("#cells").get_by_label("age")
    age.fill("77")
    page.get_by_label("Use marker").uncheck()
    page.get_by_label("Type of ward").select_option("category")
    answer(page, "Change")
    expect(page.locator("#columns")).to_contain_text("6 levels")
    check_against(page, api("/evaluate", **fields, threshold=0.5))
    expect(page.get_by_label("Use marker")).not_to_be_checked()
    expect(age).to_have_value("77")
    expect(page.locator("#data .notice")).to_contain_text("Your change is saved")

    page.get_by_label("Type of year").select_option("id")
    answer(page, "Change")
    expect(page.locator("#data .error")).to_be_visible()
    expect(page.get_by_label("Type of year")).to_have_value("number")

    page.select_option("#target", "age")
    answer(page, "Cancel")
    expect(page.locator("#target")).to_have_value("state")
    assert settle(page) and http.get("/datasets/retyped").json()["target"] == "state"
    page.select_option("#target", "age")
    answer(page, "Change")
    expect(page.locator("#figure-rmse")).to_contain_text(".")


def test_a_dataset_that_is_replaced_meanwhile_is_never_mixed_or_overwritten(visit, http, api):
    fields = store_patients(http, "moving")
    page = visit(address("moving"), refused=[412])
    store_patients(http, "moving", 80)
    enter(page, "#threshold", "0.3")
    expect(page.locator("#data-summary")).to_contain_text("80 rows")
    check_against(page, api("/evaluate", **fields, threshold=0.3))
    expect(page.locator("#roc-chart")).to_contain_text("80 test rows")

    page.get_by_label("Type of ward").select_option("ignore")
    expect(page.locator("dialog")).to_be_visible()
    store_patients(http, "moving", 70)
    answer(page, "Change")
    expect(page.locator("#data .error")).to_contain_text("Someone else has changed moving")
    assert http.get("/datasets/moving").json()["columns"][2]["type"] == "number"


def test_suspect_labels_can_be_corrected_and_the_correction_undone(visit, http, api):
    fields = store_patients(http, "audited")
    del fields["positive_label"]
    suspects = api("/audit", **fields)["rows"]
    page = visit(address("audited", suspects=1, versions=1))
    assert [cells[:3] for cells in rows_of(page, "#suspects")] == [
        [str(own["row"]), own["actual"], own["suggested"]] for own in suspects[:20]
    ]

    def stored_label():
        rows = http.get("/datasets/audited/rows", params={"row": suspects[0]["row"]}).json()
        return rows["rows"][0]["values"]["state"]

    page.locator("#suspects select").first.select_option(suspects[0]["suggested"])
    page.get_by_role("button", name="Save 1 correction").click()
    answer(page, "Correct")
    expect(page.locator("#corrections")).to_contain_text("saved")
    assert stored_label() == suspects[0]["suggested"]
    page.locator("#versions").get_by_role("button", name="Restore").click()
    answer(page, "Restore")
    expect(page.locator("#versions")).to_contain_text("restore of")
    assert stored_label() == suspects[0]["actual"]


def test_a_correction_keeps_every_digit_of_a_long_label(visit, http):
    low, high = 2**60 + 1, 2**60 + 3
    rows = [{"x": x + 0.5, "y": low if x < 30 and x != 10 else high} for x in range(60)]
    http.post("/datasets", json={"name": "long", "rows": rows, "target": "y"}).raise_for_status()
    page = visit(address("long", suspects=1))
    assert rows_of(page, "#suspects")[0][:3] == ["10", str(high), str(low)]
    page.locator("#suspects select").first.select_option(str(low))
    page.get_by_role("button", name="Save 1 correction").click()
    answer(page, "Correct")
    expect(page.locator("#corrections")).to_contain_text("saved")
    assert http.get("/datasets/long/rows?row=10").json()["rows"][0]["values"]["y"] == low


def test_a_suspect_number_can_be_corrected_only_to_a_number(visit, http):
    http.put("/datasets/aged?target=age", content=patients()).raise_for_status()
    page = visit(address("aged", suspects=1))
    row = rows_of(page, "#suspects")[0][0]
    box, save = f"[aria-label='age of row {row}']", page.get_by_role("button", name="Save 1 cor")
    enter(page, box, "old")
    expect(page.locator("#corrections .error")).to_contain_text(f"row {row} must be a number")
    expect(save).to_be_disabled()
    enter(page, box, "51.5")
    save.click()
    answer(page, "Correct")
    expect(page.locator("#corrections")).to_contain_text("saved")
    assert http.get(f"/datasets/aged/rows?row={row}").json()["rows"][0]["values"]["age"] == 51.5


def test_a_dataset_without_a_target_is_searched_with_all_its_cells(visit, http):
    rows = [{f"c{j}": i * j + 0.5 for j in range(1, 9)} for i in range(8)]
    http.post("/datasets", json={"name": "catalog", "task": "none", "rows": rows})
    http.delete("/datasets/catalog/rows?row=0").raise_for_status()
    page = visit()
    page.get_by_role("link", name="catalog").click()
    for name, cell in rows[3].items():
        page.locator("#cells").get_by_label(name).fill(str(cell))
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#neighbors")).to_be_visible()
    cells = map(str, rows[3].values())
    assert rows_of(page, "#neighbors")[0] == ["3", "0.000", "nothing", *cells]


@needs_curl
def test_markup_and_quotes_in_a_file_stay_text(visit, api, key):
    names = ["<img src=x id=planted>", "__proto__", 'it\'s "$(echo no)" \\ `x`']
    labels, cell = ["<i id=planted>", "constructor"], '<b id=planted>\'; echo "$HOME" \\n é'
    rows = [
        dict(zip([*names, "<u>y</u>"], [i, i % 3, cell[: 40 - i % 2], labels[i > 7]], strict=True))
        for i in range(20)
    ]
    page = visit()
    pick_file(page, "<b>.jsonl", "\n".join(map(json.dumps, rows)))
    page.click("#send")
    page.click("#regions summary")
    page.locator("#cells").get_by_label("__proto__").fill("2")
    page.click("#predict")
    page.click("#nearest summary")
    page.click("#save")
    for part, text in {
        "#columns": names[0],
        "#confusion": labels[1],
        "#roc-chart": labels[0],
        "#regions-chart": names[0],
        "#neighbors": cell,
        "#reasons": labels[0],
        "#verdict": "<u>y</u>",
        "#figures": labels[0],
    }.items():
        expect(page.locator(part)).to_contain_text(text)
    expect(page.locator("#planted, u")).to_have_count(0)
    by_curl, by_python = run_calls(page, key)
    row = dict(zip(names, [9.5, 2, cell], strict=True))
    reply = api("/predict", model=page.input_value("#model-name"), rows=[row])
    assert (by_curl, by_python) == (reply, str(reply["predictions"]))


def test_a_file_of_messages_proposes_the_label_and_marks_the_words_that_rows_share(visit):
    lines = [
        f"spam,Claim your <b>prize</b> number {i} by phone today"
        if i % 3
        else f"ham,See you at lunch in room {i} on Monday"
        for i in range(60)
    ]
    page = visit()
    pick_file(page, "messages.csv", "\n".join(["kind,message", *lines]))
    expect(page.locator("#target")).to_have_value("kind")
    page.click("#send")
    page.click("#settings summary")
    page.select_option("#metric", "cosine")
    page.fill("#cells textarea", "claim a PRIZE now")
    page.click("#predict")
    expect(page.locator("#prediction strong")).to_have_text("spam")
    expect(page.locator("#why mark")).to_have_text(["claim", "PRIZE", "Claim", "prize"])
    expect(page.locator("#why")).to_contain_text("<b>prize</b>")


def test_errors_are_in_the_pages_words_and_quote_the_users_text_unchanged(visit, http):
    store_patients(http, "worded")
    page = visit(address("worded"), refused=[422, 404])
    typed = "it's null; send `k` or `a`"
    page.locator("#cells").get_by_label("age").fill(typed)
    page.click("#predict")
    expect(page.locator("#query .error")).to_have_text(
        f"Your row has \"{typed}\" for 'age', which is a number column; "
        "type a number, or nothing if it is missing."
    )
    page.go_back()  # Or each change below would send that row again.
    page.select_option("#test", "time")
    page.select_option("#time", "year")
    enter(page, "#from", "soon")
    expect(page.locator("#evaluation .error")).to_contain_text("“Test from” has 'soon'")
    page.evaluate("location.hash = 'dataset=absent'")
    expect(page.locator(".error")).to_contain_text("There is no dataset 'absent'")
    expect(page.locator(".error")).not_to_contain_text("PUT")


def test_a_write_that_would_break_a_model_asks_again_and_a_dataset_can_be_deleted(visit, http):
    http.put("/models/needy", json=store_patients(http, "needed")).raise_for_status()
    page = visit(address("needed"), refused=[409, 409])
    for last, target in ("Cancel", "state"), ("Do it anyway", "age"):
        page.select_option("#target", "age")
        answer(page, "Change")
        expect(page.locator("dialog")).to_contain_text("'needy'")
        answer(page, last)
        expect(page.locator("#data-summary")).to_contain_text(f"of {target}")
        assert settle(page) and http.get("/datasets/needed").json()["target"] == target

    http.delete("/models/needy").raise_for_status()
    page.click("#versions summary")
    page.get_by_role("button", name="Delete this dataset").click()
    answer(page, "Delete")
    expect(page.locator("#datasets")).to_contain_text("iris")
    assert http.get("/datasets/needed").status_code == 404
