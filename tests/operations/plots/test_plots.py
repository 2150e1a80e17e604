import time
from xml.etree import ElementTree

import numpy as np
import pytest

from nearkin.charts.render import renderer

CANCER = {"dataset": "breast_cancer", "k": 15, "positive_label": "malignant"}
SCORES = {"y_true": [1, 1, 0, 1, 0, 0], "y_score": [0.9, 0.8, 0.7, 0.4, 0.3, 0.1]}
ODD_TEXTS = [
    "</text><script>",
    "'\"]+alert(1)+\\",
    "constructor",
    "__proto__",
    "a.b[0]",
    "&amp;]]>",
    "日本 😀 שלום",
    "a\x01\n\u2028\uffff",
]


def chart(client, kind, **body):
    return client.ask(f"/plots/{kind}?format=vega-lite", **body)


def points(spec, dataset):
    return np.array([(row["x"], row["y"]) for row in spec["datasets"][dataset]])


def notes(spec):
    return "\n".join(spec["params"][0]["value"]["notes"])


def codes(spec):
    return [warning["code"] for warning in spec["usermeta"]["warnings"]]


def drawn_texts(client, kind, **body):
    response = client.post(f"/plots/{kind}", json=body)
    assert response.headers["content-type"] == "image/svg+xml", response.text
    nodes = list(ElementTree.fromstring(response.content).iter())
    assert not [node for node in nodes if node.tag.endswith(("script", "image", "}a"))]
    return [node.text for node in nodes if node.text]


def test_a_plot_comes_as_svg_png_or_spec(samples):
    assert "1: AUC 0.889 (0.581 to 1.000)" in drawn_texts(
        samples, "roc", **SCORES, auc_method="delong"
    )
    png = samples.post("/plots/roc?format=png", json=SCORES)
    assert (png.headers["content-type"], png.content[:4]) == ("image/png", b"\x89PNG")
    assert "vega-lite" in chart(samples, "roc", **SCORES)["$schema"]


@pytest.mark.parametrize("rule", [{"threshold": 0.4}, {"threshold": 0.4, "strict": True}])
def test_roc_and_pr_show_the_curves_and_the_point_of_the_other_routes(samples, rule):
    curve = samples.ask("/curves", **CANCER)["curves"][0]
    metrics = samples.ask("/evaluate", **CANCER, **rule)["metrics"]
    roc, pr = (chart(samples, kind, **CANCER, **rule) for kind in ("roc", "pr"))
    assert points(roc, "curves").T.tolist() == [curve["roc"]["fpr"], curve["roc"]["tpr"]]
    assert points(roc, "point").tolist() == [[metrics["fpr"], metrics["tpr"]]]
    assert points(pr, "point").tolist() == [[metrics["recall"], metrics["precision"]]]
    assert points(pr, "chance")[:, 1].tolist() == [212 / 569] * 2


def test_the_area_under_the_drawn_steps_is_the_average_precision(samples):
    spec = chart(samples, "pr", **SCORES)
    recall, precision = points(spec, "curves").T
    assert spec["layer"][1]["mark"]["interpolate"] == "step-before"
    assert np.diff(recall) @ precision[1:] == pytest.approx((1 + 1 + 3 / 4) / 3)


@pytest.mark.parametrize(
    "threshold, strict, shown",
    [(7 / 15, False, "≥ 0.4666"), (1 / 3, False, "≥ 0.3333"), (1 / 3, True, "> 0.3334")],
)
def test_the_threshold_on_a_marker_reproduces_its_result(samples, threshold, strict, shown):
    fields = CANCER | {"strict": strict}
    (point,) = chart(samples, "roc", **fields, threshold=threshold)["datasets"]["point"]
    assert point["rule"] == f"score {shown}"
    again = samples.ask("/evaluate", **fields, threshold=float(shown[2:]))["metrics"]
    assert (again["fpr"], again["tpr"]) == (point["x"], point["y"])


def test_a_single_mistake_is_not_shaded_like_an_empty_cell(client):
    labels = [0] * 500 + [1] * 500
    svg = client.post("/plots/confusion", json={"y_true": labels, "y_pred": [1, *labels[1:]]}).text
    assert svg.count('fill="#f08a3c"') == 1


def test_calibration_and_confusion_hold_the_figures_of_their_routes(samples):
    bins = samples.ask("/curves", **CANCER)["curves"][0]["calibration"]
    shown = points(chart(samples, "calibration", **CANCER), "bins")
    assert shown[:, 1].tolist() == [share for share in bins["observed"] if share is not None]
    matrix = samples.ask("/evaluate", dataset="iris")["confusion"]["matrix"]
    cells = chart(samples, "confusion", dataset="iris")["datasets"]["cells"]
    assert len(cells) == 9
    assert all(cell["count"] == matrix[cell["actual"]][cell["predicted"]] for cell in cells)


