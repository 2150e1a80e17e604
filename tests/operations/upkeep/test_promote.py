"""A candidate goes live as it is, unless it is clearly worse."""

import pytest

from tests.operations.upkeep.streams import (
    Stream,
    begin,
    call,
    history,
    performance,
    predict,
    save,
    send,
)

POOR = {"dataset": "d", "features": ["b"], "k": 5}


def promote(client, candidate, status=None, query="", **fields):
    body = {"model": candidate} | fields
    return call(client, "POST", f"/models/m/promote{query}", status, json=body)


def answers(client, rows, name):
    return {key: own for key, own in predict(client, rows, name).items() if key != "spec"}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "classes"])
@pytest.mark.parametrize("n_outcomes", [0, 200])
def test_a_better_candidate_goes_live_exactly_and_a_worse_one_needs_force(client, task, n_outcomes):
    stream = Stream(task)
    begin(client, stream.rows(200), features=["b"], k=5)
    save(client, "good", dataset="d", coverage=0.9)
    save(client, "poor", **POOR)
    if n_outcomes:
        send(client, stream.rows(n_outcomes))
    served, rows = performance(client)["metrics"], stream.rows(50)
    reply = promote(client, "good")
    assert (reply["decision"]["n"], reply["refit"], reply["coverage"]) == (200, "auto", 0.9)
    assert ("outcomes" in reply["decision"]["reason"]) == bool(n_outcomes)
    assert answers(client, rows, "m") == answers(client, rows, "good")
    assert performance(client)["metrics"] == served
    refused = promote(client, "poor", 409)
    decision = refused["decision"]
    assert decision["challenger"] > 2 * decision["current"] and "force=true" in refused["detail"]
    assert call(client, "GET", "/models/m")["version"] == reply["version"]
    promote(client, "poor", query="?force=true")
    assert answers(client, rows, "m") == answers(client, rows, "poor")
    found = history(client)
    assert [own["kind"] for own in found["versions"]] == ["promote", "promote", "save"]
    assert [own["outcome"] for own in found["decisions"]] == ["replaced", "kept", "replaced"]


def test_a_candidate_of_other_rows_needs_a_test_set_and_of_another_target_force(client):
    stream = Stream()
    begin(client, stream.rows(100), k=5)
    for name, rows in ("bad", stream.scrambled(100)), ("test", stream.rows(80)):
        client.ask("/datasets", name=name, rows=rows, target="y", id="key")
    save(client, "other", dataset="bad", k=5)
    assert "Send a `validation`" in promote(client, "other", 409)["detail"]
    refused = promote(client, "other", 409, validation={"type": "dataset", "name": "test"})
    claimed = client.ask("/evaluate", model="other", validation={"type": "dataset", "name": "test"})
    assert refused["decision"]["challenger"] == pytest.approx(claimed["metrics"]["rmse"])
    save(client, "kinds", dataset="d", target="kind", k=5)
    assert "different targets" in promote(client, "kinds", 409)["detail"]
    send(client, stream.rows(40))
    assert promote(client, "kinds", query="?force=true")["task"] == "classification"
    assert performance(client)["n"] == 0
    send(client, stream.rows(7))
    assert performance(client)["n"] == 7
    promote(client, "m", 422)
    promote(client, "absent", 404)
    forced = promote(client, "other", query="?force=true")["decision"]
    assert forced["reason"] == "The candidate could not be compared with it, and was forced."
