"""Writes to a dataset in shards, which the server makes without holding it."""

import numpy as np
import pytest

from nearkin.store import chunks
from tests.cluster.server_pair import MIXED, ServerPair, assert_alike, mixed_rows
from tests.servers import until

pytestmark = pytest.mark.slow

MODEL = {"dataset": "d", "k": 3, "scaling": "standard", "features": ["a", "v", "c"]}


@pytest.fixture
def make_sharded(make_client, cluster):
    return lambda store, shard_rows=20, **settings: make_client(
        store=store, cluster=cluster.address, shard_rows=shard_rows, **settings
    )


def table_of(client):
    return client.app.state.runner.catalog.state.datasets["d"].table


def everything(client):
    found = [client.get(f"/datasets/d{tail}").json() for tail in ("", "/rows?limit=9999")]
    return [*found, client.ask("/evaluate", include=["rows"], **MODEL)]


def test_any_history_of_writes_gives_the_rows_of_one_process(
    make_sharded, make_client, store_url, monkeypatch
):
    monkeypatch.setattr(chunks, "MAX_CHUNK_ROWS", 7)
    random, single = np.random.default_rng(0), make_client()
    pairs = [ServerPair(make_sharded(store_url, refresh_seconds=600), single) for _ in "12"]
    pairs[0].ask("/datasets", name="d", rows=mixed_rows(12, 0), **MIXED)
    n_shards = []
    for turn in range(30):
        pair = pairs[turn % 4 == 3]
        held = [row["row"] for row in single.get("/datasets/d/rows?limit=999").json()["rows"]]
        if turn % 3 < 2:
            rows = mixed_rows(random.choice([1, 3, 45]), turn, first_key=random.integers(150))
            pair.ask("/datasets/d/rows", rows=rows[::-1])
        else:
            count = len(held) - 8 if turn == 14 else random.integers(1, 6)
            gone = random.choice(held, count, replace=False).tolist()
            pair.send("DELETE", "/datasets/d/rows", params={"row": gone})
        n_shards.append(pair.n_shards("d"))
        assert max(map(len, table_of(pair.sharded).segments)) <= 20
    assert (n_shards[14], min(max(n_shards[:14]), max(n_shards[15:])) > 3) == (0, True)
    for pair in pairs:
        pair.sharded.app.state.runner.catalog.refresh()
    written, replica, restarted = map(
        everything, (pairs[0].sharded, pairs[1].sharded, make_sharded(store_url))
    )
    assert written == replica == restarted == everything(make_client(store=store_url))
    assert_alike(written, everything(single))


def test_a_new_version_reloads_only_the_shards_that_changed(make_sharded, cluster, sqlite_url):
    others, client = cluster.shards().keys(), make_sharded(sqlite_url)

    def held():
        client.ask("/predict", rows=mixed_rows(1, 5), **MODEL)
        count = len(table_of(client).segments)
        return until(lambda: len(own := cluster.shards().keys() - others) == count and own)

    client.ask("/datasets", name="d", rows=mixed_rows(100, 0), **MIXED)
    first = held()
    client.ask("/datasets/d/rows", rows=mixed_rows(1, 1, first_key=500))
    appended = held()
    assert (len(first), len(appended - first), first < appended) == (5, 1, True)
    client.ask("/datasets/d/rows", rows=mixed_rows(1, 2, first_key=50))
    client.delete("/datasets/d/rows?id=k3").raise_for_status()
    assert len(held() & appended) == 4
    make_sharded(sqlite_url).ask("/predict", rows=mixed_rows(1, 5), **MODEL)
    assert len(cluster.shards().keys() - others) == 6
    client.delete("/datasets/d")
    until(lambda: not cluster.shards().keys() - others)


def test_a_dataset_stored_without_a_cluster_is_cut_into_shards(
    make_sharded, make_client, sqlite_url
):
    plain = make_client(store=sqlite_url)
    plain.ask("/datasets", name="d", rows=mixed_rows(100, 0), **MIXED)
    plain.delete("/datasets/d/rows", params={"row": list(range(10, 40))}).raise_for_status()
    sharded = make_sharded(sqlite_url)
    assert [len(shard) for shard in table_of(sharded).shards] == [18, 18, 17, 17]
    assert_alike(everything(sharded), everything(plain))
    version = sharded.delete("/datasets/d/rows?row=99").json()["version"]
    assert plain.get(f"/datasets/d?min_version={version}").json()["n_rows"] == 69
    assert everything(sharded) == everything(plain)


def test_wide_rows_stored_without_a_cluster_are_cut_so_that_they_can_be_edited(
    make_sharded, make_client, sqlite_url
):
    make_client(store=sqlite_url).ask("/datasets", name="d", X=[[1.5] * 64] * 3000, y=[0] * 3000)
    sharded = make_sharded(sqlite_url, 2500, memory_budget=2e6)
    assert sharded.delete("/datasets/d/rows?row=5").json()["n_rows"] == 2999


def test_a_lost_shard_is_loaded_as_it_was_although_it_has_been_rewritten(
    make_sharded, make_client, cluster, sqlite_url
):
    writer, others = make_client(store=sqlite_url), cluster.shards().keys()
    writer.ask("/datasets", name="d", rows=mixed_rows(50, 0), **MIXED)
    lagging = make_sharded(sqlite_url, refresh_seconds=600)
    before = everything(lagging)
    writer.delete("/datasets/d/rows?row=3").raise_for_status()
    writer.ask("/datasets/d/rows", rows=mixed_rows(30, 1, first_key=35))
    for future in list(lagging.app.state.runner._cluster._placement._futures.values()):
        future.cancel()
    until(lambda: not cluster.shards().keys() - others)
    assert everything(lagging) == before


