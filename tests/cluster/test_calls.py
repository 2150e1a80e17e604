"""Calls to shards that are cancelled, or that meet a bug."""

from operator import attrgetter

import pytest

from nearkin.api.messages.problems import describe
from nearkin.core.table.segment import Segment
from nearkin.core.work import CancelToken
from nearkin.errors import CancelledError
from nearkin.operations.caller import Access, Caller
from nearkin.operations.models.versions import open_dataset

pytestmark = pytest.mark.slow


@pytest.fixture
def run_on_shards(make_client, sqlite_url, cluster):
    client = make_client(store=sqlite_url, cluster=cluster.address, shard_rows=2)
    client.ask("/datasets", name="d", X=[[0], [1], [2]], y=["a", "b", "a"])

    def run(task):
        token = CancelToken()
        return client.app.state.runner.run_task(
            lambda context: task(open_dataset(context, "d", None).table, token),
            "job",
            token,
            None,
            Access(Caller()),
        )

    return run


def test_a_cancelled_request_makes_no_more_calls_to_its_shards(run_on_shards):
    def task(table, token):
        assert sum(table.map(len)) == 3
        token.cancelled = True
        table.map(attrgetter("rows"))

    with pytest.raises(CancelledError):
        run_on_shards(task)


def test_a_bug_on_a_worker_is_a_500_whose_frames_are_logged(run_on_shards, caplog):
    with pytest.raises(Exception, match="on a worker") as caught:
        run_on_shards(lambda table, _: table.map(Segment.column, "a cell's " + "secret"))
    assert "segment.py" in caplog.text and "KeyError" in caplog.text
    assert "secret" not in caplog.text
    assert describe(caught.value)["status"] == 500
