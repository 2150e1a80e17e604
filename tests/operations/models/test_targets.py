"""Rows that wait for their outcome, stored rows as queries, and a model's own target."""

import numpy as np
import pytest

FEATURES = "area", "rooms", "town"


def houses(n, seed=0, first=0):
    random = np.random.default_rng(seed)
    rows = []
    for i in range(first, first + n):
        town, rooms = str(random.choice(["Ely", "Rye", "Wye"])), int(random.integers(1, 5))
        area = round(25 * rooms + 15 * (town == "Rye") + random.normal(0, 6), 2)
        price = round(3 * area + 60 * (town == "Wye") + random.normal(0, 8), 2)
        rows.append({"key": f"h{i}", "area": area, "rooms": rooms, "town": town, "price": price})
    return rows


def only(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


def create(client, name, rows, **options):
    body = {"name": name, "rows": rows, "target": "price", "id": "key"} | options
    reply = client.post("/datasets", json=body)
    assert reply.status_code == 201, reply.text
    return reply.json()


def answer(client, path, **body):
    reply = client.post(path, json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.fixture
def waiting(client):
    """120 sold houses, and 30 among them that have no price yet."""
    rows = houses(150)
    create(
        client, "all", [row | {"price": None} if i % 5 == 0 else row for i, row in enumerate(rows)]
    )
    create(client, "sold", [row for i, row in enumerate(rows) if i % 5])
    return rows[::5]


def test_rows_without_a_target_are_stored_counted_filtered_and_exported(client, waiting):
    described = client.get("/datasets/all").json()
    assert (described["n_rows"], described["n_unlabelled"]) == (150, 30)
    page = client.get("/datasets/all/rows", params={"where": '{"price": null}'}).json()
    assert [row["values"] for row in page["rows"]] == [row | {"price": None} for row in waiting]
    assert client.get("/datasets/all/rows?format=csv").text.count(",\n") == 30


@pytest.mark.parametrize("fields", [{}, {"k": 3, "scaling": "standard"}])
def test_they_change_no_answer_and_no_figure(client, waiting, fields):
    queries, fields = only(houses(20, 1), *FEATURES), fields | {"coverage": 0.9}
    every, sold = (
        answer(client, "/predict", dataset=n, rows=queries, **fields) for n in ("all", "sold")
    )
    assert (every["predictions"], every["intervals"]) == (sold["predictions"], sold["intervals"])
    every, sold = (answer(client, "/evaluate", dataset=n, **fields) for n in ("all", "sold"))
    assert (every["n"], every["metrics"]) == (120, sold["metrics"])


def test_an_outcome_needs_only_its_id_and_an_unknown_id_is_refused(client, waiting):
    outcomes, path = only(waiting, "key", "price"), "/datasets/all/rows"
    assert answer(client, path, rows=outcomes[:10])["n_unlabelled"] == 20
    text = "key,price\n" + "".join(f"{row['key']},{row['price']}\n" for row in outcomes[10:])
    sent = client.post(path, content=text, headers={"Content-Type": "text/csv"}).json()
    assert (sent["n_rows"], sent["n_unlabelled"]) == (150, 0)
    assert [row["values"] for row in client.get(f"{path}?limit=150").json()["rows"]] == houses(150)
    for others in [], houses(1, first=500):
        refused = client.post(path, json={"rows": [*others, {"key": "h999", "price": 1}]})
        assert refused.status_code == 422 and "'h999'" in refused.json()["detail"]
    assert client.get("/datasets/all").json()["version"] == sent["version"]


def test_new_rows_may_leave_the_target_out_and_a_patch_may_empty_it(client, waiting):
    path = "/datasets/sold/rows"
    assert answer(client, path, rows=only(waiting, "key", *FEATURES))["n_unlabelled"] == 30
    assert (
        client.patch(path, json={"rows": [{"key": "h1", "price": None}]}).json()["n_unlabelled"]
        == 31
    )


@pytest.mark.parametrize("fields", [{}, {"k": 3}])
def test_ids_predict_a_waiting_row_as_its_cells_and_another_without_its_vote(
    client, waiting, fields
):
    fields = fields | {"dataset": "all", "coverage": 0.9, "include": ["neighbors"]}
    by_cells = answer(client, "/predict", rows=only(waiting[:2], *FEATURES), **fields)
    by_id = answer(client, "/predict", ids=["h5", "h1", "h0"], **fields)
    assert by_id["ids"] == ["h5", "h1", "h0"]
    for name in "predictions", "intervals":
        np.testing.assert_allclose(by_id[name][::-2], by_cells[name], rtol=1e-12)
    assert "h1" not in [neighbor["id"] for neighbor in by_id["neighbors"][1]]
    validation = {"type": "leave_one_out", "refit": False}
    fields |= {"include": ["rows"], "validation": validation}
    tested = answer(client, "/evaluate", **fields)["rows"][0]
    assert (tested["id"], tested["predicted"]) == ("h1", pytest.approx(by_id["predictions"][1]))


def test_a_pinned_model_predicts_rows_that_came_later(client):
    version = create(client, "d", houses(60))["version"]
    client.put("/models/m", json={"dataset": "d", "k": 3, "dataset_version": version})
    later = houses(2, 1, 60)
    answer(client, "/datasets/d/rows", rows=later)
    by_id = answer(client, "/models/m/predict", ids=["h60", "h61"])
    assert (
        by_id["predictions"]
        == answer(client, "/models/m/predict", rows=only(later, *FEATURES))["predictions"]
    )
    file = client.post("/models/m/predict", json={"ids": ["h60"]}, headers={"Accept": "text/csv"})
    assert file.text.splitlines()[1].startswith('"h60",')


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"k": 3}])
@pytest.mark.parametrize("target", ["area", "rooms", "town"])
def test_another_target_gives_what_an_upload_with_that_target_gives(client, target, fields):
    rows = [row | {target: None} if i % 7 == 0 else row for i, row in enumerate(houses(140))]
    create(client, "d", rows)
    create(client, "none", only(rows, "key", *FEATURES), target=None, task="none")
    create(client, "own", only(rows, "key", *FEATURES), target=target)
    queries = only(houses(10, 1), *(name for name in FEATURES if name != target))
    expected = answer(client, "/predict", dataset="own", rows=queries, **fields)
    figures = answer(client, "/evaluate", dataset="own", **fields)["metrics"]
    for name in "d", "none":
        named = {"dataset": name, "target": target} | fields
        found = answer(client, "/predict", rows=queries, **named)
        assert (found["predictions"], found["classes"]) == (
            expected["predictions"],
            expected["classes"],
        )
        assert answer(client, "/evaluate", **named)["metrics"] == figures


