"""The estimators against replicas that share a cluster."""

import httpx
import numpy as np
import pandas as pd
import pytest

from nearkin import NearkinClassifier
from tests.learnable import learnable_rows

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def test_a_fit_through_one_replica_predicts_from_shards_through_another(
    start_server, sqlite_url, cluster, monkeypatch
):
    settings = {"store": sqlite_url, "cluster": cluster.address, "shard_rows": 40}
    first, second = start_server(**settings), start_server(**settings)
    rows = pd.DataFrame(learnable_rows(150, 0, "classes", text=True))
    y, fields = rows.pop("y"), {"scaling": "standard", "weighting": "distance", "text": "note"}
    local = NearkinClassifier(**fields).fit(rows[:120], y[:120])
    remote = NearkinClassifier(**fields, url=first.url).fit(rows[:120], y[:120])
    request, moved = httpx.Client.request, []

    def balance(self, method, url, **options):
        moved.append(url.startswith(first.url))
        return request(self, method, url.replace(first.url, second.url), **options)

    monkeypatch.setattr(httpx.Client, "request", balance)
    np.testing.assert_allclose(remote.predict_proba(rows[120:]), local.predict_proba(rows[120:]))
    assert (remote.kneighbors(rows[120:])[1] == local.kneighbors(rows[120:])[1]).all()
    assert any(moved) and len(cluster.shards()) >= 3
    remote.close()
    assert second.http.get("/datasets").json()["datasets"] == []
