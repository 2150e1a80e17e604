"""Named keys and the drift series, on shards."""

import pytest

from tests.keys import ROOT, add_key


@pytest.mark.slow
def test_a_predict_key_calls_a_sharded_model_and_is_counted(
    make_client, sqlite_url, cluster, tmp_path
):
    key = add_key(file := tmp_path / "keys.json", "app", "predict", "m")
    client = make_client(
        store=sqlite_url, cluster=cluster.address, shard_rows=2, keys_file=file, api_key="root"
    )
    client.headers.update(ROOT)
    client.ask("/datasets", name="secret", X=[[0], [1], [5]], y=["a", "a", "b"])
    client.put("/models/m", json={"dataset": "secret", "k": 1}).raise_for_status()
    reply = client.post("/models/m/predict", json=[[7]], headers=key)
    assert (reply.json()["predictions"], "secret" in reply.text) == (["b"], False)
    refused = client.post("/models/m/predict?include=neighbors", json=[[7]], headers=key)
    assert refused.status_code == 403
    lines = client.get("/metrics").text.splitlines()
    assert 'nearkin_model_predictions_total{class="b",model="m",version="2"} 1.0' in lines
    assert 'nearkin_model_distance_sum{model="m",version="2"} 2.0' in lines
