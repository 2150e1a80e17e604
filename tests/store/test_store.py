"""What was stored comes back whole, in this release and from every earlier format."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nearkin import create_app
from nearkin.errors import StoreUnavailableError
from nearkin.store import chunks
from nearkin.store.tables import FORMAT


def everything(client):
    found = {}
    for entry in client.get("/datasets").json()["datasets"]:
        name = entry["name"]
        reply = client.ask(
            "/evaluate",
            dataset=name,
            k=2,
            scaling="standard",
            weighting="distance",
            include=["rows"],
        )
        found[name] = [
            client.get(f"/datasets/{name}{tail}").json() for tail in ("", "/rows?limit=9999")
        ]
        found[name].append(reply)
    return found


def a_row(random, key):
    missing = random.random() < 0.1
    return {
        "key": key,
        "x": None if missing else random.normal(),
        "v": random.normal(size=2).tolist(),
        "c": None if missing else str(random.choice(["p", "q"])),
        "y": random.normal(),
    }


def test_any_history_of_writes_gives_the_same_bits_on_a_replica_and_after_a_restart(
    make_client, store_url, monkeypatch
):
    monkeypatch.setattr(chunks, "_MAX_CHUNK_ROWS", 7)
    random, writer = np.random.default_rng(0), make_client(store=store_url)
    replica = make_client(store=store_url, refresh_seconds=600)
    writer.ask(
        "/datasets", name="d", target="y", id="key", rows=[a_row(random, i) for i in range(40)]
    )
    for turn in range(40):
        client = replica if turn % 5 == 4 else writer
        if turn % 3:
            keys = random.choice(120, random.integers(1, 5), replace=False).tolist()
            client.ask("/datasets/d/rows", rows=[a_row(random, key) for key in keys])
        else:
            page = writer.get(f"/datasets/d/rows?limit=4&offset={random.integers(9)}").json()[
                "rows"
            ]
            client.delete("/datasets/d/rows", params={"row": [row["row"] for row in page[::2]]})
    writer.app.state.runner.catalog.refresh()
    assert everything(writer) == everything(replica) == everything(make_client(store=store_url))


def test_versions_do_not_repeat_after_a_delete_and_a_restart(make_client, store_url):
    before = make_client(store=store_url)
    version = before.ask("/datasets", name="d", X=[["a"]], y=[1])["version"]
    before.delete("/datasets/d")
    after = make_client(store=store_url)
    assert after.get("/datasets").json()["datasets"] == []
    assert after.ask("/datasets", name="d", X=[["a"]], y=[1])["version"] > version


def test_a_replica_answers_from_the_version_that_is_asked_for(make_client, store_url):
    writer, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    writer.ask("/datasets", name="d", X=[[0]], y=["a"])
    question = {"dataset": "d", "k": 1, "rows": [[9]]}
    assert replica.ask("/predict", **question)["predictions"] == ["a"]
    version = writer.ask("/datasets/d/rows", X=[[9]], y=["b"])["version"]
    assert replica.ask("/predict", min_version=version, **question)["predictions"] == ["b"]
    writer.ask("/datasets/d/rows", X=[[5]], y=["b"])
    assert replica.delete("/datasets/d", headers={"if-match": str(version)}).status_code == 412


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "store.db"
    create_app(store=f"sqlite:///{path}").state.runner.close()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("update nearkin_meta set format = format + 1")
    content = path.read_bytes()
    with pytest.raises(StoreUnavailableError, match=f"format {FORMAT + 1}.*upgrade nearkin"):
        create_app(store=f"sqlite:///{path}")
    assert path.read_bytes() == content


def test_a_file_that_is_no_store_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes\n" * 50)
    with pytest.raises(StoreUnavailableError, match="not a database"):
        create_app(store=f"sqlite:///{path}")
    assert path.read_text() == "my notes\n" * 50


def test_a_store_in_format_1_opens_whole(make_client, tmp_path):
    """The file was written by the release that introduced the format. Never write it again."""
    path = shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path)
    client = make_client(store=f"sqlite:///{path}")
    rows = client.get("/datasets/mixed/rows").json()["rows"]
    assert [(row["row"], *row["values"].values()) for row in rows] == [
        (0, "k0", 7.5, [1, 2], "red", "one two", "2024-01-31", "b"),
        (2, "k2", None, [5, 6], None, "drei grün", None, "a"),
        (3, "k3", 4, None, "blue", None, "2024-03-01", "b"),
    ]
    description = client.get("/datasets/mixed").json()
    types = [column["type"] for column in description["columns"]]
    assert types == ["id", "number", "vector", "category", "text", "ignore", "target"]
    assert (description["version"], description["warnings"][0]["code"]) == (4, "ignore_inferred")
    assert client.ask("/predict", dataset="numbers", k=2, rows=[[0.4]])["predictions"] == [2.0]
    assert client.ask("/predict", model="cautious", rows=[rows[1]["values"]])["predictions"] == [
        "b"
    ]
    appended = client.ask("/datasets/mixed/rows", rows=[rows[0]["values"] | {"key": "k4"}])
    assert (appended["version"], appended["n_rows"]) == (6, 4)
