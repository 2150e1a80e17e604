"""A request reads the catalog once, and holds on only to what it names."""

import weakref

import pytest

from nearkin.operations.evaluation import compare
from tests.servers import until

ROWS = {"X": [[i] for i in range(12)], "y": list("aababbabbbab")}
COMPARISON = {"a": {"dataset": "d", "k": 1}, "b": {"dataset": "d", "k": 3}}


@pytest.fixture
def between_sides(monkeypatch):
    """Have the next /compare call a function after it resolves `a` and before it resolves `b`."""
    bind = compare.bind

    def schedule(action):
        def resolve_then_act(*arguments):
            monkeypatch.setattr(compare, "bind", bind)
            model = bind(*arguments)
            action()
            return model

        monkeypatch.setattr(compare, "bind", resolve_then_act)

    return schedule


@pytest.fixture(params=["request", "job"])
def run_comparison(request, client):
    def as_job():
        started = client.post("/compare", json=COMPARISON, headers={"prefer": "respond-async"})
        location = started.headers["location"]
        until(lambda: client.get(location).json()["state"] not in ("queued", "running"))
        job = client.get(location).json()
        return job.get("result") or job["error"]

    return as_job if request.param == "job" else lambda: client.ask("/compare", **COMPARISON)


def versions_in(reply):
    return [reply["spec"][side]["dataset_version"] for side in "ab"]


def test_an_append_between_the_sides_of_a_comparison_is_seen_by_neither(
    client, between_sides, run_comparison
):
    version = client.ask("/datasets", name="d", **ROWS)["version"]
    undisturbed = run_comparison()
    between_sides(lambda: client.ask("/datasets/d/rows", X=[[3.5]], y=["b"]))
    reply = run_comparison()
    assert (versions_in(reply), reply) == ([version, version], undisturbed)
    later = run_comparison()
    assert (versions_in(later), later["n"]) == ([version + 1, version + 1], 13)


def test_a_running_request_keeps_its_own_deleted_dataset_and_no_other(
    client, between_sides, run_comparison, request
):
    tables, alive = {}, {}
    for name in "d", "other":
        client.ask("/datasets", name=name, **ROWS)
        tables[name] = weakref.ref(client.app.state.runner.catalog.state.datasets[name].table)

    def delete_both():
        for name in tables:
            client.delete(f"/datasets/{name}").raise_for_status()
        alive.update({name: table() is not None for name, table in tables.items()})

    between_sides(delete_both)
    reply, is_job = run_comparison(), request.node.callspec.id == "job"
    assert reply["code"] == "erased" if is_job else reply["n"] == 12  # The store keeps no result.
    assert alive == {"d": True, "other": False}
