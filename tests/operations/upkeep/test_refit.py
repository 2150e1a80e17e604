"""A stored model learns again by itself, and only a fit that passes the test goes live."""

import math
from datetime import date, timedelta

import pytest
import sqlalchemy as sa

from nearkin.operations.upkeep import refit as refitting
from tests.operations.upkeep.streams import (
    FEATURES,
    Stream,
    begin,
    call,
    history,
    n_covered,
    only,
    performance,
    predict,
    refit,
    rmse,
    save,
    send,
    settled,
)
from tests.servers import until

pytestmark = pytest.mark.slow


def kinds(client):
    return [own["kind"] for own in history(client)["versions"]]


def check_forgetting(client):
    stream = Stream()
    first = begin(client, stream.rows(400))
    stream.slope = -2
    send(client, stream.rows(300))
    rows = stream.rows(200)
    stale, reply = rmse(predict(client, rows), rows), refit(client)
    decision = reply["decision"]
    assert (decision["outcome"], decision["n"], decision["figure"]) == ("replaced", 150, "rmse")
    assert decision["challenger"] < decision["baseline"] < decision["current"]
    assert (decision["model_version"], decision["new_version"]) == (
        first["version"],
        reply["version"],
    )
    assert reply["fit"]["since"] == 400 and reply["fit"]["n_rows"] == 300
    served = predict(client, rows, include=["neighbors"])
    assert rmse(served, rows) < 0.8 < 2 < stale
    assert min(own["row"] for listed in served["neighbors"] for own in listed) >= 400
    assert history(client)["decisions"] == [decision] and kinds(client) == ["refit", "save"]
    return stream, rows, served


def test_after_a_change_it_forgets_the_old_rows_until_they_are_all_that_is_left(client):
    stream, rows, served = check_forgetting(client)
    assert "No row has changed" in refit(client)["decision"]["reason"]
    save(client, "copy", model="m")
    assert predict(client, rows, "copy")["predictions"] == served["predictions"]
    send(client, stream.rows(900))
    assert performance(client)["status"] == "ok"
    client.ask("/datasets/d/restore?force=true", version=1)
    assert "since" not in call(client, "GET", "/models/m")["fit"]


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_it_learns_by_itself_but_not_from_scrambled_labels(make_client, task):
    client, stream = make_client(upkeep_seconds=0.02), Stream(task)
    assert begin(client, stream.rows(55))["refit"] == "auto"
    save(client, "off", model="m", refit="never")
    send(client, stream.rows(99))
    assert not performance(client)["refit_due"]
    good = send(client, stream.rows(500))["version"]
    assert settled(client)["status"] == "ok" and kinds(client) == ["refit", "save"]
    until(lambda: performance(client)["expected"]["n"] == 654)
    send(client, stream.scrambled(300))
    found, (decision, _) = settled(client), history(client)["decisions"]
    assert (decision["outcome"], decision["trigger"]) == ("degraded", "degraded")
    assert (found["status"], found["reason"]) == ("degraded", decision["reason"])
    client.ask("/datasets/d/restore", version=good)
    assert settled(client)["status"] != "degraded" and kinds(client) == ["refit", "save"]
    assert history(client, "off")["decisions"] == []


def test_scrambled_labels_at_a_new_level_do_not_pass_for_skill(client):
    stream = Stream()
    begin(client, stream.rows(300))
    send(client, [row | {"y": row["y"] + 20} for row in stream.scrambled(400)])
    decision = refit(client)["decision"]
    assert decision["challenger"] < decision["baseline"] / 2 and decision["outcome"] == "degraded"


def test_a_restored_revision_stays_until_it_is_saved_again(make_client):
    client, stream = make_client(upkeep_seconds=0.02), Stream()
    first = begin(client, stream.rows(55), refit="auto")
    send(client, stream.rows(300))
    settled(client)
    assert client.ask("/models/m/restore", version=first["version"])["refit"] == "never"
    send(client, stream.rows(300))
    assert not performance(client)["refit_due"] and kinds(client) == ["restore", "refit", "save"]
    assert save(client, "m", model="m", refit="auto")["refit"] == "auto"


@pytest.mark.parametrize("write", ["save", "restore", "purge"])
def test_a_refit_gives_way_to_a_write_that_came_meanwhile(client, monkeypatch, write):
    stream, challenge = Stream(), refitting.challenge
    begin(client, stream.rows(55))
    send(client, stream.rows(300))

    def interrupted(*arguments):
        monkeypatch.undo()
        found = challenge(*arguments)
        {
            "save": lambda: save(client, "m", dataset="d", coverage=0.8),
            "restore": lambda: call(
                client, "POST", "/datasets/d/restore?force=true", json={"version": 1}
            ),
            "purge": lambda: call(client, "DELETE", "/datasets/d/rows?id=100&purge=true"),
        }[write]()
        return found

    monkeypatch.setattr(refitting, "challenge", interrupted)
    reply = refit(client)
    assert reply["fit"]["n_rows"] == {"save": 355, "restore": 55, "purge": 354}[write]
    assert len(history(client)["decisions"]) == 1


