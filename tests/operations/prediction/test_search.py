"""`/neighbors`, and the fields `where` and `columns`."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests import reference

EARLIER = {"sold": {"lt": {"query": "sold"}}, "tenant": {"eq": {"query": "tenant"}}}
N = 240


@pytest.fixture
def rows(client):
    """Many rows share a point, so that ties are tallied."""
    random = np.random.default_rng(0)
    rows = [
        {
            "key": f"k{i}",
            "a": float(random.normal()) * (i % 3 == 0),
            "b": 50.0 * int(random.integers(1, 3)) * (i % 3 == 0),
            "sold": f"{random.integers(1, 13)}/{random.integers(1, 29)}/2020",
            "tenant": str(random.choice(["p", "p", "p", "q"])),
            "y": int(random.integers(2)),
        }
        for i in range(N)
    ]
    client.ask("/datasets", name="d", rows=rows, target="y", id="key", ignore=["sold", "tenant"])
    return rows


def earlier_distances(rows):
    points = [[row["a"], row["b"]] for row in rows]
    month, day, _ = np.array([row["sold"].split("/") for row in rows], int).T
    dates, tenants = 100 * month + day, np.array([row["tenant"] for row in rows])
    matches = (dates < dates[:, None]) & (tenants == tenants[:, None])
    return np.where(
        matches, reference.distance_matrix(points, points, "euclidean", "standard"), np.inf
    )


def votes(distances, rows, k):
    """Return each query's share of votes for class 1, or NaN if no row matches."""
    y, counts = np.array([row["y"] for row in rows]), np.isfinite(distances).sum(axis=1)
    pairs = zip(distances, counts, strict=True)
    return np.array([reference.vote_shares(d, min(k, n)) @ y if n else np.nan for d, n in pairs])


def test_a_prediction_is_the_vote_of_the_matching_rows_under_the_scaling_of_all(client, rows):
    reply = client.ask("/predict", dataset="d", scaling="standard", where=EARLIER, rows=rows)
    expected = votes(earlier_distances(rows), rows, 5)
    assert reply["abstained"] == np.isnan(expected).tolist() and any(reply["abstained"])
    assert [p is None for p in reply["predictions"]] == reply["abstained"]
    found = np.array(reply["probabilities"], float)[:, 1]
    np.testing.assert_allclose(found[~np.isnan(expected)], expected[~np.isnan(expected)])
    assert reply["spec"]["where"] == EARLIER


@pytest.mark.parametrize(
    "where", [EARLIER, {"tenant": {"eq": {"query": "tenant"}}}, {"tenant": "p"}]
)
def test_leave_one_out_drops_a_row_only_if_it_matched(client, rows, where):
    distances = earlier_distances(rows)
    if where != EARLIER:
        points, tenants = [[r["a"], r["b"]] for r in rows], np.array([r["tenant"] for r in rows])
        matches = tenants == ("p" if where["tenant"] == "p" else tenants[:, None])
        every = reference.distance_matrix(points, points, "euclidean", "standard")
        distances = np.where(matches & ~np.eye(N, dtype=bool), every, np.inf)
    expected, y = votes(distances, rows, 5), np.array([row["y"] for row in rows])
    reply = client.ask("/evaluate", dataset="d", scaling="standard", where=where)
    assert reply.get("answered", 1) == pytest.approx(1 - np.isnan(expected).mean())
    assert reply["metrics"]["brier"] == pytest.approx(np.nanmean((expected - y) ** 2))


def test_a_test_dataset_supplies_the_cells_that_where_reads(client, rows):
    roles = {"target": "y", "id": "key", "ignore": ["sold", "tenant"]}
    tested = [row | {"y": 1 - row["y"]} for row in rows[:50]]
    client.ask("/datasets", name="t", rows=tested, **roles)
    fields = {"dataset": "d", "scaling": "standard", "where": EARLIER}
    reply = client.ask("/evaluate", **fields, validation={"type": "dataset", "name": "t"})
    errors = votes(earlier_distances(rows), rows, 5)[:50] - [row["y"] for row in tested]
    assert reply["metrics"]["brier"] == pytest.approx(np.nanmean(errors**2))
    client.ask("/datasets", name="u", target="y", rows=[{"a": 1, "b": 2, "y": 0}])
    validation = {"type": "dataset", "name": "u"}
    assert "test dataset lacks" in client.refusal("/evaluate", **fields, validation=validation)


