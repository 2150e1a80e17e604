import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

IRIS = {"dataset": "iris", "k": 5, "scaling": "standard"}
CANCER = {"dataset": "breast_cancer", "k": 15, "scaling": "standard", "positive_label": "malignant"}
FIGURES = {"Recall (TPR)": "recall", "Precision": "precision", "Accuracy": "accuracy"}


def patients():
    random = np.random.default_rng(0)
    sick = random.random(120) < 0.35
    lines = [
        f"{i},{random.normal(s * 1.5):.3f},{random.normal(50 + 8 * s, 9):.1f},"
        f"{random.integers(3)},{'sick' if s else 'well'},x"
        for i, s in enumerate(sick)
    ]
    return "\n".join(["number,marker,age,ward,state,same", *lines])


def drop(page, name, text):
    transfer = page.evaluate_handle(
        "([name, text]) => { const t = new DataTransfer(); "
        "t.items.add(new File([text], name)); return t }",
        [name, text],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})


def settle(page):
    expect(page.locator("#results")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def choose(page, dataset):
    page.select_option("#dataset", dataset)
    settle(page)


def rows_of(page, selector):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{selector} tbody tr").evaluate_all(script)


def cells_of(page):
    counts = page.locator("#confusion-chart .mark-text.role-mark text").all_text_contents()
    return [int(count) for count in counts]


def point_of(page, kind):
    """Where the dot is drawn, as shares of the chart's two axes."""
    place = page.locator(f"#{kind}-chart .mark-symbol.role-mark path").get_attribute("transform")
    x, y = map(float, place.removeprefix("translate(").removesuffix(")").split(","))
    return x / 340, 1 - y / 340


def check_charts(page, reply):
    metrics = reply["metrics"]
    assert cells_of(page) == np.ravel(reply["confusion"]["matrix"]).tolist()
    assert point_of(page, "roc") == pytest.approx((metrics["fpr"], metrics["tpr"]))
    assert point_of(page, "pr") == pytest.approx((metrics["recall"], metrics["precision"]))


def check_against(page, reply):
    expect(page.locator("#figures caption")).to_contain_text(f"threshold {reply['threshold']}")
    settle(page)
    check_charts(page, reply)
    shown = {name: rest for name, *rest in rows_of(page, "#figures")}
    for title, name in FIGURES.items():
        value, interval, *baselines = shown[title]
        low, high = reply["intervals"][name]
        assert float(value) == pytest.approx(reply["metrics"][name], abs=5.1e-4)
        assert list(map(float, interval.split(" to "))) == pytest.approx([low, high], abs=5.1e-4)
        assert baselines[0] == f"{reply['baselines']['always_positive'][name]:.3f}"


def run_calls(page, key):
    """Run the copied calls, and return what each predicts."""
    printed = []
    for name, program in ("curl", ["sh", "-c"]), ("python", [sys.executable, "-c"]):
        page.click(f"[data-copy={name}]")
        expect(page.locator("#copied")).to_have_text("Copied.")
        call = page.evaluate("navigator.clipboard.readText()")
        assert key not in call
        variables = os.environ | {"NEARKIN_API_KEY": key, "NO_PROXY": "*"}
        printed.append(subprocess.check_output([*program, call], env=variables, text=True))
    return json.loads(printed[0]), printed[1].strip()


needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")


@needs_curl
def test_five_steps_lead_from_a_file_to_a_working_call(visit, api, key):
    page = visit()
    expect(page.locator("#evaluation .empty")).to_be_visible()
    drop(page, "my patients.csv", patients())
    page.select_option("#target", label="state")
    page.click("#send")
    expect(page.locator("#data-warnings")).to_contain_text("one value only in 'same'")
    expect(page.get_by_label("Type of ward").locator(":checked")).to_have_text("number (inferred)")
    for column, kind in ("ward", "category"), ("number", "id"), ("same", "ignore"):
        settle(page)
        page.get_by_label(f"Type of {column}").select_option(kind)
    expect(page.locator("#columns")).to_contain_text("3 levels")
    expect(page.locator("#data-warnings")).not_to_contain_text("one value only")
    settle(page)

    fields = {"dataset": "my_patients", "positive_label": "sick"}
    page.fill("#k", "9")
    page.select_option("#metric", "manhattan")
    page.select_option("#scaling", "minmax")
    own = {"k": 9, "metric": "manhattan", "scaling": "minmax", "threshold": 0.5}
    check_against(page, api("/evaluate", **fields, **own))
    page.click("#tune")
    tuned = api("/tune", **fields)
    expect(page.locator("#tuned")).to_contain_text(f"about {tuned['corrected_score']:.3f}")
    expect(page.locator("#k")).to_have_value(str(tuned["best"]["k"]))
    expect(page.locator("#tuning-chart")).to_contain_text("Score against k")
    settle(page)

    page.locator("#slider").scroll_into_view_if_needed()
    box = page.locator("#slider").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, middle, steps=8)
    fields = tuned["best"] | {"threshold": float(page.input_value("#slider"))}
    assert fields["threshold"] < 0.3
    check_against(page, api("/evaluate", **fields))
    page.mouse.up()
    bayes = api("/bayes-error", **{name: fields[name] for name in ("dataset", "metric", "scaling")})
    expect(page.locator("#bayes")).to_contain_text(f"{bayes['lower']:.3f} to {bayes['upper']:.3f}")

    row = {"marker": 1.25, "age": 61, "ward": "2"}
    for name, cell in row.items():
        page.locator("#cells").get_by_label(name).fill(str(cell))
    page.click("#predict")
    reply = api("/predict", **fields, rows=[row], include=["probabilities", "neighbors"])
    expect(page.locator("#prediction strong")).to_have_text(reply["predictions"][0])
    assert [cells[:4] for cells in rows_of(page, "#neighbors")] == [
        [str(own["row"]), str(own["id"]), own["target"], f"{own['distance']:.3f}"]
        for own in reply["neighbors"][0][:25]
    ]

    page.fill("#model-name", "triage")
    page.click("#save")
    by_curl, by_python = run_calls(page, key)
    assert by_curl["probabilities"] == reply["probabilities"]
    assert by_python == str(reply["predictions"])
    assert api("/evaluate", model="triage")["threshold"] == fields["threshold"]


