"""The series about stored models in /metrics."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from nearkin.api.monitoring import drift
from nearkin.operations.drift import Tally
from tests.keys import add_key
from tests.operations.upkeep.streams import Stream, begin, predict, send
from tests.servers import until

CSV = 'x,c,y\n0,u,a\n1,u,a\n8,u,"b""\n}"\n9,u,"b""\n}"\n'
ODD = 'b"\n}'
MODEL = {"dataset": "d", "k": 1, "abstain": {"max_distance": 3}}
# At the distances 0, 0.5, √2 and 91 from their nearest rows.
ROWS = [[0, "u"], [8.5, "u"], [1, "new"], [100, "u"]]


def series(client, model="m", **options):
    """Return a model's samples by their short name, with the class or the bucket if any."""
    families = text_string_to_metric_families(client.get("/metrics", **options).text)
    return {
        " ".join([s.name[14:], *(s.labels[n] for n in ("class", "le") if n in s.labels)]): s.value
        for family in families
        for s in family.samples
        if s.labels.get("model") == model
    }


def with_model(client):
    client.put("/datasets/d?target=y", content=CSV).raise_for_status()
    client.put("/models/m", json=MODEL).raise_for_status()
    return client


@pytest.mark.parametrize("times", [1, 70])
def test_few_rows_and_many_are_counted_as_by_hand(client, times):
    assert set(series(with_model(client)).values()) == {0}
    client.ask("/predict", model="m", rows=ROWS * times)
    expected = {"rows_total": 4, "abstentions_total": 1, "unseen_category_rows_total": 1}
    expected |= {"out_of_range_rows_total": 1, "predictions_total a": 2}
    expected |= {f"predictions_total {ODD}": 1, "distance_count": 4, "distance_sum": 91.5 + 2**0.5}
    buckets = {0: 1, 0.25: 1, 1: 2, 4: 3, 64: 3, 256: 4, "+Inf": 4}
    expected |= {f"distance_bucket {limit}": count for limit, count in buckets.items()}
    found = series(client)
    assert {name: found[name] / times for name in expected} == pytest.approx(expected)


def test_every_way_to_call_the_model_counts_once_and_an_experiment_does_not(client):
    with_model(client).post("/models/m/predict", content="x,c\n1,u\n").raise_for_status()
    tensor = {"name": "X", "shape": [1, 2], "datatype": "BYTES", "data": ["1", "u"]}
    client.ask("/v2/models/m/infer", inputs=[tensor])
    client.ask("/models/m/predict", rows=ROWS[:1], include=["neighbors"], coverage=0.5)
    assert series(client)["rows_total"] == 3
    client.ask("/predict", model="m", rows=ROWS, k=2)
    client.ask("/predict", rows=ROWS, **MODEL)
    client.ask("/evaluate", model="m")
    client.refusal("/predict", model="m", rows=[[1]])
    old = client.get("/models/m").json()["version"]
    assert series(client)["rows_total"] == 3
    client.put("/models/m", json=MODEL).raise_for_status()
    client.ask("/predict", model="m", model_version=old, rows=ROWS)
    assert series(client)["rows_total"] == 0


def test_a_regression_has_no_classes_and_a_row_without_neighbors_no_distance(client):
    client.upload("d", "x,c,y\n0,u,0.5\n1,u,1.5\n", target="y")
    fields = {"dataset": "d", "k": 1, "where": {"c": {"eq": {"query": "c"}}}}
    client.put("/models/m", json=fields).raise_for_status()
    client.ask("/predict", model="m", rows=[[3, "u"], [3, "new"]])
    found = series(client)
    assert [found[n] for n in ("rows_total", "abstentions_total", "distance_count")] == [2, 1, 1]
    assert (found["distance_sum"], any("predictions" in name for name in found)) == (2, False)


def test_an_absurd_query_does_not_hide_later_distances(client):
    with_model(client).ask("/predict", model="m", rows=[[1e90, "u"]])
    before = series(client)["distance_sum"]
    client.ask("/predict", model="m", rows=[[11, "u"]])
    assert series(client)["distance_sum"] - before == 2