def test_rows_with_a_marker_in_the_target_neither_vote_nor_are_tested(client):
    rows, fields = houses(120), {"target": "area", "k": 3}
    marked = [row | {"area": -999} for row in houses(40, seed=1, first=120)]
    create(client, "plain", rows)
    create(client, "marked", rows + marked[:30])
    assert client.put("/models/m", json={"dataset": "marked"} | fields).status_code == 201
    answer(client, "/datasets/marked/rows", rows=marked[30:])
    assert client.get("/models/m/performance").json()["n"] == 0
    asked = {"rows": only(rows, "rooms", "town")}
    for path, more, key in ("/predict", asked, "predictions"), ("/evaluate", {}, "metrics"):
        found, wanted = (
            answer(client, path, dataset=d, **fields, **more) for d in ("marked", "plain")
        )
        assert found[key] == wanted[key]
        assert "markers_left_out" in [warning["code"] for warning in found["warnings"]]


def test_the_datasets_target_is_a_feature_only_on_request(client, waiting):
    fields = {"dataset": "all", "target": "town", "k": 1, "ids": ["h0"]}
    assert answer(client, "/predict", **fields)["spec"]["features"] == ["area", "rooms"]
    fields |= {"features": ["price"], "ids": None, "include": ["neighbors"]}
    found = answer(client, "/predict", rows=[[houses(2)[1]["price"]]], **fields)
    assert (found["neighbors"][0][0]["id"], found["neighbors"][0][0]["distance"]) == ("h1", 0)


def test_a_stored_model_keeps_its_task_and_is_guarded(client):
    create(client, "d", houses(80))
    saved = client.put("/models/m", json={"dataset": "d", "target": "rooms", "k": 3}).json()
    assert (saved["task"], saved["classes"]) == ("classification", [1, 2, 3, 4])
    half = client.post("/datasets/d/rows", json={"rows": [houses(1, 1, 90)[0] | {"rooms": 2.5}]})
    assert half.status_code == 409 and "2.5" in half.json()["detail"]
    lost = client.delete("/datasets/d/rows", params={"where": '{"rooms": 4}'})
    assert lost.status_code == 409 and "classes (4)" in lost.json()["detail"]
    other = answer(client, "/predict", model="m", target="area", ids=["h0"])
    assert (other["classes"], other["spec"]["features"]) == (None, ["rooms", "town"])
    amounts = answer(client, "/predict", model="m", task="regression", ids=["h0"])
    assert amounts["classes"] is None and 1 <= amounts["predictions"][0] <= 4


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"target": "key"}, "choose from 'area', 'rooms', 'town', 'price'"),
        ({"target": "town", "task": "regression"}, "holds labels"),
        ({"target": "area", "task": "classification"}, "only if they are whole"),
        ({"target": "area", "features": ["area"]}, "is the target"),
    ],
)
def test_an_unfit_target_is_refused(client, waiting, fields, words):
    reply = client.post("/evaluate", json={"dataset": "all", **fields})
    assert reply.status_code == 422 and words in reply.json()["detail"]


@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("/tune", {"grid": {"k": [1, 3]}}),
        ("/curves", {"positive_label": "Rye"}),
        ("/thresholds", {"positive_label": "Rye", "goal": "f1"}),
        ("/audit", {}),
        ("/bayes-error", {}),
        ("/neighbors", {"ids": ["h0"]}),
        ("/evaluate", {"validation": {"type": "dataset", "name": "other"}, "by": "price"}),
    ],
)
def test_every_route_takes_a_target(client, waiting, path, more):
    create(client, "other", houses(40, 3, 900))
    found = answer(client, path, dataset="all", target="town", metric="euclidean", **more)
    assert (
        found["spec"]["target"] == "town" and found.get("best", found["spec"])["target"] == "town"
    )
