"""Evening out the shards, which Dask leaves wherever they happened to load.

A shard moves by a task that needs it on another worker. Dask's memory manager then drops the spare
copy from the worker that holds more.
"""

import secrets
import time
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from nearkin.cluster.connection import Connection
from nearkin.core.work import Work

# In sizes of the shard to be moved. At 1 the two workers would only change places.
_LEAST_GAP = 1.5
# Dask drops the new copy instead while the old one is in use.
_RETRY_SECONDS = 60


class Balancer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # The task of the latest move, and its worker.
        self._moving: tuple[Any, str] | None = None
        self._tried: dict[tuple[str, str], float] = {}

    def step(self, client: Any, sizes: Mapping[Any, int]) -> None:
        """Start one move if that helps and none is under way. `sizes` is by shard's future."""
        workers, now = self._connection.workers, time.monotonic()
        if self._moving and self._moving[0].status == "pending" and self._moving[1] in workers:
            return
        self._moving = None
        if len(workers) < 2 or {future.status for future in sizes} != {"finished"}:
            return
        futures = {future.key: future for future in sizes}
        ask = partial(client.scheduler.who_has, keys=list(futures))
        holders = self._connection.finish(client, ask, Work())
        self._tried = {move: at for move, at in self._tried.items() if now < at + _RETRY_SECONDS}
        by_key = {key: sizes[future] for key, future in futures.items()}
        if move := choose_move(by_key, holders, workers, self._tried):
            (key, target), self._tried[move] = move, now
            name = f"nearkin-move-{secrets.token_hex(16)}"
            self._moving = client.submit(bool, futures[key], workers=[target], key=name), target


def choose_move(
    sizes: Mapping[str, int],
    holders: Mapping[str, Collection[str]],
    workers: Collection[str],
    tried: Collection[tuple[str, str]],
) -> tuple[str, str] | None:
    """Return a shard of the fullest worker, with the emptiest worker: a pair not yet `tried`."""
    if any(len(holders.get(key, ())) != 1 for key in sizes):
        return None
    held: dict[str, list[str]] = {worker: [] for worker in sorted(workers)}
    for key in sorted(sizes, key=lambda key: (-sizes[key], key)):
        for worker in held.keys() & holders[key]:
            held[worker].append(key)
    loads = {worker: sum(sizes[key] for key in keys) for worker, keys in held.items()}
    source, target = max(loads, key=loads.__getitem__), min(loads, key=loads.__getitem__)
    if not held[source] or loads[source] - loads[target] < _LEAST_GAP * sizes[held[source][0]]:
        return None
    return next(((key, target) for key in held[source] if (key, target) not in tried), None)