def test_a_server_that_lags_behind_a_purge_does_not_load_the_erased_rows(
    make_sharded, make_client, sqlite_url, monkeypatch
):
    monkeypatch.setattr("nearkin.cluster.executor.Cluster.preload", lambda *_: None)
    writer = make_client(store=sqlite_url)
    writer.ask("/datasets", name="d", rows=mixed_rows(50, 0), **MIXED)
    lagging = make_sharded(sqlite_url, refresh_seconds=600)
    version = writer.delete("/datasets/d/rows?row=3&purge=true").json()["version"]
    refused = lagging.get("/datasets/d")
    assert (refused.status_code, "no longer has" in refused.json()["detail"]) == (503, True)
    assert lagging.get(f"/datasets/d?min_version={version}").json()["n_rows"] == 49


def test_history_on_shards_gives_the_answers_of_one_process(make_sharded, make_client, store_url):
    pair = ServerPair(make_sharded(store_url), make_client())
    first = pair.ask("/datasets", name="d", rows=mixed_rows(70, 0), **MIXED)["version"]
    before = everything(pair.sharded)
    pair.send("PUT", "/models/m", json=MODEL | {"dataset_version": first})
    pair.ask("/datasets/d/rows", rows=mixed_rows(30, 1, first_key=55))
    pair.send("DELETE", "/datasets/d/rows", params={"row": list(range(10, 40))})
    pair.send("PUT", "/datasets/d?target=y", content="x,y\n1,a\n")
    pinned = make_sharded(store_url).ask("/evaluate", model="m", include=["rows"])
    assert pinned["spec"].pop("model") == "m" and pinned["spec"].pop("model_version") > first
    assert pinned == before[2]
    pair.ask("/datasets/d/restore", version=first)
    assert everything(pair.sharded)[2]["rows"] == before[2]["rows"]
    pair.ask("/datasets/d/rows", rows=mixed_rows(3, 2, first_key=68))
    pair.send(
        "DELETE",
        "/datasets/d/rows",
        params={"id": ["k0", "k20", "k80"], "purge": True, "force": True},
    )
    assert pair.ask("/evaluate", model="m", include=["rows"])["n"] == 68
    for entry in pair.single.get("/datasets/d/versions").json()["versions"]:
        pair.send("GET", f"/datasets/d/rows?version={entry['version']}")
    assert_alike(everything(make_sharded(store_url)), everything(pair.single))


def test_a_refused_write_changes_no_shard(make_sharded, make_client, sqlite_url):
    pair = ServerPair(make_sharded(sqlite_url), make_client())
    pair.ask("/datasets", name="d", rows=mixed_rows(60, 0), **MIXED)
    pair.send("PUT", "/models/m", json=MODEL | {"positive_label": "maybe"})
    rows = pair.send("GET", "/datasets/d/rows")["rows"]
    rare = [row["row"] for row in rows if row["values"]["y"] == "maybe"]
    pair.send("DELETE", "/datasets/d/rows", 409, params={"row": [0, *rare]})
    pair.send("DELETE", "/datasets/d/rows", 404, params={"row": [0, 60], "id": "k1"})
    pair.send("DELETE", "/datasets/d/rows", 422, params={"row": list(range(60))})
    pair.send("DELETE", "/datasets/d", 409)
    assert_alike(everything(make_sharded(sqlite_url)), everything(pair.single))


def test_retyping_shards_gives_the_rows_of_one_process(make_sharded, make_client, store_url):
    pair = ServerPair(make_sharded(store_url), make_client())
    pair.ask("/datasets", name="d", rows=mixed_rows(70, 0), **MIXED)
    pair.send("DELETE", "/datasets/d/rows", params={"row": [0, 30, 69]})
    pair.send("PATCH", "/datasets/d", json={"text": ["c"]})
    pair.ask("/datasets/d/rows", rows=mixed_rows(3, 1, first_key=40))
    assert table_of(pair.sharded).schema.by_name["c"].type == "text"
    assert pair.n_shards("d") > 1
    assert_alike(everything(make_sharded(store_url)), everything(pair.single))


def test_a_write_with_a_key_gets_the_reply_of_one_process(make_sharded, make_client, store_url):
    pair, rows = ServerPair(make_sharded(store_url), make_client()), mixed_rows(70, 0)
    key = MIXED["id"]
    copies = [
        row | {key: other[key]} for row, other in zip(rows, mixed_rows(3, 1, 70), strict=False)
    ]
    writes = [
        ("POST", "/datasets", {"name": "d", "rows": rows + copies, **MIXED}),
        ("POST", "/datasets/d/rows", [{key: row[key], "a": 0.5} for row in rows[10:50]]),
        ("DELETE", "/datasets/d/rows?row=25&purge=true", None),
        ("POST", "/datasets/d/restore", {"version": 1}),
    ]
    for number, (method, path, body) in enumerate(writes):
        for _ in "12":
            reply = pair.send(method, path, json=body, headers={"Idempotency-Key": str(number)})
            assert "duplicate_rows" in [warning["code"] for warning in reply["warnings"]]
        pair.send("GET", "/datasets/d/rows")
    assert pair.n_shards("d") > 3
