"""`purge=true` leaves no trace of a row in any version, cache or page of the store."""

from pathlib import Path

import pytest

from tests.store.test_history import kept, rows_at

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
    assert "versions_erased" not in purge(client, **which)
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
    assert "versions_erased" in purge(client, row=2, force=True)
    assert history(client) == [["a", "b"]] * 2
    assert client.get("/models/m").json()["warnings"][0]["code"] == "broken_model"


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


def test_a_learned_fit_is_kept_only_until_the_model_is_saved_again(client):
    upload(client, people(*"abcs"))
    for _ in "12":
        saved = client.put("/models/m", json={"dataset": "d", "metric": "learned"}).json()
    assert "fit_not_erased" in purge(client, id="s")
    assert kept(client, "models/m") == [saved["version"]]
    client.ask("/models/m/restore", version=saved["version"])
    saved = client.put("/models/m", json={"dataset": "d", "metric": "learned"}).json()
    assert kept(client, "models/m") == [saved["version"]]
