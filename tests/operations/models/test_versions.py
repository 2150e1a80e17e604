"""Pinning, revisions and rollback, and who may look into history."""

from datetime import UTC, datetime

import pytest

from tests.keys import KeyedClient, add_key

ROWS = {"X": [[i] for i in range(12)], "y": list("aaaabbbbcccc")}
BAD = "x0,y\n0,z\n5,z\n9,z\n"
FULL, READER = ({"authorization": f"Bearer {key}"} for key in ("full", "reader"))


def save(client, name="m", **fields):
    reply = client.put(f"/models/{name}", json={"dataset": "d", "k": 1} | fields)
    return reply.raise_for_status().json()["version"]


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def infer(client, version, **options):
    inputs = [{"name": "X", "shape": [1, 1], "datatype": "FP64", "data": [5]}]
    return client.post(f"/v2/models/m/versions/{version}/infer", json={"inputs": inputs}, **options)


def test_each_kind_of_write_is_listed_with_its_key_time_and_size(make_client):
    client, start = make_client(api_key="full"), datetime.now(UTC).replace(microsecond=0)
    client.headers.update(FULL)
    client.put("/datasets/d?target=y&id=key", content="key,x,y\na,1,p\nb,2,q\n")
    client.ask("/datasets/d/rows", rows=[{"key": "c", "x": 3, "y": "p"}])
    client.ask("/datasets/d/rows", rows=[{"key": key, "x": 4, "y": "p"} for key in "cd"])
    client.patch("/datasets/d/rows", json=[{"key": "a", "x": 0}])
    client.delete("/datasets/d/rows?id=a")
    client.patch("/datasets/d", json={"category": ["x"]})
    client.ask("/datasets/d/restore", version=2)
    found = client.get("/datasets/d/versions").json()["versions"]
    assert [(v["version"], v["kind"], v["n_rows"], v["restored"]) for v in found] == [
        (7, "restore", 3, 2),
        (6, "retype", 3, None),
        (5, "delete", 3, None),
        (4, "patch", 4, None),
        (3, "upsert", 4, None),
        (2, "append", 3, None),
        (1, "upload", 2, None),
    ]
    assert all(v["key"] == "api_key" and datetime.fromisoformat(v["time"]) >= start for v in found)
    assert client.get("/datasets/d/rows?version=1&format=csv").text.count("\n") == 3
    client.ask("/datasets/d/rows", rows=[{"key": "e", "x": 3, "y": "p"}])
    assert [row["row"] for row in client.get("/datasets/d/rows").json()["rows"]] == [0, 1, 2, 4]


def test_a_restore_across_a_retype_reuses_no_row_number(client):
    first = client.ask("/datasets", name="d", X=[[0], [1]], y=["a", "b"])["version"]
    client.patch("/datasets/d", json={"category": ["x0"]}).raise_for_status()
    client.ask("/datasets/d/rows", X=[[2]], y=["a"])
    client.ask("/datasets/d/restore", version=first)
    client.ask("/datasets/d/rows", X=[[3]], y=["a"])
    assert [row["row"] for row in client.get("/datasets/d/rows").json()["rows"]] == [0, 1, 3]


def test_a_pinned_model_stays_and_a_following_one_is_guarded(client):
    good = client.ask("/datasets", name="d", **ROWS)["version"]
    save(client, "pinned", dataset_version=good, k=4)
    before = client.ask("/predict", model="pinned", rows=[[5]])
    client.put("/datasets/d?target=y", content=BAD).raise_for_status()
    assert client.ask("/predict", model="pinned", rows=[[5]]) == before
    assert client.ask("/predict", model="pinned", dataset_version=None, k=1, rows=[[5]])[
        "predictions"
    ] == ["z"]
    restored = client.ask("/datasets/d/restore", version=good)["version"]
    save(client)
    harm = client.put("/datasets/d?target=y", content=BAD)
    assert harm.status_code == 409
    for part in ("3 of the 12 rows", "3 of the 3 classes", "'m'", "`force=true`"):
        assert part in harm.json()["detail"]
    for purge in ("false", "true"):
        harm = client.delete(f'/datasets/d/rows?where={{"y":"c"}}&purge={purge}')
        assert (harm.status_code, "classes ('c')" in harm.json()["detail"]) == (409, True)
    relabelled = [{"row": row, "y": "a"} for row in range(12)]
    assert client.patch("/datasets/d/rows", json=relabelled).status_code == 409
    assert client.get("/datasets/d").json()["version"] == restored
    client.delete("/datasets/d/rows?row=0").raise_for_status()
    bad = client.put("/datasets/d?target=y&force=true", content=BAD).json()
    client.ask("/datasets/d/restore?force=true", version=restored)
    assert "force=true" in client.refusal("/datasets/d/restore", 409, version=bad["version"])
    client.delete("/models/m")
    assert client.delete("/datasets/d").status_code == 409


