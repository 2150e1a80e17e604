"""`nearkin store copy` moves a whole store, or nothing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from nearkin.cli import app
from nearkin.store import copy
from nearkin.store.tables import chunks, jobs, meta
from tests.servers import until
from tests.store.test_history import MODEL, content, kept, write_something
from tests.store.test_store import copy_of, dump, everything


def run(source, target):
    result = CliRunner().invoke(app, ["store", "copy", source, target])
    return result.exit_code, result.output


@pytest.mark.slow
def test_everything_survives_the_way_to_postgresql_and_back(
    make_client, sqlite_url, postgres, tmp_path
):
    client, random = make_client(store=sqlite_url), np.random.default_rng(3)
    versions = [write_something(client, random, turn)[0] for turn in range(8)]
    for version in versions[:2]:
        client.put("/models/m", json=MODEL | {"dataset_version": version}).raise_for_status()
    job = client.post("/evaluate", json={"model": "m"}, headers={"prefer": "respond-async"})
    until(lambda: client.get(job.headers["location"]).json()["state"] == "done")

    def answers(own):
        paths = "/datasets/d/versions", "/models/m/versions", job.headers["location"]
        return [own.get(path).json() for path in paths], [content(own, v) for v in versions[::3]]

    middle, back = postgres.new_database(), f"sqlite:///{tmp_path}/back.db"
    for source, target in ((sqlite_url, middle), (middle, back)):
        status, output = run(source, target)
        assert (status, "verified" in output) == (0, True), output
        assert answers(make_client(store=target)) == answers(client)
    assert make_client(store=middle).ask("/datasets/d/restore", version=1)["version"] == 11


def test_a_copy_during_writes_is_one_state_of_the_store(make_client, store_url, tmp_path):
    client, rows = make_client(store=store_url), {"X": [[0] * 50] * 300, "y": [0] * 300}
    client.ask("/datasets", name="d", **rows)
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(client.ask, "/datasets/d/rows", **rows) for _ in range(12)]
        writes[1].result()
        status, _ = run(store_url, target := f"sqlite:///{tmp_path}/backup.db")
    backup = make_client(store=target)
    found = backup.get("/datasets/d").json()
    assert (found["n_rows"], kept(backup)[0]) == (300 * found["version"], found["version"])
    assert (status, writes[-1].result()["n_rows"]) == (0, 13 * 300)


def test_a_store_in_format_1_is_copied_as_it_is(make_client, store_url, tmp_path, postgres):
    source, target = copy_of("format-1.db", tmp_path, store_url), postgres.new_database()
    assert "format 1" in run(source, target)[1]
    assert "format 1" in run(source, f"sqlite:///{tmp_path}/again.db")[1]
    assert everything(make_client(store=target)) == everything(make_client(store=source))


def test_a_copy_that_differs_is_discarded(make_client, sqlite_url, tmp_path, monkeypatch):
    make_client(store=sqlite_url).ask("/datasets", name="d", X=[[0]], y=[0])
    create_tables = copy.create_tables

    def create_faulty(connection):
        create_tables(connection)
        connection.exec_driver_sql(
            f"CREATE TRIGGER damage AFTER INSERT ON {chunks.name} "
            f"BEGIN UPDATE {chunks.name} SET content = zeroblob(length(content)); END"
        )

    monkeypatch.setattr(copy, "create_tables", create_faulty)
    status, output = run(sqlite_url, f"sqlite:///{tmp_path}/copy.db")
    assert (status, "differs from the original" in output) == (1, True)
    assert (tmp_path / "copy.db").stat().st_size == 0


def test_only_an_unused_store_is_written_to(make_client, store_url, tmp_path):
    source = f"sqlite:///{tmp_path}/source.db"
    make_client(store=source).ask("/datasets", name="d", X=[[0]], y=[0])
    make_client(store=store_url)
    assert run(source, store_url)[0] == 0
    before = dump(store_url)
    assert (before[meta][0]["clock"], before[jobs]) == (1, [])
    for origin in (source, store_url):
        assert "in use already" in run(origin, store_url)[1]
    assert dump(store_url) == before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("sqlite:///absent.db", "There is no store"),
        ("sqlite:///notes.txt", "not a database"),
        ("sqlite:///empty.db", "no nearkin store"),
        ("nearkin.db", "a URL such as"),
        ("memory", "give two URLs"),
    ],
)
def test_a_source_that_is_no_store_is_named(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("my notes\n" * 50)
    (tmp_path / "empty.db").touch()
    status, output = run(source, "sqlite:///copy.db")
    assert (status, message in output) == (1, True), output
    assert {file.name for file in tmp_path.iterdir()} == {"notes.txt", "empty.db"}
