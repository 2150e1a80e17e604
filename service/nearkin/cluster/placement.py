"""Loading shards as the results of Dask tasks, and knowing which worker holds each of them."""

import hashlib
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from nearkin.cluster import worker
from nearkin.cluster.connection import Connection
from nearkin.cluster.entry import enter, list_holders
from nearkin.core.table.shard import Derived, Shard
from nearkin.core.work import Work
from nearkin.store.chunks import shard_extent

_POLL_SECONDS = 0.01


class Placement:
    """Workers keep a shard while any server refers to it. Dask loads it again if it is lost."""

    def __init__(self, connection: Connection, store: sa.URL) -> None:
        self._connection, self._store, self._lock = connection, store, threading.Lock()
        self._futures: WeakKeyDictionary[Shard, Any] = WeakKeyDictionary()
        self._holders: WeakKeyDictionary[Shard, str] = WeakKeyDictionary()

    def load(self, client: Any, shards: Sequence[Shard]) -> list[Any]:
        """Return the shards' futures, and start to load those that are new."""
        with self._lock:
            return [self._future(client, shard) for shard in shards]

    def locate(
        self, client: Any, shards: Sequence[Shard], futures: Sequence[Any], work: Work
    ) -> list[str]:
        """Return the worker that was last known to hold each shard. Wait until all are loaded.

        A load that fails may have begun before its write was committed, so it is tried again.
        """
        connection, retried = self._connection, set[str]()
        while True:
            holders, usable = [self._holders.get(shard, "") for shard in shards], connection.workers
            if not (unknown := [i for i, holder in enumerate(holders) if holder not in usable]):
                return holders
            held = self._ask(client, [futures[i] for i in unknown], retried, work)
            for i, addresses in zip(unknown, held, strict=True):
                if running := usable.keys() & addresses:
                    self._holders[shards[i]] = min(running)
                else:  # A shard that is still loading may have been given to any worker.
                    connection.check_request(client, work, addresses or connection.stalled)
            if not all(usable.keys() & addresses for addresses in held):
                time.sleep(_POLL_SECONDS)

    def forget(self, shards: Iterable[Shard]) -> None:
        """Make `locate` ask the scheduler where these shards are."""
        for shard in shards:
            self._holders.pop(shard, None)

    def _ask(
        self, client: Any, futures: Sequence[Any], retried: set[str], work: Work
    ) -> list[list[str]]:
        """Return the workers that hold each result. Until all are loaded, none are listed."""
        for future in futures:
            if future.status == "cancelled":
                raise self._connection.failure("was lost")
            if future.status == "error" and future.key not in retried:
                retried.add(future.key)
                retry = partial(client.retry, [future], asynchronous=True)
                self._connection.wait_for(client, retry, work)
            elif future.status == "error":
                ask_why = partial(future.exception, asynchronous=True)
                if error := self._connection.wait_for(client, ask_why, work):
                    raise error
        if any(future.status != "finished" for future in futures):
            return [[] for _ in futures]
        ask = partial(client.run_on_scheduler, list_holders, [future.key for future in futures])
        held = self._connection.wait_for(client, ask, work)
        return [held[future.key] for future in futures]

    def _future(self, client: Any, shard: Shard) -> Any:
        future, source = self._futures.get(shard), shard.source
        if future is not None and future.client is client and not future.cancelled():
            return future
        if isinstance(source, Derived):
            call = worker.pickle_call(worker.derive, source.make)
            key = f"nearkin-subset-{secrets.token_hex(16)}"
            future = client.submit(enter, call, self._future(client, source.parent), key=key)
        else:
            extent = shard_extent(shard)
            place = (worker.RELEASE, self._store, source.dataset, source.created, extent)
            # The same key on every server of this store, so that they share one copy.
            key = f"nearkin-shard-{hashlib.sha256(repr(place).encode()).hexdigest()[:32]}"
            future = client.submit(enter, worker.pickle_call(worker.load, *place), key=key)
        self._futures[shard] = future
        self.forget([shard])
        return future
