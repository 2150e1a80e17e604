"""Moving shards to the workers that hold too few, while requests go on."""

import pickle
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from tests.dask_cluster import DaskCluster
from tests.servers import until


def plan(sizes, holders, workers):
    from nearkin.cluster.rebalance import plan_moves

    return plan_moves(sizes, {key: [own] for key, own in holders.items()}, workers)


@pytest.mark.parametrize("seed", range(30))
def test_one_plan_evens_out_the_workers_and_moves_no_shard_twice(seed):
    random = np.random.default_rng(seed)
    workers = list("abcde")[: random.integers(2, 6)]
    sizes = {f"shard {i}": int(random.choice([100, 100, 37, 1])) for i in range(40)}
    holders = {key: workers[min(random.geometric(0.7), len(workers)) - 1] for key in sizes}
    moves = plan(sizes, holders, workers)
    assert len({key for key, _, _ in moves}) == len(moves) > 0
    for key, source, target in moves:
        assert holders[key] == source != target
        holders[key] = target
    loads = [sum(sizes[key] for key in sizes if holders[key] == own) for own in workers]
    assert max(loads) - min(loads) < 150
    assert plan(sizes, holders, workers) == []


def test_a_task_answers_for_the_shards_that_stay_while_it_runs(monkeypatch):
    from nearkin.cluster import worker

    data = {key: worker.LoadedShard(f"rows of {key}") for key in "abc"}
    running = SimpleNamespace(data=data, state=SimpleNamespace(nthreads=1))
    monkeypatch.setattr(worker, "get_worker", lambda: running)

    def read_while_b_leaves(calls, _):
        data.pop("b", None)
        return [call.segment() for call in calls]

    reply = worker.apply(read_while_b_leaves, [(i, key, ()) for i, key in enumerate("abc")])
    assert pickle.loads(reply) == ([0, 2], ["rows of a", "rows of c"])


@pytest.mark.slow
def test_a_new_worker_gets_its_share_though_its_process_is_the_larger(
    make_client, sqlite_url, tmp_path
):
    def grow(dask_worker):
        dask_worker.ballast = b"x" * 2**29

    body = {"dataset": "d", "rows": [[3, 4]], "include": ["probabilities", "neighbors"]}
    # Otherwise Dask would overlook the ballast for its first 30 s.
    variables = {"DASK_DISTRIBUTED__WORKER__MEMORY__RECENT_TO_OLD_TIME": "0s"}
    with DaskCluster(tmp_path, 1, variables=variables) as cluster, cluster.client() as dask:
        client = make_client(store=sqlite_url, cluster=cluster.address, shard_rows=50)
        client.ask("/datasets", name="d", X=[[i % 7, i % 11] for i in range(1200)], y=[0, 1] * 600)
        expected, (first,) = client.ask("/predict", **body), dask.nthreads()
        cluster.add_worker()
        dask.run(grow, workers=until(lambda: list(dask.nthreads().keys() - {first})))

        def is_shared():
            assert client.ask("/predict", **body) == expected
            return list(Counter(map(tuple, cluster.shards().values())).values()) == [12, 12]

        until(is_shared, 60)
        assert client.ask("/predict", **body) == expected
