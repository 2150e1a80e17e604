"""Every outcome tests a stored model before it teaches it."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
import sqlalchemy as sa

from nearkin.core.model import calibration
from nearkin.store import outcomes
from tests.operations.upkeep.streams import (
    FEATURES,
    Stream,
    begin,
    call,
    n_covered,
    only,
    performance,
    predict,
    rmse,
    save,
    send,
)
from tests.servers import until

PLAIN = {"k": 5, "scaling": "standard"}


def check_served(client, task, fields, n_first=150):
    """Outcomes come as new rows and for waiting ones, one at a time and in batches."""
    stream, served, actual, n_hits = Stream(task), [], [], 0
    begin(client, stream.rows(n_first), coverage=0.8, **fields)
    for i, size in enumerate((1, 1, 60, 1, 70, 2, 30, 1)):
        rows = stream.rows(size)
        if i % 2:
            send(client, only(rows, "key", *FEATURES))
        reply = predict(client, rows)
        send(client, only(rows, "key", "y") if i % 2 else rows)
        served += reply["predictions"] if task == "regression" else reply["probabilities"]
        actual, n_hits = actual + [row["y"] for row in rows], n_hits + n_covered(reply, rows)
    found, sent = performance(client), "y_pred" if task == "regression" else "y_score"
    expected = call(client, "POST", "/evaluate", json={"y_true": actual, sent: served})
    assert found["n"] == len(actual) == sum(own["n"] for own in found["periods"])
    assert found["metrics"] == pytest.approx(expected["metrics"])
    for name, ends in expected["intervals"].items():
        assert found["intervals"][name] == pytest.approx(ends)
    assert found["coverage"]["reached"] == n_hits / len(actual)
    return found


@pytest.mark.parametrize("fields", [{}, PLAIN], ids=["learned", "plain"])
@pytest.mark.parametrize("task", ["regression", "classes"])
def test_performance_has_the_figures_of_what_was_served(client, task, fields):
    found = check_served(client, task, fields)
    claimed = client.ask("/evaluate", model="m", dataset_version=1)
    assert found["expected"]["metrics"] == claimed["metrics"] and found["status"] == "ok"


@pytest.mark.parametrize("n_versions", [1, 1000])
def test_a_later_server_finds_the_same_record_even_without_history(
    make_client, store_url, n_versions
):
    first, stream, squares = make_client(store=store_url, history_versions=n_versions), Stream(), []
    begin(first, stream.rows(40), **PLAIN)
    for _ in range(12):
        squares.append(rmse(predict(first, rows := stream.rows(1)), rows) ** 2)
        send(first, rows)
    assert len(first.get("/datasets/d/versions").json()["versions"]) == min(n_versions, 13)
    assert first.get("/datasets/d?version=5").status_code == (404 if n_versions == 1 else 200)
    settings = {"history_versions": n_versions, "upkeep_seconds": 0.01}
    keepers = [make_client(store=store_url, **settings) for _ in range(2)]
    until(
        lambda: all(
            'nearkin_model_outcomes{model="m"} 12' in c.get("/metrics").text for c in keepers
        )
    )
    for client in first, *keepers:
        found = performance(client)
        assert (found["n"], found["metrics"]["mse"]) == (12, pytest.approx(np.mean(squares)))
    send(first, only(stream.rows(1), "key", *FEATURES))
    held = sa.text("SELECT count(*) FROM nearkin_versions")
    assert first.app.state.runner.catalog.read(lambda c: c.scalar(held)) <= n_versions + 1


def test_a_row_is_tested_without_the_cells_that_came_with_its_outcome(client):
    stream = Stream()
    begin(client, stream.rows(100), **PLAIN)
    rows = stream.rows(20)
    send(client, unknown := [row | {"a": None, "y": None} for row in rows])
    served = rmse(predict(client, unknown), rows)
    assert rmse(predict(client, rows), rows) < served / 2
    send(client, rows)
    assert performance(client)["metrics"]["rmse"] == pytest.approx(served)


def test_a_pinned_model_and_one_of_another_target_are_tested_too(client):
    stream = Stream()
    begin(client, stream.rows(100), dataset_version=1, **PLAIN)
    save(client, "other", dataset="d", target="a", features=["b", "y"], k=3)
    rows = stream.rows(30)
    rows[25:] = [row | {"a": None} for row in rows[25:]]
    served = rmse(predict(client, rows), rows)
    for some in rows[:25], rows[25:], [row | {"y": None} for row in stream.rows(20)]:
        send(client, some)
    assert [performance(client, name)["n"] for name in ("m", "other")] == [30, 45]
    call(client, "DELETE", "/datasets/d/rows", params={"where": '{"key": {"gte": 125}}'})
    assert performance(client)["metrics"]["rmse"] == pytest.approx(served)


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_a_corrected_target_corrects_the_record_and_an_emptied_one_leaves_it(client, task):
    stream = Stream(task)
    begin(client, stream.rows(100), **PLAIN)
    reply = predict(client, rows := stream.rows(40))
    wrong = 1000 if task == "regression" else "typo"
    send(client, [*rows[:38], rows[38] | {"y": wrong}, rows[39]])
    before = performance(client)["metrics"]
    client.ask("/datasets/d/rows?force=true", rows=only(rows[38:39], "key", "y"))
    client.patch("/datasets/d/rows", json={"rows": [{"key": rows[39]["key"], "y": None}]})
    sent = {"y_true": [row["y"] for row in rows[:39]], "y_pred": reply["predictions"][:39]}
    name, found = "rmse" if task == "regression" else "error_rate", performance(client)
    expected = client.ask("/evaluate", **sent)["metrics"][name]
    assert (found["n"], found["metrics"][name]) == (39, pytest.approx(expected))
    assert before[name] > expected


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_purge_erases_a_rows_outcome_from_the_store(make_client, tmp_path, is_saved):
    store = tmp_path / "store.db"
    client, stream = (
        make_client(store=f"sqlite:///{store}", upkeep_seconds=0.01 * is_saved),
        Stream(),
    )
    begin(client, stream.rows(100), **PLAIN)
    rows, secret = stream.rows(40), 1234.56789
    send(client, [rows[0] | {"y": secret}, *rows[1:]])
    assert performance(client)["metrics"]["rmse"] > 100
    until(lambda: not is_saved or 'outcomes{model="m"} 40' in client.get("/metrics").text)
    assert np.float64(secret).tobytes() in store.read_bytes()
    call(client, "DELETE", f"/datasets/d/rows?id={rows[0]['key']}&purge=true")
    found = performance(client)
    assert found["n"] == 39 and found["metrics"]["rmse"] < 2
    assert np.float64(secret).tobytes() not in store.read_bytes()


def test_a_restore_takes_back_the_outcomes_that_it_undoes_and_adds_none(client):
    stream = Stream()
    begin(client, stream.rows(100), **PLAIN)
    good = send(client, stream.rows(40))["version"]
    expected = performance(client)["metrics"]
    send(client, stream.scrambled(200))
    assert performance(client)["status"] == "degraded"
    client.delete("/datasets/d/rows?id=1&id=2")
    client.ask("/datasets/d/restore?force=true", version=good)
    found = performance(client)
    assert (found["n"], found["metrics"], found["status"]) == (40, expected, "ok")


@pytest.mark.parametrize("key", ["key", None])
def test_an_upload_of_the_whole_table_brings_the_outcomes_that_are_new(client, key):
    stream, names = Stream(), [*FEATURES, "y", *filter(None, [key])]

    def upload(rows):
        lines = "\n".join(map(json.dumps, only(rows, *names)))
        client.upload("d", lines, target="y", format="jsonl", **({"id": key} if key else {}))

    upload(old := stream.rows(100))
    save(client, "m", dataset="d", **PLAIN)
    reply = predict(client, new := stream.rows(35))
    upload(new[::-1] + old)
    assert performance(client)["metrics"]["rmse"] == pytest.approx(rmse(reply, new))
    new[0]["y"] += 50
    upload(old + new)
    assert performance(client)["metrics"]["rmse"] == pytest.approx(rmse(reply, new))
    # The same rows with a column computed anew would be predicted from themselves.
    upload([row | {"b": row["b"] + 0.001} for row in old + new])
    assert performance(client)["n"] == 35


def test_the_record_is_bounded_and_goes_with_its_model_or_dataset(client, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_OUTCOMES", 50)
    stream = Stream()
    begin(client, stream.rows(60), **PLAIN)
    send(client, stream.rows(40))
    reply = predict(client, rows := stream.rows(70))
    send(client, rows)
    found, latest = performance(client), {"predictions": reply["predictions"][20:]}
    assert (found["n"], found["metrics"]["rmse"]) == (50, pytest.approx(rmse(latest, rows[20:])))
    call(client, "DELETE", "/datasets/d?force=true")
    assert client.get("/models/m/performance").status_code == 404
    client.ask("/datasets", name="d", rows=stream.rows(60), target="y", id="key")
    assert (performance(client)["n"], performance(client)["status"]) == (0, "too_few")
    send(client, stream.rows(5))
    assert performance(client)["n"] == 5
    client.delete("/models/m")
    save(client, "m", dataset="d", **PLAIN)
    assert performance(client)["n"] == 0


def test_periods_follow_the_rows_dates(client):
    stream = Stream()

    def dated(n, day):
        return [row | {"day": day} for row in stream.rows(n)]

    begin(client, dated(40, "2020-01-01") + dated(40, "2020-02-01"), features=FEATURES, **PLAIN)
    send(client, dated(3, "2021-03-07") + dated(4, "2021-03-08") + dated(5, "2021-04-01"))
    for period, expected in {
        "month": [("2021-03-01", 7), ("2021-04-01", 5)],
        "week": [("2021-03-01", 3), ("2021-03-08", 4), ("2021-03-29", 5)],
    }.items():
        found = performance(client, period=period)["periods"]
        assert [(own["start"], own["n"]) for own in found] == expected
    assert performance(client)["period"] == "day"
    assert "Live performance" in client.post("/plots/performance", json={"model": "m"}).text


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_coverage_follows_drift_unless_the_model_is_pinned(client, task):
    stream = Stream(task)
    begin(client, stream.rows(300), coverage=0.9, refit="never")
    save(client, "frozen", model="m", dataset_version=1)
    probe = stream.rows(5)
    before = predict(client, probe, "frozen")
    stream.noise = 2.5
    for _ in range(15):
        send(client, stream.rows(200))
    rows = stream.rows(1500)
    live, frozen = (n_covered(predict(client, rows, name), rows) / 1500 for name in ("m", "frozen"))
    assert frozen < 0.8 and 0.86 < live < 0.94
    assert predict(client, probe, "frozen") == before
    assert n_covered(predict(client, rows, coverage=0.7), rows) < (live - 0.1) * 1500


@pytest.mark.parametrize("fields", [{}, PLAIN], ids=["learned", "plain"])
@pytest.mark.parametrize("is_asked", [True, False], ids=["queries", "outcomes"])
def test_drift_ranks_the_columns_that_moved_or_went_missing(client, fields, is_asked):
    stream = Stream()
    begin(client, stream.rows(600), **fields)
    show = (lambda rows: predict(client, rows)) if is_asked else (lambda rows: send(client, rows))
    show(stream.rows(300))
    assert performance(client)["drift"] == []
    for _ in range(2):
        rows = [row | {"b": row["b"] + 3} for row in stream.rows(500)]
        show([row | {"kind": None} if i % 5 == 0 else row for i, row in enumerate(rows)])
    moved, emptied = performance(client)["drift"]
    assert (moved["column"], moved["missing"]) == ("b", 0) and moved["shift"] > 0.7
    assert (emptied["column"], emptied["missing"], emptied["expected_missing"]) == ("kind", 0.2, 0)


@pytest.mark.slow
def test_any_replica_shows_the_status_and_the_drift_in_its_series(make_client, sqlite_url):
    first, second = (make_client(store=sqlite_url, upkeep_seconds=0.02) for _ in range(2))
    stream = Stream()
    begin(first, stream.rows(200), coverage=0.9, **PLAIN)
    predict(first, [row | {"a": None} for row in stream.rows(100)])
    send(first, stream.scrambled(100))
    wanted = 'degraded{model="m"} 1', 'missing_share{column="a",model="m"} 1', 'coverage{model="m"}'
    until(lambda: all(f"nearkin_model_{own}" in second.get("/metrics").text for own in wanted))
    assert until(lambda: performance(second)["drift"])[0]["column"] == "a"


def test_a_few_new_rows_do_not_make_a_learned_model_calibrate_again(client, monkeypatch):
    begin(client, (stream := Stream()).rows(400), coverage=0.9)
    predict(client, query := stream.rows(1))
    monkeypatch.setattr(calibration, "cross_predict", spy := Mock(wraps=calibration.cross_predict))
    for _ in range(5):
        send(client, stream.rows(1))
        assert predict(client, query)["intervals"]
    assert performance(client)["n"] == 5 and not spy.called
    send(client, stream.rows(20))
    predict(client, query)
    assert spy.call_count == 1
