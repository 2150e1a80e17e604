"""The explorer: filling gaps, reviewing outliers and near copies, and predicting any column."""

import csv

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.pages import address, answer, rows_of

pytestmark = pytest.mark.slow


def store_people(http, name):
    """Row 3 lacks its weight, row 7 has a wrong one, and row 150 is row 20 with a typo."""
    random = np.random.default_rng(0)
    rows = []
    for height in random.normal(170, 10, 150).round(1):
        first, street = ("".join(random.choice(list("abcdefghijklmnop"), 9)) for _ in "ab")
        weight = round(height - 100 + random.normal(), 1)
        cells = {"name": f"<b>{first}", "street": street, "height": height, "weight": weight}
        rows.append(cells | {"size": "L" if height > 174 else "M", "fit": str(weight > 70)})
    rows[3]["weight"], rows[7]["weight"] = None, 700
    rows.append(rows[20] | {"street": rows[20]["street"][:-1]})
    body = {"name": name, "target": "fit", "ignore": ["name", "street"], "rows": rows}
    http.post("/datasets", json=body).raise_for_status()
    return rows


def cells_of(http, name):
    page = http.get(f"/datasets/{name}/rows?limit=200").json()
    return {own["row"]: own["values"] for own in page["rows"]}


def test_gaps_are_filled_into_a_file_and_a_copy_and_the_dataset_stays(visit, http, api):
    store_people(http, "gappy")
    page = visit(address("gappy"))
    page.click("#gaps summary")
    [filled] = api("/fill", dataset="gappy")["cells"]
    expect(page.locator("#n-filled")).to_contain_text("1 gap can be filled")
    assert rows_of(page, "#gaps")[0][:3] == ["3", "weight", f"{filled['value']:g}"]
    page.click("#write-filled")
    with page.expect_download() as download:
        page.click("#download-filled")
    written = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert float(written[3]["weight"]) == filled["value"]
    page.click("#store-filled")
    page.click("#filled")
    expect(page.locator("#data-summary")).to_contain_text("gappy-filled has 151 rows")
    assert cells_of(http, "gappy-filled")[3]["weight"] == filled["value"]
    assert cells_of(http, "gappy")[3]["weight"] is None


def test_an_outlier_is_corrected_and_a_near_copy_is_deleted(visit, http, api):
    rows = store_people(http, "untidy")
    before, worst = cells_of(http, "untidy"), api("/outliers", dataset="untidy")["rows"][0]
    page = visit(address("untidy", outliers=1))
    page.locator("#outliers").get_by_label("Tick row 7", exact=True).check()
    assert rows_of(page, "#outliers")[0][:3] == ["7", "", "weight: 700"]
    page.get_by_role("button", name="Use the expected values").click()
    answer(page, "Change")
    expect(page.locator("#outliers .notice")).to_contain_text("saved")
    before[7]["weight"] = worst["cells"][0]["expected"]
    assert cells_of(http, "untidy") == before

    page.click("#copies summary")
    page.get_by_role("button", name="Tick all but the first").click()
    expect(page.locator("#copies")).to_contain_text(rows[20]["name"])
    expect(page.locator("#copies mark")).to_have_text([rows[20]["street"], rows[150]["street"]])
    page.locator("#copies").get_by_role("button", name="Delete the rows").click()
    answer(page, "Delete")
    expect(page.locator("#copies")).to_contain_text("No two rows look like one thing")
    del before[150]
    assert cells_of(http, "untidy") == before


@pytest.mark.parametrize("column", ["height", "size"])
def test_any_column_is_predicted_saved_and_reopened_without_a_write(visit, http, api, column):
    store_people(http, name := f"any-{column}")
    version = http.get(f"/datasets/{name}").json()["version"]
    page = visit(address(name))
    page.select_option("#aim", column)
    reply = api("/evaluate", dataset=name, target=column)
    figure = "mae" if column == "height" else "accuracy"
    shown = page.locator(f"#figure-{figure}")
    expect(page.locator("#verdict")).to_contain_text(f"Predicting {column},")
    expect(shown).to_have_text(f"{reply['metrics'][figure]:.3f}")
    page.click("#predict")
    expect(page.locator("#prediction")).to_contain_text(f"Predicted {column}:")
    page.click("#save")
    page.locator("#saved a").click()
    assert http.get(f"/models/{name}").json()["target"] == column
    page.click("#reopen")
    expect(page.locator("#aim")).to_have_value(column)
    expect(shown).to_have_text(f"{reply['metrics'][figure]:.3f}")
    assert http.get(f"/datasets/{name}").json()["version"] == version