@pytest.mark.parametrize("dataset, pick", [("iris", max), ("diabetes", min)])
def test_tuning_draws_each_metric_at_its_best(samples, dataset, pick):
    fields = {"dataset": dataset, "grid": {"k": [9, 1, 5, 9]}}
    reply, spec = samples.ask("/tune", **fields), chart(samples, "tuning", **fields)
    assert spec["usermeta"]["best"] == reply["best"]
    for series, metric in enumerate(["euclidean", "manhattan"]):
        line = [row for row in spec["datasets"]["leading"] if row["series"] == series]
        assert [row["x"] for row in line] == [1, 5, 9]
        best = pick(cell["score"] for cell in reply["results"] if cell["metric"] == metric)
        assert pick(row["y"] for row in line) == best


def test_regions_cover_the_plane_with_what_predict_says(samples):
    fields = {"dataset": "iris", "features": ["petal_width", "sepal_length"], "k": 3}
    spec = chart(samples, "regions", **fields, resolution=12)
    strips = spec["datasets"]["strips"]
    left, right = spec["layer"][0]["encoding"]["x"]["scale"]["domain"]
    assert sum(strip["x2"] - strip["x"] for strip in strips) == pytest.approx(12 * (right - left))
    rows = [[own["x"] + (right - left) / 24, (own["y"] + own["y2"]) / 2] for own in strips]
    reply = samples.ask("/predict", **fields, rows=rows)
    assert [reply["classes"][int(own["series"])] for own in strips] == reply["predictions"]
    assert points(spec, "rows")[0].tolist() == [0.2, 5.1]


@pytest.mark.parametrize(
    "metric",
    [
        *({"type": "minkowski", "p": p} for p in (0.1, 1, 2, 400, "inf")),
        {"type": "manhattan", "weights": [1, 1e6]},
        {"type": "mahalanobis", "A": [[2, 1], [1, 1]]},
        "mahalanobis",
        "gower",
    ],
)
def test_a_level_set_lies_at_its_distance_from_the_center(samples, metric):
    rows = [[0, 0], [4, 300], [1, 200], [-3, 50]]
    spec = chart(samples, "level-sets", metric=metric, X=rows, center=[0, 0], levels=[1.5])
    outline = points(spec, "lines").tolist()
    measured = samples.ask("/distances", metric=metric, X=outline, Z=rows)["distances"]
    assert len(outline) > 300
    assert np.array(measured)[:, 0] == pytest.approx(1.5)


def test_cosine_has_rays_and_a_singular_matrix_has_open_lines(samples):
    rays = points(chart(samples, "level-sets", metric="cosine", levels=[0.5]), "lines")
    rays = rays[rays.any(axis=1)]
    assert rays.sum(axis=1) / np.hypot(*rays.T) / np.sqrt(2) == pytest.approx(0.5)
    metric = {"type": "mahalanobis", "A": [[1, 0], [0, 0]]}
    spec = chart(samples, "level-sets", metric=metric, levels=[1])
    top, lines = spec["layer"][1]["encoding"]["y"]["scale"]["domain"][1], points(spec, "lines")
    assert np.abs(lines[np.abs(lines[:, 1]) < top, 0]) == pytest.approx(1)
    assert top < 5 < lines[:, 1].max()


def test_what_is_too_much_for_a_picture_is_thinned_and_says_so(samples):
    numbers = np.random.default_rng(0).random(3000).tolist()
    labels = [i % 40 for i in range(3000)]
    many = {"y_true": labels[:80], "y_score": np.eye(40)[labels[:80]].tolist()}
    long = {"y_true": [label % 2 for label in labels], "y_score": numbers}
    for kind, body, dataset, most, note in [
        ("roc", long, "curves", 2000, "Thinned to 2,000 points"),
        ("pr", many, "chance", 20, "10 commonest of 40"),
        ("confusion", many, "cells", 900, "30 commonest of 40"),
        ("predicted", {"y_true": numbers, "y_pred": numbers}, "rows", 2000, "2,000 of 3,000"),
        ("regions", {"dataset": "two_gaussians", "max_rows": 50}, "rows", 50, "50 of 2,000"),
    ]:
        spec = chart(samples, kind, **body)
        assert 0 < len(spec["datasets"][dataset]) <= most
        assert note in notes(spec) and "thinned" in codes(spec)
    assert "thinned" in samples.post("/plots/roc", json=long).headers["nearkin-warnings"]


@pytest.mark.parametrize("kind", ["roc", "pr", "calibration", "confusion", "regions"])
def test_labels_stay_text_in_an_svg(client, kind):
    rows = [[i / 2, i % 5] for i in range(24)]
    client.ask("/datasets", name="odd", X=rows, y=ODD_TEXTS * 3)
    texts = "\n".join(drawn_texts(client, kind, dataset="odd"))
    assert [label for label in ODD_TEXTS[:-1] if label not in texts] == []
    assert r"a\x01\n\u2028" in texts