def test_a_version_belongs_to_one_name(client):
    own, other = (client.ask("/datasets", name=name, **ROWS)["version"] for name in "de")
    client.ask("/datasets/d/rows", X=[[1]], y=["a"])
    revision = save(client, dataset_version=own)
    for version in (other, 99):
        assert "no version" in client.refusal("/datasets/d/restore", 404, version=version)
        assert "no version" in client.refusal("/models/m/restore", 404, version=version)
        assert (
            client.put("/models/m", json={"dataset": "d", "dataset_version": version}).status_code
            == 404
        )
    assert (
        client.ask("/predict", model="m", dataset="e", rows=[[1]])["spec"]["dataset_version"]
        == other
    )
    assert "without `model`" in client.refusal(
        "/predict", dataset="d", model_version=revision, rows=[[1]]
    )
    stale = client.post(
        "/datasets/d/restore", json={"version": own}, headers={"if-match": str(own)}
    )
    assert stale.status_code == 412


def test_a_restore_that_would_break_a_model_needs_force(client):
    small = client.ask("/datasets", name="d", X=[[0]], y=["a"])["version"]
    client.ask("/datasets/d/rows", **ROWS)
    first = save(client, k=5)
    assert "would break" in client.refusal("/datasets/d/restore", 409, version=small)
    assert client.ask("/datasets/d/restore?force=true", version=small)["n_rows"] == 1
    save(client)
    assert "k is 5" in client.refusal("/models/m/restore", version=first, pin=False)


def test_revisions_are_served_compared_and_restored(client):
    good = client.ask("/datasets", name="d", **ROWS)["version"]
    client.ask("/datasets", name="test", X=[[1.1], [5.1], [9.1], [10.1]], y=list("abcc"))
    first = save(client, dataset_version=good)
    client.patch("/datasets/d/rows", json=[{"row": 5, "y": "a"}]).raise_for_status()
    second = save(client)
    assert client.get("/v2/models/m").json()["versions"] == [str(second), str(first)]
    replies = [infer(client, version).json() for version in (first, second, "latest")]
    found = [(int(reply["model_version"]), *reply["outputs"][0]["data"]) for reply in replies]
    assert found == [(first, "b"), (second, "a"), (second, "a")]
    assert {infer(client, version).status_code for version in (good, 99, "x", "9" * 30)} == {404}
    sides = {"a": {"model": "m", "model_version": first}, "b": {"model": "m"}}
    compared = client.ask("/compare", validation={"type": "dataset", "name": "test"}, **sides)
    assert [compared["differences"]["accuracy"][side] for side in "ab"] == [1, 0.75]
    scored = client.post(f"/models/m/predict?model_version={first}", content="x0\n5\n")
    assert scored.json()["predictions"] == ["b"]
    assert client.get(f"/models/m?version={first}").json()["dataset_version"] == good
    restored = client.ask("/models/m/restore", version=first)
    assert client.ask("/predict", model="m", rows=[[5]])["predictions"] == ["b"]
    newest = client.get("/models/m/versions").json()["versions"][0]
    assert (newest["version"], newest["restored"]) == (restored["version"], first)
    assert newest["fields"] == {"dataset": "d", "k": 1, "dataset_version": good}