def test_no_row_is_lost_between_threads():
    tally, reply = Tally(), {"predictions": ["a"]}

    def add(_):
        for _ in range(5000):
            tally.add(reply, np.ones(1), None)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    tally.count()
    assert (tally.rows, tally.labels, tally.distance_sum) == (20_000, {"a": 20_000}, 20_000)


def test_the_series_are_bounded_and_go_with_their_model_or_class(client, monkeypatch):
    monkeypatch.setattr(drift, "MAX_MODELS", 2)
    client.ask("/datasets", name="d", X=[[i] for i in range(50)], y=[f"c{i}" for i in range(50)])
    for n_rows, name in (50, "m"), (1, "idle"), (2, "other"):
        client.put(f"/models/{name}", json={"dataset": "d", "k": 1}).raise_for_status()
        client.ask("/predict", model=name, rows=[[i] for i in range(n_rows)] + [[49]])
    classes = {name: count for name, count in series(client).items() if "predictions" in name}
    assert (len(classes), classes["predictions_total c49"]) == (drift.MAX_CLASSES, 2)
    assert (series(client, "idle"), series(client, "other")["rows_total"]) == ({}, 3)
    client.delete("/datasets/d/rows?row=49&force=true").raise_for_status()
    assert "c49" not in client.get("/metrics").text
    client.delete("/models/m").raise_for_status()
    assert (series(client), series(client, "idle")["rows_total"]) == ({}, 2)
    assert {name for name, _ in client.app.state.runner.drift.tallies} == {"idle", "other"}


def test_the_series_need_a_key_that_can_read_the_model(keyed):
    with_model(keyed).ask("/predict", model="m", rows=ROWS)
    for key, sees in (
        ({"authorization": ""}, False),
        ({"authorization": "Bearer wrong"}, False),
        (keyed.key("predict"), False),
        (keyed.key("read", "m", name="without-the-dataset"), False),
        (keyed.key("read", "m", "d"), True),
    ):
        text = keyed.get("/metrics", headers=key).text
        assert ("nearkin_requests_total" in text, "nearkin_model" in text) == (True, sees)


@pytest.mark.slow
def test_workers_add_up_their_counts_and_follow_the_keys_file(start_server, sqlite_url, keys_file):
    server = start_server("--workers", "2", store=sqlite_url, keys_file=keys_file, api_key="root")
    http = server.http
    http.headers.update({"connection": "close", "authorization": "Bearer root"})
    with_model(http)

    def pids():
        return set(
            re.findall(r'nearkin_budget_bytes\{pid="(\d+)"\} [1-9]', http.get("/metrics").text)
        )

    def ask(key):
        return http.post("/models/m/predict", json=ROWS, headers=key).status_code

    until(lambda: len(pids()) == 2)
    workers = [psutil.Process(int(pid)) for pid in pids()]
    for idle in workers:  # So that the other one answers.
        idle.suspend()
        try:
            key = add_key(keys_file, "app", "predict")
            until(lambda: ask(key) == 200)  # noqa: B023
            add_key(keys_file, "app", "predict")
            until(lambda: http.get("/v2", headers=key).status_code == 401)  # noqa: B023
        finally:
            idle.resume()
    until(lambda: series(http)["rows_total"] == 8)
    until(lambda: re.search(r"nearkin_uncounted_bytes\S+ [1-9]", http.get("/metrics").text))
    workers[0].kill()
    until(lambda: not workers[0].is_running())
    assert series(http)["predictions_total a"] == 4
    http.delete("/models/m").raise_for_status()
    until(lambda: series(http) == {})


def test_the_documented_alerts_use_series_that_exist(make_client):
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text(encoding="utf-8")
    client, stream = make_client(upkeep_seconds=0.02), Stream("classification")
    begin(client, stream.rows(200), k=5, metric="euclidean", coverage=0.9)
    # Some series need outcomes, and others a column that has moved.
    predict(client, [row | {"a": None} for row in stream.rows(100)])
    send(client, stream.rows(100))
    used = set(re.findall(r"nearkin_model_(\w+)", page))
    assert len(used) > 4
    until(lambda: used <= {name.split()[0] for name in series(client)})
