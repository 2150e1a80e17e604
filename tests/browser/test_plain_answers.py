"""The explorer says what a result means, and offers only what can work."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from nearkin.cli.report import write_report
from nearkin.client import Client
from tests.browser.pages import (
    address,
    answer,
    enter,
    patients,
    pick_file,
    rows_of,
    store_patients,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("names", [["size", "age"], ["x0", "x1"]])  # Learned, and not.
def test_an_untouched_page_saves_the_servers_default_model(visit, http, names):
    name, cells = f"usual_{names[0]}", np.random.default_rng(0).normal(size=(60, 2))
    rows = [dict(zip(names, own, strict=True), y="ab"[int(own[0] > 0)]) for own in cells.tolist()]
    http.post("/datasets", json={"name": name, "rows": rows, "target": "y"}).raise_for_status()
    default = http.put(f"/models/{name}.api", json={"dataset": name}).json()
    page = visit(f"/#dataset={name}&settings=1")
    assert page.input_value("#metric") == default["spec"]["metric"]
    page.click("#save")
    expect(page.locator("#saved")).to_be_visible()
    saved = http.get(f"/models/{name}").json()
    for model in saved, default:
        del model["name"], model["version"], model["spec"]["model"], model["spec"]["model_version"]
    assert saved == default


def test_the_usual_k_counts_only_rows_that_have_a_target(visit, http):
    rows = [{"x": x + 0.5, "y": "ab"[x % 2] if x < 12 else None} for x in range(300)]
    http.post("/datasets", json={"name": "waiting", "rows": rows, "target": "y"}).raise_for_status()
    expect(visit("/#dataset=waiting&metric=euclidean").locator("#k")).to_have_value("5")


def test_typing_the_k_that_was_chosen_changes_no_figure(visit, http):
    store_patients(http, "chosen", 60)  # So few that the folds choose different values.
    page = visit("/#dataset=chosen&settings=1")
    figures, k = rows_of(page, "#figures"), page.get_attribute("#k", "placeholder").split()[1]
    enter(page, "#k", "1")
    assert rows_of(page, "#figures") != figures
    enter(page, "#k", k)
    assert rows_of(page, "#figures") == figures


def test_a_refused_type_is_explained_on_screen(visit, http):
    rows = [{f"c{j}": i % 5 + j for j in range(15)} | {"y": "ab"[i % 2]} for i in range(30)]
    http.post("/datasets", json={"name": "tall", "rows": rows, "target": "y"}).raise_for_status()
    page = visit(address("tall"), refused=[422], width=390)
    page.get_by_label("Type of c14").evaluate("menu => menu.scrollIntoView()")
    page.get_by_label("Type of c14").select_option("id")
    answer(page, "Change")
    expect(page.locator("#data .error")).to_be_in_viewport()


def test_the_least_and_the_greatest_number_are_those_of_rows(visit, http):
    rows = [{"price": 12345.5 + 22222 * i, "y": "ab"[i % 2]} for i in range(20)]
    http.post("/datasets", json={"name": "ends", "rows": rows, "target": "y"}).raise_for_status()
    expect(visit(address("ends")).locator("#columns")).to_contain_text("12345.5 to 434563.5")


def test_a_typed_number_may_have_a_decimal_comma_unless_it_could_group_digits(visit, http):
    content = patients().replace(",", ";").replace(".", ",")
    http.put("/datasets/commas?target=state", content=content).raise_for_status()
    page = visit(address("commas"), refused=[422])
    enter(page, "#threshold", "0,25")
    page.locator("#cells").get_by_label("age").fill("43,1")
    with page.expect_request("**/predict") as sent:
        page.click("#predict")
    fields = sent.value.post_data_json
    assert (fields["rows"][0]["age"], fields["threshold"]) == (43.1, 0.25)
    page.locator("#cells").get_by_label("age").fill("1,250")
    page.click("#predict")
    expect(page.locator("#query .error")).to_contain_text("'1,250'")


def test_a_scored_file_says_which_rows_had_missing_or_unseen_cells(visit, http):
    content = patients() + "\n1.0,,2,2001,sick"
    http.put("/datasets/gaps?target=state&category=ward", content=content).raise_for_status()
    http.put("/models/gaps", json={"dataset": "gaps"}).raise_for_status()
    page = visit("/#model=gaps")

    def score(*lines):
        pick_file(page, "new.csv", "\n".join(["marker,age,ward,year", *lines]), "#to-score")
        page.click("#score")
        with page.expect_download() as download:
            page.click("#download")
        return list(csv.DictReader(download.value.path().read_text().splitlines()))

    score("1,50,2,2003")
    expect(page.locator("#scoring .warnings")).to_have_count(0)  # Only a stored row has a gap.
    scored = score("1,50,2,2003", "1,,77,2003", ",50,2,2003")
    assert [row["flags"] for row in scored] == ["", "missing: age; unseen: ward", "missing: marker"]
    expect(page.locator("#flagged li")).to_contain_text(["2 rows have an empty", "1 row has a cat"])


def test_a_comparison_says_how_two_models_differ_and_which_is_better(visit, http):
    fields = store_patients(http, "judged", 300)
    http.put("/models/blind", json=fields | {"features": ["ward"], "k": 3}).raise_for_status()
    http.put("/models/sharp", json=fields | {"features": ["ward", "marker"]}).raise_for_status()
    page = visit("/#model=blind&against=sharp")
    expect(page.locator("#verdict")).to_contain_text("The better one is sharp, with ROC AUC")
    assert rows_of(page, "#unlike") == [
        ["Neighbors (k)", "3", "15"],
        ["Columns that only it uses", "–", "marker"],
    ]
    assert all(name for name, *_ in rows_of(page, "#differences"))


def test_revisions_are_numbered_from_one(visit, http):
    fields = store_patients(http, "counted")
    for k in 3, 5:
        http.put("/models/counted", json=fields | {"k": k}).raise_for_status()
    page = visit("/#model=counted")
    expect(page.locator("#fields .caption")).to_have_text("Revision 2")
    expect(page.locator("#revisions")).to_contain_text("revision 1")
    expect(page.locator("#against")).to_contain_text("revision 1")


def test_versions_are_numbered_from_one_and_each_can_be_opened(visit, http):
    for n_rows in 120, 80:
        store_patients(http, "counted", n_rows)
    page = visit(address("counted", versions=1))
    assert [cells[0] for cells in rows_of(page, "#versions")] == ["version 2", "version 1"]
    page.get_by_role("link", name="version 1").click()
    expect(page.locator("#data-summary")).to_contain_text("has 120 rows.")
    assert re.findall(r"version \d+.*?(?=\t|\n)", page.locator("main").inner_text()) == [
        "version 2",
        "version 1, on show",
    ]


def test_a_key_that_only_reads_is_offered_nothing_that_it_may_not_do(visit, start_server, key):
    server = start_server(api_key=f"another-{key}", read_key=key)
    http = server.http
    http.headers["Authorization"] = f"Bearer another-{key}"
    fields = store_patients(http, "shown")
    pin = {"dataset_version": http.get("/datasets/shown").json()["version"]}
    http.put("/models/old", json=fields | pin).raise_for_status()
    untidy = [{"row": 0, "age": None}, {"row": 1, "marker": 900}]
    http.patch("/datasets/shown/rows", json={"rows": untidy}).raise_for_status()
    http.put("/models/new", json=fields).raise_for_status()
    writing = "#file, #target, #columns select, #versions, #suspects select, #save, #revisions"
    writing += ", #outcomes, #upkeep, #store-filled, #outliers input"
    opened = address("shown", suspects=1, gaps=1, outliers=1, copies=1)
    # The fixture also checks that no request is refused.
    for path in "/", opened, "/#model=new&against=old", "/#model=old":
        page = visit(path, url=server.url)
        expect(page.locator(f"{writing}, .danger, .error")).to_have_count(0)
    expect(page.locator("#reopen, #compare")).to_have_count(0)


@pytest.mark.parametrize("figure, is_rising", [("accuracy", True), ("fpr", False)])
def test_the_worst_segment_comes_first(visit, http, figure, is_rising):
    store_patients(http, "split")
    page = visit(address("split", by="year", figure=figure))
    values = [float(cells[2]) for cells in rows_of(page, "#segments")[1:]]
    assert len(set(values)) > 2 and values == sorted(values, reverse=not is_rising)


@pytest.fixture
def report(browser, http, api, tmp_path):
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:

        def show(**fields):
            write_report(Client(http=http), fields, api("/evaluate", **fields), tmp_path / "r.html")
            page = context.new_page()
            page.set_content((tmp_path / "r.html").read_text("utf-8"))
            return page

        yield show


def test_the_report_has_a_stored_models_costs_limits_and_coverage(report, http):
    fields = store_patients(http, "costly") | {"coverage": 0.9, "abstain": {"farthest": 0.05}}
    fields["costs"] = {"classes": ["sick", "well"], "matrix": [[0, 5], [1, 0]]}
    http.put("/models/costly", json=fields).raise_for_status()
    shown = {name: rest[0] for name, *rest in rows_of(report(model="costly"), "body")}
    assert {"Costs", "Abstain", "Coverage", "Reached"} <= shown.keys()


def test_the_report_fits_a_phone_with_long_class_names(report):
    labels = [f"a_very_long_name_of_the_{own}_kind_of_customer" for own in ("first", "second")]
    page = report(y_true=labels * 3, y_score=[0.9, 0.2, 0.4] * 2, positive_label=labels[0])
    widths = page.locator("html, table").evaluate_all("nodes => nodes.map(n => n.scrollWidth)")
    assert max(widths) <= 390