def test_a_restore_brings_back_the_fit(client):
    rows = {"X": [[i, i * 7 % 13] for i in range(120)], "y": [i // 40 for i in range(120)]}
    good = client.ask("/datasets", name="d", **rows)["version"]

    def answer():
        reply = client.ask("/predict", model="m", rows=[[39.5, 3]], include=["neighbors"])
        return reply["neighbors"], codes(reply)

    first = save(client, metric="learned", k=5)
    before = answer()
    client.delete('/datasets/d/rows?where={"x1":{"lt":3}}').raise_for_status()
    save(client, metric="learned", k=5)
    client.ask("/datasets/d/restore", version=good)
    assert answer() != before
    client.ask("/models/m/restore", version=first)
    assert answer() == before


@pytest.fixture
def guarded(make_client):
    """Version 1 has a row that is deleted now. Revision 2 is old, and revision 3 pins version 1."""
    client = make_client(api_key="full", read_key="reader")
    client.headers.update(FULL)
    client.ask("/datasets", name="d", **ROWS)
    save(client), save(client, dataset_version=1)
    client.delete("/datasets/d/rows?row=5").raise_for_status()
    return client


def test_only_a_key_that_can_write_looks_into_history(guarded):
    pinned, query = {"model": "m"}, {"model": "m", "rows": [[5]]}
    tensor = {"name": "X", "shape": [1, 1], "datatype": "FP64", "data": [5]}
    requests = [
        *(("GET", f"/datasets/d{tail}", None) for tail in ("/versions", "?version=1")),
        ("GET", "/datasets/d/rows?version=1&format=csv", None),
        *(("GET", f"/models/m{tail}", None) for tail in ("/versions", "?version=2")),
        ("GET", "/v2/models/m/versions/2", None),
        ("POST", "/predict", {"dataset": "d", "dataset_version": 1, "rows": [[5]]}),
        ("POST", "/predict", query | {"model_version": 2}),
        ("POST", "/predict", query | {"include": ["neighbors"]}),
        ("POST", "/predict", query | {"include": ["explanation"]}),
        ("POST", "/predict", query | {"include": ["novelty"]}),
        ("POST", "/predict", query | {"abstain": {"max_distance": 0}}),
        ("POST", "/v2/models/m/infer", {"inputs": [tensor], "outputs": [{"name": "novelty"}]}),
        ("POST", "/predict", query | {"columns": ["x0"]}),
        ("POST", "/predict", query | {"where": {"x0": 5}}),
        ("POST", "/models/m/predict?include=neighbors", {"rows": [[5]]}),
        ("POST", "/neighbors", query),
        ("POST", "/evaluate", pinned),
        ("POST", "/compare", {"a": pinned, "b": pinned}),
        ("POST", "/models/m/restore", {"version": 3}),
    ]
    for method, path, body in requests:
        statuses = [
            guarded.request(method, path, json=body, headers=key).status_code
            for key in (FULL, READER)
        ]
        assert statuses == [200, 403], (path, body)


def test_a_pinned_model_predicts_for_a_reader(guarded):
    expected = guarded.ask("/predict", model="m", rows=[[5]], coverage=0.5)
    guarded.headers.update(READER)
    assert guarded.ask("/predict", model="m", rows=[[5]], coverage=0.5) == expected
    assert infer(guarded, 3).json()["parameters"]["dataset_version"] == 1
    assert guarded.get("/models/m").json()["spec"]["dataset_version"] == 1
    assert guarded.get("/v2/models/m").json()["versions"] == ["3"]
    assert guarded.get("/datasets/d/rows?version=4").json()["total"] == 11


def test_a_reader_sees_a_pinned_models_neighbors_while_its_rows_are_all_there(guarded):
    guarded.ask("/datasets/d/restore", version=1)
    guarded.ask("/datasets/d/rows", X=[[5]], y=["c"])
    guarded.headers.update(READER)
    assert guarded.ask("/neighbors", model="m", rows=[[5]])["neighbors"][0][0]["row"] == 5


def test_no_warning_quotes_a_deleted_cell_to_a_reader(guarded):
    guarded.put("/datasets/e?target=y", content="x,c,y\n0,ames,a\n1,ames,a\n2,ames,b\n3,AMES,b\n")
    assert "AMES" in str(guarded.get("/datasets/e", headers=READER).json()["warnings"])
    guarded.delete("/datasets/e/rows?row=3").raise_for_status()
    assert "AMES" not in guarded.get("/datasets/e", headers=READER).text
    guarded.patch("/datasets/e", json={"category": ["x"]}).raise_for_status()
    assert "AMES" not in guarded.get("/datasets/e", headers=READER).text


def test_a_cell_that_a_models_filter_cannot_compare_is_refused(client):
    client.upload("d", "x,sold,y\n0,2020-01-01,a\n1,2020-01-02,b\n", target="y", ignore="sold")
    earlier = {"sold": {"lt": {"query": "sold"}}}
    save(client, where=earlier)
    row = {"x": 2, "sold": "pending", "y": "a"}
    for method, body in ("POST", row), ("PATCH", row | {"row": 1}):
        refused = client.request(method, "/datasets/d/rows", json=[body])
        assert refused.status_code == 409 and "'pending'" in refused.json()["detail"]
    assert client.ask("/predict", model="m", rows=[[1, "2020-01-02"]])["predictions"] == ["a"]
    client.post("/datasets/d/rows?force=true", json=[row]).raise_for_status()
    assert codes(client.get("/models/m").json()) == ["broken_model"]
    assert (
        client.put("/models/m", json={"dataset": "d", "k": 1, "where": earlier}).status_code == 422
    )


def test_a_conflict_does_not_quote_a_model_outside_the_keys_patterns(tmp_path):
    key = add_key(tmp_path / "keys.json", "own", "write", "d")
    with KeyedClient(tmp_path / "keys.json") as client:
        client.ask("/datasets", name="d", **ROWS)
        save(client, "hidden", class_weights=[{"label": "c", "weight": 2}])
        replies = [client.put("/datasets/d?target=y", content=BAD, headers=h) for h in ({}, key)]
    assert [reply.status_code for reply in replies] == [409, 409]
    assert ["class_weights" in reply.text for reply in replies] == [True, False]