def test_a_stored_filter_holds_for_files_and_tensors(client, rows):
    client.put("/models/m", json={"dataset": "d", "where": EARLIER}).raise_for_status()
    expected = client.ask("/predict", model="m", rows=rows, columns=["sold", "a"])
    file = client.get("/datasets/d/rows?format=csv").content
    url, accept = "/models/m/predict?columns=sold&columns=a", "application/vnd.apache.parquet"
    table = pq.read_table(
        io.BytesIO(client.post(url, content=file, headers={"Accept": accept}).content)
    )
    assert table["prediction"].to_pylist() == expected["predictions"]
    assert table["neighbors"].to_pylist() == expected["neighbors"]
    inputs = [
        given | {"shape": [N], "data": [row[given["name"]] for row in rows]}
        for given in client.get("/v2/models/m").json()["inputs"]
    ]
    outputs = {
        o["name"]: o["data"] for o in client.ask("/v2/models/m/infer", inputs=inputs)["outputs"]
    }
    assert outputs["abstained"] == expected["abstained"]
    assert (
        client.put("/datasets/d?target=y&id=key", content="key,a,b,y\nk,1,2,0\n").status_code == 409
    )


def test_where_follows_tuning_into_the_best_model(client, rows):
    best = client.ask("/tune", dataset="d", where=EARLIER, grid={"k": [1, 9]})["best"]
    assert best["where"] == EARLIER


def test_stored_rows_are_left_out_of_their_own_neighbors(client, rows):
    fields = {"dataset": "d", "scaling": "standard", "k": 3, "columns": ["sold", "b"]}
    reply = client.ask("/neighbors", **fields, ids=["k9", "k1", "k9"])
    by_rows = client.ask("/neighbors", **fields | {"k": 4}, rows=[rows[9], rows[1]])["neighbors"]
    assert reply["neighbors"][0] == reply["neighbors"][2]
    for found, others, own in zip(reply["neighbors"], by_rows, ("k9", "k1"), strict=False):
        assert [n["id"] for n in found] == [n["id"] for n in others if n["id"] != own]
        assert all(n["values"] == {c: rows[n["row"]][c] for c in ("sold", "b")} for n in found)
    filtered = client.ask("/neighbors", **fields, ids=[f"k{i}" for i in range(N)], where=EARLIER)
    for found, distances in zip(
        filtered["neighbors"], np.sort(earlier_distances(rows)), strict=True
    ):
        assert [n["distance"] for n in found] == pytest.approx(
            [d for d in distances[:3] if d < np.inf]
        )


def test_neighbors_are_those_of_predict(samples):
    fields = {"dataset": "iris", "rows": [[6, 3, 5, 2]], "include": ["explanation"], "k": 7}
    found, expected = (samples.ask(path, **fields) for path in ("/neighbors", "/predict"))
    assert found == {name: expected[name] for name in found}


def test_a_radius_and_k_both_cap_a_search_without_a_target(client):
    client.upload("n", "x\n0\n1\n2\n4\n", task="none")

    def found(**fields):
        return [[n["row"] for n in row] for row in client.ask("/neighbors", **fields)["neighbors"]]

    assert found(dataset="n", rows=[[0], [9]], radius=2, k=100) == [[0, 1, 2], []]
    assert found(dataset="n", ids=[1, 3], radius=2, k=1) == [[0], [2]]
    client.put("/models/m", json={"dataset": "n", "k": 4}).raise_for_status()
    assert found(model="m", ids=[3]) == [[2, 1, 0]]
    for path in ("/evaluate", "/tune", "/curves", "/bayes-error", "/plots/regions"):
        assert "needs a target" in client.refusal(path, dataset="n")
    assert "needs a target" in client.refusal("/predict", model="m", rows=[[0]])
    assert "have none" in client.refusal("/neighbors", dataset="n", metric="learned", ids=[0])


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        ("/neighbors", {}, "either `rows`, or the `ids`"),
        ("/neighbors", {"ids": ["k1"], "columns": ["size"]}, "`columns` has 'size'"),
        ("/predict", {"rows": [{"a": 1, "b": 2}], "where": EARLIER}, "lacks 'sold', 'tenant'"),
        (
            "/predict",
            {"rows": [[1, 2, "soon", "p"]], "where": EARLIER},
            "'soon', which is not a date",
        ),
        (
            "/predict",
            {"rows": [[1, 2]], "where": {"a": {"eq": {"query": "z"}}}},
            "`where` names 'z'",
        ),
        ("/evaluate", {"where": {"y": {"query": "y"}}}, "give the answer away"),
        ("/plots/regions", {"where": EARLIER}, "`where` reads 'sold', 'tenant'"),
    ],
    ids=str,
)
def test_a_fault_is_named(client, rows, path, fields, words):
    assert words in client.refusal(path, dataset="d", **fields)


def test_a_query_without_a_tenant_matches_no_row(client):
    client.upload("d", "x,tenant,y\n1,p,a\n2,,b\n", target="y", ignore="tenant")
    where = {"tenant": {"query": "tenant"}}
    reply = client.ask("/predict", dataset="d", k=1, where=where, rows=[[2, None], [2, " p"]])
    assert reply["predictions"] == [None, "a"]