def test_many_corrected_targets_make_it_learn_again(make_client):
    client, stream = make_client(upkeep_seconds=0.02), Stream()
    begin(client, rows := stream.rows(300))
    send(client, [row | {"y": 100 * row["y"]} for row in rows])
    assert settled(client)["n"] == 0 and kinds(client) == ["refit", "save"]
    new = [row | {"y": 100 * row["y"]} for row in stream.rows(100)]
    assert rmse(predict(client, new), new) < 80


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": 5}, "not learned"),
        ({"dataset_version": 1}, "pinned"),
        ({"threshold": 0.4, "positive_label": "yes"}, "store a `goal`"),
        ({"metric": "learned", "abstain": {"max_distance": 1}}, "max_distance"),
    ],
)
def test_a_model_that_must_keep_its_fit_never_refits(client, fields, words):
    assert begin(client, Stream("classes").rows(60), **fields)["refit"] == "never"
    assert words in refit(client, status=422)["detail"]
    assert words in save(client, "m", 422, dataset="d", refit="auto", **fields)["detail"]


def test_a_goal_gives_each_fit_its_own_threshold(client):
    stream, goal = Stream("classes"), {"type": "min_recall", "value": 0.9}
    saved = begin(client, stream.rows(100), goal=goal, positive_label="yes")

    def derived():
        return client.ask("/thresholds", dataset="d", goal=goal, positive_label="yes")["threshold"]

    assert (saved["refit"], saved["goal"], saved["threshold"]) == ("auto", goal, derived())
    send(client, stream.rows(600))
    assert save(client, "copy", model="m")["threshold"] == saved["threshold"]
    reply = refit(client)
    assert reply["threshold"] == derived() != saved["threshold"]
    served = predict(client, stream.rows(200))
    expected = ["yes" if p >= reply["threshold"] else "no" for _, p in served["probabilities"]]
    assert served["predictions"] == expected
    assert set(predict(client, stream.rows(20), threshold=2)["predictions"]) == {"no"}
    bare = save(client, "bare", model="m", threshold=0.5)
    assert (bare["refit"], "goal" in bare) == ("never", False)
    assert "send one" in save(client, "m", 422, dataset="d", goal="f1", threshold=0.5)["detail"]


def test_two_replicas_of_which_one_dies_in_a_refit_give_one_record_and_one_revision(
    start_server, store_url
):
    stream, settings = Stream(), {"store": store_url, "upkeep_seconds": 0.05}
    servers = [start_server(**settings) for _ in range(2)]
    begin(servers[0].http, stream.rows(55))
    reply = predict(servers[0].http, rows := stream.rows(3000))
    send(servers[1].http, rows)
    engine = sa.create_engine(store_url.replace("postgresql:", "postgresql+psycopg:"))

    def owner():
        with engine.connect() as connection:
            done = connection.scalar(sa.text("SELECT expected FROM nearkin_records"))
            query = sa.text("SELECT owner FROM nearkin_leases WHERE id = 'refit/m'")
            return done and connection.scalar(query)

    pid = int(until(owner).split()[-2])
    dying, survivor = sorted(servers, key=lambda own: own.process.pid != pid)
    dying.kill()
    engine.dispose()
    assert history(survivor.http)["decisions"] == []
    found = settled(survivor.http)
    assert (found["n"], found["metrics"]["rmse"]) == (3000, pytest.approx(rmse(reply, rows)))
    again = start_server(**settings).http
    assert kinds(again) == ["refit", "save"] and len(history(again)["decisions"]) == 1
    assert performance(again)["metrics"] == found["metrics"]


def test_one_write_after_a_change_is_enough_to_mend_it_and_the_intervals_follow(client):
    stream = Stream()
    begin(client, stream.rows(400), coverage=0.9)
    send(client, stream.rows(400))
    stream.slope = -2
    send(client, stream.rows(200))
    decision = refit(client)["decision"]
    assert decision["outcome"] == "replaced" and decision["n"] == pytest.approx(100, abs=10)
    rows = stream.rows(500)
    assert rmse(predict(client, rows), rows) < 0.8
    send(client, stream.rows(150))
    reply = predict(client, rows)
    assert n_covered(reply, rows) > 0.87 * 500
    assert max(high - low for low, high in reply["intervals"]) < 6


def test_a_new_level_in_the_last_days_is_kept_together_with_the_old_rows(make_client, sqlite_url):
    def dated(n, rise):
        """Each shop has its own level, which only the old rows can tell."""
        return [
            row
            | {"day": str(date(2024, 1, 1) + timedelta(row["key"] // 5)), "shop": f"s{shop}"}
            | {"y": row["y"] + 2 * math.sin(shop) + rise}
            for row in stream.rows(n)
            for shop in [stream.random.integers(60)]
        ]

    client, stream = make_client(store=sqlite_url), Stream()
    begin(client, dated(1500, 0))
    send(client, dated(160, 4))
    reply, rows = refit(client), dated(500, 4)
    assert reply["decision"]["reason"].endswith("all 1,660 rows, at the level of the latest.")
    body = {"model": "m", "rows": only(rows, *FEATURES, "day", "shop")}
    served = call(client, "POST", "/predict", json=body)
    assert rmse(served, rows) < 1
    assert call(make_client(store=sqlite_url), "POST", "/predict", json=body) == served


def test_a_degraded_model_waits_longer_only_after_a_refit_that_did_not_help(make_client):
    client, stream = make_client(upkeep_seconds=0.02), Stream()
    begin(client, stream.rows(5000))
    for kind in "new", "newer":
        send(
            client, [row | {"kind": kind, "y": row["y"] + 9 * row["b"]} for row in stream.rows(180)]
        )
        settled(client)
    decisions = [(own["trigger"], own["outcome"]) for own in history(client)["decisions"]]
    assert decisions == [("degraded", "replaced")] * 2
