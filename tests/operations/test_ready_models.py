"""A stored model is indexed before its first query comes."""

import pytest

from nearkin.core.learned import score_map
from nearkin.core.neighbors.local import packed
from nearkin.operations import warm_up
from tests.operations.upkeep.streams import Stream, begin, predict
from tests.servers import until


def assert_ready(client, monkeypatch):
    scored, raw_scores = [], score_map.raw_scores
    monkeypatch.setattr(
        score_map, "raw_scores", lambda *a: scored.append(len(a[2])) or raw_scores(*a)
    )
    monkeypatch.delattr(packed, "pack_rows")
    predict(client, Stream(seed=1).rows(1))
    assert set(scored) == {1}


@pytest.mark.parametrize("restarts", [False, True])
def test_after_a_save_or_a_restart(make_client, sqlite_url, monkeypatch, restarts):
    begin(client := make_client(store=sqlite_url, upkeep_seconds=0), Stream().rows(200))
    assert_ready(
        make_client(store=sqlite_url, upkeep_seconds=0) if restarts else client, monkeypatch
    )


def test_after_another_servers_save(make_client, sqlite_url, monkeypatch):
    done, try_out = [], warm_up.try_out
    monkeypatch.setattr(warm_up, "try_out", lambda c, m: done.append((try_out(c, m), c.catalog)))
    replica = make_client(store=sqlite_url, refresh_seconds=0.05, upkeep_seconds=0.05)
    begin(make_client(store=sqlite_url, upkeep_seconds=0), Stream().rows(200))
    until(lambda: any(catalog is replica.app.state.runner.catalog for _, catalog in done))
    assert_ready(replica, monkeypatch)
