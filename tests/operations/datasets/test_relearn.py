"""A purge replaces every fit that saw its rows, in the same commit."""

import pytest

from nearkin.errors import StoreFullError
from nearkin.operations.deleting.relearn import Relearning
from nearkin.store.tables import revisions
from tests.api.test_jobs_and_load import ASYNC, ended
from tests.learnable import codes, create, learnable_rows, save
from tests.store.test_history import kept
from tests.store.test_store import dump

ROWS = learnable_rows(160, 0)
QUERIES = [{n: cell for n, cell in row.items() if n != "y"} for row in learnable_rows(20, 1)]
PURGE = "/datasets/d/rows?purge=true&" + "&".join(f"row={row}" for row in range(10))


def answers(client, model):
    reply = client.ask("/predict", model=model, rows=QUERIES, include=["neighbors"])
    return [[round(own["distance"], 9) for own in found] for found in reply["neighbors"]]


def never_saw_them(client):
    create(client, "clean", ROWS[10:])
    save(client, "clean", dataset="clean")
    return answers(client, "clean")


def test_a_model_answers_as_if_it_had_never_seen_the_purged_rows(make_client, store_url):
    client, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    version = create(client, "d", ROWS)["version"]
    save(client, "follows", dataset="d")
    save(client, "pinned", dataset="d", dataset_version=version)
    fits = {revision["fit"] for revision in dump(store_url)[revisions]}
    assert answers(replica, "pinned") == answers(replica, "follows")
    job = ended(client, client.delete(PURGE, headers=ASYNC).headers["location"])
    assert "learned_again" in codes(job["result"])
    left = [revision["fit"] for revision in dump(store_url)[revisions]]
    assert len(left) == 2 and all(left) and fits.isdisjoint(left)
    expected = never_saw_them(replica)
    for name in ("follows", "pinned"):
        assert answers(client, name) == answers(replica, name) == expected


def test_only_the_revisions_that_saw_the_rows_go_and_only_by_force(client):
    create(client, "d", ROWS[:100])
    before = save(client, "m", dataset="d")["version"]
    untouched = save(client, "early", dataset="d")["version"]
    client.ask("/datasets/d/rows", rows=ROWS[100:])
    saw, newest = (save(client, "m", dataset="d")["version"] for _ in "12")
    refusal = client.delete("/datasets/d/rows?row=150&purge=true")
    assert (refusal.status_code, f"revisions {saw} of 'm'" in refusal.text) == (409, True)
    assert kept(client, "models/m") == [newest, saw, before]
    client.delete("/datasets/d/rows?row=150&purge=true&force=true").raise_for_status()
    assert kept(client, "models/m")[1:] == [before] and kept(client, "models/m")[0] > newest
    assert kept(client, "models/early") == [untouched]


def test_a_purge_that_stops_while_it_learns_changes_nothing(make_client, sqlite_url, monkeypatch):
    client = make_client(store=sqlite_url)
    create(client, "d", ROWS)
    save(client, "m", dataset="d")
    before = dump(sqlite_url)

    def stop(*_):
        assert dump(sqlite_url) == before  # What a kill would leave.
        raise StoreFullError("Stopped.")

    monkeypatch.setattr(Relearning, "learn", stop)
    assert client.delete(PURGE).status_code == 507
    assert dump(sqlite_url) == before


@pytest.mark.parametrize("is_edit", [False, True])
def test_other_writes_go_on_while_a_purge_learns(client, monkeypatch, is_edit):
    create(client, "d", ROWS + ROWS[:1] * is_edit)
    save(client, "m", dataset="d")
    learn = Relearning.learn

    def write_and_learn(*arguments):
        other, plain = "/datasets/d/rows?row=160", {"dataset": "d", "k": 5}
        (client.delete(other) if is_edit else client.put("/models/n", json=plain)).json()
        learn(*arguments)

    monkeypatch.setattr(Relearning, "learn", write_and_learn)
    assert client.delete(PURGE).json()["n_rows"] == 150
    assert answers(client, "m") == never_saw_them(client)


def test_deleting_a_dataset_erases_the_fits_of_its_models(make_client, sqlite_url):
    client = make_client(store=sqlite_url)
    create(client, "d", ROWS)
    for _ in "12":
        save(client, "m", dataset="d")
    assert client.delete("/datasets/d").status_code == 409
    assert client.delete("/datasets/d?force=true").status_code == 204
    assert [revision["fit"] for revision in dump(sqlite_url)[revisions]] == [None]
    assert codes(client.get("/models/m").json()) == {"broken_model"}
