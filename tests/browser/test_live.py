"""The explorer: a stored model's outcomes, drift, refits and promotions."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.pages import answer, pick_file, rows_of, settle, store_patients

pytestmark = pytest.mark.slow


def orders(first, n_rows, shift=0):
    """A CSV file with an order a day. `shift` moves the weights, and the cost even more."""
    random = np.random.default_rng(first)
    lines = [
        f"o{i},{np.datetime64('2020-01-01') + i},{weight + shift:.2f},{random.integers(9)},"
        f"{3 * weight + 9 * shift + random.normal():.2f}"
        for i, weight in enumerate(random.normal(20, 4, n_rows), first)
    ]
    return "\n".join(["order,day,weight,<b>zone,cost", *lines])


def store_orders(http, name, **fields):
    http.put(f"/datasets/{name}?target=cost&id=order", content=orders(0, 200)).raise_for_status()
    http.put(f"/models/{name}", json={"dataset": name} | fields).raise_for_status()


def test_a_file_of_outcomes_shows_a_decline_and_its_drift_and_a_refit_its_figures(visit, http):
    store_orders(http, "freight", refit="never")
    page = visit("/#model=freight")
    expect(page.locator("#health")).to_contain_text("No outcome has come in")
    pick_file(page, "bare.csv", "order,weight\no1,2\no2,3\n", "#outcomes")
    expect(page.locator("#live .error")).to_contain_text('no column "cost"')
    expect(page.locator("#add-outcomes")).to_be_disabled()

    pick_file(page, "later.csv", orders(200, 200, shift=12), "#outcomes")
    page.click("#add-outcomes")
    answer(page, "Add")
    expect(page.locator("#outcomes-added")).to_contain_text("now has 400 rows")
    expect(page.locator("#health strong")).to_have_text("Worse than expected")
    report = http.get("/models/freight/performance").json()
    shown = {name: cells for name, *cells in rows_of(page, "#against-expected")}
    assert [float(cell.split()[0]) for cell in shown["RMSE"]] == pytest.approx(
        [report["metrics"]["rmse"], report["expected"]["metrics"]["rmse"]], rel=1e-3
    )
    assert rows_of(page, "#drift")[0][:2] == ["weight", f"{report['drift'][0]['shift']:.1%}"]
    expect(page.locator("#performance-chart svg")).to_be_visible()

    page.click("#refit")
    answer(page, "Refit")
    expect(page.locator("#decisions")).to_contain_text("Replaced by revision 2")
    [decision] = http.get("/models/freight/versions").json()["decisions"]
    assert list(map(float, rows_of(page, "#decisions")[0][4:7])) == pytest.approx(
        [decision[name] for name in ("current", "challenger", "baseline")], rel=1e-3
    )


def test_a_worse_candidate_is_promoted_only_after_a_second_question(visit, http):
    store_orders(http, "tariff", k=5, features=["weight"])
    fields = {"dataset": "tariff", "k": 7, "features": ["<b>zone"]}
    http.put("/models/blind", json=fields).raise_for_status()
    page = visit("/#model=tariff&candidate=blind", width=390)
    for last, k, outcome in ("Cancel", 5, "Kept"), ("Promote anyway", 7, "Replaced by revision 2"):
        page.click("#promote")
        answer(page, "Promote")
        expect(page.locator("dialog")).to_contain_text("The candidate was clearly worse")
        answer(page, last)
        expect(page.locator("#decisions tbody strong").first).to_have_text(outcome)
        assert http.get("/models/tariff").json()["k"] == k
    assert settle(page).evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize(
    "goal", [{"type": "min_recall", "value": 0.7}, {"type": "cost", "fp": 2, "fn": 3}]
)
def test_a_reopened_model_keeps_its_goal_and_whether_it_refits(visit, http, goal):
    store_patients(http, name := f"aim-{goal['type']}")
    fields = {"dataset": name, "positive_label": "sick", "goal": goal, "refit": "never"}
    before = http.put(f"/models/{name}", json=fields).raise_for_status().json()
    page = visit(f"/#model={name}")
    page.click("#reopen")
    page.click("#save")
    answer(page, "Replace")
    expect(page.locator("#saved")).to_be_visible()
    after = http.get(f"/models/{name}").json()
    assert (after["refit"], after["threshold"]) == ("never", before["threshold"])
    assert after["goal"].items() >= goal.items()


def test_a_model_that_is_saved_with_a_goal_refits_and_has_the_threshold_on_show(visit, http):
    store_patients(http, "goaled")
    page = visit("/#dataset=goaled&goal=f1")
    page.click("#save")
    expect(page.locator("#saved")).to_be_visible()
    model = http.get("/models/goaled").json()
    assert model["refit"] == "auto"
    assert float(page.input_value("#threshold")) == pytest.approx(model["threshold"], abs=1e-4)
