"""Shards as the results of Dask tasks, which Dask recomputes when their worker dies."""

import hashlib
import io
import logging
import pickle
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from nearkin.cluster import worker
from nearkin.cluster.connection import Connection
from nearkin.cluster.entry import enter
from nearkin.cluster.rebalance import Balancer
from nearkin.core.cache import Cache
from nearkin.core.table.shard import Arguments, Shard, Subset
from nearkin.core.table.table import Table
from nearkin.core.work import Work
from nearkin.errors import ServiceError, StaleShardError
from nearkin.store.chunks import shard_extent

R = TypeVar("R")

_log = logging.getLogger("nearkin")


class _Pickler(pickle.Pickler):
    dispatch_table = {Cache: lambda _: (worker.worker_cache, ())}  # noqa: RUF012


def _pickle_call(function: Callable[..., Any], *arguments: Any) -> bytes:
    _Pickler(content := io.BytesIO(), 5).dump(partial(function, *arguments))
    return content.getvalue()


class Cluster:
    """A `ShardExecutor` on Dask. Workers keep a shard while any server still refers to it."""

    def __init__(self, address: str, store: sa.URL, wait_seconds: float) -> None:
        self.connection, self._store = Connection(address, wait_seconds), store
        self._futures: WeakKeyDictionary[Shard, Any] = WeakKeyDictionary()
        self._lock, self._balancer = threading.Lock(), Balancer(self.connection)

    @property
    def threads(self) -> int:
        return sum(self.connection.workers.values())

    def run(
        self, function: Callable[..., R], calls: Sequence[tuple[Shard, Arguments]], work: Work
    ) -> list[R]:
        client, futures = self.connection.client(work), []
        distinct = {id(arguments): arguments for _, arguments in calls}
        packed = {key: _pickle_call(worker.apply, function, own) for key, own in distinct.items()}
        # Dask estimates a task's duration from the prefix of its key. A tuple key puts each task in
        # its own group, because Dask would schedule a large group without regard to where its
        # shards are.
        name = f"nearkin-{getattr(function, '__name__', 'read').replace('_', '')}"
        keys = [(f"{name}-{secrets.token_hex(16)}", i) for i in range(len(calls))]
        try:
            shards = self._load(client, [shard for shard, _ in calls], work)
            pickled_calls = [packed[id(arguments)] for _, arguments in calls]
            futures = client.map(enter, pickled_calls, shards, key=keys)
            gather = partial(client.gather, futures, asynchronous=True)
            results = list(map(pickle.loads, self.connection.wait_for(client, gather, work)))
        except MemoryError:
            raise
        except Exception as error:  # From a task, or from Dask about a lost worker or scheduler.
            raise self._explain(error) from None
        finally:
            for future in futures:
                future.release()
        for result in results:
            if isinstance(result, ServiceError):
                raise self._explain(result)
        return results

    def _explain(self, error: Exception) -> Exception:
        """Return a new error. Dask keeps the original, whose traceback would keep shards alive."""
        error.__traceback__ = None
        if isinstance(error, ServiceError):
            return type(error)(*error.args)
        if isinstance(error, worker.WorkerError):
            _log.error("%s", str(error))
            return worker.WorkerError(*error.args)
        # Most messages could quote a row.
        cause = repr(error) if isinstance(error, ImportError) else type(error).__name__
        return self.connection.failure(f"failed with {cause}")

    def preload(self, tables: Sequence[Table]) -> None:
        """Load and balance all shards now, ahead of any request or outage of the store."""
        shards, work = [shard for table in tables for shard in table.shards], Work()
        if not self.connection.workers:
            return
        client = self.connection.client(work)
        futures = self._load(client, shards, work)
        with suppress(StaleShardError):  # The next call has a version that is still kept.
            for table in tables:
                table.open(work)
            sizes = {future: shard.nbytes for future, shard in zip(futures, shards, strict=True)}
            self._balancer.step(client, sizes)

    def _load(self, client: Any, shards: Sequence[Shard], work: Work) -> list[Any]:
        with self._lock:
            futures = [self._future(client, shard) for shard in shards]
        if failed := [future for future in futures if future.status == "error"]:
            self.connection.wait_for(client, partial(client.retry, failed, asynchronous=True), work)
        return futures

    def _future(self, client: Any, shard: Shard) -> Any:
        future, source = self._futures.get(shard), shard.source
        if future is not None and future.client is client and not future.cancelled():
            return future
        if isinstance(source, Subset):
            inputs = _pickle_call(worker.subset, source.bits), self._future(client, source.parent)
            future = client.submit(enter, *inputs, key=f"nearkin-subset-{secrets.token_hex(16)}")
        else:
            extent = shard_extent(shard)
            place = (worker.RELEASE, self._store, source.dataset, source.created, extent)
            # The same key on every server of this store, so that they share one copy.
            key = f"nearkin-shard-{hashlib.sha256(repr(place).encode()).hexdigest()[:32]}"
            future = client.submit(enter, _pickle_call(worker.load, *place), key=key)
        self._futures[shard] = future
        return future