def test_the_charts_follow_the_threshold_without_waiting_for_the_server(visit, api):
    page, held = visit(), []
    choose(page, "breast_cancer")
    page.route("**/evaluate", lambda route: held.append(route))
    for threshold in (0.9, 0.2):
        page.locator("#slider").fill(str(threshold))
        expect(page.locator("#roc-chart")).to_contain_text(f"score ≥ {threshold}")
        check_charts(page, api("/evaluate", **CANCER, threshold=threshold))
    expect(page.locator("#figures")).to_have_attribute("aria-busy", "true")
    assert len(held) == 1
    held[0].continue_()
    page.unroute("**/evaluate")
    check_against(page, api("/evaluate", **CANCER, threshold=0.2))
    page.get_by_role("button", name="Best F1").click()
    check_against(page, api("/thresholds", **CANCER, goal="f1"))


def test_many_classes_and_numbers_get_views_of_their_own(visit, api):
    page = visit()
    choose(page, "iris")
    reply = api("/evaluate", **IRIS)
    assert cells_of(page) == np.ravel(reply["confusion"]["matrix"]).tolist()
    assert [cells[3][:5] for cells in rows_of(page, "#per-class")] == [
        f"{own['recall']:.3f}" for own in reply["per_class"]
    ]
    expect(page.locator("#slider")).to_be_hidden()
    page.select_option("#positive", label="virginica")
    page.fill("#threshold", "0.15")
    check_against(page, api("/evaluate", **IRIS, positive_label="virginica", threshold=0.15))
    page.click("#regions summary")
    expect(page.locator("#regions-chart")).to_contain_text("Decision regions")

    page.select_option("#dataset", "diabetes")
    reply = api("/evaluate", dataset="diabetes", k=15, scaling="standard")
    expect(page.locator("#figure-rmse")).to_have_text(f"{reply['metrics']['rmse']:.4g}")
    expect(page.locator("#predicted-chart .mark-symbol.role-mark path")).to_have_count(442)
    expect(page.locator("#roc-chart")).to_be_hidden()
    expect(page.locator("#decision")).to_be_hidden()
    page.click("#fill")
    expect(page.locator("#neighbors tbody tr")).to_have_count(15)
    assert rows_of(page, "#neighbors")[0][2] == "0.000"


def test_the_key_is_asked_for_until_it_is_right(visit, key):
    page = visit(has_key=False, refused=[401, 401])
    page.get_by_label("Key", exact=True).fill("guess")
    page.keyboard.press("Enter")
    expect(page.locator("#key-reason")).to_have_text("That key is wrong.")
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")
    expect(page.locator("#dataset")).to_contain_text("iris")
    assert key not in page.content() + page.url