def test_column_names_stay_text_in_an_svg(client):
    rows = [dict.fromkeys(ODD_TEXTS, i) | {"<y>\x02": i / 3} for i in range(6)]
    client.ask("/datasets", name="odd", rows=rows, target="<y>\x02")
    for pair in zip(ODD_TEXTS[::2], ODD_TEXTS[1::2], strict=True):
        texts = drawn_texts(client, "regions", dataset="odd", features=pair, resolution=4)
        assert pair[0] in texts and r"Colour is <y>\x02" in texts


@pytest.mark.parametrize(
    "kind, body, text",
    [
        (
            "roc",
            {"y_true": [1], "y_score": [0.2], "classes": [0, 1], "threshold": 0},
            "AUC undefined",
        ),
        ("pr", SCORES | {"threshold": 2}, "AP 0.917"),
        ("pr", {"y_true": [0], "y_score": [-1e300], "classes": [0, 1]}, "AP undefined"),
        ("confusion", {"y_true": ["", " "], "y_pred": ["", ""]}, "2 test rows"),
        ("predicted", {"y_true": [0.5], "y_pred": [0.5]}, "R² undefined"),
        ("predicted", {"y_true": [1e-300, 0], "y_pred": [5e-324, 0.0]}, "Actual"),
        ("predicted", {"y_true": [1e100, 0.5], "y_pred": [-1e100, 0.5]}, "Actual"),
        ("tuning", {"dataset": "iris", "k": 1, "scaling": "none"}, "at k = 1"),
        ("regions", {"dataset": "digits", "resolution": 2, "max_rows": 0}, "pixel_0_0"),
        ("level-sets", {"metrics": ["hamming", "cosine", "gower"]}, "hamming"),
        ("level-sets", {"X": [[1e50, 1e-50]], "levels": [1e-50, 1e50]}, "euclidean"),
        ("level-sets", {"metric": {"type": "euclidean", "weights": [1e-100, 1e100]}}, "weighted"),
        ("level-sets", {"metric": {"type": "mahalanobis", "A": [[1e300, 0], [0, 1e-300]]}}, "x0"),
    ],
)
def test_degenerate_input_is_still_drawn(samples, kind, body, text):
    assert text in "\n".join(drawn_texts(samples, kind, **body))


@pytest.mark.parametrize(
    "path, body, status, cause",
    [
        ("pie", {}, 404, "'level-sets'"),
        ("roc?format=gif", SCORES, 422, "'svg', 'png' or 'vega-lite'"),
        ("roc?fromat=png", SCORES, 422, "`fromat`"),
        ("roc", {"dataset": "diabetes"}, 422, "regression"),
        ("roc", {"dataset": "iris", "threshold": 0.5}, 422, "`positive_label`"),
        ("calibration", {"y_true": [0, 1], "y_score": [-2, 3]}, 422, "leaves [0, 1]"),
        ("confusion", {"dataset": "diabetes"}, 422, "/plots/predicted"),
        ("predicted", {"dataset": "iris"}, 422, "/plots/confusion"),
        ("regions", {"dataset": "iris", "features": ["petal_width"]}, 422, "two number columns"),
        ("regions", {"dataset": "iris", "resolution": 5000}, 422, "`resolution`"),
        ("level-sets", {"metric": "mahalanobis"}, 422, "send `A`"),
        ("level-sets", {"metric": "cosine", "center": [0, 0]}, 422, "`center`"),
        ("level-sets", {"metric": "gower", "X": [[1, 1]]}, 422, "Every distance is 0"),
        ("level-sets", {"metric": {"type": "mahalanobis", "A": [[1]]}}, 422, "2 by 2"),
    ],
)
def test_a_plot_that_cannot_be_drawn_names_the_cause(samples, path, body, status, cause):
    assert cause in samples.refusal(f"/plots/{path}", status, **body)


def test_a_plot_takes_a_stored_model_and_runs_as_a_job(client):
    client.ask("/datasets", name="line", X=[[i] for i in range(8)], y=[0, 0, 0, 1, 0, 1, 1, 1])
    client.put("/models/cut", json={"dataset": "line", "k": 3, "threshold": 0.25})
    started = client.post("/plots/roc", json={"model": "cut"}, headers={"Prefer": "respond-async"})
    while (job := client.get(started.headers["location"]).json())["state"] in ("queued", "running"):
        time.sleep(0.02)
    assert "score ≥ 0.25" in client.get(job["result"]["location"]).text


def test_drawing_goes_on_after_its_process_has_died(samples):
    before = drawn_texts(samples, "roc", **SCORES)
    renderer.process.kill()
    renderer.process.wait()
    assert drawn_texts(samples, "roc", **SCORES) == before
