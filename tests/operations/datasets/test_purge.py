"""`purge=true` leaves no trace of a row in any version, cache or page of the store."""

from pathlib import Path

import pytest

from nearkin.store.jobs import JobStore
from nearkin.store.tables import receipts
from tests.api.test_jobs_and_load import ended, start
from tests.store.test_history import kept, rows_at
from tests.store.test_store import dump

SECRET = "hunter-two"


def people(*keys, note="plain"):
    return [{"key": key, "x": i, "note": note, "y": "ab"[i % 2]} for i, key in enumerate(keys)]


def upload(client, rows, roles="&id=key"):
    reply = client.put(f"/datasets/d?target=y&ignore=note{roles}", json=rows)
    return reply.raise_for_status().json()["version"]


def purge(client, status=200, **params):
    reply = client.delete("/datasets/d/rows", params=params | {"purge": True})
    assert reply.status_code == status, reply.text
    return [warning["code"] for warning in reply.json().get("warnings", ())]


def history(client, column="key"):
    return [[row["values"][column] for row in rows_at(client, v)] for v in kept(client)]


@pytest.mark.parametrize("which", [{"id": "s"}, {"row": 3}, {"where": '{"x": 77}'}])
def test_every_state_of_a_row_is_erased_through_uploads_and_retypes(make_client, store_url, which):
    client, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    upload(client, people("s", note=f"{SECRET} 1") + people("a", "b"))
    upload(client, people("a", "b", "c") + people("s", note=f"{SECRET} 2"))
    client.ask("/datasets/d/rows", rows=people("s", note=f"{SECRET} 3"))
    client.patch("/datasets/d", json={"category": ["x"]}).raise_for_status()
    client.patch("/datasets/d/rows", json=[{"key": "s", "x": 77}]).raise_for_status()
    assert sum(SECRET in str(notes) for notes in history(replica, "note")) == 5
    file = Path(store_url.removeprefix("sqlite:///"))
    assert not file.exists() or SECRET.encode() in file.read_bytes()
    purge(client, **which)
    assert history(client) == history(replica) == [["a", "b", "c"]] * 5 + [["a", "b"]]
    assert not file.exists() or SECRET.encode() not in file.read_bytes()
    entries = client.get("/datasets/d/versions").json()["versions"]
    assert (entries[0]["kind"], [entry["n_rows"] for entry in entries]) == ("purge", [3] * 5 + [2])


@pytest.mark.parametrize("which", [{"id": "s"}, {"row": 2}, {"where": '{"x": 2}'}])
def test_a_row_that_was_deleted_earlier_can_still_be_purged(client, which):
    upload(client, people("a", "b", "s"))
    client.delete("/datasets/d/rows?id=s").raise_for_status()
    assert history(client) == [["a", "b"], ["a", "b", "s"]]
    purge(client, **which)
    assert history(client) == [["a", "b"]] * 3


def test_a_row_that_matched_only_in_the_past_loses_only_those_states(client):
    upload(client, people("a", "b") + people("s", note=SECRET))
    client.patch("/datasets/d/rows", json=[{"key": "s", "note": "new"}]).raise_for_status()
    purge(client, where=f'{{"note": "{SECRET}"}}')
    assert history(client) == [["a", "b", "s"], ["a", "b", "s"], ["a", "b"]]


def test_a_purge_that_finds_nothing_changes_nothing(client):
    version = upload(client, people("a", "b"))
    purge(client, 404, id=["a", "z"])
    purge(client, 404, row=2)
    purge(client, 422)
    purge(client, 422, id=["a", "b"])
    assert "no_rows_matched" in purge(client, where='{"x": 9}')
    assert (kept(client), history(client)) == ([version], [["a", "b"]])


def test_uploads_in_which_a_row_cannot_be_traced_are_erased_whole(client):
    first = upload(client, people("s", "a", "b"), "")
    client.put("/models/m", json={"dataset": "d", "k": 1, "dataset_version": first})
    upload(client, people("a", "b", "s"), "")
    purge(client, 409, row=2)
    purge(client, 404, row=3, force=True)
    assert len(history(client)) == 2
    purge(client, row=2, force=True)
    assert history(client) == [["a", "b"]] * 2
    assert client.get("/models/m").json()["warnings"][0]["code"] == "broken_model"


@pytest.mark.parametrize("force", [False, True])
def test_a_purge_that_matches_nothing_spares_uploads_without_an_id(client, force):
    versions = [upload(client, people("a", "b"), "") for _ in "12"]
    for where in ('{"x": 9}', '{"key": "s"}'):
        assert "no_rows_matched" in purge(client, where=where, force=force)
    versions.append(upload(client, people("a", "b")))
    purge(client, 404, id="s", force=force)
    assert kept(client) == versions[::-1]


@pytest.mark.parametrize("which", [{"id": "s"}, {"where": '{"key": "s"}'}, {"id": "a"}])
def test_a_purge_lists_the_uploads_that_it_would_erase_whole(client, which):
    first, second = upload(client, people(*"abs"), ""), upload(client, people(*"abc"))
    reply = client.delete("/datasets/d/rows", params=which | {"purge": True})
    assert (reply.status_code, f"versions {first} whole" in reply.text) == (409, True)
    assert history(client) == [[*"abc"], [*"abs"]]
    purge(client, **which, force=True)
    assert kept(client)[1:] == [second]


