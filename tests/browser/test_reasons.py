"""The explorer: a prediction's reasons, and how far the figures can be trusted."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.pages import address, rows_of, store_patients

pytestmark = pytest.mark.slow


def number(text):
    return float(re.sub(r"[^\d.+-]", "", text.replace("−", "-")))


def store_sales(http, name):
    """The fee is a share of the price, and so gives it away."""
    random = np.random.default_rng(0)
    area, rooms = random.integers(40, 200, 200), random.integers(1, 6, 200)
    price = area + 5 * rooms + random.normal(0, 60, 200).round() + 300
    days = np.datetime64("2020-01-01") + np.arange(200)
    lines = map("{},{},{},{},{}".format, days, area, rooms, price / 50, price)
    content = "\n".join(["sold,area,rooms,fee,price", *lines])
    http.put(f"/datasets/{name}?target=price", content=content).raise_for_status()


def test_a_number_comes_with_its_reasons_and_comparables_and_follows_a_cell(visit, http, api):
    store_sales(http, "reasoned")
    page = visit('/#dataset=reasoned&off=["fee","sold"]&row={"area":"60","rooms":"2"}')
    page.click("#predict")
    fields = {"dataset": "reasoned", "features": ["area", "rooms"], "metric": "learned"}
    reply = api("/predict", **fields, rows=[[60, 2], [180, 2]], include=["reasons", "neighbors"])
    expect(page.locator("#reasons")).to_contain_text("area 60")
    (before, after), reasons = reply["predictions"], reply["reasons"][0]
    effects = [own["effect"] for own in reasons["effects"]]
    assert [number(row[1]) for row in rows_of(page, "#reasons")] == pytest.approx(
        [reasons["base"], *effects, reasons["other"], before], rel=1e-3, abs=1e-3
    )
    lowers = page.locator("#reasons tr", has_text="area").locator(".lowers i").bounding_box()
    axis = page.locator("#reasons .signed > span").first.bounding_box()
    assert lowers["x"] + lowers["width"] == pytest.approx(axis["x"] + axis["width"] / 2, abs=1)
    shown = [list(map(number, row[:3])) for row in rows_of(page, "#comparables")]
    nearest = [[own["row"], own["target"], own["adjusted"]] for own in reply["neighbors"][0][:5]]
    np.testing.assert_allclose(shown, nearest, rtol=1e-3)

    page.locator("#cells").get_by_label("area").fill("180")
    expect(page.locator("#what-if")).to_contain_text("area from 60 to 180")
    change = page.locator("#what-if strong").inner_text()
    assert number(change) == pytest.approx(after - before, rel=1e-3)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#reasons")).to_contain_text("area 60")
    expect(page.locator("#what-if")).to_have_count(0)


def test_a_class_is_explained_by_its_chance_on_a_phone(visit, http, api):
    store_patients(http, "chances")
    row = '{"marker":"2.5","age":"50","ward":"1","year":"2003"}'
    page = visit(f"/#dataset=chances&predict=1&row={row}", width=390)
    reply = api("/predict", dataset="chances", metric="learned", rows=[[2.5, 50, 1, 2003]])
    expect(page.locator("#reasons .caption")).to_contain_text("the chance of sick")
    assert rows_of(page, "#reasons")[-1] == ["This row", f"{reply['probabilities'][0][0]:.1%}"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_figures_say_how_they_were_tested_and_name_a_leak(visit, http, api):
    store_sales(http, "leaky")
    page = visit(address("leaky", k=3, off='["sold"]'))
    reply = api("/evaluate", dataset="leaky", metric="euclidean", k=3, scaling="standard")
    expect(page.locator("#tested")).to_contain_text(reply["validation_reason"])
    assert "because the dataset has a time" in reply["validation_reason"]
    expect(page.locator("#leaks")).to_contain_text("fee gives the answer away")
    without = f"off by {reply['leaks'][0]['without']['mae']:.4g} on average"
    expect(page.locator("#leaks")).to_contain_text(without)
    page.get_by_role("button", name="Leave out fee").click()
    expect(page.locator("#verdict strong")).to_have_text(without)
    expect(page.locator("#leaks")).to_have_count(0)
    expect(page.get_by_label("Use fee")).not_to_be_checked()
