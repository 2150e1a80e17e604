import pytest

from nearkin import create_app
from tests.checked_client import CheckedClient
from tests.cluster.server_pair import SHARD_ROWS, ServerPair
from tests.dask_cluster import DaskCluster


@pytest.fixture(scope="session", autouse=True)
def _has_dask():
    pytest.importorskip("distributed")


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, _no_user_settings):
    """Two workers. A test that kills one starts another."""
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def pair(cluster, tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('sharded')}/store.db"
    sharded = create_app(store=store, cluster=cluster.address, shard_rows=SHARD_ROWS)
    with CheckedClient(sharded) as first, CheckedClient(create_app()) as second:
        yield ServerPair(first, second)