def test_a_purge_spares_an_old_revision_until_it_is_forced(client):
    pinned = upload(client, people(*"abs"))
    old = client.put("/models/m", json={"dataset": "d", "k": 3, "dataset_version": pinned}).json()
    new = client.put("/models/m", json={"dataset": "d", "k": 1}).json()
    reply = client.delete("/datasets/d/rows?id=s&purge=true")
    assert (reply.status_code, f"revisions {old['version']} of 'm'" in reply.text) == (409, True)
    purge(client, id="s", force=True)
    assert kept(client, "models/m") == [new["version"]]


def test_a_dataset_that_an_old_revision_needs_is_deleted_only_by_force(client):
    upload(client, people(*"abc"))
    client.ask("/datasets", name="e", rows=people(*"abc"), target="y")
    old = client.put("/models/m", json={"dataset": "d", "k": 1}).json()["version"]
    client.put("/models/m", json={"dataset": "e", "k": 1}).raise_for_status()
    reply = client.delete("/datasets/d")
    assert (reply.status_code, f"revisions {old} of 'm'" in reply.text) == (409, True)
    assert client.delete("/datasets/d?force=true").status_code == 204


@pytest.mark.parametrize("path", ["/datasets/d/rows?id=s&purge=true", "/datasets/d?force=true"])
def test_erased_rows_leave_the_replies_of_jobs_and_writes(make_client, store_url, path):
    client, replica = (make_client(store=store_url) for _ in "12")
    rows = people("a", "b") + people("s", note=SECRET)
    upload(client, rows)
    client.ask("/datasets", name="D", rows=people("a", "b"), target="y")
    client.put("/models/m", json={"dataset": "d", "k": 2}).raise_for_status()
    ask = {"model": "m", "rows": [[0]], "include": ["neighbors"], "columns": ["note"]}
    quoting, other = start(client, "/predict", **ask), start(client, "/evaluate", dataset="D", k=1)
    assert SECRET in str(ended(client, quoting)) and ended(client, other)["state"] == "done"
    append = {"json": [rows[2] | {"y": SECRET}], "headers": {"Idempotency-Key": "k"}}
    assert SECRET in client.post("/datasets/d/rows", **append).text
    replica.delete(path + "&force=true").raise_for_status()
    assert "result" not in client.get(quoting).json()
    assert client.get(f"{quoting}/result").json()["code"] == "erased"
    assert client.get(f"{other}/result").status_code == 200
    assert client.post("/datasets/d/rows", **append).status_code == 410
    stored = dump(store_url)
    assert [receipt["reply"] for receipt in stored[receipts]] == [None]
    assert SECRET not in str(stored)


def test_a_job_that_ran_during_a_purge_stores_no_result(make_client, sqlite_url, monkeypatch):
    client, replica = (make_client(store=sqlite_url) for _ in "12")
    upload(client, people("a", "b") + people("s", note=SECRET))
    finish = JobStore.finish

    def purge_and_finish(*arguments):
        monkeypatch.undo()
        purge(replica, id="s")
        finish(*arguments)

    monkeypatch.setattr(JobStore, "finish", purge_and_finish)
    job = ended(client, start(client, "/neighbors", dataset="d", rows=[[0]], k=3, columns=["note"]))
    assert (job["state"], job["error"]["code"]) == ("failed", "erased")
    assert SECRET not in str(dump(sqlite_url))


def test_a_pinned_version_loses_the_row_too_and_an_emptied_version_goes(client):
    upload(client, people("s"))
    pinned = upload(client, people("a", "b", "s"))
    client.put("/models/m", json={"dataset": "d", "k": 1, "dataset_version": pinned})
    question = {"model": "m", "rows": [[2]], "include": ["neighbors"]}
    client.ask("/datasets/d/rows", rows=people("c"))
    assert client.ask("/predict", **question)["neighbors"][0][0]["id"] == "s"
    assert "pinned_version_changed" in purge(client, id="s")
    assert client.ask("/predict", **question)["neighbors"][0][0]["id"] == "b"
    assert kept(client)[-1] == pinned


def test_the_warnings_of_an_upload_are_erased_since_they_quote_cells(make_client, sqlite_url):
    client = make_client(store=sqlite_url)
    lines = "".join(f"{i % 30},{'ab'[i % 2]}\n" for i in range(60))
    reply = client.put(
        "/datasets/d?target=y&category=x", content=f"x,y\n{lines}1,{SECRET}\n2,{SECRET.upper()}\n"
    )
    assert SECRET in str(reply.json()["warnings"]).lower()
    purge(client, row=[60, 61])
    assert SECRET not in client.get("/datasets/d?version=1").text.lower()
    assert SECRET.encode() not in Path(sqlite_url.removeprefix("sqlite:///")).read_bytes().lower()
