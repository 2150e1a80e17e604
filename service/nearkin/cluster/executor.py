"""Calling a function on shards. One round sends one Dask task to each worker that holds any."""

import logging
import pickle
import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import dask
import sqlalchemy as sa

from nearkin.cluster import worker
from nearkin.cluster.connection import Connection, WorkerLostError
from nearkin.cluster.entry import enter, list_holders, move_shards
from nearkin.cluster.placement import Placement
from nearkin.cluster.rebalance import plan_moves
from nearkin.core.table.shard import Arguments, Shard
from nearkin.core.table.table import Table
from nearkin.core.work import Work
from nearkin.errors import ServiceError, StaleShardError

R = TypeVar("R")
Calls = Sequence[tuple[Shard, Arguments]]

# Calls are sent again if their shards moved. A call that kills its worker must not kill them all.
_MAX_ROUNDS = 4

_log = logging.getLogger("nearkin")


def _name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _name(function.args[0] if function.func is worker.call_each else function.func)
    return getattr(function, "__name__", "read").replace("_", "")


class Cluster:
    """A `WorkerExecutor` on Dask."""

    def __init__(self, address: str, store: sa.URL, wait_seconds: float) -> None:
        self.connection = Connection(address, wait_seconds)
        self._placement = Placement(self.connection, store)

    @property
    def threads(self) -> int:
        return sum(self.connection.workers.values())

    def run(self, function: Callable[..., R], calls: Calls, work: Work) -> list[R]:
        results: dict[int, R] = {}
        for own in self.run_by_worker(partial(worker.call_each, function), calls, work):
            results |= own
        return [results[i] for i in range(len(calls))]

    def run_by_worker(self, function: Callable[..., R], calls: Calls, work: Work) -> list[R]:
        client, waiting, results = self.connection.client(work), dict(enumerate(calls)), []
        for _ in range(_MAX_ROUNDS):
            try:
                replies = self._round(client, function, waiting, work)
            except MemoryError:
                raise
            except KeyError:  # Dask has lost track of a key. A task's own errors come wrapped.
                _log.warning("Dask lost track of a task, so its round is run again.")
                replies = []
            except Exception as error:  # From a task, or from Dask about a lost scheduler.
                raise self._explain(error) from None
            for reply in replies:
                if isinstance(reply, ServiceError):
                    raise self._explain(reply)
                results.append(reply.result)
                for i in reply.done:
                    del waiting[i]
            if not waiting:
                return results
            self._placement.forget(shard for shard, _ in waiting.values())
        raise self.connection.failure(
            f"lost a worker or moved a shard {_MAX_ROUNDS} times in a row"
        )

    def _round(
        self,
        client: Any,
        function: Callable[..., Any],
        calls: Mapping[int, tuple[Shard, Arguments]],
        work: Work,
    ) -> list[worker.Reply | ServiceError]:
        """Return the replies of the workers that lived, and that still held any of their shards."""
        shards = [shard for shard, _ in calls.values()]
        loaded = self._placement.load(client, shards)
        holders = self._placement.locate(client, shards, loaded, work)
        by_worker: dict[str, list[worker.Sent]] = defaultdict(list)
        for (i, (_, arguments)), future, holder in zip(calls.items(), loaded, holders, strict=True):
            by_worker[holder].append((i, future.key, arguments))
        pickled = [worker.pickle_call(worker.apply, function, own) for own in by_worker.values()]
        # Dask estimates a task's duration from the prefix of its key. The tasks name no shard as a
        # dependency, because the scheduler's time for a task grows with their number.
        keys = [(f"nearkin-{_name(function)}-{secrets.token_hex(16)}", own) for own in by_worker]
        with dask.annotate(workers=itemgetter(1)):  # type: ignore[attr-defined]
            tasks = dict(zip(by_worker, client.map(enter, pickled, key=keys), strict=True))
        return [pickle.loads(reply) for reply in self._gather(client, tasks, work) if reply]

    def _gather(self, client: Any, tasks: dict[str, Any], work: Work) -> list[bytes]:
        """Return the results of each worker's task, leaving out the workers that are lost."""
        try:
            while tasks:
                gather = partial(client.gather, list(tasks.values()), asynchronous=True)
                try:
                    return list(self.connection.wait_for(client, gather, work, tasks))
                except WorkerLostError as lost:
                    tasks.pop(lost.address).release()
            return []
        finally:
            for task in tasks.values():
                task.release()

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
        futures = self._placement.load(client, shards)
        with suppress(StaleShardError):  # The next call has a version that is still kept.
            for table in tables:
                table.open(work)
            sizes = {own.key: shard.nbytes for own, shard in zip(futures, shards, strict=True)}
            self._balance(client, sizes, work)

    def _balance(self, client: Any, sizes: dict[str, int], work: Work) -> None:
        connection = self.connection
        if len(workers := connection.workers) < 2 or not sizes:
            return
        ask = partial(client.run_on_scheduler, list_holders, list(sizes))
        if moves := plan_moves(sizes, connection.wait_for(client, ask, work), workers):
            move = partial(client.run_on_scheduler, move_shards, moves)
            connection.wait_for(client, move, work)
