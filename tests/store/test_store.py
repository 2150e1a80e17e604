"""What was stored comes back whole, in this release and from every earlier format."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

from nearkin import create_app
from nearkin.core.model.spec import FIELDS
from nearkin.errors import StoreUnavailableError
from nearkin.store import chunks, migrations
from nearkin.store.database import Database
from nearkin.store.engines import Lock
from nearkin.store.tables import FORMAT, meta, metadata
from tests.cluster.server_pair import assert_alike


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
    monkeypatch.setattr(chunks, "MAX_CHUNK_ROWS", 7)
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


def dump(url):
    with closing(Database(url)) as database, database.transaction() as connection:
        return {t: connection.execute(t.select()).mappings().all() for t in metadata.sorted_tables}


@contextmanager
def changing(url):
    with closing(Database.open(url)) as database, database.transaction(Lock.CATALOG) as connection:
        yield connection


def test_a_newer_format_is_refused_and_left_alone(store_url):
    with changing(store_url) as connection:
        connection.execute(meta.update().values(format=FORMAT + 1))
    content = dump(store_url)
    with pytest.raises(StoreUnavailableError, match=f"format {FORMAT + 1}.*upgrade nearkin"):
        create_app(store=store_url)
    assert dump(store_url) == content


def test_a_damaged_chunk_is_named(make_client, store_url, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CHUNK_ROWS", 2)
    writer, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    writer.ask("/datasets", name="d", X=[[0]] * 40, y=[0] * 40)
    with changing(store_url) as connection:
        table = metadata.tables["nearkin_chunks"]
        connection.execute(table.update().where(table.c.chunk == 1).values(content=b"nonsense"))
    for _ in range(2):
        assert "'d' is damaged" in replica.refusal("/predict", 503, dataset="d", rows=[[0]])


def test_postgresql_out_of_disk_gives_507_and_the_old_data(make_client, postgres):
    """The database raises its own error for a full disk, at the second chunk."""
    client = make_client(store=(url := postgres.new_database()))
    client.ask("/datasets", name="d", X=[[0], [1], [2]], y=[0, 1, 0])
    before = everything(client)
    with changing(url) as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER full_disk BEFORE INSERT ON nearkin_chunks "
            "FOR EACH ROW WHEN (NEW.chunk > 0) EXECUTE FUNCTION fail()"
        )
    assert "disk is full" in client.refusal("/datasets/d/rows", 507, X=[[1]] * 9000, y=[0] * 9000)
    assert before == everything(client) == everything(make_client(store=url))


def test_a_file_that_is_no_store_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes\n" * 50)
    with pytest.raises(StoreUnavailableError, match="not a database"):
        create_app(store=f"sqlite:///{path}")
    assert path.read_text() == "my notes\n" * 50


def copy_of(fixture, folder, store_url):
    """Return the URL of a store with the fixture's tables, in the database of `store_url`."""
    url = f"sqlite:///{shutil.copy(Path(__file__).with_name(fixture), folder)}"
    if not store_url.startswith("postgresql"):
        return url
    with closing(Database(url)) as source, source.transaction() as old:
        (stored := sa.MetaData()).reflect(old)
        with closing(Database(store_url)) as target, target.transaction(Lock.CATALOG) as new:
            for table in stored.sorted_tables:
                for column in table.columns:
                    column.type = column.type.as_generic()
                table.create(new)
                for record in old.execute(table.select()).mappings():
                    new.execute(table.insert(), dict(record))
    return store_url


def test_a_store_in_format_1_opens_whole(make_client, tmp_path, store_url):
    """The file was written by the release that introduced the format. Never write it again."""
    url = copy_of("format-1.db", tmp_path, store_url)
    client = make_client(store=url)
    assert [v["kind"] for v in client.get("/datasets/mixed/versions").json()["versions"]] == [
        "migrate"
    ]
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
    client.delete("/datasets/mixed/rows?id=k2&force=true").raise_for_status()
    assert client.get("/datasets/mixed/rows?version=4").json()["rows"] == rows
    saved = client.put("/models/new", json={"dataset": "numbers", "metric": "learned"}).json()
    assert make_client(store=url).get("/models/new").json() == saved
    assert [(own["format"], own["clock"]) for own in dump(url)[meta]] == [(FORMAT, 8)]


def test_a_failed_migration_leaves_the_store_as_it_was(tmp_path, store_url, monkeypatch):
    url, step = copy_of("format-1.db", tmp_path, store_url), migrations.STEPS[2]

    def fail_after(connection):
        step(connection)
        raise RuntimeError("power cut")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="power cut"):
        patch.setitem(migrations.STEPS, 2, fail_after)
        Database.open(url)
    with ThreadPoolExecutor(3) as pool:  # Replicas that start together migrate once.
        for database in list(pool.map(Database.open, [url] * 3)):
            database.close()
    assert dump(url)[meta] == [{"format": FORMAT, "clock": 5, "stamps": None}]


def test_a_store_in_format_2_gives_the_answers_that_it_gave(make_client, tmp_path, store_url):
    """The release that introduced the format wrote both files. Never write them again."""
    client = make_client(store=copy_of("format-2.db", tmp_path, store_url), history_seconds=1e12)
    recorded = json.loads(Path(__file__).with_name("format-2.json").read_text())
    for name, (request, expected) in recorded.items():
        reply = client.ask("/predict", model=name, adaptive=False, **request)
        assert_alike({field: reply[field] for field in expected}, expected)
    listed = client.get("/datasets/edited/versions").json()["versions"]
    pages = [client.get(f"/datasets/edited/rows?version={v['version']}").json() for v in listed]
    assert [[row["values"]["x"] for row in page["rows"]] for page in pages] == [
        *([1, 7, 3], [9], [7, 3], [1, 7, 3], [1, 2]),
    ]
    assert client.ask("/predict", model="pinned", rows=[[7]])["predictions"] == ["b"]


@pytest.mark.parametrize("format", [1, 2])
def test_migrated_models_keep_their_fields_predictions_and_intervals(
    make_client, tmp_path, store_url, format
):
    """The release that introduced each format wrote both files. Never write them again."""
    client = make_client(store=copy_of(f"format-{format}-models.db", tmp_path, store_url))
    recorded = json.loads(Path(__file__).with_name(f"format-{format}-models.json").read_text())
    for name, (request, expected) in recorded.items():
        client.put("/models/copy", json={"model": name}).raise_for_status()
        for model in name, "copy":
            reply = client.ask("/predict", model=model, **request)
            reply["spec"] = {field: reply["spec"][field] for field in expected["spec"]}
            assert_alike({field: reply[field] for field in expected}, expected)
    stored = client.app.state.runner.catalog.state.models.values()
    assert all({*own.fields, *own.defaults} >= set(FIELDS) for own in stored)
