"""What a round trip costs in tasks and messages, and the requests that share one."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from nearkin.core.neighbors.shards.shard_search import GROUP_CELLS
from nearkin.core.neighbors.shards.sharing import SharedRounds
from tests.cluster.server_pair import SHARD_ROWS, assert_alike
from tests.servers import until

pytestmark = pytest.mark.slow


def load(pair, cluster, name, n_shards):
    """Few distinct rows, so that ties span the workers. Return a function that makes a request.

    Balancing moves shards, and two searches may then take an extra round: the first finds out
    where the shards went, and the second indexes each worker's shards together. Both are run here.
    """
    random = np.random.default_rng(0)
    X, y = (random.integers(3, size=(n_shards * SHARD_ROWS, width)) for width in (2, 1))
    pair.ask("/datasets", name=name, X=X.tolist(), y=y.ravel().tolist())
    assert pair.n_shards(name) == n_shards
    until(cluster.is_balanced)

    def request_for(*rows, **fields):
        return {"dataset": name, "rows": rows, "ties": "first", **fields}

    for _ in range(2):
        pair.ask("/predict", **request_for([0, 1]))
    return request_for


@contextmanager
def frozen(*processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def request_for(pair, cluster):
    return load(pair, cluster, "many", 16)


def test_a_round_takes_one_task_and_a_few_messages_for_each_worker(pair, cluster, request_for):
    pair.ask("/predict", **request_for([0, 1], include=["neighbors"], k=200))
    with cluster.counting() as taken:
        for _ in range(5):
            pair.ask("/predict", **request_for([1, 1]))
    assert (taken["rounds"], taken["tasks"]) == (5, 5 * 2)
    # A task is sent and later freed, and one of the earlier ones may have been freed late.
    assert 5 * 2 <= taken["messages"] <= 6 * 2 * 2


@pytest.mark.parametrize("shards_in_a_group", [1, 3])
def test_the_grouping_of_a_workers_shards_changes_no_answer(
    pair, cluster, request_for, shards_in_a_group
):
    def set_cells(n_cells):
        from nearkin.core.neighbors.shards import shard_search

        shard_search.GROUP_CELLS = n_cells

    with cluster.client() as dask, ExitStack() as stack:
        stack.callback(dask.run, set_cells, GROUP_CELLS)
        dask.run(set_cells, shards_in_a_group * SHARD_ROWS * 2)
        for k, ties in (5, "share"), (5, "first"), (300, "first"):
            include = ["probabilities", "neighbors"]
            pair.ask("/predict", **request_for([0, 1], [0.5, 2], k=k, ties=ties, include=include))


def test_concurrent_requests_share_a_round_and_each_gets_its_own_answer(
    pair, cluster, request_for, monkeypatch
):
    bodies = [request_for(*[[i / 8, j] for j in range(1 + i % 3)]) for i in range(20)]
    bodies += [request_for([1, 1], k=3), request_for([1, 1], where={"x0": 0})]
    expected = [pair.ask("/predict", **body) for body in bodies]
    seen, search = [], SharedRounds.search
    monkeypatch.setattr(SharedRounds, "search", lambda *own: seen.append(own[0]) or search(*own))
    with cluster.counting() as taken, ThreadPoolExecutor(len(bodies)) as pool:
        with frozen(*cluster.workers):
            replies = [pool.submit(pair.sharded.ask, "/predict", **body) for body in bodies]
            until(lambda: len(seen) == len(bodies) and len(seen[0]._waiting) == 19)
        assert_alike([reply.result() for reply in replies], expected)
    # The first request, the 19 like it that came meanwhile, and the two that differ.
    assert taken["rounds"] == 1 + 1 + 2


def test_a_frozen_worker_gives_503_and_service_resumes_when_it_does(
    pair, cluster, request_for, monkeypatch
):
    body = request_for([2, 0])
    connection = pair.sharded.app.state.runner.catalog.sharding.executor.connection
    pair.ask("/predict", **body)
    monkeypatch.setattr(connection, "wait_seconds", 0.5)
    with frozen(cluster.workers[0]), ThreadPoolExecutor(3) as pool:
        for detail in pool.map(lambda _: pair.sharded.refusal("/predict", 503, **body), range(3)):
            assert "which has stopped answering" in detail
    until(lambda: not connection.stalled)
    pair.ask("/predict", **body)
