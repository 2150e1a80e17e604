"""Embedded text gives the same answers on shards as in one process."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import create_app
from tests.checked_client import CheckedClient
from tests.cluster.server_pair import ServerPair
from tests.messages import INTENTS, QUERIES, ROLES, ROWS

pytestmark = pytest.mark.slow


def test_shards_hold_embedded_text(cluster, sqlite_url, sentence_model):
    allowed = {"embedding_models": [sentence_model]}
    sharded = create_app(store=sqlite_url, cluster=cluster.address, shard_rows=2, **allowed)
    pq.write_table(pa.Table.from_pylist(ROWS[1:]), file := io.BytesIO())
    with CheckedClient(sharded) as first, CheckedClient(create_app(**allowed)) as second:
        pair, options = ServerPair(first, second), ROLES | {"embedding": sentence_model}
        pair.send(
            "PUT", "/datasets/d", content=file.getvalue(), params=options | {"format": "parquet"}
        )
        pair.ask("/datasets/d/rows", rows=ROWS[:3])
        pair.send("PATCH", "/datasets/d", json={"text": ["message"]})
        assert pair.n_shards("d") == 3
        fields = {"dataset": "d", "k": 1, "include": ["explanation"]}
        assert pair.ask("/predict", rows=[[q] for q in QUERIES], **fields)["predictions"] == INTENTS
        pair.ask("/evaluate", dataset="d", k=1)
        assert pair.send("GET", "/datasets/d/rows")["rows"][-1]["values"] == ROWS[0]
