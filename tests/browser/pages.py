"""Data for the explorer's tests, and ways to work and read its page."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

PLAIN = {"metric": "euclidean", "k": 15, "scaling": "standard"}
CANCER = PLAIN | {"dataset": "breast_cancer", "positive_label": "malignant"}
FIGURES = {"Recall (TPR)": "recall", "Precision": "precision", "Accuracy": "accuracy"}
# A page that asks a question waits for its user, and not for the server.
LOADING = "body:not(:has(dialog[open])) #loading[aria-busy=true]"

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")


def patients(n_rows=120):
    """A CSV file, in which `marker` says most about `state`."""
    random = np.random.default_rng(0)
    lines = [
        f"{random.normal(sick * 2):.3f},{random.normal(50 + 3 * sick, 9):.1f},"
        f"{random.integers(6)},{2000 + i % 12},{'sick' if sick else 'well'}"
        for i, sick in enumerate(random.random(n_rows) < 0.35)
    ]
    return "\n".join(["marker,age,ward,year,state", *lines])


def store_patients(http, name, n_rows=120):
    """Store the patients, and return the fields with which `address` opens them."""
    http.put(f"/datasets/{name}?target=state", content=patients(n_rows)).raise_for_status()
    return PLAIN | {"dataset": name, "positive_label": "sick"}


def address(dataset, **state):
    """The address of a dataset under a plain metric, which spares the server the learning."""
    return "/#" + urlencode({"dataset": dataset, "metric": "euclidean", "k": 15} | state)


def keep_in_step(page):
    """Make each action and each `expect` wait until the page has nothing left to load."""
    page.add_locator_handler(page.locator(LOADING), lambda: None)


@contextmanager
def while_loading(page):
    """Work a page that cannot finish loading, because the test holds a reply back."""
    settle(page).remove_locator_handler(page.locator(LOADING))
    yield
    keep_in_step(page)


def settle(page):
    """Wait before what `keep_in_step` does not cover: a plain read, a key, a write by `http`."""
    expect(page.locator(LOADING)).to_have_count(0)
    return page


def enter(page, selector, text):
    page.fill(selector, text)
    page.press(selector, "Enter")


def pick_file(page, name, content, selector="#file"):
    content = content if isinstance(content, bytes) else content.encode()
    page.set_input_files(selector, {"name": name, "mimeType": "", "buffer": content})


def answer(page, button):
    page.locator("dialog").get_by_role("button", name=button, exact=True).click()


def rows_of(page, selector):
    return rows_now(settle(page), selector)


def rows_now(page, selector):
    """Each row's cells, with the value of a control in place of its text."""
    script = """rows => rows.map(row => [...row.cells].map(
        cell => cell.querySelector("select")?.value ?? cell.textContent.trim()))"""
    return page.locator(f"{selector} tbody tr").evaluate_all(script)


def matrix_of(page):
    return [[int(n.replace(",", "")) for n in row[1:]] for row in rows_now(page, ".matrix")]


def point_of(page, kind):
    """Where the dot is drawn, as shares of the chart's two axes."""
    place = page.locator(f"#{kind}-chart .mark-symbol.role-mark path").get_attribute("transform")
    x, y = map(float, place.removeprefix("translate(").removesuffix(")").split(","))
    return x / 340, 1 - y / 340


def check_charts(page, reply):
    metrics = reply["metrics"]
    assert matrix_of(page) == reply["confusion"]["matrix"]
    assert point_of(page, "roc") == pytest.approx((metrics["fpr"], metrics["tpr"]))
    assert point_of(page, "pr") == pytest.approx((metrics["recall"], metrics["precision"]))


def check_against(page, reply):
    """Check that the page shows an evaluation that has a positive class."""
    expect(page.locator("#figures .caption")).to_contain_text(f"{reply['n']} test rows")
    check_charts(page, reply)
    shown = {name: rest for name, *rest in rows_of(page, "#figures")}
    for title, name in FIGURES.items():
        value, interval, *baselines = shown[title]
        ends = list(map(float, interval.split(" to ")))
        assert float(value) == pytest.approx(reply["metrics"][name], abs=5.1e-4)
        assert ends == pytest.approx(reply["intervals"][name], abs=5.1e-4)
        always = reply["baselines"]["always_positive"][name]
        assert float(baselines[0]) == pytest.approx(always, abs=5.1e-4)


def run_calls(page, key):
    """Run the copied calls, and return what each predicts."""
    printed = []
    for name, program in ("curl", ["sh", "-c"]), ("Python", [sys.executable, "-c"]):
        page.get_by_label(f"Copy the {name} call").click()
        expect(page.locator("h3", has_text=name)).to_contain_text("Copied.")
        call = page.evaluate("navigator.clipboard.readText()")
        assert key not in call
        variables = os.environ | {"NEARKIN_API_KEY": key, "NO_PROXY": "*"}
        printed.append(subprocess.check_output([*program, call], env=variables, text=True))
    return json.loads(printed[0]), printed[1].strip()