def test_the_page_works_without_a_key_and_under_a_path_prefix(visit, server):
    page, sent = visit("/", url=server, has_key=False), []
    expect(page.locator("#dataset")).to_contain_text("iris")
    page.wait_for_function("() => window.vegaEmbed")

    def proxy(route):
        sent.append(route.request.url)
        route.fulfill(response=route.fetch(url=route.request.url.replace("/knn/", "/")))

    page.route(f"{server}/knn/**", proxy)
    page.on("request", lambda request: "/knn/" in request.url or sent.append("outside"))
    page.goto(f"{server}/knn/")
    choose(page, "diabetes")
    assert f"{server}/knn/evaluate" in sent and "outside" not in sent
    page.unroute_all(behavior="wait")


def test_tuning_shows_its_progress_and_can_be_cancelled(visit):
    page = visit()
    choose(page, "diabetes")

    def keep_running(route):
        route.fulfill(json=route.fetch().json() | {"state": "running", "progress": 0.25})

    page.route("**/jobs/*", keep_running)
    page.click("#tune")
    expect(page.locator("#progress")).to_have_attribute("value", "0.25")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        # Cancel comes while a poll is on its way, which must not hide it.
        page.evaluate("""() => {
            const send = window.fetch;
            window.fetch = (...args) => (document.getElementById("cancel").click(), send(...args));
        }""")
    expect(page.locator("#tuned")).to_have_text("Tuning was cancelled.")
    expect(page.locator("#progress")).to_be_hidden()
    expect(page.locator("#k")).to_have_value("15")


def test_an_error_shows_the_servers_message_until_it_is_mended(visit):
    page = visit(refused=[422, 422])
    choose(page, "iris")
    page.fill("#k", "500")
    page.keyboard.press("Tab")
    expect(page.locator("#evaluation .error")).to_contain_text("k <= 149")
    expect(page.locator("#results")).to_be_hidden()
    page.fill("#k", "7")
    page.keyboard.press("Tab")
    settle(page)
    expect(page.locator("#evaluation .error")).to_be_hidden()
    page.locator("#cells").get_by_label("sepal_width").fill("wide")
    page.click("#predict")
    expect(page.locator("#query .error")).to_contain_text("'wide' for 'sepal_width'")


def test_a_keyboard_is_enough_on_a_screen_as_narrow_as_a_phone(visit, api):
    page = visit(width=360)

    def tab_to(name):
        for _ in range(120):
            if page.evaluate("document.activeElement.id") == name:
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {name}")

    expect(page.locator("#dataset")).to_contain_text("two_gaussians")
    tab_to("file")
    tab_to("dataset")
    page.keyboard.press("t")
    settle(page)
    tab_to("slider")
    page.keyboard.press("ArrowLeft")
    fields = {"dataset": "two_gaussians", "k": 15, "scaling": "standard", "threshold": 0.49}
    check_against(page, api("/evaluate", **fields))
    for button, result in ("predict", "#neighbors"), ("save", "#curl"):
        tab_to(button)
        page.keyboard.press("Enter")
        expect(page.locator(result)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#roc-chart svg").bounding_box()["width"] < 360


@needs_curl
def test_markup_and_quotes_in_a_file_stay_text(visit, api, key):
    names = ["<img src=x id=planted>", "__proto__", 'it\'s "$(echo no)" \\ `x`']
    labels, cell = ["<i id=planted>", "constructor"], '<b id=planted>\'; echo "$HOME" \\n é'
    rows = [
        dict(zip([*names, "<u>y</u>"], [i, i % 3, cell[: 40 - i % 2], labels[i > 8]], strict=True))
        for i in range(20)
    ]
    page = visit()
    content = "\n".join(map(json.dumps, rows)).encode()
    page.set_input_files("#file", {"name": "<b>.jsonl", "mimeType": "", "buffer": content})
    page.click("#send")
    settle(page)
    page.click("#regions summary")
    page.click("#predict")
    page.click("#save")
    for part, text in {
        "#columns": names[0],
        "#confusion-chart": labels[1],
        "#roc-chart": labels[0],
        "#regions-chart": names[0],
        "#neighbors": cell,
        "#figures": labels[0],
    }.items():
        expect(page.locator(part)).to_contain_text(text)
    assert page.locator("#planted, u").count() == 0
    by_curl, by_python = run_calls(page, key)
    row = dict(zip(names, [9.5, 0.95, cell], strict=True))
    reply = api("/predict", model=page.input_value("#model-name"), rows=[row])
    assert (by_curl, by_python) == (reply, str(reply["predictions"]))
    assert reply["warnings"] == []
